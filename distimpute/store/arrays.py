"""NumPy arrays to and from uncompressed Arrow files, without a copy in either direction."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa


class Ragged(NamedTuple):
    """Rows of unequal length: row i is `items[offsets[i] : offsets[i + 1]]`."""

    offsets: np.ndarray
    items: np.ndarray


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray | Ragged]) -> None:
    """Write one record batch. A matrix becomes a fixed-size list, and `Ragged` a large list."""
    batch = pa.RecordBatch.from_arrays([_to_arrow(a) for a in arrays.values()], list(arrays))
    with pa.OSFile(str(path), "wb") as sink, pa.ipc.new_file(sink, batch.schema) as writer:
        writer.write_batch(batch)


def map_arrays(path: Path) -> dict[str, np.ndarray]:
    """Read-only views of a file's columns. A list column NAME also gives `NAME.offsets`."""
    with pa.memory_map(str(path)) as source:
        batch = pa.ipc.open_file(source).get_batch(0)
    arrays = {}
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        if pa.types.is_large_list(column.type):
            arrays[f"{name}.offsets"] = _view(column.offsets)
            arrays[name] = _view(column.values)
        elif pa.types.is_fixed_size_list(column.type):
            arrays[name] = _view(column.values).reshape(len(column), column.type.list_size)
        else:
            arrays[name] = _view(column)
    return arrays


class Spill:
    """An array that grows on disk, and is then mapped."""

    def __init__(self, path: Path, dtype: np.typing.DTypeLike, *row_shape: int) -> None:
        self._path, self._dtype, self._row_shape = path, np.dtype(dtype), row_shape
        self.rows = 0
        path.touch()

    def append(self, block: np.ndarray) -> None:
        if block.shape[1:] != self._row_shape:
            raise ValueError(f"rows of shape {block.shape[1:]}, not {self._row_shape}")
        with self._path.open("ab") as file:
            file.write(np.ascontiguousarray(block, self._dtype).reshape(-1).data)
        self.rows += len(block)

    def mapped(self) -> np.ndarray:
        shape = (self.rows, *self._row_shape)
        if not all(shape):
            return np.frombuffer(b"", self._dtype).reshape(shape)
        return np.asarray(np.memmap(self._path, self._dtype, "r", shape=shape))


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


# Both directions go through buffers because `pa.array` and `to_numpy` import pandas if they can.
def _to_arrow(array: np.ndarray | Ragged) -> pa.Array:
    if isinstance(array, Ragged):
        return pa.LargeListArray.from_arrays(_to_arrow(array.offsets), _to_arrow(array.items))
    flat = np.ascontiguousarray(array).reshape(-1)
    items = pa.Array.from_buffers(
        pa.from_numpy_dtype(flat.dtype), len(flat), [None, pa.py_buffer(flat)]
    )
    return items if array.ndim == 1 else pa.FixedSizeListArray.from_arrays(items, array.shape[1])


def _view(array: pa.Array) -> np.ndarray:
    dtype = {"float": "float32", "double": "float64"}.get(str(array.type), str(array.type))
    return np.frombuffer(array.buffers()[1] or b"", dtype, len(array))
