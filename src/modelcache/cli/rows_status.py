"""What a run over tables says on stderr: a few lines, however many rows there are."""

from collections import Counter
from collections.abc import Callable

from modelcache.base.errors import gravest
from modelcache.base.reply import Reply
from modelcache.base.units import plural
from modelcache.cache.outcome import Miss, Outcome
from modelcache.cli import console
from modelcache.cli.status import totals
from modelcache.run.answer import Answer
from modelcache.run.runner import exposures

_MOST_KINDS, _MOST_PLACES = 5, 3
_ANY_REPLY = Reply(None)


class _Kinds:
    """Messages, each with the first few rows that it is about. Past the first few messages, rows are only counted."""

    def __init__(self) -> None:
        self._places: dict[str, list[str]] = {}
        self._counts = Counter[str]()
        self.total = 0

    def add(self, message: str, place: str) -> None:
        self.total += 1
        if message in self._places or len(self._places) < _MOST_KINDS:
            self._counts[message] += 1
            if len(places := self._places.setdefault(message, [])) < _MOST_PLACES:
                places.append(place)

    def tell(self, say: Callable[[str], None], others: str) -> None:
        for message, places in self._places.items():
            more = self._counts[message] - len(places)
            say(f"{', '.join(places)}{f' and {more:,} more' if more else ''}: {message}")
        if rest := self.total - self._counts.total():
            say(f"and {plural(rest, 'more row')} {others}")


class Summary:
    def __init__(self) -> None:
        # Stripped of all that tells one row from another.
        self._outcomes = Counter[Outcome]()
        self._misses, self._failures, self._secrets = _Kinds(), _Kinds(), _Kinds()
        self._exposures: dict[str, None] = {}
        self._codes: set[int] = set()

    @property
    def rows(self) -> int:
        return self._outcomes.total()

    @property
    def exit_code(self) -> int:
        return gravest(self._codes)

    @property
    def exposure(self) -> str:
        return "".join(f"; {each}" for each in self._exposures)

    def add_question(self, answer: Answer, place: str) -> None:
        if answer.question:
            self._exposures.update(dict.fromkeys(exposures([answer])))
            if warning := answer.question.placeholders.secret_warning():
                self._secrets.add(warning, place)

    def add_outcome(self, outcome: Outcome, place: str) -> None:
        miss, reply = outcome.miss and Miss(outcome.miss.reason, ""), outcome.reply and _ANY_REPLY
        self._outcomes[Outcome("", "", "", miss, reply, from_remote=outcome.from_remote, route=outcome.route)] += 1
        if outcome.error:
            self._failures.add(str(outcome.error), place)
            self._codes.add(outcome.error.exit_code)
        elif outcome.miss and outcome.miss.reason != "new":
            self._misses.add(f"miss: {outcome.detail}", place)

    def report(self, calls: int, say: Callable[[str], None]) -> None:
        self._secrets.tell(console.warn, "with masked secrets")
        self._misses.tell(say, "missed; --json lists every row")
        self._failures.tell(console.error, "failed; the output gives each one's error")
        summary = totals("row", list(self._outcomes.elements()), self._failures.total, calls) + self.exposure
        say(summary if self.rows else "nothing to ask")
