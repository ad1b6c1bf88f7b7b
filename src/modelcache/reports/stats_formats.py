"""Stats for people, and for GitLab's metrics report."""

from collections.abc import Callable, Mapping, Sequence
from urllib.parse import quote

from modelcache.base.units import format_dollars, format_duration, plural
from modelcache.cache.outcome import REASONS
from modelcache.reports.costs import Cost
from modelcache.reports.markdown import code
from modelcache.reports.stats import Counts, Stats, ranked

FULL, EMPTY = "█", "░"
_BAR_WIDTH = 10
_MAX_DAYS, _MAX_NAMES, _MAX_UNPRICED = 14, 20, 5
_COLUMNS = ("Hit rate", "Hits", "Misses", "Uncached", "Tokens saved", "Time saved", "Saved", "Spent")
_MODEL_COLUMNS = ("Calls", "Input", "Cached input", "Cache writes", "Output", "Spent", "Hits", "Saved")

Rows = list[Sequence[str]]
# Sets off a name that users chose.
Quote = Callable[[str], str]


def percent(rate: float | None) -> str:
    """Only all and none are shown as 100% and 0%."""
    if rate is None:
        return "-"
    return f"{min(max(rate, 0.01), 0.99) if 0 < rate < 1 else rate:.0%}"


def totals(stats: Stats, name: Quote = str) -> Rows:
    total = stats.total
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in ranked(total.reasons))
    rows: Rows = [
        ("Hit rate", _gauge(total.hit_rate).strip()),
        ("Hits", f"{total.hits:,}"),
        ("Misses", f"{total.misses:,}" + (f" ({reasons})" if reasons else "")),
        ("Uncached calls", f"{total.uncached:,}"),
        ("Rejected replies", f"{total.rejected:,}"),
    ]
    if total.failed or total.unanswered:
        rows.append(("No answer", f"{total.failed:,} failed, {total.unanswered:,} held back, offline or by a limit"))
    rows.append(("Saved", _cost(total.saved)))
    rows.append(("Spent", _cost(total.spent)))
    rows += (("" if position else "Left out", what) for position, what in enumerate(_left_out(total, name)))
    if cause := stats.top_cause():
        times = plural(cause["misses"], "time")
        rows.append(("Most misses", f"{name(cause['part'])} changed in {name(cause['prompt'] or '-')} ({times})"))
    return rows


def breakdowns(stats: Stats, name: Quote = str) -> list[Rows]:
    """Tables by model, project, prompt and day, each with its heading. One without any name is left out."""
    models = [_model_row(name(route or "-"), counts) for route, counts in stats.by_model.items()]
    projects, prompts, days = (
        [_row(name(title or "-"), counts) for title, counts in groups.items()]
        for groups in (stats.by_project, stats.by_prompt, stats.by_day)
    )
    tables: list[Rows] = [
        [(_heading("Model", "busiest", _MAX_NAMES, len(models)), *_MODEL_COLUMNS), *models[:_MAX_NAMES]],
        [(_heading("Project", "busiest", _MAX_NAMES, len(projects)), *_COLUMNS), *projects[:_MAX_NAMES]],
        [(_heading("Prompt", "busiest", _MAX_NAMES, len(prompts)), *_COLUMNS), *prompts[:_MAX_NAMES]],
        [(_heading("Day", "last", _MAX_DAYS, len(days)), *_COLUMNS), *days[-_MAX_DAYS:]],
    ]
    shown = any(stats.by_model), any(stats.by_project), bool(prompts), bool(days)
    return [table for table, is_shown in zip(tables, shown, strict=True) if is_shown]


def as_markdown(stats: Stats) -> str:
    tables = [[("modelcache", ""), *totals(stats, code)], *breakdowns(stats, code)]
    return "\n".join(_markdown_table(rows) for rows in tables)


