"""Finds private key blocks, whole or cut, however their lines are quoted, escaped or prefixed."""

import re
from collections.abc import Iterator

from modelcache.placeholders.span import Span, compiled

_PIECE = (
    r"-----(?P<marker>BEGIN|END) (?:[A-Z0-9]{1,12} ){0,3}PRIVATE KEY(?: BLOCK)?-----"
    r"|(?<![A-Za-z0-9/])[A-Za-z0-9/][A-Za-z0-9+/]{39,}+={0,2}"
)
_BREAK = r"""(?:\\+[nr]|@\d+ |[\s"',+-])"""
_SHORT_BODY = rf"{_BREAK}++(?:[A-Za-z0-9/=][A-Za-z0-9+/=]{{3,}}+{_BREAK}++)++"
_SHORT_LINE = r"(?=[A-Za-z0-9+/]*[A-Z0-9=])(?:[A-Za-z0-9+/][A-Za-z0-9+/=]{3}){1,10}"
_LINE_AFTER = rf"""{_BREAK}{{1,40}}?{_SHORT_LINE}(?=["'\r\n]|\\+n|\Z)"""
_LINE_BEFORE = rf"(?:^|(?<=[\s+-]))(?!\+){_SHORT_LINE}[\r\n]{_BREAK}*\Z"
_BARE_HUNK = r"[A-Za-z0-9+/]{62,70}(?:\n@\d+ [ +-]? *[A-Za-z0-9+/]{64,71}(?![^\n])){2}"
_OUTLINE = bytes.maketrans(b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/", b"x" * 64)
# Room between two lines for a log's prefix and a short last line, and after BEGIN for headers such as DEK-Info.
_LINE_GAP = 160
_HEADER_GAP = 300
_BARRIERS = ("-----", "{{", "}}", "{%", "%}", "{#", "#}", "[secret:")


def find_private_keys(text: str) -> Iterator[Span]:
    if "PRIVATE KEY" not in text and not _may_hold_bare_hunk(text):
        return
    for chain in _chains(text):
        first, last = chain[0], chain[-1]
        begins, ends = first["marker"] == "BEGIN", last["marker"] == "END"
        start, end = first.start(), last.end()
        if len(chain) > begins + ends:
            if begins and not ends and (line := compiled(_LINE_AFTER).match(text, end)):
                end = line.end()
            if begins or ends or _is_bare_hunk(text, start, end):
                yield start + (text[start - 1 : start + 1] == "\\n"), end, "private-key"
        elif begins and ends:
            if compiled(_SHORT_BODY).fullmatch(text, first.end(), last.start()):
                yield start, end, "private-key"
        elif ends and (line := compiled(_LINE_BEFORE).search(text, max(start - 60, 0), start)):
            yield line.start(), end, "private-key"


def _may_hold_bare_hunk(text: str) -> bool:
    return "\n@" in text and b"x" * 64 + b"\n@" in text.encode("ascii", "replace").translate(_OUTLINE)


def _is_bare_hunk(text: str, start: int, end: int) -> bool:
    """Whether these are diff lines from the middle of a PEM block, with nothing to say that it is a public one."""
    is_labelled = "-----" in text[max(start - 60, 0) : start] or "-----" in text[end : end + 90]
    return not is_labelled and not text[start:end].isupper() and bool(compiled(_BARE_HUNK).match(text, start))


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
