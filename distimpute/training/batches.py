"""Batches, made beside the step and moved to the device."""

from collections import deque
from collections.abc import Generator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
import torch

from distimpute.graph.dataset import Dataset
from distimpute.models.contract import Draw, Model
from distimpute.resources import cores

STEPS_AHEAD = 2


def batches(
    model: Model, data: Dataset, seed: int, steps: range, slots: int
) -> Generator[list[Any], None, None]:
    """This worker's batches for each step.

    A worker that has no slot gets a copy of the first, so that it makes the same collective calls.
    """
    team = data.team
    own = range(team.rank, slots, team.size) or range(1)

    def make(step: int) -> list[Any]:
        draws = [Draw(np.random.default_rng([seed, 3, step, s]), step, s, slots) for s in own]
        return [_moved(model.batch(data, draw), team.device) for draw in draws]

    if cores() == 1 and team.device.type == "cpu":
        yield from map(make, steps)
        return
    pool = ThreadPoolExecutor(1, thread_name_prefix="distimpute-batches")
    coming: deque[Future[list[Any]]] = deque()
    try:
        for step in steps:
            coming.append(pool.submit(make, step))
            if len(coming) > STEPS_AHEAD:
                yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _moved(value: Any, device: torch.device) -> Any:
    if device.type == "cpu":
        return value
    if isinstance(value, torch.Tensor) and value.layout == torch.strided and value.is_cpu:
        return value.pin_memory().to(device, non_blocking=True)
    if hasattr(value, "to"):
        return value.to(device)
    if isinstance(value, tuple | list):
        parts = [_moved(part, device) for part in value]
        return type(value)(*parts) if hasattr(value, "_fields") else type(value)(parts)
    return value
