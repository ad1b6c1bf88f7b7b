"""Durations and sizes, as people write and read them."""

import math
from collections.abc import Sequence

from modelcache.base.errors import UsageError

SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
BYTES = {"GB": 10**9, "MB": 10**6, "KB": 10**3, "B": 1}


def parse_duration(value: object, source: str) -> float:
    """Seconds in `90s`, `30m`, `24h`, `7d` or `0`; infinity for `never`. `source` names the setting in errors."""
    text = str(value).strip().lower()
    if text in ("0", "never"):
        return math.inf if text == "never" else 0.0
    if (seconds := _quantity(text, SECONDS)) is None:
        raise UsageError(f"{source}: {value!r} is not a duration; write 90s, 30m, 24h, 7d, 0 or never")
    return seconds


def parse_size(value: object, source: str) -> int:
    text = str(value).strip().upper()
    if (size := _quantity(text + "B" if text == "0" else text, BYTES)) is None:
        raise UsageError(f"{source}: {value!r} is not a size; write 500KB, 200MB or 2GB")
    return int(size)


def _quantity(text: str, units: dict[str, int]) -> float | None:
    for unit, factor in units.items():
        number = text.removesuffix(unit).strip()
        if text.endswith(unit) and len(number) <= 20 and number.replace(".", "", 1).isdecimal():
            return float(number) * factor
    return None


def format_duration(seconds: float) -> str:
    """A rough duration for people, such as `3h`. Up to two days it counts hours, so the default reads `24h`."""
    if math.isinf(seconds):
        return "never"
    for unit, start in (("d", 2 * 86400), ("h", 3600), ("m", 60)):
        if seconds >= start:
            return f"{round(seconds / SECONDS[unit], 1):g}{unit}"
    return f"{seconds:.0f}s"


def format_size(size: float) -> str:
    unit = next((unit for unit, factor in BYTES.items() if size >= factor), "B")
    return f"{round(size / BYTES[unit], 1):g} {unit}"


def format_dollars(dollars: float) -> str:
    """Small sums keep two digits, so that only nothing reads as nothing."""
    if dollars >= 0.1 or not dollars:
        return f"${dollars:,.2f}"
    places = 1 - int(f"{dollars:.1e}".partition("e")[2])
    return f"${dollars:.{places}f}"


def plural(count: int, noun: str, nouns: str = "") -> str:
    return f"{count:,} {noun if count == 1 else nouns or noun + 's'}"


def some_of(names: Sequence[str], most: int = 20) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
