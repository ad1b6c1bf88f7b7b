"""Labels for diff lines: the model cites a label, and the user gets `path:line` in today's file."""

import re
from collections.abc import Iterable, Sequence
from itertools import count

from modelcache.masking.marks import LABEL_GUARD

# A file's path, and each line to show with its number in that file; 0 for a line that gets no label.
NumberedFile = tuple[str, Sequence[tuple[str, int]]]


class Labels:
    def __init__(self, files: Sequence[NumberedFile], other_texts: Iterable[str]) -> None:
        content = "\n".join([*other_texts, *(line for _, lines in files for line, _ in lines)])
        taken = set(re.findall(rf"@(?<={LABEL_GUARD}@)@*+(?=\d++(?!\w|\.\d))", content, re.ASCII))
        self.prefix = next(prefix for length in count(1) if (prefix := "@" * length) not in taken)
        self._places: list[tuple[str, int]] = []
        shown = []
        for path, lines in files:
            for line, number in lines:
                if number:
                    self._places.append((path, number))
                shown.append(f"{self.prefix}{len(self._places)} {line}" if number else line)
        self.text, self.count = "\n".join(shown), len(self._places)

    def place(self, match: re.Match[str]) -> str:
        """What a label, or a range of labels, stands for."""
        numbers = [int(number) for number in match.groups() if number]
        if not all(1 <= number <= len(self._places) for number in numbers):
            return match[0]
        (path, line), *ends = (self._places[number - 1] for number in numbers)
        return f"{path}:{line}" + "".join(f"-{end}" if other == path else f"-{other}:{end}" for other, end in ends)

    def first_added(self, start: int, end: int) -> str:
        """The label of the first added line that this stretch of the text touches, or ""."""
        line_start = self.text.rfind("\n", 0, start) + 1
        found = re.compile(rf"(?m)^({self.prefix}\d+) \+").search(self.text, line_start, end)
        return found[1] if found else ""

    def covers(self, position: int) -> bool:
        """Whether this position of the text is inside a label."""
        line_start = self.text.rfind("\n", max(0, position - len(self.prefix) - 10), position) + 1
        return self.text.startswith(self.prefix, line_start) and position < self.text.find(" ", line_start)
