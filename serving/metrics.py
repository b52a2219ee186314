"""The Prometheus metrics."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from serving.backend import Backend
from streams.events import wall_clock


class Metrics(Collector):
    """Totals are read from the store and the model at each scrape, so they last through restarts."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)
        self.requests = Histogram(
            "watchnext_request_seconds",
            "Time to answer a request",
            ["route"],
            buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5),
            registry=self._registry,
        )
        self.fallbacks = Counter("watchnext_fallbacks", "Lists made without the user's state", registry=self._registry)

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        status, knowledge, now = self._backend.status(), self._backend.recommender.knowledge, wall_clock()
        events = CounterMetricFamily("watchnext_events", "Events by what became of them", labels=["fate"])
        for fate, count in status.fates.items():
            events.add_metric([fate], count)
        lags = GaugeMetricFamily("watchnext_lag_records", "Records that a stage has yet to take in", labels=["stage"])
        for stage, lag in status.lags.items():
            lags.add_metric([stage], lag)
        yield from (events, lags)
        yield CounterMetricFamily(
            "watchnext_examples_trained",
            "Shown videos that the served ranker has learned",
            knowledge.learned.ranker.examples,
        )
        for name, meaning, value in (
            ("model_age_seconds", "Time since the served ranker was published", (now - status.model_written) / 1000),
            ("index_age_seconds", "Time since the served index was built", (now - status.index_written) / 1000),
            ("watermark_seconds", "The stream's time, in epoch seconds", status.watermark / 1000),
            ("open_joins", "Impressions waiting for outcomes, and outcomes waiting for impressions", status.open_joins),
            ("videos", "Videos in the catalog", len(knowledge.catalog)),
        ):
            yield GaugeMetricFamily(f"watchnext_{name}", meaning, value)
