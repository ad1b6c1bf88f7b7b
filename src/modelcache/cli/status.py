"""What `run` says on stderr: hit or miss and why, what was masked, and what failed."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

from modelcache.base.errors import gravest
from modelcache.base.units import plural, some_of
from modelcache.cache.outcome import VARIABLE, Outcome, hits_and_misses
from modelcache.cli import console
from modelcache.cli.run_flags import RunFlags
from modelcache.masking.patterns import BUILTIN_PATTERNS, find_matches
from modelcache.run.answer import Answer
from modelcache.run.runner import exposures, secret_warnings

_MAX_LISTED = 20
_CI_PREFIXES = ("CI_", "GITLAB_", "GITHUB_", "BUILD_", "RUNNER_")
_DATE_OR_EPOCH = r"\d{4}-\d\d-\d\d|1\d{9}(?:\d{3}|\.\d+)?|20\d{6}[T_-]?\d{4,6}Z?|\w{3},? .*\d\d:\d\d:\d\d.*"


class Unwritten:
    """The outputs that this run has yet to write. A later step could take what they hold for its answer."""

    def __init__(self, flags: RunFlags) -> None:
        named = () if flags.explain_key else (flags.output, flags.output_dir)
        self.paths = {path for path in named if path and path != "-"}

    def report(self) -> None:
        if old := sorted(path for path in self.paths if os.path.isfile(path) or os.path.isdir(path)):
            state = "was left as it was, and does" if len(old) == 1 else "were left as they were, and do"
            console.error(f"{some_of(old)} {state} not hold this run's answer")


def verdict(outcome: Outcome) -> str:
    return f"{'hit' if outcome.hit else 'miss'}: {outcome.detail}" + (outcome.route and f"; from {outcome.route}")


def with_advice(answer: Answer, variables: Mapping[str, str], env: Mapping[str, str]) -> Answer:
    """Suggest declaring variables volatile, when nothing else changed and each looks as if it changes every run."""
    miss = answer.outcome.miss
    if not (miss and miss.changed and answer.question):
        return answer
    names = [name.removeprefix(VARIABLE) if name.startswith(VARIABLE) else "" for name in miss.changed]
    hints = [name not in answer.question.exposed and _why_volatile(variables.get(name, ""), env) for name in names]
    if not all(hints):
        return answer
    evidence = ", ".join(f"{name} {hint}" for name, hint in zip(names, hints, strict=True))
    advice = f"{evidence}: unless the question is about it, declare it volatile with --volatile {names[0]}=..."
    return answer._replace(outcome=answer.outcome._replace(miss=miss._replace(detail=f"{miss.detail}; {advice}")))


def exposure(answers: Sequence[Answer]) -> str:
    return "".join(f"; {each}" for each in exposures(answers))


def exit_code(answers: Sequence[Answer]) -> int:
    return gravest(outcome.error.exit_code for _, outcome in answers if outcome.error)


def report(answers: Sequence[Answer], calls: int, say: Callable[[str], None]) -> None:
    for warning in secret_warnings(answers):
        console.warn(warning)
    outcomes = [answer.outcome for answer in answers]
    if not outcomes:
        say("nothing to ask")
    elif outcomes[0].item:
        _report_items(outcomes, say)
        say(totals("item", outcomes, sum(bool(outcome.error) for outcome in outcomes), calls) + exposure(answers))
    elif error := outcomes[0].error:
        console.error(f"{error} ({verdict(outcomes[0])})" if outcomes[0].key else str(error))
    else:
        say(f"{verdict(outcomes[0])}{exposure(answers)} (key {outcomes[0].key[:12]})")


def _report_items(outcomes: Sequence[Outcome], say: Callable[[str], None]) -> None:
    misses = [outcome for outcome in outcomes if outcome.miss and not outcome.error]
    for outcome in misses[:_MAX_LISTED]:
        say(f"{outcome.item}: {verdict(outcome)}")
    if len(misses) > _MAX_LISTED:
        say(f"and {plural(len(misses) - _MAX_LISTED, 'more miss', 'more misses')}; --json lists every item")
    failures: dict[str, list[str]] = {}
    for outcome in outcomes:
        if outcome.error:
            failures.setdefault(str(outcome.error), []).append(outcome.item)
    for message, items in failures.items():
        console.error(f"{some_of(items)}: {message}")


def totals(noun: str, outcomes: Sequence[Outcome], failed: int, calls: int) -> str:
    counts = hits_and_misses(outcomes) + f", {failed:,} unanswered" * bool(failed)
    return f"{plural(len(outcomes), noun)}: {counts}; {plural(calls, 'call')}{by_route(outcomes)}"


def by_route(outcomes: Iterable[Outcome]) -> str:
    """As in `; 4 from free, 2 from paid`, where several routes were listed."""
    counts = Counter(outcome.route for outcome in outcomes if outcome.route)
    return "; " * bool(counts) + ", ".join(f"{count:,} from {route}" for route, count in counts.items())


def _why_volatile(value: str, env: Mapping[str, str]) -> str:
    if not 0 < len(value) < 500:
        return ""
    if name := next((name for name in sorted(env) if name.startswith(_CI_PREFIXES) and env[name] == value), None):
        return f"equals ${name}"
    spans = find_matches(value, [("timestamp", BUILTIN_PATTERNS["timestamp"]), ("timestamp", _DATE_OR_EPOCH)])
    return "looks like a timestamp" if any(end - start == len(value.strip()) for start, end, _ in spans) else ""
