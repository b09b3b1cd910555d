"""PyG and NetworkX graphs, which hold their own edges."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from distimpute.api import objects
from distimpute.api.arrays import from_array
from distimpute.api.container import Container, free_name, tensor_values
from distimpute.api.edges import WEIGHT, edge_table
from distimpute.errors import UserError
from distimpute.tables.options import TableOptions


def from_pyg(data: Any, options: TableOptions) -> Container:
    """A `Data`, or a `Batch` of them. The copy shares every attribute but `x`."""
    batch = None if data.batch is None else data.batch.numpy(force=True)
    edges = _edges_of(data, options.edge_weight)
    container = from_array(_features(data), edges, _weighted(options), batch)
    return replace(container, rebuild=lambda table: _with_x(data, container.rebuild(table)))


def from_pyg_list(graphs: Sequence[Any], options: TableOptions) -> Container:
    import torch

    features = [_features(data) for data in graphs]
    if len(widths := {tuple(x.shape[1:]) for x in features}) > 1:
        raise UserError(
            f"the graphs' features differ in shape: {sorted(widths)}.\nGive all the same columns."
        )
    sizes = [len(x) for x in features]
    parts = [_edges_of(data, options.edge_weight) for data in graphs]
    edges = pa.concat_tables(parts, promote_options="permissive")
    shifts = np.repeat(np.cumsum([0, *sizes[:-1]]), [len(part) for part in parts])
    for position, end in enumerate(("source", "target")):
        edges = edges.set_column(position, end, pa.array(edges[end].to_numpy() + shifts))
    batch = np.repeat(np.arange(len(sizes)), sizes)
    container = from_array(torch.cat(features), edges, _weighted(options), batch)

    def rebuild(table: pa.Table) -> list[Any]:
        pieces = container.rebuild(table).split(sizes)
        return [_with_x(data, x.clone()) for data, x in zip(graphs, pieces, strict=True)]

    return replace(container, rebuild=rebuild)


def _features(data: Any) -> Any:
    if data.x is None:
        raise UserError(
            "the PyG graph has no `x`.\nPut the attributes there, with NaN in the gaps."
        )
    return data.x


def _with_x(data: Any, x: Any) -> Any:
    result = copy.copy(data)
    result.x = x
    return result


def _weighted(options: TableOptions) -> TableOptions:
    return replace(options, edge_weight=options.edge_weight and WEIGHT)


def _edges_of(data: Any, weight: str | None) -> pa.Table:
    if data.edge_index is None and "adj_t" in data:
        matrix = data.adj_t
        matrix = matrix.to_scipy() if hasattr(matrix, "to_scipy") else matrix
        return edge_table(matrix, len(data.x), TableOptions())[0]
    index = data.edge_index
    ends = np.zeros((2, 0), np.int64) if index is None else tensor_values(index)
    columns = {"source": ends[0], "target": ends[1]}
    if weight is not None:
        if weight not in data or data[weight].numel() != ends.shape[1]:
            raise UserError(
                f"the PyG graph has no attribute {weight!r} with one number for each edge.\n"
                "Name the one that has the weights, or leave out edge_weight."
            )
        columns[WEIGHT] = data[weight].double().numpy(force=True).ravel()
    return pa.table(columns)


@objects.without_collecting()
def from_networkx(graph: Any, options: TableOptions) -> Container:
    """Each node attribute is a column. A node that lacks it, or has None or NaN, has a gap."""
    nodes = list(graph)
    labels = list(dict.fromkeys(label for _, found in graph.nodes(data=True) for label in found))
    cells = [[found.get(label) for found in graph.nodes.values()] for label in labels]
    arrays = [objects.to_arrow(column) for column in cells]
    names = [str(label) for label in labels]
    key = free_name("node", names)
    position = {node: place for place, node in enumerate(nodes)}
    if options.edge_weight is None:
        around = [others for _, others in graph.adjacency()]
        sources = np.repeat([position[node] for node, _ in graph.adjacency()], [*map(len, around)])
        targets = np.fromiter(map(position.__getitem__, chain.from_iterable(around)), np.int64)
        edges = pa.table({"source": sources.astype(np.int64), "target": targets})
    else:
        listed = list(graph.edges(data=options.edge_weight, default=1))
        edges = pa.table(
            {
                "source": [position[source] for source, _, _ in listed],
                "target": [position[target] for _, target, _ in listed],
                WEIGHT: objects.to_arrow([weight for _, _, weight in listed]),
            }
        )
    table = pa.table([np.arange(len(nodes)), *arrays], names=[key, *names])

    @objects.without_collecting()
    def rebuild(filled: pa.Table) -> Any:
        result = graph.copy()
        attributes = [result.nodes[node] for node in nodes]
        for label, *column in zip(labels, cells, arrays, filled.columns[1:], strict=True):
            for place, value in objects.filled_cells(*column).items():
                attributes[place][label] = value
        return result

    def present(bounds: pa.Table) -> dict[Any, dict[str, Any]]:
        rows = bounds.remove_column(0).to_pylist()
        return {
            node: {name: value for name, value in row.items() if value is not None}
            for node, row in zip(nodes, rows, strict=False)
        }

    return Container(table, edges, replace(_weighted(options), id=key), rebuild, present)
