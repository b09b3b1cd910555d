"""PyG graphs, one or many."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from distimpute.api.arrays import from_array
from distimpute.api.container import Container, tensor_values
from distimpute.api.edges import WEIGHT, edge_table, weighted
from distimpute.errors import UserError
from distimpute.tables.options import TableOptions


def from_pyg(data: Any, options: TableOptions) -> Container:
    """A `Data`, or a `Batch` of them. The copy shares every attribute but `x`."""
    batch = None if data.batch is None else data.batch.numpy(force=True)
    edges = _edges_of(data, options.edge_weight)
    container = from_array(_features(data), edges, weighted(options), batch)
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
    container = from_array(torch.cat(features), edges, weighted(options), batch)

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
