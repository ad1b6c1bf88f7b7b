"""Finding where a model has put a pack's copies under the wrong items.

One that joins two items gives each later answer to the item before. Plain text would pass its own check there.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import combinations

# What a copy has letter for letter: inline code, link targets, arguments and placeholders.
_LITERAL = re.compile(r"`[^`]++`|\]\([^()\s]++\)|\{[\w.]++\}|\[(?:secret|volatile):[^\[\]]++\]")
# A shorter text may by chance be the translation of another.
_DISTINCT_LETTERS = 20
# Of these, a translation mostly keeps names, terms and numbers.
_WORD = re.compile(r"[a-z]{3,}+|\d++")
# Between two related languages, a word in each direction may be chance.
_FEWEST_CROSSED = 3


def slipped(sources: Sequence[str], copies: Sequence[str]) -> set[int]:
    """The copies that show signs of another item, and those around them up to one that is surely its own item's."""
    own, found = ([_signs(text) for text in texts] for texts in (sources, copies))
    known, doubtful = set[str]().union(*own), set[int]()
    for start, source in enumerate(sources):
        if not any(sign.strip("`") not in source for sign in (found[start] & known) - own[start]):
            continue
        for step, number in ((-1, start - 1), (1, start)):
            while 0 <= number < len(sources) and number not in doubtful and not _is_anchored(own, found, number):
                doubtful.add(number)
                number += step
        doubtful.add(start)
    return doubtful.union(*_swapped(sources, copies))


def _swapped(sources: Sequence[str], copies: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Pairs in which each copy has words that only the other's source has, and none that only its own has."""
    own, found = ([set(_WORD.findall(text.lower())) for text in texts] for texts in (sources, copies))
    for one, other in combinations(range(len(sources)), 2):
        ones, others = own[one] - own[other], own[other] - own[one]
        crossed = found[other] & ones, found[one] & others
        is_enough = sum(map(len, crossed)) >= _FEWEST_CROSSED or crossed == (ones, others)
        if all(crossed) and is_enough and not (found[one] & ones or found[other] & others):
            yield one, other


def _is_anchored(own: Sequence[set[str]], found: Sequence[set[str]], number: int) -> bool:
    beside = [*own[max(0, number - 1) : number], *own[number + 1 : number + 2]]
    return bool((found[number] & own[number]).difference(*beside))


def _signs(text: str) -> set[str]:
    """Its literals, and its letters, which give away a text that was copied as it came."""
    letters = "".join(filter(str.isalpha, text))
    return {*_LITERAL.findall(text), *[letters] * (len(letters) >= _DISTINCT_LETTERS)}
