"""How a cache has been used: the counts behind `stats`, each item's last key, and what failed."""

import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

from modelcache.base.errors import ReplyError, UnansweredError
from modelcache.base.reply import Reply, Tariff
from modelcache.cache.outcome import Outcome

HIT, PAID = "hit", "paid"
# Providers raise their prices past round sizes of a request, and none does so below the least.
_SIZE_STEP, _LEAST_SIZE = 4000, 32_000

# A reply that was paid for, whatever became of it: the job, unless that is the counter's own, the prompt, and the cost.
Bill = tuple[str | None, str, Reply]


class Tally(NamedTuple):
    """A number of requests that went the same way, or of replies that were paid for at the same price."""

    # In seconds since 1970. Where a row sums up an hour, this is its latest count.
    at: float
    job: str
    prompt: str
    # HIT, the reason of a miss, or PAID for a Bill, whose rows count no request.
    reason: str
    # For `changed`, the names of the parts that differed, joined by commas.
    cause: str
    # "answered", "failed" or "unanswered".
    result: str
    requests: int
    # Replies that were turned down, repaired ones included.
    rejected: int
    # From here on, the cost: saved, for HIT, and spent otherwise.
    calls: float = 0.0
    seconds: float = 0.0
    # Input and output. Rows of the first release have only this sum, and no route.
    tokens: int = 0
    output_tokens: int = 0
    # Parts of the input.
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    # How many of its hits or replies came with no count of tokens.
    unmeasured: int = 0
    # What `size_class` gives for each of its calls.
    size: int = 0
    # The model version that the provider reported, and then the Tariff.
    version: str = ""
    route: str = ""
    model: str = ""
    endpoint: str = ""
    price: str = ""

    @property
    def tariff(self) -> Tariff:
        return Tariff(*self[-4:])


# The fields of a Tally that add up.
SUMS = slice(Tally._fields.index("requests"), Tally._fields.index("size"))


def size_class(input_tokens: int) -> int:
    """The greatest round number that a call's input is over, which is all that a price needs to know of it."""
    return (input_tokens - 1) // _SIZE_STEP * _SIZE_STEP if input_tokens > _LEAST_SIZE else 0


def tally(outcomes: Iterable[Outcome], job: str, bills: Iterable[Bill] = ()) -> list[Tally]:
    """What a miss cost is in the bills, since a reply may answer many requests, or none."""
    misses: dict[tuple[str, str, str, str], tuple[int, int]] = {}
    replies: dict[tuple[str, str, str, str, Tariff, int], list[Reply]] = {}

    def add(job: str, prompt: str, reason: str, reply: Reply) -> None:
        size = size_class(reply.call_tokens or reply.input_tokens)
        replies.setdefault((job, prompt, reason, reply.model, reply.tariff, size), []).append(reply)

    for outcome in outcomes:
        miss, reply, error = outcome.miss, outcome.reply, outcome.error
        if reply and not miss:
            add(job, outcome.prompt, HIT, reply._replace(calls=0.0) if outcome.is_kept else reply)
            continue
        result = "answered" if reply else "unanswered" if isinstance(error, UnansweredError) else "failed"
        group = (outcome.prompt, miss.reason if miss else HIT, ",".join(miss.changed) if miss else "", result)
        requests, rejected = misses.get(group, (0, 0))
        rejected += reply.rejected if reply else error.rejected if isinstance(error, ReplyError) else 0
        misses[group] = requests + 1, rejected
    for own_job, prompt, cost in bills:
        add(job if own_job is None else own_job, prompt, PAID, cost)
    now = time.time()
    rows = [Tally(now, job, *group, *counts) for group, counts in misses.items()]
    for (job, prompt, reason, version, tariff, size), alike in replies.items():
        requests = len(alike) if reason == HIT else 0
        rows.append(Tally(now, job, prompt, reason, "", "answered", requests, 0, *_cost(alike), size, version, *tariff))
    return rows


def first_release_tally(at: float, fields: Sequence[object]) -> Tally:
    """From a row of journal format 1 or of the table `tallies`, without its day. Each answer took one call."""
    *names, requests, rejected, tokens, seconds = fields
    calls = float(requests) if isinstance(requests, int) and names[-1:] == ["answered"] else 0.0
    return Tally._make((at, *names, requests, rejected, calls, seconds, tokens, 0, 0, 0, 0, 0, "", *Tariff()))


def _cost(replies: Iterable[Reply]) -> tuple[float, float, int, int, int, int, int]:
    calls = seconds = 0.0
    read = written = cached = cache_writes = unmeasured = 0
    for reply in replies:
        calls += reply.calls
        seconds += reply.seconds
        read += reply.input_tokens
        written += reply.output_tokens
        cached += reply.cached_tokens
        cache_writes += reply.cache_write_tokens
        unmeasured += not (reply.input_tokens or reply.output_tokens or reply.call_tokens)
    return round(calls, 6), round(seconds, 3), read + written, written, cached, cache_writes, unmeasured


class Books(Protocol):
    """What upkeep needs of a ledger. Any method may raise StoreError."""

    def tallies(self) -> Iterable[Tally]: ...

    def tidy(self) -> None:
        """Keep the ledger bounded."""


class Ledger(Books, Protocol):
    """Losing its data costs a vaguer message, and never an answer."""

    def count(self, tallies: Sequence[Tally]) -> None: ...

    def note_failures(self, outcomes: Sequence[Outcome]) -> None:
        """Remember the keys on which a fan-out spent a call in vain."""

    def note_keys(self, outcomes: Sequence[Outcome]) -> None:
        """Remember each key as the one that last answered its prompt and item."""

    def last_key(self, prompt: str, item: str) -> str | None: ...

    def failed_at(self, key: str) -> float:
        """When a fan-out last spent a call on this key in vain, or 0."""
