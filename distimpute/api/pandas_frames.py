"""pandas frames, which come back with their index, their labels and their dtypes."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from distimpute.api import objects
from distimpute.api.container import Container
from distimpute.api.frames import from_table
from distimpute.tables.cells import decoded, whole_array
from distimpute.tables.options import TableOptions


def from_pandas(frame: pd.DataFrame, edges: Any, options: TableOptions) -> Container:
    table = to_table(frame)

    def rebuild(filled: pa.Table) -> pd.DataFrame:
        triples = zip(frame.items(), table.columns, filled.columns, strict=True)
        arrays = [_restore(series, before, after) for (_, series), before, after in triples]
        # Without its dtype, pandas would take an array of objects for strings or dates.
        columns = [pd.Series(array, dtype=array.dtype, copy=False) for array in arrays]
        result = pd.DataFrame(dict(enumerate(columns)), copy=True)
        result.index, result.columns = frame.index, frame.columns
        return result.__finalize__(frame)

    index = frame.index
    is_plain = index.name is None and index.equals(pd.RangeIndex(len(frame)))
    ids = None if is_plain else _to_arrow(index.to_flat_index().to_series())
    name = None if index.name is None else str(index.name)
    container = from_table(table, edges, options, rebuild, ids, name)
    return replace(container, present=lambda t: t.remove_column(0).to_pandas().set_axis(index))


def to_table(frame: pd.DataFrame) -> pa.Table:
    """The columns, named by the text of their labels."""
    arrays = [_to_arrow(series) for _, series in frame.items()]
    return pa.table(arrays, names=[str(label) for label in frame.columns])


def _to_arrow(series: pd.Series) -> pa.Array:
    if isinstance(series.dtype, pd.CategoricalDtype):
        codes = series.cat.codes.to_numpy()
        return pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), _categories(series))
    if isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    if series.dtype != object:
        with suppress(pa.ArrowException, TypeError):
            return whole_array(pa.array(series))
    return objects.to_arrow(series.tolist())


def _categories(series: pd.Series) -> pa.Array:
    categories = series.cat.categories
    if categories.dtype.kind in "iufb":
        return pa.array(categories)
    return pa.array([str(category) for category in categories], pa.string())


def _restore(series: pd.Series, before: pa.ChunkedArray, after: pa.ChunkedArray) -> Any:
    dtype = series.dtype
    if after.null_count == before.null_count and after.equals(before):
        return series.to_numpy() if isinstance(dtype, np.dtype) else series.array
    if dtype == np.dtype(object):
        cells = series.to_numpy(copy=True)
        for position, cell in objects.filled_cells(cells, whole_array(before), after).items():
            cells[position] = cell
        return cells
    if isinstance(dtype, pd.CategoricalDtype) and pa.types.is_dictionary(after.type):
        coded = whole_array(after)
        added = coded.dictionary[len(dtype.categories) :].to_pylist()
        categories = series.cat.add_categories(added).dtype if added else dtype
        return pd.Categorical.from_codes(coded.indices.fill_null(-1).to_numpy(), dtype=categories)
    if after.type == before.type and hasattr(dtype, "__from_arrow__"):
        return dtype.__from_arrow__(after)
    if isinstance(dtype, pd.ArrowDtype):
        return pd.arrays.ArrowExtensionArray(after)
    array = decoded(after).to_pandas()
    array = array.astype(dtype) if after.type == before.type else array
    return array.to_numpy() if isinstance(array.dtype, np.dtype) else array.array
