"""What the runs of one client share, and what each needs of whatever holds its cache and calls its model."""

import os
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, cast

from modelcache.base.reply import Tariff
from modelcache.base.settings import Settings
from modelcache.cache.cache import Cache
from modelcache.cache.outcome import Outcome
from modelcache.run.prompt import Prompt
from modelcache.run.question import Question
from modelcache.run.request_maker import RequestMaker
from modelcache.upstream.budget import Budget
from modelcache.upstream.routes import resolve_route

if TYPE_CHECKING:
    from modelcache.run.via_gate.connection import Connection
    from modelcache.upstream.client import ModelClient

MAX_PROMPTS = 64
# Writing the ledger takes longer than a hit, so runs that hit wait for this many others, or this long.
_MAX_UNRECORDED, _LONGEST_UNRECORDED = 1000, 10.0

# Misses that are answered together, each with the outcome of looking it up.
Batch = Sequence[tuple[Question, Outcome]]


class Packing(NamedTuple):
    # The most bytes of prompts in one call.
    size: int
    # Pieces of documents go out in page order.
    is_pieces: bool = False


class Backend(Protocol):
    def keys(self, questions: Sequence[Question]) -> list[list[str]]:
        """For each route, the questions' keys."""

    def lookup(self, questions: Sequence[Question], earlier: Sequence[Outcome] = ()) -> list[Outcome]:
        """A hit or a miss for each. It calls no model. `earlier` is what a first lookup gave, if this is a second."""

    def explain(self, question: Question, outcome: Outcome) -> tuple[str, Mapping[str, str]]:
        """The text whose SHA-256 is the question's key, and the parts that went into it."""

    def tariff(self, question: Question) -> Tariff:
        """In a dry run: that of the route which a miss would go to first."""

    def plan(self, misses: Batch) -> list[list[int]]:
        """In a run that packs: the positions of the misses that each call is to answer."""

    def answer(self, batch: Batch) -> list[Outcome]:
        """Called from several threads. A failure is an outcome with an error."""

    def record(self, outcomes: Sequence[Outcome]) -> None:
        """Count the run for `stats`."""


class Context:
    """Safe to share between threads. What only a miss needs is imported and opened by the first one."""

    def __init__(self, settings: Settings, cache: Cache, budget: Budget, warn: Callable[[str], None]) -> None:
        self.settings, self.cache, self.budget, self.warn = settings, cache, budget, warn
        self.timeout: float = settings.get("timeout")
        self.retries: int = settings.get("retries")
        self.repairs: int = settings.get("repairs")
        self.jobs: int = settings.get("jobs")
        self.is_dry_run = False
        self.pid, self._lock = os.getpid(), threading.Lock()
        self._connections: dict[type, Any] = {}
        self._request_makers: dict[tuple[int, str, bool], RequestMaker] = {}
        # For each run: when it ended, its outcomes here, and those at a gate.
        self._unrecorded: list[tuple[float, Sequence[Outcome], Sequence[Outcome]]] = []

    def for_run(self, is_dry_run: bool) -> "Context":
        """One that shares everything, except that what stops this run stops no other."""
        context = object.__new__(Context)
        vars(context).update(vars(self), budget=self.budget.for_run(), is_dry_run=is_dry_run)
        return context

    def request_maker(self, prompt: Prompt, model: str, is_packed: bool) -> RequestMaker:
        name = id(prompt), model, is_packed  # The maker keeps its prompt, so no other gets that ID.
        if not (maker := self._request_makers.get(name)):
            route = resolve_route(model, self.settings.get("routes"), self.settings.env)
            # A packed item's answer has seen its neighbours, and must never serve a run without packing.
            packed = {"packed": True} if is_packed else {}
            scope = {"SCHEMA_VERSION": self.settings.env.get("SCHEMA_VERSION"), **packed}
            if len(self._request_makers) >= MAX_PROMPTS:
                self._request_makers.clear()
            maker = self._request_makers[name] = RequestMaker(prompt, route, scope)
        return maker

    def model_client(self) -> "ModelClient":
        from modelcache.upstream.client import ModelClient

        return cast(ModelClient, self._connection(ModelClient, self.settings.env, self.timeout, self.jobs, self.warn))

    def gate(self) -> "Connection":
        from modelcache.run.via_gate.connection import Connection

        return cast(Connection, self._connection(Connection, self.settings.env, self.jobs))

    def record(self, outcomes: Sequence[Outcome], at_gate: Sequence[Outcome] = ()) -> None:
        with self._lock:
            self._unrecorded.append((now := time.monotonic(), outcomes, at_gate))
            is_due = max(len(self._unrecorded), len(outcomes) + len(at_gate)) >= _MAX_UNRECORDED
            is_due = is_due or now - self._unrecorded[0][0] > _LONGEST_UNRECORDED
            if is_due or self.cache.bills or any(each.miss for each in (*outcomes, *at_gate)):
                self._write_ledger()

    def close(self) -> None:
        if self.pid == os.getpid():  # A forked child's copy has its parent's counts and connections.
            with self._lock:
                self._write_ledger()
                self.cache.close()
                while self._connections:
                    self._connections.popitem()[1].close()

    def _connection(self, kind: type, *arguments: Any) -> Any:
        with self._lock:
            return self._connections.get(kind) or self._connections.setdefault(kind, kind(*arguments))

    def _write_ledger(self) -> None:
        outcomes = [each for _, here, _ in self._unrecorded for each in here]
        at_gate = [each for _, _, there in self._unrecorded for each in there]
        self._unrecorded.clear()
        if outcomes or at_gate or self.cache.bills:
            self.cache.record(outcomes, self.settings.job, at_gate)
