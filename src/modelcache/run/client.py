"""The Python API, on which `modelcache run` is built too."""

import os
import sys
import weakref
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, Self

from modelcache.base import readers
from modelcache.base.errors import UsageError
from modelcache.base.files import not_empty, with_plain_line_ends
from modelcache.base.limits import check_request_size
from modelcache.base.policy import Policy
from modelcache.base.settings import CONFIG_FIELDS, Settings
from modelcache.base.units import parse_duration
from modelcache.base.wording import option
from modelcache.cache.opening import open_cache
from modelcache.inputs.item import Item, Value
from modelcache.protocols.route import STRUCTURED_OUTPUT_MODES
from modelcache.run.answer import Answer
from modelcache.run.context import Context, Packing
from modelcache.run.makers import Makers, PromptChoice
from modelcache.run.prompt import Prompt
from modelcache.run.question_maker import QuestionMaker
from modelcache.run.runner import Run, warnings_of
from modelcache.run.unscanned import unscanned_hit
from modelcache.upstream.budget import Budget

DEFAULT_PACK_SIZE = 100_000

Path = str | os.PathLike[str]
Variables = Mapping[str, str]

_OPTIONS: dict[str, readers.Reader] = {
    **CONFIG_FIELDS,
    **dict.fromkeys(("model", "model_version"), readers.unicode_text),
    **dict.fromkeys(("refresh", "refresh_untranslated", "no_cache", "offline", "trust_committed"), readers.boolean),
    "cache_dir": readers.path,
    "max_age": lambda age, name: age if type(age) in (int, float) and age >= 0 else parse_duration(age, name),
    "max_calls": readers.whole_number(0),
    "structured_output": readers.one_of(*STRUCTURED_OUTPUT_MODES),
    "warn": readers.expecting("a function that takes a message", callable),
}

_SPLIT = readers.one_of("auto", "markdown", "strings", "none")


def _log_warning(message: str) -> None:
    import logging  # It would add a tenth to the time of a command's hit.

    if (logger := logging.getLogger("modelcache")).hasHandlers():  # Without one, logging would print it.
        logger.warning("%s", message)


