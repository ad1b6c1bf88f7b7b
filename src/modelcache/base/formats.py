"""The values of a schema's `format` that are checked. jsonschema's own checks vary with what else is installed."""

import re
from collections.abc import Callable
from datetime import date
from functools import partial
from ipaddress import IPv4Address, IPv6Address

from jsonschema import FormatChecker

_DATE = r"(\d{4}-\d\d-\d\d)"
_TIME = r"(?:[01]\d|2[0-3]):[0-5]\d:(?:[0-5]\d|60)(?:\.\d+)?(?:Z|[+-](?:[01]\d|2[0-3]):[0-5]\d)"
_ISO_TIME = r"(?:[01]\d|2[0-3]):[0-5]\d(?::(?:[0-5]\d|60)(?:\.\d+)?)?(?:Z|[+-](?:[01]\d|2[0-3]):?[0-5]\d)?"
_DURATION = r"P(?:\d+W|(?=.)(?:\d+Y)?(?:\d+M)?(?:\d+D)?(?:T(?=.)(?:\d+H)?(?:\d+M)?(?:\d+(?:\.\d+)?S)?)?)"
_LABEL = r"(?!-)[a-z\d-]{1,63}(?<!-)"


def _matching(source: str) -> Callable[[str], object]:
    def check(text: str) -> object:
        match = re.fullmatch(source, text, re.ASCII | re.IGNORECASE)
        return match and all(map(date.fromisoformat, match.groups()))  # Only a date is a group.

    return check


# Each with an example, which tells a model what to repair. A check fails by a false result or by ValueError.
FORMATS: dict[str, tuple[Callable[[str], object], str]] = {
    "date": (_matching(_DATE), "2030-01-31"),
    "time": (_matching(_TIME), "09:30:00Z"),
    "date-time": (_matching(f"{_DATE}T{_TIME}"), "2030-01-31T09:30:00Z"),
    "iso-time": (_matching(_ISO_TIME), "09:30:00"),
    "iso-date-time": (_matching(f"{_DATE}(?:[T ]{_ISO_TIME})?"), "2030-01-31T09:30:00"),
    "duration": (_matching(_DURATION), "P1DT2H30M"),
    "email": (_matching(r'(?:[^\s@<>(),;:"]+|"[^"]+")@[^\s@<>(),;"/.]+(?:\.[^\s@<>(),;"/.]+)*'), "name@example.com"),
    "hostname": (_matching(rf"(?!.{{255}}){_LABEL}(?:\.{_LABEL})*\.?"), "www.example.com"),
    "ipv4": (IPv4Address, "192.0.2.1"),
    "ipv6": (IPv6Address, "2001:db8::1"),
    "uri": (_matching(r'[a-z][a-z\d+.-]*:[^\s<>"]*'), "https://example.com/page"),
    "uuid": (_matching(r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}"), "0f8fad5b-d9cb-469f-a165-70867728950e"),
}
CHECKER = FormatChecker(())
CHECKER.checkers = {
    name: (partial(lambda check, value: not isinstance(value, str) or bool(check(value)), check), ValueError)
    for name, (check, _) in FORMATS.items()
}
