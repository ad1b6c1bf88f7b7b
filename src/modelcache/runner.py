"""One run: look every item up, then answer the misses in parallel."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from modelcache.backend import Backend, Batch, RunContext
from modelcache.contract import check_schema
from modelcache.errors import QuotaError, TemplateError, UsageError
from modelcache.outcome import Outcome
from modelcache.task import Task, TaskMaker, Value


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


def open_backend(run: RunContext) -> Backend:
    from modelcache.direct import DirectBackend

    return DirectBackend(run)


class Runner:
    def __init__(self, run: RunContext, backend: Backend) -> None:
        self._run, self._backend = run, backend
        self.results: list[Result] = []

    def look(self, maker: TaskMaker, items: Iterable[Item]) -> None:
        """Fill `results` with a hit, a miss or an error for each item. This is all that a dry run does."""
        made = [self._make(maker, item) for item in items]
        looked = iter(self._backend.look([task for task in made if isinstance(task, Task)]))
        self.results = [Result(task, next(looked)) if isinstance(task, Task) else Result(None, task) for task in made]
        if any(result.outcome.needs_call for result in self.results):
            # A hit needs no such check: the schema is in the key, and was valid when the entry was made.
            check_schema(self._run.prompt.schema, self._run.prompt.name)

    def batches(self) -> list[dict[int, tuple[Task, Outcome]]]:
        """The misses of each call, by their position in `results`, the most urgent first."""
        misses = [(n, (task, outcome)) for n, (task, outcome) in enumerate(self.results) if task and outcome.needs_call]
        misses.sort(key=lambda miss: _urgency(miss[1][1]))
        return [dict(misses[n] for n in batch) for batch in self._backend.plan([miss for _, miss in misses])]

    def answer(self, on_progress: Callable[[int], None]) -> None:
        """Answer the misses, telling `on_progress` how many more are done, and count the run."""
        try:
            for done in self._each(self._answer, self.batches()):
                on_progress(done)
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

    def _answer(self, batch: dict[int, tuple[Task, Outcome]]) -> int:
        misses: Batch = list(batch.values())
        for position, outcome in zip(batch, self._backend.answer(misses), strict=True):
            self.results[position] = self.results[position]._replace(outcome=outcome)
            if isinstance(outcome.error, QuotaError):
                self._run.budget.stop(outcome.error)
        return len(batch)

    def _each(self, work: Callable[[Any], int], batches: Sequence[Any]) -> Iterator[int]:
        if len(batches) < 2:
            yield from map(work, batches)
            return
        from concurrent.futures import ThreadPoolExecutor, as_completed

        pool = ThreadPoolExecutor(self._run.jobs)
        try:
            yield from (future.result() for future in as_completed([pool.submit(work, batch) for batch in batches]))
        finally:
            pool.shutdown(cancel_futures=True)


def _urgency(outcome: Outcome) -> tuple[bool, float]:
    """Items that were never answered, then those that changed, then the oldest: so --max-calls always gets further."""
    return outcome.miss is None or outcome.miss.reason != "new", outcome.created_at
