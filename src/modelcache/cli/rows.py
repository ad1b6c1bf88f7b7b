"""`modelcache run --split rows`."""

import os
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from itertools import count

from modelcache.base import jsontext
from modelcache.base.errors import ModelcacheError, UsageError, gravest
from modelcache.base.files import open_input
from modelcache.base.units import plural
from modelcache.cache.outcome import Outcome
from modelcache.cli import console
from modelcache.cli.explain import headline_of, listing
from modelcache.cli.gather import Inputs
from modelcache.cli.output import Output, as_lines, deliverable, envelope
from modelcache.cli.progress import progress, stopping_gently
from modelcache.cli.rows_status import Summary
from modelcache.cli.run_flags import RunFlags
from modelcache.cli.status import with_advice
from modelcache.cli.writing import is_ordinary, write_file
from modelcache.inputs.split.rows import open_table
from modelcache.inputs.split.rows.jsonl_file import JsonLinesTable
from modelcache.inputs.split.rows.table import Table, reply_columns
from modelcache.run.answer import Answer
from modelcache.run.rows.asking import Asker, check_columns
from modelcache.run.rows.earlier import EarlierAnswers
from modelcache.run.rows.spool import Row, Spool, in_chunks
from modelcache.run.runner import Run

_MAX_EXPLAINED = 20


def answer_rows(flags: RunFlags, run: Run, inputs: Inputs, output: Output, say: Callable[[str], None]) -> int:
    """Gives the exit code."""
    if flags.comment or flags.report_files or flags.fail_on:
        raise UsageError("a table's rows make no report or note; leave out --split rows, or the flags for reports")
    try:
        with closing(Spool()) as spool:
            rows = _RowsRun(flags, run, inputs, output, spool)
            return rows.explain() if flags.explain_key else rows.answer(say)
    except (sqlite3.OperationalError, OSError) as error:
        raise UsageError(
            f"cannot keep the rows in a temporary file ({error}); set TMPDIR to a folder with room"
        ) from None


