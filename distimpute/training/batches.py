"""Batches, made beside the step and moved to the device."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from distimpute.graph.dataset import Dataset
from distimpute.models.contract import Draw, Model
from distimpute.resources import cores
from distimpute.team import uploaded

STEPS_AHEAD = 2

Maker = Callable[[int], list[Any]]


def batches(
    model: Model, data: Dataset, seed: int, steps: range, slots: int, halvings: int = 0
) -> Generator[list[Any], None, None]:
    """This worker's batches for each step.

    A worker that has no slot gets a copy of the first, so that it makes the same collective calls.
    """
    team = data.team
    own = range(team.rank, slots, team.size) or range(1)

    def make(step: int) -> list[Any]:
        draws = [
            Draw(np.random.default_rng([seed, 3, step, slot]), step, slot, slots, halvings)
            for slot in own
        ]
        return [model.batch(data, draw) for draw in draws]

    if team.device.type == "cuda":
        yield from _through_side_stream(make, steps, team.device)
    elif cores() > 1:
        yield from _ahead(make, steps)
    else:
        yield from map(make, steps)


def _ahead(make: Maker, steps: range) -> Generator[list[Any], None, None]:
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


def _through_side_stream(make: Maker, steps: range, device: torch.device) -> Iterator[list[Any]]:
    """Copies overlap the steps before. Only the thread that makes batches waits for them."""
    side, main = torch.cuda.Stream(device), torch.cuda.current_stream(device)
    side.wait_stream(main)

    def upload(tensor: Tensor) -> Tensor:
        tensor = uploaded(tensor, device)
        tensor.record_stream(main)  # Its memory must not be reused until the step has read it.
        return tensor

    def make_and_upload(step: int) -> list[Any]:
        with torch.cuda.stream(side):
            made: list[Any] = tree_map_only(Tensor, upload, make(step))
        side.synchronize()
        return made

    with closing(_ahead(make_and_upload, steps)) as coming:
        yield from coming
