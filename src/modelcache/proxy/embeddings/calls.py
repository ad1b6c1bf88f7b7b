"""Asks the provider for the vectors that a batch lacks."""

import re
import time
from collections.abc import Sequence

from modelcache.base import jsontext
from modelcache.base.errors import CallError, ContractError, ModelcacheError
from modelcache.base.reply import Reply
from modelcache.base.units import format_size, plural
from modelcache.cache.cache import Cache, Results
from modelcache.protocols.embeddings import replies
from modelcache.proxy.embeddings.batch import Batch
from modelcache.proxy.exchange import Exchange
from modelcache.proxy.http_reply import HttpReply, UpstreamError, refusal
from modelcache.proxy.judging import refused_key
from modelcache.proxy.key_guard import KeyGuard
from modelcache.proxy.misses import Proxy
from modelcache.proxy.relay import passed_headers
from modelcache.upstream.transport import Body

# The largest reply that OpenAI's limits allow has about 140 MB.
_MAX_REPLY_BYTES = 1_000_000_000
# Not the 3 of `text-embedding-3-small`.
_NUMBER = re.compile(rb"(?<![\w-])\d{1,5}(?![\w-])")


class Calls:
    """Those for one batch."""

    def __init__(self, batch: Batch, cache: Cache, proxy: Proxy, exchange: Exchange) -> None:
        self._batch, self._proxy, self._exchange = batch, proxy, exchange
        self._cache, self._tariff, self._began = cache, batch.whole.tariff, time.monotonic()
        self.sent = self.tokens = 0
        self.seconds = 0.0
        # The provider's, from its last reply.
        self.headers: dict[str, str] = {}
        # A reply to the whole request that the client gets as it came, since it could not be taken apart.
        self.as_it_came: HttpReply | None = None

    def ask(self, wanted: Sequence[int]) -> Results:
        """The vectors of the batch's distinct inputs at these positions, and perhaps of the others too."""
        order = self._batch.order
        try:
            try:
                return self._ask(wanted)
            except UpstreamError as error:
                if list(wanted) == order[: len(wanted)] or not _may_name_an_input(error, len(wanted)):
                    raise
                return self._ask_again(error, len(wanted))
            except ContractError:
                # With no entry from this server, such a reply may be its usual one, and fit for its own clients.
                if self.as_it_came or len(wanted) < len(self._batch.inputs):
                    raise
                return self._ask(order)
        except ModelcacheError as error:
            return dict.fromkeys(wanted, error)

    def pass_on(self) -> HttpReply:
        """For a batch that is not split."""
        data, guard, seconds = self._post(jsontext.dumps(self._batch.whole.body), len(self._batch.api.inputs))
        self._bill(replies.tokens_in(self._batch.api, data), seconds)
        return HttpReply(200, self.headers, guard.whole(bytes(data)))

    def _ask_again(self, error: UpstreamError, sent: int) -> Results:
        """Providers name an input in many ways. Only the whole request gets an error that counts as the client does."""
        calls = self.sent
        try:
            return self._ask(self._batch.order)
        except ModelcacheError:
            if self.sent > calls:
                raise
        status, _, body = error.http_reply
        said = (body or b"")[:2000].decode(errors="replace")
        text = f"an index in this error counts only the {plural(sent, 'input')} that the cache lacked: {said}"
        raise UpstreamError(refusal(self._batch.whole.route.protocol, status, text))

    def _ask(self, positions: Sequence[int]) -> dict[int, Reply]:
        api, whole = self._batch.api, self._batch.whole
        inputs = [self._batch.inputs[position] for position in positions]
        body = jsontext.dumps(api.body(whole.route, self._batch.shared, inputs))
        build = self._proxy.build(whole)(None)
        data, guard, seconds = self._post(body, len(inputs))
        try:
            answers = replies.take_apart(api, inputs, data, seconds)
            guard.whole(jsontext.dumps([jsontext.without(each.value, "vector") for each in answers]).encode())
            if guard.found:
                raise ContractError("the reply has the provider's key in it")
        except ContractError as error:
            self._bill(replies.tokens_in(api, data), seconds)
            if list(positions) == self._batch.order:
                self.as_it_came = HttpReply(200, self.headers, guard.whole(bytes(data)))
            raise ContractError(guard.whole(str(error).encode()).decode()) from None
        self._bill(sum(each.input_tokens for each in answers), seconds, answers[0].model)
        return {
            at: each._replace(model=each.model + build, tariff=self._tariff)
            for at, each in zip(positions, answers, strict=True)
        }

    def _bill(self, tokens: int, seconds: float, version: str = "") -> None:
        self.tokens += tokens
        self._cache.bill(self._batch.whole.prompt_name, Reply(None, version, tokens, 0, seconds, tariff=self._tariff))

    def _post(self, body: str, inputs: int) -> tuple[bytearray, KeyGuard, float]:
        """The body of a successful reply, not yet guarded, and how long it took."""
        request, data = self._batch.whole, bytearray()

        def spend() -> None:
            self._exchange.spend()
            self.sent += inputs

        exchange, seconds = self._exchange._replace(spend=spend), self._proxy.seconds_left(self._began)
        try:
            with self._proxy.call(request, exchange, sent := Body(body.encode()), seconds) as (stream, guard, started):
                self.headers = passed_headers(stream, guard)
                for chunk in stream.chunks:
                    data += chunk
                    if len(data) > _MAX_REPLY_BYTES:
                        limit = format_size(_MAX_REPLY_BYTES)
                        raise CallError(f"the reply is over the limit of {limit}; send fewer inputs")
        except CallError:
            if sent.is_sent:  # The provider may bill it all the same.
                self._bill(0, 0.0)
            raise
        if stream.status >= 300:
            reply = HttpReply(stream.status, self.headers, guard.whole(bytes(data)))
            raise UpstreamError(reply, refused_key(request, reply))
        self.seconds += (seconds := time.monotonic() - started)
        return data, guard, seconds


def _may_name_an_input(error: UpstreamError, sent: int) -> bool:
    """Some providers count from 1."""
    return error.blames_body and any(int(number) <= sent for number in _NUMBER.findall(error.http_reply.body or b""))
