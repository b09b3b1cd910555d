"""All that the network reads of some nodes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from distimpute.codec import Codec
from distimpute.kernels import kernel
from distimpute.models.hopnet.gaussian import Conditional
from distimpute.models.hopnet.summaries import Summaries
from distimpute.store.csr import Csr, edge_weights, neighbours

EDGE_FEATURES = 4


class Rows(NamedTuple):
    """Rows are independent of each other, so any two sets can be joined.

    Attributes:
        cells: [rows, columns], with those that are to be predicted hidden.
        summaries: [rows, summaries, width + columns].
        linear: [rows, 3, numbers], from the `Conditional`.
        read: how many neighbours of each row follow.
        neighbour_cells, edges: the rows of those neighbours, and facts about the edges to them.
    """

    cells: Tensor
    summaries: Tensor
    structure: Tensor
    linear: Tensor
    read: Tensor
    neighbour_cells: Tensor
    edges: Tensor

    @staticmethod
    def joined(parts: Sequence["Rows"]) -> "Rows":
        return parts[0] if len(parts) == 1 else Rows(*map(torch.cat, zip(*parts, strict=True)))


def linear_features(codec: Codec, hops: Tensor, structure: np.ndarray) -> np.ndarray:
    """The numbers' summaries, each faded by its doubt, and the node's structure."""
    weights = (hops[..., codec.width :][..., codec.numbers].float() - 1).exp()
    means = hops[..., codec.numbers] * (1 - 0.1 / weights)
    return np.hstack([means.flatten(1).numpy(), structure])


def gather(
    summaries: Summaries,
    conditional: Conditional | None,
    nodes: np.ndarray,
    cells: np.ndarray,
    offsets: np.ndarray,
) -> Rows:
    """Gather for `nodes`, whose own cells are to be `cells`.

    Args:
        offsets: in [0, 1), to choose among the neighbours of a node that has too many.
    """
    data, (hops, structure) = summaries.data, summaries.of(nodes)
    linear = np.zeros((len(nodes), 3, 0), np.float32)
    if conditional is not None:
        features = linear_features(data.codec, hops, structure)
        linear = conditional(features, cells[:, data.codec.numbers])
    read = np.minimum(data.degrees[nodes], summaries.shape.neighbours).astype(np.int64)
    chosen, edges = np.empty(read.sum(), np.int64), np.empty((read.sum(), EDGE_FEATURES), "f4")
    if len(chosen):
        _choose(data.csr, data.strengths, nodes.astype(np.int64), read, offsets, chosen, edges)
    arrays = structure, linear, read, summaries.all_cells[chosen], edges
    return Rows(torch.from_numpy(cells), hops, *map(torch.from_numpy, arrays))


@kernel
def _choose(
    csr: Csr,
    strengths: np.ndarray,
    nodes: np.ndarray,
    counts: np.ndarray,
    offsets: np.ndarray,
    chosen: np.ndarray,
    edges: np.ndarray,
) -> None:
    """Take evenly spaced neighbours. Of each, note its degree, the edge's share of the node's
    weight, and the neighbours that the two have in common."""
    at = 0
    for row in range(len(nodes)):
        node = nodes[row]
        own = neighbours(csr, node)
        for turn in range(counts[row]):
            place = min(int((turn + offsets[row]) * len(own) / counts[row]), len(own) - 1)
            theirs = neighbours(csr, np.int64(own[place]))
            i = j = common = 0
            while i < min(len(own), 256) and j < min(len(theirs), 256):
                a, b = own[i], theirs[j]
                common, i, j = common + (a == b), i + (a <= b), j + (b <= a)
            weight = edge_weights(csr, node)[place] if csr.weighted else np.float32(1)
            chosen[at] = own[place]
            edges[at, 0] = np.log(len(theirs)) - 1.5
            edges[at, 1] = np.log(weight * len(own) / (strengths[node] + 1e-30) + 1e-3)
            edges[at, 2] = np.log1p(common)
            edges[at, 3] = 4 * common / (len(own) + len(theirs) - common)
            at += 1
