"""Putting a model's values into the gaps of one original column, and nowhere else."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from distimpute.columns import Kind
from distimpute.tables.cells import Cells, decoded, is_list, whole_array
from distimpute.tables.fields import Slot

_EXACT = 2**53


class Filler:
    """Fills one column, a block of rows at a time.

    Args:
        cells: the whole original column.
        as_text: the output is a text file, where observed cells stay as they were typed.
        probabilities: flags become float32, with the probability of 1 in their gaps.
    """

    def __init__(
        self, slot: Slot, cells: pa.ChunkedArray, as_text: bool, probabilities: bool
    ) -> None:
        self.slot, self._cells = slot, cells
        field = slot.field
        self.gives_probabilities = probabilities and slot.column.kind is Kind.BINARY
        self._spelling = field.spelling if as_text or not field.untyped else None
        self._keeps_type = not (field.spelling or field.type or self.gives_probabilities)
        self._categories: pa.Array | None = None
        self._dictionary: pa.Array | None = None

    def fill(self, cells: Cells, estimates: np.ndarray) -> tuple[pa.Array, np.ndarray]:
        """The filled column, and which cells were filled.

        Args:
            estimates: of shape [rows, width], or [rows] for a single column. So is the mask.
        """
        values = self.slot.read(cells)
        estimates = estimates.ravel()
        gaps = values.is_null(nan_is_null=True).to_numpy(zero_copy_only=False)
        gaps &= (
            estimates >= 0 if self.slot.column.kind is Kind.CATEGORICAL else ~np.isnan(estimates)
        )
        if self.gives_probabilities:
            values = values.cast(pa.float32(), safe=False)
        new = self._typed(estimates.compress(gaps), values.type)
        if self._spelling is not None:
            return self._spell(whole_array(decoded(cells)), values, new, gaps), gaps
        if len(new):
            values = pc.replace_with_mask(values, pa.array(gaps), new)
        return self._restore(values, cells.type), gaps

    def _typed(self, estimates: np.ndarray, type: pa.DataType) -> pa.Array:
        column = self.slot.column
        if column.kind is Kind.CATEGORICAL:
            if self._categories is None:
                self._categories = pa.array(column.categories, pa.large_string()).cast(type)
            return self._categories.take(estimates)
        if column.kind is Kind.BINARY and not self.gives_probabilities:
            estimates = estimates >= 0.5
            if not pa.types.is_decimal(type):
                return pa.array(estimates).cast(type)
        if pa.types.is_integer(type):
            return pa.array(self._integers(estimates, np.dtype(str(type))))
        return pa.array(estimates.astype(np.float64)).cast(type, safe=False)

    def _integers(self, estimates: np.ndarray, dtype: np.dtype) -> np.ndarray:
        limits = np.iinfo(dtype)
        highest = limits.max if limits.max < _EXACT else np.nextafter(float(limits.max), 0)
        integers = estimates.round().clip(limits.min, highest).astype(dtype)
        if len(estimates) and np.abs(estimates).max() >= _EXACT:
            # A float rounds the ends of the observed range; it must not push a value past them.
            with suppress(TypeError):  # Nothing is observed in this table.
                low, high = (
                    end.as_py() for end in pc.min_max(self.slot.read(self._cells)).values()
                )
                integers[estimates == float(low)] = low
                integers[estimates == float(high)] = high
        return np.asarray(integers)

    def _spell(
        self, cells: pa.Array, values: pa.Array, new: pa.Array, gaps: np.ndarray
    ) -> pa.Array:
        assert self._spelling is not None
        if not len(new):
            return cells
        if self.slot.column.element is not None:
            lists = as_lists(pc.replace_with_mask(values, pa.array(gaps), new), self.slot.width)
            gaps = np.asarray(gaps.reshape(-1, self.slot.width).any(axis=1))
            new = lists.filter(gaps)
        return pc.replace_with_mask(
            cells, pa.array(gaps), self._spelling.write(new).cast(cells.type)
        )

    def _restore(self, values: pa.Array, original: pa.DataType) -> pa.Array:
        """Give values the shape and the type that their column came in."""
        if self.slot.column.element is not None:
            values = as_lists(values, self.slot.width)
            if is_list(original) and self.gives_probabilities:
                return (
                    values
                    if pa.types.is_fixed_size_list(original)
                    else values.cast(pa.list_(pa.float32()))
                )
            if not self._keeps_type:
                return values.cast(pa.list_(values.type.value_type))
        if not self._keeps_type or values.type == original:
            return values
        return (
            self._encoded(values, original)
            if pa.types.is_dictionary(original)
            else values.cast(original)
        )

    def _encoded(self, values: pa.Array, type: pa.DictionaryType) -> pa.Array:
        """One dictionary for all blocks: the column's own in its order, then a run's others."""
        if self.slot.column.kind is not Kind.CATEGORICAL:
            return values
        if self._dictionary is None:
            own = [decoded(chunk.dictionary) for chunk in self._cells.chunks]
            self._dictionary = pc.unique(pa.concat_arrays([*own, self._categories])).drop_null()
        fits = len(self._dictionary) <= np.iinfo(str(type.index_type)).max
        indices = pc.index_in(values, self._dictionary).cast(
            type.index_type if fits else pa.int32()
        )
        dictionary = self._dictionary.cast(type.value_type)
        return pa.DictionaryArray.from_arrays(indices, dictionary, ordered=type.ordered)


def as_lists(values: pa.Array, width: int) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(values, width)
