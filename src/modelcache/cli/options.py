"""Option types, and the options that several commands share."""

from collections.abc import Callable
from typing import Any

import click

from modelcache.base.errors import UsageError
from modelcache.base.readers import parse_timeout
from modelcache.base.units import parse_duration, parse_size

# The Python API's names whose flag is not just that name with hyphens.
_FLAGS = {
    "template": "--prompt TEXT",
    "the template": "--prompt",
    "run again": "run again",
    "run_many": "--each or --each-file",
    "variables.input": "--input FILE or pipe it in",
    "variables.diff": "--diff",
    "variables.commits": "--commits",
    "variables.path": "--each",
}


def flag_for(name: str) -> str:
    group, _, variable = name.partition(".")
    return _FLAGS.get(name) or (f"--var {variable}=VALUE" if variable else "--" + group.replace("_", "-"))


class Parsed(click.ParamType):  # type: ignore[type-arg]
    """A value that one of our parsers reads, so that a flag and a file report a bad one in the same words."""

    def __init__(self, name: str, parse: Callable[[Any, str], Any]) -> None:
        self.name, self._parse = name, parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return self._parse(value, param.opts[0] if param else self.name)


def _parse_rate(value: str, source: str) -> float:
    if not (value.replace(".", "", 1).isdecimal() and float(value) >= 0.001):
        raise UsageError(f"{source}: {value!r} is not a number of requests a minute, such as 30")
    return float(value)


AGE = Parsed("age", parse_duration)
SIZE = Parsed("size", parse_size)
TIMEOUT = Parsed("duration", parse_timeout)
# These only complete in a shell: opening the file gives the clearer message.
FILE = click.Path(readable=False, allow_dash=True)
FOLDER = click.Path(readable=False)

cache_dir = click.option(
    "--cache-dir", type=FOLDER, metavar="DIR", help="The cache folder. [default: .model-cache in the git root]"
)
remote = click.option(
    "--remote",
    metavar="URL",
    help="A git repository or bucket behind the folder, or none. [default: MODELCACHE_REMOTE]",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
max_age = click.option(
    "--max-age", type=AGE, help="The oldest answer to reuse: 90s, 30m, 24h, 7d, 0 or never. [default: 24h]"
)
offline = click.option("--offline", is_flag=True, help="Never call a model: a miss exits 5.")
model_version = click.option(
    "--model-version", metavar="LABEL", help="Your own version label, in place of the one in replies."
)
rpm = click.option("--rpm", type=Parsed("number", _parse_rate), metavar="N", help="The most requests a minute.")
max_calls = click.option(
    "--max-calls", type=click.IntRange(0), metavar="N", help="The most requests, retries included; then exit 5."
)
trust_committed = click.option("--trust-committed", is_flag=True, help="In CI, use entries that git tracks.")
volatile_pattern = click.option(
    "--volatile-pattern",
    multiple=True,
    metavar="NAME[=REGEX]",
    help="Keep such text out of the key: date, paths, timestamp, uuid, sha, duration, or your own.",
)
