"""The inference server's Prometheus metrics."""

from collections.abc import Iterator, Mapping
from itertools import accumulate

from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from service.inference_server.status import Histogram
from service.inference_server.supervisor import InferenceSupervisor


class InferenceCollector(Collector):
    def __init__(self, server: InferenceSupervisor) -> None:
        self._server = server

    def collect(self) -> Iterator[Metric]:
        server = self._server
        yield GaugeMetricFamily(
            "steelsight_inference_server_up", "1 while it runs every network", not server.failures
        )
        yield CounterMetricFamily(
            "steelsight_inference_server_restarts", "Process restarts", server.restarts
        )
        statistics = server.heartbeat.statistics if server.heartbeat else {}
        yield _build_histogram_family(
            "steelsight_inference_batch_size",
            "Requests in a batch",
            {model: own.batch_sizes for model, own in statistics.items()},
        )
        yield _build_histogram_family(
            "steelsight_inference_latency_seconds",
            "From a request's submission to its reply",
            {model: own.latencies_s for model, own in statistics.items()},
        )


def _build_histogram_family(
    name: str, help_text: str, histograms: Mapping[str, Histogram]
) -> Metric:
    family = HistogramMetricFamily(name, help_text, labels=["model"])
    for model, histogram in histograms.items():
        bounds = [*map(str, histogram.upper_bounds), "+Inf"]
        buckets = list(zip(bounds, accumulate(histogram.counts), strict=True))
        family.add_metric([model], buckets, histogram.total)
    return family
