"""DPGAN's generator (Section 4.2): two U-nets, and the learned α between them."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from distimpute.codec import Codec
from distimpute.models.dpgan.config import DpganConfig
from distimpute.models.dpgan.inputs import Inputs, feature_count
from distimpute.models.dpgan.layers import (
    Convolution,
    FeatureMix,
    Level,
    NodeMix,
    Pool,
    halved,
    halved_mask,
    normalised,
    unpool,
    zeroed,
)

LEAST_DOUBT = 0.1  # In standard deviations of the column.
WORD_HEAD_SCALE = 0.3  # Slows the one layer that could memorise every document.


class GraphBlock(nn.Module):
    """A convolution for what is near, then a node-mix MLP for what is far. Both are residual."""

    def __init__(self, config: DpganConfig, depth: int) -> None:
        super().__init__()
        nodes = halved(config.patch_nodes, depth)
        self.convolution = Convolution(config.width)
        self.out = zeroed(nn.Linear(config.width, config.width))
        self.mix = NodeMix(nodes, config.node_mix_width, nodes)

    def forward(self, x: Tensor, level: Level) -> Tensor:
        x = x + self.out(F.silu(self.convolution(normalised(x), level)))
        return x + self.mix(x, level.real, x.shape[1])


class GraphUnet(nn.Module):
    """GraphUnet++ (Eq. 6, Figure 2)."""

    def __init__(self, config: DpganConfig) -> None:
        super().__init__()
        depths = range(config.poolings)
        self.skips = config.skips
        self.encoders = nn.ModuleList(GraphBlock(config, depth) for depth in depths)
        self.pools = nn.ModuleList(Pool(config.width) for _ in depths)
        self.bottom = GraphBlock(config, config.poolings)
        self.decoders = nn.ModuleList(GraphBlock(config, depth) for depth in reversed(depths))

    def forward(self, x: Tensor, level: Level) -> Tensor:
        above = []
        for encoder, pool in zip(self.encoders, self.pools, strict=True):
            skip = encoder(x, level)
            x, coarser, selection = pool(skip, level)
            above.append((skip, level, selection))
            level = coarser
        x = self.bottom(x, level)
        for decoder in self.decoders:
            skip, level, selection = above.pop()
            x = unpool(x, selection)
            x = decoder(x + skip if self.skips else x, level)
        return x


class MlpUnet(nn.Module):
    """MLPUnet++ (Eq. 7, Figure 3): node-mix MLPs halve and double the nodes; no edge is read."""

    def __init__(self, config: DpganConfig) -> None:
        super().__init__()
        sizes = [halved(config.patch_nodes, depth) for depth in range(config.poolings)]
        hidden = config.node_mix_width
        self.skips = config.skips
        self.encoders = nn.ModuleList(FeatureMix(config.width) for _ in sizes)
        self.downs = nn.ModuleList(NodeMix(n, hidden, halved(n), silent=False) for n in sizes)
        self.bottom = FeatureMix(config.width)
        self.ups = nn.ModuleList(NodeMix(halved(n), hidden, n, config.skips) for n in sizes[::-1])
        self.decoders = nn.ModuleList(FeatureMix(config.width) for _ in sizes)

    def forward(self, x: Tensor, real: Tensor) -> Tensor:
        above = []
        for encoder, down in zip(self.encoders, self.downs, strict=True):
            skip = encoder(x)
            above.append((skip, real))
            x, real = down(skip, real, halved(real.shape[1])), halved_mask(real)
        x = self.bottom(x)
        for up, decoder in zip(self.ups, self.decoders, strict=True):
            skip, finer = above.pop()
            x, real = up(x, real, finer.shape[1]), finer
            x = decoder(x + skip if self.skips else x)
        return x


class Generator(nn.Module):
    """Eq. 8. The paths share their first and last linear layers, which dominate on wide tables."""

    def __init__(self, config: DpganConfig, codec: Codec) -> None:
        super().__init__()
        self.skips, self.words = config.skips, codec.ranked
        self.embed = nn.Linear(feature_count(codec), config.width)
        self.graph_path = GraphUnet(config) if config.paths != "mlp" else None
        self.mlp_path = MlpUnet(config) if config.paths != "graph" else None
        self.alpha_logit = nn.Parameter(torch.tensor(math.log(config.alpha / (1 - config.alpha))))
        self.head = zeroed(nn.Linear(config.width, codec.width))
        self.node_gates = zeroed(nn.Linear(config.width, 2))
        self.slot_gate = nn.Parameter(torch.zeros(codec.width))
        numbers = codec.numbers.stop if config.reconstruction == "balanced" else 0
        self.doubt = zeroed(nn.Linear(config.width, numbers)) if numbers else None

    @property
    def alpha(self) -> Tensor:
        """The share of the MLP path."""
        if self.graph_path is None or self.mlp_path is None:
            return torch.full_like(self.alpha_logit, float(self.graph_path is None))
        return self.alpha_logit.sigmoid()

    def forward(self, inputs: Inputs) -> tuple[Tensor, Tensor | None]:
        """What to add to each slot's prior; and in training, the expected error of each number."""
        x = self.embed(inputs.features)
        level = inputs.level.to(x.dtype)
        by_graph = self.graph_path(x, level) if self.graph_path else None
        by_mlp = self.mlp_path(x, level.real) if self.mlp_path else None
        if by_graph is None or by_mlp is None:
            x = by_mlp if by_graph is None else by_graph
        else:
            x = by_graph + self.alpha * (by_mlp - by_graph)
        doubt = None
        if self.doubt is not None and self.training:
            doubt = F.softplus(self.doubt(normalised(x)).float()) + LEAST_DOUBT
        return self.decode(x, inputs, level), doubt

    def decode(self, x: Tensor, inputs: Inputs, level: Level) -> Tensor:
        if self.words:
            x = normalised(x)
        kept = x if inputs.dropout is None else x * inputs.dropout.to(x.dtype)
        change = self.head(kept * WORD_HEAD_SCALE if self.words else kept)
        if not self.skips:
            return change
        # The outermost skip goes slot by slot, since a table may be far wider than the network.
        near = 2 * (inputs.around.to(x.dtype) / 2).tanh()
        one_hop, two_hops = self.node_gates(x).chunk(2, dim=2)
        change = change + (one_hop + self.slot_gate.to(x.dtype)) * near
        return change.baddbmm(two_hops * level.propagator, near)
