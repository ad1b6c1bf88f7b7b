"""What an embedding API's module provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

from modelcache.base import jsontext
from modelcache.base.jsontext import Json
from modelcache.protocols.apis.api import refuse_reserved_fields
from modelcache.protocols.route import Route


class EmbeddingApi(ABC):
    """One request, taken apart into inputs that are each answered by one vector."""

    # The names of a reply's fields: an item's vector, the usage, the input tokens in that, and the model's version.
    vector_field: str
    usage_field: str
    tokens_field: str
    version_field: str

    model: str
    inputs: list[Any]
    # The fields that go with every input, without the model.
    shared: Json
    wants_base64 = False
    # Why it must go to the provider whole, and cannot be stored; empty if it can be split.
    why_whole = ""

    @abstractmethod
    def __init__(self, path: str, body: Json) -> None:
        """Raises UsageError for a body that has no inputs."""

    @staticmethod
    @abstractmethod
    def endpoint(route: Route) -> str:
        """Where the route's embeddings come from, whichever form of the path a client uses."""

    @abstractmethod
    def urls(self, route: Route) -> tuple[str, str]:
        """The one to send to, and the one for the key."""

    @abstractmethod
    def keyed_fields(self, shared: Json) -> Json:
        """Those of the shared fields that bear on a vector."""

    @abstractmethod
    def body(self, route: Route, shared: Json, inputs: Sequence[Any]) -> Json:
        """A request of the same form for these inputs."""

    def refuse_detours(self) -> None:
        """Raises UsageError for a field that could get round the gate's list of models."""
        for given in (self.shared, *(each for each in self.inputs if isinstance(each, dict))):
            refuse_reserved_fields(given)

    @abstractmethod
    def dimensions(self, given: Any) -> str:
        """Equal for inputs whose vectors must be equally long."""

    @abstractmethod
    def items(self, reply: Json) -> list[Json]:
        """The objects that hold the vectors, in the order of the inputs. Raises ValueError if that is unknown."""

    @abstractmethod
    def reply_pieces(self, items: Iterable[tuple[Json, bytes]], rest: Json) -> list[bytes]:
        """A reply with these items, each as its other fields and its vector's JSON, and these further fields."""


def is_tokens(value: Any) -> bool:
    return isinstance(value, list) and set(map(type, value)) == {int}


def object_with(fields: Json, name: str, value: Iterable[bytes]) -> list[bytes]:
    """A JSON object in pieces, with a last field whose value is JSON already."""
    return [jsontext.dumps({**fields, name: 0}).encode()[:-2], *value, b"}"]


def list_of(items: Iterable[list[bytes]]) -> list[bytes]:
    return [b"[", *[piece for item in items for piece in (b",", *item)][1:], b"]"]
