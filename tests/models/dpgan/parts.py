"""A small collection of graphs, and models in which no layer is silent."""

import numpy as np
import torch

from distimpute.models.contract import Context
from distimpute.models.dpgan import Dpgan, DpganConfig
from tests.graphs import make_store, table

DEPTHS = [0, 1, 2, 3, "graph"]


def molecules(path, seed=0, graphs=60, weight=1.0):
    """Weighted trees of 1 to 13 nodes. A number, a flag and a category tell each graph's level."""
    rng = np.random.default_rng(seed)
    graph_ids = np.repeat(np.arange(graphs), 1 + np.arange(graphs) % 13)
    first = np.searchsorted(graph_ids, graph_ids)
    edges = [(node, rng.integers(start, node)) for node, start in enumerate(first) if node > start]
    level = rng.integers(3, size=graphs)[graph_ids]
    numbers = level[:, None] + 0.1 * rng.normal(size=(len(level), 2))
    truth = table(numbers, level[:, None] == 1, level[:, None])
    values = truth.without(rng.random((len(level), 4)) < 0.2)
    weights = (weight * rng.uniform(0.5, 2, len(edges))).astype(np.float32)
    return make_store(path, values, edges, weights, graph_ids), truth


def shaken(data, **settings):
    torch.manual_seed(0)
    config = DpganConfig(**{"width": 16, "critic_width": 8, "patch_nodes": 24} | settings)
    model = Dpgan(config, Context(data.codec, data.nodes, data.edges, None, None))
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    model.prepare(data)
    return model
