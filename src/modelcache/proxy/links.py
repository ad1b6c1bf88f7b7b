"""Images and files that a request gives by URL. The provider fetches them, so they can be neither keyed nor masked."""

import re
from collections.abc import Iterator
from typing import Any

from modelcache.base.jsontext import Json, dig, list_at, text_at
from modelcache.masking.secrets import SecretScanner
from modelcache.masking.span import POSSIBLE
from modelcache.proxy.masked_fields import NAMED_VALUES, READ, SHAPES, UnmaskableError, is_link, is_sealed, is_tool_data

# A URL in these is an earlier reply's source, or part of a tool's definition.
_NOT_FETCHED = ("annotations", "citations", "tools")
# These say whose key signed a URL, and are of no use without that key.
_SIGNER = r"(?i)[?&](?:x-\w+-(?:credential|security-token)|\w*accesskeyid)=[^&]*"
# What a URL's own signature looks like when it stands alone.
_SIGNATURES = ("jwt", POSSIBLE)
_LOGIN = r"\w+://[^/?#:]*:[^/?#]+@"


def has_link(body: Json, data: bytes) -> bool:
    """Whether the model is to read something at a URL. `data` is the body's JSON, in which most have none."""
    if b"://" not in data and b":\\/" not in data:
        return False
    return any(_links_of(body)) or any(map(_fetches, list_at(body, "tools")))


def refuse_credentials(body: Json, scanner: SecretScanner) -> None:
    """A signature opens only its own URL, and may go. A login, a known token or a job's variable opens more."""
    for link in _links_of(body):
        link = re.sub(_SIGNER, "", link)
        values = [link[start:end] for start, end, _ in scanner.find(link)]
        # Alone, only its shape tells. With a letter after it, a variable's value is named as one whatever its shape.
        kinds = {kind for value in values for *_, kind in scanner.find(f"{value} {value}x")}.difference(_SIGNATURES)
        if kinds or re.match(_LOGIN, link):
            raise UnmaskableError(
                f"the URL of an image or a file has a secret in it ({min(kinds, default='password')})",
                "give the file's bytes or a signed URL",
            )


def _links_of(body: Json) -> Iterator[str]:
    return _links({name: body[name] for name in READ if name in body and name not in SHAPES})


def _links(value: Any, holder: str = "") -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _links(item, holder)
    elif isinstance(value, dict) and not is_sealed(value):
        for name, item in value.items():
            if is_link(name, item) and holder not in NAMED_VALUES:
                yield item
            elif name not in _NOT_FETCHED and not is_tool_data(value, name):
                yield from _links(item, name)


def _fetches(tool: Any) -> bool:
    """Whether it is the provider's tool for reading a URL that the prompt names."""
    is_geminis = any(dig(tool, name) is not None for name in ("urlContext", "url_context"))
    return is_geminis or text_at(tool, "type").startswith("web_fetch")
