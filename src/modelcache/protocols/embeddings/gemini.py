"""Gemini's embedContent and batchEmbedContents. An input is a whole request, however many parts its content has."""

from collections.abc import Iterable, Sequence
from typing import Any
from urllib.parse import unquote

from modelcache.base import jsontext
from modelcache.base.errors import UsageError
from modelcache.base.jsontext import Json, list_at, text_at, without
from modelcache.base.urls import add_path
from modelcache.protocols import gemini
from modelcache.protocols.apis import APIS
from modelcache.protocols.apis.api import Target
from modelcache.protocols.embeddings import GEMINI_BATCH, GEMINI_SINGLE
from modelcache.protocols.embeddings.api import EmbeddingApi, list_of, object_with
from modelcache.protocols.route import Route

_MODELS = "models/"


class Embeddings(EmbeddingApi):
    vector_field, usage_field, tokens_field = "values", "usageMetadata", "promptTokenCount"
    version_field = "modelVersion"

    def __init__(self, path: str, body: Json) -> None:
        self._version, _, rest = path.partition(f"/{_MODELS}")
        self.model, self._is_single = unquote(rest.rpartition(":")[0]), path.endswith(GEMINI_SINGLE)
        requests = [body] if self._is_single else list_at(body, "requests")
        if not (requests and all(isinstance(each, dict) and each.get("content") for each in requests)):
            raise UsageError(f'{"the request" if self._is_single else "each of the requests"} needs a "content"')
        if any(text_at(each, "model").removeprefix(_MODELS) not in ("", self.model) for each in (body, *requests)):
            raise UsageError("the body names another model than the path does")
        self.inputs = [without(each, "model") for each in requests]
        self.shared = {} if self._is_single else without(body, "requests", "model")
        parts = (part for each in requests for part in list_at(each, "content", "parts") if isinstance(part, dict))
        if any("fileData" in part or "file_data" in part for part in parts):
            self.why_whole = "an input names a file, whose content no key can cover"

    @staticmethod
    def endpoint(route: Route) -> str:
        return _url(route, "", GEMINI_BATCH)

    def urls(self, route: Route) -> tuple[str, str]:
        batch = _url(route, self._version, GEMINI_BATCH)
        return _url(route, self._version, GEMINI_SINGLE) if self._is_single else batch, batch

    def keyed_fields(self, shared: Json) -> Json:
        return without(shared, *gemini.NOT_THE_QUESTION)

    def body(self, route: Route, shared: Json, inputs: Sequence[Any]) -> Json:
        requests = [{"model": _MODELS + route.model.removeprefix(_MODELS), **each} for each in inputs]
        return requests[0] if self._is_single else {"requests": requests, **shared}

    def dimensions(self, given: Any) -> str:
        return jsontext.canonical(without(given, "content", "title", "taskType", "task_type"))

    def items(self, reply: Json) -> list[Json]:
        items: list[Any] = [reply.get("embedding")] if self._is_single else list_at(reply, "embeddings")
        if not all(isinstance(item, dict) for item in items):
            raise ValueError("an embedding is not an object")
        return items

    def reply_pieces(self, items: Iterable[tuple[Json, bytes]], rest: Json) -> list[bytes]:
        objects = [object_with(others, self.vector_field, [vector]) for others, vector in items]
        if self._is_single:
            return object_with(rest, "embedding", objects[0])
        return object_with(rest, "embeddings", list_of(objects))


def _url(route: Route, version: str, method: str) -> str:
    return add_path(APIS["gemini"].url(route, Target(route.model, version=version)), method, ":generateContent")
