"""`modelcache stats`."""

import os
import time

import click

from modelcache.base.ci import project_and_job
from modelcache.base.errors import ModelcacheError, UsageError
from modelcache.base.settings import Settings
from modelcache.base.units import plural
from modelcache.cli import console, options
from modelcache.cli.upkeep import Kept, with_cache
from modelcache.reports import stats_formats
from modelcache.reports.stats import Counts, Stats, ranked
from modelcache.upstream.prices import Prices

FORMATS = ("text", "json", "markdown", "openmetrics")


@click.command("stats")
@click.option("--job", "this_job", is_flag=True, help="Count only the current CI job.")
@click.option("--since", type=options.AGE, help="Count only this much of the past: 7d.")
@click.option("--format", "style", type=click.Choice(FORMATS), default="text", help="How to print. [default: text]")
@click.option("--json", "style", flag_value="json", help="The same as --format json.")
@click.option("--min-hit-rate", type=float, metavar="RATE", help="Exit 1 if the hit rate is below this: 0.5.")
@with_cache
def command(cache: Kept, this_job: bool, since: float | None, style: str, min_hit_rate: float | None) -> None:
    """Show hits, misses and what was saved and spent.

    \b
    Examples:
      modelcache stats
      modelcache stats --since 30d
      modelcache stats --job --min-hit-rate 0.5
      modelcache stats --job --format openmetrics > metrics.txt
    """
    if min_hit_rate is not None and not 0 <= min_hit_rate <= 1:
        raise UsageError(f"--min-hit-rate: {min_hit_rate:g} is not between 0 and 1; write 0.5 for 50%")
    settings = Settings(os.environ)
    job = project_and_job(settings.job)[1] if this_job else None
    if job == "":
        raise UsageError("--job needs a CI job, and neither CI_JOB_ID nor GITHUB_RUN_ID is set; leave it out")
    rows = list(cache.ledger.tallies())
    if since is not None:
        start = time.time() - since
        rows = [row for row in rows if row.at >= start]
    chosen = rows if job is None else [row for row in rows if project_and_job(row.job)[1] == job]
    stats, period = Stats(chosen, Prices(settings.get("routes"))), "" if since is None else " in that time"
    _print(stats, style)
    if min_hit_rate and not rows:
        # A cache that is never restored, or cannot be written, looks just like this.
        raise ModelcacheError(
            f"{cache.store.location} has counted no request{period}, so --min-hit-rate is not met; check the path"
        )
    if not stats.total.requests:
        console.status(f"{cache.store.location} has counted no request{' of this job' if this_job else ''}{period}")
    elif min_hit_rate:
        _check_rate(stats.total, min_hit_rate)


def _print(stats: Stats, style: str) -> None:
    if style == "json":
        console.print_json(stats.as_data())
    elif style == "markdown":
        console.print_text(stats_formats.as_markdown(stats))
    elif style == "openmetrics":
        console.print_text(stats_formats.as_openmetrics(stats))
    else:
        tables = [stats_formats.totals(stats), *stats_formats.breakdowns(stats)]
        console.print_chart("\n".join(map(console.table, tables)), stats_formats.FULL)


def _check_rate(total: Counts, minimum: float) -> None:
    if total.hit_rate is None:
        raise ModelcacheError("no request could be cached, so --min-hit-rate is not met; each run's status says why")
    if total.hit_rate < minimum:
        counts = f"{plural(total.hits, 'hit')}, {plural(total.misses, 'miss', 'misses')}"
        raise ModelcacheError(
            f"the hit rate of {total.hit_rate:.3g} ({counts}) is below --min-hit-rate {minimum:g}; "
            f"the most common reason is {ranked(total.reasons)[0][0]}"
        )
