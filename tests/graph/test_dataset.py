import numpy as np
import pytest

from distimpute.graph.gaps import Gaps
from tests.graphs import communities, config, dataset, filled, make_store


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
    result = data.propagate(x, left, right, own, base=base.astype(np.float32), squared=squared)
    expected = (left[:, None] * dense ** (1 + squared) * right) @ x + own[:, None] * base
    np.testing.assert_allclose(result, expected, atol=1e-4)
    np.testing.assert_allclose(data.strengths, dense.sum(axis=1), rtol=1e-5)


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
