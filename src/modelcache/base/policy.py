"""When the cache may answer, and which calls it must not keep."""

from collections.abc import Mapping
from typing import Any, NamedTuple

_HIGHEST_STORED = {"temperature": 0.3, "n": 1, "candidateCount": 1, "candidate_count": 1}


class Policy(NamedTuple):
    max_age: float
    refresh: bool = False
    offline: bool = False
    # Why the cache is neither read nor written for this request; empty when it is.
    uncacheable: str = ""
    # Whether an answer stands after the provider has moved on to another version of the model.
    keep_across_versions: bool = False
    # As `refresh`, for the answers that came back untranslated.
    refresh_untranslated: bool = False
    why_refresh: str = "a fresh answer was asked for"


def why_sampled(parameters: Mapping[str, Any]) -> str:
    """Why a call is creative, so that repeating its answer would be wrong; empty when it is not."""
    nested = parameters.get("generationConfig") or parameters.get("generation_config")
    for table in (parameters, nested if isinstance(nested, dict) else {}):
        for name, highest in _HIGHEST_STORED.items():
            if name in table and _number(table[name]) > highest:
                return f"{name} {_number(table[name]):g} is above {highest}, so the reply is sampled and not stored"
    return ""


def _number(value: Any) -> float:
    try:
        return float(value)  # Some servers take "0.9" for a number.
    except (TypeError, ValueError, OverflowError):
        return 0.0
