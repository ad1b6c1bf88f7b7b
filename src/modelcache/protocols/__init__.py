"""The providers' protocols, one module each. A hit imports this, so only the protocol in use is loaded.

`apis/` has what is needed beyond that to serve a provider's own clients.
"""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from modelcache.protocols.protocol import Protocol


@cache
def load_protocol(name: str) -> "Protocol":
    protocol: Protocol = import_module(f"{__name__}.{name}")
    return protocol
