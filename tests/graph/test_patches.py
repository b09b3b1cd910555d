from itertools import pairwise

import numpy as np
import pytest

from distimpute.graph.patches import HUB_DEGREE, PADDING, Tiling, padded_sizes
from tests.graphs import make_store

SIZE, CORE = 16, 6


def tiled(path, nodes, edges, weights=None, graph_ids=None):
    """The tiling, and the dense adjacency in the store's numbering."""
    store = make_store(path, np.ones((nodes, 1)), edges, weights, graph_ids)
    dense = np.zeros((nodes, nodes), np.float32)
    sources, targets = store.node_of_row[np.array(edges, int).reshape(-1, 2).T]
    dense[sources, targets] = dense[targets, sources] = 1 if weights is None else weights
    starts = np.array([0, nodes]) if graph_ids is None else store.graph_starts
    return Tiling(store.csr, starts, SIZE, CORE), dense


def every_patch(tiling, rng=None):
    for group in tiling.by_size(np.arange(len(tiling.sizes))):
        for nodes, adjacency, in_core in zip(*tiling.cut(group, rng), strict=True):
            yield nodes[nodes != PADDING], adjacency, nodes[in_core]


def random_edges(rng, nodes, count):
    pairs = np.unique(np.sort(rng.integers(nodes, size=(count, 2)), axis=1), axis=0)
    return pairs[pairs[:, 0] != pairs[:, 1]]


@pytest.mark.parametrize("case", ["sparse", "dense", "star", "no edges"])
def test_cores_cover_each_node_once_and_patches_are_induced_subgraphs(case, tmp_path):
    rng, nodes = np.random.default_rng(0), HUB_DEGREE + 90
    edges = {
        "sparse": random_edges(rng, nodes, 500),
        "dense": random_edges(rng, nodes, 9000),
        "star": [(7, leaf) for leaf in range(9, nodes)],
        "no edges": [],
    }[case]
    weights = rng.uniform(0.5, 2, len(edges)).astype(np.float32) if len(edges) else None
    tiling, dense = tiled(tmp_path, nodes, edges, weights)
    patches = list(every_patch(tiling))
    assert sorted(np.concatenate([core for *_, core in patches])) == list(range(nodes))
    assert len(patches) == -(-nodes // CORE)
    for members, adjacency, core in [*patches, *every_patch(tiling, rng)]:
        assert len(set(members)) == len(members)
        expected = np.pad(dense[np.ix_(members, members)], (0, SIZE - len(members)))
        np.testing.assert_array_equal(adjacency, expected)
        ring = set(np.flatnonzero(dense[core].any(axis=0))) | set(core)
        assert ring <= set(members) or set(members) <= ring
        assert len(members) == SIZE or ring <= set(members)


def test_a_crowded_halo_takes_the_heaviest_edges(tmp_path):
    weights = np.arange(1, 40, dtype=np.float32)
    tiling, dense = tiled(tmp_path, 40, [(0, leaf) for leaf in range(1, 40)], weights)
    members, _, core = next(every_patch(tiling))
    others = np.setdiff1d(np.arange(40), core)
    assert set(members) - set(core) == set(others[dense[core[0], others].argsort()[CORE - SIZE :]])


def test_small_graphs_stay_whole_and_no_patch_spans_two_graphs(tmp_path):
    sizes = [1, 5, 50, 16, 17, 3]
    graph_ids = np.repeat(np.arange(len(sizes)), sizes)
    edges = [(a, b) for a, b in pairwise(range(sum(sizes))) if graph_ids[a] == graph_ids[b]]
    tiling, _ = tiled(tmp_path, sum(sizes), edges, graph_ids=graph_ids)
    for members, _, core in every_patch(tiling, np.random.default_rng(0)):
        (graph,) = set(graph_ids[members])
        if sizes[graph] <= SIZE:
            assert core.tolist() == np.flatnonzero(graph_ids == graph).tolist()


def test_sizes_are_rounded_up_a_little():
    sizes = np.array([1, 4, 5, 32, 33, 65, 100, 5000])
    assert padded_sizes(sizes, 110).tolist() == [4, 4, 8, 32, 40, 80, 110, 110]
