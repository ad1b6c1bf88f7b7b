"""Judges whether a value could be a secret."""

from functools import cache

from modelcache.placeholders.span import compiled

_LOWER = b"abcdefghijklmnopqrstuvwxyz"
_SYMBOLS = b"!@#$%^&*()=+[]{}<>,;:?~|"
# Each character's sort: "a", "A", "0" or "!".
_SORTS = bytes.maketrans(
    _LOWER + _LOWER.upper() + b"123456789" + _SYMBOLS, b"a" * 26 + b"A" * 26 + b"0" * 9 + b"!" * len(_SYMBOLS)
)
_LETTERS = bytes(byte if byte in _LOWER else ord(" ") for byte in bytes(range(256)).lower())
# The stuff of examples, defaults and messages. A value made only of these protects nothing.
_STAND_INS = (
    "a access admin an and api app auth bad bar baz be bearer change changeit changeme ci confirm database db default "
    "demo dev dummy empty enter example fake false filtered foo for forgot gitlab goes guest here hidden in insert "
    "invalid is key keys local localhost mariadb masked me minio mock mongo must my mysql needed new nil no none not "
    "null of old ollama openai optional or pass passphrase passwd password placeholder please postgres postgresql pw "
    "pwd rabbitmq real redacted redis repeat replace required reset root runner sample secret sk some str string "
    "super test testing the this to todo token true undefined unset unused update user username value with wrong x "
    "yes your argon bcrypt encrypted hashed private public "
)
# The openings of template tags and of placeholders. No span may cut through either.
_TAGS = ("{{", "{%", "{#", "[secret:", "[volatile:", "masked-email-")
_EXPANSIONS = ("}}", "%}", "#}", "${", "$(", "#{", "<%")
_SHELL_VARIABLES = r"(?>(?:\$(?:[a-z_]++\d?|[A-Z_]++\d?|\d)[-:./]?)+)"
_REFERENCE = r"[$@:][A-Za-z_][\w.:]*|%\w+%|.*%(?:\(\w+\))?[srd]\W*|.*\{[\w.!:\[\]]*\}.*|<.*>|\[.*\]|\*\w+"


def is_literal(value: str) -> bool:
    return not (is_reference(value) or is_stand_in(value))


def is_stand_in(value: str) -> bool:
    """Whether the value is an example or a default, such as "changeme", "your-api-key", "xxxx" or "postgres"."""
    if len(set(value)) < 3 or "..." in value or "***" in value:
        return True
    words = split_words(value)
    digits = "".join(filter(str.isdigit, value[:200]))
    return value.isascii() and digits in "1234567890" and bool(words or digits) and all(map(_is_stock_word, words))


def is_sentence(value: str) -> bool:
    """Whether words with spaces between them are a message rather than a passphrase."""
    if any(map(mixes_characters, value[:200].split())):
        return False
    return value[0].isupper() or not value[-1].isalnum() or not _stand_ins().isdisjoint(split_words(value))


def is_reference(value: str) -> bool:
    """Whether the value only says where the secret comes from: a variable, a template tag or a placeholder."""
    if value.startswith(("${", "$(")) or any(tag in value for tag in _TAGS):
        return True
    if value.startswith("$") and compiled(_SHELL_VARIABLES).fullmatch(value):
        return True
    if not any(mark in value for mark in "$@:%{}<[*") or is_scrambled(value):
        return False
    if any(mark in value for mark in _EXPANSIONS):
        return True
    return len(value) <= 200 and bool(compiled(_REFERENCE).fullmatch(value)) and not looks_random(value[1:])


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
    """Whether the value seems generated: mixed characters, digits among letters, or letters that no one could say."""
    if mixes_characters(value) or is_scrambled(value):
        return True
    words = split_words(value)
    if words and sum(map(str.isdigit, value[:200])) >= 8 and value.isalnum():
        return True
    return any(len(word) >= 12 and sum(map(word.count, "aeiouy")) * 4 <= len(word) for word in words)


def looks_strong(value: str) -> bool:
    """Whether the value is one word that seems generated, or chosen to meet a password policy."""
    meets_policy = any(map(str.isdigit, value)) and value not in (value.lower(), value.upper())
    return " " not in value and (meets_policy or looks_random(value))


def mixes_characters(value: str) -> bool:
    """Whether case and digits alternate more often than they do in words and identifiers."""
    sorts = value[:200].encode("ascii", "replace").translate(_SORTS)
    changes = sum(map(sorts.count, (b"aA", b"a0", b"A0", b"0a", b"0A", b"AAa")))
    return changes >= 3 and changes * 9 >= len(sorts) * 2


def is_scrambled(value: str) -> bool:
    """Whether letters, digits and symbols alternate as in a generated password, and more than in the densest code."""
    sorts = value[:200].encode("ascii", "replace").translate(_SORTS)
    changes = sum(map(sorts.count, (b"aA", b"a0", b"A0", b"0a", b"0A", b"a!", b"A!", b"0!", b"!a", b"!A", b"!0")))
    return len(sorts) >= 10 and changes * 5 >= len(sorts) * 2 and (b"0" in sorts or (b"a" in sorts and b"A" in sorts))


def split_words(text: str) -> list[str]:
    """The lower-cased words of snake_case, kebab-case or camelCase text."""
    letters = text[:200].encode("ascii", "replace")
    sorts = letters.translate(_SORTS).replace(b"aA", b"a^").replace(b"AAa", b"A^a")
    words = letters.translate(_LETTERS).decode()
    while (at := sorts.rfind(b"^")) > 0:
        words, sorts = f"{words[:at]} {words[at:]}", sorts[:at]
    return words.split()


@cache
def _stand_ins() -> frozenset[str]:
    return frozenset(_STAND_INS.split())


def _is_stock_word(word: str, parts: int = 3) -> bool:
    """Whether the word is a stand-in, or a few run together as in "mysecretpassword"."""
    if word in _stand_ins() or not word.strip("x"):
        return True
    cuts = range(2, min(len(word) - 1, 11)) if parts > 1 else ()
    return any(word[:cut] in _stand_ins() and _is_stock_word(word[cut:], parts - 1) for cut in cuts)
