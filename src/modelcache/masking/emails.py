"""Finds e-mail addresses, and tells them from the many other things that hold an @."""

from modelcache.masking.span import Span, compiled

_AT = r"@(?<=[^\s@]@)"
_DOMAIN = r"((?:[^\x00-,./:-@\[-`{-\x7f]{1,63}+\.){1,8}[A-Za-z]{2,24})(?![A-Za-z0-9])"
_REST_OF_LOGIN = r"(?::[^\s/@]{0,100}+)?@"
_RESERVED = (".example.com", ".example.org", ".example.net", ".example", ".test", ".invalid", ".localhost")
_COMMON_ENDINGS = frozenset({"com", "org", "net", "edu", "gov", "io", "co", "de", "uk", "fr", "cn", "jp", "ru", "nl"})
# What follows the last dot in icon@2x.png, getty@tty1.service and weights@inputs.values.
_OTHER_ENDINGS = (
    " png jpg jpeg gif svg webp avif ico pdf js mjs cjs jsx ts tsx css scss html json yml yaml toml xml txt log lock "
    "map gz tgz whl jar patch diff rb utf conf service socket timer target slice mount "
    "data values grad real imag shape weight weights bias transpose mt "
)
# Countries' endings that files have too. They are taken for a file's in deploy@v2.sh and docs/notes@old.md.
_SHARED_ENDINGS = ("sh", "md", "py", "zip")
_OBJECTS = frozenset({"self", "this", "cls", "np", "numpy", "torch", "tf", "jnp"})
_STAND_IN = "masked-email-"
# Scripts beyond this one include those written without spaces, so their letters never join a Latin local part.
_LAST_CYRILLIC = "\u052f"
# A local part has at most 64 bytes. A longer run of such letters is a sentence.
_MAX_OTHER_LETTERS = 21


def find_emails(text: str) -> list[Span]:
    """The local part of every address that may be a real person's."""
    at = text.find("@", 1)
    # Decorators and diff labels need no regex.
    while at > 0 and ((text[at - 1].isascii() and not _is_local(text[at - 1])) or text[at - 2 : at] in (" +", " -")):
        at = text.find("@", at + 1)
    if is_escaped := "%" in text and "%40" in text:
        at = 0
    if at < 0:
        return []
    spans = []
    # A regex that starts with one fixed character searches many times faster.
    for match in compiled((rf"(?:{_AT}|%40)" if is_escaped else _AT) + _DOMAIN).finditer(text, at):
        at = match.start()
        start = _local_start(text, at)
        is_call = text.startswith(("(", "[", "_"), match.end())
        is_path = text.endswith("/", 0, start) and not text.endswith("//", 0, start)
        if _is_address(text[start:at], match[1], is_call, is_path) and not _is_user_name(text, start, match.end()):
            spans.append((start, at, "email"))
    return spans


def _is_local(character: str) -> bool:
    return (character.isalnum() and character <= _LAST_CYRILLIC) or character in "._+-"


def _local_start(text: str, at: int) -> int:
    start = at
    if text[at - 1 : at] > _LAST_CYRILLIC:
        from unicodedata import category  # Vowel signs are no letters to str.isalpha.

        while start and text[start - 1] > _LAST_CYRILLIC and category(text[start - 1])[0] in "LMN":
            start -= 1
        return start if at - start <= _MAX_OTHER_LETTERS else at
    # A URL writes the plus of ops+ci as %2B.
    while start and (_is_local(text[start - 1]) or text.startswith(("%2B", "%2b"), start - 1)):
        start -= 1
    before = text[max(start - 3, 0) : start].lower()
    if before.endswith(("o'", "d'")) and not before[:-2].isalnum():
        return start - 2
    if before.endswith("\\") and text[start] in "nrtu":  # An escape, as in JSON.
        start += 5 if text[start] == "u" else 1
    elif before.endswith("%") and text[start].isdigit():
        start += 2
    while start < at and text[start] in "._+-":  # A diff's sign, an ellipsis or Markdown's emphasis.
        start += 1
    return start


def _is_address(local: str, domain: str, is_call: bool, is_path: bool) -> bool:
    if local in ("", "git") or (local.startswith(_STAND_IN) and local.removeprefix(_STAND_IN).isdigit()):
        return False
    labels = domain.lower().split(".")
    if f".{domain.lower()}".endswith(_RESERVED):
        return False
    if labels[-1] in _COMMON_ENDINGS:
        return True
    is_version = labels[0].removeprefix("v").isdigit() and labels[1][0] in "0123456789x"
    is_product = is_call or labels[0] in _OBJECTS or max(len(local), len(labels[0])) == 1
    is_named_like_file = is_path or labels[0].strip("vx").isdigit()
    is_file = f" {labels[-1]} " in _OTHER_ENDINGS or (labels[-1] in _SHARED_ENDINGS and is_named_like_file)
    return not (is_version or is_product or (is_file and labels[-2] not in _COMMON_ENDINGS))


def _is_user_name(text: str, start: int, end: int) -> bool:
    """Whether this is the login in a URL, or a variable as in $USER@host and %s@host."""
    before = text[max(start - 100, 0) : start]
    if before.endswith("$") or (before.endswith("%") and text.startswith("s@", start)):
        return True
    _, scheme, login = before.rpartition("://")
    # In https://me@corp.com:password@host, the login is itself an address.
    if scheme and not login and "@" in text[start:end]:
        return not compiled(_REST_OF_LOGIN).match(text, end)
    return bool(scheme) and ":" in login and not any(mark in login for mark in " \t\n/?,;|\"'<>\\")
