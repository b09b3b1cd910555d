"""Training on one pinned core against two workers with one each: `workers.py STORE [OPTIONS]`.

The workers are plain processes over gloo, running the loop that Ray Train runs. Both sides train on
the same batches. The time is that of the steps, less the first fifth, which warms the caches.
"""

import argparse
import multiprocessing
import os
import statistics
import tempfile
import time
from functools import partial

import torch
import torch.distributed as dist

from distimpute.team import Team
from distimpute.telemetry import Event, Steps, listening
from distimpute.training.config import RunConfig, load_config
from distimpute.training.tasks import train

PARTS = 5


class Timed(Exception):
    """The last step is over."""


def work(store: str, folder: str, config: RunConfig, rank: int, size: int, rates) -> None:
    os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[rank]])
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{folder}/group", world_size=size, rank=rank)
    marks = []

    def mark(event: Event) -> None:
        if isinstance(event, Steps):
            marks.append((event.step, time.perf_counter()))
            if event.step == event.steps:
                raise Timed

    try:
        with listening(mark):
            team = Team.joined(torch.device("cpu"))
            train(store, f"{folder}/run", config, lambda job: job(team))
    except Timed:
        first, last = next(m for m in marks if m[0] >= marks[-1][0] / PARTS), marks[-1]
        if rank == 0:
            rates.put((last[1] - first[1]) / (last[0] - first[0]))
    dist.barrier()


def step_seconds(store: str, config: RunConfig, workers: int) -> float:
    context = multiprocessing.get_context("spawn")
    rates = context.SimpleQueue()
    with tempfile.TemporaryDirectory() as folder:
        start = partial(work, store, folder, config)
        team = [context.Process(target=start, args=(r, workers, rates)) for r in range(workers)]
        for process in team:
            process.start()
        for process in team:
            process.join()
    if rates.empty():
        raise SystemExit("training ended before its last step")
    return rates.get()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store")
    parser.add_argument("--models", nargs="+", default=["hopnet", "ritr", "dpgan"])
    parser.add_argument("--steps", type=int, default=400, help="enough for a few seconds")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--set", action="append", default=[])
    given = parser.parse_args()
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    print("| model | one worker: ms a step | two workers | speed-up |\n|---|--:|--:|--:|")
    for model in given.models:
        steps = [f"training.{key}={given.steps}" for key in ("steps", "check_every")]
        config = load_config(overrides=[*steps, *given.set], model=model)
        runs = [
            [step_seconds(given.store, config, n) for n in (1, 2)] for _ in range(given.repeats)
        ]
        one, two = map(statistics.median, zip(*runs, strict=True))
        print(f"| {model} | {1e3 * one:.1f} | {1e3 * two:.1f} | {one / two:.2f} |", flush=True)


if __name__ == "__main__":
    main()
