"""Finds the passwords in URLs and in `curl -u`, and tokens that take the place of a URL's user name."""

import re
from collections.abc import Iterator

from modelcache.placeholders.secret_values import is_literal, looks_random
from modelcache.placeholders.span import Span, compiled

# The colon inside a placeholder does not start a password, nor does one in an IPv6 address.
_USER = r"""(?>(?:\[(?:secret|volatile):[\w#-]{1,99}\]|[^\s/:@"'<>\[]++)*)"""
_PORT = r"(?i:\d*/|\d+\?\w+=|[${]*\w*port\}?/)"
_PLAIN_PASSWORD = r"""[^\s/"'<>]+"""
# One with symbols that should have been escaped. A quote before an operator ends the string that holds the URL.
_RAW_PASSWORD = r"""(?>(?:[^\s"'@:]|:(?!//)|'(?![+.,)\]])){1,100})"""
_PASSWORD = rf"(?!{_PORT})(?P<password>{_PLAIN_PASSWORD}|(?P<raw>{_RAW_PASSWORD}))"
_HOST = r"(?!sha256:)[\w\[$%{]"  # Not the digest in docker://image:tag@sha256:...
_LOGIN = rf"://(?P<user>{_USER})(?:(?P<domain>(?<!/git)@[\w.-]++)?:{_PASSWORD})?@(?={_HOST})"
_CURL_LOGIN = r""" (?:-u ?|--user[ =])["']?(?>(?:\[\w+:[\w#-]{1,99}\]|[^\s:"']){1,100}):([^\s"']+)"""


def find_logins(text: str) -> Iterator[Span]:
    if "@" in text and _has_login(text):
        for match in compiled(_LOGIN).finditer(text):
            if _has_password(match):
                yield *match.span("password"), "password"
            if len(match["user"]) >= 20 and is_literal(match["user"]) and looks_random(match["user"]):
                yield *match.span("user"), "token"
    if "curl " in text:
        for match in compiled(_CURL_LOGIN).finditer(text):
            if is_literal(match[1]) and not match[1].isdigit() and not match[1].startswith("/"):
                yield *match.span(1), "password"


def _has_login(text: str) -> bool:
    at = 0
    while (at := text.find("://", at) + 3) > 2:
        authority = text[at : at + 300].partition("/")[0]
        if "@" in authority or ":" in authority or len(authority) == 300:
            return True
    return False


def _has_password(login: re.Match[str]) -> bool:
    password = login["password"]
    if not password or password == login["user"] or not is_literal(password):
        return False
    # After user@host, words and slashes are a repository's path.
    return not login["raw"] or looks_random(password) or not (login["domain"] or "." in login["user"])
