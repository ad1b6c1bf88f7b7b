"""What comes back from a model, in terms that no provider owns."""

from collections.abc import Sequence
from typing import Any, NamedTuple


class Tariff(NamedTuple):
    """What decides the price of a reply's tokens."""

    route: str = ""
    # As it was asked for, and where.
    model: str = ""
    endpoint: str = ""
    # The route's own, if it has one: dollars for a million of input, output, cached input and cache writes.
    price: str = ""


class Reply(NamedTuple):
    """A complete reply. A provider gives its text as `value`; after the contract check it is the parsed value."""

    value: Any
    # The model version that the provider reported, or "".
    model: str = ""
    input_tokens: int = 0
    output_tokens: int = 0
    seconds: float = 0.0
    # How many earlier replies broke the contract before this one met it.
    rejected: int = 0
    # Why this reply may be delivered but not stored.
    uncacheable: str = ""
    # With `same_structure`, a digest of the text that it was compared with, so that a hit need not compare again.
    copy_of: str = ""
    # If another cache had it: the date of the entry there, which a copy keeps so that the two expire together.
    cached_at: float | None = None
    # The parts of `input_tokens` that the provider read from its own prompt cache, and wrote to it.
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    tariff: Tariff = Tariff()
    # Below 1 for an answer that shared its call with others.
    calls: float = 1.0
    # The input of that whole call, if it is not `input_tokens`. Some prices rise with it.
    call_tokens: int = 0
    # As its Question has it, so that a hit need not scan the same input for secrets again.
    scanned_by: str = ""

    def shares(self, count: int) -> list["Reply"]:
        """Its cost in equal parts, whose tokens add up to its own, for answers that came in one call."""
        # Each kind of input is divided apart, so that no share has more cached tokens than input.
        plain = max(self.input_tokens - self.cached_tokens - self.cache_write_tokens, 0)
        kinds = plain, self.cached_tokens, self.cache_write_tokens, self.output_tokens
        shares = []
        for position in range(count):
            fresh, cached, written, output = (tokens // count + (position < tokens % count) for tokens in kinds)
            share = self._replace(
                input_tokens=fresh + cached + written,
                output_tokens=output,
                seconds=self.seconds / count,
                rejected=0,
                cached_tokens=cached,
                cache_write_tokens=written,
                calls=self.calls / count,
                call_tokens=self.call_tokens or self.input_tokens,
            )
            shares.append(share)
        return shares

    def with_cost_of(self, earlier: Sequence["Reply"]) -> "Reply":
        """With the tokens and the time of the rejected replies that led to it."""
        if not earlier:
            return self
        names = "input_tokens", "output_tokens", "seconds", "cached_tokens", "cache_write_tokens"
        sums: dict[str, Any] = {name: sum(getattr(each, name) for each in (self, *earlier)) for name in names}
        return self._replace(**sums, call_tokens=self.call_tokens or self.input_tokens)


def usage_fields(reply: Reply, known: Tariff | None = None) -> dict[str, Any]:
    """Its cost as JSON, for entries and the gate. What is usual is left out, and so is a tariff that is `known`."""
    usage: dict[str, Any] = {
        "input_tokens": reply.input_tokens,
        "output_tokens": reply.output_tokens,
        "seconds": round(reply.seconds, 3),
    }
    if reply.cached_tokens or reply.cache_write_tokens:
        usage.update(cached_tokens=reply.cached_tokens, cache_write_tokens=reply.cache_write_tokens)
    if reply.call_tokens or reply.calls != 1:
        usage.update(calls=reply.calls, call_tokens=reply.call_tokens)
    if reply.tariff.route and reply.tariff != known:
        usage["tariff"] = reply.tariff
    return usage


def read_usage(value: Any, model: str, usage: Any, known: Tariff, copy_of: str = "", scanned_by: str = "") -> Reply:
    """A reply with the cost that `usage_fields` wrote. One from a stranger must then pass `has_sound_usage`."""
    usual = value, model, usage["input_tokens"], usage["output_tokens"], usage["seconds"], 0, "", copy_of, None
    if len(usage) == 3:
        return Reply(*usual, 0, 0, known, 1.0, 0, scanned_by)
    tariff = Tariff(*usage["tariff"]) if "tariff" in usage else known
    cached = usage.get("cached_tokens", 0), usage.get("cache_write_tokens", 0)
    return Reply(*usual, *cached, tariff, usage.get("calls", 1.0), usage.get("call_tokens", 0), scanned_by)


def has_sound_usage(reply: Reply) -> bool:
    counts = reply.input_tokens, reply.output_tokens, reply.cached_tokens, reply.cache_write_tokens, reply.call_tokens
    for count in counts:
        if type(count) is not int or not 0 <= count < 2**40:
            return False
    return (
        {type(reply.seconds), type(reply.calls)} <= {int, float}
        and 0 <= reply.seconds < 2**40
        and 0 <= reply.calls <= 1
        and set(map(type, reply.tariff)) == {str}
    )
