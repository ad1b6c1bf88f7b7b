"""Keeping links to a heading alive. Its ID comes from its words, so a rewritten one needs the old ID written out."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import pyromark

WRITTEN = re.compile(r'(?:<a id="[^"<>]*+"></a>){1,4}\Z')
_OWN_ID = re.compile(r"\{(?::? ?#|/\*)[^{}]*+\}")
_NAMED = re.compile(r"""<a (?:id|name)=["']([^"'<>]++)""")
_PUNCTUATION = r"[\s!-/:-@\[-`{-~\u2018\u2019\u201c\u201d]++"


def ids_of(heading: str) -> tuple[str, str, str]:
    """As GitHub and most site builders make it, as VitePress does, and as MkDocs does. Mostly the three are one."""
    events: Any = pyromark.events("# " + re.sub(r"\]\[[^\[\]]*+\]", "]", heading))
    words = "".join(each.get("Text") or each.get("Code") or "" for each in events if isinstance(each, dict))
    words = words.strip().lower()
    unaccented = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", words))
    return (
        "".join(sign for sign in words if sign in " -_" or unicodedata.category(sign)[0] in "LMN").replace(" ", "-"),
        re.sub(r"^(?=\d)", "_", re.sub(_PUNCTUATION, "-", unaccented).strip("-")),
        re.sub(r"[-\s]++", "-", re.sub(r"(?a)[^\w\s-]", "", unaccented).strip()) if unaccented.isascii() else "",
    )


def implied_ids(text: str, headings: Iterable[tuple[int, int]]) -> Iterator[tuple[int, list[str]]]:
    """By where a heading starts, the IDs that the page has only through its words."""
    named, seen = set(_NAMED.findall(text)), Counter[tuple[int, str]]()
    for start, end in headings:
        line_end = text.find("\n", end)
        if _OWN_ID.search(text, end, len(text) if line_end < 0 else line_end):
            continue
        ids = []
        for style, (name, joint) in enumerate(zip(ids_of(text[start:end]), "--_", strict=True)):
            ids.append(f"{name}{joint}{seen[style, name]}" if name and seen[style, name] else name)
            seen[style, name] += 1
        yield start, [name for name in dict.fromkeys(ids) if name and name not in named]
