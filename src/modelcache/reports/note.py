"""A run as Markdown, for a merge request note or a job summary.

It says nothing of hits, times or jobs, so the same answers give the same text and a retry makes no edit.
"""

from collections.abc import Iterator, Sequence

from modelcache.base.digests import digest
from modelcache.base.units import plural
from modelcache.inputs.exclusion import by_reason
from modelcache.reports.markdown import block, code, cut, quoted
from modelcache.reports.review import Finding, Review

MARKER_START = "<!-- modelcache "
OUTDATED = "### Out of date: a later pipeline has not renewed this note"
# In characters. At four bytes each, a note stays below the megabyte that GitLab and GitHub take.
_MAX_NOTE, _MAX_ANSWER = 200_000, 50_000
_MAX_REASONS = 50
# Files that are named for one reason. Those left out can be hundreds in every run.
_MAX_FAILED, _MAX_LEFT_OUT = 50, 5


def marker(identity: str) -> str:
    """The hidden first line by which a prompt's note is found again."""
    return f"{MARKER_START}{digest(identity)[:32]} -->"


def mark(kind: str, value: str) -> str:
    """Follows the marker, to say which job wrote the note, and for what."""
    return f"<!-- {kind} {digest(value)[:16]} -->"


def folded(body: str) -> str:
    """Its text stays, since its job may only have been skipped this time."""
    first_line, _, rest = body.partition("\n\n")
    return f"{first_line}\n\n{OUTDATED}\n\n<details><summary>What it said</summary>\n\n{rest}\n\n</details>"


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
    found = "Answer" if review.findings is None else plural(len(review.findings), "finding")
    if not (missing := len(review.failures) + len(review.left_out)):
        if not review.answered:
            return "Nothing to ask"
        return found if review.findings is None or review.findings else "No findings"
    gap = f"{'Incomplete: ' if review.failures else ''}{plural(missing, 'file')} {_missing(review)}"
    if review.findings:
        return f"{gap}, {found} in the others"
    if review.failures or not review.answered:
        return gap
    return f"{found}, with {gap}" if review.findings is None else f"{gap}, nothing found in the others"


def _missing(review: Review) -> str:
    if review.findings is not None:
        return "not reviewed"
    return "not answered" if review.failures else "left out"


def _body(review: Review) -> Iterator[str]:
    """What is missing comes first, so that cutting the end off never hides it."""
    if review.scope:
        yield f"**Only for:** {', '.join(map(_short, review.scope))}"
    if review.cut:
        yield f"**From a part of the log:** modelcache {review.cut}."
    yield from _grouped(review.failures, _missing(review).capitalize(), _MAX_FAILED)
    yield from _grouped(review.left_out, "Left out" if review.findings is None else "Not reviewed", _MAX_LEFT_OUT)
    yield from _by_file(review.findings or ())
    for item, text in review.answers:
        if item:
            yield f"For {_short(item)}:"
        yield block(cut(text, _MAX_ANSWER))


def _by_file(findings: Sequence[Finding]) -> Iterator[str]:
    """They come gravest first, so the files do too."""
    files: dict[str, list[Finding]] = {}
    for finding in findings:
        files.setdefault(finding.path, []).append(finding)
    for path, found in files.items():
        if path or len(files) > 1:
            yield f"#### {_short(path) if path else 'In no one file'}"
        for finding in found:
            yield f"- **{finding.severity}**{f', line {finding.line}' if path else ''}:{quoted(finding.message)}"


def _grouped(pairs: Sequence[tuple[str, str]], title: str, most_named: int) -> Iterator[str]:
    groups = [(why, list(filter(None, items))) for why, items in by_reason(pairs).items()]
    for why, items in groups[:_MAX_REASONS]:
        names = ", ".join(map(_short, items[:most_named]))
        if len(items) > most_named:
            names += f" and {plural(len(items) - most_named, 'more file')}"
        yield f"**{title}:** {names} ({_short(why)})" if names else f"**Reason:** {_short(why)}"
    if others := sum(len(items) for _, items in groups[_MAX_REASONS:]):
        yield f"**{title}:** {plural(others, 'more file')}, for other reasons."


def _short(text: str) -> str:
    return code(cut(text))
