"""RITR's three losses, none of which forms an N×N matrix."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from distimpute.codec import Codec
from distimpute.models.ritr.chance import Chance
from distimpute.models.ritr.products import Rows, Sparse, gram

TILE = 1024


class Truth(NamedTuple):
    """The cells to reconstruct.

    Attributes:
        visible: how many are not gaps.
        signs, weights: if all columns are flags, -1 for a 1 and 1 for a 0, and each one's weight.
        emphasis: each row's weight, with a mean of 1.
    """

    cells: Tensor
    visible: int
    positive_weight: float
    signs: Tensor | None
    weights: Tensor | None
    emphasis: Tensor | float = 1.0

    @classmethod
    def of(cls, codec: Codec, cells: Tensor, positive_weight: float, dtype: torch.dtype) -> "Truth":
        known, signs, weights = ~cells.isnan(), None, None
        if codec.flags == slice(0, codec.width):
            ones = cells.nan_to_num().to(dtype)
            signs, weights = 1 - 2 * ones, known.to(dtype).add_(ones, alpha=positive_weight - 1)
        return cls(cells, int(known.count_nonzero()), positive_weight, signs, weights)


def likelihood_loss(codec: Codec, outputs: Tensor, truth: Truth) -> Tensor:
    """In place of Eq. 11: the mean over visible cells of each kind of column's own loss."""
    if truth.signs is None or truth.weights is None:
        rows = codec.loss(outputs, truth.cells, truth.positive_weight).sum(1)
    else:  # The same, in fewer passes and in the outputs' precision: on words it is much of a step.
        rows = (F.softplus(outputs * truth.signs) * truth.weights).sum(1).float()
    return (rows * truth.emphasis).sum() / max(truth.visible, 1)


def squared_loss(codec: Codec, outputs: Tensor, truth: Truth) -> Tensor:
    """Eq. 11: ‖M ⊙ (X − X̂)‖² / 2Nᴵ."""
    slots, known = codec.expand(truth.cells)
    rows = (known * (slots - codec.estimates(outputs))).square().sum(1)
    return (rows * truth.emphasis).sum() / max(2 * len(slots), 1)


def consistency_loss(
    attributes: Tensor, structure: Tensor, graph: Sparse, order: int, returns: Tensor
) -> Tensor:
    """Eq. 3 and 4, less the constant Σᵢ≠ⱼ Tᵢⱼ² / n(n − 1), where T is `graph` to the `order`.

    With P and Q the embeddings at unit length, C = PQᵀ, ‖C‖² = ⟨PᵀP, QᵀQ⟩ and ⟨C, T⟩ = ⟨P, TQ⟩.

    Args:
        attributes, structure: the observed nodes' first-layer embeddings, [n, hidden].
        returns: the diagonal of T.
    """
    n, p, q = len(attributes), _unit_rows(attributes), _unit_rows(structure)
    diagonal, reached = _dots(p, q), q
    for _ in range(order):
        reached = graph @ reached
    squares = (gram(p, p) * gram(q, q)).sum() - diagonal.square().sum()
    products = (_dots(p, reached) - diagonal * returns).sum()
    return (diagonal - 1).square().sum() / max(n, 1) + (squares - 2 * products) / max(n * n - n, 1)


def sampled_structure_loss(
    structure: Tensor, embeddings: Tensor, graph: Rows, count: int, chance: Chance
) -> Tensor:
    """In place of Eq. 12: cross-entropy of `count` entries of Ã against as many random pairs."""
    entries = chance.integers(len(graph.columns), count)
    rows = torch.searchsorted(graph.starts, entries.int(), right=True) - 1
    sources = structure.index_select(0, rows)
    joined = embeddings.index_select(0, graph.columns[entries].long())
    random = embeddings.index_select(0, chance.integers(len(embeddings), count))
    return (F.softplus(-_dots(sources, joined)) + F.softplus(_dots(sources, random))).mean() / 2


def all_pairs_structure_loss(
    structure: Tensor, embeddings: Tensor, graph: Sparse, tile: int = TILE
) -> Tensor:
    """Eq. 12. BCE(t, σ(z)) = softplus(z) − t·z: the first term by tiles, the second sparse."""
    softplus = _SoftplusOfProducts.apply(structure, embeddings, tile)
    return (softplus - _dots(structure, graph @ embeddings).sum()) / len(structure) ** 2


class _SoftplusOfProducts(torch.autograd.Function):
    """Σᵢⱼ softplus(aᵢ·bⱼ). Each tile adds to the gradients at once, so that none is kept."""

    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, tile: int) -> Tensor:
        total = a.new_zeros((), dtype=torch.float32)
        of_a, of_b = (torch.zeros_like(x, dtype=torch.float32) for x in (a, b))
        for rows, of_rows in zip(a.split(tile), of_a.split(tile), strict=True):
            for columns, of_columns in zip(b.split(tile), of_b.split(tile), strict=True):
                logits = rows @ columns.T
                total += F.softplus(logits).sum(1).float().sum()
                of_rows += logits.sigmoid_() @ columns
                of_columns += logits.T @ rows
        ctx.save_for_backward(of_a, of_b)
        return total

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        of_a, of_b = ctx.saved_tensors
        return gradient * of_a, gradient * of_b, None


def _dots(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(1).float()


def _unit_rows(x: Tensor) -> Tensor:
    return x * (_dots(x, x) + 1e-12).rsqrt().to(x.dtype)[:, None]
