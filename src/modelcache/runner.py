"""One run: look every item up, then answer the misses in parallel."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from modelcache.backend import Backend, Batch, RunContext
from modelcache.contract import check_schema
from modelcache.errors import QuotaError, TemplateError, UnreachableError, UsageError
from modelcache.outcome import Outcome
from modelcache.task import Task, TaskMaker, Value

# Items in a row that find the server down or the key refused. One alone may be that item's bad luck.
GIVE_UP_AFTER = 5

# The misses of one call, by their position in the results.
_Misses = dict[int, tuple[Task, Outcome]]


class Item(NamedTuple):
    # Empty unless the run is a fan-out.
    name: str
    read: Callable[[], Mapping[str, Value]]


class Result(NamedTuple):
    # None for an item that could not be read or rendered.
    task: Task | None
    outcome: Outcome

    def response(self, *, secrets: bool = True) -> Any:
        """The answer with this run's values put back, or None. Reports and comments ask for it without secrets."""
        if not (self.task and self.outcome.reply):
            return None
        return self.task.placeholders.restore(self.outcome.reply.value, secrets=secrets)


class Runner:
    def __init__(self, run: RunContext, backend: Backend) -> None:
        self._run, self._backend = run, backend
        self.results: list[Result] = []
        self._unreachable = 0

    def look(self, maker: TaskMaker, items: Iterable[Item]) -> None:
        """Fill `results` with a hit, a miss or an error for each item. This is all that a dry run does."""
        made = [self._make(maker, item) for item in items]
        looked = iter(self._backend.look([task for task in made if isinstance(task, Task)]))
        self.results = [Result(task, next(looked)) if isinstance(task, Task) else Result(None, task) for task in made]
        if any(result.outcome.needs_call for result in self.results):
            # A hit needs no such check: the schema is in the key, and was valid when the entry was made.
            check_schema(self._run.prompt.schema, self._run.prompt.name)

    def batches(self) -> list[_Misses]:
        """The most urgent first."""
        misses = [(n, (task, outcome)) for n, (task, outcome) in enumerate(self.results) if task and outcome.needs_call]
        misses.sort(key=lambda miss: _urgency(miss[1][1]))
        return [dict(misses[n] for n in batch) for batch in self._backend.plan([miss for _, miss in misses])]

    def answer(self, on_progress: Callable[[int], None]) -> None:
        """Answer the misses, telling `on_progress` how many more are done, and count the run."""
        try:
            waiting = self.batches()
            while waiting:
                # Start no more than --max-calls can pay for, or a less urgent item could take the last call.
                count = self._run.budget.calls_left or len(waiting)
                for done in self._answer_in_parallel(waiting[:count]):
                    on_progress(done)
                waiting = waiting[count:]
        finally:
            if counted := [
                outcome for _, outcome in self.results if outcome.key and not isinstance(outcome.error, UsageError)
            ]:
                self._backend.record(counted)

    def _make(self, maker: TaskMaker, item: Item) -> Task | Outcome:
        try:
            return maker.make(item.name, item.read())
        except UsageError as error:
            if not item.name or isinstance(error, TemplateError):
                raise
            return Outcome("", self._run.prompt.name, item.name, None, error=error)

    def _answer(self, batch: _Misses) -> int:
        misses: Batch = list(batch.values())
        for position, outcome in zip(batch, self._backend.answer(misses), strict=True):
            self.results[position] = self.results[position]._replace(outcome=outcome)
            self._unreachable = self._unreachable + 1 if isinstance(outcome.error, UnreachableError) else 0
            if outcome.error and (isinstance(outcome.error, QuotaError) or self._unreachable >= GIVE_UP_AFTER):
                self._run.budget.stop(outcome.error)
        return len(batch)

    def _answer_in_parallel(self, batches: Sequence[_Misses]) -> Iterator[int]:
        if len(batches) < 2:
            yield from map(self._answer, batches)
            return
        from concurrent.futures import ThreadPoolExecutor, as_completed

        pool = ThreadPoolExecutor(self._run.jobs)
        try:
            futures = [pool.submit(self._answer, batch) for batch in batches]
            yield from (future.result() for future in as_completed(futures))
        finally:
            pool.shutdown(cancel_futures=True)


def _urgency(outcome: Outcome) -> tuple[bool, float]:
    """Items that were never answered, then those that changed, then the oldest: so --max-calls always gets further."""
    return outcome.miss is None or outcome.miss.reason != "new", outcome.created_at
