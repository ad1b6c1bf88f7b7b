"""One `modelcache exec`: start the endpoint, run the command, and say how it went."""

import time
from collections.abc import Callable, Sequence

from modelcache.base.errors import CallError, ReplyError, StoppedError, UnansweredError, gravest
from modelcache.base.settings import Settings
from modelcache.base.units import plural
from modelcache.base.wording import option
from modelcache.cache.opening import open_cache
from modelcache.proxy.child import Child
from modelcache.proxy.endpoint import Endpoint, ExecFlags
from modelcache.proxy.server import listen
from modelcache.proxy.summary import LONGEST_CAUSE
from modelcache.upstream.budget import went_on_failures

# How long a reply that is paid for may keep the job waiting after the command has ended.
_LINGER = 30.0

Say = Callable[[str], None]


def execute(words: Sequence[str], flags: ExecFlags, settings: Settings, say: Say, warn: Say, fail: Say) -> int:
    cache = open_cache(settings, flags.cache_dir, flags.remote, flags.trust_committed, warn)
    endpoint = Endpoint(words, flags, settings, cache)
    child = Child(words, endpoint.upstreams.child_environment(listen(endpoint)))
    code = child.wait()

    endpoint.budget.stop(StoppedError("the command ended before this call began"))
    deadline = time.monotonic() + _LINGER
    while endpoint.in_flight and time.monotonic() < deadline and not child.is_signalled():
        pass
    summary = endpoint.summary
    outcomes = summary.requests()
    if outcomes:
        whole, inputs = summary.for_stats()
        cache.record(whole, settings.job, inputs)
    cache.close()

    for line in summary.warnings():
        warn(line)
    for line in summary.lines(endpoint.budget.calls):
        say(line)
    failures = [outcome.error for outcome in summary.attempts() if isinstance(outcome.error, CallError | ReplyError)]
    codes = [UnansweredError.exit_code]
    if went_on_failures(failures, sum(bool(outcome.miss and outcome.reply) for outcome in outcomes)):
        fail(f"{plural(len(failures), 'call')} failed: {failures[0]}"[:LONGEST_CAUSE])
        codes += [failure.exit_code for failure in failures]
    elif failed := [each.error for each in outcomes if isinstance(each.error, CallError | ReplyError)]:
        # The command may have swallowed them, and gone on to exit 0.
        warn(f"{plural(len(failed), 'request')} got no good reply: {failed[0]}"[:LONGEST_CAUSE])
    unanswered = [outcome for outcome in outcomes if isinstance(outcome.error, UnansweredError)]
    # Another run would help with the first kind, and never with the second.
    for is_uncacheable in (False, True):
        if kind := [each for each in unanswered if each.miss and (each.miss.reason == "uncacheable") == is_uncacheable]:
            why = str(kind[0].error)
            if is_uncacheable and not flags.offline:
                why = f"{option('max_calls')} is spent, and this exchange can never be recorded: {kind[0].detail}"
            fail(f"{plural(len(kind), 'request')} went unanswered: {why}")
    return code or (gravest(codes) if unanswered else 0)
