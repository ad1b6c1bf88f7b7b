"""What became of one request: a hit, or a miss and why."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from modelcache.base.errors import ModelcacheError, ReplyError
from modelcache.base.reply import Reply
from modelcache.base.units import format_duration, plural

REASONS = ("new", "changed", "expired", "corrupt", "model-changed", "refresh", "uncacheable")
VARIABLE = "variables."
# The part that holds a piece of a document.
PIECE = "text"

_INPUTS = ("input", "diff", "commits")
_OWN = tuple(VARIABLE + name for name in (*_INPUTS, "path", "row"))
_MAX_NAMED = 4

# For each part: its name, its old value and its new one.
Values = tuple[tuple[str, str, str], ...]


class Miss(NamedTuple):
    reason: str
    detail: str
    # For `changed`, the names of the parts that differ. Those whose values may be shown are in `values` too.
    changed: tuple[str, ...] = ()
    values: Values = ()


class Outcome(NamedTuple):
    key: str
    # The prompt's name and the item of a fan-out, either of which may be empty.
    prompt: str
    item: str
    # None on a hit.
    miss: Miss | None
    # None until a miss is answered, and when that failed.
    reply: Reply | None = None
    # The date of the key's entry, if it has one: the one served, the one just stored, or the one that would not do.
    created_at: float | None = None
    error: ModelcacheError | None = None
    # Whether the reply is in the cache: on a hit, and once a call's reply has been stored.
    stored: bool = False
    # For a hit: whether the folder had no answer, and the remote had.
    from_remote: bool = False
    # What `variant_of` gives for the entry that answers it.
    variant: str = ""
    # For a hit: whether an earlier run's output has the answer, so that no cache was asked.
    is_kept: bool = False
    # Where several routes were listed: the one that answered, and what the lookup of each gave, up to the first hit.
    route: str = ""
    by_route: tuple["Outcome", ...] = ()

    @property
    def hit(self) -> bool:
        return self.miss is None and self.reply is not None

    @property
    def detail(self) -> str:
        """Why it missed, or the age of a hit, for people."""
        if not self.hit:
            return self.miss.detail if self.miss else "not asked"
        if self.is_kept:
            return "the output has it already"
        age = max(0, time.time() - self.created_at) if self.created_at and self.stored else 0
        return f"{'from the remote, ' if self.from_remote else ''}answered {format_duration(age)} ago"

    @property
    def is_outdated(self) -> bool:
        """Whether it missed only for its model version, which a later reply may show to be still served."""
        return self.miss is not None and self.miss.reason == "model-changed"

    @property
    def needs_call(self) -> bool:
        return self.reply is None and self.error is None

    @property
    def places(self) -> tuple[str, ...]:
        """The names under which a ledger notes it as the last answer."""
        return (self.item, *variant_places(self.item, self.variant)) if self.variant else (self.item,)

    def sharing(self, other: "Outcome") -> "Outcome":
        """This miss, ended by the call of an identical one. What that call rejected is counted only once."""
        if other.reply:
            reply = other.reply._replace(rejected=0)
            return self._replace(
                miss=None, reply=reply, created_at=other.created_at, stored=other.stored, variant=other.variant
            )
        if isinstance(error := other.error, ReplyError):
            error = type(error)(str(error))
            error.rejected = 0
        return self._replace(error=error)


def hits_and_misses(outcomes: Sequence[Outcome]) -> str:
    """As in `3 hits, 2 misses (1 new, 1 changed)`."""
    reasons = Counter(outcome.miss.reason for outcome in outcomes if outcome.miss)
    why = f" ({', '.join(f'{count:,} {reason}' for reason, count in reasons.most_common())})" if reasons else ""
    remote, kept = sum(outcome.from_remote for outcome in outcomes), sum(outcome.is_kept for outcome in outcomes)
    sources = ", ".join(
        f"{count:,} from the {where}" for where, count in (("remote", remote), ("output", kept)) if count
    )
    hits = plural(sum(outcome.hit for outcome in outcomes), "hit") + (sources and f" ({sources})")
    return f"{hits}, {plural(reasons.total(), 'miss', 'misses')}{why}"


def variant_of(parts: Mapping[str, str]) -> str:
    """The variables that all items of a run share. A loop over languages asks the same items in several variants."""
    return "".join([part for name, part in parts.items() if name.startswith(VARIABLE) and not name.startswith(_OWN)])


def variant_places(item: str, variant: str) -> tuple[str, str]:
    """The item in this variant, and any item in it."""
    return f"{item}\0{variant}", f"{item and '*'}\0{variant}"


def what_changed(old: Mapping[str, str], new: Mapping[str, str]) -> Miss:
    """Compare the parts of the last request for the same prompt and item with those of this one."""
    names = tuple(name for name in {**new, **old} if old.get(name) != new.get(name))
    # A piece is compared with any other of its document, so its own text always differs.
    names = tuple(name for name in names if name != PIECE) or names
    values = ((name, old.get(name, "unset"), new.get(name, "unset")) for name in names)
    return changed_parts(names, tuple(each for each in values if not any(text.startswith("sha256:") for text in each)))


def changed_parts(names: tuple[str, ...], values: Values) -> Miss:
    """Of `values`, it keeps those of the named parts."""
    values = tuple(each for each in values if each[0] in names)
    shown = {name: f", {old} -> {new}" for name, old, new in values}
    changes = [f"{part_title(name)} changed{shown.get(name, '')}" for name in names[:_MAX_NAMED]]
    if len(names) > _MAX_NAMED:
        changes.append(f"{len(names) - _MAX_NAMED} more")
    return Miss("changed", "; ".join(changes) or "the rendered request changed", names, values)


def unfit(complaint: object) -> Miss:
    return Miss("changed", f"the stored reply does not meet the contract in this run: {complaint}")


def part_title(name: str) -> str:
    variable = name.removeprefix(VARIABLE)
    return variable if variable == name or variable in _INPUTS else f"variable {variable}"
