"""What each source of input yields."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from modelcache.masking.labels import NumberedFile

# A text, a diff whose lines are still to be labelled, or a row's fields as JSON data.
Value = str | Sequence[NumberedFile] | dict[str, Any]


class Item(NamedTuple):
    """The values of one question. They are read only when it is made, so that one bad file fails one item."""

    # Empty unless the run is a fan-out.
    name: str
    read: Callable[[], Mapping[str, Value]]
    # The file that fills {{ input }}, if one does.
    source: str = ""
