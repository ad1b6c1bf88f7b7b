"""Finds secrets that have no shape of their own, by the telling name that they are given to."""

import re
from collections.abc import Iterator

from modelcache.placeholders import code_values
from modelcache.placeholders.secret_names import NAME_HINTS, inner_kind, secret_kind
from modelcache.placeholders.secret_values import (
    is_literal,
    is_location,
    is_reference,
    is_sentence,
    looks_random,
    looks_strong,
)
from modelcache.placeholders.span import Span, compiled

_HINTS = tuple(hint.encode() for hint in NAME_HINTS)
_NAME_CHARACTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
_LONGEST_NAME = 64
# How far to look on either side of a value. Minified code has lines of any length.
_CONTEXT = 200
_PREFIX = r"(?i:[bruf]{1,2}|[L@$])?"
_TYPE = r"&?(?:'static )?[\w.]++(?:[\[<][\w.,|\[\]<> ]{1,60}?)??\??(?: ?\| ?\w++){0,4}"
# What may stand between a name and its sign when a string follows: `: Optional[str]`, ` string` or `[32]`.
_DECLARATION = rf"""(?:\??: ?(?:{_TYPE} |&?str|[sS]tring)| string |\[\w*\] ?)= *(?={_PREFIX}["'`])"""
_SIGN = rf"""{_DECLARATION}|\\*["']?\]?[ \t]*(?:=>|[:?!=]?==?|:)[ \t]*"""
_SIGN_STARTS = (":", "=", "?=", "?:", "!=", "string =", "[")
_SETTERS = ("define(", "env(", "environ.get(", "property(")
_SECOND_ARGUMENT = r"""["'] ?, *(?=["'])"""
_SCHEME = r"(?:(?:[Bb]earer|Basic|[Tt]oken) )?"
_QUOTE = r"""(?P<quote>"{3}|'{3}|\\?["'`])"""
_QUOTED = rf"(?P<prefix>{_PREFIX}){_QUOTE}{_SCHEME}(?P<value>(?>(?:(?!(?P=quote))(?:\\.|.)){{1,4000}}))(?P=quote)"
# A bare value ends at a space, a quote, an escaped line break, a closing tag, or the next field of a query string.
_BARE = _SCHEME + r"""((?>(?:[^\s"'`\\&;,<]++|&&|[&;,](?![\w ]{1,30}=)|<(?!/)|\\(?![nrt"'\\]))*))"""
_MINIFIED_FIELD = r"""([^\s"'`,}]*+)"""


def find_assigned(text: str, ascii_text: bytes) -> Iterator[Span]:
    """`ascii_text` is the same text at one byte a character."""
    lowered = ascii_text.lower()
    for hint in _HINTS:
        end = 0
        while (at := lowered.find(hint, end)) >= 0:
            after = text[at : at + _LONGEST_NAME]
            end = at + len(after) - len(after.lstrip(_NAME_CHARACTERS))
            before = text[max(at - _LONGEST_NAME, 0) : at]
            lead = before.rstrip(_NAME_CHARACTERS)
            name = before[len(lead) :] + text[at:end]
            if (kind := secret_kind(name) or inner_kind(name)) and (start := _value_start(text, lead, name, end)):
                start, end, is_secret = _read_value(text, start, kind, lead, name, text[end:start])
                if is_secret and (secret_kind(name) or looks_strong(text[start:end])):
                    yield start, end, kind


def _value_start(text: str, lead: str, name: str, name_end: int) -> int | None:
    """Where the value begins, if the name is given one. `lead` is the text before the name."""
    after = text[name_end : name_end + 40]
    following = after.lstrip("\\\"'] \t")
    if following.startswith(_SIGN_STARTS):
        is_other_colon = following[0] == ":" and _is_other_colon(lead, name, after)
        sign = None if is_other_colon else compiled(_SIGN).match(text, name_end)
        return sign.end() if sign else None
    if after.startswith(" "):
        is_option = name.startswith("--") and not following.startswith("-")
        is_defined = lead.endswith("ENV ") or (lead.endswith("#define ") and after.lstrip().startswith('"'))
        return name_end + len(after) - len(after.lstrip(" ")) if is_option or is_defined else None
    if after.startswith(("'", '"')) and lead[:-1].rstrip().lower().endswith(_SETTERS):
        comma = compiled(_SECOND_ARGUMENT).match(text, name_end)
        return comma.end() if comma else None
    return name_end + 1 if lead.endswith("<") and after.startswith(">") else None


def _is_other_colon(lead: str, name: str, after: str) -> bool:
    """Whether the colon belongs to a test's result, a placeholder, an ARN, a URL, a scope or `a ? "password" : b`."""
    is_choice = not after.startswith(":") and lead.rstrip("\"' ").endswith("?")
    is_label = name == "PASS" or (name == "secret" and lead.endswith(("[", ":")))
    return is_choice or is_label or lead.endswith("://") or after.startswith("::")


def _read_value(text: str, start: int, kind: str, lead: str, name: str, sign: str) -> tuple[int, int, bool]:
    """The value's span and whether it is a secret. If it is none, the span ends where the search should go on."""
    if any(quote in text[start : start + 3] for quote in "\"'`") and (quoted := compiled(_QUOTED).match(text, start)):
        is_secret = _is_secret(quoted["value"], kind, is_quoted=True) and _is_string(quoted, sign)
        return (*quoted.span("value"), True) if is_secret else (start, start, False)
    if code := code_values.code_opening(text, start):
        return start, start + len(code), False
    is_minified = sign == '":' or (sign == ":" and lead.endswith(("{", ",")))
    bare = compiled(_MINIFIED_FIELD if is_minified else _BARE).match(text, start)
    assert bare is not None  # It can match the empty text.
    value = bare[1].rstrip(",;:.)]}")
    start, end = bare.start(1), bare.start(1) + len(value)
    is_setting = name.isupper() and (sign == "=" or lead.endswith("ENV "))
    if not _is_secret(value, kind, is_quoted=is_setting) or is_reference(bare[1]) or code_values.is_notation(bare[1]):
        return start, end, False
    is_code = not is_setting and (
        (kind in ("token", "key") and code_values.names_a_secret(value))
        or code_values.is_expression(value, lead, sign, text[end : end + _CONTEXT])
    )
    return start, end, not is_code


def _is_string(quoted: re.Match[str], sign: str) -> bool:
    """Whether what stands between the quotes is plain text, and not code."""
    value, quote = quoted["value"], quoted["quote"]
    before = quoted.string[max(quoted.start() - _CONTEXT, 0) : quoted.start()]
    return not (
        code_values.is_between_strings(value, quote, before)
        or code_values.is_computed(value, quoted["prefix"], quote, sign)
        or code_values.is_notation(value)
    )


def _is_secret(value: str, kind: str, is_quoted: bool) -> bool:
    if len(value) < 6 or is_location(value) or not is_literal(value):
        return False
    if " " in value:
        return kind == "password" and value.isascii() and not is_sentence(value)
    has_digit = any(map(str.isdigit, value))
    if kind in ("token", "key"):  # Parsers and dictionaries have tokens and keys too.
        is_long_code = len(value) >= (12 if value.isalnum() else 16) and has_digit and "." not in value
        return value.isascii() and (is_long_code or (len(value) >= 8 and looks_random(value)))
    if has_digit or looks_random(value) or any(mark in value[1:] for mark in "!@#$%^&*"):
        return True
    # One plain word is a variable or a type unless it is quoted, and a label if it names the field again.
    return is_quoted and value.isascii() and "passw" not in value.lower() and "secret" not in value.lower()
