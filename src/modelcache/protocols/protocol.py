"""What a protocol's module provides. Only the type checker imports this."""

from typing import Any
from typing import Protocol as Interface

from modelcache.base.contract import Schema
from modelcache.base.jsontext import Json
from modelcache.base.reply import Reply
from modelcache.protocols.route import Route


class Protocol(Interface):
    """A module may also have these:

    - `CAP_PLACE`: the body's field that holds the cap on tokens, and the cap's name, if it is not at the top.
    - `remedy(status, is_too_long)`: advice on a failure, where the general one would mislead.
    """

    HEADERS: dict[str, str]
    # The body's fields about identity, billing or transport, which stay out of the key.
    NOT_THE_QUESTION: frozenset[str]
    # The body's field that holds the conversation.
    TURNS: str

    def url(self, route: Route) -> str: ...

    def key_header(self, route: Route, key: str) -> dict[str, str]: ...

    def turn(self, role: str, text: str) -> Json: ...

    def build_body(self, route: Route, system: str, parameters: Json, contract: Schema | None, mode: str) -> Json:
        """A body without the user's turn. There is a contract only if the structured-output field should be used."""

    def asks_for_structure(self, body: Json) -> bool: ...

    def read_text(self, sent: Json, body: Json) -> str:
        """That of a complete reply to `sent`. An error ends with the server's words, so that it can be cut short."""

    def with_usage(self, value: Any, body: Json) -> Reply:
        """With the version and the tokens of any body, so that one that is turned down counts too."""
