"""One optimiser step, taken together by all workers."""

import time

import torch
from torch import Tensor

from distimpute.models.adam import Adam
from distimpute.team import Team
from distimpute.training.table import ShardedTable


class Descent:
    """The `Update` that models are given.

    Args:
        counts: whether this worker's batches count; they do not if it has no slot.

    Attributes:
        lr_share: of every learning rate.
        all_reduce_seconds: spent so far waiting for the other workers.
    """

    def __init__(self, team: Team, table: ShardedTable | None, counts: bool) -> None:
        self.team, self.table, self.counts = team, table, counts
        self.lr_share, self.all_reduce_seconds = 1.0, 0.0

    def __call__(self, optimizer: Adam, loss_sum: Tensor, count: Tensor | float) -> None:
        rows = self.table.looked_up if self.table is not None else None
        inputs = optimizer.parameters + ([] if rows is None else [rows])
        total = (loss_sum.new_zeros((), dtype=torch.float32) + count).detach()
        if not self.counts:
            loss_sum, total = 0 * loss_sum, 0 * total
        found = torch.autograd.grad(loss_sum, inputs, allow_unused=True, materialize_grads=True)
        # A copy, since the optimiser divides in place and autograd may return one tensor twice.
        parts = [gradient.reshape(-1) for gradient in found[: len(optimizer.parameters)]]
        flat = torch.cat([*parts, total.reshape(1)])
        started = time.perf_counter()
        self.team.sum(flat)
        self.all_reduce_seconds += time.perf_counter() - started
        *parts, total = flat.split([*map(len, parts), 1])
        total = torch.where(total[0] > 0, total[0], 1)
        gradients = [part.view_as(p) for part, p in zip(parts, optimizer.parameters, strict=True)]
        optimizer.step(gradients, total, self.lr_share)
        if self.table is not None and rows is not None:
            self.table.descend(found[-1] / total, self.lr_share)
