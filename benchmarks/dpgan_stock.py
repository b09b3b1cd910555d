"""DPGAN's graph layers from stock PyG parts, with the weights of ours. dpgan_speed.py times them.

Nodes are rows of one matrix, with no padding, and edges are an `edge_index`.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch_geometric.nn import GCNConv, LEConv, global_add_pool
from torch_geometric.nn.pool.connect.filter_edges import filter_adj
from torch_geometric.nn.pool.select.topk import topk
from torch_geometric.utils import to_dense_batch

from distimpute.models.dpgan import Dpgan
from distimpute.models.dpgan.batches import Batch
from distimpute.models.dpgan.critic import Critic
from distimpute.models.dpgan.generator import GraphBlock, GraphUnet
from distimpute.models.dpgan.inputs import Rows
from distimpute.models.dpgan.layers import SLOPE, Convolution, Level, NodeMix, Pool, normalised


class Graphs(NamedTuple):
    edge_index: Tensor
    batch: Tensor


class EdgeLists:
    """Makes each batch's edge list once, as a loader would have done before the step."""

    def __init__(self) -> None:
        self.batch_number = 0
        self.made: dict[tuple[int, int, int], tuple[Graphs, Tensor]] = {}

    def of(self, level: Level, width: int) -> tuple[Graphs, Tensor]:
        """The graphs, and which padded rows are their nodes. `width` tells the networks apart."""
        key = self.batch_number, len(level.real), width
        if key not in self.made:
            real = level.real[:, :, 0] > 0
            number = real.flatten().cumsum(0).view_as(real) - 1
            patch, source, target = level.adjacency.nonzero().T
            edges = torch.stack([number[patch, source], number[patch, target]])
            self.made[key] = Graphs(edges, real.nonzero()[:, 0]), real.flatten().nonzero()[:, 0]
        return self.made[key]


class StockConvolution(nn.Module):
    def __init__(self, ours: Convolution) -> None:
        super().__init__()
        self.own, self.around = ours.own, GCNConv(*ours.around.weight.shape, bias=False)
        self.around.lin.weight = ours.around.weight

    def forward(self, x: Tensor, graphs: Graphs) -> Tensor:
        return self.own(x) + self.around(x, graphs.edge_index)


class StockPool(nn.Module):
    """`SAGPooling(GNN=LEConv)`, put together from its parts so that nodes keep their order."""

    def __init__(self, ours: Pool) -> None:
        super().__init__()
        self.score = LEConv(ours.terms.in_features, 1)
        weight, bias = ours.terms.weight.detach(), ours.terms.bias.detach()
        weights = {f"lin{i + 1}.weight": weight[i : i + 1] for i in range(3)}
        self.score.load_state_dict(
            weights | {"lin1.bias": bias[:1] - bias[1], "lin3.bias": bias[2:]}
        )

    def forward(self, x: Tensor, graphs: Graphs) -> tuple[Tensor, Graphs, Tensor]:
        scores = self.score(x, graphs.edge_index)
        earlier_first = 1e-12 * torch.arange(len(x), dtype=torch.float64)  # Ties break as in ours.
        ranked = scores[:, 0].detach().bfloat16() - earlier_first
        kept = topk(ranked, 0.5, graphs.batch).sort().values
        edges, _ = filter_adj(graphs.edge_index, None, kept, num_nodes=len(x))
        return (x * scores.tanh()).index_select(0, kept), Graphs(edges, graphs.batch[kept]), kept


def mixed(mix: NodeMix, x: Tensor, graphs: Graphs) -> Tensor:
    dense, real = to_dense_batch(x, graphs.batch)
    hidden = F.leaky_relu(F.linear(dense.mT, mix.gather[:, : dense.shape[1]]), SLOPE)
    return x + F.linear(hidden, mix.spread[: dense.shape[1]]).mT[real]


class StockBlock(nn.Module):
    def __init__(self, ours: GraphBlock) -> None:
        super().__init__()
        self.convolution, self.out, self.mix = (
            StockConvolution(ours.convolution),
            ours.out,
            ours.mix,
        )

    def forward(self, x: Tensor, graphs: Graphs) -> Tensor:
        x = x + self.out(F.silu(self.convolution(normalised(x), graphs)))
        return mixed(self.mix, x, graphs)


