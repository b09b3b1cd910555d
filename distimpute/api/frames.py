"""Arrow tables and Polars frames, and what they share with pandas: finding the ids."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from distimpute.api.container import Container, free_name, is_a
from distimpute.api.edges import edge_table, is_matrix
from distimpute.errors import UserError
from distimpute.tables.ids import as_text
from distimpute.tables.keys import fits
from distimpute.tables.names import ROW_NUMBERS, check_names, match_column, usual_id
from distimpute.tables.options import TableOptions


def from_table(
    table: pa.Table,
    edges: Any,
    options: TableOptions,
    rebuild: Callable[[pa.Table], Any] = lambda table: table,
    index: pa.Array | None = None,
    index_name: str | None = None,
) -> Container:
    """A table whose ids are in a column, in its `index`, or are its row numbers."""
    names = table.column_names
    check_names("the node table", names)
    by_position = is_matrix(edges)
    edges, options = edge_table(edges, len(table), options)
    is_numbered = index is None or by_position
    ids = pa.array(np.arange(len(table))) if is_numbered else index
    name = free_name(ROW_NUMBERS if index_name is None else index_name, names)
    usual = usual_id(names)
    if by_position:
        uses_index = True
    elif options.id is not None:
        uses_index = (
            options.id in (ROW_NUMBERS, index_name) and match_column(names, options.id) is None
        )
    elif len(names) < 2 or not len(table) or (usual is not None and is_numbered):
        uses_index = usual is None
    else:
        column = names[0] if usual is None else usual
        own, other = fits([ids, table[column]], edges, options)
        if index_name is not None:  # A name decides, unless it does not fit.
            uses_index = own >= min(other, 0.5)
        elif usual is not None:
            uses_index = own >= 0.5 > other
        else:
            uses_index = _index_wins(ids, table[column], column, own, other, is_numbered)
    if not uses_index:
        return Container(table, edges, options, rebuild)
    if by_position or options.id is not None or usual is not None:
        options = replace(options, id=name)
        if usual is not None and usual not in (*options.numeric, *options.categorical):
            options = replace(options, ignore=(*options.ignore, usual))
    return Container(
        table.add_column(0, name, ids),
        edges,
        options,
        lambda filled: rebuild(filled.remove_column(0)),
    )


def _index_wins(
    index: pa.Array, cells: pa.ChunkedArray, name: str, own: float, other: float, is_numbered: bool
) -> bool:
    """Between an index without a name and a first column, given the shares of ends they hold."""
    if min(own, other) < 0.5:
        return own >= other
    if as_text(index).equals(as_text(cells)):
        return False
    if pa.types.is_floating(cells.type) and own >= other:
        return True
    if other > own or (is_numbered and (own < 1 or own == other)):
        return False
    if own == other:
        return True  # Ingest then asks which is meant.
    raise UserError(
        f"both the index and column {name!r} of the node table hold most ends of the edges.\n"
        f"Say which has the ids: --id {ROW_NUMBERS} or --id {name!r}."
    )


def from_polars(frame: Any, edges: Any, options: TableOptions) -> Container:
    import polars as pl

    is_lazy = is_a(frame, "polars", "LazyFrame")
    eager = frame.collect() if is_lazy else frame
    # Arrow has no type for Python objects or 128-bit integers; as text they pass through.
    opaque = {name for name, dtype in eager.schema.items() if dtype in (pl.Object, pl.Int128)}
    texts = [
        pl.Series(name, [None if cell is None else str(cell) for cell in eager[name]], pl.String)
        for name in opaque
    ]
    table = eager.with_columns(texts).to_arrow()

    def rebuild(filled: pa.Table) -> Any:
        columns = []
        for original, before, after in zip(eager, table.schema.types, filled, strict=True):
            series = original if original.name in opaque else pl.Series(original.name, after)
            if after.type == before:
                with suppress(pl.exceptions.PolarsError):  # An Enum lacks a category of the run.
                    series = series.cast(original.dtype)
            columns.append(series)
        return pl.DataFrame(columns).lazy() if is_lazy else pl.DataFrame(columns)

    return replace(from_table(table, edges, options, rebuild), present=pl.DataFrame)
