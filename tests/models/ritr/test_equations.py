"""Ours against the paper's dense formulas, which benchmarks/ritr_dense.py spells out."""

from functools import partial

import numpy as np
import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from benchmarks.ritr_dense import DenseRitr, cosines, normalize
from distimpute.graph.sampler import sample, whole_graph
from distimpute.models.contract import Context, Draw
from distimpute.models.ritr import Ritr, RitrConfig, layerwise, losses
from distimpute.models.ritr.adjacency import both_adjacencies
from distimpute.models.ritr.affinity import RunningAffinity
from distimpute.models.ritr.chance import Chance
from distimpute.models.ritr.products import Sparse, gram, linear
from distimpute.team import Team
from distimpute.training.table import ShardedTable
from tests.graphs import communities, dataset, make_store, table

NODES = 90
STILL = {"noise": 0, "hide": 0, "input_dropout": 0, "dropout": 0, "decoder_dropout": 0}
SMALL = {"hidden": 12, "latent": 6, "table_width": 5, "structure_loss": "all_pairs"}
VARIANTS = [
    {},
    {"normalization": "symmetric", "self_loop": 1, "attribute_loss": "squared"},
    {"normalization": "mean", "positive_weight": 0.5, "gamma": 0.2},
    {"recompose": False, "order": 1},
    {"initial": "zero", "order": 3},
    {"refine": False, "order": 4},
    {"gamma": 1},
    {"hidden": 4, "latent": 7},
]


@pytest.fixture(scope="module", params=["mixed and weighted", "words"])
def data(request, tmp_path_factory):
    values, edges, _ = communities(nodes=NODES, missing=0.4)
    edges, rng = edges[edges.max(axis=1) < NODES - 5], np.random.default_rng(0)
    weights = rng.uniform(10, 90, len(edges)).astype(np.float32)
    if request.param == "words":
        gaps = values.gaps().all(axis=1, keepdims=True) | (rng.random((NODES, 60)) < 0.3)
        values, weights = table(flags=rng.random((NODES, 60)) < 0.2).without(gaps), None
    return dataset(make_store(tmp_path_factory.mktemp("s"), values, edges, weights))


def both(data, settings):
    """Our model and the dense one, with the same weights."""
    torch.manual_seed(0)
    make_table = partial(ShardedTable, NODES, data.team, 0, spread=1.0)
    context = Context(data.codec, NODES, data.edges, None, make_table)
    ours = Ritr(RitrConfig(**STILL | SMALL | settings), context)
    ours.prepare(data)
    adjacency = torch.tensor(whole_graph(data.csr).adjacency.toarray())
    cells = torch.tensor(data.cells(np.arange(NODES)))
    dense = DenseRitr(ours.config, data.codec, adjacency, cells)
    dense.load_state_dict(ours.network.state_dict() | {"table": ours.table.rows})
    return ours, dense


def assert_same_terms(ours, dense, data, step):
    rows = dense.table.detach().clone().requires_grad_()
    batch = ours.batch(data, Draw(np.random.default_rng(0), step, 0, 1))
    terms, expected = ours.losses(batch, rows, step), dense.losses(step)
    n, squares = len(dense.observed), dense.a_power.square()
    terms["consistency"] = terms["consistency"] + (squares.sum() - squares.trace()) / (n * n - n)
    assert_close(terms, expected, rtol=1e-4, atol=1e-6)
    gradients = partial(torch.autograd.grad, retain_graph=True, materialize_grads=True)
    for name in expected:
        assert_close(
            gradients(terms[name], [rows, *ours.network.parameters()]),
            gradients(expected[name], [*dense.parameters()]),
            rtol=1e-3,
            atol=1e-7,
        )


@pytest.mark.parametrize("settings", VARIANTS, ids=str)
def test_each_loss_and_its_gradients_equal_the_dense_formula(data, settings):
    assert_same_terms(*both(data, settings), data, step=0)


def test_the_affinity_is_held_between_updates(data):
    ours, dense = both(data, {"update_interval": 3, "gamma": 0.1})
    for step in range(5):
        assert_same_terms(ours, dense, data, step)
        dense.table.data.normal_(std=20)


