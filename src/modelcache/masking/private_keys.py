"""Finds private key blocks, whole or cut, however their lines are quoted, escaped or prefixed."""

import re
from collections.abc import Iterator
from itertools import pairwise

from modelcache.masking.span import POSSIBLE, Span, compiled, outline_table

_PIECE = (
    r"-----(?P<marker>BEGIN|END) (?:[A-Z0-9]{1,12} ){0,3}PRIVATE KEY(?: BLOCK)?-----"
    r"|(?<![A-Za-z0-9/])[A-Za-z0-9/][A-Za-z0-9+/]{39,}+={0,2}"
)
# What stands between two lines of a key: escapes, a diff's label and sign, quotes, and a comment's mark.
_BREAK = r"""(?:\\+[nr]|@+\d+ |//+ |\.(?!\.)|[\s"'`,;#*>\\+-])"""
_BREAKS = rf"(?>(?:\s++|{_BREAK})+)"
_SHORT_BODY = rf"{_BREAKS}(?>(?:[A-Za-z0-9/=][A-Za-z0-9+/=]{{3,}}+{_BREAKS})+)"
_SHORT_LINE = r"(?=[A-Za-z0-9+/]*[A-Z0-9=])(?:[A-Za-z0-9+/][A-Za-z0-9+/=]{3}){1,10}"
_LINE_AFTER = rf"""(?>{_BREAK}){{1,60}}?{_SHORT_LINE}(?=["'\r\n]|\\+[nr]|\Z)"""
_LINE_BEFORE = rf"""(?:^|(?<=[\s"'+-]))(?!\+){_SHORT_LINE}(?=["'\r\n]|\\+[nr]){_BREAKS}?\Z"""
# A line is 64 characters in PEM and 70 in OpenSSH. Its leading pluses are taken for a diff's sign.
_LINE_WIDTHS = range(61, 73)
_TRIMMINGS = " \t\r\"'`,;.#*>/\\+-"
_HUNK_BORDER = r"\n(?:\.\.\.\n|@@ -)"
_OUTLINE = outline_table(x=b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/")
# Room between two lines for a log's prefix and a short last line, and after BEGIN for headers such as DEK-Info.
_LINE_GAP = 160
_HEADER_GAP = 300
# How far before the first whole line the header of its hunk may be, in a diff without labels.
_HUNK_REACH = 300
_BARRIERS = ("-----", "{{", "}}", "{%", "%}", "{#", "#}", "[secret:")


def find_private_keys(text: str) -> Iterator[Span]:
    if "PRIVATE KEY" not in text and not _may_hold_bare_hunk(text):
        return
    for chain in _chains(text):
        first, last = chain[0], chain[-1]
        begins, ends = first["marker"] == "BEGIN", last["marker"] == "END"
        start, end = first.start(), last.end()
        if len(chain) > begins + ends:
            if not begins and not ends:
                yield from _bare_hunks(text, chain)
                continue
            end = end if ends else _with_short_line(text, end)
            yield start + (text[start - 1 : start + 1] == "\\n"), end, "private-key"
        elif begins and ends:
            if compiled(_SHORT_BODY).fullmatch(text, first.end(), last.start()):
                yield start, end, "private-key"
        elif ends and (line := compiled(_LINE_BEFORE).search(text, max(start - 60, 0), start)):
            yield line.start(), end, "private-key"


def _may_hold_bare_hunk(text: str) -> bool:
    """Whether this may be a diff with a line of a key's width."""
    if "\n@" not in text:
        return False
    outline, end = text.encode("ascii", "replace").translate(_OUTLINE) + b" ", 0
    while (start := outline.find(b"x" * 64, end)) >= 0:
        end = outline.find(b" ", start)
        if _is_own_line(text, start, end) and _is_in_diff(text, start, end) and not text[start:end].islower():
            return True
    return False


def _is_in_diff(text: str, start: int, end: int) -> bool:
    """Whether these lines have labels, or come just after a hunk's header."""
    before = text[max(start - _HUNK_REACH, 0) : start]
    return "\n@" in text[start:end] or before.rpartition("\n")[2].startswith("@") or "@@ -" in before


def _is_own_line(text: str, start: int, end: int) -> bool:
    """Whether this has a diff's line to itself, or is a hunk's heading, which git takes from a line above the hunk."""
    before = text[max(start - _LINE_GAP, 0) : start].rpartition("\n")[2]
    is_first = before.endswith((" @@ ", ", below: ")) or not before.lstrip("@0123456789").strip(_TRIMMINGS)
    return is_first and not text[end : end + 20].partition("\n")[0].strip(_TRIMMINGS + "=rn")


def _bare_hunks(text: str, chain: list[re.Match[str]]) -> Iterator[Span]:
    """Diff lines from the middle of a PEM block, with nothing to say that it is a public one."""
    for lines in _adjacent(chain):
        start, end = lines[0].start(), lines[-1].end()
        whole = [line for line in lines if len(line[0]) in _LINE_WIDTHS]
        # A patch with little context shows fewer lines, and those may as well be any other base64.
        is_sure = len(whole) >= 3
        if not (is_sure or any(_is_own_line(text, *line.span()) for line in whole)):
            continue
        is_hex = not any(map(str.islower, text[start:end]))
        if not is_hex and _is_in_diff(text, start, end) and not _has_marker_nearby(text, start, end):
            yield start, _with_short_line(text, end), "private-key" if is_sure else POSSIBLE


def _has_marker_nearby(text: str, start: int, end: int) -> bool:
    """Whether the same hunk has a BEGIN or END line. A private key's would be part of the chain."""
    before = compiled(_HUNK_BORDER).split(text[max(start - _LINE_GAP, 0) : start])[-1]
    after = compiled(_HUNK_BORDER).split(text[end : end + _LINE_GAP])[0]
    return "-----BEGIN " in before or "-----END " in after


def _adjacent(chain: list[re.Match[str]]) -> Iterator[list[re.Match[str]]]:
    """The chain, cut wherever more than a line break and its trimmings stands between two pieces."""
    lines = chain[:1]
    for previous, piece in pairwise(chain):
        gap = piece.string[previous.end() : piece.start()]
        if "\n" not in gap or not compiled(_BREAKS).fullmatch(gap):
            yield lines
            lines = []
        lines.append(piece)
    yield lines


def _with_short_line(text: str, end: int) -> int:
    """The end of a key's short last line, if that comes next."""
    line = compiled(_LINE_AFTER).match(text, end)
    return line.end() if line else end


def _chains(text: str) -> Iterator[list[re.Match[str]]]:
    """Runs of base64 lines that follow each other closely, each with its BEGIN and END line if it has them."""
    chain: list[re.Match[str]] = []
    for piece in compiled(_PIECE).finditer(text):
        if piece[0].islower():  # A digest or a path.
            continue
        if chain and not _follows(chain[-1], piece):
            yield chain
            chain = []
        chain.append(piece)
    if chain:
        yield chain


def _follows(previous: re.Match[str], piece: re.Match[str]) -> bool:
    if previous["marker"] == "END" or piece["marker"] == "BEGIN":
        return False
    gap = piece.string[previous.end() : piece.start()]
    has_headers = previous["marker"] and (piece["marker"] or any(h in gap for h in ("Info:", "Version:", "Comment:")))
    room, lines = (_HEADER_GAP, 8) if has_headers else (_LINE_GAP, 4 if piece["marker"] else 2)
    return len(gap) <= room and gap.count("\n") <= lines and not any(barrier in gap for barrier in _BARRIERS)
