"""What a run has to tell a merge request: its findings or answers, and all that it left unanswered."""

import json
import os
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from modelcache.base.contract import SEVERITIES
from modelcache.base.digests import digest
from modelcache.base.files import path_from_root, project_root
from modelcache.masking import marks
from modelcache.run.answer import Answer
from modelcache.run.question import Question

NOT_REVIEWED = "modelcache/not-reviewed"
# For the formats that know only three.
LEVELS = dict(zip(SEVERITIES, ("note", "note", "warning", "error", "error"), strict=True))


class Finding(NamedTuple):
    # From the project's root. Empty when the location names no file.
    path: str
    line: int
    severity: str
    message: str
    # What tells it from other findings in the file, and stays the same when the lines move.
    identity: str


class Review(NamedTuple):
    prompt: str
    # With the contract builtin:findings, most severe first. Otherwise None.
    findings: Sequence[Finding] | None = None
    # Each of these pairs starts with an item, which is empty unless the run is a fan-out.
    answers: Sequence[tuple[str, str]] = ()
    failures: Sequence[tuple[str, str]] = ()
    # Files that the model was not shown: excluded, binary or untracked.
    left_out: Sequence[tuple[str, str]] = ()
    answered: int = 0
    # The globs of --include.
    scope: Sequence[str] = ()
    # What the model was not shown of a job's log.
    cut: str = ""

    @property
    def check(self) -> str:
        return f"modelcache/{self.prompt}"

    def masked(self, mask: Callable[[str], str]) -> "Review":
        return self._replace(
            findings=self.findings and [finding._replace(message=mask(finding.message)) for finding in self.findings],
            answers=[(item, mask(text)) for item, text in self.answers],
            failures=[(item, mask(text)) for item, text in self.failures],
        )


def findings_of(answer: Answer, path: str) -> Iterator[Finding]:
    """`path` is the one file that was asked about, if there is such a file."""
    if not (question := answer.question):
        return
    lines, label = _labelled_lines(question), marks.pattern(question.label_prefix)
    # Those that need no model are reported also when its call has failed.
    reply = None if answer.error else answer.outcome.reply
    for stored in [*question.own_findings(), *(reply.value["findings"] if reply else ())]:
        shown = question.placeholders.restore(stored, secrets=False)
        location, message = shown["location"], shown["message"]
        if question.label_prefix and (match := re.fullmatch(r"(.+):(\d+)\s*", location)):
            file, line, anchor = match[1], int(match[2]), lines.get(stored["location"], "")
        else:
            file, line = _place(location, path)
            anchor = re.sub(r"\d+", "", stored["location"])
            if location.strip() not in ("", file, f"{file}:{line}", str(line)):
                message = f"{location}: {message}"
        # The stored message has labels where the shown one has line numbers, and both can move.
        yield Finding(file, line, shown["severity"], message, f"{anchor}\n{label.sub('', stored['message'])}")


def by_urgency(findings: Sequence[Finding]) -> list[Finding]:
    return sorted(set(findings), key=lambda finding: (-SEVERITIES.index(finding.severity), finding))


def failures_as_findings(review: Review) -> list[Finding]:
    return [
        Finding(item, 1, "major", f"{'Not reviewed' if item else 'The review did not finish'}: {why}", "")
        for item, why in review.failures
    ]


def fingerprints(review: Review, check: str, findings: Sequence[Finding]) -> dict[Finding, str]:
    """Equal fingerprints show as one finding, so equal remarks on equal lines are counted from the top."""
    found = {}
    seen: Counter[tuple[str, ...]] = Counter()
    for finding in sorted(findings):
        parts = (review.prompt, check, finding.path, finding.identity)
        seen[parts] += 1
        found[finding] = digest(json.dumps([*parts, seen[parts]]))
    return found


def answer_of(answer: Answer, field: str | None) -> str:
    question, reply = answer.question, answer.outcome.reply
    value = question and reply and question.placeholders.restore(reply.value, secrets=False)
    if isinstance(value, dict):
        name = field or ("answer" if list(value) == ["answer"] else None)
        value = value.get(name, value)
    return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)


def _labelled_lines(question: Question) -> dict[str, str]:
    """The masked text of each diff line, by its label."""
    prefix = question.label_prefix
    return dict(re.findall(rf"(?m)^({prefix}\d+) (.*)", question.text)) if prefix else {}


def _place(location: str, asked_about: str) -> tuple[str, int]:
    """Read a location that the model wrote freely. Its path counts only if the project has such a file."""
    if match := re.match(r"\s*(.+?):(\d{1,9})\b", location):
        if path := project_file(match[1]):
            return path, max(int(match[2]), 1)
        if posixpath.basename(match[1]) == posixpath.basename(asked_about):
            return asked_about, max(int(match[2]), 1)
    elif match := re.match(r"(?i)\s*(?:lines? ?|L)?(\d{1,9})\b", location):
        return asked_about, max(int(match[1]), 1)
    return project_file(location.strip()) or asked_about, 1


def project_file(path: str) -> str:
    """The path from the project's root, or "" unless it names one of the project's files."""
    for candidate in (path, os.path.join(project_root(), path)):
        if os.path.isfile(candidate) and not (found := path_from_root(candidate)).startswith("../"):
            return found
    return ""
