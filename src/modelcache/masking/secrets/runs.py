"""Picks out the small share of a text that could be generated, in a few passes that need no regex."""

from modelcache.masking.span import outline_table

# Where it starts, and its text.
Run = tuple[int, str]

_LOWER = b"abcdefghijklmnopqrstuvwxyz"
_PLAIN = _LOWER + b"_./"
_OTHERS = _LOWER.upper() + b"0123456789"
_TOKENS = outline_table(x=_LOWER + _OTHERS + b"_-.+/~%")
_CASES = outline_table(a=_LOWER, A=_OTHERS + b"!@#$%^&*", _=b"_-.+/~")
_PIECES = bytes.maketrans(b"_-./~", b"     ")
_SHORTEST_RUN = b"x" * 16
_PASSWORD_LENGTHS = range(10, 41)


def long_runs(text: str, ascii_text: bytes) -> list[Run]:
    """The long stretches of a token's characters."""
    outline = ascii_text.translate(_TOKENS) + b" "
    runs, end = [], 0
    while (start := outline.find(_SHORTEST_RUN, end)) >= 0:
        end = outline.find(b" ", start)
        # Most are names of little but small letters, and too short for a token that happens to look like one.
        if end - start > 32 or len(marks := ascii_text[start:end].translate(None, _PLAIN)) > 3 or marks == b"-":
            runs.append((start, text[start:end]))
    return runs


def short_runs(text: str, ascii_text: bytes) -> list[Run]:
    """The words that are too short for a token or hold a password's symbols, and change case as few words do."""
    outline = b" " + ascii_text.translate(_CASES) + b" "
    runs = {}
    for change in (b"aAA", b"AaA"):
        end = 0
        while (at := outline.find(change, end)) >= 0:
            start, end = outline.rfind(b" ", 0, at), outline.find(b" ", at)
            if end - start - 1 not in _PASSWORD_LENGTHS or (word := text[start : end - 1]).islower():
                continue
            password, _, host = word.rpartition("@")
            if len(password) > 9 and host.islower() and text[start - 1 : start] == ":":
                word = password
            is_plain = "." not in word and "/" not in word and "&&" not in word
            if is_plain and (len(word) < len(_SHORTEST_RUN) or b" " in word.encode().translate(_TOKENS)):
                runs[start] = word
    return list(runs.items())


def is_mixed(run: str) -> bool:
    """Whether the run's longest piece has more capitals and digits than words have, and is no number or word itself."""
    piece = max(run.encode().translate(_PIECES).split(b" "), key=len)
    if (
        len(piece) < 7
        or not (marks := piece.translate(None, _LOWER))
        or piece.isdigit()
        or (piece.isupper() and piece.isalpha())
    ):
        return False
    return marks.isdigit() or len(marks) * 10 >= len(piece) * 3
