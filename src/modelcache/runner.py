"""One run: look every item up, then answer the misses in parallel."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from modelcache.backend import Backend, Batch, RunContext, shared_failure
from modelcache.contract import check_schema
from modelcache.errors import ContractError, ModelcacheError, QuotaError, TemplateError, UnreachableError, UsageError
from modelcache.outcome import Outcome
from modelcache.stores.folder import FolderStore
from modelcache.stores.recent import Recent
from modelcache.task import Task, TaskMaker, Value

# Items in a row that find the server down or the key refused. A few may be those items' bad luck.
GIVE_UP_AFTER = 10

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
        """The calls to make, the most urgent first. Of several items with one key, only the first is in one."""
        misses: dict[object, tuple[int, tuple[Task, Outcome]]] = {}
        for position, (task, outcome) in enumerate(self.results):
            if task and outcome.needs_call:
                misses.setdefault(position if task.policy.uncacheable else outcome.key, (position, (task, outcome)))
        ordered = list(misses.values())
        if len(ordered) > 1:
            recent = FolderStore(self._run.cache_dir).recent
            ordered.sort(key=lambda miss: _urgency(miss[1][1], recent))
        planned = self._backend.plan([miss for _, miss in ordered])
        return [dict(sorted(ordered[n] for n in batch)) for batch in planned]

    def answer(self, on_progress: Callable[[int], None]) -> None:
        """Answer the misses, telling `on_progress` how many more are done, and count the run."""
        try:
            hits = {n: task for n, (task, outcome) in enumerate(self.results) if task and outcome.hit}
            self._answer_misses(on_progress)
            versions = {outcome.reply.model for _, outcome in self.results if outcome.reply}
            if hits and len(versions) > 1 and self._run.prompt.model_version is None:
                self._replace_outdated(hits)
        finally:
            outcomes = (outcome for _, outcome in self.results)
            if counted := [each for each in outcomes if each.key and not isinstance(each.error, UsageError)]:
                self._backend.record(counted)

    def _replace_outdated(self, hits: Mapping[int, Task]) -> None:
        """A live reply may just have shown that the hits came from an older model. Nothing else unseats one."""
        for (position, task), again in zip(hits.items(), self._backend.look([*hits.values()]), strict=True):
            if again.hit or (again.miss and again.miss.reason == "model-changed"):
                self.results[position] = Result(task, again)
        self._answer_misses(lambda _done: None)

    def _answer_misses(self, on_progress: Callable[[int], None]) -> None:
        waiting = self.batches()
        # By the key that was looked up: an answer may come under another, as after a gate's outage.
        asked = {looked.key: position for batch in waiting for position, (_, looked) in batch.items()}
        while waiting:
            # Start no more than --max-calls can pay for, or a less urgent item could take the last call.
            count = self._run.budget.calls_left or len(waiting)
            for done in self._answer_in_parallel(waiting[:count]):
                on_progress(done)
            waiting = waiting[count:]
        for position, (task, outcome) in enumerate(self.results):
            if task and outcome.needs_call:
                self.results[position] = Result(task, _shared(task, outcome, self.results[asked[outcome.key]].outcome))
                on_progress(1)

    def _make(self, maker: TaskMaker, item: Item) -> Task | Outcome:
        try:
            return maker.make(item.name, item.read())
        except UsageError as error:
            if not item.name or isinstance(error, TemplateError):
                raise
            return Outcome("", self._run.prompt.name, item.name, None, error=error)

    def _answer(self, batch: _Misses) -> int:
        misses: Batch = list(batch.values())
        try:
            self._run.budget.check()
            outcomes = self._backend.answer(misses)
        except ModelcacheError as error:
            outcomes = [looked._replace(error=error) for _, looked in misses]
        for position, outcome in zip(batch, outcomes, strict=True):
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


def _shared(task: Task, looked: Outcome, answered: Outcome) -> Outcome:
    """The outcome of an item that asks the same as one that was just dealt with."""
    if not answered.reply:
        return looked._replace(error=shared_failure(answered.error))
    try:
        task.recheck(answered.reply.value)
    except ContractError as error:
        return looked._replace(error=error)
    return answered._replace(item=looked.item, miss=None, reply=answered.reply._replace(rejected=0))


def _urgency(outcome: Outcome, recent: Recent) -> tuple[float, bool, float]:
    """Never answered, then changed, then the oldest, and last what failed before: so a limited run gets further."""
    return recent.failed_at(outcome.key), outcome.miss is None or outcome.miss.reason != "new", outcome.created_at
