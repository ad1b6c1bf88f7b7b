"""The failures that users can meet, each with its exit code."""


class ModelcacheError(Exception):
    """A failure whose message is one line that names the cause and, where there is one, the remedy."""

    exit_code = 1


class UsageError(ModelcacheError):
    """Bad usage, prompt file, input or settings."""

    exit_code = 2


class StoreError(ModelcacheError):
    """The cache cannot be read or written. A run goes on without it; only the upkeep commands fail."""

    exit_code = 2


class CallError(ModelcacheError):
    """The model call failed."""

    exit_code = 3


class ReplyError(ModelcacheError):
    """The reply cannot be used, and asking again is unlikely to help: a refusal, say."""

    exit_code = 4


class CutOffError(ReplyError):
    """The reply or the prompt did not fit, so a smaller question may succeed."""


class ContractError(ReplyError):
    """The reply is complete but wrong in a way that the model can be asked to repair."""


class UnansweredError(ModelcacheError):
    """A call was needed, and --offline or --max-calls forbids it."""

    exit_code = 5


class QuotaError(ModelcacheError):
    """The quota is used up."""

    exit_code = 6
