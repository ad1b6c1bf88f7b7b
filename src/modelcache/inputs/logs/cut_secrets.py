"""Masking sees only what is sent, so it would miss a secret that only a line which was cut shows to be one."""

import re

from modelcache.masking.secrets import SecretScanner

SECRET_MARK = "[secret cut]"
# Lines for the scanner to judge. Each expression starts with a literal, which is much the fastest to search for.
_VALUE = rb"""[\w-]{0,30}+["']?%b["']?([^\s"']{8})"""
_NAMED = (
    re.compile(rb"passw" + _VALUE % rb"(?: ?[=:] ?| )"),
    *(re.compile(word + _VALUE % rb" ?[=:] ?") for word in (rb"secret", rb"token", rb"key")),
    re.compile(rb"://[^\s:/@]{1,60}+:([^\s/@]{8})[^\s/@]{0,200}+@"),
)
_BEFORE, _AFTER = 60, 200
_MAX_VALUES = 2_000


class NamedValues:
    """The places where a log gives a value a name such as `password`, by the first characters of the value."""

    def __init__(self) -> None:
        # One table for each name, so that a flood of cache keys cannot push out a password.
        self._places: list[dict[bytes, bytes]] = [{} for _ in _NAMED]

    def add(self, lines: list[bytes]) -> None:
        text = b"\n".join(lines)
        lowered = text.lower()
        for pattern, places in zip(_NAMED, self._places, strict=True):
            for match in pattern.finditer(lowered):
                if len(places) == _MAX_VALUES:
                    break
                if (start := text[match.start(1) : match.end(1)]) not in places:
                    before = text[max(match.start() - _BEFORE, 0) : match.start()].rpartition(b"\n")[2]
                    places[start] = before + text[match.start() : match.end() + _AFTER].partition(b"\n")[0]

    def hide_in(self, text: str) -> str:
        """The text without those secrets that masking would find only with the whole log."""
        sent = text.encode()
        named = [place for places in self._places for start, place in places.items() if start in sent]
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
