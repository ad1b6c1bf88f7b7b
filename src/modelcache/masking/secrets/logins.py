"""Finds the credentials in URLs, also those with symbols that should have been escaped."""

from collections.abc import Iterator

from modelcache.masking.secrets.values import ANY, GENERATED, is_reference, is_secret
from modelcache.masking.span import Span, compiled, occurrences

# The colon inside a placeholder does not start a password, nor does one in an IPv6 address.
USER = r"""(?>(?:\[(?:secret|volatile):[\w#-]{1,99}\]|[^\s/:@"'<>\[]){0,200})"""
_BEFORE_PASSWORD = rf"://({USER})((?<!/git)@[\w.-]{{1,99}}+)?:"
_PORT = r"(?i:\d*/|\d+\?\w+=|[${]*\w*port\}?/)"
# The second sort has symbols that should have been escaped. A quote before an operator ends the URL's string.
_PASSWORD = r"""([^\s/"'<>]{1,4000})|((?>(?:[^\s"'@:]|:(?!//)|'(?![+.,)\]])){1,100}))"""
_HOST = r"(?=@(?!sha256:)[\w\[$%{])"  # Not the digest in docker://image:tag@sha256:...
_HOST_CHARACTERS = "abcdefghijklmnopqrstuvwxyz0123456789.-_:"
_REACH = 200


def find_logins(text: str) -> Iterator[Span]:
    for at in occurrences(text, "://"):
        authority = text[at + 3 : at + _REACH].partition("/")[0]
        if "@" in authority or ":" in authority or len(authority) == _REACH - 3:
            yield from _login(text, at)
    for at in occurrences(text, "@tcp("):  # Go's MySQL driver.
        login = compiled(r"""(?:^|[\s"'=`])\w+:([^\s"']+)\Z""").search(text, max(at - 99, 0), at)
        if login and is_secret(login[1], ANY):
            yield *login.span(1), "password"


def _login(text: str, at: int) -> Iterator[Span]:
    if before := compiled(_BEFORE_PASSWORD).match(text, at):
        (user, domain), start = before.groups(), before.end()
        if is_secret(password := password_past_its_sign(text[start : start + _REACH]), ANY):
            yield start, start + len(password), "password"
        elif found := compiled(rf"(?=({_PORT})?)(?:{_PASSWORD}){_HOST}").match(text, start):
            port, _, raw = found.groups()
            # After a port or user@host, words and slashes are a path.
            is_doubtful = port or (raw and (domain or "." in user))
            if found[0] != user and is_secret(found[0], GENERATED if is_doubtful else ANY):
                yield *found.span(), "password"
    token = compiled(rf"://(?=[^\s/:@]{{20}})({USER})(?::[^\s@]{{0,4000}}+)?{_HOST}").match(text, at)
    if token and is_secret(token[1], GENERATED):
        yield *token.span(1), "token"


def password_past_its_sign(rest: str) -> str:
    """The password at the start of `rest` if it holds an @ and then a /, which would end a well-formed URL's host."""
    if rest.count("@") < 2:
        return ""
    for end in ("://", " ", "\t", "\n", "\\n", '"', "'", "@sha256:"):
        rest = rest.partition(end)[0]
    password = rest.rpartition("@")[0]
    first, _, after = password.partition("@")
    host, slash, path = after.partition("/")
    host = host.rpartition("@")[2]
    # A real path has an @ before a git revision, in npm's scopes and in a query.
    if not slash or path.endswith(".git") or first.partition("/")[0].isdigit() or any(map(is_reference, (first, host))):
        return ""
    if host and not host.strip(_HOST_CHARACTERS):
        is_sure = ":" in host or host == "localhost" or ("." in host and host[-2:].isalpha()) or host.count(".") == 3
        is_scope = password.endswith("/") and path == path.lower()
        return "" if is_sure or is_scope or "=" in path.partition("?")[2] else password
    return password
