"""Where the prose of a page is: the stretches of inline text in its blocks, less the markup around them."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyromark
from pyromark import Options

from modelcache.inputs.split.markdown.shadow import Shadow
from modelcache.inputs.split.markdown.syntax import BLOCK_TAG, CODE_SPAN, COMMENT, TAG, VERBATIM, label_key

_PARSER = pyromark.Markdown(options=Options.ENABLE_TABLES | Options.ENABLE_FOOTNOTES | Options.ENABLE_TASKLISTS)
_INLINE = frozenset(("Emphasis", "Strong", "Link", "Image"))
_KINDS = {"Heading": "heading", "TableCell": "cell", "CodeBlock": "", "HtmlBlock": ""}
_BOUNDARY = re.compile(rf"\\.|{CODE_SPAN}|(?P<verbatim><(?P<name>{VERBATIM})[\s>][\s\S]*?(?:</(?P=name)>|\Z))|{TAG}")
_ATTRIBUTES = r"\\?\{(?::|\s?[#.][\w-]|/\*)[^{}]*+\}"
_AFTER_HEADING = re.compile(rf"(?:{_ATTRIBUTES}|{COMMENT}|{TAG}(?<=/>))\Z")
_AFTER_OTHERS = re.compile(rf"(?:(?<![)\]*`]){_ATTRIBUTES}|{COMMENT})\Z")
_BEFORE = re.compile(rf"(?:{COMMENT}|<a [^<>]*+></a>|\{{/\*[^{{}}]*+\}})")
_WRAPPED = re.compile(rf"(?=<([\w.:-]++))(?!<code>){TAG}(?P<inside>(?>(?:[^<]++|<(?!/?\1[\s>]))*))</\1>")
_MOST_LAYERS = 8


class Span(NamedTuple):
    start: int
    end: int
    # "paragraph", "heading", "cell", "title" of an admonition, or "field" of the front matter.
    kind: str
    # How many block quotes it is in.
    quotes: int = 0


def defined_labels(text: str, shadow: Shadow) -> set[str]:
    if "]:" not in text:
        return set()
    # The shadow cannot tell apart labels in other scripts.
    sources = [shadow.text] if text.isascii() else [shadow.text, text.encode(errors="replace").decode()]
    return {label_key(label) for source in sources for label in _PARSER.reference_definitions(source)}


def spans(text: str, shadow: Shadow) -> Iterator[Span]:
    for start, end, kind, quotes in _inline_runs(shadow.text):
        if start in shadow.titles:
            kind = "title"
        elif start in shadow.starts:
            start, kind = shadow.starts[start], "paragraph"
        # The parser's ranges leave out an escape at the start, and the brackets that end `[label][]`.
        start -= text[start - 1 : start] == "\\"
        end += 2 * text.startswith("][]", end - 1)
        for first, last in _between_block_tags(text, start, end) if "<" in text[start:end] else [(start, end)]:
            first, last = trimmed(text, first, last, kind, quotes)
            if first < last:
                yield Span(first, last, kind, quotes)


def _inline_runs(shadow: str) -> Iterator[tuple[int, int, str, int]]:
    kind, quotes, start, end = "paragraph", 0, -1, 0
    event: Any
    for event, place in _PARSER.events_with_range(shadow, merge_text=True):
        if event.__class__ is str:
            name = "Rule" if event == "Rule" else None
        elif (name := event.get("Start") or event.get("End")) is None:
            if "TaskListMarker" in event:
                continue
        elif name.__class__ is not str:
            (name,) = name
        if name is None or name in _INLINE:
            start, end = place["start"] if start < 0 else start, place["end"]
            continue
        if start >= 0 and kind:
            yield start, end, kind, quotes
        start, opens = -1, "Start" in event
        kind = _KINDS.get(name, "paragraph") if opens else "paragraph"
        if name == "BlockQuote":
            quotes += 1 if opens else -1


def _between_block_tags(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    for found in _BOUNDARY.finditer(text, start, end):
        if found["verbatim"] or BLOCK_TAG.match(found[0]):
            yield start, found.start()
            start = found.end()
    yield start, end


def trimmed(text: str, start: int, end: int, kind: str, quotes: int) -> tuple[int, int]:
    """Without a heading's ID, comments at either end, and tags around all of it."""
    for _ in range(_MOST_LAYERS):
        raw = text[start:end]
        if raw[:1] not in "<{ \t\n" and raw[-1] not in ">} \t\n":
            break
        before, after = raw[: len(raw) - len(raw.lstrip(" \t\n>"))], raw[len(raw.rstrip(" \t\n>")) :]
        # A new line in a block quote starts with markers, which are not the piece's.
        left = len(before) if quotes and "\n" in before else len(raw) - len(raw.lstrip(" \t\n"))
        right = len(after) - after.index("\n") if quotes and "\n" in after else len(raw) - len(raw.rstrip(" \t\n"))
        if left or right:
            start, end = start + left, end - right
        elif found := (_AFTER_HEADING if kind == "heading" else _AFTER_OTHERS).search(raw):
            end = start + found.start()
        elif found := _BEFORE.match(raw):
            start += found.end()
        elif found := _WRAPPED.fullmatch(raw):
            start, end = start + found.start("inside"), start + found.end("inside")
        else:
            break
    return start, end
