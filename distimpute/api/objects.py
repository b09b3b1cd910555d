"""Columns of Python objects, as pandas and NetworkX have them."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa

from distimpute.api.container import is_a

_SIMPLE_TYPES = {float, int, bool, str, type(None)}


@contextmanager
def without_collecting() -> Iterator[None]:
    """Millions of new containers would set off the garbage collector again and again."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def is_gap(cell: object) -> bool:
    if isinstance(cell, float | np.floating):
        return bool(np.isnan(cell))
    return cell is None or type(cell).__name__ in ("NAType", "NaTType")


def to_arrow(cells: Sequence[Any]) -> pa.Array:
    """Objects that share no Arrow type become their text, and so categories or free text."""
    plain = cells
    if not set(map(type, cells)) <= _SIMPLE_TYPES:
        plain = [None if is_gap(cell) else _plain(cell) for cell in cells]
    for wanted in None, pa.uint64():
        with suppress(pa.ArrowException, OverflowError, TypeError):
            return pa.array(plain, wanted, from_pandas=True)
    return pa.array([None if is_gap(cell) else str(cell) for cell in plain], pa.string())


def _plain(cell: Any) -> Any:
    if type(cell) is tuple:
        return tuple(map(_plain, cell))
    is_array = isinstance(cell, np.ndarray | np.generic) or is_a(cell, "torch", "Tensor")
    return cell.tolist() if is_array else cell


def filled_cells(cells: Sequence[Any], before: pa.Array, after: pa.ChunkedArray) -> dict[int, Any]:
    """By position, an object like the column's others for each cell that was filled."""
    old = before.to_pylist()
    originals = {}
    if pa.types.is_string(before.type):
        originals = dict(zip(old, cells, strict=True))
    example = next((cell for cell in cells if not is_gap(cell)), None)
    has_numbers = bool(originals) and any(
        isinstance(cell, Real) for cell in originals.values() if not is_gap(cell)
    )

    def as_object(new: Any) -> Any:
        if isinstance(new, list):
            return _like(example, new)
        if has_numbers and new not in originals:  # They went as text, for a word was among them.
            with suppress(ValueError):
                return float(new)
        return originals.get(new, new)

    return {
        position: as_object(new)
        for position, new in enumerate(after.to_pylist())
        if new != old[position] and not is_gap(new)
    }


def _like(example: Any, vector: list[Any]) -> Any:
    numbers = np.array([np.nan if number is None else number for number in vector])
    if is_a(example, "torch", "Tensor"):
        keeps = example.is_floating_point() or numbers.dtype.kind != "f"
        return example.new_tensor(numbers) if keeps else example.float().new_tensor(numbers)
    if isinstance(example, np.ndarray):
        keeps = example.dtype.kind == "f" or numbers.dtype.kind != "f"
        return numbers.astype(example.dtype if keeps else np.float32)
    return tuple(vector) if isinstance(example, tuple) else vector
