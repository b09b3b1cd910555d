"""Seeds per second of our sampler beside PyG's NeighborLoader, each gathering all 64 columns.

python -m benchmarks.sampler WORK --peer ENVIRONMENT_WITH_PYG_LIB/bin/python

Ours gathers float64 from the mapped store, and the peer float32 from memory. Neither transforms it.
Each has one thread, unless its row says otherwise.
"""

import argparse
import time
from pathlib import Path

import numpy as np

from benchmarks.ritr_common import dataset, generated_store, run_peer
from distimpute.graph.sampler import draw_seeds, sample
from distimpute.scratch import scratch_folder
from distimpute.store import Store

SEEDS, BATCHES, WARM_UP = 1024, 60, 5
FAN_OUTS = [[5], [5, 5], [10, 10]]


def ours(store: Store, fan_out: list[int], block: int) -> dict[str, float]:
    rng, times, sizes = np.random.default_rng(0), [], []
    for _ in range(WARM_UP + BATCHES):
        started = time.perf_counter()
        subgraph = sample(store.csr, draw_seeds(rng, store.nodes, SEEDS, block), fan_out, rng)
        store.values(subgraph.nodes)
        times.append(time.perf_counter() - started)
        sizes.append((len(subgraph.nodes), subgraph.adjacency.nnz))
    nodes, edges = np.mean(sizes, axis=0)
    return {"seconds": float(np.median(times[WARM_UP:])), "nodes": nodes, "edges": edges}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--peer", required=True)
    parser.add_argument("--nodes", type=int, default=1_000_000)
    arguments = parser.parse_args()
    store = generated_store(arguments.work, arguments.nodes)
    task = {"seeds": SEEDS, "batches": BATCHES, "warm_up": WARM_UP, "fan_outs": FAN_OUTS}
    with scratch_folder() as folder:
        peers = run_peer(arguments.peer, "sampler_peer.py", dataset(store, None), folder, task)

    print("| fan-out | sampler | seeds/s | nodes | edges | ratio |\n|---|---|---|---|---|---|")
    for fan_out, peer, threaded in zip(FAN_OUTS, peers[::2], peers[1::2], strict=True):
        results = {
            "`NeighborLoader`": peer,
            "`NeighborLoader`, two threads": threaded,
            "ours, random seeds": ours(store, fan_out, block=1),
            "ours, blocks of 16": ours(store, fan_out, block=16),
        }
        for name, result in results.items():
            seconds, nodes, edges = (result[key] for key in ("seconds", "nodes", "edges"))
            print(
                f"| {fan_out} | {name} | {SEEDS / seconds:,.0f} | {nodes:,.0f} | {edges:,.0f} "
                f"| {peer['seconds'] / seconds:.1f} |"
            )


if __name__ == "__main__":
    main()