class _RowsRun:
    def __init__(self, flags: RunFlags, run: Run, inputs: Inputs, output: Output, spool: Spool) -> None:
        self._flags, self._run, self._spool, self._summary = flags, run, spool, Summary()
        self._inputs, self._unwritten = inputs, output.unwritten
        self._targets = [output.file_for(source) for source in inputs.tables]
        self._names = ["stdin" if source == "-" else source for source in inputs.tables]
        self._tables: list[Table] = []
        self._columns = reply_columns(run.prompt.schema, flags.field)
        # The targets for which some row has an answer, and those for which some row has none.
        self._answered: set[str | None] = set()
        self._unanswered: set[str | None] = set()
        advised = partial(with_advice, variables=inputs.variables, env=run.context.settings.env)
        self._asker = Asker(run, inputs.variables, self._names, spool, self._deliverable, advised)

    def answer(self, say: Callable[[str], None]) -> int:
        budget, summary = self._run.context.budget, self._summary
        for row, answer in self._asker.look_up(self._read()):
            summary.add_question(answer, self._place(row))
        if misses := self._spool.count_waiting():
            with (
                stopping_gently(budget, lambda: None, self._unwritten.report),
                progress(misses, self._flags.quiet) as advance,
            ):
                self._asker.answer(advance)
        codes = [self._deliver(target) for target in dict.fromkeys(self._targets)]
        summary.report(budget.calls, say)
        return gravest([*codes, summary.exit_code])

    def explain(self) -> int:
        listed, unanswered, would_call = [], 0, 0
        for row, answer in self._asker.look_up(self._read()):
            outcome, place = answer.outcome, self._place(row)
            self._summary.add_question(answer, place)
            self._summary.add_outcome(outcome, place)
            would_call += outcome.needs_call
            if self._flags.as_json:
                canonical = self._run.canonical_text(answer)
                console.print_json({**envelope(answer, None), "item": place, "canonical": canonical})
            elif not outcome.hit and (unanswered := unanswered + 1) <= _MAX_EXPLAINED:
                listed.append(listing(place, outcome))
        headline = headline_of(would_call, self._summary.rows, estimate := self._asker.estimate())
        if self._flags.as_json:
            console.status(headline)
        else:
            more = f"  and {unanswered - len(listed):,} more; --json lists every row\n" * (unanswered > len(listed))
            console.print_text(f"{headline}{self._summary.exposure}\n{console.table(listed, '  ')}{more}")
        if estimate.calls:
            console.status(str(estimate))
        return self._summary.exit_code

    def _read(self) -> Iterator[Row]:
        positions = count()
        for number, (source, name) in enumerate(zip(self._inputs.tables, self._names, strict=True)):
            with (
                self._inputs.open(source) as stream,
                open_table(stream, name, self._flags.encoding, self._columns) as table,
            ):
                check_columns(self._run, table, name)
                self._tables.append(table)
                yield from (Row(next(positions), number, record) for record in table.records())

    def _deliverable(self, row: Row, answer: Answer) -> Outcome:
        target = self._targets[row.source]
        outcome = _as_written(answer, self._flags.field, goes_to_file=target is not None and not self._flags.as_json)
        if not outcome.needs_call:
            (self._unanswered if outcome.error else self._answered).add(target)
        return outcome

    def _deliver(self, target: str | None) -> int:
        sources = [number for number, each in enumerate(self._targets) if each == target]
        is_json = self._flags.as_json or all(isinstance(self._tables[each], JsonLinesTable) for each in sources)
        has_headings = len(sources) > 1 and not is_json
        texts: Iterator[str] = (text for source in sources for text in self._texts(source, has_headings))
        # A column of errors is not worth an earlier run's answers.
        has_only_errors = target in self._unanswered - self._answered and not self._flags.as_json
        try:
            if target is None:
                for some in in_chunks(texts, str):
                    console.print_text("".join(some), is_json=is_json)
            elif not (has_only_errors and os.path.isfile(target)):
                if target in self._unanswered and is_ordinary(target) and os.path.exists(target):
                    texts = self._losing_no_answer(target, sources, texts)
                write_file(target, texts)
                self._unwritten.paths.discard(target)
            return 0
        except UsageError as error:
            console.error(str(error))
            return error.exit_code
        finally:
            for _ in texts:  # Rows that were not written still count.
                pass

    def _losing_no_answer(self, target: str, sources: list[int], texts: Iterator[str]) -> Iterator[str]:
        """In place of `texts`. Unanswered rows keep the answers that the target has for them, or else it is copied."""
        if self._flags.as_json or len(sources) > 1:
            yield from texts
            _keep_copy(target)
            return
        table, fields = self._tables[source := sources[0]], self._run.maker.row_fields
        is_all_asked = fields is None or self._run.template.uses("input")
        with closing(EarlierAnswers(table, table.columns if is_all_asked else fields or ())) as earlier:
            with (
                suppress(UsageError),
                open_input(target) as stream,
                open_table(stream, self._names[source], "utf-8", self._columns) as output,
            ):
                earlier.read(output)
            yield from self._texts(source, False, earlier)
        if earlier.carried_over:
            console.warn(f"{target}: an earlier run's answer stays in {plural(earlier.carried_over, 'unanswered row')}")
        if earlier.would_lose:
            _keep_copy(target)

    def _texts(self, source: int, has_heading: bool, earlier: EarlierAnswers | None = None) -> Iterator[str]:
        table, as_json = self._tables[source], self._flags.as_json
        if not as_json:
            yield f"==> {self._names[source]} <==\n" * has_heading + table.head()
        for row, outcome in self._spool.rows(source):
            if outcome is None:
                yield "" if as_json else table.written(row.record, None, "")
                continue
            self._summary.add_outcome(outcome, place := self._place(row))
            response = outcome.reply.value if outcome.reply else None
            if as_json:
                yield as_lines([{**envelope(Answer(None, outcome), response), "item": place}])
                continue
            error, fields = str(outcome.error or ""), row.record.fields
            if error and earlier and fields is not None and (response := earlier.response_for(fields)) is not None:
                error += "; the answer in this row is an earlier run's"
            yield table.written(row.record, response, error)

    def _place(self, row: Row) -> str:
        return f"{self._names[row.source]}:{row.record.line}"


def _keep_copy(path: str) -> None:
    """Under a name that no glob for tables matches, as `cp --backup=numbered` gives."""
    if os.path.getsize(path):
        copy = next(name for number in count(1) if not os.path.lexists(name := f"{path}.~{number}~"))
        shutil.copy(path, copy)
        console.warn(f"{path} may have had answers for rows that now have none, so it is kept as {copy}")


def _as_written(answer: Answer, field: str | None, goes_to_file: bool) -> Outcome:
    """Its outcome, with the value to write as the reply's, or with the reason why there is none."""
    question, outcome = answer
    if not (question and outcome.reply):
        return outcome
    try:
        value = deliverable(answer, field, goes_to_file=False)
        for text in jsontext.strings(value) if goes_to_file else ():
            answer.refuse_secret_in(text)
    except ModelcacheError as error:
        return outcome._replace(error=error, reply=outcome.reply._replace(value=None))
    return outcome._replace(reply=outcome.reply._replace(value=value))
