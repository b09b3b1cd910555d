"""The runs that an endpoint shows, and when it forgets them."""

import threading
import time
from collections.abc import Callable

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from distimpute.monitoring.series import METRICS, RunSeries, Update

MAX_RUNS = 64
ENDED_SECONDS = 15 * 60
SILENT_SECONDS = 24 * 3600


class Board(Collector):
    """A Prometheus collector over the latest values of recent runs.

    A run goes once its last values have been scraped, and it has been over for `ENDED_SECONDS` or
    silent for `SILENT_SECONDS` (its driver was killed). Beyond `MAX_RUNS`, the oldest goes at once.
    """

    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self._clock = clock
        self._runs: dict[str, RunSeries] = {}
        self._unscraped: set[str] = set()
        self._changes = threading.Condition()

    def record(self, run: str, update: Update) -> None:
        with self._changes:
            if run not in self._runs:
                if len(self._runs) >= MAX_RUNS:
                    oldest = min(self._runs, key=self._claim_to_stay)
                    del self._runs[oldest]
                    self._unscraped.discard(oldest)
                self._runs[run] = RunSeries()
            self._runs[run].record(update, self._clock())
            self._unscraped.add(run)

    def collect(self) -> list[Metric]:
        with self._changes:
            self._runs = {run: series for run, series in self._runs.items() if self._stays(run)}
            families = [self._family(name) for name in METRICS]
            self._unscraped.clear()
            self._changes.notify_all()
        return [family for family in families if family.samples]

    def wait_until_scraped(self, timeout: float) -> None:
        with self._changes:
            self._changes.wait_for(lambda: not self._unscraped, timeout)

    def _claim_to_stay(self, run: str) -> tuple[bool, bool, float]:
        return self._runs[run].active, run in self._unscraped, self._runs[run].updated

    def _stays(self, run: str) -> bool:
        series = self._runs[run]
        limit = SILENT_SECONDS if series.active else ENDED_SECONDS
        return run in self._unscraped or self._clock() - series.updated < limit

    def _family(self, name: str) -> Metric:
        kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
        metric = METRICS[name]
        family = kind(f"distimpute_{name}", metric.help, labels=("run", *metric.labels))
        for run, series in self._runs.items():
            for labels, value in series.values[name].items():
                family.add_metric((run, *labels), value)
        return family
