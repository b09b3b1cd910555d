"""Time to a given error: ours beside the same model built the stock way.

    python -m benchmarks.ritr_stock WORK --peer ENVIRONMENT_WITH_PYG_LIB/bin/python

Both train at constant rates on 1,024 seeds a step, with one torch thread. The clock runs only
during steps; building the model and the loader is timed apart. The stock model's weights are scored
by our exact forward pass, on the same held-out cells as ours.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch

from benchmarks.ritr_common import build, dataset, generated_store, run_peer, training
from distimpute.graph.dataset import count_observed
from distimpute.models.ritr import Ritr, RitrConfig
from distimpute.scratch import scratch_folder
from distimpute.team import Team
from distimpute.training.holdout import draw_hold_out
from distimpute.training.judge import estimate, judges

OUR_SECONDS = [0.5, 1, 2, 3, 6]
# Both sides get batches that suit NeighborLoader, and not our longer runs for large tables.
CONFIG = RitrConfig(seeds=512, block=16, hide=0.25, input_dropout=0.4)
STOCK_SECONDS = [4, 8, 16, 32]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--peer", required=True)
    parser.add_argument("--nodes", type=int, default=1_000_000)
    parser.add_argument("--fan-outs", nargs="+", default=["5", "5,5"], help="of the stock model")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    store = generated_store(arguments.work, arguments.nodes)
    held = draw_hold_out(store, count_observed(store, Team.alone(False)), None, 0)
    data = dataset(store, held)
    _, judge = judges(store, data, held, 0)

    @torch.no_grad()
    def report(name: str, model: Ritr, setup: float, seconds: float, steps: int) -> None:
        error = judge.error(estimate(model, data, judge.held.nodes))
        print(f"| {name} | {setup:.1f} | {seconds:.1f} | {steps} | {error:.4f} |", flush=True)

    print("| model | set-up, s | training, s | steps | error |\n|---|---|---|---|---|")
    started = time.perf_counter()
    model = build(data, CONFIG, bfloat16=torch.cpu._is_avx512_bf16_supported())
    steps = training(model, data)
    setup, seconds, done = time.perf_counter() - started, 0.0, 0
    for limit in OUR_SECONDS:
        while seconds < limit:
            started = time.perf_counter()
            next(steps)
            seconds, done = seconds + time.perf_counter() - started, done + 1
        report("ours", model, setup, seconds, done)

    for fan_out in ([int(k) for k in text.split(",")] for text in arguments.fan_outs):
        task = model.config.model_dump() | {"fan_out": fan_out, "seconds": STOCK_SECONDS}
        with scratch_folder() as folder:
            for stop in run_peer(arguments.peer, "ritr_stock_peer.py", data, folder, task):
                weights = {k: torch.tensor(v) for k, v in np.load(stop.pop("file")).items()}
                model.table.rows[:] = weights.pop("table.weight")
                names = {name: name.replace(".lin.", ".") for name in weights}
                model.network.load_state_dict({names[k]: v for k, v in weights.items()})
                report(f"stock, fan-out {fan_out}", model, **stop)


if __name__ == "__main__":
    main()
