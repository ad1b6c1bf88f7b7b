"""What `run` prints on stdout or writes to files."""

import json
import os
import stat
from collections.abc import Iterable, Sequence
from typing import Any

from modelcache.base import jsontext
from modelcache.base.contract import Schema, is_plain_text
from modelcache.base.errors import ModelcacheError, ReplyError, UsageError, did_you_mean
from modelcache.base.files import write_atomically
from modelcache.base.units import plural, some_of
from modelcache.cli import console
from modelcache.cli.gather import Inputs
from modelcache.cli.run_flags import RunFlags
from modelcache.cli.status import Unwritten
from modelcache.run.answer import Answer
from modelcache.run.runner import Run

# Files without an answer, each with the reason.
Gaps = Sequence[tuple[str, str]]


class Output:
    """Making one checks what can be checked before any call is paid for."""

    def __init__(self, flags: RunFlags, run: Run, inputs: Inputs, unwritten: Unwritten) -> None:
        contract = run.prompt.schema
        self._flags, self._is_review, self.unwritten = flags, run.prompt.is_review, unwritten
        self._file = None if flags.output == "-" else flags.output
        self._item_files = _item_files(flags.output_dir, inputs.output_names) if flags.output_dir else {}
        if inputs.tables and inputs.items and not flags.output_dir:
            raise UsageError("--each matches both tables and other files; give --output-dir, or a run to each kind")
        if flags.field is not None:
            _check_field(flags.field, contract)
        targets = [self._file] if self._file is not None else self._item_files.values()
        unwritten.paths.clear()  # A target that is refused here holds no earlier answer.
        check_targets(targets, inputs.files)
        if not flags.explain_key:
            unwritten.paths.update(targets)
        self.left_out: Gaps = []
        if inputs.left_out:
            from modelcache.cli.own_files import without_own_files

            written = [*targets, *filter(None, (flags.codequality, flags.markdown))]
            self.left_out = without_own_files(inputs.left_out, written, run.context.cache.store.location)
        self._unreviewed = self.left_out if self._is_review else []

    def hand_over(self, table: str) -> str | None:
        """The file for a table's rows, or None for stdout. Whoever writes it also says if that fails."""
        target = self._item_files.get(table, self._file)
        self.unwritten.paths.discard(target)
        return target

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
        if self._has_something_to_show(checked, values):
            text, is_json = (
                (self._envelopes(checked, values), True) if self._flags.as_json else self._text(checked, values)
            )
            if self._file is not None:
                self._write(self._file, text)
            else:
                console.print_text(text, is_json=is_json)
        if self._unreviewed and not self._flags.as_json and (self._flags.field or self._flags.output_dir):
            console.warn(f"{plural(len(self._unreviewed), 'file')} not reviewed: {some_of([*dict(self._unreviewed)])}")
        return checked

    def _has_something_to_show(self, answers: Sequence[Answer], values: dict[int, Any]) -> bool:
        if len(values) == len(answers) or (self._flags.fans_out and self._flags.as_json):
            return True
        # A bare list has no place for the files that failed, and an empty one would pass for a clean review.
        return any(values.values()) if self._is_review and self._flags.field else bool(values)

    def _write(self, path: str, text: str) -> None:
        write_file(path, text)
        self.unwritten.paths.discard(path)

    def _deliverable(self, answer: Answer) -> Any:
        value, field = answer.response, self._flags.field
        if field is not None:
            if not isinstance(value, dict) or field not in value:
                raise ReplyError(f"the reply has no field {field!r}; require it in the prompt's schema")
            value = value[field]
        item_file = self._item_files.get(answer.outcome.item)
        goes_to_file = item_file or (self._file is not None and not self._flags.as_json)
        if (
            goes_to_file
            and isinstance(value, str)
            and answer.question
            and answer.question.placeholders.holds_secret(value)
        ):
            raise ReplyError(
                "the reply holds a masked secret's placeholder, so it is not written to a file; "
                'set "secrets": "restore" in the prompt to put the secret back'
            )
        if item_file:
            self._write(item_file, _as_text(value))
        return value

    def _envelopes(self, answers: Sequence[Answer], values: dict[int, Any]) -> str:
        if not self._flags.fans_out:
            fields = envelope(answers[0], values[0]) if answers else self._unasked("nothing to ask")
            return _as_lines([_envelope_with_gaps(fields, self._unreviewed)])
        lines = [envelope(answer, values.get(position)) for position, answer in enumerate(answers)]
        for gap in self._unreviewed:
            lines.append(_envelope_with_gaps({"item": gap[0], **self._unasked("not reviewed")}, [gap]))
        return _as_lines(sorted(lines, key=lambda line: line["item"]) if self._unreviewed else lines)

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
            return _as_text(value), not isinstance(value, str)
        if self._is_review:
            merged = [finding for value in values.values() for finding in (value if flags.field else value["findings"])]
            gaps = [*failed(answers), *self._unreviewed]
            return _as_text(merged if flags.field else _with_gaps({"findings": merged}, gaps)), True
        named = {answers[position].outcome.item: value for position, value in values.items()}
        if all(isinstance(value, str) for value in named.values()):
            return "\n".join(f"==> {item} <==\n{_as_text(value)}" for item, value in named.items()), False
        return _as_lines({"item": item, "response": value} for item, value in named.items()), True


