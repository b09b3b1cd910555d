"""The exact forward pass over a graph of any size, one layer at a time.

Between sparse products, everything works on blocks of rows. Layers too large for memory are
mapped from disk, and each is dropped as soon as the next exists.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from distimpute.graph.dataset import Dataset
from distimpute.kernels import block_rows, spans
from distimpute.models.contract import NodeTable, Predictor
from distimpute.models.ritr.adjacency import Adjacency, both_adjacencies
from distimpute.models.ritr.affinity import directions, factor
from distimpute.models.ritr.batches import centred_slots
from distimpute.models.ritr.network import Convolution, Network, Stack


class Layerwise:
    """The network without dropout or noise. All workers build it and call it together."""

    def __init__(
        self, network: Network, table: NodeTable, data: Dataset, dtype: torch.dtype
    ) -> None:
        self._network, self._table, self._data, self._dtype = network, table, data, dtype
        self._device = data.codec.prior.device
        self._block = block_rows(max(network.config.hidden, network.config.latent))
        self._graph, self._observed_graph = both_adjacencies(data, network.config)

    def predictor(self) -> Predictor:
        """Eq. 10. The widest layer is computed only for the nodes that are asked for."""
        decoder, codec = self._network.decoder, self._data.codec
        summed = self._map(decoder.first.before, self.embeddings())
        summed = self._graph.times(summed)
        summed = self._between(decoder, summed)
        summed = self._graph.times(summed)

        @torch.no_grad()
        def estimates(nodes: np.ndarray) -> np.ndarray:
            rows = torch.from_numpy(summed[nodes]).to(self._device)
            return codec.estimates(decoder.second.after(rows)).cpu().numpy()

        return estimates

    def embeddings(self) -> np.ndarray:
        """H̃, by Eq. 5 to 9."""
        network, observed = self._network, self._data.observed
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
        rows = self._table.whole()
        rows = self._map(by_edges.first.before, rows) if by_edges.first.narrows else rows
        structure = self._encode(by_edges, self._graph, rows)

        def initialize(attributes: Tensor, structure: Tensor, observed: Tensor) -> Tensor:
            ends = by_values.second.after(attributes), by_edges.second.after(structure)
            return network.initialize(*ends, observed)

        return self._map(initialize, attributes, structure, self._data.observed)

    def _inputs(self, layer: Convolution) -> np.ndarray:
        data, width = self._data, min(layer.in_features, layer.out_features)

        def block(start: int, stop: int) -> np.ndarray:
            observed = np.flatnonzero(data.observed[start:stop])
            slots = centred_slots(data.codec.encoding, data.cells(start + observed)).nan_to_num_()
            rows = np.zeros((stop - start, width), np.float32)
            rows[observed] = layer.before(slots.to(self._device, self._dtype)).float().cpu().numpy()
            return rows

        return data.map_rows(block, width)

    def _encode(self, stack: Stack, graph: Adjacency, x: np.ndarray) -> np.ndarray:
        """From `stack.first.before` to just short of `stack.second.after`."""
        x = graph.times(x)
        x = self._between(stack, x)
        return graph.times(x)

    def _between(self, stack: Stack, summed: np.ndarray) -> np.ndarray:
        return self._map(lambda rows: stack.second.before(F.elu(stack.first.after(rows))), summed)

    def _map(self, function: Callable[..., Tensor], *layers: np.ndarray) -> np.ndarray:
        def block(start: int, stop: int) -> np.ndarray:
            return function(*self._rows(layers, start, stop)).float().cpu().numpy()

        return self._data.map_rows(block, block(0, 1).shape[1], block=self._block)

    def _mean(self, total_of: Callable[..., Tensor], *layers: np.ndarray) -> Tensor:
        """The mean over all nodes, given a function that adds up a block of them."""
        team, nodes = self._data.team, self._data.nodes
        total = total_of(*self._rows(layers, 0, 0)).double()
        for span in spans(team.share(nodes), self._block):
            total += total_of(*self._rows(layers, *span))
        return (team.sum(total) / nodes).float()

    def _rows(self, layers: tuple[np.ndarray, ...], start: int, stop: int) -> list[Tensor]:
        return [torch.from_numpy(x[start:stop]).to(self._device, self._dtype) for x in layers]
