"""The flags of `modelcache run`, and which of them go together."""

import os
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

import click

from modelcache.base.contract import SEVERITIES
from modelcache.base.errors import UsageError
from modelcache.cli import options
from modelcache.cli.options import FILE, FOLDER, flag_for
from modelcache.inputs.split import MODES
from modelcache.protocols.route import STRUCTURED_OUTPUT_MODES

Pairs = tuple[str, ...]
# The flags that are options of the Python API's Client, by the same name.
CLIENT_OPTIONS = (
    *("model", "model_version", "structured_output", "cache_dir", "max_age", "refresh", "no_cache", "offline"),
    *("remote", "trust_committed", "timeout", "retries", "repairs", "jobs", "rpm", "max_calls", "refresh_untranslated"),
)


class RunFlags:
    """The parsed command line. Each field is named after its flag, and CLIENT_OPTIONS are fields too."""

    prompt_file: str | None
    prompt: str | None
    input: str | None
    var: Pairs
    var_file: Pairs
    volatile: Pairs
    volatile_pattern: tuple[str, ...]
    encoding: str
    diff: bool
    diff_file: str | None
    commits: bool
    base: str | None
    head: str | None
    tag_pattern: str | None
    include: tuple[str, ...]
    exclude: tuple[str, ...]
    job_log: str | None
    each: tuple[str, ...]
    no_ignore: bool
    each_file: bool
    split: str | None
    pack: bool
    pack_size: int | None
    param: Pairs
    explain_key: bool
    as_json: bool
    field: str | None
    output: str | None
    output_dir: str | None
    codequality: str | None
    sarif: str | None
    markdown: str | None
    comment: bool
    fail_on: str | None
    quiet: bool

    def __init__(self, values: dict[str, Any]) -> None:
        self.__dict__.update(values)

    def check(self) -> None:
        values = self.__dict__
        given = {name for name, value in values.items() if value is not None and value is not False and value != ()}
        _check_text(values)
        for pair in _CONFLICTS:
            if given.issuperset(pair):
                raise UsageError(f"{flag_for(pair[0])} and {flag_for(pair[1])} cannot be used together")
        for name, needs in _NEEDS.items():
            if name in given and given.isdisjoint(needs):
                raise UsageError(f"{flag_for(name)} needs {' or '.join(map(flag_for, needs))}")

    @property
    def fans_out(self) -> bool:
        return bool(self.each or self.each_file)

    @property
    def report_files(self) -> list[str]:
        return [path for path in (self.codequality, self.sarif, self.markdown) if path is not None]

    @property
    def annotates(self) -> bool:
        """Whether findings, if the prompt has any, become annotations of a GitHub job."""
        return os.environ.get("GITHUB_ACTIONS") == "true" and not self.quiet

    @property
    def publishes(self) -> bool:
        may_annotate = self.annotates and (self.diff or self.diff_file or self.each)
        return not self.explain_key and bool(self.comment or self.report_files or self.fail_on or may_annotate)


_CONFLICTS = [
    ("input", "job_log"),
    ("diff", "diff_file"),
    ("base", "tag_pattern"),
    ("each", "diff"),
    ("each", "diff_file"),
    ("each", "input"),
    ("each", "job_log"),
    ("output", "output_dir"),
]
_NEEDS = {
    "base": ("diff", "commits"),
    "head": ("diff", "commits"),
    "include": ("diff", "diff_file", "commits"),
    "exclude": ("diff", "diff_file", "each"),
    "tag_pattern": ("commits",),
    "no_ignore": ("each",),
    "each_file": ("diff", "diff_file"),
    "output_dir": ("each", "each_file"),
}


def _check_text(values: dict[str, Any]) -> None:
    for name in ("prompt", "var", "volatile", "param", "model", "model_version"):
        try:
            "".join(values[name] or "").encode()
        except UnicodeEncodeError:
            raise UsageError(f"{flag_for(name)} is not UTF-8 text; give a file, with --encoding") from None


def _switch(name: str, text: str) -> Callable[..., Any]:
    return click.option(name, is_flag=True, help=text)


def _many(name: str, metavar: str, text: str) -> Callable[..., Any]:
    return click.option(name, multiple=True, metavar=metavar, help=text)


def _number(name: str, minimum: int, text: str) -> Callable[..., Any]:
    return click.option(name, type=click.IntRange(minimum, 1000), metavar="N", help=text)


