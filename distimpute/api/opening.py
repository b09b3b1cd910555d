"""Telling containers apart."""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from distimpute.api.arrays import from_array
from distimpute.api.container import Container, is_a
from distimpute.api.edges import edge_table
from distimpute.api.frames import from_polars, from_table
from distimpute.api.pyg_graphs import from_pyg, from_pyg_list
from distimpute.errors import UserError
from distimpute.tables.options import TableOptions

_PYG = "torch_geometric.data"


def open_container(nodes: Any, edges: Any, options: TableOptions) -> Container:
    if isinstance(nodes, str | os.PathLike):
        return Container(nodes, *edge_table(edges, 0, options))
    if is_a(nodes, "pandas", "Series"):
        inner = open_container(nodes.to_frame(), edges, options)
        return replace(inner, rebuild=lambda t: inner.rebuild(t).iloc[:, 0].rename(nodes.name))
    if is_a(nodes, "pandas", "DataFrame"):
        from distimpute.api.pandas_frames import from_pandas

        return from_pandas(nodes, edges, options)
    if is_a(nodes, "polars", "DataFrame") or is_a(nodes, "polars", "LazyFrame"):
        return from_polars(nodes, edges, options)
    if isinstance(nodes, pa.Table):
        return from_table(nodes, edges, options)
    if isinstance(nodes, np.ndarray) or is_a(nodes, "torch", "Tensor"):
        return from_array(nodes, edges, options)
    listed = list(nodes) if isinstance(nodes, list | tuple) or is_a(nodes, _PYG, "Dataset") else []
    reader: Callable[[Any, TableOptions], Container]
    if listed and all(is_a(data, _PYG, "Data") for data in listed):
        reader, nodes = from_pyg_list, listed
    elif is_a(nodes, _PYG, "Data"):
        reader = from_pyg
    elif is_a(nodes, "networkx", "Graph"):
        from distimpute.api.networkx_graphs import from_networkx

        reader = from_networkx
    else:
        raise UserError(
            f"cannot take nodes from a {type(nodes).__name__}.\nGive a pandas or Polars frame, an "
            "Arrow table, a dense array, PyG `Data` or a list of them, a NetworkX graph, or a path."
        )
    if edges is not None:
        raise UserError("edges were given beside a graph that has its own.\nPass the graph alone.")
    return reader(nodes, options)
