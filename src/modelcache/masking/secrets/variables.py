"""Judges which of the job's variables hold secrets, and how a text might spell them."""

from collections.abc import Iterator, Mapping

from modelcache.masking.secrets.logins import password_past_its_sign
from modelcache.masking.secrets.names import NAME_HINTS, name_kind
from modelcache.masking.secrets.randomness import looks_generated
from modelcache.masking.secrets.values import is_location, is_reference, is_stand_in

_SHORTEST_VALUE = 8
# Below this, a value of plain words is likely to be in the text for other reasons.
_SHORTEST_PHRASE = 16


def is_secret_variable(name: str, value: str) -> bool:
    """Whether the name announces a secret, and the value is distinctive enough to be masked wherever it appears."""
    value = value.strip()
    if len(value) < _SHORTEST_VALUE or not _has_hint(name) or name == "PWD":
        return False
    if "webhook" in name.lower() and "://" in value:
        return any(len(part) >= _SHORTEST_PHRASE and looks_generated(part) for part in value.split("/")[3:])
    if not name_kind(name)[0] or is_location(value) or is_stand_in(value):
        return False
    if looks_generated(value):
        return True
    if is_reference(value):
        return False
    is_plain = value.isdigit() or all(character.isalpha() or character in " ._-" for character in value)
    is_mixed_case = value[1:] not in (value[1:].lower(), value[1:].upper())
    return len(value) >= _SHORTEST_PHRASE or is_mixed_case or not is_plain


def _has_hint(name: str) -> bool:
    # Each suspect costs a pass over every text, and a job has many a *_PATH.
    name = name.lower().replace("_path", "")
    return "webhook" in name or any(map(name.__contains__, NAME_HINTS))


def suspect_variables(env: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    for name, value in env.items():
        if len(value) < _SHORTEST_VALUE:
            continue
        if _has_hint(name):
            yield name, value.strip()
        if "://" in value and "@" in value:  # DATABASE_URL, say.
            password = _url_password(value)
            yield "PASSWORD", password
            if "%" in password:
                from urllib.parse import unquote  # Too slow an import for every hit.

                yield "PASSWORD", unquote(password)


def _url_password(url: str) -> str:
    """The password, even if it holds an unescaped slash, or else a token that stands for the user."""
    rest = url.partition("://")[2]
    authority = rest.partition("/")[0]
    if "@" not in authority and (":" not in authority or authority.rpartition(":")[2].isdigit()):
        return ""
    user, _, password = (authority if "@" in authority else rest).rpartition("@")[0].partition(":")
    password = password_past_its_sign(rest[len(user) + 1 :]) or password
    return password or (user if len(user) >= _SHORTEST_PHRASE and looks_generated(user) else "")


def spellings_of(value: str) -> set[str]:
    """The value as it is, as JSON and a URL would write it, and each generated line of one that has several."""
    spellings = {value}
    if not value.replace("-", "").replace("_", "").isalnum():
        spellings.add(value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n"))
        if "\n" in value:
            spellings.update(line for line in value.split() if len(line) >= _SHORTEST_PHRASE and looks_generated(line))
        else:
            spellings.add(value.translate({ord(mark): f"%{ord(mark):02X}" for mark in " !#$%&'()*+,/:;=?@[]^"}))
    return {spelling for spelling in spellings if len(spelling) >= _SHORTEST_VALUE}
