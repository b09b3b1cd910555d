"""Time, memory, disk and traffic of each stage of a job: `scaling.py FOLDER [OPTIONS]`.

FOLDER is one that `distimpute generate` wrote. Disk is the rise in the used space of its disk, and
traffic is all that crosses 127.0.0.1, so run this alone, with TMPDIR on the same disk.
"""

import argparse
import shutil
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from distimpute.jobs import commands
from distimpute.jobs.options import Compute, ConfigOptions, Writing, format_size, parse_size
from distimpute.tables import TableOptions
from distimpute.telemetry import Event, Progress, listening

SAMPLE_SECONDS = 0.1


@dataclass
class Cost:
    seconds: float = 0
    memory: int = 0
    disk: int = 0
    traffic: int = 0


class Meter:
    """Charges each moment to the innermost stage that is running."""

    def __init__(self, folder: Path) -> None:
        self.costs: dict[str, Cost] = {}
        self._folder, self._used = folder, shutil.disk_usage(folder).used
        self._running = ["Between stages"]
        self._time, self._traffic = time.monotonic(), _traffic()
        self._lock = threading.Lock()

    def listen(self, event: Event) -> None:
        if isinstance(event, Progress) and event.finished == (event.stage in self._running):
            self.sample()
            (self._running.remove if event.finished else self._running.append)(event.stage)

    def sample(self) -> None:
        with self._lock:
            cost = self.costs.setdefault(self._running[-1], Cost())
            now, traffic = time.monotonic(), _traffic()
            cost.seconds += now - self._time
            cost.traffic += traffic - self._traffic
            cost.memory = max(cost.memory, _memory())
            cost.disk = max(cost.disk, shutil.disk_usage(self._folder).used - self._used)
            self._time, self._traffic = now, traffic

    def watch(self) -> None:
        while True:
            time.sleep(SAMPLE_SECONDS)
            self.sample()


def _traffic() -> int:
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def _memory() -> int:
    """Resident in this process and all that it started, less mapped files."""
    total, process = 0, psutil.Process()
    for each in process, *process.children(recursive=True):
        with suppress(psutil.Error):
            usage = each.memory_info()
            total += usage.rss - usage.shared
    return total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--ingest-only", action="store_true")
    parser.add_argument("--model")
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--memory", default="8GB", type=parse_size)
    parser.add_argument("--workers", type=int)
    given = parser.parse_args()
    tables = [str(given.folder / f"{name}.parquet") for name in ("nodes", "edges")]
    compute, meter = Compute(given.workers, memory=given.memory), Meter(given.folder)
    threading.Thread(target=meter.watch, daemon=True).start()
    with tempfile.TemporaryDirectory(dir=given.folder) as out, listening(meter.listen):
        if given.ingest_only:
            facts = commands.ingest(*tables, f"{out}/store", TableOptions(), compute)
            result = f"The store has {format_size(facts['bytes'])}."
        else:
            config = ConfigOptions(overrides=tuple(given.set), model=given.model)
            job = f"{out}/filled.parquet", TableOptions(), config, Writing(), compute
            facts = commands.impute(*tables, *job)
            result = f"Held-out error {facts['error']:.4f}; of each model: {facts['models']}"
        meter.sample()
        costs = dict(meter.costs)
    seconds, memory, disk, traffic = zip(*(vars(c).values() for c in costs.values()), strict=True)
    costs["**Whole job**"] = Cost(sum(seconds), max(memory), max(disk), sum(traffic))
    print("| stage | seconds | memory | disk | traffic |\n|---|--:|--:|--:|--:|")
    for name, cost in costs.items():
        sizes = " | ".join(map(format_size, (cost.memory, cost.disk, cost.traffic)))
        print(f"| {name} | {cost.seconds:.1f} | {sizes} |")
    print(result)


if __name__ == "__main__":
    main()
