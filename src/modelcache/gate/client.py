"""The backend that has a gate keep its cache, work out its keys and call its model."""

import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice

from modelcache import jsontext
from modelcache.backend import Batch, RunContext
from modelcache.errors import CallError, ContractError, ModelcacheError, UnansweredError, UsageError
from modelcache.gate.connection import SHORT_TIMEOUT, Connection, OutageError, SlowGateError
from modelcache.gate.protocol import (
    DEFAULT_MODEL,
    LONGEST_NAME,
    MAX_EXTRA_TRIES,
    MAX_LOOKUPS,
    MAX_ORIGINS,
    Fields,
    read_error,
    read_outcome,
)
from modelcache.limits import check_request_size
from modelcache.outcome import Miss, Outcome
from modelcache.task import Task

_BATCH_CHARACTERS = 500_000
_SECONDS_PER_BYTE = 2e-6


class GateBackend:
    """`look`, `explain` and `answer` raise OutageError when the gate is down."""

    def __init__(self, run: RunContext, is_dry_run: bool) -> None:
        self._run, self._is_dry_run = run, is_dry_run
        self.connection = Connection(run.settings.env, run.jobs)
        self._repairs, self._retries = min(run.repairs, MAX_EXTRA_TRIES), min(run.retries, MAX_EXTRA_TRIES)
        self._explained: dict[str, tuple[str, Mapping[str, str]]] = {}
        self._reserved = 0
        self._reserving = threading.Condition()

    def look(self, tasks: Sequence[Task]) -> list[Outcome]:
        outcomes: list[Outcome] = []
        while len(outcomes) < len(tasks):
            outcomes += self._look_up(_next_batch(tasks[len(outcomes) : len(outcomes) + MAX_LOOKUPS]))
        return outcomes

    def explain(self, task: Task) -> tuple[str, Mapping[str, str]]:
        return self._explained[task.item]

    def answer(self, batch: Batch) -> list[Outcome]:
        ((task, looked),) = batch
        try:
            if task.policy.offline:
                raise UnansweredError("--offline forbids the call that this needs; run once without it")
            return [self._answer(task, looked)]
        except OutageError:
            raise
        except ModelcacheError as error:
            return [looked._replace(error=error)]

    def _look_up(self, tasks: Sequence[Task]) -> list[Outcome]:
        """Outcomes for the first one or more of the tasks."""
        shared = self._fields(tasks[0])
        calls = [{name: value for name, value in self._fields(task).items() if value != shared[name]} for task in tasks]
        body = jsontext.dumps({"shared": shared, "calls": calls, "explain": self._is_dry_run}).encode()
        try:
            check_request_size(len(body), "the rendered request")
        except UsageError as error:
            return [Outcome("", self._run.prompt.name, tasks[0].item, None, error=error)]
        status, reply = self.connection.post("/lookup", body, SHORT_TIMEOUT + len(body) * _SECONDS_PER_BYTE)
        if status == 503:
            raise OutageError(str(reply["error"]))
        if status != 200:
            if status == 400 and len(tasks) == 1:
                return [self._outcome(tasks[0], reply)]
            raise read_error(reply)
        if not isinstance(results := reply.get("results"), list) or not results:
            raise self.connection.not_a_gate("no results")
        return [
            self._rechecked(task, self._outcome(task, fields)) for task, fields in zip(tasks, results, strict=False)
        ]

    def _rechecked(self, task: Task, outcome: Outcome) -> Outcome:
        try:
            if outcome.reply:
                task.recheck(outcome.reply.value)
        except ContractError as error:
            miss = Miss("changed", f"the stored reply does not meet the contract in this run: {error}")
            return outcome._replace(miss=miss, reply=None)
        return outcome

    def _answer(self, task: Task, looked: Outcome) -> Outcome:
        # The gate would go on serving an entry that only this run finds wanting.
        refresh = task.policy.refresh or bool(looked.miss and looked.miss.reason == "changed" and looked.created_at)
        outcome = self._outcome(task, self._call({**self._fields(task), "refresh": refresh}))
        if isinstance(outcome.error, UnansweredError):
            self._run.budget.check()
        if not outcome.key:
            return looked._replace(error=outcome.error)
        if outcome.miss and (outcome.miss.reason != "uncacheable"):
            outcome = outcome._replace(miss=looked.miss)
        if outcome.reply:
            task.check(outcome.reply.value)
        return outcome

    def _call(self, fields: Fields) -> Fields:
        """Asking again is safe: the gate joins a repeated request to the first."""
        busy, lost = 0, 0
        while True:
            try:
                status, reply = self._call_once(fields)
            except SlowGateError:
                if not self.connection.is_up():
                    raise
                wait = f"no reply from the gate within {self._run.timeout:g}s"
                raise CallError(f"{wait}; raise --timeout, or run again once the gate has stored it") from None
            except OutageError:
                if (lost := lost + 1) > 1 or not self.connection.is_up():  # Another replica may be there.
                    raise
                continue
            if status != 503 or busy >= self._run.retries:
                return reply
            time.sleep(min(2**busy, 8))
            busy += 1

    def _call_once(self, fields: Fields) -> tuple[int, Fields]:
        budget = self._run.budget
        with self._allowance() as max_calls:
            budget.spend()
            body = jsontext.dumps({**fields, "max_calls": max_calls}).encode()
            status, reply = self.connection.post("/call", body, self._run.timeout)
            calls = reply.get("calls")
            budget.correct((min(calls, max_calls or calls) if isinstance(calls, int) else 0) - 1)
        return status, reply

    @contextmanager
    def _allowance(self) -> Iterator[int | None]:
        """The requests that one call may make. The gate's retries and repairs count against --max-calls too."""
        budget, most = self._run.budget, (self._retries + 1) * (self._repairs + 1)
        if budget.calls_left is None:
            yield None
            return
        with self._reserving:
            self._reserving.wait_for(lambda: not self._reserved or (budget.calls_left or 0) - self._reserved >= most)
            allowed = min(most, budget.calls_left or 0)
            self._reserved += allowed
        try:
            yield allowed
        finally:
            with self._reserving:
                self._reserved -= allowed
                self._reserving.notify_all()

    def _fields(self, task: Task) -> Fields:
        run, question, policy = self._run, task.question, task.policy
        origin = {name: part for name, part in task.origin().items() if _name(name) == name}
        return {
            "prompt": question.prompt,
            "system": question.system,
            "model": run.model or DEFAULT_MODEL,
            "parameters": question.parameters,
            "schema": question.contract,
            "schema_version": question.schema_version,
            "job_schema_version": run.settings.env.get("SCHEMA_VERSION"),
            "model_version": question.model_version,
            "structured_output": question.structured_output,
            "label_prefix": question.label_prefix,
            "max_age": "never" if policy.max_age > 1e12 else f"{policy.max_age:.3f}s",
            "refresh": policy.refresh,
            "offline": policy.offline,
            "store": not policy.uncacheable,
            # What the gate masks besides is text that this run chose to send, and would have printed.
            "secrets": "restore",
            "emails": run.prompt.emails,
            "repairs": self._repairs,
            "retries": self._retries,
            "prompt_name": _name(run.prompt.name),
            "item": task.item.encode(errors="backslashreplace").decode(),
            "job": _name(run.settings.job),
            "origin": dict(islice(origin.items(), MAX_ORIGINS)),
        }

    def _outcome(self, task: Task, fields: Fields) -> Outcome:
        try:
            outcome = read_outcome(fields, self._run.prompt.name, task.item)
            for warning in fields.get("warnings", ()):
                self._run.warn(str(warning))
            if self._is_dry_run and outcome.key:
                self._explained[task.item] = str(fields["canonical"]), dict(fields["parts"])
        except (LookupError, TypeError, ValueError, AttributeError):
            raise self.connection.not_a_gate("a reply of another shape") from None
        if outcome.miss and task.policy.uncacheable:
            return outcome._replace(miss=Miss("uncacheable", task.policy.uncacheable))
        return outcome


def _next_batch(tasks: Sequence[Task]) -> Sequence[Task]:
    """The first task, and as many more as make a small request."""
    size = 0
    for count, task in enumerate(tasks):
        size += len(task.question.prompt) + len(task.question.system)
        if count and size > _BATCH_CHARACTERS:
            return tasks[:count]
    return tasks


def _name(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text[-LONGEST_NAME:])
