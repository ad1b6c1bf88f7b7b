"""The one mechanism that hides text from the model and the key, and puts it back in the reply."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

from modelcache.base import jsontext
from modelcache.base.errors import ContractError, UsageError
from modelcache.base.units import plural
from modelcache.masking import marks
from modelcache.masking.emails import find_emails
from modelcache.masking.labels import Labels
from modelcache.masking.patterns import JOB_LOG, find_matches
from modelcache.masking.secrets import SecretScanner, is_sure
from modelcache.masking.span import Span

SECRET, VOLATILE, EMAIL = "secret", "volatile", "email"
# Where spans overlap, the first of these groups takes them all.
_PRECEDENCE = (SECRET, VOLATILE, EMAIL)
# Two of these are equal in one run and differ in the next, which must not change the numbering.
_NUMBERED_PER_OCCURRENCE = ("duration", "timestamp")

Found = tuple[int, int, str, str]  # start, end, group, kind


class AddedValue(NamedTuple):
    """A masked secret or address on a line that a diff adds."""

    label: str
    kind: str
    is_secret: bool
    is_sure: bool


class Placeholders:
    """The placeholders of one request. `secrets` and `emails` are the prompt file's fields."""

    _numbers_after = 0

    def __init__(
        self,
        scanner: SecretScanner,
        patterns: Sequence[tuple[str, str]] = (),
        secrets: str = "mask",
        emails: str = "mask",
    ) -> None:
        self._scanner, self._patterns, self._secrets, self._emails = scanner, patterns, secrets, emails
        self.labels: Labels | None = None
        self.added_values: list[AddedValue] = []
        self.sends_email = False
        # How many placeholders each (group, kind) has been given.
        self.counts: dict[tuple[str, str], int] = {}
        self._originals: dict[str, str] = {}
        self._given: dict[tuple[str, str], str] = {}
        # Text of the input that looks like a placeholder, and so is never given out as one.
        self._lookalikes: set[str] = set()

    def fork(self) -> Self:
        """A table that goes on from here, so that the items of a fan-out share only what they have in common."""
        fork = type(self)(self._scanner, self._patterns, self._secrets, self._emails)
        fork.sends_email, fork.counts, fork._originals = self.sends_email, self.counts.copy(), self._originals.copy()
        fork._given, fork._lookalikes = self._given.copy(), self._lookalikes.copy()
        return fork

    def mask(self, text: str, source: str, *, is_input: bool = True, known: Sequence[Found] = ()) -> str:
        """Volatile patterns apply to inputs only. `source` names the text in errors. `known` are hidden too."""
        pieces, position = [], 0
        spans = list(_merged([*known, *self._find(text, is_input)]))
        has_lookalikes = marks.may_hold_placeholder(text)
        for start, end, group, kind in [*spans, (len(text), len(text), "", "")]:
            gap = text[position:start]
            pieces.append(marks.pattern().sub(self._keep_lookalike, gap) if has_lookalikes else gap)
            if group:
                pieces.append(self.hide(text[start:end], group, kind, source))
            position = end
        if self.labels and self.labels.text is text:
            self.added_values = [
                AddedValue(label, kind, group == SECRET, group == SECRET and is_sure(kind, text[start:end]))
                for start, end, group, kind in spans
                if group != VOLATILE and (label := self.labels.first_added(start, end))
            ]
        return "".join(pieces)

    def find_rendered(self, text: str) -> list[tuple[str, str]]:
        """Each value to mask, with its group, in a text whose parts were masked before they were put together."""
        return [(text[start:end], group) for start, end, group, _ in self._find_rendered(text)]

    def mask_rendered(self, text: str) -> str:
        pieces, position = [], 0
        for start, end, group, kind in self._find_rendered(text):
            pieces.append(text[position:start] + self.hide(text[start:end], group, kind, "the rendered prompt"))
            position = end
        return "".join([*pieces, text[position:]])

    def hide(self, value: str, group: str, kind: str, source: str) -> str:
        if group == SECRET and self._secrets == "fail":
            raise UsageError(f'{source} holds a secret ({kind}), and the prompt says "secrets": "fail"; remove it')
        if (group, value) in self._given and kind not in _NUMBERED_PER_OCCURRENCE:
            return self._given[group, value]
        self.counts[group, kind] = self.counts.get((group, kind), 0) + 1
        number = self._numbers_after + self.counts[group, kind]
        while self._is_taken(name := _name(group, kind, number)):
            number = max(number + 1, len(self._originals) + len(self._lookalikes))
        self._originals[name.lower()] = value
        self._given[group, value] = name
        return name

    def hide_variable(self, name: str, value: str) -> str:
        """The placeholder of a volatile variable. It is named after the variable, whatever its value."""
        printable = self.restore(self.mask(value, f"the variable {name}", is_input=False))
        placeholder = f"{marks.VOLATILE_START}{name}]"
        if not name.isascii() or self._is_taken(placeholder):
            self._given.pop((VOLATILE, printable), None)
            return self.hide(printable, VOLATILE, "variable", name)
        self._originals[placeholder.lower()] = printable
        self.counts[VOLATILE, name] = 1
        return placeholder

    def restore(self, value: Any, *, secrets: bool = True) -> Any:
        """The value as the user gets it. With `secrets` false, none is put back whatever the prompt says."""
        if not self._originals and not self.labels:
            return value
        keeps_secrets = not secrets or self._secrets != "restore"

        def original(match: re.Match[str]) -> str:
            name = match[0].lower()
            if self.labels and match[1]:
                return self.labels.place(match)
            if keeps_secrets and name.startswith(marks.SECRET_START):
                return match[0]
            return self._originals.get(name, match[0])

        def restore_text(text: str) -> str:
            if not self.labels and not marks.may_hold_placeholder(text):
                return text
            return marks.pattern(self.labels.prefix if self.labels else "").sub(original, text)

        try:
            return jsontext.map_strings(value, restore_text)
        except ValueError:
            raise ContractError("two of its keys stand for the same line or text; join their values") from None

    @property
    def is_empty(self) -> bool:
        """Whether the text has no placeholder: neither one of these, nor one that it came with."""
        return not (self._originals or self._lookalikes)

    @property
    def found_nothing(self) -> bool:
        """Whether no text that was masked has had a secret, an address, or what looks like a placeholder."""
        return not (
            self.sends_email or self._lookalikes or (self._given and any(g != VOLATILE for g, _ in self._given))
        )

    @property
    def has_marks(self) -> bool:
        """Whether a bracketed placeholder was given out. A stand-in address needs no explaining to the model."""
        return bool(self.counts) and any(group != EMAIL for group, _ in self.counts)

    def secret_warning(self, item: str = "") -> str:
        """Empty if no secret was masked."""
        if not (kinds := {kind: count for (group, kind), count in self.counts.items() if group == SECRET}):
            return ""
        return f"masked {plural(sum(kinds.values()), 'secret')}{item and f' in {item}'} ({', '.join(kinds)})"

    def holds_secret(self, text: str) -> bool:
        return any(name.startswith(marks.SECRET_START) and name in self._originals for name in marks.marks_in([text]))

    def _find(self, text: str, is_input: bool) -> list[Found]:
        found = [(start, end, SECRET, kind) for start, end, kind in self._scanner.find(text)]
        emails = find_emails(text)
        if self._emails == "mask":
            found += [(start, end, EMAIL, kind) for start, end, kind in emails]
        elif emails:
            self.sends_email = True
        if is_input and self._patterns:
            labels = self.labels if self.labels and self.labels.text is text else None
            for start, end, kind in find_volatile(text, self._patterns):
                if not (labels and labels.covers(start)):
                    found.append((start, end, VOLATILE, kind))
        return found

    def _find_rendered(self, text: str) -> list[Found]:
        found = _merged(self._find(text, is_input=False))
        return [span for span in found if not marks.may_hold_placeholder(text[span[0] : span[1]])]

    def _is_taken(self, name: str) -> bool:
        return name.lower() in self._originals or name.lower() in self._lookalikes

    def _keep_lookalike(self, match: re.Match[str]) -> str:
        if match[0].lower() in self._originals:
            return self.hide(match[0], VOLATILE, "text", "")
        self._lookalikes.add(match[0].lower())
        return match[0]


def _name(group: str, kind: str, number: int) -> str:
    return f"{marks.EMAIL_START}{number}" if group == EMAIL else f"[{group}:{kind}#{number}]"


def find_volatile(text: str, patterns: Sequence[tuple[str, str]]) -> Iterator[Span]:
    for name, source in patterns:
        if source == JOB_LOG:
            from modelcache.masking.log_patterns import find_in_job_log

            yield from find_in_job_log(text)
        else:
            yield from find_matches(text, [(name, source)])


def _merged(spans: list[Found]) -> Iterator[Found]:
    """Overlapping spans become one, so that no part of a secret is left showing."""
    current: Found | None = None
    for span in sorted(spans, key=lambda span: (span[0], -span[1])):
        if current and span[0] < current[1]:
            winner = min(current, span, key=lambda each: _PRECEDENCE.index(each[2]))
            current = current[0], max(current[1], span[1]), winner[2], winner[3]
            continue
        if current:
            yield current
        current = span
    if current:
        yield current
