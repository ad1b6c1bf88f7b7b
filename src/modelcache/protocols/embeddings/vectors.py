"""A vector as an entry holds it, in few bytes and without a change to any number.

`float32` is base64 of little-endian floats, as OpenAI sends them. A list whose numbers are not all exactly such floats
is kept as `decimals`: base64 of its text at half a byte a character. That is hardly larger, and it is given back
without formatting a single number.
"""

import json
import math
import re
import struct
from base64 import b64decode, b64encode
from collections.abc import Sequence
from typing import Any

from modelcache.base import jsontext
from modelcache.base.jsontext import Json

# With the digits and `e`, these are the 16 hexadecimal ones. Most numbers start in one of the first two ways.
_CODES = ((",-0.0", "a"), (",0.0", "b"), (",", "c"), ("-", "d"), (".", "f"))
_PADDING = "c"
_LIST = re.compile(r"\[[-+.,0-9eE \t\r\n]*+\]")
_ONE_LINE, _NO_SPACES = bytes.maketrans(b"\t\r\n", b"   "), str.maketrans("E", "e", " +")
# Most float32 need this many digits, so a list without one such number has lost some.
_EIGHT_DIGITS = re.compile(r"[1-9]\d{7}")


def with_lists_as_text(reply: bytes | bytearray, field: str) -> str:
    """The reply with each vector's list in quotes, so that its numbers stay as they were written."""
    lists = re.compile(rf'("{field}"\s*:\s*)({_LIST.pattern})'.encode())
    return lists.sub(lambda found: b'%s"%s"' % (found[1], found[2].translate(_ONE_LINE)), reply).decode()


def pack(sent: Any, *, asked_base64: bool) -> Json:
    """`sent` is base64, or a list as text. Raises ValueError unless it is a vector of finite numbers."""
    if not isinstance(sent, str):
        raise ValueError("a vector is not a list of numbers")
    if not _LIST.fullmatch(sent):
        return {"dimensions": len(_finite_floats(b64decode(sent, validate=True))), "float32": sent}
    numbers = json.loads(sent)
    is_exact = _finite_floats(raw := _as_float32(numbers)) == tuple(numbers)
    vector: Json = {"dimensions": len(numbers)}
    if asked_base64:
        vector["never_base64"] = True
    if is_exact and int not in set(map(type, numbers)):
        return {**vector, "float32": b64encode(raw).decode()}
    text = "," + sent[1:-1].translate(_NO_SPACES)
    if not (asked_base64 or is_exact or _EIGHT_DIGITS.search(text.replace(".", ""))):
        vector["rounded"] = True
    for characters, code in _CODES:
        text = text.replace(characters, code)
    return {**vector, "decimals": b64encode(bytes.fromhex(text + _PADDING * (len(text) % 2))).decode()}


def check(vector: Json) -> None:
    """For one that anyone may have written. Raises ValueError, LookupError or TypeError."""
    raw = b64decode(vector["float32"], validate=True) if "float32" in vector else _float32_of(vector)
    if len(_finite_floats(raw)) != vector["dimensions"]:
        raise ValueError("a vector is not as long as it says")


def as_list(vector: Json) -> bytes:
    if "float32" in vector:
        return jsontext.dumps(_floats(b64decode(vector["float32"]))).encode()
    text = b64decode(vector["decimals"]).hex().removesuffix(_PADDING)
    for characters, code in reversed(_CODES):
        text = text.replace(code, characters)
    return f"[{text[1:]}]".encode()


def as_base64(vector: Json) -> bytes:
    return b'"%s"' % (vector["float32"].encode() if "float32" in vector else b64encode(_float32_of(vector)))


def _float32_of(vector: Json) -> bytes:
    return _as_float32(json.loads(as_list(vector)))


def _as_float32(numbers: Sequence[float]) -> bytes:
    try:
        return struct.pack(f"<{len(numbers)}f", *numbers)
    except (OverflowError, struct.error):
        raise ValueError("a vector has a number that is too large") from None


def _floats(raw: bytes) -> tuple[float, ...]:
    return struct.unpack(f"<{len(raw) // 4}f", raw)


def _finite_floats(raw: bytes) -> tuple[float, ...]:
    if not raw or len(raw) % 4:
        raise ValueError("a vector is empty or cut short")
    if not math.isfinite(sum(numbers := _floats(raw))):
        raise ValueError("a vector has a number that is not finite")
    return numbers
