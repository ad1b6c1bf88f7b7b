"""Version notes as files, in a folder or a remote.

Each version has a file of its own, so that copying an older cache over a newer one cannot hide the newer version.
Signed notes, unsigned ones and copies from a remote have different names, so that none replaces another.
"""

import json
from collections.abc import Iterable
from contextlib import suppress

from modelcache.base.digests import digest
from modelcache.cache.trust import Trust
from modelcache.cache.versions import Note, Notes, merge_all, read_note

SUFFIX = ".seen"


def note_name(route_id: str, version: str, trust: Trust, is_copy: bool = False) -> str:
    kind = "signed\n" if trust.signs else "copied\n" if is_copy else ""
    return route_id + digest(kind + version)[len(route_id) :] + SUFFIX


def with_note(
    stored: bytes | None, route_id: str, version: str, note: Note, trust: Trust, is_copy: bool = False
) -> bytes:
    """What the version's file is to hold once the note has been merged into it."""
    note = merge_all(decode_note(stored or b"", route_id, trust) or {}, {version: note})[version]
    fields = trust.sign(f"note {route_id}", {"version": version, **note._asdict()})
    return json.dumps(trust.as_copy(fields) if is_copy else fields).encode()


def decode_note(data: bytes, route_id: str, trust: Trust) -> Notes | None:
    """None if it is damaged, and no note if it is not believed."""
    with suppress(ValueError, RecursionError):
        match fields := json.loads(data):
            case {"version": str(version), "seen_at": float(seen_at), **counts} if abs(seen_at) < 2**40:
                note = read_note(seen_at, counts.get("replies"), counts.get("after"))
                return {version: note} if trust.believes(f"note {route_id}", fields) else {}
    return None


def merged(notes: Iterable[Notes]) -> Notes:
    found: Notes = {}
    for each in notes:
        found = merge_all(found, each)
    return found
