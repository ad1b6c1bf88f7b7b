"""Finds generated values wherever they stand. Their looks and surroundings say whether they are credentials."""

from collections.abc import Iterator

from modelcache.masking.secrets.context import names_an_issuer, said_around
from modelcache.masking.secrets.names import PUBLIC, split_words, word_kind
from modelcache.masking.secrets.randomness import is_hex, looks_generated
from modelcache.masking.secrets.runs import Run, is_mixed
from modelcache.masking.secrets.shapes import is_id, is_issued
from modelcache.masking.secrets.values import GENERATED, decoded, is_location, is_secret
from modelcache.masking.span import POSSIBLE, Span, compiled

_URL_PATHS = (
    "hook", "/token/", "/key/", "/reset", "/integration", "/heartbeat/", "/push/", "hc-ping", "infura",
    "alchemy", "quiknode",
)  # fmt: skip
_URL = r"[\w./@%~+-]{1,400}"
_DIGESTS = ("sha1-", "sha256-", "sha384-", "sha512-")
_BEFORE_DATA = ("@", "#", "base64,", "h1:", "sha256:")
_REACH = 200


def find_unnamed(text: str, runs: list[Run]) -> Iterator[Span]:
    dull = set()
    for start, run in runs:
        if run in dull or text.endswith(_BEFORE_DATA, 0, start):
            continue
        if run.startswith("//") and text[start - 1 : start] == ":":
            yield from _in_path(text, start)
            continue
        if not _is_worth_a_look(run):
            dull.add(run)
            continue
        before = text[max(start - _REACH, 0) : start]
        if before.endswith("\\") or (run[0] in "+-" and before.rstrip("@0123456789 ")[-1:] in "\n"):
            start, run, before = start + 1, run[1:], before + run[0]  # An escape, or a diff's sign.
        end = start + len(run := run.rstrip("."))
        after = text[end : end + _REACH]
        end += 9 if run.startswith("ATATT") and after.startswith("=") else after[:2].count("=")
        if run.startswith("AA") and len(run) >= 35 and (bot := compiled(r"\d{8,10}:\Z").search(before[-11:])):
            yield start - len(bot[0]), start + len(run.partition("/")[0]), "token"  # A Telegram bot's.
        elif not after.startswith("(") and (kind := _kind(run, before, after)) and is_secret(run, GENERATED):
            yield start, end, kind


def _is_worth_a_look(run: str) -> bool:
    if run.startswith(_DIGESTS) or not is_mixed(run) or is_id(run) or is_location(run):
        return False
    return is_hex(run.rstrip(".")[-16:]) or (looks_generated(run.rstrip("."), 8) and not _is_alphabet(run.lower()))


def _is_alphabet(run: str) -> bool:
    return len(run) >= 20 and sum(map(str.__le__, run[:60], run[1:61])) > len(run[:60]) * 0.8


def _is_in_block(before: str, after: str) -> bool:
    """Whether the value has its line to itself, next to a line of base64 or what is left of one after masking."""
    before, after = (each.replace("\\r", "").replace("\\n", "\n") for each in (before, after))
    if len("".join(split_words(before.rpartition("\n")[2]))) > 2:
        return False
    neighbours = [*before.split()[-4:], *after.split()[:4]]
    return any("[secret:" in word or (len(word) > 40 and not any(map(word.__contains__, ".<"))) for word in neighbours)


