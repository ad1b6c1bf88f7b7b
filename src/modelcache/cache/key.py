"""The key: the SHA-256 of one canonical text that holds everything that can change the answer."""

import hashlib
import os
from collections.abc import Callable, Mapping
from typing import Any

from modelcache.base import jsontext
from modelcache.base.digests import digest
from modelcache.base.jsontext import Json
from modelcache.base.limits import check_request_size
from modelcache.protocols import load_protocol
from modelcache.protocols.request import Request
from modelcache.protocols.route import Route

# Raising this empties every cache. Do it only when the same request must get another key.
KEY_FORMAT = 1

_MAX_SHOWN = 12


def canonical_text(request: Request) -> str:
    sent = {"endpoint": request.url, "headers": request.headers, "body": keyed_fields(request.route, request.body)}
    return jsontext.canonical({"format": KEY_FORMAT, **request.context, **sent})


def keys_by_prompt(request: Request) -> Callable[[str], str]:
    """For a request without its user's turn: a function from that turn's text to the key.

    The canonical text around the turn is worked out only once, which makes a fan-out's keys ten times as quick.
    """
    stand_in = os.urandom(16).hex()
    head, tail = canonical_text(request.with_turn("user", stand_in)).encode().split(f'"{stand_in}"'.encode())

    hashed_head = hashlib.sha256(head)

    def key(prompt: str) -> str:
        encoded, hashed = jsontext.dumps(prompt).encode(), hashed_head.copy()
        check_request_size(len(head) + len(encoded), "the rendered request")
        hashed.update(encoded)
        hashed.update(tail)
        return hashed.hexdigest()

    return key


def keyed_fields(route: Route, fields: Json) -> Json:
    """The fields of a body without those that are about identity, billing or transport."""
    ignored = load_protocol(route.protocol).NOT_THE_QUESTION
    return {name: value for name, value in fields.items() if name not in ignored}


def part_digest(value: Any) -> str:
    """Enough to tell that a part of the request changed, without keeping its text."""
    return "sha256:" + digest(value if isinstance(value, str) else jsontext.canonical(value))[:16]


def part_value(value: Any) -> str:
    """A number or a single word as it is, so that a miss can show the change; a digest of anything else."""
    is_word = isinstance(value, str) and len(value) <= _MAX_SHOWN and value.isalpha()
    return jsontext.canonical(value) if is_word or not isinstance(value, str | list | dict) else part_digest(value)


def route_parts(route: Route, model: str) -> dict[str, str]:
    """The parts of a request that decide which model answers it."""
    headers = {"headers": part_digest(route.headers)} if route.headers else {}
    return {"model": model, "endpoint": load_protocol(route.protocol).url(route), **headers}


def route_id(parts: Mapping[str, str]) -> str:
    return digest(" ".join(parts[name] for name in ("endpoint", "model", "headers") if name in parts))[:16]
