"""Arrow columns, whichever of the several types for the same thing they have."""

from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Cells: TypeAlias = pa.Array | pa.ChunkedArray


def is_text(type: pa.DataType) -> bool:
    return pa.types.is_string(type) or pa.types.is_large_string(type)


def is_number(type: pa.DataType) -> bool:
    return pa.types.is_integer(type) or pa.types.is_floating(type) or pa.types.is_decimal(type)


def is_list(type: pa.DataType) -> bool:
    return isinstance(type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def is_blank(values: Cells) -> bool:
    if values.null_count == len(values):
        return True
    if not pa.types.is_floating(values.type):
        return False
    return all(pc.all(pc.is_nan(part), min_count=0).as_py() for part in (values[:50], values))


def decoded(cells: Cells) -> Cells:
    """The same values in a type that every compute function takes."""
    if pa.types.is_dictionary(cells.type):
        if cells.type.value_type == pa.string_view():
            cells = cells.cast(pa.dictionary(cells.type.index_type, pa.large_string()))
        cells = cells.cast(cells.type.value_type)
    if cells.type == pa.string_view():
        return cells.cast(pa.large_string())
    return cells.cast(pa.float32()) if cells.type == pa.float16() else cells


def whole_array(cells: Cells) -> pa.Array:
    if isinstance(cells, pa.Array):
        return cells
    return cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()


def as_floats(values: Cells) -> np.ndarray:
    """Numbers or flags as float64, with NaN for null."""
    return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
