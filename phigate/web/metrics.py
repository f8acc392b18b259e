"""Prometheus metrics. They name no world, so their number is bounded and reading them needs no token."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import get_args

import orjson
import prometheus_client as prometheus
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from phigate.models.messages import Band, Output
from phigate.web.backend import Backend
from phigate.web.readings import status_of

_BUCKETS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
_TOTALS = {
    "events": "Events stepped and committed.",
    "rejects": "Events refused, and published on the rejects topic.",
    "texts": "Actions whose text was scored.",
    "commits": "Commits to the changelog.",
    "recoveries": "Partitions taken over.",
    "fenced": "Times that another worker shut this one out of a partition.",
    "engine_failures": "Events refused because of an internal error.",
    "events_set_aside": "Events refused because workers died while deciding them.",
    "events_lost": "Events that Kafka deleted before they were decided.",
    "damaged_tables": "Times that a partition's tables were found damaged, and rebuilt from the changelog.",
}
_MEASURES: dict[str, tuple[type[CounterMetricFamily | GaugeMetricFamily], str]] = {
    "kafka_stall_seconds": (GaugeMetricFamily, "How long the oldest call to Kafka has waited, once that is 5 s."),
    "kafka_throttled_seconds": (CounterMetricFamily, "Time for which Kafka's quotas have held requests back."),
    "clock_skew_seconds": (GaugeMetricFamily, "How far this machine's clock is ahead of the brokers'."),
    "weak_topics": (GaugeMetricFamily, "Topics that could lose records with one broker, as of this worker's start."),
    "standbys": (GaugeMetricFamily, "Partitions whose changelog this worker follows, ready to take over."),
    "standby_lag_records": (GaugeMetricFamily, "How many changelog records its slowest standby is behind."),
    "changelog_losses": (CounterMetricFamily, "Times that the changelog lacked records that the tables held."),
    "table_bytes": (GaugeMetricFamily, "The size of its tables on disk, without their write-ahead logs."),
    "topics_recreated": (CounterMetricFamily, "Deleted topics that this worker has created again."),
}


class Metrics(Collector):
    """Nearly all is read from the worker when it is scraped. Deciding pays for one substring search a decision."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._decisions = {"allowed": 0, "blocked": 0}
        self._alerts = Counter(
            dict.fromkeys(("ask", "band", "violation", "lease", "late", "bypass", "halt", "resume"), 0)
        )
        self.requests: Counter[tuple[str, int]] = Counter()
        self._registry = prometheus.CollectorRegistry()
        self._latency = prometheus.Histogram(
            "phigate_decision_latency_seconds",
            "From an action's append to the log until its decision is published: the slowest of each commit.",
            buckets=_BUCKETS,
            registry=self._registry,
        )
        prometheus.ProcessCollector(registry=self._registry)
        self._registry.register(self)
        backend.subscribe(self._count)

    def exposition(self) -> bytes:
        return prometheus.generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        backend = self._backend
        for name, meaning in _TOTALS.items():
            yield CounterMetricFamily(f"phigate_{name}", meaning, backend.counters.get(name, 0))
        yield _by("status", self._decisions, CounterMetricFamily, "phigate_decisions", "Decisions published.")
        yield _by("kind", self._alerts, CounterMetricFamily, "phigate_alerts", "Alerts published.")
        lag = {str(partition): events for partition, events in backend.lag().items()}
        yield _by("partition", lag, GaugeMetricFamily, "phigate_lag_events", "Events in the log and not committed.")
        yield _by("band", self._bands(), GaugeMetricFamily, "phigate_worlds", "Worlds on this worker.")
        yield from self._policies()
        yield GaugeMetricFamily("phigate_partitions", "Partitions that the whole gate has.", backend.partitions)
        yield GaugeMetricFamily("phigate_partitions_owned", "Partitions being decided here.", len(backend.engines()))
        yield GaugeMetricFamily("phigate_ready", "1 if /readyz answers 200.", int(not backend.not_ready_because))
        for name, value in backend.measures().items():
            family, meaning = _MEASURES[name]
            yield family(f"phigate_{name}", meaning, value)
        requests = CounterMetricFamily("phigate_http_requests", "HTTP requests answered.", labels=["route", "status"])
        for (route, status), count in self.requests.items():
            requests.add_metric([route, str(status)], count)
        yield requests

    def _policies(self) -> Iterator[Metric]:
        engines = self._backend.engines().values()
        default = GaugeMetricFamily("phigate_policy_info", "The default policy in force.", labels=["version", "mode"])
        for labels in {(engine.policy.version, engine.policy.mode) for engine in engines}:
            default.add_metric(labels, 1)
        yield default
        own = sum(listing.generation is None for engine in engines for listing in engine.worlds.listings.values())
        yield GaugeMetricFamily("phigate_worlds_with_own_policy", "Worlds on this worker not under the default.", own)

    def _bands(self) -> dict[str, int]:
        engines = self._backend.engines().values()
        found = Counter(listing.band for engine in engines for listing in engine.worlds.listings.values())
        return {band: found[band] for band in get_args(Band)}

    def _count(self, outputs: Sequence[Output], latency: float | None) -> None:
        for topic, _, body in outputs:
            if topic == "decisions":
                self._decisions[status_of(body)] += 1
            elif topic == "alerts":
                self._alerts[orjson.loads(body)["kind"]] += 1
        if latency is not None:
            self._latency.observe(latency)


def _by(
    label: str, values: Mapping[str, int], kind: type[CounterMetricFamily | GaugeMetricFamily], name: str, meaning: str
) -> Metric:
    family = kind(name, meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
