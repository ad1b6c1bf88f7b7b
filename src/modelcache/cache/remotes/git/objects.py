"""Git's objects. They are written here and not by git, so that no setting or identity of the user's gets into them."""

import hashlib
import re
import secrets
import time
import zlib
from pathlib import Path

# From a name to its mode and its raw ID. Whatever a stranger put in a tree is carried along as it is.
Tree = dict[bytes, tuple[bytes, bytes]]
FILE_MODE = b"100644"


def parse_tree(content: bytes) -> Tree:
    entries = re.findall(rb"([0-7]{5,6}) ([^\0]{1,4096})\0(.{20})", content, re.DOTALL)
    return {name: (mode, raw_id) for mode, name, raw_id in entries}


def write_commit(repository: Path, tree: Tree, parent: str) -> str:
    in_order = sorted(tree, key=lambda name: name + b"/" if tree[name][0] == b"40000" else name)
    listing = b"".join(b"%s %s\0%s" % (tree[name][0], name, tree[name][1]) for name in in_order)
    tree_id = write(repository, "tree", listing)
    who = f"modelcache <modelcache@modelcache.invalid> {int(time.time())} +0000"
    lines = [f"tree {tree_id}", *([f"parent {parent}"] if parent else []), f"author {who}", f"committer {who}"]
    # Without the random part, two writers could make the same commit, and both would think that they had won.
    return write(repository, "commit", "\n".join([*lines, "", f"Update the cache ({secrets.token_hex(8)})\n"]).encode())


def write(repository: Path, kind: str, content: bytes) -> str:
    whole = f"{kind} {len(content)}\0".encode() + content
    object_id = hashlib.sha1(whole, usedforsecurity=False).hexdigest()
    path = repository / "objects" / object_id[:2] / object_id[2:]
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(zlib.compress(whole, 1))
    return object_id
