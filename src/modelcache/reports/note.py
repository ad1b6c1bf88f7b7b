"""A run as Markdown, for a merge request note or a job summary.

It says nothing of hits, times or jobs, so the same answers give the same text and the note needs no edit.
"""

from collections.abc import Iterator, Sequence

from modelcache.reports.markdown import block, code
from modelcache.reports.review import Review
from modelcache.request import digest
from modelcache.units import plural

MARKER_START = "<!-- modelcache "
# In characters. At four bytes each, a note stays below the megabyte that GitLab and GitHub take.
_MAX_NOTE, _MAX_ANSWER, _MAX_LINE = 200_000, 50_000, 2_000
_MAX_NAMED = 50


def marker(identity: str) -> str:
    """The hidden first line by which a prompt's note is found again."""
    return f"{MARKER_START}{digest(identity)[:32]} -->"


def as_note(review: Review, first_line: str) -> str:
    parts = [first_line, f"### {_headline(review)} · {_short(review.prompt)}"]
    size = 0
    for part in _body(review):
        if (size := size + len(part) + 2) > _MAX_NOTE:
            parts.append("**The rest is too long to show here: see the job's output.**")
            break
        parts.append(part)
    return "\n\n".join(parts)


def _headline(review: Review) -> str:
    if review.failures and not review.answered:
        return "Failed"
    if not review.answered:
        return "Nothing to ask"
    found = "Answer" if review.findings is None else plural(len(review.findings), "finding")
    if review.failures:
        gap = f"Incomplete: {plural(len(review.failures), 'file')} {_missing(review)}"
        return f"{gap}, {found} in the others" if review.findings else gap
    return "No findings" if review.findings is not None and not review.findings else found


def _missing(review: Review) -> str:
    return "not answered" if review.findings is None else "not reviewed"


def _body(review: Review) -> Iterator[str]:
    """What is missing comes first, so that cutting the end off never hides it."""
    yield from _grouped(review.failures, _missing(review).capitalize())
    yield from _grouped(review.left_out, "Left out")
    for path, line, severity, message, _ in review.findings or ():
        place = f" at {_short(f'{path}:{line}')}" if path else ""
        yield f"- **{severity}**{place}: {_short(message)}"
    for item, text in review.answers:
        if item:
            yield f"For {_short(item)}:"
        yield block(_cut(text, _MAX_ANSWER))


def _grouped(pairs: Sequence[tuple[str, str]], title: str) -> Iterator[str]:
    items: dict[str, list[str]] = {}
    for item, why in pairs[:_MAX_NAMED]:
        items.setdefault(why, []).extend([_short(item)] if item else [])
    for why, names in items.items():
        yield f"**{title}:** {', '.join(names)} ({_short(why)})" if names else f"**Reason:** {_short(why)}"
    if len(pairs) > _MAX_NAMED:
        yield f"**{title}:** {len(pairs) - _MAX_NAMED:,} more files."


def _short(text: str) -> str:
    return code(_cut(text, _MAX_LINE))


def _cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]} [{len(text) - limit:,} more characters]"
