"""Masking sees only what is sent, so it would miss a secret that only a line which was cut shows to be one."""

import re
from typing import IO

from modelcache.masking.secrets import SecretScanner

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

    def __init__(self, spool: IO[bytes]) -> None:
        """`spool` gets a line for each: the value's first characters, and the place. A log may have millions."""
        self._spool = spool

    def add(self, lines: list[bytes]) -> None:
        text, places = b"\n".join(lines), {}
        lowered = text.lower()
        for pattern in _NAMED:
            for match in pattern.finditer(lowered):
                if (value := text[match.start(1) : match.end(1)]) not in places:
                    before = text[max(match.start() - _BEFORE, 0) : match.start()].rpartition(b"\n")[2]
                    places[value] = before + text[match.start() : match.end() + _AFTER].partition(b"\n")[0]
        self._spool.write(b"".join(value[:_SHORTEST] + place + b"\n" for value, place in places.items()))

    def hide_in(self, text: str) -> str:
        """The text without those secrets that masking would find only with the whole log."""
        sent = text.encode() if self._spool.tell() else b""
        starts = {sent[at : at + _SHORTEST] for at in range(len(sent))}
        self._spool.seek(0)
        named = dict.fromkeys(line[_SHORTEST:] for line in self._spool if line[:_SHORTEST] in starts)
        if not named:
            return text
        scanner, context = SecretScanner({}), b"".join(named).decode(errors="replace")
        both = context + text
        spans = scanner.find(both)
        secrets = {both[start:end] for start, end, _ in spans if end <= len(context)}
        secrets &= {both[start:end] for start, end, _ in spans if start >= len(context)}
        secrets -= {text[start:end] for start, end, _ in scanner.find(text)}
        for secret in sorted(secrets, key=lambda value: (-len(value), value)):
            text = text.replace(secret, SECRET_MARK)
        return text
