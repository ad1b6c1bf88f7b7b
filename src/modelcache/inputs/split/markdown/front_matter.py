"""The title and the description in a page's front matter, which is YAML or TOML."""

import json
import re
from collections.abc import Iterator

from modelcache.inputs.split.markdown.syntax import unwrapped

_YAML = re.compile(
    r"(?s)\n*+---[ \t]*+(?=\n(?:\s*+#[^\n]*+)*\s*+(?:[\w\"'][^\n]*:|---)).*?\n(?:---|\.\.\.) *+(?![^\n])"
)
_TOML = re.compile(r"(?s)\n*+\+\+\+[ \t]*+(?=\n).*?\n\+\+\+ *+(?![^\n])")
_DOUBLE_QUOTED = r'"(?>(?:[^"\\]++|\\[\s\S])*)"'
_PLAIN_LINE = r"[^\s#](?>(?:\S++|[ \t]++(?=[^\s#]))*)"
_YAML_FIELD = re.compile(
    rf"(?am)^(title|description) *+:(?:[ \t]*+\n)?[ \t]++({_DOUBLE_QUOTED}|'(?>(?:[^']++|'')*)'"
    rf"|[|>][-+\d]*+ *+(?>(?:\n++ ++\S.*)+)|(?![-?] |[\[{{&*!|>\"']|(?<=\n  )[\w-]++:\s|(?<=\n    )[\w-]++:\s)"
    rf"{_PLAIN_LINE}(?>(?:\s*\n ++{_PLAIN_LINE})*))"
)
_TOML_FIELD = re.compile(
    rf"(?m)^(title|description) *+= *+(\"\"\"[\s\S]*?\"\"\"|'''[\s\S]*?'''|{_DOUBLE_QUOTED}|'[^'\n]*+')"
)
_NEEDS_QUOTES = re.compile(r"(?i)^[\W\d]|:(?!\S)|\s#|[\t\n]|^(?:y|n|yes|no|on|off|true|false|null)$")
_ESCAPE = re.compile(r"\\(?:x(\w\w)|u(\w{4})|U(\w{8})|\n\s*+|(.))")


def length(text: str) -> int:
    found = _YAML.match(text) or _TOML.match(text)
    return found.end() if found else 0


def fields(front_matter: str) -> Iterator[tuple[str, str, int, int]]:
    """Each field's name, its words, and where its value starts and ends, quotes included."""
    is_toml = front_matter.lstrip().startswith("+")
    for field in (_TOML_FIELD if is_toml else _YAML_FIELD).finditer(front_matter):
        yield field[1], words_of(field[2]), *field.span(2)


def written(words: str, old: str) -> str:
    """The value that takes the place of `old`. JSON's quotes are YAML's and TOML's too."""
    if old[0] == "'" and "'" not in words and "\n" not in words:
        return f"'{words}'"
    return json.dumps(words, ensure_ascii=False) if old[0] in "\"'|>" or _NEEDS_QUOTES.search(words) else words


def words_of(value: str) -> str:
    if value[0] in "|>":
        lines = value.split("\n")[1:]
        paragraphs = lines if value[0] == "|" else "\n".join(lines).split("\n\n")
        return "\n".join(unwrapped(paragraph.split("\n")) for paragraph in paragraphs if paragraph.strip())
    quotes = 3 if value[:3] in ('"""', "'''") and value[-3:] == value[:3] else int(value[0] in "\"'")
    words = value[quotes : len(value) - quotes]
    if value[0] == '"':
        words = _ESCAPE.sub(_unescaped, re.sub(r"(?<!\\)\n", " ", words))
        words = words.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return "\n".join(unwrapped([line]) for line in words.split("\n") if line.strip())
    return unwrapped((words.replace("''", "'") if quotes == 1 else words).split("\n")).strip()


def _unescaped(escape: re.Match[str]) -> str:
    try:
        return chr(int(escape[1] or escape[2] or escape[3], 16))
    except (TypeError, ValueError, OverflowError):
        return {"n": "\n", "t": "\t", "r": "", "_": "\xa0"}.get(escape[4], escape[4] or "")
