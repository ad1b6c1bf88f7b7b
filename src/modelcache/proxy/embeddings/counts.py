"""What `stats` and the summary of `exec` say about the inputs of embedding requests."""

from typing import NamedTuple

from modelcache.cache.outcome import Outcome


class Vectors(NamedTuple):
    """The value of the reply to a whole batch."""

    body: bytes
    # For each of the client's inputs, without its vector.
    inputs: list[Outcome]
    # How many went to the provider.
    sent: int


def vectors_of(outcome: Outcome) -> Vectors | None:
    return outcome.reply.value if outcome.reply and isinstance(outcome.reply.value, Vectors) else None


def by_input(outcome: Outcome) -> list[Outcome]:
    """What `stats` counts in place of an answered batch; empty for any other request.

    The inputs of a hit share the call that it saved. Those that only made a call smaller save their tokens.
    """
    if not (vectors := vectors_of(outcome)):
        return []
    share = 1 / len(vectors.inputs) if outcome.hit else 0.0
    return [
        Outcome("", outcome.prompt, "", None if outcome.hit else each.miss, each.reply._replace(calls=share))
        for each in vectors.inputs
        if each.reply
    ]
