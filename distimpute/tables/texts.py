"""Building the text of an output a column at a time, with no Python object for a cell."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from distimpute.tables.cells import Cells, decoded
from distimpute.tables.ids import as_typed, is_opaque

SLICE_CELLS = 1 << 20
LEAST_SLICE_ROWS = 2048
"""With fewer, the calls for each column of a wide table cost more than its cells."""
_ENCODER = json.JSONEncoder(ensure_ascii=False, default=str)


def json_text(value: Any) -> str:
    return _ENCODER.encode(value)


def flat(cells: Cells) -> Cells:
    """A column that fits in cells: lists and other nested values become JSON."""
    if not pa.types.is_nested(cells.type):
        return as_typed(cells) if is_opaque(cells.type) else decoded(cells)
    texts = [None if value is None else json_text(value) for value in cells.to_pylist()]
    return pa.array(texts, pa.large_string())


def slices(block: pa.Table) -> Iterator[pa.Table]:
    """A block in parts, for formats whose text is many times the size of its values."""
    rows = max(SLICE_CELLS // block.num_columns, LEAST_SLICE_ROWS)
    return (block.slice(start, rows) for start in range(0, len(block), rows))


def joined(*pieces: str | pa.Array, separator: str = "", **options: str) -> pa.Array:
    """Row by row, the pieces end to end. By default it is null where any of them is."""
    texts = [
        pa.scalar(piece, pa.large_string())
        if isinstance(piece, str)
        else piece.cast("large_string")
        for piece in (*pieces, separator)
    ]
    return pc.binary_join_element_wise(*texts, **options)


def characters(cells: pa.LargeStringArray) -> pa.Buffer:
    """The UTF-8 of all cells, with nothing between them."""
    _, offsets, data = cells.buffers()
    if data is None or not len(cells):
        return pa.py_buffer(b"")
    first, last = np.frombuffer(offsets, np.int64)[[cells.offset, cells.offset + len(cells)]]
    return data.slice(first, last - first)
