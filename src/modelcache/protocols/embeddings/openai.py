"""OpenAI's embeddings, and those of compatible servers."""

from collections.abc import Iterable, Sequence
from typing import Any

from modelcache.base.errors import UsageError
from modelcache.base.jsontext import Json, list_at, text_at, without
from modelcache.base.urls import add_path
from modelcache.protocols import openai
from modelcache.protocols.embeddings.api import EmbeddingApi, is_tokens, list_of, object_with
from modelcache.protocols.route import Route

_ENCODING = "encoding_format"


class Embeddings(EmbeddingApi):
    vector_field, usage_field, tokens_field, version_field = "embedding", "usage", "prompt_tokens", "model"

    def __init__(self, path: str, body: Json) -> None:
        given: Any = body.get("input")
        if given in (None, []):
            raise UsageError('the request has no "input"')
        self._is_single = not isinstance(given, list) or is_tokens(given)
        self.model, self.inputs = text_at(body, "model"), [given] if self._is_single else given
        # A server with one model needs no name for it.
        self.shared = without(body, "input", "model") if self.model else without(body, "input")
        self.wants_base64 = body.get(_ENCODING) == "base64"
        if body.get(_ENCODING) not in (None, "float", "base64"):
            self.why_whole = f"{_ENCODING} is neither float nor base64"
        elif body.get("late_chunking"):  # Jina's.
            self.why_whole = "with late_chunking, each vector depends on the other inputs"
        elif not (all(isinstance(each, str) for each in self.inputs) or all(map(is_tokens, self.inputs))):
            self.why_whole = "the inputs are not all texts, or all lists of tokens"

    @staticmethod
    def endpoint(route: Route) -> str:
        return add_path(route.base_url, "/embeddings", overlap=openai.PATH)

    def urls(self, route: Route) -> tuple[str, str]:
        return self.endpoint(route), self.endpoint(route)

    def keyed_fields(self, shared: Json) -> Json:
        given = without(shared, _ENCODING, *openai.NOT_THE_QUESTION)
        keyed = {name: value for name, value in given.items() if value is not None}
        # A field of another server's, such as `embed_dtype`, may make base64 something other than float32.
        return keyed if keyed.keys() <= {"dimensions"} else {**keyed, "base64": self.wants_base64}

    def body(self, route: Route, shared: Json, inputs: Sequence[Any]) -> Json:
        model = {"model": route.model} if route.model else {}
        return {**model, "input": inputs[0] if self._is_single else list(inputs), **shared}

    def dimensions(self, given: Any) -> str:
        return ""

    def items(self, reply: Json) -> list[Json]:
        items = list_at(reply, "data")
        if not all(isinstance(item, dict) for item in items):
            raise ValueError('an item of "data" is not an object')
        if not any("index" in item for item in items):
            return items
        # A server that is built on protocol buffers leaves out a 0.
        by_index = {index: without(item, "index") for item in items if type(index := item.get("index", 0)) is int}
        if sorted(by_index) != list(range(len(items))):
            raise ValueError("its indexes are not those of the inputs")
        return [by_index[index] for index in range(len(items))]

    def reply_pieces(self, items: Iterable[tuple[Json, bytes]], rest: Json) -> list[bytes]:
        data = (
            object_with({"object": "embedding", **others, "index": index}, self.vector_field, [vector])
            for index, (others, vector) in enumerate(items)
        )
        return object_with({"object": "list", **rest}, "data", list_of(data))
