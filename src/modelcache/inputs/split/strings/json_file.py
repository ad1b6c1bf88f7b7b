"""The strings of a JSON file, and where they stand."""

import json
import re

from modelcache.base import jsontext
from modelcache.base.errors import UsageError
from modelcache.inputs.split.strings.catalog import Slot, invalid, quoted
from modelcache.inputs.split.strings.tree import Leaf, Tree

# Enough to walk a text that is known to be valid.
_TOKEN = re.compile(r'("(?>(?:[^"\\]++|\\.)*)")(\s*+:)?|[\[\]{},]')


def read(text: str, path: str) -> Tree:
    _check(text, path)
    tree = Tree([], [])
    keys: list[str | int] = []
    key_span, separator, previous_end = (0, 0), "", 0
    for token in _TOKEN.finditer(text):
        if string := token[1]:
            value = json.loads(string) if "\\" in string else string[1:-1]
            if token[2]:
                keys[-1], key_span = value, token.span(1)
                separator = "," + text[previous_end : token.start()]
                if len(keys) == 1:
                    tree.roots.append((value, *key_span))
            else:
                tree.leaves.append(Leaf(tuple(keys), Slot(*token.span(), value, value, quoted), key_span, separator))
        elif token[0] in "[{":
            keys.append(0 if token[0] == "[" else "")
        elif token[0] != ",":
            keys.pop()
        elif isinstance(keys[-1], int):
            keys[-1] += 1
        previous_end = token.end()
    return tree


def _check(text: str, path: str) -> None:
    if not text.strip():
        return
    try:
        jsontext.check_nesting(text)
        value = json.loads(text, parse_int=float)
    except json.JSONDecodeError as error:
        raise invalid(path, text, error.pos, f"not valid JSON: {error.msg.removesuffix(' at')}") from None
    except ValueError as error:
        raise UsageError(f"{path or 'the input'}: {error}") from None
    if not isinstance(value, dict | list):
        raise invalid(path, text, 0, "a locale file holds an object or an array, not a single value")