class Client:
    """Answers prompts from the cache, or else from a model. It is safe to share between threads.

    Each option is the flag of `modelcache run` with that name. One that is None comes from the environment (`env`, or
    the process's own), then from config.toml. Durations are seconds, or text such as "7d".
    """

    def __init__(
        self,
        model: str | None = None,
        *,
        model_version: str | None = None,
        structured_output: str | None = None,
        cache_dir: Path | None = None,
        remote: str | None = None,
        max_age: str | float | None = None,
        refresh: bool = False,
        refresh_untranslated: bool = False,
        no_cache: bool = False,
        offline: bool = False,
        trust_committed: bool = False,
        timeout: str | float | None = None,
        retries: int | None = None,
        repairs: int | None = None,
        jobs: int | None = None,
        rpm: float | None = None,
        max_calls: int | None = None,
        env: Mapping[str, str] | None = None,
        warn: Callable[[str], None] | None = None,
    ) -> None:
        given = {name: value for name, value in locals().items() if name in _OPTIONS and value not in (None, "")}
        self._options = {name: _OPTIONS[name](value, option(name)) for name, value in given.items()}
        if offline and (other := next(filter(given.get, ("refresh", "refresh_untranslated", "no_cache")), None)):
            raise UsageError(f"{option('offline')} and {option(other)} cannot be used together")
        uncacheable = f"{option('no_cache')} was given" if no_cache else ""
        self._policy = Policy(0.0, refresh, offline, uncacheable, refresh_untranslated=refresh_untranslated)
        overrides = {name: self._options.get(name) for name in ("timeout", "retries", "repairs", "jobs", "rpm")}
        settings = Settings(os.environ if env is None else readers.texts(env, "env"), None, **overrides)
        self._is_closed = False
        # Fixed now, since a forked child opens the cache again, and may be in another folder by then.
        self._cache_dir = settings.cache_dir(self._options.get("cache_dir"))
        self._open(settings, warn or _log_warning)

    def _open(self, settings: Settings, warn: Callable[[str], None]) -> None:
        remote, trust_committed = self._options.get("remote"), self._options.get("trust_committed", False)
        cache = open_cache(settings, self._cache_dir, remote, trust_committed, warn)
        self._makers = Makers(settings, self._options, self._policy)
        self._context = Context(settings, cache, Budget(self._options.get("max_calls"), settings.get("rpm")), warn)
        weakref.finalize(self, self._context.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Send the last answers to the remote, count the latest hits for `modelcache stats`, and disconnect."""
        self._is_closed = True
        self._context.close()

    @property
    def calls(self) -> int:
        """The requests that this client has sent to models, retries and repairs included."""
        return self._context.budget.calls

    def run(
        self,
        prompt: Path | None = None,
        *,
        template: str | None = None,
        input: str | None = None,
        diff: str | bytes | None = None,
        variables: Variables | None = None,
        volatile: Variables | None = None,
        parameters: Mapping[str, Any] | None = None,
        split: str | None = None,
    ) -> Answer:
        """Answer a prompt file, `builtin:NAME` or an inline `template`. Any failure raises a ModelcacheError."""
        maker, shared = self._start(prompt, template, variables, volatile, parameters, split)
        values: dict[str, Value] = {}
        if (splits := _splits(maker.prompt, [""])) and (input is None or diff is not None):
            raise UsageError('split needs an input, and no diff; or give split="none"')
        if input is not None:
            values[maker.template.target("input", ["input"], shared)] = _input(input, "input", splits)
        if diff is not None:
            values[maker.template.target("diff", ["diff", "input"], {**shared, **values})] = _diff(
                diff, maker.prompt, self._context
            )
        # A plain hit needs no Run, which would be a third of its time.
        if not (splits or maker.prompt.translates) and (
            hit := unscanned_hit(self._context, maker, maker.share(shared), "", values)
        ):
            self._context.record([hit.outcome])
            return hit
        (answer,) = _finish(self._run(maker), shared, [Item("", lambda: values)], splits)
        if answer.error:
            raise answer.error
        return answer

    def run_many(
        self,
        prompt: Path | None = None,
        *,
        template: str | None = None,
        inputs: Iterable[str] | Mapping[str, str],
        variables: Variables | None = None,
        volatile: Variables | None = None,
        parameters: Mapping[str, Any] | None = None,
        pack: bool = False,
        split: str | None = None,
    ) -> list[Answer]:
        """An answer for each input, in order, with an `error` if it failed. A mapping's keys fill `{{ path }}`."""
        if isinstance(inputs, str | bytes) or not isinstance(inputs, Iterable):
            raise UsageError("inputs must be several texts; for one, use run")
        pack_size = DEFAULT_PACK_SIZE if readers.boolean(pack, "pack") else None
        maker, shared = self._start(prompt, template, variables, volatile, parameters, split)
        maker.template.target("inputs", ["input"], shared)
        if (has_paths := isinstance(inputs, Mapping)) and "path" in shared:
            raise UsageError("{{ path }} is filled already, so the keys of inputs cannot fill it; give only one")

        def read(name: str, text: str) -> dict[str, Value]:
            path = {"path": readers.unicode_text(name, "a key of inputs")} if has_paths else {}
            return {"input": _input(text, f"the input {name}", splits), **path}

        named = inputs.items() if isinstance(inputs, Mapping) else enumerate(inputs)
        items = [Item(str(name), partial(read, str(name), text), str(name) * has_paths) for name, text in named]
        splits = _splits(maker.prompt, [item.source for item in items])
        return _finish(self._run(maker, pack_size), shared, items, splits)

    def prepare(
        self,
        choice: PromptChoice,
        variables: Variables,
        parameters: Mapping[str, Any],
        pack_size: int | None,
        is_dry_run: bool = False,
    ) -> Run:
        """A run that still needs its items. This is the command's way in, and no part of the API."""
        return self._run(self._maker(choice, variables, parameters), pack_size, is_dry_run)

    def _maker(self, choice: PromptChoice, variables: Variables, parameters: Mapping[str, Any]) -> QuestionMaker:
        if self._is_closed:
            raise UsageError("this Client is closed; make a new one")
        if (parent := self._context).pid != os.getpid():  # On a shared connection, a fork could get another's reply.
            self._open(parent.settings, parent.warn)
        return self._makers.get(choice, variables, parameters)

    def _run(self, maker: QuestionMaker, pack_size: int | None = None, is_dry_run: bool = False) -> Run:
        return Run(self._context.for_run(is_dry_run), maker, Packing(pack_size) if pack_size else None)

    def _start(
        self, prompt: Any, template: Any, variables: Any, volatile: Any, parameters: Any, split: Any
    ) -> tuple[QuestionMaker, Variables]:
        """Check the arguments that `run` and `run_many` have in common."""
        shared, unkeyed = readers.texts(variables, "variables"), readers.texts(volatile, "volatile")
        if twice := shared.keys() & unkeyed.keys():
            raise UsageError(f"{min(twice)!r} is in both variables and volatile; give it once")
        shared |= unkeyed
        path = None if prompt is None else readers.path(prompt, "prompt")
        text = None if template is None else readers.unicode_text(template, "template")
        choice = PromptChoice(path, text, tuple(unkeyed), None if split is None else _SPLIT(split, "split"))
        maker = self._maker(choice, shared, readers.mapping(parameters, "parameters"))
        for name in shared:
            if not maker.template.uses(name) and name not in maker.prompt.volatile:
                self._context.warn(f"{maker.prompt.title} does not use the variable {name}")
        return maker, shared


def _splits(prompt: Prompt, paths: Iterable[str]) -> bool:
    """Whether any of them is asked piece by piece. A table is not: a program gives its rows to `run_many`."""
    return prompt.split != "none" and any(prompt.split_mode(path) in ("markdown", "strings") for path in paths)


def _finish(run: Run, variables: Variables, items: list[Item], splits: bool) -> list[Answer]:
    if splits:
        from modelcache.run.split.documents import DocumentRun

        run = DocumentRun(run, DEFAULT_PACK_SIZE)
    run.lookup(variables, items)
    run.answer()
    if (workers := sys.modules.get("multiprocessing")) and workers.parent_process():
        run.context.cache.close()  # A pool ends its workers without notice, so nothing may wait to be sent.
    for warning in warnings_of(run):
        run.context.warn(warning)
    return run.by_item()


def _diff(patch: str | bytes, prompt: Prompt, context: Context) -> Value:
    from modelcache.inputs.diff import read_patch

    data = patch if isinstance(patch, bytes) else readers.unicode_text(patch, "diff").encode()
    change = read_patch(data, "diff", prompt.exclude, context.settings.env)
    for path, why in [*change.left_out, *((file.path, "it is binary") for file in change.files if file.is_unseen)]:
        context.warn(f"left out {path}: {why}")
    if not change.files:
        raise UsageError("diff has no file to show, so there is nothing to ask about")
    return [(file.path, file.lines) for file in change.files]


def _input(value: object, source: str, as_saved: bool) -> str:
    """As the command reads a file, so that the two share their entries."""
    check_request_size(len(text := readers.unicode_text(value, source)), source)
    return text if as_saved else not_empty(with_plain_line_ends(text), source)
