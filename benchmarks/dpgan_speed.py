"""Time a DPGAN step beside the same network built from stock PyG layers.

    python -m benchmarks.dpgan_speed [DATA SET ...]

Only GraphUnet++ and the critic are swapped. Both sides have the same weights, batches, inputs,
MLP path, one-pass gradient penalty and fused optimiser, and are first checked to agree.
"""

import sys
import time

import numpy as np
import torch

from benchmarks.dpgan_stock import EdgeLists, StockCritic, StockGraphUnet
from distimpute.codec import Codec
from distimpute.encoding import Encoding, measure
from distimpute.evaluation.datasets import load_dataset
from distimpute.graph.dataset import Dataset
from distimpute.models.contract import Context, Draw
from distimpute.models.dpgan import Dpgan, DpganConfig
from distimpute.storage import scratch_folder
from distimpute.team import Team
from distimpute.training.descent import Descent

BATCHES, ROUNDS = 16, 5
SIDES = [(stock, bfloat16) for stock in (False, True) for bfloat16 in (False, True)]


def build(data: Dataset, bfloat16: bool, edge_lists: EdgeLists | None) -> Dpgan:
    torch.manual_seed(0)
    model = Dpgan(DpganConfig(), Context(data.codec, data.nodes, data.edges, None, None, bfloat16))
    for parameter in model.parameters():  # Layers that start at zero would hide any difference.
        parameter.data += 0.02 * torch.randn_like(parameter)
    if edge_lists is not None:
        model.generator.graph_path = StockGraphUnet(model.generator.graph_path, edge_lists)
        model.critic = StockCritic(model.critic, edge_lists)
    model.prepare(data)
    model.optimizers()
    return model


def milliseconds(data: Dataset) -> list[float]:
    """For each of `SIDES`, the mean over batches of the median over interleaved rounds."""
    edge_lists, update = EdgeLists(), Descent(data.team, None, counts=True)
    models = [build(data, bfloat16, edge_lists if stock else None) for stock, bfloat16 in SIDES]
    batches = [
        [models[0].batch(data, Draw(np.random.default_rng([step, k]), step, k, 2)) for k in (0, 1)]
        for step in range(BATCHES)
    ]
    edge_lists.batch_number = 1
    ours, stock = (model.step(1, batches[1], lambda *_: None) for model in models[::2])
    torch.testing.assert_close(ours, stock, rtol=1e-3, atol=1e-4)

    seconds = np.empty((1 + ROUNDS, len(models), BATCHES))
    for repeat, side, step in np.ndindex(seconds.shape):
        edge_lists.batch_number, started = step, time.perf_counter()
        models[side].step(step, batches[step], update)
        seconds[repeat, side, step] = time.perf_counter() - started
    return list(1000 * np.median(seconds[1:], axis=0).mean(axis=1))


def main() -> None:
    print(f"Milliseconds a step, on {torch.get_num_threads()} threads\n")
    print("| | ours, float32 | ours, bfloat16 | PyG, float32 | PyG, bfloat16 | best against best |")
    print("|---|---|---|---|---|---|")
    for name in sys.argv[1:] or ["enzymes", "qm9", "synthie", "firstmm"]:
        with scratch_folder() as scratch:
            store = load_dataset(name, scratch)
            statistics = measure(store.columns, [store.values(np.arange(store.nodes))], 2048)
            codec = Codec(Encoding(store.columns, statistics))
            times = milliseconds(Dataset(store, codec, Team.alone(gpu=False)))
        figures = " | ".join(f"{figure:.1f}" for figure in times)
        print(f"| {name} | {figures} | {min(times[2:]) / min(times[:2]):.2f}× |", flush=True)


if __name__ == "__main__":
    main()
