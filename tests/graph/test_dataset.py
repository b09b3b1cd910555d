from functools import partial

import numpy as np
import pytest
import torch

from distimpute.errors import UserError
from distimpute.graph.gaps import Gaps
from distimpute.graph.share import Share
from distimpute.graph.wanted import Wanted
from distimpute.store import writer
from distimpute.team import Team
from tests.graphs import Gloo, communities, config, dataset, filled, make_store


@pytest.mark.parametrize("squared", [False, True])
def test_a_product_equals_the_dense_one(tmp_path, squared):
    values, edges, _ = communities(nodes=50)
    rng = np.random.default_rng(0)
    weights = rng.uniform(0.1, 2, len(edges)).astype(np.float32)
    store = make_store(tmp_path, values, edges, weights)
    dense, (u, v) = np.zeros((50, 50)), store.node_of_row[edges].T
    np.maximum.at(dense, (np.r_[u, v], np.r_[v, u]), np.r_[weights, weights])
    np.fill_diagonal(dense, 0)
    (x, base), (left, right, own) = rng.normal(size=(2, 50, 7)), rng.normal(size=(3, 50))
    data = dataset(store)
    result = data.share.propagate(
        x, left, right, own, base=base.astype(np.float32), squared=squared
    )
    expected = (left[:, None] * dense ** (1 + squared) * right) @ x + own[:, None] * base
    np.testing.assert_allclose(result, expected, atol=1e-4)
    np.testing.assert_allclose(data.strengths, dense.sum(axis=1), rtol=1e-5)


def check_shares(store, dense, team):
    rng, share = np.random.default_rng(0), dataset(store, team).share
    x, (left, right) = rng.normal(size=(store.nodes, 3)), rng.normal(size=(2, store.nodes))
    expected = (left[:, None] * dense * right) @ x
    own = share.propagate(x[share.rows], left, right)
    np.testing.assert_allclose(own, expected[share.rows], atol=1e-4)
    nodes = np.arange(team.rank, store.nodes, 2 + team.rank)
    wanted = Wanted(nodes, store.nodes, team)
    np.testing.assert_allclose(wanted.pick(share, own), expected[nodes], atol=1e-4)


@pytest.mark.parametrize("nodes", [2, 50])
def test_workers_multiply_their_shares_and_each_gets_the_rows_it_wants(tmp_path, nodes):
    dense = np.triu(np.random.default_rng(0).uniform(-3, 1, (nodes, nodes)).clip(min=0), 1)
    dense[0, 1] = 0.5
    edges, weights = np.argwhere(dense), dense[dense > 0].astype(np.float32)
    store = make_store(tmp_path, np.ones((nodes, 1)), edges, weights)
    rows = np.argsort(store.node_of_row)
    Gloo(3)(partial(check_shares, store, (dense + dense.T)[rows][:, rows]))


def test_a_share_reads_only_its_own_partitions_of_the_edges(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "PARTITION_BYTES", 4000)
    store = make_store(tmp_path, *communities()[:2])
    last = sorted(tmp_path.glob("data-*/edges-*"))[-1]
    last.write_bytes(bytes(last.stat().st_size))
    assert len(Share(store, Team(0, 2, torch.device("cpu")))) == 200
    with pytest.raises(UserError, match=last.name):
        Share(store, Team(1, 2, torch.device("cpu")))


def test_propagation_interpolates_a_path_and_gives_a_blank_component_the_mean(tmp_path):
    numbers = np.array([[10, np.nan, np.nan, 40, np.nan, np.nan]]).T
    store = make_store(tmp_path / "store", numbers, [(0, 1), (1, 2), (2, 3), (4, 5)])
    settings = config("propagation", propagation__shrinkage=0, propagation__tolerance=0)
    cells = filled(store, tmp_path / "run", settings)[:, 0]
    np.testing.assert_allclose(cells, [np.nan, 20, 30, np.nan, 25, 25], rtol=1e-5)


def test_training_hides_the_real_pattern_and_a_little_of_everything():
    cells = np.zeros((5000, 10), np.float32)
    cells[:2500, 9] = np.nan
    hidden = Gaps(np.arange(10)[None] < 2).draw(np.random.default_rng(0), cells)
    assert hidden.any(axis=1).all()
    assert not hidden[:2500, 9].any()
    assert hidden[2500:, :2].all()
    assert 0.02 < hidden[2500:, 2:].mean() < 0.1
    assert 0.01 < hidden[2500:].all(axis=1).mean() < 0.06
