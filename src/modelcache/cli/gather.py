"""From the flags to the variables that all items share, and the items themselves."""

import os
import stat
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import BinaryIO

from modelcache.base.errors import UsageError
from modelcache.base.files import not_empty, open_input, project_root, read_as_saved, read_stream
from modelcache.base.units import some_of
from modelcache.cli import console
from modelcache.cli.run_flags import RunFlags
from modelcache.inputs.item import Item, Value
from modelcache.run.runner import Run

NAMES_PER_LINE = 10


def pairs(flag: str, arguments: Sequence[str]) -> Iterator[tuple[str, str]]:
    seen = set()
    for argument in arguments:
        name, equals, value = argument.partition("=")
        if not equals or not name:
            # The argument is not shown: one without a name may be a secret.
            raise UsageError(f"{flag} takes NAME=VALUE")
        if name in seen:
            raise UsageError(f"{flag} {name} is given twice; give it once, or make a run for each value")
        seen.add(name)
        yield name, value


def named_files(flags: RunFlags) -> list[str]:
    var_files = (pair.partition("=")[2] for pair in flags.var_file)
    return list(filter(None, (flags.prompt_file, flags.input, flags.diff_file, flags.job_log, *var_files)))


class Inputs:
    def __init__(self, flags: RunFlags, run: Run, say: Callable[[str], None]) -> None:
        self._flags, self._prompt, self._template, self._say = flags, run.prompt, run.template, say
        self._env, self._exclude = run.context.settings.env, [*run.prompt.exclude, *flags.exclude]
        self._output_folders = [path for path in (flags.output_dir, run.context.cache.store.location) if path]
        self.variables: dict[str, str] = {}
        # Empty when there is nothing to ask.
        self.items: list[Item] = []
        # The files that are read row by row, and so are no items.
        self.tables: list[str] = []
        # Whether the items are documents, whose texts are as they were saved.
        self.splits = False
        # Each item's path below --output-dir.
        self.output_names: dict[str, str] = {}
        # Every file that is read, so that none is written over.
        self.files = [*named_files(flags), *self._template.files]
        self.left_out: list[tuple[str, str]] = []
        # What was cut from a job's log, in words.
        self.cut = ""
        self._filled_by: dict[str, str] = {}
        self._stdin_is_read = False
        _check_encoding(flags.encoding)
        self._read_variables()
        self._read_items()

    def _read_variables(self) -> None:
        flags = self._flags
        for flag, arguments in (("--var", flags.var), ("--volatile", flags.volatile), ("--var-file", flags.var_file)):
            for name, value in pairs(flag, arguments):
                if name == "input":
                    self._target(flag, name)
                self._claim(name, flag)
                if flag == "--var-file":
                    value = self._read(value)
                self.variables[name] = not_empty(value, f"{flag} input") if name == "input" else value
                if not self._template.uses(name) and name not in self._prompt.volatile:
                    console.warn(f"{self._prompt.name} does not use {flag} {name}")

    def _read_items(self) -> None:
        flags = self._flags
        values: dict[str, Value] = {}
        if self._add_split_input():
            return
        if flags.input is not None:
            name = self._target("--input", "input")
            values[name] = not_empty(self._read(flags.input), _describe(flags.input))
        if flags.job_log is not None:
            name = self._target("--job-log", "input")
            values[name] = self._read_job_log(flags.job_log)
        self._read_commits()
        diff_name = self._target("--diff", "diff", "input") if flags.diff or flags.diff_file is not None else None
        if "input" in self._template.variables and "input" not in self._filled_by:
            values.update(self._piped_input())
        if not self._filled_by and not self._stdin_is_read and _stdin_holds_text():
            console.warn(f"stdin is ignored, since {self._prompt.name} never uses {{{{ input }}}}")
        if diff_name is None:
            self.items = [Item("", lambda: values)]
        else:
            self._read_diff(diff_name, values)

    def _add_split_input(self) -> bool:
        """Whether the one input is to be split."""
        flags, path = self._flags, self._flags.input or "-"
        has_other = flags.diff or flags.diff_file or flags.job_log or "input" in self._filled_by
        if (mode := self._prompt.split_mode(path)) == "none" or (has_other and self._prompt.split == "auto"):
            return False
        if has_other or (flags.input is None and (not sys.stdin or sys.stdin.isatty())):
            raise UsageError(f"--split {mode} needs a file to split; give --input FILE or --each GLOB, or --split none")
        self._target("--input", *(("row", "input") if mode == "rows" else ("input",)))
        self._read_commits()
        if mode == "rows":
            self.tables.append(path)
        else:
            with self.open(path) as stream:
                values = {"input": read_as_saved(stream, _describe(path), flags.encoding)}
            self.items, self.splits = [Item("", lambda: values, "" if path == "-" else path)], True
        return True

    def _piped_input(self) -> dict[str, str]:
        """Stdin that holds nothing gives no value, so the template's default, or its error, applies."""
        if not sys.stdin or sys.stdin.isatty() or self._stdin_is_read or not (text := self._read("-")):
            return {}
        return {"input": not_empty(text, "stdin")}

    def _read_job_log(self, path: str) -> str:
        from modelcache.inputs.logs.joblog import clean_job_log

        with self.open(path) as stream:
            text, self.cut = clean_job_log(stream, _describe(path), self._flags.encoding)
        if self.cut:  # Even --quiet must not hide that a part of the input was not looked at.
            console.status(f"{_describe(path)}: {self.cut}")
        return not_empty(text, _describe(path))

    def _read_commits(self) -> None:
        if self._flags.commits:
            from modelcache.inputs.commits import read_commits

            flags, name = self._flags, self._target("--commits", "commits", "input")
            text, span = read_commits(flags.base, flags.head, flags.tag_pattern, self._env, flags.include)
            self.variables[name] = not_empty(text, f"the list of commits in {span}")
            self._say(f"commits: {span}")

    def _read_diff(self, name: str, values: dict[str, Value]) -> None:
        from modelcache.inputs.diff import read_diff, read_patch
        from modelcache.inputs.exclusion import BINARY
        from modelcache.inputs.patch import MAX_DIFF_BYTES

        flags, exclude = self._flags, self._exclude
        if flags.diff_file is None:
            change = read_diff(flags.base, flags.head, exclude, self._env, flags.include)
        else:
            with self.open(flags.diff_file) as stream:
                patch = stream.read(MAX_DIFF_BYTES + 1)
            change = read_patch(patch, _describe(flags.diff_file), exclude, self._env, flags.include)
        self._say(f"diff: {change.range}")
        self._leave_out(change.left_out)
        root = project_root()
        self.files += [os.path.join(root, file.path) for file in change.files]
        self._leave_out([(file.path, BINARY) for file in change.files if file.is_unseen])
        # Nothing can be found in a file's name alone.
        skips_unseen = flags.each_file and self._prompt.is_review
        files = [(file.path, file.lines) for file in change.files if not (skips_unseen and file.is_unseen)]
        if flags.each_file:
            self._claim("path", "--each-file")
            self.output_names = {path: path for path, _ in files}
            self.items = [Item(file[0], partial(dict, {**values, name: [file], "path": file[0]})) for file in files]
        elif files:
            self.items = [Item("", lambda: {**values, name: files})]

    def _leave_out(self, files: Sequence[tuple[str, str]]) -> None:
        from modelcache.inputs.exclusion import by_reason

        self.left_out += files
        for why, paths in by_reason(files).items():
            self._say_left_out(paths, why)

    def _say_left_out(self, paths: Sequence[str], why: str) -> None:
        self._say(f"left out {some_of(paths, NAMES_PER_LINE)}: {why}")

    def _target(self, flag: str, *names: str) -> str:
        self._claim(name := self._template.target(flag, names), flag)
        return name

    def _claim(self, name: str, flag: str) -> None:
        if (other := self._filled_by.setdefault(name, flag)) != flag:
            raise UsageError(f"{other} and {flag} both fill {{{{ {name} }}}}; give only one")

    def _read(self, path: str) -> str:
        with self.open(path) as stream:
            return read_stream(stream, _describe(path), self._flags.encoding)

    def open(self, path: str) -> AbstractContextManager[BinaryIO]:
        if path != "-":
            return open_input(path)
        if self._stdin_is_read:
            raise UsageError("stdin can fill only one input; give the other as a file")
        self._stdin_is_read = True
        return nullcontext(sys.stdin.buffer) if sys.stdin else open_input(os.devnull)


def _stdin_holds_text() -> bool:
    """Found without reading, since the text may be meant for a loop around this command."""
    if sys.platform == "win32" or not sys.stdin or not stat.S_ISFIFO(os.fstat(0).st_mode):
        return False
    import fcntl
    import termios

    return any(fcntl.ioctl(0, termios.FIONREAD, bytes(4)))


def _describe(path: str) -> str:
    return "stdin" if path == "-" else path


def _check_encoding(name: str) -> None:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise UsageError(f"--encoding: {name!r} is not a text encoding; try utf-16 or cp1252") from None
