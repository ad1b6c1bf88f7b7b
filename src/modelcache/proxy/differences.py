"""Where a request differs from the one that the command sent in its place last time. Entries keep only digests."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from itertools import zip_longest

from modelcache.base.errors import StoreError
from modelcache.base.jsontext import Json, list_at, text_at
from modelcache.base.wording import option
from modelcache.cache.cache import Cache
from modelcache.cache.entry import BadEntryError
from modelcache.cache.key import canonical_text, part_digest
from modelcache.cache.outcome import Outcome, what_changed
from modelcache.masking.patterns import BUILTIN_PATTERNS, find_matches
from modelcache.protocols.apis import APIS
from modelcache.protocols.request import Request
from modelcache.proxy.keying import hashed_form

# Parts whose names start like this tell nothing new, but help to say what changed.
_EACH, _APART_FROM = "each of ", "apart from "
_MAX_TURNS, _DIGITS = 1000, 4
# The likeliest causes of a miss, the narrowest first, with their patterns.
_CAUSES = {"a date": ("date",), "a folder": ("paths",), "a date and a folder": ("date", "paths")}


def with_clues(request: Request) -> Request:
    """The keyed request, with further parts for `explained`. They are worked out only on a miss."""
    return request._replace(
        parts=cache(lambda: request.parts() | _clues(hashed_form(request, request.context), request.api))
    )


def explained(cache: Cache, request: Request, miss: Outcome) -> Outcome:
    if not (miss.miss and miss.miss.changed):
        return miss
    with suppress(StoreError, BadEntryError):
        key = cache.ledger.last_key(request.prompt_name, request.item)
        if key and (last := cache.store.get([key]).entry(key)):
            old, new = last.parts, request.parts()
            changed = what_changed(_pointed(old, old, new, request.body), _pointed(new, old, new, request.body))
            return miss._replace(miss=changed._replace(detail=changed.detail + _advice(old, new)))
    return miss


def _clues(hashed: Request, api: str) -> dict[str, str]:
    clues = {
        _EACH + name: "".join(part_digest(turn)[-_DIGITS:] for turn in turns[:_MAX_TURNS])
        for name in APIS[api].text_fields
        if (turns := list_at(hashed.body, name))
    }
    # An escape such as \n would hide the start of a date, so each is followed by a space.
    texts: dict[tuple[str, ...], str] = {(): canonical_text(hashed).replace("\\n", "\\n ").replace("\\t", "\\t ")}
    for cause, names in _CAUSES.items():
        texts[names] = _without(names[-1], texts[names[:-1]])
        if texts[names] != texts[names[:-1]]:
            clues[_APART_FROM + cause] = part_digest(texts[names])
    return clues


def _without(pattern: str, text: str) -> str:
    pieces, position = [], 0
    matches = find_matches(text, [(pattern, BUILTIN_PATTERNS[pattern])])
    for start, end, kind in sorted(matches, key=lambda span: (span[0], -span[1])):
        if start >= position:
            pieces += [text[position:start], kind]
            position = end
    return "\0".join([*pieces, text[position:]])


def _pointed(parts: Mapping[str, str], old: Mapping[str, str], new: Mapping[str, str], body: Json) -> dict[str, str]:
    """The parts without the clues. A list of turns goes by the first turn that differs."""
    return {
        name + _first_change(old.get(_EACH + name, ""), new.get(_EACH + name, ""), body, name): value
        for name, value in parts.items()
        if not name.startswith((_EACH, _APART_FROM))
    }


def _first_change(old: str, new: str, body: Json, name: str) -> str:
    if not (old and new) or old == new:
        return ""
    at = next(at for at, (one, other) in enumerate(zip_longest(old, new)) if one != other) // _DIGITS
    kind = text_at(body, name, at, "role") or text_at(body, name, at, "type")
    return f"[{at}] ({kind})" if kind.isidentifier() and len(kind) < 30 else f"[{at}]"


def _advice(old: Mapping[str, str], new: Mapping[str, str]) -> str:
    for cause, names in _CAUSES.items():
        if (clue := old.get(_APART_FROM + cause)) and clue == new.get(_APART_FROM + cause):
            flags = " ".join(f"{option('volatile_pattern')} {name}" for name in names)
            return f"; only {cause} differ{'s' * (len(names) == 1)}, which {flags} would hide"
    return ""
