"""DPGAN's training batches: patches of one size, with some observed cells to reconstruct."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from distimpute.models.contract import Draw
from distimpute.models.dpgan.config import DpganConfig
from distimpute.models.dpgan.inputs import PatchSource, Rows

GOLDEN_RATIO = (5**0.5 - 1) / 2
MOST_HIDDEN = 0.25  # Of the visible cells. With more, neighbourhoods are emptier than real ones.
MOST_EMPTIED = 0.3  # Of the patches.
WORD_DROPOUT = 0.5


class Batch(NamedTuple):
    """Patches, and the ε of Eq. 4 for each of the first few, which the critic judges."""

    rows: Rows
    blend: Tensor
    size: int


class Batches:
    """Draws patches from the tiles that have any observed cell.

    Args:
        size: the rows of a batch.

    Attributes:
        rows: in all those patches together, padding included.
    """

    def __init__(self, source: PatchSource, config: DpganConfig, size: int) -> None:
        self.source, self.config, self.size = source, config, size
        tiling, data = source.tiling, source.data
        tiles = tiling.holding(data.observed)
        self.groups = tiling.by_size(tiles)
        rows = np.cumsum([tiling.sizes[group].sum() for group in self.groups])
        self.rows, self.shares = int(rows[-1]), rows / rows[-1]
        self.emptied = min(1 - len(tiles) / len(tiling.sizes), MOST_EMPTIED)
        usual = WORD_DROPOUT if data.codec.ranked else 0.0
        self.dropout = usual if config.dropout is None else config.dropout

    def draw(self, draw: Draw) -> Batch:
        """The size depends on the step alone, so slots can be joined and workers keep pace."""
        tiling, rng = self.source.tiling, draw.rng
        group = self.groups[np.searchsorted(self.shares, draw.step * GOLDEN_RATIO % 1)]
        count = max(1, round(draw.size(self.size) / tiling.sizes[group[0]]))
        patches = tiling.cut(rng.choice(group, count, replace=count > len(group)), rng)
        rows = self.source.rows(patches)
        rows = rows._replace(hidden=torch.from_numpy(self._hide(rng, rows.cells.numpy())))
        if self.dropout:
            kept = rng.random((*patches.nodes.shape, self.config.width), np.float32) >= self.dropout
            rows = rows._replace(dropout=torch.from_numpy(kept) / (1 - self.dropout))
        judged = math.ceil(self.config.critic_share * count)
        blend = torch.from_numpy(rng.random(judged, np.float32))
        return Batch(rows, blend, int(rows.real.sum()))

    def _hide(self, rng: np.random.Generator, cells: np.ndarray) -> np.ndarray:
        """The 1 − R of Eq. 10: like the real gaps, down to whole patches if some are empty."""
        visible = ~np.isnan(cells)
        if self.config.hide is not None:
            return visible & (rng.random(cells.shape, np.float32) < self.config.hide)
        hidden = self.source.data.gaps.draw(rng, cells.reshape(-1, cells.shape[2])).reshape(
            cells.shape
        )
        chance = MOST_HIDDEN * np.count_nonzero(visible) / (np.count_nonzero(hidden) or 1)
        hidden[rng.random(cells.shape[:2]) >= chance] = False
        emptied = rng.random(len(cells)) < self.emptied
        hidden[emptied] = visible[emptied]
        return hidden
