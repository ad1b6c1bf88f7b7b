"""The writes that no client should wait for: counts for `stats`, last uses, and pruning."""

import logging
import threading
import time
from itertools import groupby, islice

from modelcache.base.errors import StoreError
from modelcache.base.units import plural
from modelcache.cache.outcome import Outcome
from modelcache.cache.stores.pruning import prune, tidy, totals
from modelcache.cache.stores.sql_ledger import USE_PRECISION
from modelcache.gate.service import Gate

log = logging.getLogger(__package__)

_RECORD_EVERY = 0.25
# Pruning takes at most this share of the time: every second for a small database, and seldom for a large one.
_PRUNE_SHARE, _SOONEST_PRUNE, _IDLE_PRUNE = 0.005, 1.0, 600.0
# Noting a use rewrites a page of the database, so a burst of hits on many entries is worked off at a steady pace.
_USES_AT_A_TIME, _MAX_UNNOTED_USES = 100, 50_000


class Housekeeper:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        # By namespace and key, oldest first: the dates of the entries that were hits.
        self._uses: dict[tuple[str, str], float] = {}
        self._stopped = threading.Event()
        self._recorder = threading.Thread(target=self._keep_recording, daemon=True)
        self._recorder.start()
        threading.Thread(target=self._keep_pruning, daemon=True).start()

    def close(self) -> None:
        self._stopped.set()
        self._recorder.join()

    def _keep_recording(self) -> None:
        while not self._stopped.wait(_RECORD_EVERY):
            self._record(_USES_AT_A_TIME)
        self._record(_MAX_UNNOTED_USES)

    def _record(self, uses: int) -> None:
        groups: dict[tuple[str, str], list[Outcome]] = {}
        long_ago = time.time() - USE_PRECISION
        for _ in range(len(self._gate.unrecorded)):
            namespace, job, outcome = self._gate.unrecorded.popleft()
            groups.setdefault((namespace, job), []).append(outcome)
            if (
                outcome.stored
                and outcome.hit
                and (outcome.created_at or 0) < long_ago
                and len(self._uses) < _MAX_UNNOTED_USES
            ):
                self._uses[namespace, outcome.key] = outcome.created_at or 0
        try:
            self._gate.database.check_recovery()
            for (namespace, job), outcomes in groups.items():
                self._gate.caches[namespace].count(outcomes, job)
            self._note_uses(uses)
            self._gate.quota.catch_up()
            for cache in self._gate.caches.values():
                if cache.bills:  # Such as those of a request that has gone on to another route.
                    cache.count((), "")
                cache.catch_up()
        except StoreError as error:
            self._gate.warn(str(error))

    def _note_uses(self, count: int) -> None:
        for namespace, uses in groupby(sorted(islice(self._uses, count)), lambda use: use[0]):
            self._gate.caches[namespace].store.touch({use[1]: self._uses.pop(use) for use in uses})

    def _keep_pruning(self) -> None:
        while not self._stopped.is_set():
            started, self._gate.has_grown = time.monotonic(), False
            try:
                self._prune()
            except StoreError as error:
                if not self._stopped.is_set():
                    self._gate.warn(str(error))
            self._stopped.wait(min((time.monotonic() - started) / _PRUNE_SHARE, _IDLE_PRUNE))
            due = started + min(_IDLE_PRUNE, self._gate.config.keep_for)
            while not (self._stopped.wait(_SOONEST_PRUNE) or self._gate.has_grown or time.monotonic() > due):
                pass

    def _prune(self) -> None:
        gate = self._gate
        if removed := prune(gate.database, gate.config.keep_for, gate.config.max_size):
            gate.metrics.pruned.inc(removed)
            log.info("pruned %s", plural(removed, "entry", "entries"))
        tidy(gate.database)
        count, size = totals(gate.database)
        gate.metrics.entries.set(count)
        gate.metrics.entry_bytes.set(size)
