"""Answers one batch: from the cache as far as it goes, and with vectors of one model version only."""

from collections import Counter
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from modelcache.base.errors import ContractError, ModelcacheError, StoreError
from modelcache.base.reply import Reply
from modelcache.cache.cache import Cache
from modelcache.cache.outcome import Miss, Outcome
from modelcache.protocols.embeddings import replies
from modelcache.protocols.request import Request
from modelcache.proxy.embeddings.batch import Batch
from modelcache.proxy.embeddings.counts import Vectors
from modelcache.proxy.exchange import Exchange
from modelcache.proxy.http_reply import JSON, HttpReply, with_verdict
from modelcache.proxy.masker import masked_header

if TYPE_CHECKING:
    from modelcache.proxy.embeddings.calls import Calls
    from modelcache.proxy.misses import Proxy

_MIXED = Miss("model-changed", "its vector came from another version of the model than the others did")
_NEW = Miss("new", "no entry")
# For the inputs without a vector, for those of an earlier version, and for all if that still leaves two versions.
_ROUNDS = 3


class Answering:
    """Its Outcomes stand for the whole request, and the value of their reply is a Vectors."""

    def __init__(self, batch: Batch, cache: Cache) -> None:
        self._batch, self._cache = batch, cache
        # One for each distinct input.
        self._outcomes: list[Outcome] = []
        self._miss: Miss | None = None

    def look_up(self) -> Outcome:
        if why := self._batch.whole.policy.uncacheable:
            self._miss = Miss("uncacheable", why)
            return self._whole()
        self._outcomes = self._cache.lookup(self._batch.requests)
        misses = Counter(_NEW if each.miss.reason == "new" else each.miss for each in self._outcomes if each.miss)
        if not (misses or self._strays()):
            return self._answered(None)
        commonest = misses.most_common(1)[0][0] if misses else _MIXED
        self._miss = Miss(commonest.reason, f"for an input to embed: {commonest.detail}")
        return self._whole()

    def hit_reply(self, hit: Outcome) -> HttpReply:
        assert hit.reply
        return HttpReply(200, {"content-type": JSON, "x-modelcache": "hit", **self._headers(0)}, hit.reply.value.body)

    def fill(self, proxy: "Proxy", exchange: Exchange, lock_wait: float) -> Outcome:
        """Answer a miss through `exchange`. What was paid for is stored whether or not the client still listens."""
        from modelcache.proxy.embeddings.calls import Calls
        from modelcache.proxy.misses import never_recorded

        whole, calls = self._batch.whole, Calls(self._batch, self._cache, proxy, exchange)
        try:
            if not whole.policy.uncacheable:
                self._complete(calls, lock_wait)
                outcome = self._answered(calls if calls.sent else None)
                assert outcome.reply
                reply = HttpReply(200, {**calls.headers, "content-type": JSON}, outcome.reply.value.body)
            elif whole.policy.offline:
                raise never_recorded(whole)
            else:
                reply, outcome = calls.pass_on(), self._whole()._replace(reply=Reply(None, seconds=calls.seconds))
        except ModelcacheError as error:
            outcome = self._whole()._replace(error=error)
            error.retryable |= isinstance(error, ContractError)  # The next reply may well be sound.
            reply = calls.as_it_came or exchange.failure(whole.route.protocol, error)
        exchange.ended(outcome)
        exchange.send(self.hit_reply(outcome) if outcome.hit else self.miss_reply(reply, outcome, calls.sent))
        return outcome

    def miss_reply(self, reply: HttpReply, outcome: Outcome, sent: int) -> HttpReply:
        if (miss := outcome.miss) and isinstance(outcome.error, ContractError):
            miss = miss._replace(detail=f"{miss.detail}; not stored: {outcome.error}")
        reply = with_verdict(reply, outcome._replace(key="", miss=miss))
        return reply._replace(headers=reply.headers | self._headers(sent))

    def _complete(self, calls: "Calls", lock_wait: float) -> None:
        """Give every input a vector, or raise."""
        for number in range(1, _ROUNDS + 1):
            requests = self._batch.requests
            if not any(each.needs_call for each in self._outcomes):
                if not (strays := self._strays()):
                    return
                requests = self._reopen(strays, is_last=number == _ROUNDS)
            # Hits go along, so that identical requests take the same lock however much each of them has found.
            filled = self._cache.fill(requests, self._outcomes, lambda wanted: [calls.ask(wanted)], lock_wait)
            if error := next((each.error for each in filled if each.error), None):
                raise error
            self._outcomes = filled

    def _strays(self) -> list[int]:
        """The positions of the vectors that do not go with the newest."""
        model, lengths = self._newest()
        return [
            position
            for position, reply in enumerate(self._replies())
            if self._is_stray(position, model, lengths, reply)
        ]

    def _newest(self) -> tuple[str, dict[str, int]]:
        """The newest vector's version, and its length by setting: a server may swap its model and keep the name."""
        outcomes, answers = self._outcomes, self._replies()
        by_age = sorted(range(len(answers)), key=lambda at: (not outcomes[at].hit, outcomes[at].created_at or 0))
        return answers[by_age[-1]].model, {self._dimensions(at): replies.length_of(answers[at]) for at in by_age}

    def _is_stray(self, position: int, model: str, lengths: dict[str, int], reply: Reply) -> bool:
        return reply.model != model or replies.length_of(reply) != lengths[self._dimensions(position)]

    def _reopen(self, strays: list[int], *, is_last: bool) -> list[Request]:
        """Make misses of these, or in the last round of all, which one reply then answers."""
        requests, (model, lengths) = list(self._batch.requests), self._newest()

        def recheck(position: int, reply: Reply) -> None:
            replies.check_servable(self._batch.api, reply)
            if self._is_stray(position, model, lengths, reply):
                raise ContractError(_MIXED.detail)

        for position in range(len(requests)) if is_last else strays:
            self._outcomes[position] = self._outcomes[position]._replace(miss=_MIXED, reply=None, stored=False)
        for position, request in enumerate(requests):
            policy = request.policy._replace(refresh=request.policy.refresh or is_last)
            requests[position] = request._replace(policy=policy, recheck=partial(recheck, position))
        return requests

    def _answered(self, calls: "Calls | None") -> Outcome:
        """A hit's cost is what it saved, and a miss's what its calls spent."""
        batch, outcomes, answers = self._batch, self._outcomes, self._replies()
        with suppress(StoreError):  # The lookup has warned of a store that is down.
            self._cache.store.touch({each.key: each.created_at or 0.0 for each in outcomes if each.hit})
        body = replies.put_together(batch.api, [each.value for each in answers], batch.order)
        tokens = calls.tokens if calls else sum(answers[position].input_tokens for position in batch.order)
        seconds = calls.seconds if calls else sum(each.seconds for each in answers)
        counted = [
            each._replace(reply=answer._replace(value=None)) for each, answer in zip(outcomes, answers, strict=True)
        ]
        vectors = Vectors(body, [counted[position] for position in batch.order], calls.sent if calls else 0)
        return self._whole()._replace(
            miss=self._miss if calls else None,
            reply=Reply(vectors, answers[0].model, tokens, 0, seconds, tariff=answers[0].tariff),
            created_at=min(each.created_at or 0.0 for each in outcomes),
            stored=all(each.stored for each in outcomes),
            from_remote=not calls and any(each.from_remote for each in outcomes),
        )

    def _whole(self) -> Outcome:
        whole = self._batch.whole
        return Outcome(whole.key, whole.prompt_name, whole.item, self._miss)

    def _replies(self) -> list[Reply]:
        return [each.reply for each in self._outcomes if each.reply]

    def _dimensions(self, position: int) -> str:
        return self._batch.api.dimensions(self._batch.inputs[position])

    def _headers(self, sent: int) -> dict[str, str]:
        headers, batch = {"x-modelcache-inputs-sent": str(sent)}, self._batch
        if len(batch.requests) == 1:
            headers["x-modelcache-key"] = batch.requests[0].key
        if batch.is_unread:
            headers["x-modelcache-unmasked"] = "tokens"
        return headers | masked_header(batch.hidden)
