"""What `run` prints on stdout or writes to files."""

import json
import os
from collections.abc import Iterable, Sequence
from typing import Any

from modelcache.base import jsontext
from modelcache.base.contract import Schema, is_plain_text
from modelcache.base.errors import ModelcacheError, ReplyError, UsageError, did_you_mean
from modelcache.base.files import bytes_if_any
from modelcache.base.units import plural, some_of
from modelcache.cli import console
from modelcache.cli.gather import Inputs
from modelcache.cli.run_flags import RunFlags
from modelcache.cli.status import Unwritten
from modelcache.cli.writing import check_targets, has_manifest_above, is_ordinary, item_files, write_file
from modelcache.run.answer import Answer
from modelcache.run.runner import Run

# Files without an answer, each with the reason.
Gaps = Sequence[tuple[str, str]]


class Output:
    """Making one checks what can be checked before any call is paid for."""

    def __init__(self, flags: RunFlags, run: Run, inputs: Inputs, unwritten: Unwritten) -> None:
        contract = run.prompt.schema
        self._flags, self._is_review, self.unwritten = flags, run.prompt.is_review, unwritten
        # A document ends as its source does.
        self._is_exact = inputs.splits
        self._file = None if flags.output == "-" else flags.output
        self.item_files = item_files(flags.output_dir, inputs.output_names) if flags.output_dir else {}
        if inputs.tables and inputs.items and not flags.output_dir:
            raise UsageError("--each matches both tables and other files; give --output-dir, or a run to each kind")
        if flags.field is not None:
            check_field(flags.field, contract)
        targets = [self._file] if self._file is not None else self.item_files.values()
        unwritten.paths.clear()  # A target that is refused here holds no earlier answer.
        check_targets(targets, inputs.files)
        if not flags.explain_key:
            unwritten.paths.update(targets)
        self._manifest, self._written = None, list[str]()
        self.folder = flags.output_dir or os.path.dirname(self._file or "") or "."
        # By item: the files that a manifest keeps track of. Each is the copy of one source file.
        self.documents = (self.item_files or self._only_file()) if inputs.splits else {}
        if not self.documents and has_manifest_above(targets):
            from modelcache.run.split.manifest import Manifest

            self._manifest = Manifest()
            self._manifest.refuse_corrected(targets)
        self.left_out: Gaps = []
        if inputs.left_out:
            from modelcache.cli.own_files import without_own_files

            written = [*targets, *flags.report_files]
            self.left_out = without_own_files(inputs.left_out, written, run.context.cache.store.location)
        self._unreviewed = self.left_out if self._is_review else []

    def _only_file(self) -> dict[str, str]:
        flags = self._flags
        is_copy = not (flags.fans_out or flags.as_json or flags.input in (None, "-"))
        return {"": self._file} if is_copy and self._file and is_ordinary(self._file) else {}

    def file_for(self, table: str) -> str | None:
        """None for stdout."""
        return self.item_files.get(table, self._file)

    def deliver(self, answers: Sequence[Answer]) -> list[Answer]:
        """Print or write every answer. Those that cannot be delivered come back with an error."""
        values: dict[int, Any] = {}
        checked = list(answers)
        for position, answer in enumerate(answers):
            try:
                if answer.outcome.reply:
                    values[position] = self._deliverable(answer)
            except ModelcacheError as error:
                checked[position] = answer._replace(outcome=answer.outcome._replace(error=error))
        self.show(checked, values)
        return checked

    def show(self, checked: Sequence[Answer], values: dict[int, Any]) -> None:
        """What goes to stdout or to --output. `values` are by the answers' positions."""
        if self._has_something_to_show(checked, values):
            text, is_json = (
                (self._envelopes(checked, values), True) if self._flags.as_json else self._text(checked, values)
            )
            if self._file is not None:
                self.write(self._file, text)
            else:
                console.print_text(text, is_json=is_json)
        if self._manifest:  # Or a later run that splits would take the new wording for corrections.
            self._manifest.forget(self._written)
        if self._unreviewed and not self._flags.as_json and (self._flags.field or self._flags.output_dir):
            console.warn(f"{plural(len(self._unreviewed), 'file')} not reviewed: {some_of([*dict(self._unreviewed)])}")

    def _has_something_to_show(self, answers: Sequence[Answer], values: dict[int, Any]) -> bool:
        if len(values) == len(answers) or (self._flags.fans_out and self._flags.as_json):
            return True
        # A bare list has no place for the files that failed, and an empty one would pass for a clean review.
        return any(values.values()) if self._is_review and self._flags.field else bool(values)

    def write(self, path: str, text: str) -> None:
        # An untouched page keeps its date, so a site's builder has nothing to do for it.
        if not (self._is_exact and is_ordinary(path) and bytes_if_any(path) == text.encode(errors="replace")):
            write_file(path, text)
        self.unwritten.paths.discard(path)
        self._written.append(path)

    def _deliverable(self, answer: Answer) -> Any:
        item_file = self.item_files.get(answer.outcome.item)
        value = deliverable(answer, self._flags.field, bool(item_file or (self._file and not self._flags.as_json)))
        if item_file:
            self.write(item_file, _as_text(value))
        return value

    def _envelopes(self, answers: Sequence[Answer], values: dict[int, Any]) -> str:
        if not self._flags.fans_out:
            fields = envelope(answers[0], values[0]) if answers else self._unasked("nothing to ask")
            return as_lines([_envelope_with_gaps(fields, self._unreviewed)])
        lines = [envelope(answer, values.get(position)) for position, answer in enumerate(answers)]
        for gap in self._unreviewed:
            lines.append(_envelope_with_gaps({"item": gap[0], **self._unasked("not reviewed")}, [gap]))
        return as_lines(sorted(lines, key=lambda line: line["item"]) if self._unreviewed else lines)

    def _unasked(self, why: str) -> dict[str, Any]:
        nothing: Any = [] if self._flags.field else {"findings": []}
        response = nothing if self._is_review else None
        return {"hit": False, "key": None, "reason": None, "detail": why, "response": response}

    def _text(self, answers: Sequence[Answer], values: dict[int, Any]) -> tuple[str, bool]:
        """The text, and whether it is JSON."""
        flags = self._flags
        if flags.output_dir:
            return "", False
        if answers and not flags.fans_out:
            value = _with_gaps(values[0], self._unreviewed) if self._is_review and not flags.field else values[0]
            return str(value) if self._is_exact else _as_text(value), not isinstance(value, str)
        if self._is_review:
            merged = [finding for value in values.values() for finding in (value if flags.field else value["findings"])]
            gaps = [*failed(answers), *self._unreviewed]
            return _as_text(merged if flags.field else _with_gaps({"findings": merged}, gaps)), True
        named = {answers[position].outcome.item: value for position, value in values.items()}
        if all(isinstance(value, str) for value in named.values()):
            return "\n".join(f"==> {item} <==\n{_as_text(value)}" for item, value in named.items()), False
        return as_lines({"item": item, "response": value} for item, value in named.items()), True


