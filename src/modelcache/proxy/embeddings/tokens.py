"""Masks an input that is a list of tokens, as LangChain sends them.

A client that makes such lists has had tiktoken fetch the vocabulary of OpenAI's embedding models, and this reads that
copy. It fetches nothing.
"""

import os
import re
import tempfile
from base64 import b64decode
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from itertools import pairwise
from pathlib import Path

# tiktoken names its copy of cl100k_base by the SHA-1 of the file's URL.
VOCABULARY_FILE = "9b5ad71b2ce5302211f9c61530b329a4922fc6a4"
# No token spans two of these. Their length is bounded, since joining takes its square.
_WORDS = (
    r"'(?i:[sdmt]|ll|ve|re)|(?:[^\r\n\w]|_)?[^\W\d_]{1,64}|\d{1,3}| ?(?:[^\s\w]|_){1,64}[\r\n]{0,64}"
    r"|\s{0,64}[\r\n]|\s{1,64}(?!\S)|\s"
)


Vocabulary = tuple[dict[bytes, int], dict[int, bytes]]


def find_vocabulary(env: Mapping[str, str]) -> Vocabulary | None:
    folder = env.get("TIKTOKEN_CACHE_DIR") or env.get("DATA_GYM_CACHE_DIR")
    with suppress(OSError, ValueError):
        return _vocabulary(
            os.path.join(folder or os.path.join(tempfile.gettempdir(), "data-gym-cache"), VOCABULARY_FILE)
        )
    return None


def masked_tokens(tokens: list[int], mask: Callable[[str], str], vocabulary: Vocabulary) -> list[int]:
    ranks, pieces = vocabulary
    text = b"".join([pieces.get(token, b"\n") for token in tokens]).decode(errors="replace")
    if (masked := mask(text)) == text:
        return tokens
    return [ranks[piece] for word in re.findall(_WORDS, masked) for piece in _joined(word.encode(), ranks)]


@cache
def _vocabulary(path: str) -> Vocabulary:
    ranks = {b64decode(piece): int(rank) for piece, rank in map(bytes.split, Path(path).read_bytes().splitlines())}
    if not all(bytes([byte]) in ranks for byte in range(256)):
        raise ValueError
    return ranks, {rank: piece for piece, rank in ranks.items()}


def _joined(word: bytes, ranks: Mapping[bytes, int]) -> list[bytes]:
    """Byte-pair encoding: join the neighbours whose token comes first, for as long as any have one."""
    parts = [word] if word in ranks else [bytes([byte]) for byte in word]
    while pairs := [(ranks[a + b], at) for at, (a, b) in enumerate(pairwise(parts)) if a + b in ranks]:
        at = min(pairs)[1]
        parts[at : at + 2] = [parts[at] + parts[at + 1]]
    return parts