# By the heading under which --help lists them.
_FLAGS = {
    "What to ask": [
        click.option("--prompt", metavar="TEXT", help="A plain-text prompt, in place of a file."),
        click.option("--input", type=FILE, metavar="FILE", help="Fill {{ input }} from a file, or - for stdin."),
        _many("--var", "K=V", "Set a variable."),
        _many("--var-file", "K=PATH", "Set a variable from a file."),
        click.option(
            "--job-log", type=FILE, metavar="FILE", help="Fill {{ input }} with the errors and the end of a CI log."
        ),
        click.option(
            "--encoding", default="utf-8", metavar="NAME", help="The encoding of input files. [default: utf-8]"
        ),
    ],
    "Diffs and commits": [
        _switch("--diff", "Fill {{ diff }} with the merge request's or the branch's change."),
        click.option("--diff-file", type=FILE, metavar="FILE", help="Fill {{ diff }} from a patch, or - for stdin."),
        _switch("--commits", "Fill {{ commits }} with the messages since the previous release."),
        click.option("--base", metavar="REV", help="Where --diff or --commits starts."),
        click.option("--head", metavar="REV", help="Where --diff or --commits ends."),
        click.option("--tag-pattern", metavar="GLOB", help="The tags that --commits takes for releases."),
        _many("--include", "GLOB", "Narrow a diff or --commits to these paths."),
        _many("--exclude", "GLOB", "Leave paths out of a diff or of --each."),
    ],
    "Many questions in one run": [
        _many("--each", "GLOB", "Ask once for each file, with {{ input }} and {{ path }}."),
        _switch("--each-file", "Ask once for each file of the diff."),
        _switch("--no-ignore", "Let --each take files that git ignores."),
        click.option(
            "--split",
            type=click.Choice(MODES),
            help="Ask once for each paragraph, message or row of a file. [default: the prompt's, else none]",
        ),
        _switch("--pack", "Put the missed items into as few calls as possible."),
        click.option("--pack-size", type=options.SIZE, help="The most text in one packed call. [default: 100KB]"),
    ],
    "The model": [
        click.option(
            "--model",
            metavar="ROUTE",
            help="provider/model, or a route of config.toml. With A,B, B takes over when A is used up or down.",
        ),
        options.model_version,
        _many("--param", "K=JSON", "Set a request parameter."),
        click.option(
            "--structured-output",
            type=click.Choice(STRUCTURED_OUTPUT_MODES),
            help="How the provider is told of a JSON contract. [default: schema]",
        ),
    ],
    "Limits": [
        options.max_calls,
        options.rpm,
        _number("--jobs", 1, "Calls at a time. [default: 4]"),
        click.option(
            "--timeout", type=options.TIMEOUT, help="The deadline for one call, with its retries. [default: 5m]"
        ),
        _number("--retries", 0, "Retries of a request that may succeed later. [default: 2]"),
        _number("--repairs", 0, "Times to ask again after a reply breaks the contract. [default: 1]"),
    ],
    "The cache": [
        _switch("--explain-key", "Show the key and whether it would hit. Calls and writes nothing."),
        options.max_age,
        _many("--volatile", "K=V", "Set a variable that stays out of the key."),
        options.volatile_pattern,
        _switch("--refresh", "Call the model, and replace the entry."),
        _switch("--refresh-untranslated", "The same, only for text that came back untranslated."),
        _switch("--no-cache", "Call the model, and neither read nor write an entry."),
        options.offline,
        options.cache_dir,
        options.remote,
        options.trust_committed,
    ],
    "Output": [
        click.option("--json", "as_json", is_flag=True, help="Print hit, key, reason, detail and response as JSON."),
        click.option("--field", metavar="NAME", help="Print only this field of the reply."),
        click.option("--output", type=FILE, metavar="FILE", help="Write to a file, not to stdout."),
        click.option("--output-dir", type=FOLDER, metavar="DIR", help="Write a file for each item."),
        _switch("--quiet", "Print no status, only warnings and errors."),
    ],
    "Reports for a merge request": [
        _switch("--comment", "Keep that Markdown in a note on the merge request. Needs GITLAB_TOKEN."),
        click.option("--markdown", type=FILE, metavar="FILE", help="Also write Markdown that is safe to post."),
        click.option("--codequality", type=FILE, metavar="FILE", help="Also write GitLab's Code Quality report."),
        click.option(
            "--sarif", type=FILE, metavar="FILE", help="Also write SARIF 2.1.0, as for GitHub's code scanning."
        ),
        click.option(
            "--fail-on",
            type=click.Choice(SEVERITIES, case_sensitive=False),
            help="Exit 7 on such a finding or a graver one, or if a file got no answer.",
        ),
    ],
}


def with_flags(function: Callable[..., Any]) -> Callable[..., Any]:
    for flag in reversed([flag for group in _FLAGS.values() for flag in group]):
        function = flag(function)
    return click.argument("prompt_file", metavar="[PROMPT]", required=False, type=FILE)(function)


def grouped(rows: Iterable[tuple[str, str]]) -> Iterator[tuple[str, list[tuple[str, str]]]]:
    """The help's row for each flag, in order, under their headings."""
    remaining = iter(rows)
    for heading, flags in _FLAGS.items():
        yield heading, list(islice(remaining, len(flags)))
    yield "Help", list(remaining)
