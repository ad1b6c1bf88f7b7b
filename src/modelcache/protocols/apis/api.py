"""What an API's module provides, with the defaults that suit most."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from modelcache.base.errors import UsageError
from modelcache.base.jsontext import Json, dig, text_at, without
from modelcache.base.reply import Reply
from modelcache.protocols import fields, load_protocol
from modelcache.protocols.apis import streams
from modelcache.protocols.route import Route

# Images, sound, documents and sealed thoughts. Nobody reads their text, and any change to it breaks them.
OPAQUE_FIELDS = frozenset(
    {"data", "url", "image_url", "file_data", "result", "partial_image_b64"}
    | {"signature", "thoughtSignature", "thought_signature", "encrypted_content", "encrypted_index"}
)
_SERVER_STATE = frozenset(fields.SERVER_STATE.split())
_KIND_OF_STATUS = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
}


class Target(NamedTuple):
    """What a request asks for, be that in its path or its body."""

    model: str
    is_streamed: bool = False
    # As in "/v1beta", where the client chooses it.
    version: str = ""


class Joiner(ABC):
    """Joins a stream into the plain reply, as far as that can be done. Malformed events raise whatever they cause."""

    # Set by the event that ends the reply, be it the last one or an error.
    ended = False
    # Whether the plain reply has all that the stream said. If not, it is good only for judging the stream.
    is_exact = True
    # Whether more events may follow the end.
    reads_on = False
    # Whether clients can tell how the reply was cut into events, so that even an exact join will not do for them.
    keeps_events = False

    @abstractmethod
    def add(self, event: streams.Event) -> None: ...

    @abstractmethod
    def reply(self) -> Json: ...

    def merge(self, whole: Json, part: Mapping[str, Any]) -> None:
        """Add fields that are not sent in pieces. One may be repeated, but what a second value means is unknown."""
        for name, value in part.items():
            known = whole.get(name)
            if isinstance(known, dict) and isinstance(value, dict):
                self.merge(known, value)
            elif known is None or (known == "" and value is not None):
                whole[name] = value
            elif value not in (None, "", known):
                self.is_exact = False


class Api(ABC):
    """In the methods, `body` is a request's and `reply` a plain reply."""

    # A key of `SDKS`.
    provider: str
    # Below the SDK's base URL. A `*` stands for the model.
    paths: tuple[str, ...]
    # The body's fields that hold the prompt. An entry keeps only their digests.
    text_fields: tuple[str, ...] = ("system", "messages")
    # Fields that a prompt's `parameters` may not set, but a whole request may.
    own_fields: tuple[str, ...] = ()
    # How the names of headers start that a client makes up for each run.
    unkeyed_headers: tuple[str, ...] = ()
    # All that the gate takes from a client besides the body.
    gate_headers: tuple[str, ...] = ()
    gate_query = ""
    # The field in which an event holds a whole reply, if such a reply repeats the request.
    echo_field = ""

    def with_usage(self, value: Any, reply: Json) -> Reply:
        """With the version and the tokens of any reply, whether or not it is complete."""
        protocol: Any = load_protocol(self.provider)
        read: Reply = protocol.with_usage(value, reply)
        return read

    def read_target(self, path: str, query: str, body: Json) -> Target:
        """Raises UsageError for a request that cannot be keyed."""
        if not isinstance(is_streamed := body.get("stream"), bool | None):
            raise UsageError('"stream" must be true or false')
        return Target(text_at(body, "model"), bool(is_streamed))

    def url(self, route: Route, target: Target) -> str:
        return load_protocol(route.protocol).url(route)

    def as_keyed(self, url: str, body: Json) -> tuple[str, Json]:
        """Without what is no part of the question, beyond the protocol's `NOT_THE_QUESTION`."""
        return url, body

    def why_stateful(self, body: Json) -> str:
        """Why the request must reach the provider each time; empty if it need not."""
        for name, value in body.items():
            if value and fields.folded(name) in _SERVER_STATE:
                return stateful(name)
        return ""

    def refuse_detours(self, body: Json) -> None:
        """Raises UsageError for a field that could get round the gate's list of models."""
        refuse_reserved_fields(without(body, *self.own_fields))

    @abstractmethod
    def read_reply(self, body: Json, reply: Json) -> Reply:
        """A complete reply, which may call tools, with all of it as the value. Any other raises."""

    @abstractmethod
    def schema_uses(self, body: Json, reply: Json) -> Iterator[fields.SchemaUse]: ...

    @abstractmethod
    def joiner(self, body: Json) -> Joiner: ...

    def for_entry(self, body: Json, reply: Json) -> Json:
        """The reply without what it repeats of the request."""
        return reply

    def for_client(self, body: Json, stored: Json) -> Json:
        """The plain reply to this request, from what `for_entry` made of an earlier one's."""
        return stored

    @abstractmethod
    def as_stream(self, body: Json, stored: Json) -> Iterator[bytes]: ...

    def error_body(self, status: int, message: str) -> Json:
        return {"error": {"message": message, "type": error_kind(status), "param": None, "code": None}}

    def error_event(self, message: str) -> bytes:
        return streams.encode(self.error_body(502, message))

    # The rest is for an API whose requests may name earlier replies in place of repeating them.

    def given_ids(self, reply: Json) -> list[str]:
        """The IDs by which a later request may name this reply or its parts."""
        return []

    def as_turn(self, body: Json, reply: Json) -> Json | None:
        """What `spelled_out` needs to know of this exchange, if a later request may name it."""
        return None

    def named_ids(self, body: Json) -> list[str]:
        """The IDs that a request names, or that a reply says its request named."""
        return []

    def is_forgotten(self, body: Json, error: str) -> bool:
        """Whether the provider's error says that it does not know an ID which the request names."""
        return False

    def spelled_out(self, body: Json, recall: Callable[[str], Json | None]) -> Json:
        """The body with the turns that `recall` knows in place of their IDs."""
        return body


def refuse_reserved_fields(body: Json) -> None:
    fields.refuse_reserved({name: value for name, value in body.items() if value is not None})


def wants_usage(body: Json) -> bool:
    return bool(dig(body, "stream_options", "include_usage"))


def stateful(what: str) -> str:
    return f"{what} refers to state on the server, which no key can cover, so the reply is not stored"


def error_kind(status: int) -> str:
    return _KIND_OF_STATUS.get(status, "invalid_request_error" if status < 500 else "api_error")