def deliverable(answer: Answer, field: str | None, goes_to_file: bool) -> Any:
    """The value to print or write. It raises the reason why there is none."""
    value = answer.response
    if field is not None:
        if not isinstance(value, dict) or field not in value:
            raise ReplyError(f"the reply has no field {field!r}; require it in the prompt's schema")
        value = value[field]
    if goes_to_file and isinstance(value, str):
        answer.refuse_secret_in(value)
    return value


def envelope(answer: Answer, response: Any) -> dict[str, Any]:
    fields = {
        "hit": answer.hit,
        "key": answer.key,
        "reason": answer.reason,
        "detail": answer.detail,
        "response": response,
    }
    if answer.model:
        fields["model"] = answer.model
    if answer.error:
        fields["error"] = str(answer.error)
    return {"item": answer.item, **fields} if answer.item else fields


def failed(answers: Sequence[Answer]) -> Gaps:
    return [(outcome.item, str(outcome.error)) for _, outcome in answers if outcome.error]


def _with_gaps(fields: dict[str, Any], gaps: Gaps) -> dict[str, Any]:
    return {**fields, "not_reviewed": [{"path": path, "reason": why} for path, why in gaps]} if gaps else fields


def _envelope_with_gaps(fields: dict[str, Any], gaps: Gaps) -> dict[str, Any]:
    """They go beside the findings, which --field makes the whole response."""
    if isinstance(response := fields["response"], dict):
        return {**fields, "response": _with_gaps(response, gaps)}
    return _with_gaps(fields, gaps)


def check_field(field: str, contract: Schema) -> None:
    if is_plain_text(contract):
        raise UsageError("--field needs a JSON contract, and this prompt's reply is plain text; leave it out")
    if isinstance(names := contract.get("properties"), dict) and names and field not in names:
        raise UsageError(f"--field: the contract has no field {field!r}; {did_you_mean(field, names)}")


def _as_text(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
    return text if text.endswith("\n") else text + "\n"


def as_lines(values: Iterable[Any]) -> str:
    return "".join(f"{jsontext.one_line(value)}\n" for value in values)
