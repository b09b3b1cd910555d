"""The affinity S of Eq. 8, as a product of two thin matrices.

With U the ReLU of the embeddings at unit length, the degrees of UUᵀ are N·Uū, where ū is the mean
row of U. So S = VVᵀ/N with V = U/√(Uū), and S·H = V·M, where M = VᵀH/N is the mean of vᵢᵀhᵢ. The
whole graph enters only through ū and M.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from distimpute.models.ritr.products import gram, linear
from distimpute.team import Team


def directions(embeddings: Tensor) -> Tensor:
    """U. No gradient flows through the affinity."""
    return F.normalize(embeddings.detach().float().relu())


def factor(directions: Tensor, mean_direction: Tensor) -> Tensor:
    """V."""
    return directions * (directions @ mean_direction).clamp_min(1e-12).rsqrt()[:, None]


class HeldAffinity(nn.Module):
    """For a batch that is the whole graph: V is held between updates, as in Algorithm 2."""

    held: Tensor

    def __init__(self, nodes: int, latent: int, interval: int) -> None:
        super().__init__()
        self.interval = interval
        self.register_buffer("held", torch.zeros(nodes, latent))

    def forward(self, embeddings: Tensor, initial: Tensor, seeds: Tensor, step: int) -> Tensor:
        """S·`initial`, where S is of `embeddings` at the last update."""
        if step % self.interval == 0:
            unit = directions(embeddings)
            self.held.copy_(factor(unit, unit.mean(0)))
        v = self.held.to(initial.dtype)
        return linear(v, gram(initial, v) / len(v))


class RunningAffinity(nn.Module):
    """For sampled batches: V is of the batch, and ū and M are running means over all seeds."""

    means: Tensor

    def __init__(self, latent: int, interval: int) -> None:
        super().__init__()
        self.interval = interval
        self.register_buffer("means", torch.zeros(1 + latent, latent))
        self._seen: list[Tensor] = []

    def forward(self, embeddings: Tensor, initial: Tensor, seeds: Tensor, step: int) -> Tensor:
        """S·`initial`. The gradient is that of the batch's own estimate of M."""
        unit, share = directions(embeddings), self._share(step)
        direction = unit.index_select(0, seeds).mean(0)
        v = factor(unit, self.means[0].lerp(direction, share)).to(initial.dtype)
        own = gram(v.index_select(0, seeds), initial.index_select(0, seeds)) / len(seeds)
        self._seen.append(torch.cat([direction[None], own.detach()]))
        mixing = own + (1 - share) * (self.means[1:] - own.detach())
        return linear(v, mixing.T)

    def advance(self, team: Team, step: int) -> None:
        """Move the means towards those of this step's batches, on all workers."""
        if not self._seen:
            return
        total = torch.stack(self._seen).sum(0)
        totals = team.sum(F.pad(total.flatten(), (0, 1), value=len(self._seen)))
        self.means.lerp_((totals[:-1] / totals[-1]).view_as(self.means), self._share(step))
        self._seen.clear()

    def _share(self, step: int) -> float:
        return 1 / min(step + 1, self.interval)
