"""Cutting one file's diff in two, for a model that cannot take all of it."""

import os
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

from modelcache.base.digests import digest
from modelcache.inputs.canonical import GAP, NO_NEWLINE
from modelcache.inputs.outline import enclosing_lines
from modelcache.masking.labels import Labels, NumberedFile
from modelcache.masking.secrets import SecretScanner

Lines = Sequence[tuple[str, int]]
# A place is known by this many lines after it. At a hunk's start they are context, which edits of the hunk keep.
_KNOWN_BY_LINES = 3
# Each try scans the whole diff for secrets.
_MAX_TRIES = 20


def cut_in_two(file: NumberedFile) -> tuple[NumberedFile, NumberedFile] | None:
    """Two diffs that divide the changed lines, or None if there is no place to cut. Either can be cut again.

    Both have the file's header, and the second repeats the lines that enclose it. A cut between hunks is chosen by the
    text at that place alone, so the parts may differ in size, but edits of other hunks never move it. Only a single
    hunk is cut inside, near its middle.
    """
    path, lines = file
    changed = [index for index, (text, _) in enumerate(lines) if text.startswith(("+", "-"))]
    if len(changed) < 2:
        return None
    between_hunks = list(_between_hunks(lines, changed))
    places = between_hunks or [at for at in range(changed[0] + 1, changed[-1] + 1) if lines[at] != NO_NEWLINE]
    masked = _masked(path, lines)
    for place in _best_first(lines, places, inside_hunk=not between_hunks)[:_MAX_TRIES]:
        # Without the mark, a model would report that the code breaks off.
        first = [*lines[:place], *([] if between_hunks else [(GAP, 0)])]
        second = _from(path, lines, place)
        # Half a private key, or a password without its name, might not be known for a secret.
        counts = (pair for part in (first, second) for pair in _masked(path, part).items())
        if all(count >= masked.get(line, 0) for line, count in counts):
            return (path, first), (path, second)
    return None


def _between_hunks(lines: Lines, changed: Sequence[int]) -> Iterator[int]:
    """The first gap after each hunk, so that the enclosing lines go with the hunk that they enclose."""
    for last, following in pairwise(changed):
        if place := next((at for at in range(last + 1, following) if not _is_content(lines[at])), 0):
            yield place


def _best_first(lines: Lines, places: Sequence[int], inside_hunk: bool) -> list[int]:
    sizes = [0, *accumulate(len(text) + 1 for text, _ in lines)]

    def rank(place: int) -> tuple[object, ...]:
        off_centre = abs(sizes[place] / sizes[-1] - 0.5)
        after = "\n".join(text for text, _ in lines[place : place + _KNOWN_BY_LINES + 1])
        if not inside_hunk:
            return digest(after), off_centre
        # All places in the middle half are equally near.
        return max(off_centre, 0.25), _untidiness(lines[place - 1][0], lines[place][0]), digest(after), off_centre

    return sorted(places, key=rank)


def _untidiness(before: str, after: str) -> tuple[bool, bool, int]:
    """Best is the start of an outer block after an empty line, and not between removed lines and their replacement."""
    code = after[1:]
    starts_block = not before[1:].strip() and bool(code.strip())
    return before[0] == "-" and after[0] != " ", not starts_block, len(code) - len(code.lstrip())


def _from(path: str, lines: Lines, place: int) -> Lines:
    # A change of type, such as to a symlink, has a second header.
    start = max(index for index in range(place + 1) if lines[index][1] and not _is_content(lines[index]))
    if start == place:
        return lines[place:]
    part = [lines[start]]
    for index in _enclosing(path, lines, start, place):
        text, number = lines[index]
        # The gap before it may say which occurrence of the line this is. An added line is the first part's to review.
        part += [lines[index - 1] if lines[index - 1][0].startswith(GAP) else (GAP, 0), (f" {text[1:]}", number)]
    return [*part, *([(GAP, 0)] if _is_content(lines[place]) else []), *lines[place:]]


def _enclosing(path: str, lines: Lines, start: int, place: int) -> list[int]:
    """The lines of today's file before `place` that enclose a change after it."""
    version = [
        (index, text[1:].encode())
        for index, (text, number) in enumerate(lines)
        if index > start and number and _is_content((text, number)) and (index >= place or text[0] != "-")
    ]
    changed = {index for index, _ in version if index >= place and lines[index][0][0] != " "}
    return sorted(index for index in enclosing_lines(os.fsencode(path), version, changed) if index < place)


def _is_content(line: tuple[str, int]) -> bool:
    return line[0].startswith(("+", "-", " ")) or line == NO_NEWLINE


def _masked(path: str, lines: Lines) -> dict[tuple[str, int], int]:
    """How many characters of each line belong to a secret. A line goes by its text without the sign, and its number."""
    shown = Labels([(path, lines)], ()).text
    is_secret = bytearray(len(shown))
    for start, end, _ in SecretScanner({}).find(shown):
        is_secret[start:end] = b"\1" * (end - start)
    ends = accumulate(len(line) + 1 for line in shown.split("\n"))
    return {
        (text[1:], number): is_secret.count(1, end - len(text), end - 1)
        for (text, number), end in zip(lines, ends, strict=True)
    }
