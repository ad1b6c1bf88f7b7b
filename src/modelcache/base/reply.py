"""What comes back from a model, in terms that no provider owns."""

from typing import Any, NamedTuple


class Reply(NamedTuple):
    """A complete reply. A provider gives its text as `value`; after the contract check it is the parsed value."""

    value: Any
    # The model version that the provider reported, or "".
    model: str = ""
    input_tokens: int = 0
    output_tokens: int = 0
    seconds: float = 0.0
    # How many earlier replies broke the contract before this one met it.
    rejected: int = 0
    # Why this reply may be delivered but not stored.
    uncacheable: str = ""
    # With `same_structure`, a digest of the text that it was compared with, so that a hit need not compare again.
    copy_of: str = ""
    # If another cache had it: the date of the entry there, which a copy keeps so that the two expire together.
    cached_at: float | None = None
    # The parts of `input_tokens` that the provider read from its own prompt cache, and wrote to it.
    cached_tokens: int = 0
    cache_write_tokens: int = 0
