"""The placeholders of a conversation, in which a client sends earlier replies back with the values in them."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import islice
from typing import NamedTuple, Self

from modelcache.base import jsontext
from modelcache.masking import marks
from modelcache.masking.placeholders import EMAIL, SECRET, Found, Placeholders
from modelcache.masking.secrets import is_secret_variable
from modelcache.masking.span import occurrences, occurrences_of_any

# Each costs a pass over every turn of the model's.
_MAX_ECHOED = 1000
# A shorter value is in the model's text for other reasons.
_SHORTEST_ECHO = 4
_LONGEST_NAMED_VALUE = 500


class Hidden(NamedTuple):
    group: str
    kind: str
    value: str


class Conversation(Placeholders):
    """Mask the turns in their order. A turn's placeholders then never depend on a later turn."""

    def fork(self) -> Self:
        fork = super().fork()
        fork._numbers_after = self._numbers_after
        return fork

    def number_after(self, number: int) -> None:
        """For a conversation whose earlier placeholders are unknown, and must not be given out again."""
        self._numbers_after = number

    def mask_turn(self, text: str, *, name: str = "", is_echo: bool = False) -> str:
        """`name` is the text's field in a tool's data. An echo is what the model said, with the values put back."""
        known = [*self._echoed(text)] if is_echo else []
        if name and len(text) <= _LONGEST_NAMED_VALUE:
            known += self._given_away_by(name, text)
        if "#" in text:
            self._lookalikes.update(trace for trace in marks.traces_in(text) if "#" in trace)
        return self.mask(text, "the request", known=known)

    def strays(self, masked: Iterable[str]) -> list[str]:
        """A distinctive secret that its place gave away in one turn is just as secret where it stands alone."""
        spellings = {jsontext.dumps(value)[1:-1]: value for group, value in self._given if group == SECRET}
        spellings |= {value: value for value in spellings.values()}
        text = "\0".join(masked) if spellings else ""
        showing = {spellings[spelling] for _, spelling in occurrences_of_any(text, spellings)}
        return sorted((value for value in showing if is_secret_variable("PASSWORD", value)), key=len, reverse=True)

    def sweep(self, masked: str, strays: list[str]) -> str:
        for value in filter(masked.__contains__, strays):
            masked = marks.replace_outside(masked, value, self._given[SECRET, value])
        return masked

    def put_back(self, text: str, spell: Callable[[str, int], str]) -> str:
        """`spell` is given each value and the position of its placeholder, and may escape the value."""

        def value(match: re.Match[str]) -> str:
            name = match[0].lower()
            if name not in self._originals and name not in self._lookalikes:
                name = f"[{name}]"
            return spell(self._originals[name], match.start()) if name in self._originals else match[0]

        return marks.lenient_pattern().sub(value, text) if marks.traces_in(text) else text

    def restored(self, text: str) -> str:
        return self.put_back(text, lambda value, _: value)

    def unknown_in(self, texts: Iterable[str], *, has_past: bool) -> set[str]:
        """What a reply's texts have for a placeholder, though it was neither given out nor in any turn as it is.

        A model may write `[secret:redacted]`, or count on from a stand-in address to make up another. Neither stands
        for a hidden value, unless the address is from a turn that the request leaves out, which `has_past` says.
        """
        # A reply that is cut off may end inside a good one.
        said = "\0".join(text.removesuffix(self.open_end(text)) for text in texts if marks.traces_in(text))
        said, given = self.put_back(said, lambda *_: "\0").lower(), {name.partition("#")[0] for name in self._originals}
        return {
            trace
            for trace in marks.traces_in(said) - self._lookalikes
            if (has_past if trace.startswith(marks.EMAIL_START) else trace[0] != "[" or trace in given)
            or f"{trace}#" in said
        }

    def open_end(self, text: str) -> str:
        """The end of the text, if the next piece of a stream may make a placeholder of it."""
        starts, longest = self._starts
        ends = (text[at:] for at in range(max(len(text) - longest, 0), len(text)))
        return next((end for end in ends if end.lower() in starts), "")

    @property
    def originals(self) -> dict[str, str]:
        """The values, by their placeholders."""
        return self._originals

    def hidden(self) -> set[Hidden]:
        given = self._given.items()
        return {Hidden(group, name.partition(":")[2].partition("#")[0], value) for (group, value), name in given}

    @cached_property
    def _starts(self) -> tuple[set[str], int]:
        names = {*self._originals, *(name.strip("[]") for name in self._originals)}
        # Without a closing bracket, another digit may follow a whole one.
        starts = {name[:end] for name in names for end in range(1, len(name) + (name[-1] != "]"))}
        return starts, max(map(len, starts), default=0)

    def _echoed(self, text: str) -> Iterator[Found]:
        """Values that were put back, which may now stand where nothing gives them away."""
        for group, value in islice(self._given, _MAX_ECHOED):
            # A whole address is found anyway, and "info" alone is a word.
            if value in text and len(value) >= _SHORTEST_ECHO and not (group == EMAIL and value.isalpha()):
                for start in occurrences(text, value):
                    end = start + len(value)
                    if not (text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()):
                        yield start, end, group, "echo"

    def _given_away_by(self, name: str, text: str) -> Iterator[Found]:
        head, written = f'{{{jsontext.dumps(name)}: "', jsontext.dumps(text)[1:-1]
        for start, end, kind in self._scanner.find(f'{head}{written}"}}'):
            start, end = start - len(head), end - len(head)
            if (start, end) == (0, len(written)):
                yield 0, len(text), SECRET, kind
            elif written == text and 0 <= start < end <= len(text):
                yield start, end, SECRET, kind
