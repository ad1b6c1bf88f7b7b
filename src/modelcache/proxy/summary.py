"""What became of the requests of one command, and how that is told."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain

from modelcache.base.errors import UnansweredError
from modelcache.base.units import plural
from modelcache.base.wording import option
from modelcache.cache.outcome import Outcome, hits_and_misses
from modelcache.masking.conversation import Hidden
from modelcache.masking.placeholders import SECRET
from modelcache.proxy.embeddings.counts import by_input, vectors_of
from modelcache.proxy.masker import counted

_MAX_LISTED = 10
LONGEST_CAUSE = 400


class Summary:
    """Safe to share between threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        # In the order in which the requests came. Those that were only passed on have no key.
        self._outcomes: list[Outcome | None] = []
        self._by_request: dict[str, list[int]] = {}
        self._retried: set[int] = set()
        # Why requests were turned away, or a key was.
        self._refusals: Counter[str] = Counter()
        self._hidden: set[Hidden] = set()
        self.has_unread_tokens = False

    def arrival(self, request: str, *, is_retry: bool) -> Callable[[Outcome], None]:
        """A place for one request's outcome. A retry replaces the last attempt at `request` that has no reply."""
        with self._lock:
            attempts = self._by_request.setdefault(request, [])
            for place in reversed(attempts) if is_retry else ():
                if (earlier := self._outcomes[place]) and earlier.error:
                    self._retried.add(place)
                    attempts.remove(place)
                    break
            attempts.append(len(self._outcomes))
            self._outcomes.append(None)
            return partial(self._note, attempts[-1])

    def refused(self, why: str) -> None:
        with self._lock:
            self._refusals[why] += 1

    def masked(self, hidden: set[Hidden]) -> None:
        with self._lock:
            self._hidden |= hidden

    def attempts(self) -> list[Outcome]:
        return [outcome for outcome in self._outcomes if outcome]

    def requests(self) -> list[Outcome]:
        """Each as its last attempt ended."""
        return [outcome for place, outcome in enumerate(self._outcomes) if outcome and place not in self._retried]

    def for_stats(self) -> tuple[list[Outcome], list[Outcome]]:
        """The requests that count as they are, and the inputs of the embedding requests, which count one by one."""
        requests = self.requests()
        return [each for each in requests if not vectors_of(each)], [*chain.from_iterable(map(by_input, requests))]

    def warnings(self) -> Iterator[str]:
        for why, times in self._refusals.most_common(_MAX_LISTED):
            yield f"{plural(times, 'request')} refused: {why}"
        if self.has_unread_tokens:
            yield "lists of tokens were not searched for secrets, since TIKTOKEN_CACHE_DIR has no cl100k_base"
        if secrets := [each for each in self._hidden if each.group == SECRET]:
            yield f"masked {counted(secrets)}, which the model has not seen; {option('send_secrets')} turns masking off"

    def lines(self, calls: int) -> Iterator[str]:
        outcomes, refused = self.requests(), self._refusals.total()
        if not (outcomes or refused):
            yield "the command sent no request to the base URLs that it was given"
            return
        if others := [each for each in self._hidden if each.group != SECRET]:
            yield f"masked {counted(others)}"
        causes = Counter((bool(outcome.key), _why_missed(outcome)) for outcome in outcomes if outcome.miss)
        for (has_key, cause), times in causes.most_common(_MAX_LISTED):
            yield f"{plural(times, 'miss', 'misses') if has_key else f'{times:,} other'}: {cause}"
        if len(causes) > _MAX_LISTED:
            yield f"and {plural(len(causes) - _MAX_LISTED, 'more cause')}"
        if batches := [*filter(None, map(vectors_of, outcomes))]:
            answered, sent = sum(len(each.inputs) for each in batches), sum(each.sent for each in batches)
            yield f"embeddings: {plural(answered, 'input')} answered, {sent:,} sent"
        keyed = [outcome for outcome in outcomes if outcome.key]
        rest = {"other": len(outcomes) - len(keyed), "refused": refused}
        counts = [hits_and_misses(keyed), *(f"{count:,} {name}" for name, count in rest.items() if count)]
        yield f"{plural(len(outcomes) + refused, 'request')}: {', '.join(counts)}; {plural(calls, 'call')}"

    def _note(self, place: int, outcome: Outcome) -> None:
        value = (vectors := vectors_of(outcome)) and vectors._replace(body=b"")
        self._outcomes[place] = outcome._replace(reply=outcome.reply and outcome.reply._replace(value=value))


def _why_missed(outcome: Outcome) -> str:
    assert outcome.miss
    if outcome.error and not isinstance(outcome.error, UnansweredError):
        return f"{'not stored: ' if outcome.key else ''}{outcome.error}"[:LONGEST_CAUSE]
    return outcome.miss.detail
