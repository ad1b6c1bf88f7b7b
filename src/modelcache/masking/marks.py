"""What placeholders and line labels look like, for all the code that must recognise them."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import cache
from itertools import accumulate, pairwise

SECRET_START = "[secret:"
VOLATILE_START = "[volatile:"
EMAIL_START = "masked-email-"

# Models tend to change the case of a word that starts a sentence, so case tells no two placeholders apart.
_PLACEHOLDER = r"\[(?:secret|volatile):[\w-]+(?:#\d+)?\]|masked-email-\d+"
# A model may take the brackets for punctuation, and leave them out.
_BARE = r"(?<!\[)(?:secret|volatile):[\w-]{1,99}#\d+"
# It may also escape them, encode them for a URL or drop the number, and then no value can be put back.
_DAMAGED = r"(?:secret|volatile)(?::|%3a)[\w-]{1,99}(?:#|%23)\d+|\[(?:secret|volatile):[\w-]+|masked-email-\d+"
# These guards leave pkg@1, and the host in user:[secret:password#1]@10.0.0.1, alone.
LABEL_GUARD = r"(?<![\w@\]])"
_LABEL_NUMBER = r"(\d{1,9})(?!\w|\.\d)"


def may_hold_placeholder(text: str) -> bool:
    """A test far cheaper than compiling the pattern."""
    lowered = text.lower()
    return SECRET_START in lowered or VOLATILE_START in lowered or EMAIL_START in lowered


@cache
def pattern(label_prefix: str = "") -> re.Pattern[str]:
    """Matches a placeholder, or a label with its number in group 1 and the end of a range (@3-7) in group 2."""
    prefix = re.escape(label_prefix)
    label = rf"|{LABEL_GUARD}{prefix}{_LABEL_NUMBER}(?:[-\u2013](?:{prefix})?{_LABEL_NUMBER})?"
    return re.compile(_PLACEHOLDER + (label if label_prefix else ""), re.ASCII | re.IGNORECASE)


@cache
def lenient_pattern() -> re.Pattern[str]:
    """Matches a placeholder, with or without its brackets."""
    return re.compile(f"{_PLACEHOLDER}|{_BARE}", re.ASCII | re.IGNORECASE)


def traces_in(text: str) -> set[str]:
    """The start of each placeholder in the text, whole or damaged, in lower case."""
    lowered = text.lower()
    has_start = any(start in lowered for start in ("secret:", "secret%", "volatile:", "volatile%", EMAIL_START))
    return set(re.findall(_DAMAGED, lowered, re.ASCII)) if has_start else set()


def marks_in(texts: Iterable[str], label_prefix: str = "") -> set[str]:
    """Every placeholder and label in the texts, and whatever starts like a placeholder."""
    found: set[str] = set()
    for text in texts:
        if label_prefix or may_hold_placeholder(text):
            for match in pattern(label_prefix).finditer(text):
                found.update([label_prefix + number for number in match.groups() if number] or [match[0].lower()])
            found.update(re.findall(r"\[(?:secret|volatile):[\w#-]*\]?", text.lower(), re.ASCII))
    return found


def with_whole_placeholders(pieces: list[str]) -> list[str]:
    """The same text in as many pieces. A placeholder that they cut goes to the piece in which it ends."""
    if len(pieces) < 2:
        return pieces
    text = "".join(pieces)
    starts = {at: match.start() for match in lenient_pattern().finditer(text) for at in range(*match.span())}
    borders = [starts.get(at, at) for at in accumulate(map(len, pieces), initial=0)]
    return [text[start:end] for start, end in pairwise(borders)]


def replace_outside(text: str, value: str, mark: str) -> str:
    """Not inside a placeholder, whose kind may be the very word that is a weak password."""
    gaps, kept = pattern().split(text), [*pattern().findall(text), ""]
    return "".join(gap.replace(value, mark) + each for gap, each in zip(gaps, kept, strict=True))


def count_placeholders(text: str) -> Counter[str]:
    return Counter(map(str.lower, pattern().findall(text)) if may_hold_placeholder(text) else ())


def mistranslated_address(texts: Iterable[str], prompt: str) -> str:
    """A stand-in of the prompt that the texts give with its number and domain, but in other words."""
    if EMAIL_START not in prompt:
        return ""
    word, ending = EMAIL_START[:-1], r"-\d{1,9}@[\w.-]*\w"
    given = set(re.findall(rf"{word}({ending})", prompt))
    found = (match for text in texts for match in re.findall(rf"(?i)(?<![\w-])([\w-]+)({ending})", text) if given)
    # Any other plain word, as in user-1@, is an address that the model has made up.
    changed = (end for name, end in found if not re.fullmatch(rf"(?ai).*{word}|(?!.*mail)[a-z]+", name))
    return next((word + end for end in changed if end in given), "")
