"""Finds secrets in text: by their shape, by where they stand, by how random they look, and by the job's variables."""

from collections.abc import Iterable, Iterator, Mapping

from modelcache.masking.private_keys import find_private_keys
from modelcache.masking.secrets.named import find_named
from modelcache.masking.secrets.places import find_placed, find_secret_data
from modelcache.masking.secrets.randomness import looks_generated
from modelcache.masking.secrets.runs import is_mixed, long_runs, short_runs
from modelcache.masking.secrets.shapes import find_tokens
from modelcache.masking.secrets.variables import is_secret_variable, spellings_of, suspect_variables
from modelcache.masking.span import POSSIBLE, Span, occurrences, occurrences_of_any

__all__ = ["SecretScanner", "is_secret_variable", "is_sure"]

_KINDS_BY_PLACE = ("password", "secret", "token", "key")


class SecretScanner:
    """Finds secrets, among them the values of the secret-named variables in `env`."""

    def __init__(self, env: Mapping[str, str]) -> None:
        # Judging a value costs more than looking for it, so that waits until one is seen.
        self._suspects = [(form, name, value) for name, value in suspect_variables(env) for form in spellings_of(value)]

    def find(self, text: str) -> list[Span]:
        """The secrets' spans, in no order. They may overlap."""
        ascii_text = text.encode("ascii", "replace")  # One byte a character, so positions hold.
        lowered, runs = ascii_text.lower().decode(), long_runs(text, ascii_text)
        spans = [*find_private_keys(text), *find_tokens(text, runs)] if runs or "KEY" in text else []
        spans += [*find_placed(text, lowered), *find_named(text, lowered), *find_secret_data(text)]
        if spans:
            spans += _find_repeats(text, spans)
        spans += self.find_variables(text)
        runs += short_runs(text, ascii_text)
        if any(is_mixed(run) or run.startswith("//") for _, run in runs):
            from modelcache.masking.secrets.unnamed import find_unnamed  # Many texts have nothing for it.

            unnamed = _outside(spans, find_unnamed(text, runs), len(text))
            spans += [*unnamed, *_find_repeats(text, unnamed)]
        # The first kind stands, so a token is named alike whether or not the job has it in a variable.
        return list({span[:2]: span for span in reversed(spans)}.values()) if spans else spans

    def find_variables(self, text: str) -> list[Span]:
        """Those that depend on the job, and not on the text alone."""
        spans = []
        for form, name, value in self._suspects:
            if form in text and is_secret_variable(name, value):
                spans += [(at, at + len(form), "variable") for at in occurrences(text, form)]
        return spans


def is_sure(kind: str, value: str) -> bool:
    """Whether a masked value is surely a secret, and not only possibly one."""
    return looks_generated(value) if kind in _KINDS_BY_PLACE else kind != POSSIBLE


def _outside(known: list[Span], others: Iterable[Span], length: int) -> list[Span]:
    """Those of `others` that touch none of the spans that are known for better reasons."""
    covered = bytearray(length if known else 0)
    for start, end, _ in known:
        covered[start:end] = b"x" * (end - start)
    return [span for span in others if not any(covered[span[0] : span[1]])]


def _find_repeats(text: str, found: list[Span]) -> Iterator[Span]:
    """A distinctive value that its place gave away is just as secret where it stands alone."""
    values = {text[start:end]: kind for start, end, kind in found if kind in _KINDS_BY_PLACE}
    kinds = {value: kind for value, kind in values.items() if _is_distinctive(value, kind)}
    return ((at, at + len(value), kinds[value]) for at, value in occurrences_of_any(text, kinds))


def _is_distinctive(value: str, kind: str) -> bool:
    is_word = value.isalpha() and value.islower() and len(value) < 12  # A product's name can look generated.
    return not is_word and is_secret_variable("PASSWORD", value) and (kind == "password" or looks_generated(value))
