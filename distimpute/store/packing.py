"""Attribute values as they lie on disk: a matrix per kind, and two bits for each 0/1 cell."""

from collections.abc import Mapping, Sequence

import numpy as np

from distimpute.columns import Column, Values, count_kinds


class Packing:
    """Converts between `Values` and the matrices of a values file.

    Attributes:
        planes: the type and width of each matrix; those of no width are left out.
    """

    def __init__(self, columns: Sequence[Column]) -> None:
        self._numbers, self._flags, self._codes = count_kinds(columns)
        flag_bytes = -(-self._flags // 8)
        planes: dict[str, tuple[np.dtype, int]] = {
            "numbers": (np.dtype(np.float64), self._numbers),
            "flags": (np.dtype(np.uint8), flag_bytes),
            "flags_known": (np.dtype(np.uint8), flag_bytes),
            "codes": (np.dtype(np.int32), self._codes),
        }
        self.planes = {name: plane for name, plane in planes.items() if plane[1]}
        self.row_bytes = sum(dtype.itemsize * width for dtype, width in self.planes.values())

    def blank(self, rows: int) -> Values:
        return Values(
            np.full((rows, self._numbers), np.nan),
            np.full((rows, self._flags), -1, np.int8),
            np.full((rows, self._codes), -1, np.int32),
        )

    def pack(self, values: Values) -> dict[str, np.ndarray]:
        arrays = {
            "numbers": values.numbers,
            "flags": np.packbits(values.flags > 0, axis=1, bitorder="little"),
            "flags_known": np.packbits(values.flags >= 0, axis=1, bitorder="little"),
            "codes": values.codes,
        }
        return {name: np.asarray(arrays[name], dtype) for name, (dtype, _) in self.planes.items()}

    def unpack(self, arrays: Mapping[str, np.ndarray], rows: int) -> Values:
        flags = np.empty((rows, 0), np.int8)
        if self._flags:
            flags = self._bits(arrays["flags"])
            flags += self._bits(arrays["flags_known"])
            flags -= 1
        return Values(
            arrays.get("numbers", np.empty((rows, 0))),
            flags,
            arrays.get("codes", np.empty((rows, 0), np.int32)),
        )

    def _bits(self, packed: np.ndarray) -> np.ndarray:
        return np.unpackbits(packed, axis=1, count=self._flags, bitorder="little").view(np.int8)
