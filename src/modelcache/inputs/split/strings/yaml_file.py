"""The strings of a YAML file, where they stand, and how another string is written in the style of each."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from modelcache.base.errors import ContractError
from modelcache.base.limits import MAX_NESTING
from modelcache.inputs.split.strings.catalog import UNPRINTABLE, Slot, invalid, quoted
from modelcache.inputs.split.strings.tree import Leaf, Tree

_STRING_TAGS = (None, "!", "tag:yaml.org,2002:str")
# A scalar's anchor and tag, which its event counts as part of it.
_PROPERTIES = re.compile(r"(?>(?:[&!]\S*+(?>(?:\s++|#.*+)*))*)")
# Values with letters that are no strings, and Ruby's symbols. "Yes" and "Off" are labels: only YAML 1.1 disagrees.
_NO_STRING = re.compile(
    r"(?i:true|false|null|[-+]?\.(?:inf|nan))|yes|no|on|off|YES|NO|ON|OFF|:\S++|[-+]?0[xob][\da-fA-F_]++"
    r"|[-+]?[\d_.]++[eE][-+]?\d++|\d{4}-\d\d?-\d\d?[Tt ][\d:. +Z-]++"
)
# What every version of YAML reads as this very string, without quotes.
_BARE = re.compile(r"(?!(?i:true|false|null|yes|no|on|off|y|n|e[-+]?\d+)\Z)[^\W\d_](?>(?:[^:#\t\n]|:(?=\S))*)(?<!\s)")


@dataclass
class _Collection:
    is_mapping: bool
    is_flow: bool
    # Inside a key, or under a key that is a collection.
    is_ignored: bool
    nodes: int = 0
    key: str | None = None
    key_span: tuple[int, int] = (0, 0)


def read(text: str, path: str) -> Tree:
    tree = Tree([], [])
    opened: list[_Collection] = []
    for event in _events(text, path):
        if isinstance(event, events.CollectionEndEvent):
            opened.pop()
        if not isinstance(event, events.NodeEvent):
            continue
        is_scalar, is_ignored = isinstance(event, events.ScalarEvent), False
        node: Any = event
        start, end = node.start_mark.index, node.end_mark.index
        if is_scalar and (properties := _PROPERTIES.match(text, start, end)):
            start = properties.end()
        if opened:
            parent = opened[-1]
            parent.nodes += 1
            if is_key := parent.is_mapping and parent.nodes % 2 == 1:
                parent.key, parent.key_span = _joined(node.value) if is_scalar else None, (start, end)
                if not is_scalar and isinstance(event, events.AliasEvent):
                    parent.key = text[start:end]
                if len(opened) == 1 and parent.key is not None:
                    tree.roots.append((parent.key, start, end))
            is_ignored = parent.is_ignored or is_key or (parent.is_mapping and parent.key is None)
            if is_scalar and not is_ignored and _is_string(node):
                tree.leaves.append(_leaf(text, _slot(text, start, end, node, parent.is_flow), opened))
        elif is_scalar and node.value:
            raise invalid(path, text, start, "a locale file holds a mapping or a list, not a single value")
        if isinstance(event, events.CollectionStartEvent):
            if len(opened) == MAX_NESTING:
                raise invalid(path, text, start, f"nested more than {MAX_NESTING} levels deep")
            opened.append(_Collection(isinstance(event, events.MappingStartEvent), bool(node.flow_style), is_ignored))
    return tree


def _events(text: str, path: str) -> Iterator[Any]:
    anchors = set()
    try:
        for event in YAML(typ="safe", pure=True).parse(text):
            if isinstance(event, events.AliasEvent) and event.anchor not in anchors:
                raise invalid(path, text, event.start_mark.index, f"not valid YAML: no anchor is named {event.anchor}")
            anchors.add(getattr(event, "anchor", None))
            yield event
    except MarkedYAMLError as error:
        raise invalid(path, text, error.problem_mark.index, f"not valid YAML: {error.problem}") from None
    except ReaderError as error:
        raise invalid(path, text, error.position, f"not valid YAML: {error.reason}") from None
    except (AssertionError, ValueError, OverflowError) as error:  # An unknown %YAML version, or an escape past Unicode.
        raise invalid(path, text, 0, f"not valid YAML from here on: {error}") from None


def _is_string(scalar: Any) -> bool:
    return scalar.tag in _STRING_TAGS and bool(scalar.style or scalar.tag or not _NO_STRING.fullmatch(scalar.value))


def _joined(value: str) -> str:
    """With each pair of \\u escapes as one character."""
    return value.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def _leaf(text: str, slot: Slot, opened: list[_Collection]) -> Leaf:
    keys = tuple((each.key or "") if each.is_mapping else each.nodes - 1 for each in opened)
    parent = opened[-1]
    if parent.is_flow or not parent.is_mapping:
        return Leaf(keys, slot, parent.key_span, ", ")
    line_start = text.rfind("\n", 0, parent.key_span[0]) + 1
    above = text[text.rfind("\n", 0, max(line_start - 1, 0)) + 1 : line_start].strip()
    comment = above.lstrip("# ") if above.startswith("#") else ""
    return Leaf(keys, slot, parent.key_span, "\n" + " " * (parent.key_span[0] - line_start), comment)


def _slot(text: str, start: int, end: int, scalar: Any, is_flow: bool) -> Slot:
    value = _joined(scalar.value) if scalar.style == '"' else scalar.value
    write: Callable[[str], str] = quoted
    if scalar.style in ("|", ">") and value.strip():
        # The header and the blank lines around the words stay, and with them the white space around the message.
        start = text.index("\n", start) + 1
        body = text[start:end]
        start, end = end - len(body.lstrip()), start + len(body.rstrip())
        own_indent = len(value[: -len(value.lstrip())].rpartition("\n")[2])
        write = partial(_block, start - text.rfind("\n", 0, start) - 1 - own_indent, scalar.style == ">")
    elif scalar.style == "'":
        write = _single_quoted
    elif not scalar.style and not is_flow:
        write = _bare
    return Slot(start, end, value, value, write)


def _bare(value: str) -> str:
    return value if _BARE.fullmatch(value) and not UNPRINTABLE.search(value) else quoted(value)


def _single_quoted(value: str) -> str:
    return quoted(value) if "\n" in value or UNPRINTABLE.search(value) else "'" + value.replace("'", "''") + "'"


def _block(indent: int, is_folded: bool, value: str) -> str:
    if found := UNPRINTABLE.search(value.strip()):
        raise ContractError(f"it has the control character U+{ord(found[0]):04X}, which cannot stand here")
    if is_folded:
        # One line break between lines that are not indented would be read as a space.
        value = re.sub(r"(?m)^([^ \t\n].*+\n)(?=\n*+[^ \t\n])", r"\1\n", value)
    return re.sub(r"\n(?!\n)", "\n" + " " * indent, value.strip())
