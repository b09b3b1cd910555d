"""DPGAN's layers, on padded patches: every graph operation is one dense batched product.

Features have shape [patches, nodes, width]. A patch's real nodes come first. What the padding
rows hold is arbitrary, and no layer lets it reach a real node.
"""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn
from torch.nn import functional as F

SLOPE = 0.1  # Of every LeakyReLU.


def halved(count: int, times: int = 1) -> int:
    """The nodes left by `times` poolings at the paper's ratio of 0.5."""
    return -(-count // 2**times)


def normalised(x: Tensor) -> Tensor:
    """Layer normalisation, which unlike batch normalisation keeps patches apart."""
    return F.layer_norm(x, x.shape[-1:])


@dataclass(frozen=True)
class Level:
    """The graphs of a batch at one depth of a U-net.

    Attributes:
        adjacency: edge weights, [patches, nodes, nodes], zero on the diagonal and for padding.
        real: 1 for a node and 0 for padding, [patches, nodes, 1].
    """

    adjacency: Tensor
    real: Tensor

    def to(self, dtype: torch.dtype) -> "Level":
        """The same graphs in the precision of the features."""
        if dtype == self.real.dtype:
            return self
        return Level(self.adjacency.to(dtype), self.real.to(dtype))

    @cached_property
    def strengths(self) -> Tensor:
        """Row sums of the adjacency, [patches, nodes, 1]."""
        return self.adjacency.sum(2, keepdim=True)

    @cached_property
    def propagator(self) -> Tensor:
        """GCN's D^(-1/2) (A + I) D^(-1/2)."""
        scale = (self.strengths + 1).rsqrt()
        matrix = scale * self.adjacency * scale.mT
        matrix.diagonal(dim1=1, dim2=2).copy_(scale.squeeze(2).square())
        return matrix


def halved_mask(real: Tensor) -> Tensor:
    """`Level.real` after a pooling: a patch of n nodes keeps ⌈n / 2⌉, however it is padded."""
    return real[:, ::2]


def zeroed(layer: nn.Linear) -> nn.Linear:
    """A last layer that begins by adding nothing."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


class FeatureMix(nn.Module):
    """A residual two-layer MLP over each node's features.

    Its hidden layer is gated. The best fill of a cell is often linear in the others, with weights
    that depend on which of them are missing, and that is a product.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate = nn.Linear(width, width)
        self.value = nn.Linear(width, width)
        self.out = zeroed(nn.Linear(width, width))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.out(F.silu(self.gate(normalised(x))) * self.value(x))


class NodeMix(nn.Module):
    """A two-layer MLP across the nodes of a patch, the same for every feature.

    The weights are sized for the largest patch and sliced to fit. If `silent`, the second
    layer starts at zero, so that a residual branch begins by adding nothing.
    """

    def __init__(self, nodes_in: int, hidden: int, nodes_out: int, silent: bool = True) -> None:
        super().__init__()
        self.gather = nn.Parameter(torch.randn(hidden, nodes_in) / nodes_in**0.5)
        self.spread = nn.Parameter(torch.randn(nodes_out, hidden) * (0 if silent else hidden**-0.5))

    def forward(self, x: Tensor, real: Tensor, nodes_out: int) -> Tensor:
        """Mix the real rows of `x` into [patches, nodes_out, width]."""
        gather = self.gather[:, : x.shape[1]].to(x.dtype) * real.mT
        spread = self.spread[:nodes_out].to(x.dtype).expand(len(x), -1, -1)
        return torch.bmm(spread, F.leaky_relu(torch.bmm(gather, x), SLOPE))


class Convolution(nn.Module):
    """A GCN layer with a separate weight for the node itself."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.own = nn.Linear(width, width)
        self.around = nn.Linear(width, width, bias=False)

    def forward(self, x: Tensor, level: Level) -> Tensor:
        return torch.baddbmm(self.own(x), level.propagator, self.around(x))


class Pool(nn.Module):
    """Eq. 1: keep the half of each graph that LEConv scores highest, gated by tanh of the score."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.terms = nn.Linear(width, 3)

    def scores(self, x: Tensor, level: Level) -> Tensor:
        """LEConv, yᵢ = θ₃xᵢ + Σⱼ Aᵢⱼ (θ₁xⱼ − θ₂xᵢ), of shape [patches, nodes, 1]."""
        sent, received, own = self.terms(x).split(1, dim=2)
        return own + (level.adjacency * sent.mT).sum(2, keepdim=True) - level.strengths * received

    def forward(self, x: Tensor, level: Level) -> tuple[Tensor, Level, Tensor]:
        """Return the pooled features and graphs, and the selection that `unpool` undoes.

        The selection is a 0/1 matrix, [patches, kept, nodes]. Kept nodes stay in their order, so
        that a small change of scores does not shuffle what the node-mix layers see.
        """
        scores = self.scores(x, level)
        real, count = halved_mask(level.real), x.shape[1]
        with torch.no_grad():
            # Symmetric nodes tie. Coarse scores keep rounding errors from breaking the tie.
            ranked = scores.bfloat16().masked_fill(level.real == 0, -torch.inf)
            best = ranked.argsort(dim=1, descending=True, stable=True)[:, : real.shape[1]]
            kept = best.masked_fill(real == 0, count).sort(dim=1).values
            selection = (kept == torch.arange(count, device=x.device)).to(x.dtype)
            adjacency = selection @ level.adjacency @ selection.mT
        return torch.bmm(selection * scores.tanh().mT, x), Level(adjacency, real), selection


def unpool(x: Tensor, selection: Tensor) -> Tensor:
    """Eq. 2: put pooled rows back where they came from, with zeros elsewhere."""
    return torch.bmm(selection.mT, x)
