"""Fill a generated graph within 8 GB, with RITR and by propagation: each stage, and the error.

    python -m benchmarks.ritr_scale WORK

Memory is resident bytes less mapped files, sampled every 20 ms. The error is the mean over columns
of the RMSE in the gaps, as a share of the mean fill's.
"""

import argparse
import multiprocessing
import threading
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from distimpute.jobs.commands import impute
from distimpute.jobs.options import Compute, ConfigOptions, Writing
from distimpute.resources import peak_memory, used_memory
from distimpute.scratch import scratch_folder
from distimpute.synthetic import generate
from distimpute.tables.options import TableOptions
from distimpute.telemetry import Progress, listening

BUDGET = 8 * 10**9


def relative_error(folder: Path, filled: Path) -> float:
    ratios = []
    for name in pq.read_schema(filled).names[1:]:
        given, truth, ours = (
            pq.read_table(file, columns=[name])[0].to_numpy().astype(float)
            for file in (folder / "nodes.parquet", folder / "truth.parquet", filled)
        )
        gaps = np.isnan(given)
        misses = (ours - truth)[gaps], (np.nanmean(given) - truth)[gaps]
        ratios.append(np.linalg.norm(misses[0]) / np.linalg.norm(misses[1]))
    return float(np.mean(ratios))


def run(folder: Path, model: str) -> None:
    samples, started = [(time.monotonic(), used_memory())], time.monotonic()

    def watch() -> None:
        while True:
            time.sleep(0.02)
            samples.append((time.monotonic(), used_memory()))

    def row(name: str, seconds: float) -> None:
        peak = max(used for when, used in samples[:] if when >= time.monotonic() - seconds - 1e-2)
        print(f"| {model} | {name} | {seconds:.1f} | {peak / 1e9:.2f} |", flush=True)

    def listen(event: object) -> None:
        if isinstance(event, Progress) and event.finished and event.seconds >= 0.25:
            row(event.stage, event.seconds)

    threading.Thread(target=watch, daemon=True).start()
    with scratch_folder() as scratch, listening(listen):
        tables = (str(folder / f"{name}.parquet") for name in ("nodes", "edges"))
        output, settings = scratch / "filled.parquet", ConfigOptions(model=model)
        impute(*tables, str(output), TableOptions(), settings, Writing(), Compute(memory=BUDGET))
        row("all", time.monotonic() - started)
        print(f"| {model} | all, with mapped files | | {peak_memory() / 1e9:.2f} |")
        print(f"| {model} | error {relative_error(folder, output):.4f} | | |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--nodes", type=int, default=1_000_000)
    parser.add_argument("--models", default="ritr,propagation")
    arguments = parser.parse_args()
    folder = arguments.work / f"generated-{arguments.nodes}"
    if not (folder / "truth.parquet").exists():
        generate(folder, nodes=arguments.nodes, columns=64)
    print("| model | stage | seconds | peak GB |\n|---|---|---|---|", flush=True)
    for model in arguments.models.split(","):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.apply(run, (folder, model))


if __name__ == "__main__":
    main()
