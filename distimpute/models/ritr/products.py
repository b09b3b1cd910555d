"""Sparse and dense matrix products, with gradients, on any device and fast on a CPU."""

from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn import functional

ROW_MULTIPLE = 128
LARGEST_PADDED = 1 << 20


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x·weightᵀ + bias, in the precision of x."""
    rows = _padded(x, max(weight.shape))
    result = functional.linear(rows, weight.to(x.dtype), bias if bias is None else bias.to(x.dtype))
    return result if rows is x else result[: len(x)]


def gram(a: Tensor, b: Tensor) -> Tensor:
    """aᵀb, as float32."""
    left = _padded(a, a.shape[1])
    return (left.T @ (left if b is a else _padded(b, a.shape[1]))).float()


def _padded(x: Tensor, width: int) -> Tensor:
    """Add zero rows, so that batches have few distinct shapes.

    A CPU compiles each bfloat16 product for its shape, which takes longer than a small product.
    """
    extra = -len(x) % ROW_MULTIPLE
    compiled = x.dtype == torch.bfloat16 and x.is_cpu and len(x) * width <= LARGEST_PADDED
    return torch.cat([x, x.new_zeros(extra, x.shape[1])]) if compiled and extra else x


class Rows(NamedTuple):
    """A matrix in compressed rows."""

    starts: Tensor
    columns: Tensor
    values: Tensor

    @classmethod
    def of(cls, matrix: csr_array) -> "Rows":
        return cls(
            torch.from_numpy(matrix.indptr.astype(np.int32, copy=False)),
            torch.from_numpy(matrix.indices.astype(np.int32, copy=False)),
            torch.from_numpy(matrix.data.astype(np.float32, copy=False)),
        )

    def times(self, dense: Tensor) -> Tensor:
        # On a CPU this is 3 to 6 times as fast as torch.sparse.mm, and it takes bfloat16.
        return functional.embedding_bag(
            self.columns,
            dense.detach().contiguous(),
            self.starts,
            mode="sum",
            per_sample_weights=self.values.to(dense.dtype),
            include_last_offset=True,
        )


class Sparse(NamedTuple):
    """A constant matrix beside its transpose, which the backward pass multiplies by."""

    rows: Rows
    transposed: Rows

    @classmethod
    def of(cls, matrix: csr_array) -> "Sparse":
        return cls(Rows.of(matrix), Rows.of(matrix.T.tocsr()))

    def __matmul__(self, dense: Tensor) -> Tensor:
        return _Product.apply(self, dense)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrix: Sparse, dense: Tensor) -> Tensor:
        ctx.transposed = matrix.transposed
        return matrix.rows.times(dense)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, ctx.transposed.times(gradient)
