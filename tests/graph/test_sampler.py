import numpy as np
import pytest

from distimpute.graph.sampler import draw_seeds, sample, whole_graph
from tests.graphs import make_store

NODES = 300


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    """A weighted store with isolated nodes and a hub, and its dense adjacency by node."""
    rng = np.random.default_rng(0)
    edges = np.r_[rng.integers(280, size=(900, 2)), [(0, other) for other in range(1, 200)]]
    weights = rng.uniform(1, 2, len(edges)).astype(np.float32)
    store = make_store(tmp_path_factory.mktemp("s"), np.ones((NODES, 1)), edges, weights)
    dense, (a, b) = np.zeros((NODES, NODES), np.float32), store.node_of_row[edges.T]
    np.maximum.at(dense, (np.r_[a, b], np.r_[b, a]), np.r_[weights, weights])
    np.fill_diagonal(dense, 0)
    return store, dense


def test_the_whole_graph_is_the_adjacency(graph):
    store, dense = graph
    np.testing.assert_array_equal(whole_graph(store.csr).adjacency.toarray(), dense)


@pytest.mark.parametrize("fan_out", [(), (3,), (2, 2), (3, 0)])
def test_a_subgraph_has_the_edges_that_it_promises(graph, fan_out):
    store, dense = graph
    seeds = np.random.default_rng(1).choice(NODES, 20, replace=False)
    nodes, local, adjacency = sample(store.csr, seeds, fan_out, np.random.default_rng(2))
    inner = sample(store.csr, seeds, fan_out[:-1], np.random.default_rng(2)).nodes
    is_inner = np.isin(nodes, inner)
    expected = dense[nodes][:, nodes] * (is_inner | is_inner[:, None])
    np.testing.assert_array_equal(nodes[local], seeds)
    np.testing.assert_array_equal(adjacency.toarray(), expected)
    assert adjacency.has_canonical_format
    assert (expected.any(axis=1) | np.isin(nodes, seeds)).all()


def test_a_wide_fan_out_takes_everything_within_reach(graph):
    store, dense = graph
    seed = store.node_of_row[250]
    reach = np.linalg.matrix_power(dense + np.eye(NODES), 2)[seed] > 0
    nodes = sample(store.csr, np.array([seed]), (NODES, NODES), np.random.default_rng(0)).nodes
    np.testing.assert_array_equal(nodes, np.flatnonzero(reach))


def test_neighbours_are_drawn_evenly_and_without_replacement(graph):
    store, dense = graph
    hub, rng = store.node_of_row[:1], np.random.default_rng(0)
    draws = [sample(store.csr, hub, (50,), rng).nodes for _ in range(1000)]
    assert {len(nodes) for nodes in draws} == {51}
    counts = np.bincount(np.concatenate(draws), minlength=NODES)[dense[hub[0]] > 0]
    np.testing.assert_allclose(counts, counts.mean(), rtol=0.25)


@pytest.mark.parametrize("block", [1, 8, 64])
def test_seeds_are_distinct_and_every_node_is_as_likely(block):
    rng = np.random.default_rng(0)
    draws = [draw_seeds(rng, 101, 32, block) for _ in range(2000)]
    assert {len(set(seeds)) for seeds in draws} == {32}
    np.testing.assert_allclose(np.bincount(np.concatenate(draws)), 2000 * 32 / 101, rtol=0.15)
    assert all((np.diff(seeds) > 1).sum() <= max(32 // block, 1) for seeds in draws)
