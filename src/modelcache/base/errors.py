"""The failures that users can meet, each with its exit code."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from modelcache.base.reply import Reply
from modelcache.base.wording import option

# From the mildest. CI is told to allow 5 and 6, so they must never stand in for another.
_GRAVITY = (0, 5, 6, 7, 2, 3, 4, 1, 130)


class ModelcacheError(Exception):
    """A failure whose message is one line that names the cause and, where there is one, the remedy."""

    exit_code = 1
    # False for a failure that an item of a fan-out only shares with an earlier one.
    was_asked = True
    # Whether the same request may well succeed in a moment.
    retryable = False
    # Where --max-calls or a quota denied a retry or a repair: the failure that it was to mend.
    setback: "ModelcacheError | None" = None

    def unasked(self) -> "ModelcacheError":
        """The same failure, for an item that it keeps from being asked."""
        error = type(self)(str(self))
        error.was_asked = False
        return error

    def after(self, failure: "ModelcacheError | None") -> "ModelcacheError":
        """This error, met while trying to get past `failure`."""
        # A rate limit that turns out to be the quota is one cause, not two.
        is_same_cause = isinstance(self, QuotaError) and isinstance(failure, RateLimitError)
        if isinstance(self, UnansweredError | QuotaError) and not is_same_cause:
            self.setback = self.setback or failure
        return self


class UsageError(ModelcacheError):
    """Bad usage, prompt file, input or settings."""

    exit_code = 2


class TemplateError(UsageError):
    """A template cannot be rendered, which no other item of a fan-out would get past either."""


class TooLargeError(UsageError):
    """An input or a request is past its stated limit."""


class StoreError(ModelcacheError):
    """The cache cannot be read or written. A run goes on without it; only the upkeep commands fail."""

    exit_code = 2


class CallError(ModelcacheError):
    """The model call failed."""

    exit_code = 3


class UnreachableError(CallError):
    """The server is down, too slow, or refuses the key or the model, so other questions may fare no better."""


class RateLimitError(UnreachableError):
    """The server asks for fewer requests."""


class TooLongError(CallError):
    """The server refuses a prompt of this length."""


class ReplyError(ModelcacheError):
    """The reply cannot be used, and asking again is unlikely to help: a refusal, say."""

    exit_code = 4
    # How many replies were turned down in all, repairs included.
    rejected = 1
    # The model version that the provider reported, or "".
    model = ""


class CutOffError(ReplyError):
    """The reply or the prompt did not fit, so a smaller question may succeed."""


class ContractError(ReplyError):
    """The reply is complete but wrong in a way that the model can be asked to repair."""

    # The reply, with its text as the value, where that is known.
    reply: Reply | None = None


class UnmendedError(ReplyError):
    """A gate's replies broke the contract, through all the repairs that it was allowed."""


class UnansweredError(ModelcacheError):
    """A call was needed, and `offline` or `max_calls` forbids it."""

    exit_code = 5


class QuotaError(ModelcacheError):
    """The quota is used up."""

    exit_code = 6


class StoppedError(ModelcacheError):
    """A signal ended the run before this call began."""

    exit_code = 130


def forbidden_offline() -> UnansweredError:
    return UnansweredError(f"{option('offline')} forbids the call that this needs; run once without it")


def missing_extra(what: str, extra: str) -> UsageError:
    return UsageError(f"{what} needs the {extra} extra; in a checkout of modelcache, run: pip install '.[{extra}]'")


@contextmanager
def mending(failure: ModelcacheError | None) -> Iterator[None]:
    """Around a retry or a repair, so that running out of calls does not erase the failure before it."""
    try:
        yield
    except ModelcacheError as error:
        error.after(failure)
        raise


def gravest(codes: Iterable[int]) -> int:
    """The exit code of a run whose parts ended with these."""
    return max(codes, key=_GRAVITY.index, default=0)


def gravest_error(errors: Iterable[ModelcacheError]) -> ModelcacheError:
    """Of equals, the first."""
    return max(errors, key=lambda error: _GRAVITY.index(error.exit_code))


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name."""
    from difflib import get_close_matches

    names = sorted(known)
    nearest = get_close_matches(name, names, n=1)
    return f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(names)}"
