"""Random access to the neighbours in all partitions, from compiled kernels and without a copy."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pyarrow as pa
from numba import carray, types
from numba.extending import intrinsic

from distimpute.kernels import kernel

_OFFSETS, _NEIGHBOURS, _WEIGHTS = range(3)


class Csr(NamedTuple):
    """A graph's adjacency, valid in the process that made it.

    Attributes:
        addresses: per partition, where its offsets, neighbours and weights are mapped.
        shift: node i is in partition `i >> shift`.
    """

    addresses: np.ndarray
    shift: int
    nodes: int
    weighted: bool

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Csr holds addresses of this process: send its Store instead")


def make_csr(
    partitions: Sequence[Mapping[str, np.ndarray]], shift: int, nodes: int, weighted: bool
) -> Csr:
    """Index the mapped edge files. They stay mapped for as long as the result lives."""
    names = ("neighbours.offsets", "neighbours", "weights")
    table = np.array(
        [[part[name].ctypes.data if name in part else 0 for name in names] for part in partitions],
        np.int64,
    )
    owner = pa.foreign_buffer(table.ctypes.data, table.nbytes, base=(table, partitions))
    addresses = np.frombuffer(owner, np.int64).reshape(table.shape)
    addresses.flags.writeable = False
    return Csr(addresses, shift, nodes, weighted)


def _pointer(_: Any, address: Any) -> Any:
    """Inside a kernel, an integer address as what `carray` takes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(types.voidptr))

    return types.voidptr(types.int64), generate


pointer: Any = intrinsic(_pointer)


@kernel
def _span(csr: Csr, node: int) -> tuple[int, int, int]:
    part = node >> csr.shift
    row = node - (part << csr.shift)
    bounds = carray(pointer(csr.addresses[part, _OFFSETS] + 8 * row), 2, np.int64)
    return part, bounds[0], bounds[1] - bounds[0]


@kernel
def neighbours(csr: Csr, node: int) -> np.ndarray:
    """The node's neighbours, as sorted int32. Do not write to them."""
    part, start, count = _span(csr, np.int64(node))
    return carray(pointer(csr.addresses[part, _NEIGHBOURS] + 4 * start), count, np.int32)


@kernel
def edge_weights(csr: Csr, node: int) -> np.ndarray:
    """The float32 weights beside `neighbours`. Only a weighted graph has them."""
    part, start, count = _span(csr, np.int64(node))
    return carray(pointer(csr.addresses[part, _WEIGHTS] + 4 * start), count, np.float32)


@kernel
def copy_edges(csr: Csr, nodes: np.ndarray, ends: np.ndarray, weights: np.ndarray) -> None:
    place = 0
    for node in nodes:
        row = neighbours(csr, node)
        for index in range(len(row)):
            ends[place + index] = row[index]
        if csr.weighted:
            strengths = edge_weights(csr, node)
            for index in range(len(row)):
                weights[place + index] = strengths[index]
        place += len(row)
