"""Lower `max_tokens` where a server refuses it. A reply that ends by itself is the same under any cap."""

import math
import re
import threading
import time
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

from modelcache.base import jsontext
from modelcache.protocols import load_protocol
from modelcache.protocols.fields import folded
from modelcache.protocols.request import Request

# With less room than this, it is the prompt that is too long.
LEAST_CAP = 256
# A server reports one limit at a time, and may have one for the reply, the context and the minute.
_MOST_LOWERINGS = 3
# A gate runs for weeks, and must notice a plan with higher limits.
_REMEMBERED_SECONDS = 600
_BYTES_PER_TOKEN = (3, 5)  # From dense code to plain prose.

_CAP_FIELDS = ("maxtokens", "maxcompletiontokens", "maxoutputtokens")
_NAMES_THE_CAP = re.compile(r"max(imum)?[ _]?(completion|output|new)?[ _]?tokens")
_NUMBER = re.compile(r"(?<![\w./-])(\d{4,9})(?![\w-])( \(exclusive\))?")
_REPLIES_PER_MINUTE = re.compile(r"too large.*output tokens per min.*?limit (\d+)")
# Limits on the prompt and the cap together. Each wording gives their total, the prompt's share, or neither.
_SHARED = [
    re.compile(wording.replace("#", r"\d{1,9}"))
    for wording in (
        r"too large.* on tokens (?P<minute>per min).*?limit (?P<limit>#), requested ~?(?P<total>#)",  # Groq, OpenAI
        r"context length (is|of) (?P<limit>#).*?requested (about |a total of )?(?P<total>#) tokens",  # many
        r"context length is (?P<limit>#).*?request has (?P<prompt>#) input tokens",  # vLLM
        r"context length is (?P<limit>#).*?requested # output tokens",  # Later vLLM, which stops counting early.
        r"context limit: (?P<prompt>#) \+ # > (?P<limit>#)",  # Anthropic
        r"must be <= (?P<limit>#)\. given: (?P<prompt>#) `inputs` tokens",  # Together, Hugging Face
    )
]


class Limit(NamedTuple):
    tokens: int
    per_minute: bool = False
    # What the refused request's prompt took of it; 0 for a limit on the reply alone.
    prompt_tokens: int = 0

    def __str__(self) -> str:
        scope = "a minute" if self.per_minute else "of context" if self.prompt_tokens else "for a reply"
        return f"the limit of {self.tokens:,} tokens {scope}"


class _Sighting(NamedTuple):
    limit: Limit
    request_size: int
    at: float

    def room(self, request_size: int) -> int:
        """The cap that should fit another request, or 0 if the guess may waste over a quarter of the room."""
        room = self.limit.tokens - self.limit.prompt_tokens
        growth = request_size - self.request_size if self.limit.prompt_tokens else 0
        least, most = sorted(room - math.ceil(growth / size) for size in _BYTES_PER_TOKEN)
        return least if least >= most * 3 / 4 else 0


class KnownLimits:
    """One model's limits, as far as refusals have shown them, so that later calls need not be refused first."""

    def __init__(self) -> None:
        self.turn = threading.Lock()
        self._sightings: dict[tuple[bool, bool], _Sighting] = {}

    def add(self, limit: Limit, request_size: int) -> None:
        kind = limit.per_minute, bool(limit.prompt_tokens)
        self._sightings = {**self._sightings, kind: _Sighting(limit, request_size, time.monotonic())}

    def recent(self) -> list[_Sighting]:
        return [seen for seen in self._sightings.values() if time.monotonic() - seen.at < _REMEMBERED_SECONDS]


class Cap:
    """The cap of one call. `request` is what to send, and `limit` is what it was lowered for, if it was."""

    def __init__(self, request: Request, known: KnownLimits) -> None:
        self.request, self._known = request, known
        self.limit: Limit | None = None
        place: tuple[str, str] = getattr(load_protocol(request.route.protocol), "CAP_PLACE", ("", "max_tokens"))
        self._holder, self._usual_name = place
        self._asked = self._tokens = cap_in(request.body.get(self._holder, {}) if self._holder else request.body)
        self._lowerings = 0
        for seen in known.recent():
            self._lower_to(seen.room(self._size()), seen.limit)

    def __str__(self) -> str:
        change = f"lowered from {self._asked:,}" if self._asked else "set"
        return f"max_tokens was {change} to {self._tokens:,} to fit {self.limit}"

    def turn(self) -> AbstractContextManager[Any]:
        """A call that claims a whole minute's tokens goes alone: several would only use up each other's retries."""
        return self._known.turn if self.limit and self.limit.per_minute else nullcontext()

    def limit_in(self, refusal: str) -> Limit | None:
        """The limit that this cap passes, according to a server's words."""
        words = re.sub(r"(?<=\d),(?=\d{3}\b)", "", " ".join(refusal[:2000].lower().split()))
        if found := _REPLIES_PER_MINUTE.search(words):
            return Limit(int(found[1]), per_minute=True)
        if not self._tokens:
            return None
        if found := next(filter(None, (wording.search(words) for wording in _SHARED)), None):
            return self._shared_limit(found.groupdict())
        # However it is worded, a refusal of the cap alone has no greater numbers than the cap and the limit.
        numbers = {int(number) - bool(exclusive) for number, exclusive in _NUMBER.findall(words)} - {self._tokens}
        return Limit(max(numbers)) if _NAMES_THE_CAP.search(words) and 0 < max({0, *numbers}) < self._tokens else None

    def lower(self, limit: Limit) -> bool:
        """False if there is no lower cap worth trying."""
        self._known.add(limit, self._size())
        self._lowerings += 1
        return self._lowerings <= _MOST_LOWERINGS and self._lower_to(limit.tokens - limit.prompt_tokens, limit)

    def _shared_limit(self, stated: dict[str, str]) -> Limit | None:
        tokens = int(stated["limit"])
        if "total" in stated:
            prompt_tokens = int(stated["total"]) - self._tokens
        elif "prompt" in stated:
            prompt_tokens = int(stated["prompt"])
        else:  # If the estimate has been refused already, try half the cap.
            estimate = self._size() // min(_BYTES_PER_TOKEN)
            prompt_tokens = estimate if estimate + self._tokens > tokens else tokens - self._tokens // 2
        # A total below the cap cannot include it.
        return Limit(tokens, "minute" in stated, prompt_tokens) if prompt_tokens >= 0 else None

    def _lower_to(self, tokens: int, limit: Limit) -> bool:
        # Without a cap, a server gives whatever room the prompt leaves.
        highest = self._tokens or (math.inf if limit.per_minute and not limit.prompt_tokens else 0)
        if not LEAST_CAP <= tokens < highest:
            return False
        self._tokens, self.limit = tokens, limit
        body, holder = self.request.body, self._holder
        settings = _with_cap(body.get(holder, {}) if holder else body, tokens, self._usual_name)
        self.request = self.request._replace(body={**body, holder: settings} if holder else settings)
        return True

    def _size(self) -> int:
        return len(jsontext.dumps(self.request.body).encode())


def cap_in(settings: dict[str, Any]) -> int:
    """0 if they have no cap."""
    return next((value for name, value in settings.items() if folded(name) in _CAP_FIELDS and type(value) is int), 0)


def _with_cap(settings: dict[str, Any], tokens: int, usual_name: str) -> dict[str, Any]:
    names = [name for name in settings if folded(name) in _CAP_FIELDS]
    return {**settings, **dict.fromkeys(names or [usual_name], tokens)}
