"""From the data set to padded batches, and from those to the generator's inputs (X, R, A)."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from distimpute.codec import Codec
from distimpute.graph.dataset import Dataset
from distimpute.graph.patches import PADDING, Patches, Tiling
from distimpute.kernels import block_rows
from distimpute.models.dpgan.config import DpganConfig
from distimpute.models.dpgan.layers import Level

SMALLEST_SPREAD = 0.2  # Keeps a rare word or category from being a huge input.
PRIOR_EDGES = 0.25  # The prior counts as this many neighbours in their mean.


class Rows(NamedTuple):
    """Patches with their data. Every tensor starts with [patches, nodes].

    Attributes:
        cells: NaN in gaps and in padding.
        hidden: the observed cells that the generator does not see, and has to reconstruct.
        adjacency: edge weights, in units of the mean weight.
        real: 1 for a node and 0 for padding.
        strengths: weighted degrees in the whole graph.
        totals: `centred` cells summed over all neighbours, inside the patch or not.
        dropout: factors for the generator's last hidden layer, if it has dropout.
    """

    cells: Tensor
    hidden: Tensor
    adjacency: Tensor
    real: Tensor
    strengths: Tensor
    totals: Tensor
    dropout: Tensor | None = None

    @staticmethod
    def joined(parts: Sequence["Rows"]) -> "Rows":
        fields: list[Any] = [
            f[0] if f[0] is None else torch.cat(f) for f in zip(*parts, strict=True)
        ]
        return Rows(*fields)

    def to(self, device: torch.device) -> "Rows":
        fields: list[Any] = [None if field is None else field.to(device) for field in self]
        return Rows(*fields)

    @property
    def level(self) -> Level:
        return Level(self.adjacency, self.real)


class Inputs(NamedTuple):
    """What the generator reads. No hidden cell has any part in it.

    Attributes:
        features: [patches, nodes, feature_count(codec)].
        around: the mean of each slot over the neighbours that show it, [patches, nodes, slots].
        dropout: factors for the last hidden layer, [patches, nodes, width].
    """

    features: Tensor
    around: Tensor
    level: Level
    dropout: Tensor | None


def feature_count(codec: Codec) -> int:
    return 2 * codec.width + 2 * (1 if codec.ranked else codec.width) + 2


def scaled(codec: Codec, slots: Tensor) -> Tensor:
    """Slots with a mean of 0 and a spread of at most 1."""
    scale = 1 / codec.spread.clamp(min=SMALLEST_SPREAD)
    return torch.addcmul(-codec.prior * scale, slots, scale)


def centred(codec: Codec, cells: Tensor) -> Tensor:
    """[..., 2, slots]: X ⊙ R with X scaled, and R."""
    values, known = codec.expand(cells)
    return torch.stack([scaled(codec, values).mul_(known), known], dim=-2)


def generator_inputs(codec: Codec, rows: Rows, own: Tensor, hidden: Tensor) -> Inputs:
    """Hide cells from their nodes and from their neighbours' totals.

    The totals make the first hop exact, even for a node with more neighbours than a patch holds.

    Args:
        own: `centred` cells, [patches, nodes, 2, slots].
        hidden: 1 in the slots of hidden cells, [patches, nodes, slots].
    """
    removed = own * hidden.unsqueeze(2)
    near = torch.baddbmm(rows.totals, rows.adjacency, removed.flatten(2), alpha=-1)
    sums, weights = near.chunk(2, dim=2)
    values, known = removed.neg_().add_(own).unbind(2)
    around = sums.div_(weights.clamp_(min=0) + PRIOR_EDGES)
    if codec.ranked:  # Among so many columns, the places of the gaps would name the node.
        known, weights = known.mean(2, keepdim=True), weights.mean(2, keepdim=True)
    everyone, level = rows.strengths + PRIOR_EDGES, rows.level
    unseen = (rows.strengths - weights) / everyone
    outside = (rows.strengths - level.strengths) / everyone
    features = [values, 1 - known, around, unseen, outside, rows.strengths.log1p() - 1]
    return Inputs(torch.cat(features, dim=2), around, level, rows.dropout)


class PatchSource:
    """A data set, tiled, with the sums over neighbours that every patch needs. Collective."""

    def __init__(self, data: Dataset, config: DpganConfig, codec: Codec, unit: float) -> None:
        """`unit` is the edge weight that counts as 1."""
        self.data, self.unit, share = data, unit, data.share
        starts = np.array([0, data.nodes]) if data.graph_starts is None else data.graph_starts
        core = max(1, round(config.core_share * config.patch_nodes))
        self.tiling = Tiling(data.csr, starts, config.patch_nodes, core)

        def block(start: int, stop: int) -> np.ndarray:
            cells = torch.from_numpy(data.cells(share.numbers(start, stop))).to(codec.prior.device)
            return centred(codec, cells).flatten(1).div_(unit).cpu().numpy()

        own = share.fill(share.zeros(2 * codec.width), block, block_rows(8 * codec.width))
        self.totals = share.gathered(share.propagate(own))

    def rows(self, patches: Patches) -> Rows:
        """The data of some patches, with nothing hidden."""
        real = patches.nodes != PADDING
        nodes = patches.nodes[real]

        def padded(part: np.ndarray, padding: float) -> Tensor:
            whole = np.empty((*real.shape, part.shape[1]), np.float32)
            whole[real], whole[~real] = part, padding
            return torch.from_numpy(whole)

        cells = padded(self.data.cells(nodes), np.nan)
        return Rows(
            cells,
            hidden=torch.zeros(cells.shape, dtype=torch.bool),
            adjacency=torch.from_numpy(patches.adjacency / self.unit),
            real=torch.from_numpy(real[:, :, None]).float(),
            strengths=padded(self.data.strengths[nodes, None] / self.unit, 0),
            totals=padded(self.totals[nodes], 0),
        )
