"""RITR on numeric columns, from NeighborLoader, GCNConv and an embedding with sparse Adam.

This is the other side of `ritr_stock.py`, with the same sizes, losses and regularisation. It needs
pyg-lib, and nothing of distimpute. The affinity is each batch's own, and the consistency loss is
dense over the batch's seeds.
"""

import json
import sys
import time
from itertools import chain, repeat
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch_geometric.data import Data
from torch_geometric.loader import NeighborLoader
from torch_geometric.nn import GCNConv
from torch_geometric.utils import degree, subgraph


class Stack(nn.Module):
    def __init__(self, inputs: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.first = GCNConv(inputs, hidden, normalize=False)
        self.second = GCNConv(hidden, outputs, normalize=False)

    def forward(self, x: Tensor, graph: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        hidden = F.elu(self.first(x, *graph))
        return hidden, self.second(hidden, *graph)


def normalized(edges: Tensor, degrees: Tensor, loop: float) -> tuple[Tensor, Tensor]:
    """Rows that sum to 1, in which a node's sampled neighbours stand for all of its neighbours."""
    sampled, own = degree(edges[1], len(degrees)), torch.arange(len(degrees))
    share = (sampled > 0) * degrees / (degrees + loop)
    weights = torch.cat([(share / sampled.clamp_min(1))[edges[1]], 1 - share])
    return torch.cat([edges, own.expand(2, -1)], dim=1), weights


class StockRitr(nn.Module):
    def __init__(self, config: SimpleNamespace, nodes: int, width: int) -> None:
        super().__init__()
        self.config, self.table = config, nn.Embedding(nodes, config.table_width, sparse=True)
        self.table.weight.data *= 0.1
        self.attribute_encoder = Stack(width, config.hidden, config.latent)
        self.structure_encoder = Stack(config.table_width, config.hidden, config.latent)
        self.decoder = Stack(config.latent, config.hidden, width)

    def forward(self, batch: Data) -> Tensor:
        config, size, seeds = self.config, batch.num_nodes, batch.batch_size
        known, x = ~batch.x.isnan(), batch.x.nan_to_num()
        shown = (known.any(1) & (torch.rand(size) >= config.hide)).nonzero()[:, 0]
        graph = normalized(batch.edge_index, batch.degrees, config.self_loop)
        among, _ = subgraph(shown, batch.edge_index, relabel_nodes=True, num_nodes=size)
        inner = normalized(among, batch.shown_degrees[shown], config.self_loop)

        inputs = x[shown] + ~known[shown] * config.noise * torch.randn(len(shown), x.shape[1])
        h_a1, h_a = self.attribute_encoder(F.dropout(inputs, config.input_dropout), inner)
        h_s1, h_s = self.structure_encoder(self.table(batch.n_id), graph)
        initial = h_s.index_copy(0, shown, h_a)
        near = self.decoder.first.propagate(graph[0], x=initial, edge_weight=graph[1])
        u = F.normalize(near.index_copy(0, shown, h_a).detach().relu())
        v = u * (u @ u.sum(0)).clamp_min(1e-12).rsqrt()[:, None]
        h = (v @ (v.T @ initial)).lerp(near, config.gamma).index_copy(0, shown, h_a)
        _, outputs = self.decoder(h, graph)
        emphasis = torch.ones(size, 1).index_fill(0, shown, config.shown_weight)
        weights = (emphasis * known)[:seeds]
        attributes = (weights * (outputs[:seeds] - x[:seeds]).square()).sum() / weights.sum()

        i, j = graph[0][:, torch.randint(graph[0].shape[1], (seeds // 2,))]
        joined, random = ((h_s[i] * h[k]).sum(1) for k in (j, torch.randint(size, (len(j),))))
        structure = (F.softplus(-joined) + F.softplus(random)).mean() / 2
        n = int((shown < seeds).sum())
        c = F.normalize(h_a1[:n]) @ F.normalize(h_s1[shown[:n]]).T
        others = (c.square().sum() - c.diagonal().square().sum()) / (n * n - n)
        consistency = (c.diagonal() - 1).square().mean() + others
        return config.alpha * attributes + structure + config.beta * consistency


def main(folder: Path, config: SimpleNamespace) -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    edges = torch.from_numpy(np.load(folder / "edges.npy")).long().flip(0)
    x = torch.from_numpy(np.load(folder / "cells.npy"))
    started, observed = time.perf_counter(), (~x.isnan()).any(1)
    data = Data(x=x, edge_index=edges, degrees=degree(edges[1], len(x)))
    data.shown_degrees = degree(edges[1][observed[edges[0]]], len(x))
    loader = NeighborLoader(
        data, config.fan_out, batch_size=2 * config.seeds, shuffle=True, is_sorted=True
    )
    model = StockRitr(config, *x.shape)
    table, *shared = model.parameters()
    optimizers = [
        torch.optim.SparseAdam([table], config.table_learning_rate),
        torch.optim.AdamW(shared, config.learning_rate, (0.9, 0.99), 1e-8, config.weight_decay),
    ]
    batches, setup = chain.from_iterable(repeat(loader)), time.perf_counter() - started

    seconds, steps, stops = 0.0, 0, []
    for limit in config.seconds:
        while seconds < limit:
            started = time.perf_counter()
            model.zero_grad()
            model(next(batches)).backward()
            for optimizer in optimizers:
                optimizer.step()
            seconds, steps = seconds + time.perf_counter() - started, steps + 1
        file = str(folder / f"weights-{limit}.npz")
        np.savez(file, **{name: value.numpy() for name, value in model.state_dict().items()})
        stops.append({"file": file, "setup": setup, "seconds": seconds, "steps": steps})
    print(json.dumps(stops))


if __name__ == "__main__":
    main(Path(sys.argv[1]), SimpleNamespace(**json.loads(sys.argv[2])))
