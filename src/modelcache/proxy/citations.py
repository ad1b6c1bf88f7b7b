"""A citation gives its place in a text as a count. The provider counts the masked text, and the client the real one."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from modelcache.base.jsontext import Json, dig, list_at, text_at
from modelcache.masking import marks

_POSITIONS = ("start_index", "end_index", "index", "start_char_index", "end_char_index")
_BYTE_POSITIONS = ("startIndex", "endIndex")  # Gemini's.

# A citation, and the masked text in which it counts.
_Cited = Iterator[tuple[Any, str]]


class Citations:
    """Those of one exchange. `body` is the masked request, and `restore` puts the values back into a text."""

    def __init__(self, body: Json, restore: Callable[[str], str]) -> None:
        self._restore = restore
        self._documents = [*_documents(body.get("messages"))]
        # The pieces of each text of the reply so far.
        self._said: defaultdict[str, list[str]] = defaultdict(list)
        self._turns = [*list_at(body, "messages"), *list_at(body, "input")]

    def move_for_client(self, value: Any) -> bool:
        """For a reply, or each event of a stream, while its text is still masked. Says whether it has changed."""
        return self._move(self._in_reply(value), lambda real, position, _size: real(position))

    def move_for_provider(self) -> None:
        """For the earlier replies that the request repeats."""
        cited = (each for turn in self._turns for each in self._in_turn(turn, text_at(turn, "content")))
        self._move(cited, lambda real, position, size: min(bisect_left(range(size + 1), position, key=real), size))

    def _move(self, cited: _Cited, move: Callable[[Callable[[int], int], int, int], int]) -> bool:
        has_moved = False
        for citation, text in cited:
            for name in (*_POSITIONS, *_BYTE_POSITIONS) if marks.traces_in(text) else ():
                if type(position := dig(citation, name)) is int and position > 0:
                    real = partial(self._real_position, text, name in _BYTE_POSITIONS)
                    citation[name], has_moved = move(real, position, len(text)), True
        return has_moved

    def _real_position(self, text: str, in_bytes: bool, position: int) -> int:
        """A position inside a placeholder goes to the end of its value."""
        cut = len(text.encode(errors="replace")[:position].decode(errors="ignore")) if in_bytes else position
        ends = (match.end() for match in marks.lenient_pattern().finditer(text) if match.start() < cut < match.end())
        before = self._restore(text[: next(ends, cut)])
        return len(before.encode(errors="replace") if in_bytes else before)

    def _in_reply(self, value: Any) -> _Cited:
        for choice in list_at(value, "choices"):
            message = dig(choice, "message") or dig(choice, "delta")
            (said := self._said[str(dig(choice, "index"))]).append(text_at(message, "content"))
            if list_at(message, "annotations"):
                yield from self._in_turn(message, "".join(said))
        for candidate in list_at(value, "candidates"):
            yield from self._in_candidate(candidate)
        place = f"{dig(value, 'output_index')} {dig(value, 'content_index')}"
        if dig(value, "type") == "response.output_text.delta":
            self._said[place].append(text_at(value, "delta"))
        elif citation := dig(value, "annotation"):
            yield citation, "".join(self._said[place])
        yield from self._in_documents([dig(value, "delta", "citation")])
        for turn in (value, dig(value, "item"), *list_at(value, "output"), *list_at(value, "response", "output")):
            yield from self._in_turn(turn, "")

    def _in_turn(self, turn: Any, text: str) -> _Cited:
        yield from ((dig(note, "url_citation"), text) for note in list_at(turn, "annotations"))
        for part in (*list_at(turn, "content"), dig(turn, "part"), dig(turn, "content_block")):
            yield from ((note, text_at(part, "text")) for note in list_at(part, "annotations"))
            yield from self._in_documents(list_at(part, "citations"))

    def _in_candidate(self, candidate: Any) -> _Cited:
        parts, said = list_at(candidate, "content", "parts"), self._said[str(dig(candidate, "index") or 0)]
        said += [text_at(part, "text") for part in parts if not dig(part, "thought")]
        segments = [dig(each, "segment") for each in list_at(candidate, "groundingMetadata", "groundingSupports")]
        for name in ("citations", "citationSources"):
            segments += list_at(candidate, "citationMetadata", name)
        for segment in segments:
            part = dig(segment, "partIndex")
            yield segment, (type(part) is int and part >= 0 and text_at(parts, part, "text")) or "".join(said)

    def _in_documents(self, citations: list[Any]) -> _Cited:
        """Anthropic's count in a document of the request."""
        for citation in citations:
            if type(number := dig(citation, "document_index")) is int and number >= 0:
                yield citation, text_at(self._documents, number, "source", "data")


def _documents(blocks: Any) -> Iterator[Json]:
    for block in list_at(blocks):
        yield from [block] if dig(block, "type") == "document" else _documents(dig(block, "content"))
