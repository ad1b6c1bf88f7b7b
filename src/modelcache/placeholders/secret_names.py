"""Judges whether the name of a variable or a field announces a secret."""

from functools import lru_cache

from modelcache.placeholders.secret_values import split_words

# Every name that announces a secret holds one of these.
NAME_HINTS = ("pass", "pw", "secret", "token", "key", "auth", "credential", "_pat")

_PASSWORD_ENDINGS = ("password", "passwd", "passphrase", "pwd")
_TOKEN_ENDINGS = ("token", "credential", "credentials", "authorization", "apikey", "secretkey", "accesskey", "authkey")
# Words that may follow the telling one, as in SECRET_KEY_BASE and DB_PASSWORD_PROD.
_SUFFIXES = " base value data plain raw b prod production staging stage dev test ci old new ro rw admin root eu us "
_SECRET_KEYS = (
    " api access secret private priv signing encryption master account auth app client license deploy ssh "
    "subscription shared session service admin "
)
_OPEN_KEYS = " cache public pub publishable project issue gpg primary foreign sort partition idempotency object host "
_OPEN_TOKENS = " page next continuation pagination sync cancel key "
_PAT_ISSUERS = " gh github gl gitlab git ado azure devops docker "
# After the telling word, these make the name one of something about a secret, as in TOKEN_URL.
_DESCRIPTIONS = (
    " file filename path dir url uri name names user username id ids type header endpoint host arn version ttl expiry "
    "expires expiration at env var length len min max size count limit regex regexp re pattern format chars charset "
    "alphabet policy rules hash hasher digest sha algorithm method mode prefix suffix field param label message "
    "error prompt command cmd timeout lifetime address issuer audience scope ref class provider backend region "
)


@lru_cache(maxsize=4096)
def secret_kind(name: str) -> str | None:
    """What a variable or field of this name holds: "password", "secret", "token", "key", or None."""
    words = split_words(name)
    while len(words) > 1 and f" {words[-1]} " in _SUFFIXES:
        words.pop()
    before, last = ["", "", *words][-2:]
    if last.endswith(_PASSWORD_ENDINGS) or (last in ("pass", "pw") and (before or name.isupper())):
        return None if name in ("PWD", "OLDPWD") else "password"
    if last.endswith("secret") or (before, last) == ("secret", "key"):
        return "secret"
    if last.endswith(_TOKEN_ENDINGS) or last == "auth" or (last == "pat" and f" {before} " in _PAT_ISSUERS):
        return None if f" {before} " in _OPEN_TOKENS else "token"
    if last == "key" and before:
        is_secret = f" {before} " in _SECRET_KEYS or (name.isupper() and f" {before} " not in _OPEN_KEYS)
        return "key" if is_secret else None
    return None


@lru_cache(maxsize=4096)
def inner_kind(name: str) -> str | None:
    """The kind that a name in capitals only suggests, as TOKEN_FOR_DEPLOYS and RELEASE_PAT do."""
    words = split_words(name) if name.isupper() else []
    for at in reversed(range(len(words))):
        word, before = words[at], words[at - 1] if at else ""
        if f" {word} " in _DESCRIPTIONS:
            return None
        if word in ("password", "secret", "token") or (word == "key" and f" {before} " in _SECRET_KEYS):
            return word
        if word == "pat" and before:
            return "token"
    return None
