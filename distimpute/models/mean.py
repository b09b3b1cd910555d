"""The baseline that every error is measured against."""

import numpy as np
import torch
from torch import Tensor

from distimpute.graph.dataset import Dataset
from distimpute.kernels import block_rows, in_parallel
from distimpute.models.contract import Context, Model, Predictor, Settings


class Mean(Model):
    """Each column's mean, or its commonest category."""

    estimates: Tensor

    def __init__(self, config: Settings, context: Context) -> None:
        super().__init__(config, context)
        self.register_buffer("estimates", torch.tensor(self.codec.encoding.prior))

    def conclude(self, data: Dataset) -> None:
        """Count the hold-out in."""

        def totals(start: int, stop: int) -> np.ndarray:
            slots = self.codec.encoding.slots(data.cells(np.arange(start, stop)))
            return np.stack([np.nansum(slots, 0, np.float64), (~np.isnan(slots)).sum(axis=0)])

        sums, counts = np.sum(in_parallel(totals, data.nodes, block_rows(self.codec.width)), axis=0)
        self.estimates.copy_(torch.from_numpy(sums / counts.clip(min=1)))

    def predictor(self, data: Dataset, nodes: np.ndarray | None) -> Predictor:
        row = self.estimates.cpu().numpy()
        return lambda nodes: np.tile(row, (len(nodes), 1))
