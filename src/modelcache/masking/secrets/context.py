"""Reads what the text around a generated value says about it, whatever the language or format."""

from modelcache.masking.secrets.names import PUBLIC, name_kind, split_words, word_kind
from modelcache.masking.secrets.randomness import looks_generated
from modelcache.masking.secrets.values import NEW_LINE
from modelcache.masking.span import POSSIBLE, compiled

_CREDENTIAL_WORDS = " login otp totp pepper signing license keystore keychain keymaterial "
_COLLECTIONS = " secrets tokens keys apikeys passwords "
_SECTIONS = ("secrets", "tokens", "api_keys", "apikeys", "passwords", "credentials", "literals", "stringdata")
_CREDENTIAL_CALLS = " authenticate hmac sign jwt fernet encrypt decrypt crypt cipher client "
# Their keys are bare hex or UUIDs, which nothing else tells from a hash or an ID.
_ISSUERS = " algolia algoliasearch amplitude bugsnag codecov datadog mixpanel pagerduty pusher rollbar snyk twilio "
_USERS = " user username admin root sa "
# These stand between a name and its value, as in `token = String::from("...")`.
_FILLERS = " is to value string str from fromhex hex bytes byte new of buffer b "
_URL_FIELDS = " sig signature key code hmac jwt sas ticket appid "
_NAME_AFTER = rf"""\\?["']?(?:{NEW_LINE})? +(?:name|key)[:=] ?\\?["']?([\w.-]+)"""


def said_around(before: str, after: str) -> tuple[str, bool]:
    """What the nearest telling word announces, and whether it is the value's own name or that of the call."""
    *earlier, line = before.replace("\\n", "\n").split("\n")
    if earlier[-1:] == ["\0"] and not line:  # In the proxy's text, the name of the field comes before this mark.
        return PUBLIC * any(word_kind(word, "") == PUBLIC for word in split_words("".join(earlier[-2:]))), True
    if "[secret:" in line or "[volatile:" in line:  # This has been scanned before, when other words stood here.
        return PUBLIC, False
    if len("".join(split_words(line.rstrip(" \t\"':=")[-12:]))) < 2 and (head := _head(earlier, line)):
        line = head
    words = ["", "", *split_words(" ".join(map(_unless_generated, line[-120:].split())))]
    if kind := _said_by_syntax(line, words, after):
        return kind, True
    said, is_near = _said_by_words(line, words)
    placed = _said_by_position(line.rstrip("\\\"'"), words, after)
    if said and (is_near or placed != "password"):
        return said, is_near
    may_be_entry = line.rstrip("\"' ").endswith((":", "=")) and any(map(before.lower().__contains__, _SECTIONS))
    if may_be_entry and _head(earlier, line).lower().rstrip("\"':=[{ \r").endswith(_SECTIONS):
        return "secret", True
    return placed, False


def _head(earlier: list[str], line: str) -> str:
    """The line that opens the list, mapping or call of which this line is an item."""
    column = _column(line) if earlier else 0
    for each in reversed(earlier):
        outdent = column - _column(each)
        if "[secret:" in each or outdent < -1:
            break
        is_opening = each.rstrip(" \r|>-\\").endswith((":", "=", "(", "[", "{"))
        if (is_opening and (outdent > 0 or ":" not in line[-3:])) or " --" in each[-30:]:
            return each
        if outdent > 1:
            break
    return ""


def _column(line: str) -> int:
    """Where the line's own text starts, past a diff's label or a log's prefix."""
    return prefix.end() - 1 if (prefix := compiled(rf"{NEW_LINE} *(?:- )?").match("\n" + line)) else 0


def _unless_generated(word: str) -> str:
    """Random text is full of short words by chance."""
    if len(word) < 20 or word.isalpha():
        return word
    return compiled(r"[\w+-]{20,}").sub(lambda run: "" if looks_generated(run[0], 16) else run[0], word)


def _said_by_syntax(line: str, words: list[str], after: str) -> str:
    """A cookie, a field of a signed URL or an Authorization header, a named pair, or a telling call's argument."""
    sign, last = line.rstrip("\\\"' ")[-1:], line.rpartition(" ")[2].lower()
    is_session = last.endswith(("session=", "sessid="))
    if is_session or (sign in ("=", ":") and ("cookie" in words or "cookies" in words)):
        return "token"
    is_field = last.endswith("=") and any(mark in last for mark in ("?", "&", ";", "u0026"))
    if is_field and (f" {words[-1]} " in _URL_FIELDS or (words[-1] == "hash" and "expires=" in last)):
        return "token"
    is_authorization = "authorization" in words[-3 if line.endswith(" ") else -2 : -1]
    is_header = "x" in words[-5:-2] and words[-1] in ("token", "key") and "x-" in line[-40:].lower()
    if (
        is_authorization
        or (words[-1] == "signature" and "authorization" in words)
        or (is_header and words[-2] != "idempotency")
    ):
        return "token"
    if words[-1] == "value" and (name := compiled(_NAME_AFTER).match(after)):
        return name_kind(name[1])[0]
    if sign in ("(", ",", "b") and line.endswith(("'", '"')) and line.count("(") > line.count(")"):
        call = split_words(line.rpartition("(")[0].rpartition(" ")[2].replace("client.", ""))
        return "secret" * any(f" {word} " in _CREDENTIAL_CALLS for word in call[-2:])
    return "secret" * (" secret set " in line or " secret put " in line or line.endswith((" -k ", " -K ")))


def _said_by_words(line: str, words: list[str]) -> tuple[str, bool]:
    is_near = True
    for word, previous in zip(words[:-9:-1], words[-2::-1], strict=False):
        is_telling = f" {word} " in _CREDENTIAL_WORDS or f" {previous}{word} " in _CREDENTIAL_WORDS
        if kind := word_kind(word, previous) or "secret" * is_telling:
            return kind, is_near
        if f" {word} " in _COLLECTIONS:
            is_list = line.rstrip(" \r\"'").endswith((":", "[", "=")) and not line.endswith(('": "', '= "'))
            return "secret", is_near and is_list and (word != "keys" or bool(word_kind("key", previous)))
        is_near = is_near and f" {word} " in _FILLERS
    if words[-1] == "key":  # Alone, it may be a key of a cache or a map.
        return "key", bool(
            compiled(r"(?:--key.|<Key>|(?:\b(?:key|KEY) =|[a-z]Key ?=|-Key:) ?\W?)\Z").search(line[-12:])
        )
    return "", False


def _said_by_position(line: str, words: list[str], after: str) -> str:
    """As in `user:password@host`, a line of .pgpass, `-p password` and `open(user, "password")`."""
    last = line.rpartition(" ")[2]
    if words[-1] == "session":
        return "token"
    if last.endswith(":") and "arn:" not in last and '":' not in last:
        is_pgpass = last.count(":") == 4 and not last.split(":")[1].strip("0123456789*")
        is_login = after.startswith("@") or "@" in last[1:] or is_pgpass or f" {words[-1]} " in _USERS
        return "password" if is_login or last == "/p:" else POSSIBLE * last.startswith(("'", '"'))
    if line.endswith((" -p ", " -P ", " /p ", " -N ")) or (line.endswith(", ") and f" {words[-1]} " in _USERS):
        return "password"
    is_argument = line.endswith(("', ", '", ')) and line.count("(") > line.count(")")
    return POSSIBLE * (is_argument or any(f" {word} " in _USERS for word in words[-2:]))


def names_an_issuer(before: str) -> bool:
    return any(f" {word} " in _ISSUERS for word in split_words(before[-60:].rpartition("\n")[2]))
