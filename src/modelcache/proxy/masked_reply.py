"""Puts the masked values back into a reply on its way to the client, whole or as a stream."""

import json
from collections import deque
from collections.abc import Callable
from typing import Any

from modelcache.base import jsontext
from modelcache.base.jsontext import Json, text_at
from modelcache.masking import marks
from modelcache.masking.conversation import Conversation
from modelcache.protocols.apis import streams
from modelcache.protocols.apis.streams import Place
from modelcache.proxy.citations import Citations
from modelcache.proxy.masked_fields import ends_inside_string, is_sealed, is_tool_data

# A field comes in pieces only below one of these.
_IN_PIECES = frozenset({"delta", "choices", "candidates"})
_INDEXES = ("index", "output_index", "content_index")
_ENDS = ("_stop", ".done")


class _Event:
    def __init__(self, raw: bytes) -> None:
        self.raw, self.name = raw, ""
        self.value: Any = None
        self.is_changed = False
        # How many of its pieces may hold the start of a placeholder whose end has not come.
        self.open_pieces = 0

    def set(self, holder: Any, key: str | int, value: Any) -> None:
        if holder[key] != value:
            holder[key], self.is_changed = value, True

    def json(self) -> bytes:
        return json.dumps(self.value, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")

    def encoded(self) -> bytes:
        label = f"event: {self.name}\n".encode() if self.name else b""
        return b"%sdata: %s\n\n" % (label, self.json()) if self.is_changed else self.raw


class _Text:
    """One that comes in pieces."""

    def __init__(self) -> None:
        self.settled: list[str] = []
        # The pieces that wait, each with its event and its field there, and the end that keeps them waiting.
        self.open: list[tuple[_Event, Json, str]] = []
        self.open_end = ""


class Restorer:
    """For the reply to `body`. `saw` is shown each of its objects that is no tool's data, and may give it a new ID."""

    def __init__(
        self, table: Conversation, body: Json | None = None, saw: Callable[[Json], str] = lambda _: ""
    ) -> None:
        self._table, self._saw = table, saw
        self._citations = Citations(body or {}, lambda text: self._restored(text, []))
        self._texts: dict[Place, _Text] = {}
        self._waiting: deque[_Event] = deque()

    def whole(self, data: bytes) -> bytes:
        event = _Event(data)
        self._read(event, data.decode(errors="replace"))
        self._close(())
        return event.json() if event.is_changed else data

    def add(self, data: bytes) -> bytes:
        """Takes whole events, and gives those that can go. One that may end inside a placeholder waits for the next."""
        for event in map(_Event, streams.split([data])):
            self._waiting.append(event)
            try:
                parsed = streams.parse(event.raw)
            except ValueError:
                continue
            if parsed:
                event.name = parsed.name
                self._read(event, parsed.data)
                if text_at(event.value, "type").endswith(_ENDS):
                    self._close(_indexes(event.value))
        return self._ready()

    def end(self) -> bytes:
        self._close(())
        return self._ready()

    def _ready(self) -> bytes:
        ready = []
        while self._waiting and not self._waiting[0].open_pieces:
            ready.append(self._waiting.popleft().encoded())
        return b"".join(ready)

    def _read(self, event: _Event, text: str) -> None:
        try:
            event.value = jsontext.loads(text, strict=False)
        except ValueError:
            return
        if isinstance(event.value, dict | list):
            event.is_changed = self._citations.move_for_client(event.value)
            self._walk(event, event.value, ())

    def _walk(self, event: _Event, holder: Json | list[Any], place: Place) -> None:
        if isinstance(holder, dict):
            if name := self._saw(holder):
                event.set(holder, "id", name)
            if is_sealed(holder):
                return
            # Below the top, Gemini may leave out an index of 0.
            place += tuple(index for index in _indexes(holder) if index[1] or not place)
        for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
            if isinstance(value, str):
                if isinstance(holder, dict) and key in streams.PIECES and not _IN_PIECES.isdisjoint((*place, key)):
                    self._add_piece(event, holder, str(key), (*place, key))
                else:
                    event.set(holder, key, self._restored(value, []))
            elif isinstance(holder, dict) and is_tool_data(holder, str(key)):
                event.set(holder, key, restored_data(value, self._table))
            elif isinstance(value, dict | list):
                self._walk(event, value, (*place, key) if isinstance(key, str) else place)

    def _restored(self, text: str, before: list[str]) -> str:
        def spell(value: str, position: int) -> str:
            escaped = jsontext.dumps(value)[1:-1]
            return escaped if escaped != value and ends_inside_string("".join([*before, text[:position]])) else value

        return self._table.put_back(text, spell)

    def _add_piece(self, event: _Event, holder: Json, key: str, place: Place) -> None:
        text = self._texts.setdefault(place, _Text())
        text.open.append((event, holder, key))
        event.open_pieces += 1
        text.open_end = self._table.open_end(text.open_end + holder[key])
        if not text.open_end:
            self._settle(text)

    def _settle(self, text: _Text) -> None:
        pieces = marks.with_whole_placeholders([holder[key] for _, holder, key in text.open])
        for (event, holder, key), piece in zip(text.open, pieces, strict=True):
            event.set(holder, key, self._restored(piece, text.settled))
            event.open_pieces -= 1
            text.settled.append(piece)
        text.open.clear()

    def _close(self, start: Place) -> None:
        """Nothing more will follow in the texts below this place."""
        for place in [place for place in self._texts if place[: len(start)] == start]:
            self._settle(self._texts.pop(place))


def restored_data(value: Any, table: Conversation) -> Any:
    """For JSON that has been parsed, and so needs no escapes."""
    if isinstance(value, dict):
        return {restored_data(name, table): restored_data(item, table) for name, item in value.items()}
    if isinstance(value, list):
        return [restored_data(item, table) for item in value]
    return table.restored(value) if isinstance(value, str) else value


def _indexes(block: Json) -> tuple[tuple[str, int], ...]:
    return tuple((name, block[name]) for name in _INDEXES if isinstance(block.get(name), int))
