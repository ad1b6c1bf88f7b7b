"""The running gate: all that an endpoint needs in order to answer a caller."""

import logging
import time
from collections import deque
from collections.abc import Sequence

from modelcache.base.errors import StoreError
from modelcache.base.reply import Reply
from modelcache.cache.cache import Cache
from modelcache.cache.outcome import Outcome
from modelcache.cache.stores import Found
from modelcache.cache.stores.database import Database
from modelcache.cache.stores.leases import Leases
from modelcache.cache.stores.sql import SqlStore
from modelcache.cache.stores.sql_ledger import SqlLedger
from modelcache.gate.access import SMALL_BYTES, Bodies
from modelcache.gate.config import Caller, GateConfig
from modelcache.gate.entries import decode_quickly
from modelcache.gate.flights import Flights
from modelcache.gate.metrics import Metrics
from modelcache.gate.quota import Quota
from modelcache.gate.threads import Threads
from modelcache.gate.workers import Pool, Workers
from modelcache.protocols.request import Request
from modelcache.proxy.embeddings.counts import by_input
from modelcache.run.via_gate.messages import BusyError

log = logging.getLogger(__package__)

_SECONDS_BETWEEN_WARNINGS = 10
_MAX_UNRECORDED = 100_000
# An entry up to this size is decoded on the event loop.
_SMALL_ENTRY_BYTES = 4 * SMALL_BYTES


class _MeteredCache(Cache):
    """Its bills show in the metrics too, and it reads entries quickly."""

    def __init__(self, gate: "Gate", namespace: str, leases: Leases) -> None:
        super().__init__(SqlStore(gate.database, namespace, leases), SqlLedger(gate.database, namespace), gate.warn)
        self._metrics, self.bills = gate.metrics, deque(maxlen=_MAX_UNRECORDED)

    def load(self, requests: Sequence[Request]) -> Found:
        return Found(*super().load(requests)[:3], decode_quickly)

    def bill(self, prompt: str, cost: Reply, job: str | None = None) -> None:
        self._metrics.bill(cost)
        super().bill(prompt, cost, job or "")  # The next count may be any job's.


class Gate:
    def __init__(self, config: GateConfig, database: Database) -> None:
        self.config, self.database = config, database
        self.bodies = Bodies()
        self.threads = Threads()
        self.flights = Flights(self.threads, config)
        self.quota = Quota(database, config.rpm, longest_wait=config.timeout / 2)
        self.metrics = Metrics()
        self.metrics.misses.set_function(self.flights.misses.total)
        self.metrics.database_up.set_function(lambda: not database.is_failing)
        self.metrics.waiting.set_function(lambda: self.flights.waiting)
        self.lock_wait = config.timeout * (config.repairs + 1)
        leases, names = Leases(database), {each.namespace for each in (config.default_caller, *config.callers.values())}
        # Misses have their own pool, so that no lookup waits behind the replies of models.
        self._pools = lookups, misses = Pool(), Pool()
        refused: dict[str, dict[tuple[str, str], float]] = {name: {} for name in names}
        # These three are by namespace.
        self.lookup_workers = {name: Workers(lookups, refused[name]) for name in names}
        self.miss_workers = {name: Workers(misses, refused[name]) for name in names}
        self.caches: dict[str, Cache] = {name: _MeteredCache(self, name, leases) for name in names}
        # For the housekeeper: namespace, job and outcome of each request, and whether there may be more to prune.
        self.unrecorded: deque[tuple[str, str, Outcome]] = deque(maxlen=_MAX_UNRECORDED)
        self.has_grown = False
        self._next_warning = 0.0

    def close(self) -> None:
        self.flights.executor.shutdown()
        self.threads.drain()
        for pool in self._pools:
            pool.close()

    async def look_up(self, caller: Caller, request: Request, *, is_slow_to_recheck: bool = False) -> Outcome:
        """Nearly every hit is served on the event loop. What could hold up others goes to a thread."""
        cache = self.caches[caller.namespace]
        if self.database.is_local:
            found = cache.load([request])
        else:
            found = await self.threads.lookup(lambda: cache.load([request]))
        if (data := found.entries.get(request.key)) is None:  # Saying why takes further queries.
            return await self.threads.lookup(lambda: cache.lookup([request], found)[0])
        if isinstance(data, bytes) and len(data) <= _SMALL_ENTRY_BYTES and not is_slow_to_recheck:
            return cache.lookup([request], found)[0]
        return (await self.threads.heavy(caller.namespace, cache.lookup, [request], found))[0]

    def before_request(self, caller: Caller) -> None:
        """Call it on the miss's thread before each request to a model. It waits, or raises QuotaError or BusyError."""
        self.quota.spend(caller)
        self.metrics.calls.inc()

    def count(self, caller: Caller, outcome: Outcome, job: str = "", *, at_once: bool = False) -> None:
        """Count a finished request for `/metrics` and `stats`. Only `at_once` waits for the database."""
        if isinstance(outcome.error, BusyError):  # Its client will ask again. It shows as a 503 among the errors.
            return
        self.metrics.count(outcome)
        if outcome.miss:
            # An error's message may quote the prompt or the reply.
            result = type(outcome.error).__name__ if outcome.error else "stored" if outcome.stored else "not stored"
            log.info("%s: miss (%s) for %s: %s", caller.name, outcome.miss.reason, outcome.key[:12], result)
            self.has_grown = True
        if inputs := by_input(outcome):
            self.metrics.reuse(inputs if outcome.miss else ())
            self.unrecorded.extend((caller.namespace, job, each) for each in inputs)
            return
        if not at_once:  # Counting needs no value, which may be large.
            reply = outcome.reply and Reply(None, *outcome.reply[1:])
            self.unrecorded.append((caller.namespace, job, outcome._replace(reply=reply)))
            return
        try:
            self.caches[caller.namespace].count([outcome], job)
        except StoreError as error:
            self.warn(str(error))

    def warn(self, message: str) -> None:
        """Log a failure of the database, but not once for every request that meets it."""
        if time.monotonic() >= self._next_warning:
            self._next_warning = time.monotonic() + _SECONDS_BETWEEN_WARNINGS
            log.warning("%s", message)
