"""Finds the text inside inputs that changes from run to run without changing the question."""

import os
import re
from collections.abc import Sequence
from functools import cache

from modelcache.base.errors import UsageError, did_you_mean
from modelcache.base.files import project_root
from modelcache.masking.span import Span

_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?"
_ZONE = r"(?:Z| ?[+-]\d\d:?\d\d| (?:UTC|GMT))"
_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_WEEKDAY = "(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)"
_TIMESTAMPS = (
    rf"\d{{4}}[-/]\d\d[-/]\d\d[T _](?:{_CLOCK}|\d\d:\d\d|\d\d_\d\d_\d\d_\d{{3}}){_ZONE}?",  # ISO 8601, npm's log names
    rf"(?:{_WEEKDAY}, )?\d\d?[ /]{_MONTH}[ /]\d{{4}}[ :]{_CLOCK}{_ZONE}?",  # HTTP headers and access logs
    rf"(?:{_WEEKDAY} )?{_MONTH}  ?\d\d? {_CLOCK}(?:(?: [A-Z]{{3,4}})? \d{{4}}{_ZONE}?)?",  # date(1), git and syslog
    rf"(?<![:.])(?<!\d-){_CLOCK}(?!:\w)",  # but no part of a MAC or IPv6 address
)
_MONTH_NAME = rf"(?:January|February|March|April|June|July|August|September|October|November|December|{_MONTH}\.?)"
_DAY_NAME = rf"(?:(?:(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day|{_WEEKDAY}),? )?"
_YEAR, _MONTH_NUMBER, _DAY = r"(?:19|20)\d\d", "(?:0[1-9]|1[0-2])", r"(?:[12]\d|3[01]|0?[1-9])"
_DATES = (
    # Not the end of a name or a path, as in gpt-4o-2024-08-06.
    rf"(?<![-/.]){_YEAR}(?:-{_MONTH_NUMBER}-|/{_MONTH_NUMBER}/)(?=\d\d){_DAY}",
    rf"(?<![-/.]){_DAY}(?:/{_DAY}/|\.{_MONTH_NUMBER}\.){_YEAR}",
    rf"{_DAY_NAME}(?:{_MONTH_NAME} {_DAY}(?:st|nd|rd|th)?|{_DAY}(?:st|nd|rd|th)? {_MONTH_NAME}),? {_YEAR}",
)
_NUMBER = r"\d{1,9}(?:\.\d{1,9})?"
_UNIT = r"(?: ?(?:[nuµμm]s|(?:milli)?seconds?|secs?|minutes?|mins?|hours?)|s)"
# A bare "5m" or "2h" is as often a size or a name, so these count only before a smaller unit.
_DURATIONS = (
    # pytest adds the time in brackets once it passes a minute.
    rf"(?:\d{{1,4}}h ?)?(?:\d{{1,4}}m ?)?{_NUMBER}{_UNIT}(?: {_NUMBER}{_UNIT}){{0,2}}(?: \(\d+:\d\d:\d\d\))?",
    r"\d+h ?\d+m|\d+\.\d+ s|\d\d:\d\d (?:min|h)",
)

# It takes more than a regex, so this source only stands for `log_patterns.find_in_job_log`.
JOB_LOG = "(?#job-log)"
# And this one for a regex of this job's folders.
PATHS = "(?#paths)"
BUILTIN_PATTERNS = {
    "timestamp": rf"\b(?:{'|'.join(_TIMESTAMPS)})(?!\d)",
    "uuid": r"(?<![0-9A-Za-z])[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}(?![0-9A-Za-z])",
    # Both a digit and a letter, or it is a word or a number; "1234e10" is a number too.
    "sha": r"\b(?=[0-9a-f]{7,64}\b)(?<!#)(?:(?=\d*[a-f])(?=[a-f]*\d)(?!\d+e\d\d?\b)|(?<=Checking out ))[0-9a-f]+",
    "duration": rf"\b(?=\d)(?<![.%-])(?!(?:1[89]|20)\d0s)(?:{'|'.join(_DURATIONS)})(?![\w-]|\.\w)",
    "date": rf"\b(?:{'|'.join(_DATES)})(?!\d|[-/.]\w)",
    "paths": PATHS,
    "job-log": JOB_LOG,
}
# A text can match only if it holds the literal once the given characters are all turned to zeros.
_HEX = b"0123456789abcdefABCDEF"
_OUTLINES = {
    BUILTIN_PATTERNS["timestamp"]: (b"0123456789:_", b"00000"),
    BUILTIN_PATTERNS["uuid"]: (_HEX, b"00000000-0000-"),
    BUILTIN_PATTERNS["sha"]: (_HEX, b"0000000"),
    BUILTIN_PATTERNS["duration"]: (b"0123456789", b"0"),
}
# No date, with what its pattern looks ahead at, reaches further from its year.
_DATE_REACH = 40
# A folder starts a path, also after an escaped line break or an option such as -I, and its last name is whole.
_PATH_START = r"(?:(?<![\w.~-])|(?<=\\[nt])|(?<= -[A-Za-z]))"
_NAME_END = r"(?![\w@-]|\.\w)"


