"""What every container of a graph is turned into."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from distimpute.tables.inputs import Table
from distimpute.tables.options import TableOptions


@dataclass(frozen=True)
class Container:
    """A user's graph as two tables, and the way back.

    Attributes:
        rebuild: from the filled table to a new object of the user's type.
        present: likewise for the table of intervals.
        probabilities: whether 0/1 columns are filled with probabilities by default.
    """

    nodes: Table
    edges: Table
    options: TableOptions
    rebuild: Callable[[pa.Table], Any] = lambda table: table
    present: Callable[[pa.Table], Any] = lambda table: table
    probabilities: bool = False


def is_a(value: object, module: str, name: str) -> bool:
    """`isinstance` for a library that need not be installed, and is not imported for the check."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def free_name(wanted: str, taken: list[str]) -> str:
    while wanted in taken:
        wanted += "_"
    return wanted


def tensor_values(tensor: Any) -> np.ndarray:
    """Of any tensor: sparse, on a GPU, of a type that NumPy lacks, or PyG's `EdgeIndex`."""
    tensor = tensor.as_tensor() if hasattr(tensor, "as_tensor") else tensor.to_dense()
    is_narrow = tensor.is_floating_point() and tensor.element_size() < 4
    return np.asarray((tensor.float() if is_narrow else tensor).numpy(force=True))
