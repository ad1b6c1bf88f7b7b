"""Packs through a gate. Each is one ordinary question there, and its items are kept in the job's own cache."""

from collections.abc import Sequence
from contextlib import suppress

from modelcache.base.errors import CallError, ContractError
from modelcache.base.reply import Reply, Tariff
from modelcache.cache.key import part_digest
from modelcache.cache.outcome import Miss, Outcome
from modelcache.protocols.request import Request
from modelcache.protocols.route import Route
from modelcache.run.context import Batch, Context, Packing
from modelcache.run.direct import CachingBackend
from modelcache.run.file_parts import is_part
from modelcache.run.pack_plans import plan_packs
from modelcache.run.packing import pack, unpack
from modelcache.run.piece_requests import PieceRequests
from modelcache.run.prompt import Prompt
from modelcache.run.question import Question
from modelcache.run.via_gate.client import GateClient
from modelcache.run.via_gate.connection import OutageError
from modelcache.run.via_gate.messages import DEFAULT_MODEL

# What tells questions apart on any route.
_Name = tuple[str, str, str]


class GatePacks(CachingBackend):
    """Each method raises OutageError when the gate is down."""

    def __init__(
        self, context: Context, prompt: Prompt, model: str | None, packing: Packing, first: "GatePacks | None"
    ) -> None:
        super().__init__(context, prompt, PieceRequests(self._whole_request), packing)
        self._gate, self._model, self._how = GateClient(context, model), model or DEFAULT_MODEL, packing
        # For each question, the number of the pack that it was looked up in, and is to be asked in.
        # What the first route of a list cannot answer comes to a later one in the same packs.
        self._packs: dict[_Name, int] = first._packs if first else {}
        self._is_first = first is None

    def lookup(self, questions: Sequence[Question], earlier: Sequence[Outcome] = ()) -> list[Outcome]:
        """What the job's cache lacks may be in a pack that another runner has asked."""
        outcomes = super().lookup(questions)
        if earlier:
            return outcomes
        firsts: dict[str, tuple[Question, Outcome]] = {}
        for question, outcome in zip(questions, outcomes, strict=True):
            if outcome.needs_call:
                firsts.setdefault(outcome.key, (question, outcome))
        misses = [*firsts.values()]
        # The parts of a long file go alone: which of them are wanted is only known after this lookup.
        if self._is_first and (packed := [question for question, _ in misses if not is_part(question)]):
            plans = plan_packs(packed, self._how, is_stable=True)
            self._packs.clear()
            self._packs.update((_name(packed[n]), number) for number, plan in enumerate(plans) for n in plan)
        hits = self._search([[misses[n] for n in plan] for plan in self.plan(misses)])
        return [_or_hit(question, each, hits.get(each.key)) for question, each in zip(questions, outcomes, strict=True)]

    def tariff(self, question: Question) -> Tariff:
        return self._gate.tariff(question)

    def plan(self, misses: Batch) -> list[list[int]]:
        packs: dict[int, list[int]] = {}
        for position, (question, _) in enumerate(misses):
            packs.setdefault(self._packs.get(_name(question), -1 - position), []).append(position)
        return [*packs.values()]

    def answer(self, batch: Batch) -> list[Outcome]:
        outcomes = super().answer(batch)
        if outage := next((each.error for each in outcomes if isinstance(each.error, OutageError)), None):
            raise outage
        return outcomes

    def _search(self, batches: Sequence[Batch]) -> dict[str, Outcome]:
        """The hits, by key, in these packs and in the smaller ones that an earlier runner may have made of them."""
        hits: dict[str, Outcome] = {}
        while batches:
            rests, missed = [], []
            for batch, whole in zip(batches, self._look_up(batches, not self._context.is_dry_run), strict=True):
                hits |= self._adopt(batch, whole) if whole.hit else {}
                # What a pack answered badly, an earlier runner may have asked again.
                if 0 < len(rest := [each for each in batch if each[1].key not in hits]) < len(batch):
                    rests.append(rest)
                elif not whole.hit:
                    missed.append(batch)
            # A pack that was too much was halved, until its first items were answered.
            starts = [_halvings(batch) for batch in missed]
            found = iter(self._look_up([half for halves in starts for half in halves], is_counted=False))
            batches = [
                *rests,
                *(half for halves in starts if sum(next(found).hit for _ in halves) for half in halves[:2]),
            ]
        return hits

    def _look_up(self, batches: Sequence[Batch], is_counted: bool) -> list[Outcome]:
        return self._gate.look_up([pack([question for question, _ in batch]) for batch in batches], is_counted)

    def _adopt(self, batch: Batch, whole: Outcome) -> dict[str, Outcome]:
        """The pack's good answers as hits, by key."""
        assert whole.reply
        questions, answers = [question for question, _ in batch], []
        parts = unpack(whole.reply._replace(cached_at=whole.created_at), questions)
        for (question, miss), part in zip(batch, parts, strict=True):
            with suppress(ContractError):
                if isinstance(part, Reply):
                    answers.append((self._requests.request(question), miss, question.accept(part)))
        return {each.key: each for each in self._context.cache.adopt(answers, peek=self._context.is_dry_run)}

    def _call(self, question: Question) -> Reply:
        if question.is_repair:  # A reply that this run has rejected may be the one that the gate has for it.
            question = question._replace(policy=question.policy._replace(refresh=True))
        outcome = self._gate.call(question, Outcome("", self._prompt.name, question.item, Miss("new", "")))
        if not outcome.reply:
            raise outcome.error or CallError("the gate gave no answer")
        return outcome.reply._replace(cached_at=outcome.created_at if outcome.hit else None)

    def _whole_request(self, question: Question) -> Request:
        """As much of the gate's request as the job's cache needs."""
        ((key,),) = self._gate.keys([question])
        gate, prompt = self._context.gate().url, self._prompt
        parts = {"model": self._model, "request": part_digest(key)}
        context = {"model_version": prompt.model_version}
        route_id = part_digest([gate, self._model])[-16:]
        route = Route(self._model, "", "", "", gate, "", False, "", {}, {}, "", "")
        return Request(route, gate, {}, {}, context, key, route_id, parts.copy, prompt_name=prompt.name)


def _name(question: Question) -> _Name:
    return question.full_system, question.text, question.about


def _halvings(batch: Batch) -> list[Batch]:
    """Its halves as `ask_together` makes them, and so on down to its first two items. One may have failed alone."""
    first, second = batch[: len(batch) // 2], batch[len(batch) // 2 :]
    return [first, second, *_halvings(first if len(first) > 1 else second)] if first else []


def _or_hit(question: Question, miss: Outcome, hit: Outcome | None) -> Outcome:
    if hit and hit.reply:
        with suppress(ContractError):
            question.recheck(hit.reply)
            return hit._replace(item=miss.item)
    return miss
