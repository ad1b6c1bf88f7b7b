"""`modelcache run`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from modelcache.base import jsontext
from modelcache.base.errors import ModelcacheError, StoppedError, UsageError, gravest
from modelcache.cli import console, status
from modelcache.cli.gather import Inputs, pairs
from modelcache.cli.output import Output
from modelcache.cli.run_flags import CLIENT_OPTIONS, RunFlags, grouped, with_flags
from modelcache.cli.status import Unwritten
from modelcache.masking.patterns import parse_pattern
from modelcache.run.client import DEFAULT_PACK_SIZE, Client
from modelcache.run.makers import PromptChoice
from modelcache.run.runner import Run

if TYPE_CHECKING:
    from modelcache.cli.publish import Publisher


class _Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Every bad flag is a click.UsageError, which tells it from a failure of the run itself."""
        flags = {name: param for param in self.params if isinstance(param, click.Option) for name in param.opts}
        # With an empty variable in `--exclude $GLOB --comment`, click would take the next flag for the value.
        for word, following in zip(args, args[1:], strict=False):  # noqa: RUF007
            if word in flags and following in flags and not flags[word].is_flag and not ctx.resilient_parsing:
                raise click.UsageError(f"Option '{word}' requires an argument.", ctx)
        try:
            return super().parse_args(ctx, args)
        except UsageError as error:
            raise click.UsageError(str(error), ctx) from None

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        flags = (param for param in self.get_params(ctx) if isinstance(param, click.Option))
        for heading, rows in grouped(filter(None, (flag.get_help_record(ctx) for flag in flags))):
            with formatter.section(heading):
                formatter.write_dl(rows)


@click.command("run", cls=_Command)
@with_flags
def command(**values: Any) -> int:
    """Answer a prompt from the cache, or else from the model.

    PROMPT is a .json, .md, .txt or .j2 file, or builtin:release-notes, builtin:review, builtin:translate or
    builtin:explain-failure. The reply goes to stdout, and hit or miss to stderr.

    \b
    Examples:
      modelcache run builtin:release-notes --commits --field answer
      modelcache run builtin:review --diff --each-file
      modelcache run builtin:translate --var lang=German --each 'docs/**/*.md' --output-dir de
      modelcache run --prompt 'Summarise: {{ input }}' --input notes.txt --explain-key
    """
    flags = RunFlags(values)
    unwritten = Unwritten(flags)
    if flags.publishes or unwritten.paths:
        import signal

        # A job that times out is sent this, and would otherwise leave the last run's results standing in silence.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if not flags.publishes:
            return _run(flags, unwritten, None)
        from modelcache.cli.publish import Publisher

        with Publisher(flags) as publisher:
            return _run(flags, unwritten, publisher)
    except ModelcacheError as error:
        console.error(str(error))
        return error.exit_code
    finally:
        unwritten.report()


def _run(flags: RunFlags, unwritten: Unwritten, publisher: "Publisher | None") -> int:
    flags.check()
    say = console.status if not flags.quiet else lambda _message: None
    volatile = dict(pairs("--volatile", flags.volatile))
    parameters = {name: _parameter(name, text) for name, text in pairs("--param", flags.param)}
    pack_size = (flags.pack_size or DEFAULT_PACK_SIZE) if flags.pack else None
    with Client(**{name: getattr(flags, name) for name in CLIENT_OPTIONS}, warn=console.warn) as client:
        variables = {**dict(pairs("--var", flags.var)), **volatile}
        patterns = tuple(parse_pattern(text, "--volatile-pattern") for text in flags.volatile_pattern)
        choice = PromptChoice(flags.prompt_file, flags.prompt, tuple(volatile), flags.split, patterns)
        run = client.prepare(choice, variables, parameters, pack_size, flags.explain_key)
        if flags.each:
            from modelcache.cli.gather_each import EachInputs
        inputs = (EachInputs if flags.each else Inputs)(flags, run, say)
        if flags.pack and not (flags.fans_out or inputs.tables or inputs.splits):
            raise UsageError("--pack needs --each or --each-file or --split")
        if flags.pack_size and not (flags.pack or inputs.splits):
            raise UsageError("--pack-size needs --pack")
        output = Output(flags, run, inputs, unwritten)
        if publisher:
            publisher.prepare(run.prompt, inputs, output.left_out)
        codes = []
        if inputs.tables:
            from modelcache.cli.rows import answer_rows

            codes.append(answer_rows(flags, run, inputs, output, say))
        if inputs.items or not inputs.tables:
            codes.append(_run_items(flags, run, inputs, output, publisher, say))
    # A signal that came once the calls had run out is in no item's error, and must still decide the exit code.
    if any(codes) and isinstance(run.context.budget.why_stopped, StoppedError):
        codes.append(StoppedError.exit_code)
    return gravest(codes)


def _run_items(
    flags: RunFlags,
    run: Run,
    inputs: Inputs,
    output: Output,
    publisher: "Publisher | None",
    say: Callable[[str], None],
) -> int:
    documents, env = None, run.context.settings.env
    if inputs.splits:
        from modelcache.cli.documents import Documents

        run = (documents := Documents(flags, run, output, say)).run
    elif flags.each_file and run.prompt.is_review:
        from modelcache.run.long_diffs import FileReview

        run = FileReview(run.context, run.maker, run.packing)
    run.lookup(inputs.variables, inputs.items)
    if not flags.explain_key:
        _answer(run, flags.fans_out or inputs.splits, flags.quiet, output.unwritten, publisher)
    answers = [status.with_advice(answer, inputs.variables, env) for answer in run.by_item()]
    if flags.explain_key:
        from modelcache.cli.explain import explain

        if documents:
            documents.count_pieces()
        return explain(run, answers, [name for name in inputs.variables if not run.template.uses(name)], flags.as_json)
    # Before the client closes, which may wait for a remote.
    delivered = (documents or output).deliver(answers)
    status.report(delivered, run.context.budget.calls, say)
    return gravest([status.exit_code(delivered), publisher.publish(delivered) if publisher else 0])


def _answer(run: Run, shows_progress: bool, quiet: bool, unwritten: Unwritten, publisher: "Publisher | None") -> None:
    if shows_progress and (misses := sum(len(each.misses) for each in run.all_runs)):
        from modelcache.cli.progress import progress, stopping_gently

        # The note is replaced at once, since the job may be killed before the calls in flight are done.
        post = publisher.post_interruption if publisher else lambda: None
        with stopping_gently(run.context.budget, post, unwritten.report), progress(misses, quiet) as advance:
            run.answer(advance)
    else:
        run.answer()


def _parameter(name: str, text: str) -> Any:
    try:
        return jsontext.loads(text)
    except ValueError as error:
        # The shell takes the quotes from reasoning_effort="low", and a bare word can only mean a string.
        if text.isalpha() and text.islower() and text not in ("nan", "inf"):
            return text
        raise UsageError(f"""--param {name}: the value is not JSON ({error}); write 0.2, true or '"text"'""") from None
