"""What a sweep's trial costs beyond its training, and what metrics cost a training step.

python benchmarks/cluster_overhead.py
"""

import statistics
import time
from itertools import pairwise
from pathlib import Path
from urllib.request import urlopen

import ray
import yaml

from distimpute.cluster import relay, session
from distimpute.cluster.sweep.job import run_sweep
from distimpute.evaluation.datasets import load_dataset
from distimpute.monitoring import Board, open_endpoint
from distimpute.scratch import scratch_folder
from distimpute.telemetry import Event, Progress, listening
from distimpute.training.config import load_config
from distimpute.training.tasks import train

TRIALS = 20
SCRAPE_SECONDS = 5
REPEATS = 100


def trial_seconds(folder: Path, store: str) -> list[float]:
    """From one trial's end to the next. `mean` has no training, so all of this is overhead."""
    sweep = {
        "data": {"cora": {"store": store}},
        "conditions": {"model": "mean", "missing": 0.6, "seed": list(range(TRIALS))},
        "resources": {"concurrency": 1},
    }
    (folder / "sweep.yaml").write_text(yaml.safe_dump(sweep))
    run_sweep(str(folder / "sweep.yaml"), str(folder / "sweep"))
    ends = sorted(file.stat().st_mtime for file in folder.glob("sweep/trials/*.json"))
    return [later - earlier for earlier, later in pairwise(ends)]


def metrics_shares(folder: Path, store: str) -> tuple[float, float]:
    """Processor time for metrics over training time: in one process, and on a Ray worker.

    Two runs differ by more than that, so the events of a real run are replayed and timed.
    """
    events: list[Event] = []
    with listening(events.append):
        train(store, folder / "run", load_config(overrides=["training.steps=100"], model="ritr"))
    trained = max(e.seconds for e in events if isinstance(e, Progress) and e.stage == "Training")

    board = Board()
    url = open_endpoint(board, 0).url
    began = time.process_time()
    for _ in range(REPEATS):
        for event in events:
            board.record("run", event)
    recording, began = time.process_time() - began, time.process_time()
    for _ in range(REPEATS):
        urlopen(url).read()
    alone = (recording / trained + (time.process_time() - began) / SCRAPE_SECONDS) / REPEATS

    with relay.mailbox() as box:
        letters = events[-max(round(len(events) * relay.POLL_SECONDS / trained), 1) :]
        ray.get(box.post.remote(letters))
        began = time.process_time()
        for _ in range(REPEATS):
            ray.get(box.post.remote(letters))
    return alone, (time.process_time() - began) / REPEATS / relay.POLL_SECONDS


def main() -> None:
    with scratch_folder() as folder, session.connected(None):
        store = load_dataset("cora", folder).location
        seconds = trial_seconds(folder, store)
        alone, on_worker = metrics_shares(folder, store)
    print(f"a trial: median {statistics.median(seconds):.2f} s, at most {max(seconds):.2f} s")
    print(f"metrics: {alone:.3%} of training in one process, {on_worker:.3%} on a worker")


if __name__ == "__main__":
    main()