def parse_pattern(text: str, source: str) -> tuple[str, str]:
    """The name and the regex for `NAME` or `NAME=REGEX`. `source` names the setting in errors."""
    name, has_regex, regex = text.partition("=")
    if not has_regex:
        if name not in BUILTIN_PATTERNS:
            raise UsageError(f"{source}: unknown pattern {name!r}; {did_you_mean(name, BUILTIN_PATTERNS)}")
        return name, BUILTIN_PATTERNS[name]
    if not re.fullmatch(r"[\w-]+", name, re.ASCII):
        raise UsageError(f"{source}: the name {name!r} may have only letters, digits, _ and -")
    if not regex:
        raise UsageError(f"{source}: the regex of {name!r} is empty")
    try:
        re.compile(regex)
    except (re.error, OverflowError, RecursionError) as error:
        raise UsageError(f"{source}: the regex of {name!r} is not valid: {error}") from None
    return name, regex


def find_matches(text: str, patterns: Sequence[tuple[str, str]]) -> list[Span]:
    """The matches of each (name, regex) pair: group 1 where the regex has a group, else the whole match."""
    spans: list[Span] = []
    for name, source in patterns:
        if source == PATHS:
            folders = _folders(os.getcwd(), os.path.expanduser("~"))
            spans += find_matches(text, [(kind, regex) for kind, folder, regex in folders if folder in text])
            continue
        if source in _OUTLINES and not _has_outline(text, *_OUTLINES[source]):
            continue
        for window in _around_years(text) if source == BUILTIN_PATTERNS["date"] else [(0, len(text))]:
            pattern = re.compile(source)
            found = (match.span(min(pattern.groups, 1)) for match in pattern.finditer(text, *window))
            spans += [(start, end, name) for start, end in found if start < end]
    return spans


def _around_years(text: str) -> list[tuple[int, int]]:
    """Where a date may be. Its pattern would take ten times as long to pass over the rest."""
    windows: list[tuple[int, int]] = []
    for year in re.finditer(_YEAR, text):
        start = max(year.start() - _DATE_REACH, 0)
        if windows and start <= windows[-1][1]:
            start = windows.pop()[0]
        windows.append((start, year.end() + _DATE_REACH))
    return windows


def _has_outline(text: str, characters: bytes, literal: bytes) -> bool:
    return literal in text.encode("ascii", "replace").translate(bytes.maketrans(characters, b"0" * len(characters)))


@cache
def _folders(_current: str, home: str) -> list[tuple[str, str, str]]:
    """The kind, path and regex of each. The checkout depends on the current folder, which a program may change."""
    kinds = {os.path.normpath(home): "home", os.path.realpath(home): "home", project_root(): "checkout"}
    # A shell keeps the symbolic links by which it came.
    shown = os.environ.get("PWD", "")
    while os.path.dirname(shown) != shown:
        if os.path.realpath(shown) == project_root():
            kinds[shown] = "checkout"
        shown = os.path.dirname(shown)
    return [
        (kind, folder, _PATH_START + re.escape(folder) + _NAME_END)
        for folder, kind in kinds.items()
        if os.path.isabs(folder) and os.path.dirname(folder) != folder
    ]
