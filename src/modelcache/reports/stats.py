"""The journal's tallies, added up."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from modelcache.base.ci import project_and_job
from modelcache.cache.ledger import HIT, PAID, SUMS, Tally
from modelcache.cache.outcome import part_title
from modelcache.reports.costs import Cost
from modelcache.upstream.prices import Price, Prices

_DAY = 86400


class Counts:
    """Every request is a hit, a miss or uncached. A miss is one whether or not a call then answered it."""

    def __init__(self) -> None:
        self.hits = self.uncached = self.unanswered = self.failed = self.rejected = 0
        self.saved, self.spent = Cost(), Cost()
        self.reasons: Counter[str] = Counter()
        # For each part of a request, the misses in which it had changed.
        self.causes: Counter[str] = Counter()

    def add(self, row: Tally, price: Price | str) -> None:
        self.rejected += row.rejected
        if row.reason == HIT:
            self.hits += row.requests
            self.saved.add(row, price)
            return
        self.spent.add(row, price)
        self.unanswered += row.requests if row.result == "unanswered" else 0
        self.failed += row.requests if row.result == "failed" else 0
        if row.reason == "uncacheable":
            self.uncached += row.requests
        elif row.reason != PAID:
            self.reasons[row.reason] += row.requests
            for name in filter(None, row.cause.split(",")):
                self.causes[part_title(name)] += row.requests

    @property
    def misses(self) -> int:
        return self.reasons.total()

    @property
    def requests(self) -> int:
        return self.hits + self.misses + self.uncached

    @property
    def tokens(self) -> int:
        return self.saved.tokens + self.spent.tokens

    @property
    def hit_rate(self) -> float | None:
        """Among the requests that could be cached."""
        return self.hits / (self.hits + self.misses) if self.hits or self.misses else None

    def as_data(self) -> dict[str, Any]:
        return {
            "hits": self.hits,
            "misses": self.misses,
            "hit_rate": self.hit_rate,
            "misses_by_reason": dict(ranked(self.reasons)),
            "misses_by_cause": dict(ranked(self.causes)),
            "uncached": self.uncached,
            "unanswered": self.unanswered,
            "failed": self.failed,
            "rejected": self.rejected,
            **self.costs_as_data(),
        }

    def costs_as_data(self) -> dict[str, Any]:
        return {"saved": self.saved.as_data(), "spent": self.spent.as_data()}


class Stats:
    def __init__(self, rows: Iterable[Tally], prices: Prices) -> None:
        self.total = Counts()
        prompts, projects, models, days = (defaultdict[str, Counts](Counts) for _ in range(4))
        for row, price in _by_day_and_project(rows, prices):
            day = time.strftime("%Y-%m-%d", time.gmtime(row.at))
            for counts in (self.total, prompts[row.prompt], projects[row.job], days[day]):
                counts.add(row, price)
            if row.calls or row.tokens:  # A miss belongs to no one model: several may have been asked.
                models[row.route].add(row, price)
        self.by_prompt, self.by_project = _busiest_first(prompts), _busiest_first(projects)
        self.by_model = dict(sorted(models.items(), key=lambda pair: (-pair[1].tokens, pair[0])))
        self.by_day = dict(sorted(days.items()))

    def top_cause(self) -> dict[str, Any] | None:
        """The input, or other part of a request, whose changes caused most misses of one prompt."""
        causes: list[dict[str, Any]] = [
            {"prompt": prompt, "part": part, "misses": misses}
            for prompt, counts in self.by_prompt.items()
            for part, misses in ranked(counts.causes)
        ]
        return max(causes, key=lambda cause: cause["misses"], default=None)

    def as_data(self) -> dict[str, Any]:
        return {
            **self.total.as_data(),
            "top_cause": self.top_cause(),
            "by_prompt": {name: counts.as_data() for name, counts in self.by_prompt.items()},
            "by_model": {name: {"hits": each.hits, **each.costs_as_data()} for name, each in self.by_model.items()},
            "by_project": {name: counts.as_data() for name, counts in self.by_project.items()},
            "by_day": {day: counts.as_data() for day, counts in self.by_day.items()},
        }


def ranked(counter: Counter[str]) -> list[tuple[str, int]]:
    """Largest first, in an order that does not depend on the order of the journal's files."""
    return sorted(counter.items(), key=lambda pair: (-pair[1], pair[0]))


def _busiest_first(groups: dict[str, Counts]) -> dict[str, Counts]:
    return dict(sorted(groups.items(), key=lambda pair: (-pair[1].requests, pair[0])))


def _by_day_and_project(rows: Iterable[Tally], prices: Prices) -> Iterator[tuple[Tally, Price | str]]:
    """Far fewer rows with the same sums, each with its price, and with its project in place of its job."""
    alike: dict[tuple[Any, ...], list[Any]] = defaultdict(list)
    for row in rows:
        price = prices.find(row.tariff, row.version, row.size, row.at) if row.tokens else ""
        names = row.at // _DAY * _DAY, project_and_job(row.job)[0], *row[2 : SUMS.start]
        alike[names, row[SUMS.stop :], price].append(row[SUMS])
    for (names, model, price), sums in alike.items():
        yield Tally._make((*names, *map(sum, zip(*sums, strict=True)), *model)), price
