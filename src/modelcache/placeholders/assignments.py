"""Finds secrets that have no shape of their own, by where they stand: after a telling name, or in a URL."""

from collections.abc import Iterator

from modelcache.placeholders.secret_values import (
    NAME_HINTS,
    is_location,
    is_reference,
    is_sentence,
    is_stand_in,
    looks_random,
    secret_kind,
)
from modelcache.placeholders.span import Span, compiled

_HINTS = tuple(hint.encode() for hint in NAME_HINTS)
_NAME_CHARACTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
_LONGEST_NAME = 64
_SIGN = r"""\\*["']?\]?[ \t]*(?::[ ]?&?(?:str|string|String)[ ]?=|=>|[:?!=]?==?|:)[ \t]*"""
_SCHEME = r"(?:(?:[Bb]earer|Basic|[Tt]oken) )?"
_QUOTED = r"""[bru]?(\\?["'`])""" + _SCHEME + r"((?:(?!\1)(?:\\.|.)){1,4000}+)\1"
# A bare value ends at a space, a quote, an escaped line break, a closing tag, or the next field of a query string.
_BARE = _SCHEME + r"""((?:[^\s"'`\\&;,<]++|[&;,](?![\w ]{1,30}=)|<(?!/)|\\(?![nrt"'\\]))*+)"""
_CODE = r"[*&!(\[-]*[A-Za-z_]\w*(?:(?:\??\.|::|->)[A-Za-z_]\w*)*"
_LOGIN = r"""://([^\s/:@"'<>]*+)(?::([^\s/"'<>]+))?@(?=[\w\[$%{])"""
_CURL_LOGIN = r""" (?:-u ?|--user[ =])["']?[^\s:"']{1,100}:([^\s"']+)"""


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
            if (kind := secret_kind(name)) and (start := _value_start(text, lead[-1:], name, end)):
                is_setting = name.isupper() and text[end:start] == "="
                start, end, is_secret = _read_value(text, start, kind, is_setting)
                if is_secret:
                    yield start, end, kind


def find_logins(text: str) -> Iterator[Span]:
    """The passwords in URLs and in `curl -u`, and tokens that take the place of a URL's user name."""
    if "@" in text and _has_login(text):
        for match in compiled(_LOGIN).finditer(text):
            if match[2] and _is_literal(match[2]) and match[2] != match[1]:
                yield *match.span(2), "password"
            if len(match[1]) >= 20 and _is_literal(match[1]) and looks_random(match[1]):
                yield *match.span(1), "token"
    if "curl " in text:
        for match in compiled(_CURL_LOGIN).finditer(text):
            if _is_literal(match[1]) and not match[1].isdigit() and not match[1].startswith("/"):
                yield *match.span(1), "password"


def _has_login(text: str) -> bool:
    at = 0
    while (at := text.find("://", at) + 3) > 2:
        slash = text.find("/", at)
        if text.find("@", at, slash if slash > 0 else None) > 0:
            return True
    return False


def _value_start(text: str, lead: str, name: str, name_end: int) -> int | None:
    """Where the value begins, if the name is given one: by a sign, as a command's option, or as an XML element."""
    following = text[name_end : name_end + 40].lstrip("\\\"'] \t")
    if following.startswith((":", "=", "?=", "!=")):
        is_placeholder = lead == "[" and name == "secret"
        sign = None if is_placeholder or following.startswith("::") else compiled(_SIGN).match(text, name_end)
        return sign.end() if sign else None
    is_option = name.startswith("--") and text.startswith(" ", name_end) and not following.startswith("-")
    is_element = lead == "<" and text.startswith(">", name_end)
    return name_end + 1 if is_option or is_element else None


def _read_value(text: str, start: int, kind: str, is_setting: bool) -> tuple[int, int, bool]:
    """The value's span and whether it is a secret. If it is none, the span ends where the search should go on."""
    if any(quote in text[start : start + 2] for quote in "\"'`") and (quoted := compiled(_QUOTED).match(text, start)):
        if _is_secret(quoted[2], kind, is_quoted=True):
            return *quoted.span(2), True
        return start, start, False
    bare = compiled(_BARE).match(text, start)
    assert bare is not None  # It can match the empty text.
    start, value = bare.start(1), bare[1].rstrip(",;:.)]}")
    code = compiled(_CODE).match(value)
    if code and _is_code(code[0], value[code.end() :]):
        return start, start + code.end(), False
    if value.startswith(("{", "[", "(", "<")) and not looks_random(value):
        return start, start, False
    return start, start + len(value), not is_reference(bare[1]) and _is_secret(value, kind, is_quoted=is_setting)


def _is_code(name: str, rest: str) -> bool:
    """Whether a bare value is a call, a subscript or an attribute."""
    is_expression = rest.startswith(("(", "[", "<")) or "." in name or "::" in name or "->" in name
    return is_expression and not looks_random(name + rest[:8])


def _is_literal(value: str) -> bool:
    return not (is_reference(value) or is_stand_in(value))


def _is_secret(value: str, kind: str, is_quoted: bool) -> bool:
    if len(value) < 6 or is_location(value) or not _is_literal(value):
        return False
    if " " in value:
        return kind == "password" and value.isascii() and not is_sentence(value)
    has_digit = any(map(str.isdigit, value))
    if kind in ("token", "key"):  # Parsers and dictionaries have tokens and keys too.
        return value.isascii() and ((len(value) >= 8 and looks_random(value)) or (len(value) >= 16 and has_digit))
    if has_digit or looks_random(value) or any(mark in value[1:] for mark in "!@#$%^&*"):
        return True
    # One plain word is a variable or a type unless it is quoted, and a label if it names the field again.
    return is_quoted and value.isascii() and not value.istitle() and not any(h in value.lower() for h in NAME_HINTS)
