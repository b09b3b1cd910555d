"""DPGAN's subgraph discriminator (Section 4.3), and its WGAN-GP loss (Eq. 4)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from distimpute.models.dpgan.config import DpganConfig
from distimpute.models.dpgan.layers import SLOPE, Convolution, Level, NodeMix, Pool, halved

GRAPH_POOLINGS = 2  # Section 5.3.2: the critic of whole graphs extends that of two poolings.


class Critic(nn.Module):
    """Scores the subgraphs that each node stands for after some poolings (Figure 4).

    It has no normalisation and only piecewise linear activations, whose second derivatives cost
    the gradient penalty nothing.
    """

    def __init__(self, config: DpganConfig, slots: int) -> None:
        super().__init__()
        depth, width = config.critic_poolings, config.critic_width
        poolings = GRAPH_POOLINGS if depth == "graph" else depth
        sizes = [halved(config.patch_nodes, times) for times in range(poolings)]
        self.embed = nn.Linear(slots, width, bias=False)
        self.embed_mask = nn.Linear(slots, width)
        self.convolutions = nn.ModuleList(Convolution(width) for _ in sizes)
        self.mixes = nn.ModuleList(NodeMix(n, config.node_mix_width, n) for n in sizes)
        self.pools = nn.ModuleList(Pool(width) for _ in sizes)
        self.last = Convolution(width)
        self.score = nn.Linear(width, 1, bias=False)
        remaining = halved(config.patch_nodes, poolings)
        self.readout = nn.Parameter(torch.ones(remaining, 1)) if depth == "graph" else None

    def forward(self, values: Tensor, hidden: Tensor, level: Level) -> Tensor:
        """One score per patch, from values and the mask of hidden slots, [patches, nodes, slots].

        Scores are summed and divided by the root of their number. A gradient of norm 1 then asks
        the same of the weights whatever the size of the graph.
        """
        x = self.embed(values) + self.embed_mask(hidden)
        level = level.to(x.dtype)
        for convolution, mix, pool in zip(self.convolutions, self.mixes, self.pools, strict=True):
            x = F.leaky_relu(convolution(x, level), SLOPE)
            x, level, _ = pool(x + mix(x, level.real, x.shape[1]), level)
        scores = (self.score(F.leaky_relu(self.last(x, level), SLOPE)) * level.real).float()
        if self.readout is not None:
            scores = scores * self.readout[: x.shape[1]]
        return scores.sum((1, 2)) * level.real.float().sum((1, 2)).rsqrt()


class Samples(NamedTuple):
    """Real and generated patches, [patches, nodes, slots], equal except where `hidden` is 1."""

    real: Tensor
    fake: Tensor
    hidden: Tensor
    level: Level

    @property
    def weights(self) -> Tensor:
        """The root of each patch's number of hidden slots.

        Eq. 9 sets a critic of slope 1 against a norm, also of slope 1. Our reconstruction loss
        is a sum over cells, whose slope is larger by this factor.
        """
        return self.hidden.sum((1, 2)).sqrt()


def gap_and_penalty(critic: Critic, samples: Samples, blend: Tensor) -> tuple[Tensor, Tensor]:
    """The terms of Eq. 4 for each patch: D(real) − D(fake), and (‖∇D(x̂)‖ − 1)².

    The gradient is over the hidden slots, the only ones along which x̂ can move.

    Args:
        blend: ε, [patches].
    """
    real, fake, hidden, level = samples
    fake = fake.detach()
    twice = Level(level.adjacency.repeat(2, 1, 1), level.real.repeat(2, 1, 1))
    of_real, of_fake = critic(torch.cat([real, fake]), hidden.repeat(2, 1, 1), twice).chunk(2)
    between = torch.lerp(fake, real, blend[:, None, None]).requires_grad_()
    scores = critic(between, hidden, level)
    (gradient,) = torch.autograd.grad(scores.sum(), between, create_graph=True)
    slope = torch.linalg.vector_norm(gradient * hidden, dim=(1, 2))
    return of_real - of_fake, (slope - 1).square()
