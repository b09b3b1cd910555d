"""Time a DPGAN step beside the same network built from stock PyG layers.

    python -m benchmarks.dpgan_speed [DATA SET ...]

All sides have the same weights, batches, inputs and MLP path, and are first checked to agree.
"PyG" swaps GraphUnet++ and the critic, and takes the usual WGAN-GP step with torch.optim. "PyG
in our step" swaps only the layers, and keeps our one-pass penalty and fused optimiser.
"""

import sys
import time
from functools import partial

import numpy as np
import torch

from benchmarks.dpgan_stock import EdgeLists, StockCritic, StockGraphUnet, UsualStep
from distimpute.codec import Codec
from distimpute.encoding import Encoding
from distimpute.evaluation.datasets import load_dataset
from distimpute.graph.dataset import Dataset
from distimpute.measuring import measure
from distimpute.models.contract import Context, Draw
from distimpute.models.dpgan import Dpgan, DpganConfig
from distimpute.scratch import scratch_folder
from distimpute.team import Team
from distimpute.training.descent import Descent

BATCHES, ROUNDS = 12, 3
SIDES = ("ours", "PyG", "PyG in our step")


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


def milliseconds(data: Dataset) -> np.ndarray:
    """[side, float32 or bfloat16]: the mean over batches of the median over interleaved rounds."""
    edge_lists, update = EdgeLists(), Descent(data.team, None, counts=True)
    models = [
        build(data, bfloat16, None if side == "ours" else edge_lists)
        for side in SIDES
        for bfloat16 in (False, True)
    ]
    steps = [partial(model.step, 0, update=update) for model in models]
    steps[2:4] = map(UsualStep, models[2:4])
    batches = [
        [models[0].batch(data, Draw(np.random.default_rng([step, k]), step, k, 2)) for k in (0, 1)]
        for step in range(BATCHES)
    ]
    edge_lists.batch_number = 1
    ours, stock = (model.step(1, batches[1], lambda *_: None) for model in models[::4])
    torch.testing.assert_close(ours, stock, rtol=1e-3, atol=1e-4)

    seconds = np.empty((1 + ROUNDS, len(models), BATCHES))
    for repeat, side, step in np.ndindex(seconds.shape):
        edge_lists.batch_number, started = step, time.perf_counter()
        steps[side](batches[step])
        seconds[repeat, side, step] = time.perf_counter() - started
    return 1000 * np.median(seconds[1:], axis=0).mean(axis=1).reshape(-1, 2)


def main() -> None:
    print(f"Milliseconds a step in float32 / bfloat16; threads: {torch.get_num_threads()}\n")
    print(f"| | {' | '.join(SIDES)} | speed-up | from the layers alone |\n|{'---|' * 6}")
    for name in sys.argv[1:] or ["enzymes", "qm9", "synthie", "firstmm"]:
        with scratch_folder() as scratch:
            store = load_dataset(name, scratch)
            statistics = measure(store.columns, [store.values(np.arange(store.nodes))], 2048)
            codec = Codec(Encoding(store.columns, statistics))
            times = milliseconds(Dataset(store, codec, Team.alone(gpu=False)))
        figures = [f"{full:.1f} / {half:.1f}" for full, half in times]
        figures += [f"{side.min() / times[0].min():.2f}×" for side in times[1:]]
        print(f"| {name} | {' | '.join(figures)} |", flush=True)


if __name__ == "__main__":
    main()
