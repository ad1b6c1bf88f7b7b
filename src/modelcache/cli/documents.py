"""`modelcache run` over documents that are split: their files, and what is said about them."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence

from modelcache.base.errors import UsageError
from modelcache.base.units import plural, some_of
from modelcache.cache.outcome import hits_and_misses
from modelcache.cli import console
from modelcache.cli.output import Output
from modelcache.cli.run_flags import RunFlags
from modelcache.cli.status import by_route
from modelcache.run.answer import Answer
from modelcache.run.client import DEFAULT_PACK_SIZE
from modelcache.run.runner import Run, warnings_of
from modelcache.run.split.documents import DocumentRun, Outputs


class Documents:
    def __init__(self, flags: RunFlags, run: Run, output: Output, say: Callable[[str], None]) -> None:
        self._flags, self._output, self._say = flags, output, say
        self._outputs = None
        if output.documents:
            from modelcache.run.split.manifest import Manifest

            self._outputs = Outputs(Manifest(), output.folder, output.documents)
            self._outputs.manifest.open(output.folder)  # A damaged one fails the run at once, and not page by page.
        self.run = DocumentRun(run, flags.pack_size or DEFAULT_PACK_SIZE, self._outputs)

    def deliver(self, files: Sequence[Answer]) -> list[Answer]:
        """Write each file, also one with unanswered pieces, and print what is complete."""
        answers = self._write(self._outputs, files) if self._outputs else list(files)
        if not self._outputs or self._flags.as_json:
            self._output.show(answers, {n: each.response for n, each in enumerate(answers) if not each.error})
        for warning in warnings_of(self.run):
            console.warn(warning)
        self.count_pieces()
        return answers

    def count_pieces(self) -> None:
        outcomes = [piece.outcome for run in self.run.all_runs for piece in run.answers]
        corrected = sum(len(page.corrected) for page in self.run.pages.values())
        by_hand = f"; {plural(corrected, 'correction')} kept" if corrected else ""
        self._say(f"{plural(len(outcomes), 'piece')}: {hits_and_misses(outcomes)}{by_hand}{by_route(outcomes)}")

    def _write(self, outputs: Outputs, files: Sequence[Answer]) -> list[Answer]:
        outputs.manifest.announce()
        # The files that no manifest knew, by where their old text is now.
        answers, replaced = list(files), defaultdict[str, list[str]](list)
        for position, answer in enumerate(files):
            if not (reply := answer.outcome.reply):
                continue
            path, page, place = outputs.paths[answer.item], self.run.pages[answer.item], ""
            try:
                if outputs.manifest.would_change(path, page) and (page.is_unrecorded or page.dropped):
                    place = self._keep(path)
                self._output.write(path, reply.value)
            except UsageError as error:
                answers[position] = Answer(None, answer.outcome._replace(error=error))
                continue
            if page.dropped:
                lines = some_of([f"line {each.line}" for each in page.dropped])
                old = place and f"; the old text is in {place}"
                console.warn(
                    f"{path}: the source has changed under the corrections at {lines}, so they were replaced{old}"
                )
            elif place:
                replaced[place].append(path)
        for place, paths in replaced.items():
            console.warn(
                f"replaced {some_of(paths)}, which no manifest knew; the old text is in {place}. "
                "A file that you put back counts as your correction"
            )
        removed, left = outputs.manifest.remove_orphans(outputs.folder) if self._flags.output_dir else ([], [])
        if removed:
            self._say(f"removed {some_of(removed)} from {outputs.folder}: the source is gone")
        if left:
            console.warn(f"left {some_of(left)} in {outputs.folder}: the source is gone, but it was edited")
        outputs.manifest.save()
        return answers

    def _keep(self, path: str) -> str:
        if not os.path.isfile(path):  # A renamed page's corrections stay in its old file.
            return ""
        from modelcache.cli.replaced import keep

        return keep(path, self._output.folder, self.run.context.settings.env)
