"""A model's value as a cell that a spreadsheet shows, and never runs."""

import re
from typing import Any

from modelcache.base import jsontext

# Some spreadsheets take the full-width forms too.
_FORMULA_STARTS = "=+-@\uff1d\uff0b\uff0d\uff20"
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(?:[.,][0-9]+)?(?:[eE][-+]?[0-9]+)?")
# Every usual separator, since a spreadsheet may be set to split at several.
_NEEDS_QUOTES = re.compile(r'[,;|"\t\r\n]')


def cell(value: Any, separator: str, has_quoting: bool = True) -> str:
    text = "" if value is None else value if isinstance(value, str) else jsontext.dumps(value)
    if not has_quoting:
        text = " ".join(text.replace(separator, " ").splitlines())
    # Where the file has no quoting, a spreadsheet would still take the quotes off "=1+1".
    if _may_be_formula(text) or (not has_quoting and text.lstrip().startswith('"')):
        text = f"'{text}"
    if has_quoting and (_NEEDS_QUOTES.search(text) or separator in text):
        return '"' + text.replace('"', '""') + '"'
    return text


def _may_be_formula(text: str) -> bool:
    """Spaces and invisible characters are passed over, as an import may drop them."""
    for character in text:
        if character in _FORMULA_STARTS or character in "\t\r":
            return not _NEGATIVE_NUMBER.fullmatch(text)
        if character.isprintable() and character != " ":
            break
    return False
