"""NeighborLoader's side of `sampler.py`. It needs pyg-lib, and nothing of distimpute."""

import json
import sys
import time
from itertools import product
from pathlib import Path

import numpy as np
import torch
from torch_geometric.data import Data
from torch_geometric.loader import NeighborLoader
from torch_geometric.typing import WITH_PYG_LIB


def main(folder: Path, task: dict) -> None:
    assert WITH_PYG_LIB, "install pyg-lib in the peer's environment"
    # The adjacency is symmetric and sorted by row, so flipped it is sorted by column.
    edges = torch.from_numpy(np.load(folder / "edges.npy")).long().flip(0)
    data, results = Data(x=torch.from_numpy(np.load(folder / "cells.npy")), edge_index=edges), []
    for fan_out, threads in product(task["fan_outs"], (1, 2)):
        torch.set_num_threads(threads)
        loader = iter(
            NeighborLoader(data, fan_out, batch_size=task["seeds"], shuffle=True, is_sorted=True)
        )
        times, sizes = [], []
        for _ in range(task["warm_up"] + task["batches"]):
            started = time.perf_counter()
            batch = next(loader)
            times.append(time.perf_counter() - started)
            sizes.append((batch.num_nodes, batch.num_edges))
        nodes, links = np.mean(sizes, axis=0)
        seconds = np.median(times[task["warm_up"] :])
        results.append({"seconds": seconds, "nodes": nodes, "edges": links})
    print(json.dumps(results))


if __name__ == "__main__":
    main(Path(sys.argv[1]), json.loads(sys.argv[2]))
