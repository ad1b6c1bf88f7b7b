"""The places that a remote cache can be in. Each keeps small files, and knows nothing of what they hold."""

import math
from collections.abc import Callable, Collection, Mapping
from importlib import import_module
from typing import NamedTuple, Protocol

from modelcache.base.errors import UsageError
from modelcache.base.limits import MAX_REPLY_BYTES

# Each module of this package has `open_remote(address, env)`, which does not yet connect.
_SCHEMES = {
    **dict.fromkeys(("git+https", "git+http", "git+ssh", "git+file"), "git"),
    **dict.fromkeys(("s3", "gs", "az"), "objects"),
}
# A remote is untrusted. A file with any other name, or a larger one, is treated as absent and left alone.
FILE_NAME = r"[a-z0-9]{2,20}/[a-z0-9][a-z0-9.-]{0,99}"
MAX_FILE_BYTES = 2 * MAX_REPLY_BYTES
# The seconds for which a remote may keep a run waiting without making headway.
PATIENCE = 5.0

# From what a file holds to what it is to hold. None is no file. It may be called more than once.
Change = Callable[[bytes | None], bytes | None]


class Address(NamedTuple):
    scheme: str
    # What follows `://`, without the login.
    rest: str
    # `user:password` as it was written, still percent-encoded. It must never be shown, stored or made an argument.
    login: str = ""

    def __repr__(self) -> str:
        return f"{self.scheme}://{self.rest}"


class Deadlines:
    """When reading and writing must have ended, on the monotonic clock. They may be moved while a call is under way."""

    read = write = math.inf


class Remote(Protocol):
    """Any method may raise StoreError, with one line that is safe to show. Safe to share between threads."""

    deadlines: Deadlines

    def read(self, names: Collection[str], prefixes: Collection[str] = ()) -> dict[str, bytes]:
        """Those of the named files that exist, and all whose names start with a prefix, in few round trips."""

    def names(self, prefix: str = "") -> list[str]: ...

    def update(self, changes: Mapping[str, Change]) -> None:
        """Apply each change to the file as it is now. Other writers lose nothing, and there is no order among these."""

    def compact(self) -> None:
        """Free what files that were replaced or removed still take up."""

    def close(self) -> None: ...


def parse_address(url: str, source: str) -> Address:
    """No error quotes the URL, which may hold a token."""
    scheme, _, rest = url.strip().partition("://")
    if scheme.lower() not in _SCHEMES or not rest:
        raise UsageError(
            f"{source} must be a URL that starts with git+https://, git+ssh://, git+file://, s3://, gs:// or az://"
        )
    scheme, (authority, slash, path) = scheme.lower(), rest.partition("/")
    login, _, host = authority.rpartition("@")
    is_file = scheme == "git+file"
    has_odd_mark = any(mark in rest for mark in "?#\\") or (not is_file and ("@" in path or " " in rest))
    if has_odd_mark or not rest.isprintable() or authority.startswith("-") or host.startswith("-"):
        raise UsageError(f"{source} is not a valid URL; give it no query, and percent-encode special characters")
    if is_file == bool(authority) or not (is_file or host):
        raise UsageError(f"{source} must be {scheme}://{'/FULL/PATH' if is_file else 'HOST/PATH'}")
    if scheme == "git+ssh" and ":" not in login:
        return Address(scheme, rest)  # This login is only a user's name.
    if login and scheme not in ("git+https", "git+http"):
        raise UsageError(f"{source}: {scheme}:// takes no password in its URL; use an SSH key or the usual variables")
    return Address(scheme, f"{host}{slash}{path}".rstrip("/"), login)


def open_remote(address: Address, env: Mapping[str, str]) -> Remote:
    remote: Remote = import_module(f"{__name__}.{_SCHEMES[address.scheme]}").open_remote(address, env)
    return remote
