"""Where a run gets its answers."""

from modelcache.backend import Backend, RunContext


def open_backend(run: RunContext, is_dry_run: bool) -> Backend:
    if "GATE_URL" in run.settings.env:
        from modelcache.gate.fallback import GateOrDirect

        return GateOrDirect(run, is_dry_run)
    from modelcache.direct import DirectBackend

    return DirectBackend(run)
