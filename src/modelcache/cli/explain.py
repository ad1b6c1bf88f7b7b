"""--explain-key: the dry run."""

from collections.abc import Mapping, Sequence

from modelcache.base.units import format_size, plural
from modelcache.cache.outcome import VARIABLE, Outcome, part_title
from modelcache.cli import console
from modelcache.cli.output import envelope
from modelcache.cli.status import exit_code, exposure, verdict
from modelcache.masking.placeholders import EMAIL, VOLATILE
from modelcache.run.answer import Answer
from modelcache.run.estimate import Estimate
from modelcache.run.question import Question
from modelcache.run.runner import Run

_PREVIEW = 56


def explain(run: Run, answers: Sequence[Answer], unused: Sequence[str], as_json: bool) -> int:
    """Print the dry run, and return its exit code. `unused` names the variables that the template ignores."""
    estimate = Estimate(run.context)
    if answers and not answers[0].outcome.item and (error := answers[0].outcome.error):
        raise error
    for each in run.all_runs:
        estimate.add(each)
    would_call = sum(answer.outcome.needs_call for answer in answers)
    headline = headline_of(would_call, len(answers), estimate)
    if as_json:
        for answer in answers:
            canonical = run.canonical_text(answer)
            console.print_json({**envelope(answer, None), "canonical": canonical})
    elif len(answers) == 1 and not answers[0].outcome.item and (question := answers[0].question):
        console.print_text(_in_full(answers[0], question, run.backend.explain(question, answers[0].outcome)[1], unused))
    else:
        rows = [listing(outcome.item, outcome) for _, outcome in answers if not outcome.hit]
        console.print_text(f"{headline}{exposure(answers)}\n{console.table(rows, '  ')}")
    if as_json and (not answers or answers[0].outcome.item):
        console.status(headline)
    if estimate.calls:
        console.status(str(estimate))
    return exit_code(answers)


def headline_of(would_call: int, total: int, estimate: Estimate) -> str:
    calls = f", in {plural(estimate.calls, 'call')}" if estimate.calls != would_call else ""
    return f"{would_call:,} of {total:,} would call{calls}"


def listing(name: str, outcome: Outcome) -> tuple[str, str, str]:
    return name, outcome.key[:12], f"error: {outcome.error}" if outcome.error else verdict(outcome)


def _in_full(answer: Answer, question: Question, parts: Mapping[str, str], unused: Sequence[str]) -> str:
    outcome = answer.outcome
    texts = {"system": question.full_system, "prompt": question.text}
    texts.update({VARIABLE + name: value for name, value in question.variables.items()})
    rows = [
        (part_title(name), _preview(texts[name]) if name in texts else value)
        for name, value in parts.items()
        if not texts.get(name, "").startswith(f"[{VOLATILE}:") or name in ("system", "prompt")
    ]
    left_out = [
        ("e-mail addresses" if group == EMAIL else f"{group} {kind}", plural(count, "placeholder"))
        for (group, kind), count in question.placeholders.counts.items()
    ]
    if question.placeholders.labels:
        left_out.append(("diff line numbers", "replaced by labels"))
    left_out += [(f"variable {name}", "the template does not use it") for name in unused]
    left_out.append(("always", "API keys, folders, timeouts, max-age, CI variables"))
    lines = console.table([*rows, *left_out], "  ").splitlines(keepends=True)
    return (
        f"key  {outcome.key}\n{verdict(outcome)}{exposure([answer])}\n"
        f"A run would {'not call' if outcome.hit else 'call'} the model.\n"
        f"\nIn the key\n{''.join(lines[: len(rows)])}\nLeft out\n{''.join(lines[len(rows) :])}"
    )


def _preview(text: str) -> str:
    start = " ".join(text[: 4 * _PREVIEW].split())
    shown = start if len(text) <= _PREVIEW else f"{start[:_PREVIEW]}..."
    return f'{format_size(len(text.encode()))}  "{shown}"' if text else "none"