def _kind(run: str, before: str, after: str) -> str:
    # Hex is far more often a hash or an ID than a secret, so it takes a word right before it.
    has_hex = len(run) >= 16 and is_hex(run[-16:])
    if not has_hex and not looks_generated(run, 12):
        return ""
    earlier, name = ["", "", *split_words(before[-24:].rpartition("\n")[2].rpartition("]")[2])][-2:]
    if len(run) >= 60 and not has_hex and set(run).isdisjoint("_-.") and _is_in_block(before, after):
        return ""
    if is_issued(run) and "AAAA" not in run.lstrip("A") and word_kind(name, earlier) != PUBLIC:
        return "token" * looks_generated(run, 12)
    if run.startswith(("LS0t", "eyJ", "ew")) and any(sign in decoded(run) for sign in ("PRIVATE KEY", '"auths"')):
        return "secret"
    said, is_near = said_around(before, after.lstrip("="))
    if said == PUBLIC:
        return POSSIBLE * _has_a_passwords_symbols(run, before, after)
    if is_near and said:
        return said * looks_generated(run, 12)
    if is_hex(run):
        return "token" * (len(run) in (32, 36) and names_an_issuer(before) and looks_generated(run, 12))
    is_doubtful = said == POSSIBLE or len(run) < 16
    is_data = has_hex or len(run) >= _REACH or "AAAA" in run
    fits = _is_like_a_password(run) and not after.startswith("=") if is_doubtful else not is_data
    if said and fits and not (said == "key" and run.islower()) and looks_generated(run, min(len(run), 20)):
        return said
    is_in_url = "://" in before.rpartition(" ")[2] or "." in run or after.startswith(("@", "="))
    return POSSIBLE * (not is_in_url and (_has_a_passwords_symbols(run, before, after) or _is_key(run, before, after)))


def _is_like_a_password(run: str) -> bool:
    is_mixed_case = min(sum(map(str.islower, run)), sum(map(str.isupper, run))) * 6 >= len(run)
    return 12 <= len(run) <= 20 and is_mixed_case and set(run).isdisjoint("_-./") and not decoded(run).isprintable()


def _has_a_passwords_symbols(run: str, before: str, after: str) -> bool:
    """No ID or hash has these, so it is enough that the value is a whole string or word."""
    is_whole = before[-1:] == after[:1] and after[:1] in "\"' "
    return is_whole and not set(run).isdisjoint("!@#$^&*") and _is_like_a_password(run) and looks_generated(run, 14)


def _is_key(run: str, before: str, after: str) -> bool:
    """Whether the value stands whole, and has an issuer's prefix or the size and alphabet of a key."""
    if len(run) < 27 or before.endswith("\\/") or after.startswith("\\/"):
        return False
    if prefix := compiled(r"[a-z]{2,10}[_-](?:[a-z]{1,4}\d?_)?(?=[\w-]{24})").match(run):
        body = run[prefix.end() :]
        # A long ID is hex or lower case too, so then the prefix must be an abbreviation that an underscore ends.
        is_like_id = is_hex(body[-16:]) or body.islower() or len(body) < 29
        is_plain = len(body) >= 32 and prefix[0].endswith("_") and (is_hex(body) or body.isalnum())
        return (is_plain or not is_like_id) and looks_generated(body, 30)
    is_field = before.endswith(":") or (before.endswith("=") and not before[-3:].isupper())
    has_size = (len(run) == 40 or (run.isalnum() and 32 <= len(run) <= 56)) and not is_hex(run[-16:])
    if is_field or not has_size or run.islower() or run.isupper() or "AAA" in run or _is_in_block(before, after):
        return False
    is_base58 = len(run) not in (32, 40) and set(run).isdisjoint("0OIl")  # A wallet's address, or a content ID.
    is_numbers = sum(map(str.isdigit, run)) > len(run) * 0.45
    return not (is_base58 or is_numbers or decoded(run).isprintable()) and looks_generated(run, 40)


def _in_path(text: str, start: int) -> Iterator[Span]:
    """The generated end of a URL's path, where the URL is a webhook's or otherwise lets in whoever has it."""
    before = text[max(start - 40, 0) : start].rpartition("\n")[2]
    if _is_private_path(before + text[start : start + 120]) and (url := compiled(_URL).match(text, start)):
        parts = url[0].rstrip("./").split("/")
        first = next((at for at in range(3, len(parts)) if _is_generated_part(parts[at].partition("@")[0])), 0)
        is_page = "." in parts[-1][-5:] or not {"blob", "commit", "tree", "raw", "compare", "d"}.isdisjoint(parts)
        if first and not is_page and _is_private_path(before + (lead := "/".join(parts[:first]) + "/")):
            yield start + len(lead), start + len("/".join(parts)), "token"


def _is_private_path(words: str) -> bool:
    return any(map(words.lower().__contains__, _URL_PATHS))


def _is_generated_part(part: str) -> bool:
    return looks_generated(part, 10 if part.isalnum() and not part.islower() else 16)
