"""Which parts of one row correspond to which of another."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from math import inf

# How many old parts may become how many new ones: reworded, deleted, added, split or joined.
_STEPS = ((1, 1), (1, 0), (0, 1), (1, 2), (2, 1), (1, 3), (3, 1), (1, 4), (4, 1))
_COST_OF_A_BREAK, _COST_OF_A_LONE_PART = 0.25, 0.55
_DRIFT = 3
_MOST_CELLS = 50_000

# A part's length, and whether it is a piece.
Size = tuple[int, bool]


def same(old: Sequence[str], new: Sequence[str]) -> dict[int, int]:
    """Where the old items are among the new, as far as their order has stayed."""
    shorter = min(len(old), len(new))
    head = next((n for n in range(shorter) if old[n] != new[n]), shorter)
    tail = next((n for n in range(shorter - head) if old[-1 - n] != new[-1 - n]), shorter - head)
    left, right = old[head : len(old) - tail], new[head : len(new) - tail]
    blocks = SequenceMatcher(None, left, right).get_matching_blocks()
    pairs = [(i + n, j + n) for i, j, size in blocks for n in range(size)]
    # Among repeated items, such as a table's cells, a diff takes one that changed for one added and one deleted.
    if len(left) == len(right):
        pairs = max([(n, n) for n in range(len(left)) if left[n] == right[n]], pairs, key=len)
    return {
        **{n: n for n in range(head)},
        **{head + i: head + j for i, j in pairs},
        **{len(old) - n: len(new) - n for n in range(tail, 0, -1)},
    }


def steps(old: Sequence[Size], new: Sequence[Size]) -> list[tuple[int, int]]:
    """How a stretch that a person edited falls into edits, each as counts of old and new parts.

    The manifest has none of the old words, so this goes by lengths, as the alignment of translations long has.
    """
    if not (old and new):
        return [(1, 0)] * len(old) + [(0, 1)] * len(new)
    low, high = min(0, len(new) - len(old)) - _DRIFT, max(0, len(new) - len(old)) + _DRIFT
    if len(old) * (high - low) > _MOST_CELLS:
        return [(1, 1)] * len(old) if len(old) == len(new) else [(len(old), len(new))]
    best: dict[tuple[int, int], tuple[float, tuple[int, int]]] = {(0, 0): (0, (0, 0))}
    for i in range(len(old) + 1):
        for j in range(max(0, i + low), min(len(new), i + high) + 1):
            for a, b in _STEPS:
                if before := best.get((i - a, j - b)):
                    cost = before[0] + _cost(old[i - a : i], new[j - b : j])
                    if cost < best.get((i, j), (inf,))[0]:
                        best[i, j] = cost, (a, b)
    path, i, j = [], len(old), len(new)
    while i or j:
        path.append(step := best[i, j][1])
        i, j = i - step[0], j - step[1]
    return path[::-1]


def _cost(old: Sequence[Size], new: Sequence[Size]) -> float:
    if not (old and new):
        return _COST_OF_A_LONE_PART
    before, after = (sum(length for length, _ in sizes) for sizes in (old, new))
    is_mixed = len({is_piece for _, is_piece in (*old, *new)}) > 1
    return abs(before - after) / (before + after + 1) + _COST_OF_A_BREAK * (len(old) + len(new) - 2) + is_mixed
