"""Reports, the note, annotations and --fail-on. However a run fails, none of them is left reading as clean."""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from types import TracebackType
from typing import TYPE_CHECKING

from modelcache.base.errors import ModelcacheError, QuotaError, UnansweredError, UsageError, gravest
from modelcache.base.files import read_text
from modelcache.cli import console
from modelcache.cli.gather import Inputs, named_files
from modelcache.cli.options import flag_for
from modelcache.cli.output import Gaps, failed
from modelcache.cli.run_flags import RunFlags
from modelcache.cli.writing import check_targets, write_file
from modelcache.masking.placeholders import Placeholders
from modelcache.masking.secrets import SecretScanner
from modelcache.reports import note
from modelcache.reports.annotations import as_annotations
from modelcache.reports.codequality import as_codequality
from modelcache.reports.review import Review, answer_of, by_urgency, findings_of, project_file
from modelcache.reports.sarif import TOOL, as_sarif
from modelcache.reports.verdict import NotPassedError, why_not_passed
from modelcache.run.answer import Answer
from modelcache.run.prompt import Prompt, prompt_name

if TYPE_CHECKING:
    from modelcache.reports.gitlab import MergeRequest

_CUT_SHORT = "the run was cut short"


class Publisher:
    """Wraps a whole run, which calls `prepare` before any model and `publish` with its answers."""

    def __init__(self, flags: RunFlags, possible_inputs: Sequence[str] = ()) -> None:
        self._flags = flags
        self._env = {name: value for name, value in os.environ.items() if value}
        self._scanner = SecretScanner(self._env)
        name = "--prompt" if flags.prompt is not None else prompt_name(flags.prompt_file or "")
        # Two jobs may run one prompt on different files, and one's clean note must not replace the other's findings.
        identity = [self._env.get("CI_JOB_NAME", ""), name, flags.prompt or "", *flags.include]
        self._marker = note.marker(" ".join(identity))
        self._targets = flags.report_files
        self._inputs = [*named_files(flags), *possible_inputs]
        # What is known before the answers are.
        self._known = Review(name, scope=flags.include)
        self._merge_request: MergeRequest | None = None
        self._is_prepared = self._is_published = False

    def __enter__(self) -> "Publisher":
        try:
            self._connect()
        except BaseException as error:
            self._give_up(_why(error))
            raise
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: TracebackType | None) -> None:
        if error and not self._is_published:
            self._give_up(_why(error))
        # CI is told to allow these two.
        if self._flags.fail_on and isinstance(error, UnansweredError | QuotaError):
            raise NotPassedError(self._flags.fail_on, f"the review got no answer: {error}") from None

    def prepare(self, prompt: Prompt, inputs: Inputs, left_out: Gaps) -> None:
        self._inputs = inputs.files
        findings = () if prompt.is_review else None
        self._known = self._known._replace(findings=findings, left_out=self._from_root(left_out), cut=inputs.cut)
        for name in ("codequality", "sarif", "fail_on"):
            if getattr(self._flags, name) is not None and not prompt.is_review:
                schema = '"schema": "builtin:findings"'
                raise UsageError(f"{flag_for(name)} needs a prompt with {schema}, unlike {prompt.name}")
        check_targets(self._targets, self._inputs)
        outputs = [*self._targets, *filter(None, [self._flags.output])]
        if "-" in self._targets or len({os.path.realpath(path) for path in outputs}) < len(outputs):
            raise UsageError("--codequality, --sarif, --markdown and --output each need a file of their own")
        self._is_prepared = True
        # This stays if the process is killed, and shows before any call that the files can be written.
        self._write_files(self._failure("the run was ended before it had its answers"), self._targets)

    def publish(self, answers: Sequence[Answer]) -> int:
        """Returns the exit code of posting the note, or of --fail-on."""
        if self._known.findings is None and not (self._targets or self._merge_request):
            return 0
        review = self._review(answers).masked(self._mask)
        self._write_files(review, self._targets)
        if self._flags.annotates:
            # The runner reads commands on stderr too, and stdout may be JSON for another program.
            sys.stderr.buffer.write(as_annotations(review, console.inert).encode())
            sys.stderr.buffer.flush()
        code = self._post(review)
        self._is_published = True
        if self._flags.fail_on and (why := why_not_passed(review, self._flags.fail_on)):
            console.error(str(NotPassedError(self._flags.fail_on, why)))
            return gravest([code, NotPassedError.exit_code])
        return code

    def post_interruption(self) -> None:
        self._post(self._failure(_CUT_SHORT))

    def fail(self, why: str) -> None:
        """For a run that could not begin."""
        try:
            self._connect()
        except ModelcacheError as error:
            console.error(str(error))
        self._give_up(why)

    def _connect(self) -> None:
        if self._flags.comment:
            from modelcache.reports.gitlab import MergeRequest, why_no_note

            if why := why_no_note(self._env):
                console.warn(f"--comment posts nothing, since {why}")
            else:
                self._merge_request = MergeRequest(self._env)

    def _review(self, answers: Sequence[Answer]) -> Review:
        answered = [answer for answer in answers if not answer.outcome.error]
        review = self._known._replace(failures=self._from_root(failed(answers)), answered=len(answered))
        if review.findings is None:
            return review._replace(answers=[(r.outcome.item, answer_of(r, self._flags.field)) for r in answered])
        only_input = project_file(self._flags.input or "")
        found = [each for r in answers for each in findings_of(r, self._path(r.outcome.item) or only_input)]
        return review._replace(findings=by_urgency(found))

    def _from_root(self, gaps: Gaps) -> Gaps:
        return [(self._path(item), why) for item, why in gaps]

    def _path(self, item: str) -> str:
        """A diff's paths start at the project's root, and those of --each in the current folder."""
        return (project_file(item) or item) if self._flags.each else item

    def _give_up(self, why: str) -> None:
        review = self._failure(why)
        inputs = self._inputs if self._is_prepared else [*self._inputs, *_matches(self._flags)]
        for path in self._targets:
            with suppress(UsageError):  # The first error is the one to show.
                check_targets([path], inputs)
                # Until all inputs are known, any other file could be one of them.
                if path != "-" and (self._is_prepared or not os.path.lexists(path) or _is_earlier_output(path)):
                    self._write_files(review, [path])
        self._post(review)

    def _failure(self, why: str) -> Review:
        return Review(self._known.prompt, failures=[("", self._mask(why))], scope=self._flags.include)

    def _write_files(self, review: Review, paths: Sequence[str]) -> None:
        prompt_file = project_file(self._flags.prompt_file or "")
        for path in paths:
            if path == self._flags.codequality:
                write_file(path, as_codequality(review, prompt_file or ".gitlab-ci.yml"))
            elif path == self._flags.sarif:
                write_file(path, as_sarif(review, prompt_file or "."))
            else:
                write_file(path, note.as_note(review, self._marker) + "\n")

    def _post(self, review: Review) -> int:
        try:
            if self._merge_request:
                body = note.as_note(review, self._marker)
                done = self._merge_request.keep_note(self._marker, body, has_started=self._is_prepared)
                if not self._flags.quiet:
                    console.status(done)
        except ModelcacheError as error:
            console.error(str(error))
            return error.exit_code
        return 0

    def _mask(self, text: str) -> str:
        """Error messages and the values of volatile variables reach a report without passing through the model."""
        return Placeholders(self._scanner, emails="send").mask(text, "the report")


def _why(error: BaseException) -> str:
    return str(error) if isinstance(error, ModelcacheError) else _CUT_SHORT


def _matches(flags: RunFlags) -> Iterator[str]:
    """The files that --each would read."""
    from modelcache.inputs.each import find_files

    for pattern in flags.each:
        with suppress(UsageError):
            yield from find_files([pattern], flags.exclude, []).found


def _is_earlier_output(path: str) -> bool:
    text = read_text(path) if os.path.isfile(path) else ""
    with suppress(ValueError, RecursionError):
        match json.loads(text):
            case list(entries):
                return all(isinstance(entry, dict) and "fingerprint" in entry for entry in entries)
            case {"runs": [{"tool": {"driver": {"name": str(name)}}}]}:
                return name == TOOL
    return text.startswith(note.MARKER_START)