class StockGraphUnet(nn.Module):
    def __init__(self, ours: GraphUnet, edge_lists: EdgeLists) -> None:
        super().__init__()
        self.edge_lists, self.bottom = edge_lists, StockBlock(ours.bottom)
        self.encoders = nn.ModuleList(map(StockBlock, ours.encoders))
        self.pools = nn.ModuleList(map(StockPool, ours.pools))
        self.decoders = nn.ModuleList(map(StockBlock, ours.decoders))

    def forward(self, padded: Tensor, level: Level) -> Tensor:
        graphs, nodes = self.edge_lists.of(level, padded.shape[2])
        x, above = padded.flatten(0, 1).index_select(0, nodes), []
        for encoder, pool in zip(self.encoders, self.pools, strict=True):
            skip = encoder(x, graphs)
            x, coarser, kept = pool(skip, graphs)
            above.append((skip, graphs, kept))
            graphs = coarser
        x = self.bottom(x, graphs)
        for decoder in self.decoders:
            skip, graphs, kept = above.pop()
            x = decoder(skip.index_add(0, kept, x.to(skip.dtype)), graphs)
        return padded.flatten(0, 1).index_copy(0, nodes, x.to(padded.dtype)).view_as(padded)


class StockCritic(nn.Module):
    def __init__(self, ours: Critic, edge_lists: EdgeLists) -> None:
        super().__init__()
        self.edge_lists, self.embed, self.embed_mask = edge_lists, ours.embed, ours.embed_mask
        self.convolutions = nn.ModuleList(map(StockConvolution, ours.convolutions))
        self.pools = nn.ModuleList(map(StockPool, ours.pools))
        self.mixes, self.last, self.score = ours.mixes, StockConvolution(ours.last), ours.score

    def forward(self, padded: Tensor, level: Level) -> Tensor:
        graphs, nodes = self.edge_lists.of(level, padded.shape[2])
        x = padded.flatten(0, 1).index_select(0, nodes)
        for convolution, mix, pool in zip(self.convolutions, self.mixes, self.pools, strict=True):
            x, graphs, _ = pool(
                mixed(mix, F.leaky_relu(convolution(x, graphs), SLOPE), graphs), graphs
            )
        scores = self.score(F.leaky_relu(self.last(x, graphs), SLOPE))
        return global_add_pool(scores, graphs.batch)[:, 0] * graphs.batch.bincount().rsqrt()


class UsualStep:
    """WGAN-GP as it is usually written: one pass of the critic for each term, and torch.optim."""

    def __init__(self, model: Dpgan) -> None:
        self.model, config = model, model.config
        self.of_generator = torch.optim.AdamW(model.generator.parameters(), config.learning_rate)
        self.of_critic = torch.optim.Adam(model.critic.parameters(), config.critic_learning_rate)

    def __call__(self, batches: list[Batch]) -> None:
        model, config, critic = self.model, self.model.config, self.model.critic
        rows = Rows.joined([batch.rows for batch in batches])
        judged = model.judged(batches)
        generated = model.generate(rows)
        real, errors, hidden, level = model.samples(generated, rows, judged)

        def score(values: Tensor) -> Tensor:
            return critic(critic.embed(values) + critic.embed_mask(hidden), level)

        fake, blend = real + errors, torch.cat([batch.blend for batch in batches])
        between = torch.lerp(real, fake.detach(), blend[:, None, None]).requires_grad_()
        (gradient,) = torch.autograd.grad(score(between).sum(), between, create_graph=True)
        penalty = ((gradient * hidden).flatten(1).norm(dim=1) - 1).square()
        self.of_critic.zero_grad()
        (score(fake.detach()) - score(real) + config.penalty_weight * penalty).mean().backward()
        self.of_critic.step()

        weights = (
            hidden.sum((1, 2)).sqrt() * len(rows.real) / len(judged) / config.reconstruction_weight
        )
        loss = model.reconstruction(generated, rows) - score(fake) @ weights
        self.of_generator.zero_grad()
        (loss / rows.hidden.sum()).backward(inputs=list(model.generator.parameters()))
        nn.utils.clip_grad_norm_(model.generator.parameters(), 1)
        self.of_generator.step()
