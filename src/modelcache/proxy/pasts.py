"""A request may name earlier turns in place of repeating them, and the model still knows their placeholders.

Conversations that differ only in masked values share their entries, and so their replies' IDs. A tag after the ID then
tells whose values a later request needs.
"""

import json
import os
import re
import threading
from collections import OrderedDict
from typing import Any

from modelcache.base.digests import digest
from modelcache.base.jsontext import Json, list_at, text_at
from modelcache.masking.conversation import Conversation

_MAX_REMEMBERED = 10_000
_TAG_DIGITS = 12


class Pasts:
    """The latest tables, by what stands for their turns. Safe to share between threads.

    With `is_shared`, other processes give out the same IDs, so each gets a tag. Otherwise only a second use does.
    """

    def __init__(self, *, is_shared: bool) -> None:
        self._is_shared, self._lock = is_shared, threading.RLock()
        # `exec` may stand in front of a gate, and must leave that one's tags alone.
        self._tag = "_gate" if is_shared else "_exec"
        # Clients print IDs, and a tag must not let anyone test guesses at a password.
        self._salt = os.urandom(16).hex()
        # None where it cannot be told whose values are meant.
        self._tables: OrderedDict[str, Conversation | None] = OrderedDict()

    def get(self, name: str) -> Conversation | None:
        return self._tables.get(name)

    def remember(self, name: str, table: Conversation | None) -> None:
        with self._lock:
            self._tables[name] = table
            self._tables.move_to_end(name)
            if len(self._tables) > _MAX_REMEMBERED:
                self._tables.popitem(last=False)

    def note(self, table: Conversation, block: Json) -> str:
        """For each object of a reply. If it is a whole Responses reply, this gives the ID that its client gets."""
        with self._lock:
            if block.get("object") == "response" and (name := text_at(block, "id")):
                if self._is_shared or self._is_anothers(name, table):
                    name += self._tag + digest(self._salt + json.dumps(table.originals))[:_TAG_DIGITS]
                self.remember(name, table)
                return name
            if name := _summary(block):
                self.remember(name, None if self._is_anothers(name, table) else table)
            return ""

    def untagged(self, text: str) -> str:
        """An ID, or a path with one, as the upstream knows it."""
        return re.sub(rf"{self._tag}[0-9a-f]{{{_TAG_DIGITS}}}\b", "", text) if self._tag in text else text

    def _is_anothers(self, name: str, table: Conversation) -> bool:
        known = self._tables.get(name, table)
        return not known or known.originals != table.originals


def past_of(body: Json) -> str:
    """What stands for the earlier turns that the request leaves out; empty if it has them all."""
    kept = text_at(body, "previous_response_id") or text_at(body, "conversation") or text_at(body, "conversation", "id")
    if kept:
        return kept
    blocks = [
        *list_at(body, "input"),
        *(block for turn in list_at(body, "messages") for block in list_at(turn, "content")),
    ]
    return next(filter(None, map(_summary, reversed(blocks))), "")


def _summary(block: Any) -> str:
    """A name for the block, if it is the provider's summary of earlier turns."""
    if not text_at(block, "type").startswith("compaction"):
        return ""
    text = text_at(block, "encrypted_content") or text_at(block, "content")
    return text and digest(text)
