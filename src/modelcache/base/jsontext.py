"""JSON that is read without guessing, and written in one canonical way."""

import json
import math
from collections.abc import Callable, Iterator, Mapping
from itertools import accumulate
from typing import Any

from modelcache.base.limits import MAX_NESTING

Json = dict[str, Any]

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))


def loads(text: str, *, strict: bool = True) -> Any:
    """Half characters and nesting past the limit raise ValueError. If `strict`, so do NaN and duplicate keys."""
    check_nesting(text)
    value = STRICT_DECODER.decode(text) if strict else json.loads(text)
    if "\\ud" in text or "\\uD" in text:
        try:
            "".join(strings(value)).encode()
        except UnicodeEncodeError:
            raise ValueError("a \\u escape is half of a surrogate pair") from None
    return value


def dumps(value: Any) -> str:
    """Compact JSON, in the order given."""
    return _COMPACT_ENCODER.encode(value)


def one_line(value: Any) -> str:
    """For JSON Lines. These three end a line for Python's splitlines, though not for JSON."""
    return dumps(value).replace("\u2028", "\\u2028").replace("\u2029", "\\u2029").replace("\x85", "\\u0085")


def canonical(value: Any) -> str:
    """The one text for all values that mean the same to a model."""
    return dumps(_normalized(value, keep_order=False))


def check_nesting(text: str) -> None:
    """Refuse deep nesting before a recursive parser meets it."""
    if text.count("[") + text.count("{") <= MAX_NESTING:
        return
    unescaped = text.encode(errors="replace").replace(b"\\\\", b"").replace(b'\\"', b"")
    brackets = b"".join(unescaped.translate(None, _NOT_STRUCTURE).split(b'"')[::2])
    depth = max(accumulate(1 if bracket in b"[{" else -1 for bracket in brackets), default=0)
    if depth > MAX_NESTING:
        raise ValueError(f"nested {depth:,} levels deep, over the limit of {MAX_NESTING}")


def strings(value: Any) -> Iterator[str]:
    """Every string in a value, keys included."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from strings(item)
    elif isinstance(value, dict):
        for name, item in value.items():
            yield name
            yield from strings(item)


def map_strings(value: Any, change: Callable[[str], str]) -> Any:
    """A copy with `change` applied to every string, keys included. Keys that become equal raise ValueError."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list):
        return [map_strings(item, change) for item in value]
    if isinstance(value, dict):
        return _unique_keys([(change(name), map_strings(item, change)) for name, item in value.items()])
    return value


def dig(value: Any, *path: str | int) -> Any:
    """The value at a path in JSON of any shape, or None."""
    for step in path:
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and isinstance(step, int) and step < len(value):
            value = value[step]
        else:
            return None
    return value


def text_at(value: Any, *path: str | int) -> str:
    return found if isinstance(found := dig(value, *path), str) else ""


def list_at(value: Any, *path: str | int) -> list[Any]:
    return found if isinstance(found := dig(value, *path), list) else []


def without(value: Mapping[str, Any], *names: str) -> Json:
    return {name: item for name, item in value.items() if name not in names}


def _normalized(value: Any, keep_order: bool) -> Any:
    if isinstance(value, dict):
        # Models answer in the order of a schema's properties, so that order is part of the question.
        names = value if keep_order else sorted(value)
        return {name: _normalized(value[name], name == "properties") for name in names}
    if isinstance(value, list):
        return [_normalized(item, False) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    if len(value) != len(pairs):
        seen = set()
        for name, _ in pairs:
            if name in seen:
                raise ValueError(f"the key {name[:60]!r} appears twice")
            seen.add(name)
    return value


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:30]} is not a finite number")
    return number


STRICT_DECODER = json.JSONDecoder(object_pairs_hook=_unique_keys, parse_constant=_finite, parse_float=_finite)
_COMPACT_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, check_circular=False, separators=(",", ":"))
