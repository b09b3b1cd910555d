"""Time and memory of one training pass over all nodes: ours beside the dense form.

    python -m benchmarks.ritr_speed WORK --plot docs/methods/ritr-scaling.svg

Both sides have the default sizes and losses, and hide no node. Each measurement has a process of
its own, and memory is that process's peak, torch included.
"""

import argparse
import multiprocessing
import time
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.ritr_common import build, dataset, generated_store, training
from benchmarks.ritr_dense import DenseRitr
from distimpute.evaluation.datasets import load_dataset
from distimpute.evaluation.masks import Masking
from distimpute.evaluation.tasks import mask_store
from distimpute.graph.dataset import Dataset
from distimpute.graph.sampler import whole_graph
from distimpute.models.contract import Context
from distimpute.models.ritr import RitrConfig
from distimpute.resources import peak_memory
from distimpute.store import Store

CONFIG = RitrConfig(hide=0)
SIZES = [1_000, 3_000, 10_000, 20_000, 100_000, 1_000_000]
LARGEST_DENSE = 20_000
SECONDS = 2


def dense_training(data: Dataset) -> Iterator[int]:
    config = CONFIG.resolved(Context(data.codec, data.nodes, data.edges, None, None))
    adjacency = torch.from_numpy(whole_graph(data.csr).adjacency.toarray())
    model = DenseRitr(
        config, data.codec, adjacency, torch.tensor(data.cells(np.arange(data.nodes)))
    )
    optimizer = torch.optim.AdamW(model.parameters(), config.learning_rate, fused=True)
    del adjacency
    for step in count():
        terms = model.losses(step)
        optimizer.zero_grad()
        others = terms["structure"] + config.beta * terms["consistency"]
        (config.alpha * terms["attributes"] + others).backward()
        optimizer.step()
        yield data.nodes


def one_pass(location: str, form: str) -> tuple[float, float]:
    """Seconds and gigabytes. The first step, which compiles and updates R, is not timed."""
    store = Store(location)
    data = dataset(store, store.validation)
    if form == "dense":
        steps = dense_training(data)
    else:
        steps = training(build(data, CONFIG, form == "bfloat16"), data)
    next(steps)
    started, seeds = time.perf_counter(), 0
    while seeds < data.nodes or time.perf_counter() - started < SECONDS:
        seeds += next(steps)
    return (time.perf_counter() - started) * data.nodes / seeds, peak_memory() / 1e9


def masked_store(work: Path, name: str) -> str:
    return mask_store(load_dataset(name, work), Masking(protocol="sat"), 0, work).visible


def generated_location(work: Path, nodes: int) -> str:
    return generated_store(work, nodes).location


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    """In a new process. This one stays small, since a child inherits its peak memory."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def real_graphs(work: Path) -> None:
    print("| graph | dense, ms | ours in float32 | ours in bfloat16 |\n|---|---|---|---|")
    for name in "citeseer", "photo":
        store = apart(masked_store, work, name)
        dense, *ours = (apart(one_pass, store, f)[0] for f in ("dense", "float32", "bfloat16"))
        cells = " | ".join(f"{1000 * seconds:.0f} ({dense / seconds:.1f}×)" for seconds in ours)
        print(f"| {name} | {1000 * dense:.0f} | {cells} |", flush=True)


def scaling(work: Path, plot: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((8, 3), layout="constrained")
    stores = {nodes: apart(generated_location, work, nodes) for nodes in SIZES}
    panels = figure.subplots(1, 2)
    print("\n| nodes | form | seconds | GB |\n|---|---|---|---|")
    for label, form in {"dense": "dense", "ours": "bfloat16"}.items():
        sizes = [nodes for nodes in SIZES if form != "dense" or nodes <= LARGEST_DENSE]
        results = [apart(one_pass, stores[nodes], form) for nodes in sizes]
        for nodes, (seconds, gigabytes) in zip(sizes, results, strict=True):
            print(f"| {nodes:,} | {label} | {seconds:.3f} | {gigabytes:.2f} |", flush=True)
        for panel, values in zip(panels, zip(*results, strict=True), strict=True):
            panel.loglog(sizes, values, marker="o", label=label)
    for panel, title in zip(panels, ["seconds per pass", "peak memory, GB"], strict=True):
        panel.set(xlabel="nodes", title=title)
        panel.legend()
    figure.savefig(plot, metadata={"Date": None} if plot.suffix == ".svg" else None)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--plot", type=Path, help="also measure 1,000 to 1M nodes, and plot them")
    arguments = parser.parse_args()
    real_graphs(arguments.work)
    if arguments.plot:
        scaling(arguments.work, arguments.plot)
