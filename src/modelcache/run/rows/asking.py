"""Answering rows a chunk at a time. All are looked up before any is asked, so scattered misses share calls."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from modelcache.base import jsontext
from modelcache.base.errors import ModelcacheError, TemplateError, UsageError, did_you_mean
from modelcache.cache.outcome import VARIABLE, Miss, Outcome, changed_parts
from modelcache.inputs.item import Value
from modelcache.inputs.split.rows.table import Table
from modelcache.run.answer import Answer
from modelcache.run.question import Question
from modelcache.run.rows.spool import Row, Spool, in_chunks
from modelcache.run.runner import Run, shared_outcome
from modelcache.run.template import ROW

if TYPE_CHECKING:
    from modelcache.run.estimate import Estimate

_OF_A_ROW = (f"{VARIABLE}row", f"{VARIABLE}input")
_MAX_SUGGESTED = 200
_NEW = Miss("new", "no entry for this row")


class Asker:
    """`names` are the tables'. `deliverable` gives an answer as it is to be written, and `advised` as it is told."""

    def __init__(
        self,
        run: Run,
        variables: Mapping[str, str],
        names: Sequence[str],
        spool: Spool,
        deliverable: Callable[[Row, Answer], Outcome],
        advised: Callable[[Answer], Answer],
    ) -> None:
        self._run, self._variables, self._names, self._spool = run, variables, names, spool
        self._deliverable, self._advised, self._shared = deliverable, advised, run.maker.share(variables)
        # For each model version, the oldest hit that it gave.
        self._oldest_hits: dict[str, Answer] = {}
        self._renders = False
        self._template_error: UsageError | None = None

    def look_up(self, rows: Iterable[Row]) -> Iterator[tuple[Row, Answer]]:
        """Spool each row with its hit, miss or fault, and yield those that are not blank."""
        run = self._run
        for chunk in in_chunks(rows, lambda row: row.record.text):
            for row in chunk:
                if row.record.fields is None and not row.record.fault:
                    self._spool.put(row, None)
            filled = [row for row in chunk if row.record.fields is not None or row.record.fault]
            self._look_up(filled)
            for row, answer in zip(filled, run.answers, strict=True):
                question, outcome = answer
                if question and outcome.needs_call:
                    self._spool.wait(row, None if question.policy.uncacheable else outcome.key, run.urgency(outcome))
                self._keep(row, answer, is_old=answer.hit)
                yield row, answer
            if not run.context.is_dry_run:
                run.answers = [answer for answer in run.answers if answer.hit]
                run.answer()  # It only counts them.
        if self._template_error and not self._renders:
            raise self._template_error

    def estimate(self) -> "Estimate":
        from modelcache.run.estimate import Estimate

        estimate = Estimate(self._run.context)
        for _ in self._waiting_chunks():
            estimate.add(self._run)
            for _, miss in self._run.misses.values():
                self._spool.note_asked(miss.key, miss._replace(error=ModelcacheError("counted")))
        return estimate

    def answer(self, on_progress: Callable[[int], None]) -> None:
        self._answer_waiting(on_progress)
        # A live reply may have shown that the hits came from an older model.
        if hits := {version: (question, hit) for version, (question, hit) in self._oldest_hits.items() if question}:
            again = self._run.backend.lookup(*zip(*hits.values(), strict=True))
            self._spool.wait_again(version for version, each in zip(hits, again, strict=True) if each.is_outdated)
            self._answer_waiting(lambda _done: None)

    def _answer_waiting(self, on_progress: Callable[[int], None]) -> None:
        run = self._run
        for rows in self._waiting_chunks():
            misses = run.misses
            on_progress(len(rows) - len(misses))
            run.answer(on_progress)
            # By the key that was looked up, and a row that was really asked before those that share its call.
            for position, (_, miss) in misses.items():
                self._spool.note_asked(miss.key, run.answers[position].outcome)
            for row, answer in zip(rows, run.answers, strict=True):
                self._keep(row, answer)

    def _waiting_chunks(self) -> Iterator[list[Row]]:
        """Make the questions of the misses again, and leave them in the run."""
        run = self._run
        for waiting in in_chunks(self._spool.take_waiting(), lambda pair: pair[0].record.text):
            why = run.context.budget.why_stopped
            chunk = self._give_up(waiting, why) if why else waiting
            self._look_up(rows := [row for row, _ in chunk])
            for position, (question, miss) in run.misses.items():
                # The first reason stands, since this run's own answers have changed what the ledger would say.
                miss = miss._replace(miss=chunk[position][1].miss or miss.miss)
                asked = None if question.policy.uncacheable else self._spool.asked(miss.key)
                run.answers[position] = Answer(question, shared_outcome(question, miss, asked) if asked else miss)
            yield rows

    def _give_up(self, chunk: list[tuple[Row, Outcome]], why: ModelcacheError) -> list[tuple[Row, Outcome]]:
        """End the misses at once, as a stopped job has little time. The rest may yet share a call that was made."""
        error, ended, rest = why.unasked(), [], []
        for row, outcome in chunk:
            if not outcome.needs_call or self._spool.asked(outcome.key):
                rest.append((row, outcome))
            else:
                ended.append(outcome._replace(error=error))
                self._keep(row, Answer(None, ended[-1]))
        self._run.backend.record(ended)
        return rest

    def _keep(self, row: Row, answer: Answer, is_old: bool = False) -> None:
        version = answer.outcome.reply.model if is_old and answer.outcome.reply else None
        if version is not None:
            oldest = self._oldest_hits.get(version, answer)
            self._oldest_hits[version] = min(oldest, answer, key=lambda hit: hit.outcome.created_at or 0.0)
        self._spool.put(row, self._deliverable(row, answer), version)

    def _look_up(self, rows: Sequence[Row]) -> None:
        run = self._run
        run.look_up_made([self._question(row) for row in rows])
        run.answers = [self._advised(_with_true_reason(answer)) for answer in run.answers]

    def _question(self, row: Row) -> Question | Answer:
        """A template that fails for one row may not for the next, so that fails only the row."""
        run, name, fields = self._run, self._names[row.source], row.record.fields
        error = UsageError(row.record.fault)
        try:
            if fields is not None:
                values: dict[str, Value] = (
                    {"row": fields} if "path" in self._variables else {"row": fields, "path": name}
                )
                if run.template.uses("input"):
                    values["input"] = jsontext.dumps(fields)
                question = run.maker.make(self._shared, name, values)
                self._renders = True
                return question
        except TemplateError as failure:
            missing = sorted((run.maker.row_fields or set()).difference(fields or ()))
            error = TemplateError(f"{failure}; the row has no field {missing[0]!r}") if missing else failure
            self._template_error = self._template_error or error
        except UsageError as failure:
            error = failure
        return Answer(None, Outcome("", run.prompt.name, name, None, error=error))


def check_columns(run: Run, table: Table, name: str) -> None:
    """Rendering alone would find a misspelt name only in the rows that reach it."""
    source = "".join([*run.template.system_sources, *run.template.prompt_sources])
    for field in sorted((run.maker.row_fields or set()).difference(table.columns)):
        if not re.search(
            rf"""{re.escape(field)}(?:["']\s*\])?\s*(?:\|\s*d(?:efault)?\b|is\s+(?:not\s+|un)?defined)""", source
        ):
            hint = did_you_mean(field, list(table.columns)[:_MAX_SUGGESTED]) if table.columns else "it has none"
            raise UsageError(f"{name} has no column {field!r}; {hint}")


def _with_true_reason(answer: Answer) -> Answer:
    """A row has no name that lasts, so a miss is compared with some other row of its table.

    That the two rows differ says nothing. What else differs has changed since the table was last answered.
    """
    if not (miss := answer.outcome.miss) or not miss.changed:
        return answer
    changed = tuple(name for name in miss.changed if name not in _OF_A_ROW and not name.startswith(VARIABLE + ROW))
    reason = changed_parts(changed, miss.values) if changed else _NEW
    return answer._replace(outcome=answer.outcome._replace(miss=reason))
