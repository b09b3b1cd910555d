"""RITR written from the paper's equations, with N×N matrices. The tests compare ours with it."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from distimpute.codec import Codec
from distimpute.models.ritr import RitrConfig


def normalize(y: Tensor, symmetric: bool = True) -> Tensor:
    degrees = y.sum(1).clamp_min(1e-12)
    return y / (degrees[:, None] * degrees).sqrt() if symmetric else y / degrees[:, None]


def cosines(a: Tensor, b: Tensor) -> Tensor:
    return F.normalize(a) @ F.normalize(b).T


def convolve(a: Tensor, x: Tensor, layer: nn.Linear) -> Tensor:
    if layer.out_features < layer.in_features:
        return a @ (x @ layer.weight.T) + layer.bias
    return layer(a @ x)


def stack(inputs: int, hidden: int, outputs: int) -> nn.ModuleDict:
    return nn.ModuleDict({"first": nn.Linear(inputs, hidden), "second": nn.Linear(hidden, outputs)})


class DenseRitr(nn.Module):
    """The layers are named as in `distimpute.models.ritr.network`, to take its weights.

    Args:
        config: resolved.
        adjacency: [nodes, nodes], with no loops.
        cells: [nodes, columns], NaN in the gaps.
    """

    def __init__(self, config: RitrConfig, codec: Codec, adjacency: Tensor, cells: Tensor) -> None:
        super().__init__()
        self.config, self.codec = config, codec
        self.table = nn.Parameter(0.1 * torch.randn(len(cells), config.table_width))
        self.attribute_encoder = stack(codec.width, config.hidden, config.latent)
        self.structure_encoder = stack(config.table_width, config.hidden, config.latent)
        self.decoder = stack(config.latent, config.hidden, codec.width)

        self.observed = observed = (~cells.isnan()).any(1).nonzero()[:, 0]
        self.cells = cells[observed]
        self.x, self.known = codec.expand(self.cells)
        ones = codec.prior[codec.flags].mean().nan_to_num(0.5)
        weighted = config.attribute_loss == "likelihood"
        self.positive_weight = float((1 - ones) / ones) ** (config.positive_weight * weighted)

        loop = config.self_loop * adjacency[adjacency > 0].mean().nan_to_num(1)
        looped = adjacency + loop * torch.eye(len(cells))
        symmetric = config.normalization == "symmetric"
        self.a = self.r = normalize(looped, symmetric)
        self.a_observed = normalize(looped[observed][:, observed], symmetric)
        self.a_power = torch.linalg.matrix_power(self.a_observed, config.order)
        self.edges = self.a.nonzero()

    def forward(self, step: int) -> dict[str, Tensor]:
        config, a, observed = self.config, self.a, self.observed
        x = (self.x - torch.from_numpy(self.codec.encoding.prior)) * self.known
        if self.training and not self.known.all():
            x = x + (1 - self.known) * config.noise * self.codec.spread * torch.randn_like(x)
        x = F.dropout(x, config.input_dropout, self.training)
        h_a1, h_a = self.run(self.attribute_encoder, self.a_observed, x, config.dropout)  # Eq. 1
        h_s1, h_s = self.run(self.structure_encoder, a, self.table, config.dropout)  # Eq. 2

        start = h_s if config.initial == "structure" else torch.zeros_like(h_s)
        h = initial = start.index_copy(0, observed, h_a)  # Eq. 5

        def refine(r: Tensor) -> Tensor:  # Eq. 6 and 7
            return (r @ initial).index_copy(0, observed, h_a) if config.recompose else r @ initial

        if config.refine:
            if step % config.update_interval == 0:
                positive = refine(a).detach().relu()
                s = normalize(cosines(positive, positive))  # Eq. 8
                self.r = config.gamma * a + (1 - config.gamma) * s  # Eq. 9
            h = refine(self.r)
        _, outputs = self.run(self.decoder, a, h, config.decoder_dropout)  # Eq. 10
        return {"h_a1": h_a1, "h_s1": h_s1, "h_s": h_s, "embeddings": h, "outputs": outputs}

    def run(self, layers: nn.ModuleDict, a: Tensor, x: Tensor, rate: float) -> tuple[Tensor, ...]:
        hidden = F.elu(convolve(a, x, layers["first"]))
        return hidden, convolve(a, F.dropout(hidden, rate, self.training), layers["second"])

    def losses(self, step: int) -> dict[str, Tensor]:
        layers = self(step)
        return {
            "attributes": self.attribute_loss(layers["outputs"][self.observed]),
            "structure": self.structure_loss(layers["h_s"], layers["embeddings"]),
            "consistency": self.consistency_loss(layers["h_a1"], layers["h_s1"][self.observed]),
        }

    def attribute_loss(self, outputs: Tensor) -> Tensor:
        codec, weight = self.codec, self.positive_weight
        if self.config.attribute_loss == "squared":  # Eq. 11
            return (
                (self.known * (self.x - codec.estimates(outputs))).square().sum() / 2 / len(outputs)
            )
        shift = torch.zeros(codec.width)
        shift[codec.flags] = torch.tensor(weight).log()
        return codec.loss(outputs + shift, self.cells, weight).sum() / (~self.cells.isnan()).sum()

    def structure_loss(self, h_s: Tensor, h: Tensor) -> Tensor:
        if self.config.structure_loss == "all_pairs":  # Eq. 12
            return F.binary_cross_entropy_with_logits(h_s @ h.T, self.a)
        count = (len(h) + 1) // 2
        i, j = self.edges[torch.randint(len(self.edges), (count,))].T
        joined, random = ((h_s[i] * h[k]).sum(1) for k in (j, torch.randint(len(h), (count,))))
        return (F.softplus(-joined) + F.softplus(random)).mean() / 2

    def consistency_loss(self, h_a1: Tensor, h_s1: Tensor) -> Tensor:
        n, c = len(h_a1), cosines(h_a1, h_s1)  # Eq. 4
        squares = (c - self.a_power).square()
        off_diagonal = (squares.sum() - squares.trace()) / (n * (n - 1))
        return (c.diagonal() - 1).square().mean() + off_diagonal  # Eq. 3