def envelope(answer: Answer, response: Any) -> dict[str, Any]:
    fields = {
        "hit": answer.hit,
        "key": answer.key,
        "reason": answer.reason,
        "detail": answer.detail,
        "response": response,
    }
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


def check_targets(targets: Iterable[str], inputs: Sequence[str]) -> None:
    """Refuse to write over a folder or an input, by whatever name or link it is reached."""
    existing = {}
    for target in targets:
        if not target or os.path.isdir(target):
            raise UsageError(f"cannot write to {target!r}, which is a folder; name a file")
        if identity := _identity(target):
            existing[identity] = target
        elif not os.path.isdir(folder := _nearest_existing(target)):
            raise UsageError(f"cannot write {target}: {folder} is not a folder")
    for path in inputs if existing else ():
        if (identity := _identity(0 if path == "-" else path)) in existing:
            raise UsageError(f"{existing[identity]} is an input of this run; write the output somewhere else")


def write_file(path: str, text: str) -> None:
    data = text.encode(errors="backslashreplace")
    try:
        mode = os.stat(path).st_mode if os.path.exists(path) else stat.S_IFREG | 0o666
        if stat.S_ISREG(mode):
            target = os.path.realpath(path)
            os.makedirs(os.path.dirname(target), exist_ok=True)
            write_atomically(target, data, stat.S_IMODE(mode))
        else:  # A device or a pipe must be written to, not replaced.
            with open(path, "wb") as stream:
                stream.write(data)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None


def _identity(path: str | int) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def _nearest_existing(path: str) -> str:
    folder = os.path.dirname(path) or "."
    return folder if folder == path or os.path.exists(folder) else _nearest_existing(folder)


def _item_files(folder: str, names: dict[str, str]) -> dict[str, str]:
    owners: dict[str, str] = {}
    inside = os.path.join(os.path.realpath(folder), "")
    for item, name in names.items():
        target = os.path.realpath(os.path.join(inside, name))
        if not target.startswith(inside) or ".git" in target.removeprefix(inside).split(os.sep):
            raise UsageError(f"the output for {item} would not be an ordinary file in --output-dir; --exclude it")
        if owners.setdefault(name, item) != item:
            raise UsageError(f"{owners[name]} and {item} would both be written to {name}; give them separate runs")
    return {item: os.path.join(folder, name) for name, item in owners.items()}


def _check_field(field: str, contract: Schema) -> None:
    if is_plain_text(contract):
        raise UsageError("--field needs a JSON contract, and this prompt's reply is plain text; leave it out")
    if isinstance(names := contract.get("properties"), dict) and names and field not in names:
        raise UsageError(f"--field: the contract has no field {field!r}; {did_you_mean(field, names)}")


def _as_text(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
    return text if text.endswith("\n") else text + "\n"


def _as_lines(values: Iterable[Any]) -> str:
    # These two end a line for Python's splitlines and for JavaScript, though not for JSON.
    text = "".join(f"{jsontext.dumps(value)}\n" for value in values)
    return text.replace("\u2028", "\\u2028").replace("\u2029", "\\u2029")
