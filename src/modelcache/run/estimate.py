"""What the misses of a dry run would send, and cost, if no reply had to be repaired."""

import math
import time

from modelcache.base.units import format_dollars, plural
from modelcache.cache.ledger import size_class
from modelcache.protocols.request import with_contract
from modelcache.run.context import Context
from modelcache.run.packing import pack
from modelcache.run.runner import Run
from modelcache.upstream.prices import Price, Prices

_BYTES_PER_TOKEN = 4
# What a chat template puts around the turns.
_TOKENS_PER_CALL = 10


class Estimate:
    def __init__(self, context: Context) -> None:
        self._prices = Prices(context.settings.get("routes"))
        self.calls = self._input = self._output = 0
        self._dollars = 0.0
        self._route = ""
        self._price: Price | str = ""
        # Only a rewritten copy has a length that is known beforehand.
        self._has_open_replies = False

    def add(self, run: Run) -> None:
        for batch in run.batches():
            questions = [question for question, _ in batch.values()]
            asked, tariff = pack(questions), run.backend.tariff(questions[0])
            read = _tokens(with_contract(asked.full_system, asked.contract) + asked.text) + _TOKENS_PER_CALL
            written = sum(_tokens(each.copy_of) for each in questions)
            self.calls, self._input, self._output = self.calls + 1, self._input + read, self._output + written
            self._has_open_replies |= not all(each.copy_of for each in questions)
            self._route, self._price = tariff.route, self._prices.find(tariff, "", size_class(read), time.time())
            if isinstance(self._price, Price):
                self._dollars += self._price.of(read, written, calls=1)

    def __str__(self) -> str:
        sent = f"{plural(self.calls, 'call')} would send about {_rounded(self._input):,} tokens"
        if not self._has_open_replies:
            sent += f" and get about {_rounded(self._output):,}"
        if isinstance(price := self._price, str):
            why = f", as {self._route} has no price and {price}" if self._route else ""
            return f"{sent}; the cost is unknown{why}"
        replies = f", plus {format_dollars(price.output)} for a million tokens of reply"
        return f"{sent}: about {format_dollars(self._dollars)} at {self._route}{replies * self._has_open_replies}"


def _tokens(text: str) -> int:
    return math.ceil(len(text.encode()) / _BYTES_PER_TOKEN)


def _rounded(tokens: int) -> int:
    """To two digits, which is all that an estimate has."""
    return round(tokens, 2 - len(str(tokens)))
