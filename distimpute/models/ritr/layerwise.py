"""The exact forward pass over a graph of any size, one layer at a time.

Each worker holds the rows of its share. Between sparse products, everything works on blocks of
them, and each layer is written over one that is no longer needed.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from distimpute.graph.dataset import Dataset
from distimpute.graph.wanted import Wanted
from distimpute.kernels import block_rows
from distimpute.models.contract import NodeTable, Predictor
from distimpute.models.ritr.adjacency import Adjacency, both_adjacencies
from distimpute.models.ritr.affinity import directions, factor
from distimpute.models.ritr.batches import centred_slots
from distimpute.models.ritr.network import Convolution, Network, Stack
from distimpute.team import side_by_side


class Layerwise:
    """The network without dropout or noise. All workers build it and call it together."""

    def __init__(
        self, network: Network, table: NodeTable, data: Dataset, dtype: torch.dtype
    ) -> None:
        self._network, self._table, self._data, self._dtype = network, table, data, dtype
        self._device = data.codec.prior.device
        self._observed = data.observed[data.share.rows]
        self._block = block_rows(4 * max(network.config.hidden, network.config.latent))
        self._graph, self._observed_graph = both_adjacencies(data, network.config)

    def predictor(self, nodes: np.ndarray) -> Predictor:
        """Eq. 10. The widest layer is computed only for the nodes that are asked for."""
        data, decoder = self._data, self._network.decoder
        wanted = Wanted(nodes, data.nodes, data.team)
        summed = self._encode(decoder, self._graph, self._before(decoder, self.embeddings()))
        summed = wanted.pick(data.share, summed)

        @torch.no_grad()
        def estimates(nodes: np.ndarray) -> np.ndarray:
            rows = torch.from_numpy(summed[wanted.place[nodes]]).to(self._device)
            return data.codec.estimates(decoder.second.after(rows)).cpu().numpy()

        return estimates

    def embeddings(self) -> np.ndarray:
        """The share's rows of H̃, by Eq. 5 to 9."""
        network, observed = self._network, self._observed
        initial = self._initial()
        if not network.config.refine:
            return initial
        near = self._graph.times(initial)
        if network.config.gamma == 1:
            return self._map(network.recompose, initial, near, observed)

        def unit(*rows: Tensor) -> Tensor:
            return directions(network.recompose(*rows))

        layers = initial, near, observed
        direction = self._mean(lambda *rows: unit(*rows).sum(0), *layers)
        mixing = self._mean(
            lambda *rows: factor(unit(*rows), direction).T @ rows[0].float(), *layers
        )

        def refine(initial: Tensor, near: Tensor, observed: Tensor) -> Tensor:
            similar = factor(unit(initial, near, observed), direction) @ mixing
            refined = similar.to(near.dtype).lerp(near, network.config.gamma)
            return network.recompose(initial, refined, observed)

        return self._map(refine, *layers)

    def _initial(self) -> np.ndarray:
        network = self._network
        by_values, by_edges = network.attribute_encoder, network.structure_encoder
        attributes = self._encode(by_values, self._observed_graph, self._inputs(by_values.first))
        rows = self._before(by_edges, self._table.own_rows())
        structure = self._encode(by_edges, self._graph, rows, spent=False)

        def initialize(attributes: Tensor, structure: Tensor, observed: Tensor) -> Tensor:
            ends = by_values.second.after(attributes), by_edges.second.after(structure)
            return network.initialize(*ends, observed)

        return self._map(initialize, attributes, structure, self._observed)

    def _inputs(self, layer: Convolution) -> np.ndarray:
        data, width = self._data, min(layer.in_features, layer.out_features)

        def block(start: int, stop: int) -> np.ndarray:
            observed = np.flatnonzero(self._observed[start:stop])
            cells = data.cells(data.share.numbers(start, stop)[observed])
            slots = centred_slots(data.codec.encoding, cells).nan_to_num_()
            rows = np.zeros((stop - start, width), np.float32)
            rows[observed] = layer.before(slots.to(self._device, self._dtype)).float().cpu().numpy()
            return rows

        return data.share.fill(data.share.zeros(width), block, block_rows(4 * data.codec.width))

    def _before(self, stack: Stack, x: np.ndarray) -> np.ndarray:
        return self._map(stack.first.before, x) if stack.first.narrows else x

    def _encode(
        self, stack: Stack, graph: Adjacency, x: np.ndarray, spent: bool = True
    ) -> np.ndarray:
        """From `stack.first.before` to just short of `stack.second.after`.

        Args:
            spent: `x` may be written over.
        """
        y = self._map(
            lambda rows: stack.second.before(F.elu(stack.first.after(rows))), graph.times(x)
        )
        return graph.times(y, out=x if spent and x.shape == y.shape else None)

    def _map(self, function: Callable[..., Tensor], *layers: np.ndarray) -> np.ndarray:
        """The result takes the place of the first layer, if it is as wide."""

        def block(start: int, stop: int) -> np.ndarray:
            return function(*self._rows(layers, start, stop)).float().cpu().numpy()

        share, width = self._data.share, block(0, 0).shape[1]
        out = layers[0] if layers[0].shape[1] == width else share.zeros(width)
        return share.fill(out, block, self._block)

    def _mean(self, total_of: Callable[..., Tensor], *layers: np.ndarray) -> Tensor:
        """The mean over all nodes, given a function that adds up a block of them."""
        data = self._data

        def block(start: int, stop: int) -> Tensor:
            return total_of(*self._rows(layers, start, stop)).double()

        total = sum(side_by_side(block, len(data.share), 4 * self._block), block(0, 0))
        return (data.team.sum(total) / data.nodes).float()

    def _rows(self, layers: tuple[np.ndarray, ...], start: int, stop: int) -> list[Tensor]:
        return [torch.from_numpy(x[start:stop]).to(self._device, self._dtype) for x in layers]
