"""Edges in any container, as a table."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from distimpute.api.container import is_a, tensor_values
from distimpute.api.objects import to_arrow, without_collecting
from distimpute.errors import UserError
from distimpute.tables.inputs import Table
from distimpute.tables.options import TableOptions

WEIGHT = "weight"


def edge_table(edges: Any, nodes: int, options: TableOptions) -> tuple[Table, TableOptions]:
    """The edges, and the options to read them with. `nodes` is how many there are."""
    if isinstance(edges, str | os.PathLike | pa.Table):
        return edges, options
    if is_a(edges, "pandas", "DataFrame"):
        from distimpute.api.pandas_frames import to_table

        return to_table(edges), options
    if is_a(edges, "polars", "LazyFrame"):
        edges = edges.collect()
    if hasattr(edges, "__arrow_c_stream__"):
        return pa.table(edges), options
    if is_a(edges, "networkx", "Graph"):
        weight = options.edge_weight
        edges = list(edges.edges(data=weight, default=1) if weight else edges.edges())
    columns = _columns(edges, nodes)
    if options.edge_weight is not None and len(columns) < 3:
        raise UserError(
            "edge_weight is given, but the edges have no weights.\n"
            "Give (source, target, weight) rows or an adjacency matrix, or leave it out."
        )
    weight = None if options.edge_weight is None else WEIGHT
    table = pa.table(dict(zip(("source", "target", WEIGHT), columns, strict=False)))
    return table, replace(options, edge_source="source", edge_target="target", edge_weight=weight)


def weighted(options: TableOptions) -> TableOptions:
    """The options for a graph's own edges, whose weights were put in the column `WEIGHT`."""
    return replace(options, edge_weight=options.edge_weight and WEIGHT)


def is_matrix(edges: Any) -> bool:
    """Whether these edges are a sparse matrix, which names nodes by their positions."""
    return hasattr(edges, "tocoo") or (is_a(edges, "torch", "Tensor") and _is_sparse(edges))


def _is_sparse(tensor: Any) -> bool:
    return "sparse" in str(tensor.layout)


@without_collecting()
def _columns(edges: Any, nodes: int) -> Sequence[Any]:
    if edges is None:
        raise UserError("no edges were given.\nPass them second, or [] if there are none.")
    if is_matrix(edges):
        return _entries(edges, nodes)
    if is_a(edges, "torch", "Tensor"):
        array = tensor_values(edges)
        return _of_array(array.T if array.shape == (2, 2) else array, nodes)
    if isinstance(edges, np.ndarray):
        return _of_array(np.asarray(edges), nodes)
    try:
        rows = [tuple(row) for row in edges]
    except TypeError:
        raise UserError(
            f"cannot take edges from a {type(edges).__name__}.\n"
            "Give a table, an array of pairs, a sparse matrix or a path."
        ) from None
    widths = set(map(len, rows))
    if len(widths) > 1 or (len(rows) != 2 and widths - {2, 3}):
        raise UserError("some edges are not pairs.\nGive (source, target) for each edge.")
    is_ends = len(rows) == 2 and (widths - {2, 3} or isinstance(next(iter(edges)), np.ndarray))
    return [to_arrow(cells) for cells in (rows if is_ends else zip(*rows, strict=True))] or [[], []]


def _entries(matrix: Any, nodes: int) -> Sequence[np.ndarray]:
    if tuple(matrix.shape) != (nodes, nodes):
        raise UserError(
            f"the adjacency matrix has shape {tuple(matrix.shape)}, and there are {nodes:,} nodes."
            "\nGive it a row and a column for each."
        )
    if hasattr(matrix, "tocoo"):
        entries = matrix.tocoo(copy=True)
        entries.sum_duplicates()
        columns = entries.row, entries.col, entries.data
    else:
        entries = matrix.detach().cpu().to_sparse_coo().coalesce()
        columns = *entries.indices().numpy(), entries.values().double().numpy()
    return [column[columns[2] != 0] for column in columns]


def _of_array(array: np.ndarray, nodes: int) -> Sequence[Any]:
    if not array.size:
        return [[], []]
    if array.shape == (nodes, nodes) and nodes > 3:
        sources, targets = array.nonzero()
        return sources, targets, array[sources, targets]
    if array.ndim != 2 or not (2 in array.shape or array.shape[1] == 3):
        raise UserError(
            f"the edges have shape {array.shape}.\n"
            "Give an array of shape [edges, 2] or [2, edges], or a square adjacency matrix."
        )
    columns = array if len(array) == 2 and array.shape[1] != 2 else array.T
    return [to_arrow(cells) if cells.dtype == object else pa.array(cells) for cells in columns]
