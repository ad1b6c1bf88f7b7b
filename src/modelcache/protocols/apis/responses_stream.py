"""The events of a Responses stream, to and from the plain reply."""

from collections.abc import Iterable, Iterator

from modelcache.base import jsontext
from modelcache.base.jsontext import Json, list_at, text_at, without
from modelcache.protocols.apis import streams
from modelcache.protocols.apis.api import Joiner

# By the type of an item or a part: the field that comes in pieces, and the name of the events that bring it.
_PIECES = {
    "function_call": ("arguments", "function_call_arguments"),
    "custom_tool_call": ("input", "custom_tool_call_input"),
    "output_text": ("text", "output_text"),
    "refusal": ("refusal", "refusal"),
    "reasoning_text": ("text", "reasoning_text"),
    "summary_text": ("text", "reasoning_summary_text"),
}
# By an item's list of parts: the name of a part's events.
_PARTS = {"summary": "reasoning_summary_part", "content": "content_part"}
_ENDS = ("response.completed", "response.incomplete", "response.failed")


def as_stream(reply: Json) -> Iterator[bytes]:
    for number, event in enumerate(_events(reply)):
        yield streams.encode({**event, "sequence_number": number}, event["type"])


def _events(reply: Json) -> Iterator[Json]:
    started: Json = {**reply, "status": "in_progress", "output": [], "usage": None}
    yield {"type": "response.created", "response": started}
    yield {"type": "response.in_progress", "response": started}
    for index, item in enumerate(reply["output"]):
        lists = [name for name in _PARTS if item["type"] in ("message", "reasoning") and list_at(item, name)]
        empty = {**_emptied(item), **{name: [] for name in lists}}
        if "status" in item:
            empty["status"] = "in_progress"
        yield {"type": "response.output_item.added", "output_index": index, "item": empty}
        place = {"item_id": item.get("id"), "output_index": index}
        yield from _pieces(item, place)
        for name in lists:
            for number, part in enumerate(item[name]):
                at = {**place, f"{name}_index": number}
                yield {"type": f"response.{_PARTS[name]}.added", **at, "part": _emptied(part)}
                yield from _pieces(part, at)
                yield {"type": f"response.{_PARTS[name]}.done", **at, "part": part}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": "response.completed", "response": reply}


def _emptied(whole: Json) -> Json:
    empty = {**whole, "annotations": []} if "annotations" in whole else whole
    return {**empty, _PIECES[whole["type"]][0]: ""} if whole["type"] in _PIECES else empty


def _pieces(whole: Json, place: Json) -> Iterator[Json]:
    if whole["type"] not in _PIECES:
        return
    field, kind = _PIECES[whole["type"]]
    text, scores = text_at(whole, field), {"logprobs": list_at(whole, "logprobs")} if kind == "output_text" else {}
    yield {"type": f"response.{kind}.delta", **place, "delta": text, **scores}
    for number, note in enumerate(list_at(whole, "annotations")):
        yield {"type": "response.output_text.annotation.added", **place, "annotation_index": number, "annotation": note}
    name = {"name": whole.get("name")} if whole["type"] == "function_call" else {}
    yield {"type": f"response.{kind}.done", **place, field: text, **scores, **name}


class ResponseJoiner(Joiner):
    """The last event has the whole reply. The join is exact if that reply's own stream would say the same."""

    reads_on = True  # Some servers add a [DONE].

    def __init__(self) -> None:
        self._reply: Json = {}
        self._items: list[Json] = []
        # By the type of event: its pieces so far.
        self._said: Json = {}

    def add(self, event: streams.Event) -> None:
        if event.data.strip() == "[DONE]":
            return
        data = jsontext.loads(event.data)
        if event.name == "error" or data.get("error") or data["type"] == "error":
            self.ended, self._reply["error"] = True, event.data
            return
        _note(self._said, [data])
        if data["type"] == "response.output_item.done":
            self._items.append(data["item"])
        elif data["type"] in _ENDS and not self.ended:
            self.ended, self._reply = True, dict(data["response"])

    def reply(self) -> Json:
        reply = {**self._reply, "output": self._reply.get("output") or self._items}
        replayed: Json = {}
        _note(replayed, _events(reply))
        said = without(self._said, "keepalive", "ping")
        self.is_exact = all(replayed.get(kind) == text for kind, text in said.items())
        # Clients act on the items as each is done, and send them back as they were then.
        self.keeps_events = self._items != reply["output"]
        return reply


def _note(said: Json, events: Iterable[Json]) -> None:
    for event in events:
        streams.add_piece(said, event["type"], text_at(event, "delta"))
