"""Scripted replies to the pieces of documents, alone or in packs."""

import re


def items_of(request):
    """A pack's items by property name; empty for a call about one item."""
    fence = request.prompt.split()[0]
    pieces = re.split(rf"(?m)^{fence} (item\d+)\n", request.prompt) if fence.startswith("===") else []
    return {name: text.removesuffix("\n") for name, text in zip(pieces[1::2], pieces[2::2], strict=True)}


def texts_of(request):
    return [*items_of(request).values()] or [request.prompt]


def answering(translate):
    """A reply function that gives each item what `translate` makes of its text."""
    return lambda request: (
        {name: translate(text) for name, text in items_of(request).items()} or translate(request.prompt)
    )