def as_openmetrics(stats: Stats) -> str:
    """Gauges, not counters: the journal forgets its oldest runs, and --job starts again from nothing."""
    total = stats.total
    reasons = {reason: total.reasons[reason] for reason in REASONS if reason != "uncacheable"}
    families: dict[str, Mapping[str, float]] = {
        "hits": {"": total.hits},
        "misses": {"": total.misses},
        "hit_rate": {} if total.hit_rate is None else {"": round(total.hit_rate, 4)},
        "misses_by_reason": _labelled("reason", reasons),
        "uncached": {"": total.uncached},
        "unanswered": {"": total.unanswered},
        "failed": {"": total.failed},
        "rejected": {"": total.rejected},
        "hits_by_prompt": _labelled("prompt", {name: counts.hits for name, counts in stats.by_prompt.items()}),
        "misses_by_prompt": _labelled("prompt", {name: counts.misses for name, counts in stats.by_prompt.items()}),
    }
    for side, cost in total.costs_as_data().items():
        families |= {f"{side}_{name}": {"": cost[name]} for name in ("calls", "tokens", "seconds", "unpriced_tokens")}
        families[f"{side}_dollars"] = {} if cost["cost"] is None else {"": cost["cost"]}
    lines = []
    for family, samples in families.items():
        lines.append(f"# TYPE modelcache_{family} gauge")
        lines += (f"modelcache_{family}{labels} {value}" for labels, value in samples.items())
    return "\n".join([*lines, "# EOF\n"])


def _labelled(label: str, values: Mapping[str, int]) -> dict[str, float]:
    # GitLab cuts a line at # and splits it as a shell would, so OpenMetrics' own escapes are not enough.
    return {f'{{{label}="{quote(name, "/:", errors="backslashreplace")}"}}': n for name, n in sorted(values.items())}


def _row(title: str, counts: Counts) -> Sequence[str]:
    numbers = (f"{number:,}" for number in (counts.hits, counts.misses, counts.uncached, counts.saved.tokens))
    money = _money(counts.saved), _money(counts.spent)
    return title, _gauge(counts.hit_rate), *numbers, format_duration(counts.saved.seconds), *money


def _model_row(title: str, counts: Counts) -> Sequence[str]:
    spent = counts.spent
    tokens = spent.input_tokens, spent.cached_tokens, spent.cache_write_tokens, spent.output_tokens
    shown = (f"{count:,}" if spent.input_tokens or not spent.tokens else "-" for count in tokens)
    return title, f"{spent.calls:,.0f}", *shown, _money(spent), f"{counts.hits:,}", _money(counts.saved)


def _gauge(rate: float | None) -> str:
    bar = "" if rate is None else (FULL * round(rate * _BAR_WIDTH)).ljust(_BAR_WIDTH, EMPTY)
    return f"{bar:{_BAR_WIDTH}} {percent(rate):>4}"


def _cost(cost: Cost) -> str:
    calls = plural(round(cost.calls), "call") if cost.calls >= 1 else f"{cost.calls:.2g} calls"
    money = "cost unknown" if cost.dollars is None else _money(cost)
    return f"{calls}, {plural(cost.tokens, 'token')}, {format_duration(cost.seconds)} of model time, {money}"


def _money(cost: Cost) -> str:
    if cost.dollars is None:
        return "unknown"
    return format_dollars(cost.dollars) + ("" if cost.is_complete else " + unknown")


def _left_out(total: Counts, name: Quote) -> list[str]:
    """What the sums of money lack."""
    saved, spent = total.saved.unpriced, total.spent.unpriced
    unpriced = sorted(saved + spent, key=lambda each: (-saved[each] - spent[each], each))
    lines = [
        f"{saved[route, why]:,} saved and {spent[route, why]:,} spent tokens"
        + (f" of {name(route)}, whose route has no price: {why}" if route else f": {why}")
        for route, why in unpriced[:_MAX_UNPRICED]
    ]
    if len(unpriced) > _MAX_UNPRICED:
        lines.append(f"the tokens of {plural(len(unpriced) - _MAX_UNPRICED, 'more model')} without a price")
    if total.saved.unmeasured:
        lines.append(f"{plural(total.saved.unmeasured, 'hit')} whose first cost is not known")
    if total.spent.unmeasured:
        lines.append(f"{plural(total.spent.unmeasured, 'reply', 'replies')} for which the server counted no tokens")
    return lines


def _heading(title: str, which: str, shown: int, count: int) -> str:
    return title if count <= shown else f"{title} ({which} {shown} of {count:,})"


def _markdown_table(rows: Rows) -> str:
    # A bar ends a cell even inside code, and renderers disagree about one that follows a backslash.
    lines = [" | ".join(cell.replace("|", "¦") for cell in row) for row in (rows[0], ["---"] * len(rows[0]), *rows[1:])]
    return "".join(f"| {line} |\n" for line in lines)
