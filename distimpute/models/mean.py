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

        width = self.codec.width
        own = sum(in_parallel(totals, data.share.nodes, block_rows(width)), np.zeros((2, width)))
        sums, counts = data.team.sum(torch.from_numpy(own))
        self.estimates.copy_(sums / counts.clamp(min=1))

    def predictor(self, data: Dataset, nodes: np.ndarray) -> Predictor:
        row = self.estimates.cpu().numpy()
        return lambda nodes: np.tile(row, (len(nodes), 1))
