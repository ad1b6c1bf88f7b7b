"""`modelcache run` over documents that are split: their files, and what is said about them."""

import os
from collections.abc import Callable, Sequence

from modelcache.base.errors import UsageError
from modelcache.base.units import plural, some_of
from modelcache.cache.outcome import hits_and_misses
from modelcache.cli import console
from modelcache.cli.output import Output
from modelcache.cli.run_flags import RunFlags
from modelcache.cli.status import by_route
from modelcache.cli.writing import is_ordinary
from modelcache.run.answer import Answer
from modelcache.run.client import DEFAULT_PACK_SIZE
from modelcache.run.runner import Run, warnings_of
from modelcache.run.split.documents import DocumentRun, Outputs


class Documents:
    def __init__(self, flags: RunFlags, run: Run, output: Output, say: Callable[[str], None]) -> None:
        self._flags, self._output, self._say = flags, output, say
        # By item. An answer that is printed, or is one of several in a file, has none.
        self._files = output.item_files or _only_file(flags)
        self._outputs = None
        if self._files:
            from modelcache.run.split.manifest import Manifest

            folder = flags.output_dir or os.path.dirname(self._files[""]) or "."
            self._outputs = Outputs(Manifest(), folder, self._files)
            self._outputs.manifest.open(folder)  # A damaged one fails the run at once, and not page by page.
        self.run = DocumentRun(run, flags.pack_size or DEFAULT_PACK_SIZE, self._outputs)

    def deliver(self, files: Sequence[Answer]) -> list[Answer]:
        """Write each file, also one with unanswered pieces, and print what is complete."""
        if self._outputs:
            self._outputs.manifest.announce()
        answers = [self._written(answer) for answer in files]
        if not self._files or self._flags.as_json:
            self._output.show(answers, {n: each.response for n, each in enumerate(answers) if not each.error})
        if self._outputs:
            self._tidy(self._outputs, answers)
        for warning in warnings_of(self.run):
            console.warn(warning)
        self.count_pieces()
        return answers

    def count_pieces(self) -> None:
        outcomes = [piece.outcome for part in self.run.parts for piece in part.answers]
        corrected = sum(len(page.corrected) for page in self.run.pages.values())
        by_hand = f"; {plural(corrected, 'correction')} kept" if corrected else ""
        self._say(f"{plural(len(outcomes), 'piece')}: {hits_and_misses(outcomes)}{by_hand}{by_route(outcomes)}")

    def _written(self, answer: Answer) -> Answer:
        if not (path := self._files.get(answer.item)) or not (reply := answer.outcome.reply):
            return answer
        try:
            self._output.write(path, reply.value)
        except UsageError as error:
            return Answer(None, answer.outcome._replace(error=error))
        if dropped := self.run.pages[answer.item].dropped:
            lines = some_of([f"line {each.line}" for each in dropped])
            console.warn(f"{path}: the source has changed under the corrections at {lines}, so they were replaced")
        return answer

    def _tidy(self, outputs: Outputs, answers: list[Answer]) -> None:
        unknown = [
            self._files[each.item] for each in answers if not each.error and self.run.pages[each.item].is_unrecorded
        ]
        if unknown:
            self._say(f"replaced {some_of(unknown)}, which no manifest knew")
        removed, left = outputs.manifest.remove_orphans(outputs.folder) if self._flags.output_dir else ([], [])
        if removed:
            self._say(f"removed {some_of(removed)} from {self._flags.output_dir}: the source is gone")
        if left:
            console.warn(f"left {some_of(left)} in {self._flags.output_dir}: the source is gone, but it was edited")
        outputs.manifest.save()


def _only_file(flags: RunFlags) -> dict[str, str]:
    """The file that --output names, if it is the copy of one source file."""
    path = flags.output
    if not path or path == "-" or flags.fans_out or flags.as_json or flags.input in (None, "-"):
        return {}
    return {"": path} if is_ordinary(path) else {}
