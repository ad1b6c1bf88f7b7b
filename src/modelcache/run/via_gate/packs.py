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
from modelcache.run.direct import OwnCache
from modelcache.run.pack_plans import plan_packs
from modelcache.run.packing import pack, unpack
from modelcache.run.piece_requests import PieceRequests
from modelcache.run.prompt import Prompt
from modelcache.run.question import Question
from modelcache.run.via_gate.client import GateClient
from modelcache.run.via_gate.connection import OutageError
from modelcache.run.via_gate.messages import DEFAULT_MODEL


class GatePacks(OwnCache):
    """Each method raises OutageError when the gate is down."""

    def __init__(self, context: Context, prompt: Prompt, model: str | None, packing: Packing) -> None:
        super().__init__(context, prompt, PieceRequests(self._whole_request), packing)
        self._gate, self._model, self._how = GateClient(context, model), model or DEFAULT_MODEL, packing
        # By key: the first key of the pack that it was looked up in, and is to be asked in.
        self._packs: dict[str, str] = {}

    def lookup(self, questions: Sequence[Question], earlier: Sequence[Outcome] = ()) -> list[Outcome]:
        """What the job's cache lacks may be in a pack that another runner has asked."""
        outcomes = super().lookup(questions)
        if earlier:
            return outcomes
        firsts: dict[str, int] = {}
        for position, outcome in enumerate(outcomes):
            if outcome.needs_call:
                firsts.setdefault(outcome.key, position)
        missed = [*firsts.values()]
        plans = plan_packs([questions[position] for position in missed], self._how, is_stable=True)
        packs = [[missed[n] for n in plan] for plan in plans]
        self._packs = {outcomes[position].key: outcomes[each[0]].key for each in packs for position in each}
        hits: dict[str, Outcome] = {}
        batches = [[(questions[position], outcomes[position]) for position in each] for each in packs]
        while batches:
            asked = [pack([question for question, _ in batch]) for batch in batches]
            found = self._gate.look_up(asked, is_counted=not self._context.is_dry_run)
            for batch, whole in zip(batches, found, strict=True):
                hits |= self._adopt(batch, whole) if whole.hit else {}
            # What a pack answered badly, an earlier runner may have asked again.
            rests = ([each for each in batch if each[1].key not in hits] for batch in batches)
            batches = [rest for rest, batch in zip(rests, batches, strict=True) if 0 < len(rest) < len(batch)]
        return [_or_hit(question, each, hits.get(each.key)) for question, each in zip(questions, outcomes, strict=True)]

    def tariff(self, question: Question) -> Tariff:
        return self._gate.tariff(question)

    def plan(self, misses: Batch) -> list[list[int]]:
        packs: dict[object, list[int]] = {}
        for position, (_, miss) in enumerate(misses):
            packs.setdefault(self._packs.get(miss.key, position), []).append(position)
        return [*packs.values()]

    def answer(self, batch: Batch) -> list[Outcome]:
        outcomes = super().answer(batch)
        if outage := next((each.error for each in outcomes if isinstance(each.error, OutageError)), None):
            raise outage
        return outcomes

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


def _or_hit(question: Question, miss: Outcome, hit: Outcome | None) -> Outcome:
    if hit and hit.reply:
        with suppress(ContractError):
            question.recheck(hit.reply)
            return hit._replace(item=miss.item)
    return miss
