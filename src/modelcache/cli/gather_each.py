"""The items of --each: a file each."""

from functools import partial

from modelcache.base.errors import UsageError
from modelcache.base.files import not_empty, open_input, read_as_saved, with_plain_line_ends
from modelcache.cli.gather import Inputs
from modelcache.inputs.each import find_files
from modelcache.inputs.item import Item


class EachInputs(Inputs):
    def _read_items(self) -> None:
        flags = self._flags
        self._claim("input", "--each")
        self._claim("path", "--each")
        self._read_commits()
        files = find_files(flags.each, self._exclude, self._output_folders, None if flags.no_ignore else self._env)
        self.output_names = files.found
        self._leave_out(files.left_out)
        if flags.output_dir and self._prompt.split not in ("none", "rows"):
            from modelcache.run.split.manifest import Manifest

            # As with docs/de/ in a run for docs/fr/.
            if copies := Manifest().copies_among(list(files.found)):
                self._say_left_out(copies, "written by modelcache from another input")
            for path in copies:
                del self.output_names[path]
        if files.ignored:
            self._say_left_out(files.ignored, "ignored by git, and taken only with --no-ignore")
        self.files += self.output_names

        def read(path: str) -> dict[str, str]:
            if not path.isprintable():
                raise UsageError(f"the file name {path!a} is not printable UTF-8 text; rename or --exclude it")
            with open_input(path) as stream:
                text = read_as_saved(stream, path, flags.encoding)
            return {"input": text if self.splits else not_empty(with_plain_line_ends(text), path), "path": path}

        modes = {path: self._prompt.split_mode(path) for path in self.output_names}
        self.tables = [path for path, mode in modes.items() if mode == "rows"]
        self.items = [Item(path, partial(read, path), path) for path, mode in modes.items() if mode != "rows"]
        if self.items or not self.tables:
            self._template.target("--each", ["input"])
        self.splits = any(mode in ("markdown", "strings") for mode in modes.values())
        # A file that no mode fits is one piece, so that the output folder keeps its corrections too.
        self.splits |= bool(self._prompt.split == "auto" and self._prompt.same_structure and flags.output_dir)
