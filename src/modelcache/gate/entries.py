"""Reading an entry with msgspec, which is quicker, but which a command's hit has no time to import."""

import hashlib
from contextlib import suppress

import msgspec

from modelcache.cache.entry import ENTRY_FORMAT, Entry, as_entry, decode_entry

_CHECKSUM = b',"checksum":"'


def decode_quickly(data: bytes, key: str) -> Entry:
    """Without its layout an entry is the text that its checksum covers. Any other is judged as in a folder."""
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        covered, _, checksum = msgspec.json.format(data, indent=-1).rpartition(_CHECKSUM)
        if hashlib.sha256(covered + b"}").hexdigest().encode() + b'"}' == checksum:
            fields = msgspec.json.decode(data)
            if fields["format"] == ENTRY_FORMAT:
                return as_entry(fields, key)
    return decode_entry(data, key)
