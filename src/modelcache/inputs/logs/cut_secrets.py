"""Masking sees only what is sent, so it would miss a secret that only a line which was cut shows to be one."""

import re

from modelcache.masking.secrets import SecretScanner
from modelcache.masking.span import occurrences_of_any

SECRET_MARK = "[secret cut]"
# Lines for the scanner to judge. Each expression starts with a literal, which is much the fastest to search for.
_VALUE = rb"""[\w-]{0,30}+["']?%b["']?(?=([^\s"']{8,60}))"""
_NAMED = (
    re.compile(rb"passw" + _VALUE % rb"(?: ?[=:] ?| )"),
    *(re.compile(word + _VALUE % rb" ?[=:] ?") for word in (rb"secret", rb"token", rb"key")),
    re.compile(rb"://[^\s:/@]{1,60}+:([^\s/@]{8,200}+)@"),
)
_SHORTEST, _BEFORE, _AFTER = 8, 60, 200


class NamedValues:
    """The places where a log gives a value a name such as `password`."""

    def __init__(self) -> None:
        # By the first characters of the value, and then by all of it.
        self._places: dict[str, dict[bytes, bytes]] = {}

    def add(self, lines: list[bytes]) -> None:
        text = b"\n".join(lines)
        lowered = text.lower()
        for pattern in _NAMED:
            for match in pattern.finditer(lowered):
                value = text[match.start(1) : match.end(1)]
                if value not in (places := self._places.setdefault(value[:_SHORTEST].decode("latin-1"), {})):
                    before = text[max(match.start() - _BEFORE, 0) : match.start()].rpartition(b"\n")[2]
                    places[value] = before + text[match.start() : match.end() + _AFTER].partition(b"\n")[0]

    def hide_in(self, text: str) -> str:
        """The text without those secrets that masking would find only with the whole log."""
        starts = {start for _, start in occurrences_of_any(text.encode().decode("latin-1"), self._places)}
        named = [place for start in sorted(starts) for place in self._places[start].values()]
        if not named:
            return text
        scanner, context = SecretScanner({}), b"\n".join([*named, b""]).decode(errors="replace")
        both = context + text
        spans = scanner.find(both)
        secrets = {both[start:end] for start, end, _ in spans if end <= len(context)}
        secrets &= {both[start:end] for start, end, _ in spans if start >= len(context)}
        secrets -= {text[start:end] for start, end, _ in scanner.find(text)}
        for secret in sorted(secrets, key=lambda value: (-len(value), value)):
            text = text.replace(secret, SECRET_MARK)
        return text
