"""Judges whether a name announces a secret, and whether a value could be one."""

from functools import cache, lru_cache
from itertools import pairwise

from modelcache.placeholders.span import compiled

# Every name that secret_kind() accepts holds one of these.
NAME_HINTS = ("pass", "pwd", "secret", "token", "key", "auth", "credential", "webhook")

_PASSWORD_ENDINGS = ("password", "passwd", "passphrase", "pwd")
_TOKEN_ENDINGS = ("token", "credential", "credentials", "authorization", "apikey", "secretkey", "accesskey", "authkey")
# Words that may follow the telling one, as in SECRET_KEY_BASE and DB_PASSWORD_PROD.
_SUFFIXES = " base value data plain raw b prod production staging stage dev test ci old new ro rw "
_SECRET_KEYS = (
    " api access secret private priv signing encryption master account auth app client license deploy ssh "
    "subscription shared session service admin "
)
_OPEN_KEYS = " cache public pub publishable project issue gpg primary foreign sort partition idempotency object host "
_OPEN_TOKENS = " page next continuation pagination sync cancel key "
# The stuff of examples, defaults and messages. A value made only of these protects nothing.
_STAND_INS = (
    "a access admin an and api app auth bad bar baz be bearer change changeit changeme ci database db default demo dev "
    "dummy empty enter example fake false filtered foo for gitlab goes guest here hidden in insert invalid is key "
    "keys local localhost mariadb masked me minio mock mongo must my mysql needed new nil no none not null of old "
    "ollama openai optional or pass passphrase passwd password placeholder please postgres postgresql pw pwd rabbitmq "
    "real redacted redis replace required root runner sample secret sk some str string super test testing the this "
    "to todo token true undefined unset unused user username value with wrong x yes your"
)
_REFERENCE_MARKS = (
    "{{",
    "}}",
    "{%",
    "%}",
    "{#",
    "#}",
    "${",
    "$(",
    "#{",
    "<%",
    "[secret:",
    "[volatile:",
    "masked-email-",
)
_REFERENCE = r"[$@:][A-Za-z_][\w.:]*|\$\d|%\w+%|.*%(?:\(\w+\))?[srd]\W*|.*\{[\w.!:\[\]]*\}.*|<.*>|\[.*\]|\*\w+"


@lru_cache(maxsize=4096)
def secret_kind(name: str) -> str | None:
    """What a variable or field of this name holds: "password", "secret", "token", "key", or None."""
    words = _words(name)
    while len(words) > 1 and f" {words[-1]} " in _SUFFIXES:
        words.pop()
    before, last = ["", "", *words][-2:]
    if last.endswith(_PASSWORD_ENDINGS) or (last == "pass" and (before or name.isupper())):
        return None if name in ("PWD", "OLDPWD") else "password"
    if last.endswith("secret") or (before, last) == ("secret", "key"):
        return "secret"
    if last.endswith(_TOKEN_ENDINGS) or last == "auth":
        return None if f" {before} " in _OPEN_TOKENS else "token"
    if last == "key" and before:
        is_secret = f" {before} " in _SECRET_KEYS or (name.isupper() and f" {before} " not in _OPEN_KEYS)
        return "key" if is_secret else None
    return None


def is_stand_in(value: str) -> bool:
    """Whether the value is an example or a default, such as "changeme", "your-api-key", "xxxx" or "postgres"."""
    if len(set(value)) < 3 or "..." in value or "***" in value:
        return True
    words = _words(value)
    digits = "".join(filter(str.isdigit, value))
    return digits in "1234567890" and bool(words or digits) and all(map(_is_stock_word, words))


def is_sentence(value: str) -> bool:
    """Whether words with spaces between them are a message rather than a passphrase."""
    return value[0].isupper() or not value[-1].isalnum() or not _stand_ins().isdisjoint(_words(value))


def is_reference(value: str) -> bool:
    """Whether the value only says where the secret comes from: a variable, a template tag or a placeholder."""
    if any(mark in value for mark in _REFERENCE_MARKS):
        return True
    if len(value) > 200 or not any(mark in value for mark in "$@:%{<[*"):
        return False
    return compiled(_REFERENCE).fullmatch(value) is not None and not looks_random(value[1:])


def is_location(value: str) -> bool:
    """Whether the value is a path or a URL. Base64 may start with a slash too, but does not read as words."""
    if value.startswith(("./", "../", "~/", "arn:")) or "://" in value or value[1:3] == ":\\":
        return True
    if value.endswith((".pem", ".key", ".json", ".txt", ".crt", ".yml", ".yaml", ".gpg", ".p12")):
        return True
    return value.startswith("/") and any(
        part.isalpha() and part.islower() for part in value.split("/")[1:3] if part[2:]
    )


def looks_random(value: str) -> bool:
    """Whether the value seems generated: words and identifiers keep to one sort of character for longer."""
    sample = value[:200]
    sorts = [_sort(character) for character in sample]
    changes = sum(
        first != second and "-" not in (first, second) and (first, second) != ("A", "a")
        for first, second in pairwise(sorts)
    )
    if changes >= 3 and changes * 9 >= len(sample) * 2:
        return True
    if sorts.count("0") >= 8 and changes >= 1:
        return True
    return any(len(word) >= 12 and sum(map(word.count, "aeiouy")) * 4 <= len(word) for word in _words(sample))


def _sort(character: str) -> str:
    if character.isalpha():
        return "A" if character.isupper() else "a"
    return "0" if character.isdigit() else "-"


def _words(text: str) -> list[str]:
    """The lower-cased words of snake_case, kebab-case or camelCase text."""
    letters = []
    previous = ""
    for character in text[:200]:
        if character.isupper() and previous.islower():
            letters.append(" ")
        letters.append(character if character.isalpha() else " ")
        previous = character
    return "".join(letters).lower().split()


@cache
def _stand_ins() -> frozenset[str]:
    return frozenset(_STAND_INS.split())


def _is_stock_word(word: str, parts: int = 3) -> bool:
    """Whether the word is a stand-in, or a few run together as in "mysecretpassword"."""
    if word in _stand_ins() or not word.strip("x"):
        return True
    cuts = range(2, min(len(word) - 1, 11)) if parts > 1 else ()
    return any(word[:cut] in _stand_ins() and _is_stock_word(word[cut:], parts - 1) for cut in cuts)
