"""What the checks of a reply have in common. Each fault is worded for the model to repair."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from modelcache.base.errors import ContractError
from modelcache.base.units import some_of

_MOST_FAULTS, _MOST_QUOTED, _LONGEST_QUOTE = 4, 3, 60


def refuse_any(faults: Iterable[str]) -> None:
    if found := list(islice(faults, _MOST_FAULTS)):
        raise ContractError("; ".join(found))


def differences(what: str, found: Iterable[str], wanted: Iterable[str]) -> Iterator[str]:
    found, wanted = Counter(found), Counter(wanted)
    if missing := wanted - found:
        yield lacks(what, missing)
    elif added := found - wanted:
        yield f"it adds the {what} {quote(*sorted(added))}"


def lacks(what: str, missing: Iterable[str]) -> str:
    return f"it lacks or has changed the {what} {quote(*sorted(missing))}, which must be copied exactly"


def quote(*texts: str) -> str:
    lines = (" ".join(text[: 4 * _LONGEST_QUOTE].split()) for text in texts)
    return some_of([f'"{line[:_LONGEST_QUOTE]}{"..." * (len(line) > _LONGEST_QUOTE)}"' for line in lines], _MOST_QUOTED)


def unpaired(tags: Sequence[tuple[str, str]]) -> list[str]:
    """The closing tags that close nothing before them, or close across another pair. Each tag is a slash and a name."""
    closed = {name for slash, name in tags if slash}
    opened: list[str] = []
    found = []
    for slash, name in tags:
        if slash and opened[-1:] == [name]:
            opened.pop()
        elif slash:
            found.append(name)
        elif name in closed:
            opened.append(name)
    return found
