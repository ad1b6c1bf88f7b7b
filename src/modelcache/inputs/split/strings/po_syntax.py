"""The entries of a gettext file, and where their parts stand. No PO library gives positions."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from modelcache.base.errors import ContractError
from modelcache.inputs.split.strings.catalog import invalid

_STRING = r'"(?>(?:[^"\\\n]++|\\.)*)"'
_COMMENTS = re.compile(r"(?>(?:\s*+#.*+)*)\s*+")
_FIELD = re.compile(rf"\s*+(msgctxt|msgid_plural|msgid|msgstr(?:\[\d++\])?)\s*+((?>{_STRING}(?:\s*+{_STRING})*))")
_STRINGS = re.compile(_STRING)
_ESCAPE = re.compile(rb"\\(?:([0-7]{1,3})|x([0-9a-fA-F]{1,2})|(.))")
_ESCAPED = dict(zip('ntrabfv"\\', '\n\t\r\a\b\f\v"\\', strict=True))
_ESCAPING = str.maketrans({character: f"\\{letter}" for letter, character in _ESCAPED.items()})


class Field(NamedTuple):
    value: str
    # Of its quoted strings.
    start: int
    end: int
    keyword_start: int


class Entry(NamedTuple):
    # Where its comments start. Obsolete entries above it, and their comments, come before that.
    start: int
    comments: str
    fields: dict[str, Field]
    translations: list[Field]

    def value(self, keyword: str) -> str:
        return self.fields[keyword].value if keyword in self.fields else ""

    def comment_lines(self, mark: str) -> list[str]:
        lines = (line.strip() for line in self.comments.split("\n"))
        return [line[len(mark) :].strip() for line in lines if line.startswith(mark)]

    @property
    def flags(self) -> list[str]:
        return " ".join(self.comment_lines("#,")).replace(",", " ").split() if "#," in self.comments else []

    @property
    def is_header(self) -> bool:
        return not self.value("msgid") and "msgctxt" not in self.fields


def entries(text: str, path: str) -> Iterator[Entry]:
    position = 0
    while (comments := _COMMENTS.match(text, position)) and comments.end() < len(text):
        start, position = position, comments.end()
        if (obsolete := comments[0].rfind("#~")) >= 0:
            start = text.index("\n", start + obsolete)
        fields: dict[str, Field] = {}
        translations: list[Field] = []
        while (found := _FIELD.match(text, position)) and not (translations and not found[1].startswith("msgstr")):
            if found[1] not in _expected(fields, len(translations)):
                break
            try:
                fields[found[1]] = Field(_unquoted(found[2]), *found.span(2), found.start(1))
            except (KeyError, ValueError):
                raise invalid(path, text, found.start(2), "not a valid PO file: a string has a bad escape") from None
            if found[1].startswith("msgstr"):
                translations.append(fields[found[1]])
            position = found.end()
        if not translations:
            position = len(text) - len(text[position:].lstrip())
            wanted = " or ".join(_expected(fields, 0))
            raise invalid(path, text, position, f"not a valid PO file: expected {wanted} and a quoted string")
        yield Entry(start, text[start : comments.end()], fields, translations)


def po_string(value: str) -> str:
    """As gettext writes it, with a line of the file for each line of the text."""
    if found := re.search("[\0\4]", value):
        raise ContractError(f"it has the control character U+{ord(found[0]):04X}, which cannot stand here")
    lines = re.findall(r".*\n|.+", value)
    return "\n".join(f'"{line.translate(_ESCAPING)}"' for line in (lines if len(lines) == 1 else ["", *lines]))


def _expected(fields: dict[str, Field], translations: int) -> tuple[str, ...]:
    if "msgid" not in fields:
        return ("msgid",) if fields else ("msgid", "msgctxt")
    if "msgid_plural" in fields:
        return (f"msgstr[{translations}]",)
    return () if translations else ("msgstr", "msgid_plural")


def _unquoted(strings: str) -> str:
    value = "".join(string[1:-1] for string in _STRINGS.findall(strings))
    # A numeric escape is one byte of a character.
    return _ESCAPE.sub(_unescaped, value.encode()).decode() if "\\" in value else value


def _unescaped(escape: re.Match[bytes]) -> bytes:
    if escape[3]:
        return _ESCAPED[escape[3].decode()].encode()
    return bytes([int(escape[1], 8) if escape[1] else int(escape[2], 16)])
