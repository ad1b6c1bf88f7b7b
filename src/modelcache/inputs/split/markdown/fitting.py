"""Writing a reply so that it stays in its place: what could end the block or start another is escaped or refused."""

import re
from collections import Counter

from modelcache.base.errors import ContractError
from modelcache.inputs.split.faults import lacks, unpaired
from modelcache.inputs.split.markdown.syntax import BLOCK_TAG, TOKEN, unwrapped

_LINE_END = re.compile(r"\r\n?|[\n\x0b\x0c\x85\u2028\u2029]")
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f\x7f-\x9f\ufeff\ufffe\uffff]")
# Where a language has no spaces, stars often fail to mark emphasis, and these tags do it.
_EMPHASIS = re.compile(r"<(b|i|em|strong)>[^<>`\\]*+</\1>")
# Matches up to the character that must be escaped.
_BLOCK_START = re.compile(
    r"\d{1,9}(?=[.)](?!\S))|\[(?>(?:[^\]\\]++|\\[\s\S])*)\](?=:)|(?=#{1,6}(?!\S)|[-+*:](?!\S)|[>|]|~~~|:::|///|!!!|\?\?\?"
    r"|===|\+\+\+|\$\$|\[[ xX]\](?![(\[])|\[![\w-]++\]|\*\[[^\]]*+\]:|[-=_*:| \t]++\\?(?:\n|$))"
)
_MODULE = re.compile(r"(?:import|export) ")
# What makes a block of HTML out of a line that starts with it.
_HTML_START = re.compile(r"(?i)<[!?]|</?(?:script|style|pre|textarea)\b")
_WORDED_ATTRIBUTE = re.compile(r"""\b(alt|title|label|aria-label|placeholder|caption)=(?:"[^"<>{}]*+"|'[^'<>{}]*+')""")
_WORDS_IN_BRACKETS = re.compile(r"<[\w-]++(?: [\w-]++)+>")
_TAG_NAME = re.compile(r"<(/?)([\w.:-]*+)")


def lines_of(reply: str, source: str) -> list[str]:
    """A line end in a piece is a hard break. Where the source has none, the reply's are only wrapping."""
    if reply.isprintable() and "  " not in reply and "\n" not in source and reply.strip():
        return [reply.strip()]
    lines = _LINE_END.split(_CONTROL.sub("", reply))
    if not (lines := [line.strip() for line in lines if line.strip()]):
        raise ContractError("it is empty")
    if "\n" not in source:
        return [unwrapped(lines)]
    if len(lines) != (wanted := source.count("\n") + 1):
        raise ContractError(f"it has {len(lines)} lines, and must have {wanted}, broken where the input's are")
    return lines


def with_same_markup(reply: str, source: str, is_mdx: bool) -> str:
    """The source's tags and expressions must come back. Anything else that looks like one is escaped."""
    both = reply + source
    if not ("<" in both or "{" in both or "}" in both or "``" in reply or reply.count("`") % 2):
        return reply
    wanted = [_essence(token["markup"]) for token in TOKEN.finditer(source) if token["markup"]]
    added = (name for name in _EMPHASIS.findall(reply) if f"<{name}" not in source)
    wanted += (tag for name in added for tag in (f"<{name}>", f"</{name}>"))
    left, found = Counter(wanted), []

    def mended(token: re.Match[str]) -> str:
        if token["markup"] and left[essence := _essence(token[0])] > 0:
            left[essence] -= 1
            found.append(essence)
        elif token["markup"] or token["stray"]:
            if token[0].startswith(("{{", "{%")) or reply.startswith(("{{", "{%"), token.start()):
                raise ContractError(f"it adds or has changed the expression {token[0][:60]!r}")
            if is_mdx or token[0] != "<" or reply[token.end() : token.end() + 1] != " ":
                return re.sub(r"\\?([`{}])", r"\\\1", token[0]).replace("<", "&lt;")
        return token[0]

    text = TOKEN.sub(mended, reply)
    for markup in +left:
        is_words = _WORDS_IN_BRACKETS.fullmatch(markup) or (markup[0] == "{" and markup[1] not in "{%")
        if is_mdx or not is_words:
            raise ContractError(lacks("markup", [markup]))
    if _unpaired(found) != _unpaired(wanted):
        raise ContractError("its tags do not open and close in the order of the input's")
    return text


def inside_paragraph(line: str, source: str, is_html: bool) -> str:
    """The line, which stands at the start of one in the page, as text that starts no block."""
    if line[0].isalpha():
        return f"&#{ord(line[0])};{line[1:]}" if _MODULE.match(line) and not _MODULE.match(source) else line
    if line[0] == "<" and (first := TOKEN.match(line)) and not source.startswith(first[0]):
        is_alone = first["markup"] and not line[first.end() :].strip(" \\")
        if is_alone or _HTML_START.match(line) or BLOCK_TAG.match(line):
            raise ContractError(f"a line of it must not start with {first[0][:60]!r}")
    if line.startswith("```") and "`" not in line.partition("\n")[0].lstrip("`"):
        raise ContractError("it must not start a code block")
    if not (start := _BLOCK_START.match(line)):
        return line
    sign = line[start.end()]
    # HTML has no backslash escapes.
    return line[: start.end()] + (f"&#{ord(sign)};" if is_html else f"\\{sign}") + line[start.end() + 1 :]


def without_last_escape(line: str) -> str:
    """A backslash at the end would escape what follows the piece."""
    return line + "\\" * ((len(line) - len(line.rstrip("\\"))) % 2)


def _essence(markup: str) -> str:
    return _WORDED_ATTRIBUTE.sub(r'\1="..."', " ".join(markup.split()))


def _unpaired(markup: list[str]) -> list[str]:
    return unpaired([(tag[1], tag[2]) for each in markup if not each.endswith("/>") and (tag := _TAG_NAME.match(each))])
