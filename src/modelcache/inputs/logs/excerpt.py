"""Keeps a short log whole, and of a long one the end and the errors before it."""

from modelcache.base.units import plural
from modelcache.inputs.logs.cuts import LOOKBACK_LINES, after_key, shorten, with_name
from modelcache.inputs.logs.errors import Error, Errors, count_errors, error_position
from modelcache.inputs.logs.terminal import CUT_MARK, last_drawn
from modelcache.masking.span import compiled

# A cause need not read as an error, so nothing is cut while there is room. Two logs share a question only past this.
MAX_WHOLE_BYTES = 40_000
MAX_LINES = 300
MAX_CHARACTERS = 40_000
MAX_ERROR_CHARACTERS = 24_000
MAX_LINE_CHARACTERS = 4_000
_MAX_CONTEXT_CHARACTERS = 600
# It has no count, which would differ between two runs that fail alike.
GAP_MARK = "[lines cut]"
# The tail is chosen from these, once the noise among them is gone.
_HELD_LINES = 500

# Lines and parts of lines that vary in a way that no placeholder can stand for.
_NOISE = r"Using effective pull policy of |##\[endgroup\]|\s*[━╸╺]+ +[\d.]+/[\d.]+ "
_REWRITES = (
    ("Using docker image ", r"^(Using docker image )sha256:\w+ for (\S+) .*", r"\1\2"),
    ("##[group]", r"^##\[group\]", ""),
    ("= ", r"^=+ (.*) =+$", r"=== \1 ==="),  # A centred title's padding depends on the duration in it.
    ("  ", r"(?<=\S)  ++(?=[\d.]++ ?m?s(?:ec)?\b|\d\d:\d\d min)", " "),
    # Jest and Mocha print a test's time only when it was slow.
    ("s)", r"^( *(?:[✓✔√✕]|PASS|FAIL) .*) \([\d.]+ ?m?s\)$", r"\1"),
)


class Excerpt:
    def __init__(self) -> None:
        self._lines: list[bytes] = []
        # The number of the first held line in the log, and how many held lines were searched for errors.
        self._offset = self._scanned = 0
        self._errors = Errors()
        self._room = MAX_WHOLE_BYTES

    def __len__(self) -> int:
        return self._offset + len(self._lines)

    def copy(self) -> "Excerpt":
        other = Excerpt()
        other._lines, other._errors = self._lines.copy(), self._errors.copy()
        other._offset, other._scanned, other._room = self._offset, self._scanned, self._room
        return other

    def add(self, lines: list[bytes]) -> None:
        self._lines += lines
        if self._room >= 0:
            self._room -= sum(map(len, lines)) + len(lines)
        end = len(self._lines) - _HELD_LINES
        if self._room < 0 and end - self._scanned > LOOKBACK_LINES:
            self._errors.scan(self._lines, self._offset, self._scanned, end)
            del self._lines[: end - LOOKBACK_LINES]
            self._offset += end - LOOKBACK_LINES
            self._scanned = LOOKBACK_LINES

    def finish(self) -> tuple[str, list[str]]:
        """The text, and a phrase for each sort of thing that was cut."""
        # The reader has cut the longest lines already, so even a log that fits may lack something.
        kept, cuts = self._whole() if self._room >= 0 else self._errors_and_tail()
        if count := sum(CUT_MARK in line for line in kept):
            cuts.append(f"the middle of {plural(count, 'long line')}")
        return "\n".join(kept).strip("\n"), cuts

    def _whole(self) -> tuple[list[str], list[str]]:
        return [line for raw in self._lines if (line := _tidy(raw, MAX_CHARACTERS)) is not None], []

    def _errors_and_tail(self) -> tuple[list[str], list[str]]:
        first, tail = self._tail()
        self._errors.scan(self._lines, self._offset, self._scanned, first, ends_at_tail=True)
        tail_start = self._offset + first
        for errors in self._errors.choices():
            earlier = _around(errors, tail_start)
            if sum(len(line or "") for line in earlier.values()) <= MAX_ERROR_CHARACTERS:
                break
        kept, expected = [], 0
        for number, line in [*sorted(earlier.items()), (tail_start, None)]:
            if earlier and number > expected:
                kept.append(GAP_MARK)
            if line is not None:
                kept.append(line)
            expected = number + 1
        kept += tail
        cuts = []
        if count := tail_start - len(earlier):
            shown = {number: line for error in errors for number, line in enumerate(error.lines, error.start)}
            passed_over = self._errors.count - count_errors([shown[number] for number in earlier])
            cuts.append(plural(count, "earlier line") + f" ({passed_over:,} may tell of errors)" * (passed_over > 0))
        return kept, cuts

    def _tail(self) -> tuple[int, list[str]]:
        """Where the tail starts, and its lines. Halving them to fit keeps it still when a number gains a digit."""
        lines = self._lines
        tidied: list[tuple[int, str]] = []
        for index in range(len(lines) - 1, max(len(lines) - _HELD_LINES, 0) - 1, -1):
            if len(tidied) < MAX_LINES and (line := _tidy(lines[index], MAX_LINE_CHARACTERS)) is not None:
                tidied.append((index, line))
        count = MAX_LINES
        while sum(len(line) for _, line in tidied[:count]) > MAX_CHARACTERS:
            count //= 2
        first = max(len(lines) - _HELD_LINES, 0) if len(tidied) < count else tidied[count - 1][0]
        first = first and after_key(lines, with_name(lines, first))
        known = dict(tidied)
        tail = (known.get(index) or _tidy(lines[index], MAX_LINE_CHARACTERS) for index in range(first, len(lines)))
        return first, [line for line in tail if line is not None]


def _around(errors: list[Error], end: int) -> dict[int, str | None]:
    """The errors and their context before line `end`, by line number."""
    numbers = {error.number for error in errors}
    raw = {number: line for error in errors for number, line in enumerate(error.lines, error.start) if number < end}
    return {
        number: _tidy(line, MAX_LINE_CHARACTERS if number in numbers else _MAX_CONTEXT_CHARACTERS)
        for number, line in raw.items()
    }


def _tidy(raw: bytes, limit: int) -> str | None:
    line = last_drawn(raw).decode("utf-8", "backslashreplace").rstrip()
    if compiled(_NOISE).match(line):
        return None
    if len(line) > limit:
        line = shorten(line, limit, error_position(line))
    for hint, source, replacement in _REWRITES:
        if hint in line:
            line = compiled(source).sub(replacement, line)
    return line
