"""NumPy arrays and torch tensors: a row for each node, with NaN or a mask in the gaps."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from distimpute.api.container import Container, is_a, tensor_values
from distimpute.api.edges import edge_table
from distimpute.errors import UserError
from distimpute.tables.cells import as_floats, is_number
from distimpute.tables.fields import transposed
from distimpute.tables.inputs import Table
from distimpute.tables.names import usual_ends
from distimpute.tables.options import TableOptions

ID, GRAPH = "id", "graph"


def from_array(
    x: Any, edges: Any, options: TableOptions, graphs: np.ndarray | None = None
) -> Container:
    """Columns are named by their positions, and edges name nodes by theirs."""
    is_tensor = is_a(x, "torch", "Tensor")
    array = tensor_values(x) if is_tensor else x
    if (
        array.ndim not in (1, 2)
        or array.dtype.kind not in "biuf"
        or array.itemsize > 8
        or not array.size
    ):
        raise UserError(
            f"the attributes are an array of {array.dtype} with shape {array.shape}.\nGive numbers "
            "of shape [nodes, columns] with NaN in the gaps, or a DataFrame for other types."
        )
    matrix = array.reshape(len(array), -1)
    data = transposed(np.ma.getdata(matrix).astype(array.dtype.newbyteorder("="), copy=False))
    masks = (
        transposed(np.ma.getmaskarray(matrix)) if np.ma.is_masked(matrix) else [None] * len(data)
    )
    columns = {str(i): pa.array(cells, mask=masks[i]) for i, cells in enumerate(data)}
    keys = {ID: np.arange(len(matrix))} | ({} if graphs is None else {GRAPH: graphs})
    edges, options = edge_table(edges, len(matrix), options)
    _check_positions(edges, len(matrix), options)
    options = replace(options, id=ID, graph_id=options.graph_id if graphs is None else GRAPH)

    def like_x(values: np.ndarray) -> Any:
        values = transposed(values).reshape(array.shape)
        if not is_tensor:
            return values
        return (x if x.is_floating_point() or values.dtype.kind != "f" else x.float()).new_tensor(
            values
        )

    def rebuild(filled: pa.Table) -> Any:
        cells = filled.columns[len(keys) :]
        has_floats = any(pa.types.is_floating(column.type) for column in cells)
        dtype = np.float64 if has_floats and array.dtype.kind != "f" else array.dtype
        values = np.empty(data.shape, dtype)
        for row, column in zip(values, cells, strict=True):
            zero = pa.scalar(0).cast(column.type)
            row[:] = (column.fill_null(zero) if column.null_count else column).to_numpy()
        if not np.ma.isMaskedArray(x):
            return like_x(values)
        unfilled = np.stack([column.is_null().to_numpy() for column in cells])
        return np.ma.masked_array(like_x(values), like_x(unfilled))

    def present(bounds: pa.Table) -> dict[str, Any]:
        planes = {word: np.full(data.shape, np.nan) for word in ("low", "high", "probability")}
        for name in bounds.column_names[1:]:
            position, word = name.split(".")
            planes[word][int(position)] = as_floats(bounds[name])
        return {word: like_x(plane) for word, plane in planes.items()}

    holds_fractions = array.dtype.kind == "f" or np.ma.is_masked(array)
    return Container(pa.table(keys | columns), edges, options, rebuild, present, holds_fractions)


def _check_positions(edges: Table, nodes: int, options: TableOptions) -> None:
    if not isinstance(edges, pa.Table) or not len(edges):
        return
    names = edges.column_names
    defaults = usual_ends(names) or names
    for given, default in zip((options.edge_source, options.edge_target), defaults, strict=False):
        name = default if given is None else given
        if name in names and is_number(edges[name].type):
            ends = [end for end in pc.min_max(edges[name]).as_py().values() if end is not None]
            if wrong := [end for end in ends if not 0 <= end < nodes]:
                raise UserError(
                    f"the edges name node {wrong[0]}, and the attributes have {nodes:,} rows.\n"
                    "Number the nodes from 0, and give each a row, with NaN for what is unknown."
                )