@pytest.mark.parametrize("settings", VARIANTS, ids=str)
@torch.no_grad()
def test_layer_by_layer_equals_the_full_forward_pass(data, settings, monkeypatch):
    monkeypatch.setattr(layerwise, "block_rows", lambda width: 16)
    ours, dense = both(data, settings)
    expected, nodes = dense(step=0), np.random.default_rng(0).permutation(NODES)
    estimates = data.codec.estimates(expected["outputs"])[nodes]
    assert_close(torch.tensor(ours.predictor(data, np.arange(data.nodes))(nodes)), estimates)
    assert_close(torch.tensor(ours.embeddings(data)), expected["embeddings"])


def test_tiles_of_any_size_give_the_all_pairs_loss(data):
    matrix = (whole_graph(data.csr).adjacency / 100).astype(np.float32)
    a, b = (torch.randn(NODES, 6, requires_grad=True) for _ in range(2))
    expected = F.binary_cross_entropy_with_logits(a @ b.T, torch.tensor(matrix.toarray()))
    tiled = losses.all_pairs_structure_loss(a, b, Sparse.of(matrix), tile=32)
    assert_close(tiled, expected)
    assert_close(torch.autograd.grad(tiled, [a, b]), torch.autograd.grad(expected, [a, b]))


def test_the_sampled_structure_loss_estimates_edges_against_all_pairs(data):
    matrix, generator = whole_graph(data.csr).adjacency, torch.Generator().manual_seed(0)
    edges = torch.tensor(matrix.toarray() > 0)
    a = torch.randn(NODES, 16, generator=generator, requires_grad=True)
    b = (edges.float() @ a.detach() / 8).requires_grad_()
    terms = F.softplus(-a @ b.T) + F.softplus(a @ b.T).mean(1, keepdim=True)
    expected, chance = terms[edges].mean() / 2, Chance(0, a.device)
    sampled = losses.sampled_structure_loss(a, b, Sparse.of(matrix).rows, 1_000_000, chance)
    assert_close(sampled, expected, rtol=0.01, atol=0)
    for ours, exact in zip(
        *(torch.autograd.grad(x, [a, b]) for x in (sampled, expected)), strict=True
    ):
        assert (ours - exact).norm() < 0.1 * exact.norm()  # Chance alone gives 0.05.


def test_the_running_affinity_of_batches_approaches_that_of_the_whole_graph():
    torch.manual_seed(0)
    h = torch.randn(400, 6) + 3 * F.one_hot(torch.arange(400) // 100, 6)
    expected, affinity = normalize(cosines(h.relu(), h.relu())) @ h, RunningAffinity(6, 1000)
    for step in range(400):
        block = slice(step % 4 * 100, step % 4 * 100 + 100)
        result = affinity(h[block], h[block], torch.arange(100), step)
        affinity.advance(Team.alone(gpu=False), step)
    assert_close(result, expected[block], rtol=0, atol=0.02)


@pytest.mark.parametrize("normalization", ["symmetric", "mean"])
def test_a_batch_keeps_the_row_sums_of_the_whole_graph(data, normalization):
    ours, dense = both(data, {"normalization": normalization})
    nodes, _, edges = sample(data.csr, np.arange(10), (2,), np.random.default_rng(0))
    matrix = both_adjacencies(data, ours.config)[0].on(nodes, edges)
    assert edges.nnz < data.degrees[nodes].sum()
    np.testing.assert_allclose(matrix.sum(axis=1), dense.a.sum(1)[nodes], rtol=1e-5)


def test_padding_leaves_bfloat16_products_as_they_are():
    x, weight = torch.randint(-2, 3, (21, 5)).float(), torch.randint(-2, 3, (3, 5)).float()
    assert_close(linear(x.bfloat16(), weight, torch.ones(3)).float(), x @ weight.T + 1)
    assert_close(gram(x.bfloat16(), x.bfloat16()[:, :2]), x.T @ x[:, :2])


def test_hidden_nodes_are_targets_but_no_input(data):
    ours, _ = both(data, {"hide": 0.5, "shown_weight": 0.25})
    batch = ours.batch(data, Draw(np.random.default_rng(0), 0, 0, 1))
    observed = np.flatnonzero(data.observed)
    shown = np.isin(observed, batch.shown.rows)
    weights = np.where(shown, 0.25, 1)
    assert len(batch.shown.inputs) == shown.sum() < len(observed)
    np.testing.assert_array_equal(batch.truth.cells, data.cells(observed))
    np.testing.assert_allclose(batch.truth.emphasis, weights / weights.mean(), rtol=1e-6)
