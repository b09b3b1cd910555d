"""Models that show what the loop does."""

from typing import NamedTuple

import numpy as np
import torch

from distimpute.models.adam import Adam
from distimpute.models.contract import Model, Plan, Settings


class Batch(NamedTuple):
    size: int
    nodes: np.ndarray
    cells: torch.Tensor


class MemoConfig(Settings):
    breaks_at: int = -1
    slots: int | None = None
    most_rows: int = 1000


class Memo(Model):
    """Learns each node's row by heart, through a per-node table."""

    Config = MemoConfig
    tied_to_nodes = True

    def __init__(self, config, context):
        super().__init__(config, context)
        self.table = context.make_table(8, 0.1)
        self.out = torch.nn.Linear(self.table.width, self.codec.width)

    def prepare(self, data):
        return Plan(steps=40, check_every=8, patience=99, average=0.9, slots=self.config.slots)

    def optimizers(self):
        self.optimizer = Adam(self.parameters(), 0.01)
        return [self.optimizer]

    def batch(self, data, draw):
        nodes = draw.rng.integers(data.nodes, size=draw.size(draw.rng.integers(20, 90)))
        return Batch(len(nodes), nodes, torch.from_numpy(data.cells(nodes)))

    def step(self, step, batches, update):
        cells = torch.cat([batch.cells for batch in batches])
        if step >= 20 and len(cells) > self.config.most_rows:
            raise torch.OutOfMemoryError
        rows = self.table.lookup(np.concatenate([batch.nodes for batch in batches]))
        loss = self.codec.loss(self.out(rows), cells).sum()
        if step == self.config.breaks_at:
            loss = loss * np.nan
        update(self.optimizer, loss, (~cells.isnan()).sum())
        return {"loss": loss.detach()}

    def predictor(self, data, nodes):
        rows = data.share.gathered(self.table.own_rows())
        return lambda nodes: self.codec.estimates(self.out(torch.from_numpy(rows[nodes]))).numpy()


class Copier(Model):
    """Returns whatever it can see of a row, and so would be perfect if the hold-out leaked."""

    def predictor(self, data, nodes):
        return lambda nodes: self.codec.encoding.slots(data.cells(nodes))
