"""What one forward pass needs of the graph."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from distimpute.encoding import Encoding
from distimpute.graph.dataset import Dataset
from distimpute.graph.sampler import Subgraph, draw_seeds, sample, whole_graph
from distimpute.models.ritr.adjacency import both_adjacencies, power_diagonal
from distimpute.models.ritr.losses import Truth
from distimpute.models.ritr.products import Rows, Sparse


class Shown(NamedTuple):
    """The nodes whose values the attribute encoder sees.

    Attributes:
        rows: their local numbers.
        graph: Ãᴵ.
        returns: the diagonal of Ãᴵ to the power r, if the consistency loss needs it.
        inputs: their centred slots, with zero in the gaps.
        noise: the standard deviation of the noise for each of `inputs`, unless it is all zero.
    """

    rows: Tensor
    graph: Sparse
    returns: Tensor | None
    inputs: Tensor
    noise: Tensor | None


class Batch(NamedTuple):
    """A subgraph that every layer runs on. Its targets are the seeds that have a value.

    Attributes:
        size: the number of seeds.
        seed: of the step's dropout, noise and sampled pairs.
        seeds: their local numbers.
        graph: Ã.
        target_rows: the targets' rows of Ã.
    """

    size: int
    seed: int
    nodes: np.ndarray
    seeds: Tensor
    graph: Sparse
    target_rows: Sparse
    truth: Truth
    shown: Shown


class _Piece(NamedTuple):
    """A subgraph with its values, before any node is hidden.

    Attributes:
        observed: local numbers.
        targets: positions in `observed`.
    """

    subgraph: Subgraph
    observed: np.ndarray
    targets: np.ndarray
    inputs: Tensor
    noise: Tensor | None
    graph: Sparse
    target_rows: Sparse
    truth: Truth


def centred_slots(encoding: Encoding, cells: np.ndarray) -> Tensor:
    """The attribute encoder's input, with NaN in the gaps."""
    return torch.from_numpy(encoding.slots(cells) - encoding.prior)


class Batches:
    """Draws batches. All workers build it together.

    Args:
        config: a resolved `RitrConfig`.
    """

    def __init__(
        self, data: Dataset, config: Any, dtype: torch.dtype, positive_weight: float
    ) -> None:
        self._data, self._config, self._dtype = data, config, dtype
        self._positive_weight = positive_weight
        self._noise = (config.noise * data.codec.spread).to("cpu", dtype)
        self._all, self._observed = both_adjacencies(data, config)
        self._whole: _Piece | None = None
        self._fixed: Batch | None = None
        if config.seeds >= data.nodes:
            piece, device = self._piece(whole_graph(data.csr)), data.team.device
            self._whole = tree_map_only(Tensor, lambda tensor: tensor.to(device), piece)
            if not config.hide:
                batch = self.draw(np.random.default_rng(0), config.seeds)
                self._fixed = tree_map_only(Tensor, lambda tensor: tensor.to(device), batch)

    def draw(self, rng: np.random.Generator, count: int) -> Batch:
        """A batch of `count` seeds, unless every batch is the whole graph."""
        data, config, seed = self._data, self._config, int(rng.integers(1 << 62))
        if self._fixed is not None:
            return self._fixed._replace(seed=seed)
        if (piece := self._whole) is None:
            seeds = draw_seeds(rng, data.nodes, count, config.block)
            piece = self._piece(sample(data.csr, seeds, config.fan_out, rng))
        nodes, seeds, _ = piece.subgraph
        kept = rng.random(len(piece.observed)) >= config.hide
        emphasis = np.where(kept[piece.targets], config.shown_weight, 1).astype(np.float32)
        emphasis *= len(emphasis) / max(emphasis.sum(), 1e-30)
        truth = piece.truth._replace(emphasis=torch.from_numpy(emphasis))
        graph, rows, shown = piece.graph, piece.target_rows, self._show(piece, np.flatnonzero(kept))
        return Batch(len(seeds), seed, nodes, torch.from_numpy(seeds), graph, rows, truth, shown)

    def _piece(self, subgraph: Subgraph) -> _Piece:
        data, (nodes, seeds, edges) = self._data, subgraph
        has_values = data.observed[nodes]
        observed, targets = np.flatnonzero(has_values), seeds[has_values[seeds]]
        graph, cells = self._all.on(nodes, edges), data.cells(nodes[observed])
        slots = centred_slots(data.codec.encoding, cells)
        gaps = slots.isnan()
        noise = gaps * self._noise if self._config.noise and gaps.any() else None
        places = np.searchsorted(observed, targets)
        wanted = torch.from_numpy(cells[places])
        truth = Truth.of(data.codec, wanted, self._positive_weight, self._dtype)
        inputs = slots.nan_to_num_().to(self._dtype)
        matrices = Sparse.of(graph), Sparse.of(graph[targets])
        return _Piece(subgraph, observed, places, inputs, noise, *matrices, truth)

    def _show(self, piece: _Piece, kept: np.ndarray) -> Shown:
        config, rows, (nodes, _, edges) = self._config, piece.observed[kept], piece.subgraph
        graph = self._observed.on(nodes[rows], edges[rows][:, rows])
        transposed = graph.T.tocsr()
        returns = None
        if config.beta:
            returns = torch.from_numpy(power_diagonal(graph, transposed, config.order))
        places = torch.from_numpy(kept).to(piece.inputs.device)
        return Shown(
            rows=torch.from_numpy(rows),
            graph=Sparse(Rows.of(graph), Rows.of(transposed)),
            returns=returns,
            inputs=piece.inputs.index_select(0, places),
            noise=None if piece.noise is None else piece.noise.index_select(0, places),
        )
