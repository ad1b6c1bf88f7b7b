"""Findings as workflow commands, which GitHub's runner turns into annotations on their lines."""

from collections import Counter
from collections.abc import Callable

from modelcache.reports.markdown import cut, visible
from modelcache.reports.review import LEVELS, Review

# The runner drops a step's further annotations of a level.
_MAX_PER_LEVEL = 10
_IN_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY = _IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


def as_annotations(review: Review, disarm: Callable[[str], str]) -> str:
    """A line for each finding. The runner prints a message into the log again, so `disarm` makes it safe there."""
    lines = []
    counts: Counter[str] = Counter()
    for path, line, severity, message, _ in review.findings or ():
        level = LEVELS[severity].replace("note", "notice")
        counts[level] += 1
        if counts[level] <= _MAX_PER_LEVEL:
            fields = {**({"file": path, "line": str(line)} if path else {}), "title": f"{severity} ({review.prompt})"}
            named = ",".join(f"{name}={visible(value).translate(_IN_PROPERTY)}" for name, value in fields.items())
            text = disarm(visible(cut(message)).strip()) or "(no message)"
            lines.append(f"::{level} {named}::{text.translate(_IN_MESSAGE)}\n")
    return "".join(lines)
