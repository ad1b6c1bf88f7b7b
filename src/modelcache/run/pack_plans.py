"""Which questions go into one call."""

from collections.abc import Sequence

from modelcache.base.digests import digest
from modelcache.run.context import Packing
from modelcache.run.known_sizes import ITEM_OVERHEAD
from modelcache.run.question import Question
from modelcache.upstream.caps import cap_in

# Providers limit the size of a schema, and a model's care for each item falls with their number.
MAX_ITEMS = 50

_USUAL_CAP = 8192
# English has four bytes a token, and a translation may take twice the tokens.
_COPIED_BYTES_PER_TOKEN = 2
_LEAST_TOKENS = 16
_OPEN_PACKS = 20


def plan_packs(questions: Sequence[Question], packing: Packing, is_stable: bool = False) -> list[list[int]]:
    """Group the questions' positions. Only like questions share a pack.

    With `is_stable`, an edit changes few packs besides its own, at the price of packs that are less full.
    """
    alike: dict[tuple[str, str], list[int]] = {}
    for position, question in enumerate(questions):
        alike.setdefault((question.system, question.label_prefix), []).append(position)
    cap = _output_cap(questions[0]) if questions else 0
    shares = [_share(question, packing.size, cap) for question in questions]
    packs = []
    for positions in alike.values():
        if is_stable:
            packs += _cut_by_content(positions, shares, questions)
        else:
            packs += _first_fit(positions, shares, 1 if packing.is_pieces else _OPEN_PACKS)
    return sorted(packs)


def _output_cap(question: Question) -> int:
    return cap if (cap := cap_in(question.prompt.parameters)) > 0 else _USUAL_CAP


def _share(question: Question, most_bytes: int, cap: int) -> float:
    """How much of a pack the question takes, by the limit that it comes nearest to."""
    copied = (len(question.copy_of.encode()) + ITEM_OVERHEAD) / _COPIED_BYTES_PER_TOKEN
    return max(len(question.text.encode()) / most_bytes, max(copied, _LEAST_TOKENS) / cap)


def _first_fit(positions: list[int], shares: list[float], open_packs: int) -> list[list[int]]:
    packs: list[list[int]] = []
    rooms: list[float] = []
    for position in positions:
        recent = range(max(len(packs) - open_packs, 0), len(packs))
        fitting = (n for n in recent if shares[position] <= rooms[n] and len(packs[n]) < MAX_ITEMS)
        if (chosen := next(fitting, len(packs))) == len(packs):
            packs.append([])
            rooms.append(1 + 1e-9)
        packs[chosen].append(position)
        rooms[chosen] -= shares[position]
    return packs


def _cut_by_content(positions: list[int], shares: list[float], questions: Sequence[Question]) -> list[list[int]]:
    """End each pack at the lowest hash in the last two thirds of what fits. Cuts then soon fall where they did."""
    packs, start = [], 0
    while start < len(positions):
        fitting = _first_fit(positions[start : start + MAX_ITEMS], shares, 1)[0]
        if start + len(fitting) < len(positions):
            last = min(fitting[len(fitting) // 3 :], key=lambda position: digest(questions[position].text))
            fitting = fitting[: fitting.index(last) + 1]
        packs.append(fitting)
        start += len(fitting)
    return packs
