"""Calls, tokens and money, added up. What has no known price is kept apart, and never counts as free."""

from collections import Counter
from typing import Any

from modelcache.cache.ledger import Tally
from modelcache.upstream.prices import Price


class Cost:
    def __init__(self) -> None:
        self.calls = self.seconds = self._dollars = 0.0
        self.tokens = self.input_tokens = self.cached_tokens = self.cache_write_tokens = self.output_tokens = 0
        # Hits or replies whose tokens are not known.
        self.unmeasured = 0
        # The tokens without a price, by route and reason.
        self.unpriced: Counter[tuple[str, str]] = Counter()
        self._is_priced = False

    def add(self, row: Tally, price: Price | str) -> None:
        """`price` may be the reason why there is none."""
        self.calls += row.calls
        self.seconds += row.seconds
        self.tokens += row.tokens
        self.unmeasured += row.unmeasured
        if not row.tokens:
            return
        read = row.tokens - row.output_tokens
        if row.route:
            self.input_tokens += read
            self.cached_tokens += row.cached_tokens
            self.cache_write_tokens += row.cache_write_tokens
            self.output_tokens += row.output_tokens
        if isinstance(price, str):
            self.unpriced[row.route, price] += row.tokens
        else:
            self._is_priced = True
            self._dollars += price.of(read, row.output_tokens, row.cached_tokens, row.cache_write_tokens, row.calls)

    @property
    def is_complete(self) -> bool:
        return not (self.unpriced or self.unmeasured)

    @property
    def dollars(self) -> float | None:
        """For the part that has a price. None if there is only a part that has none."""
        return round(self._dollars, 9) if self._is_priced or self.is_complete else None

    def as_data(self) -> dict[str, Any]:
        return {
            "calls": round(self.calls),
            "tokens": self.tokens,
            "seconds": round(self.seconds, 3),
            "input_tokens": self.input_tokens,
            "cached_tokens": self.cached_tokens,
            "cache_write_tokens": self.cache_write_tokens,
            "output_tokens": self.output_tokens,
            "cost": self.dollars,
            "unpriced_tokens": self.unpriced.total(),
            "unmeasured": self.unmeasured,
        }
