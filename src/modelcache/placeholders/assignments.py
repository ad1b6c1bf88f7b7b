"""Finds secrets that have no shape of their own, by where they stand: after a telling name, or in a URL."""

from collections.abc import Iterator

from modelcache.placeholders.secret_values import (
    NAME_HINTS,
    is_location,
    is_reference,
    is_scrambled,
    is_sentence,
    is_stand_in,
    looks_random,
    mixes_characters,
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
_AFTER_NAME = (
    r"[(\[)]|<(?!/)",  # A call, a subscript, a last argument or a generic type.
    r"(?:(?:[?!]?\.|::|->)[A-Za-z_]\w*+)++(?![!@#$%^&*])",  # An attribute.
    r"(?: ?\| ?\w+)* -?[%}]\}",  # The end of a template tag.
)
_CODE = rf"[*&!]?[A-Za-z_]\w*+(?:{'|'.join(_AFTER_NAME)})|[(\[{{<]\w*"
# The colon inside a placeholder does not start a password.
_USER = r"""(?:\[(?:secret|volatile):[\w#-]{1,99}\]|[^\s/:@"'<>])*+"""
_LOGIN = rf"://({_USER})" + r"""(?::([^\s/"'<>]+|(?!\d*/)[\w+/=]{1,100}+))?@(?=[\w\[$%{])"""
_CURL_LOGIN = r""" (?:-u ?|--user[ =])["']?(?:\[\w+:[\w#-]{1,99}\]|[^\s:"']){1,100}+:([^\s"']+)"""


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
        authority = text[at : at + 300].partition("/")[0]
        if "@" in authority or ":" in authority or len(authority) == 300:
            return True
    return False


def _value_start(text: str, lead: str, name: str, name_end: int) -> int | None:
    """Where the value begins, if the name is given one: by a sign, as a command's option, or as an XML element."""
    following = text[name_end : name_end + 40].lstrip("\\\"'] \t")
    if following.startswith((":", "=", "?=", "!=")):
        # A test's result, a placeholder, or the name of a secret in an ARN.
        is_label = following[0] == ":" and (name == "PASS" or (name == "secret" and lead in ("[", ":")))
        sign = None if is_label or following.startswith("::") else compiled(_SIGN).match(text, name_end)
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
    if code := _code_at(text, start):
        return start, start + len(code), False
    bare = compiled(_BARE).match(text, start)
    assert bare is not None  # It can match the empty text.
    value = bare[1].rstrip(",;:.)]}")
    is_assigned_name = "=" in text[start - 2 : start] and _is_variable(value)
    is_code = not is_setting and (is_assigned_name or (kind in ("token", "key") and _names_a_secret(value)))
    is_secret = not is_code and _is_secret(value, kind, is_quoted=is_setting) and not is_reference(bare[1])
    return bare.start(1), bare.start(1) + len(value), is_secret


def _code_at(text: str, start: int) -> str:
    """The opening of a bare value that is a call, a subscript, an attribute or a nested structure, else ""."""
    code = compiled(_CODE).match(text, start)
    if code is None or (mixes_characters(code[0]) and not _names_a_secret(code[0][:-1])):
        return ""
    word = text[start : start + 40].split()[0]
    is_password = any(mark in word for mark in "!@#$%^&?") and not any(quote in word for quote in "\"'`")
    return "" if is_password and is_scrambled(word) else code[0]


def _is_variable(value: str) -> bool:
    """Whether a bare value reads as a name in snake_case, as "sha256_digest" does and "summer_2024" does not."""
    is_name = "_" in value and value.isidentifier() and (value.islower() or value.isupper())
    return is_name and not value[-2:].isdigit() and not looks_random(value)


def _names_a_secret(value: str) -> bool:
    """Whether a bare value is itself a name or a type for one, such as "v2_session_token" or "Ed25519PrivateKey"."""
    return value.isidentifier() and any(hint in value or hint.title() in value for hint in NAME_HINTS)


def _is_literal(value: str) -> bool:
    return not (is_reference(value) or is_stand_in(value))


def _is_secret(value: str, kind: str, is_quoted: bool) -> bool:
    if len(value) < 6 or is_location(value) or not _is_literal(value):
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
