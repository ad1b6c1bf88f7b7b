"""What `/metrics` shows. No label holds anything that a client chose."""

from collections.abc import Iterable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from modelcache.base.reply import Reply
from modelcache.cache.outcome import REASONS, Outcome


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        requests = self._counter("requests", "Requests, by hit or the reason of the miss.", "reason")
        tokens = self._counter("tokens", "Tokens that hits saved and that models were paid for.", "use")
        self._requests = {reason: requests.labels(reason) for reason in ("hit", *REASONS)}
        self._saved, self._spent = tokens.labels("saved"), tokens.labels("spent")
        self.errors = self._counter("errors", "Error replies, by HTTP status.", "status")
        self.calls = self._counter("model_calls", "Requests to models, retries and repairs included.")
        self.pruned = self._counter("pruned_entries", "Entries that this process removed for age or size.")
        self.misses = self._gauge("misses_in_flight", "Misses that are being answered.")
        self.waiting = self._gauge("waiting_requests", "Requests that wait for an identical one's answer.")
        self.database_up = self._gauge("database_up", "0 while the database is failing.")
        self.entries = self._gauge("entries", "Entries in the database, as of the last pruning.")
        self.entry_bytes = self._gauge("entry_bytes", "Their size.")
        self._seconds = Histogram(
            "modelcache_gate_model_seconds",
            "How long the model took to answer a miss.",
            buckets=(0.5, 1, 2, 5, 10, 30, 60, 120, 300),
            registry=self.registry,
        )

    def count(self, outcome: Outcome) -> None:
        miss, reply = outcome.miss, outcome.reply
        self._requests[miss.reason if miss else "hit"].inc()
        if reply and miss:
            self._seconds.observe(reply.seconds)
        elif reply:
            self._saved.inc(reply.input_tokens + reply.output_tokens)

    def reuse(self, inputs: Iterable[Outcome]) -> None:
        """For those of an embedding request that was a miss."""
        self._saved.inc(sum(each.reply.input_tokens for each in inputs if each.reply and each.hit))

    def bill(self, cost: Reply) -> None:
        self._spent.inc(cost.input_tokens + cost.output_tokens)

    def _counter(self, name: str, about: str, *labels: str) -> Counter:
        return Counter(f"modelcache_gate_{name}", about, labels, registry=self.registry)

    def _gauge(self, name: str, about: str) -> Gauge:
        return Gauge(f"modelcache_gate_{name}", about, registry=self.registry)
