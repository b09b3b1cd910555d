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

    def forward(self, x: Tensor, level: Level) -> Tensor:
        """One score per patch, from the sum of its embedded values and its embedded mask.

        Scores are summed and divided by the root of their number. A gradient of norm 1 then asks
        the same of the weights whatever the size of the graph.
        """
        for convolution, mix, pool in zip(self.convolutions, self.mixes, self.pools, strict=True):
            x = F.leaky_relu(convolution(x, level), SLOPE)
            x, level, _ = pool(x + mix(x, level.real, x.shape[1]), level)
        scores = self.score(F.leaky_relu(self.last(x, level), SLOPE)) * level.real
        if self.readout is not None:
            scores = scores * self.readout[: x.shape[1]]
        return scores.sum((1, 2)) * level.real.sum((1, 2)).rsqrt()


class Samples(NamedTuple):
    """Real patches, and the errors that make them generated ones; [patches, nodes, slots].

    `errors` is zero except where `hidden` is 1.
    """

    real: Tensor
    errors: Tensor
    hidden: Tensor
    level: Level


class Verdict(NamedTuple):
    """The terms of Eq. 4, for each patch.

    Attributes:
        gaps: D(x) − D(x̃).
        penalties: (‖∇D(x̂)‖ − 1)², over the hidden slots: x̂ can move along no others.
        fooling: has the gradient of D(x̃) with respect to `errors`, and none for the critic.
    """

    gaps: Tensor
    penalties: Tensor
    fooling: Tensor


def criticise(critic: Critic, samples: Samples, blend: Tensor) -> Verdict:
    """Score x, x̃ and x̂ = x + ε (x̃ − x) in one pass, and differentiate them in another.

    The embedding is linear, so the blending happens after it, where tensors are narrow.

    Args:
        blend: ε, [patches].
    """
    real, errors, hidden, level = samples
    base, shift = critic.embed(real) + critic.embed_mask(hidden), critic.embed(errors.detach())
    x = torch.cat([base, base + shift, base + blend[:, None, None] * shift])
    scores = critic(x, Level(level.adjacency.repeat(3, 1, 1), level.real.repeat(3, 1, 1)))
    (gradients,) = torch.autograd.grad(scores.sum(), x, create_graph=True)
    of_real, of_fake, _ = scores.chunk(3)
    _, at_fake, at_blend = gradients.chunk(3)
    slopes = torch.linalg.vector_norm((at_blend @ critic.embed.weight) * hidden, dim=(1, 2))
    uphill = at_fake.detach() @ critic.embed.weight.detach()
    return Verdict(of_real - of_fake, (slopes - 1).square(), (uphill * errors).sum((1, 2)))
