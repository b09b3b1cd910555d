from dataclasses import replace

import numpy as np
import pytest
import torch

from distimpute import encoding
from distimpute.graph.dataset import Dataset
from distimpute.models.contract import Context
from distimpute.models.hopnet.config import HopnetConfig, shape_for
from distimpute.models.hopnet.gaussian import Conditional, LinearGaussian
from distimpute.models.hopnet.summaries import NUMBER_SHRINKAGE, Summaries
from distimpute.training import tasks
from tests.graphs import communities, config, dataset, filled, make_store


def summaries_of(data, **settings):
    context = Context(data.codec, data.nodes, data.edges, None, None)
    shape = shape_for(HopnetConfig(**settings), context)
    return Summaries(data, replace(shape, collection=True), np.arange(data.nodes)).hops.swapaxes(
        0, 1
    )


@pytest.mark.parametrize("seed", range(4))
def test_a_nodes_own_values_change_none_of_its_summaries(tmp_path, seed):
    values, edges, _ = communities(seed, nodes=80)
    weights = np.random.default_rng(seed).uniform(0.5, 2, len(edges)).astype(np.float32)
    store = make_store(tmp_path / "before", values, edges, weights)
    before = dataset(store)
    row = np.flatnonzero(~values.gaps().any(axis=1))[seed]
    values.numbers[row] += 40
    values.flags[row] ^= 1
    values.codes[row] = 3 - values.codes[row]
    values.numbers[row, 0] = np.nan
    changed = make_store(tmp_path / "after", values, edges, weights)
    after = Dataset(changed, before.codec, before.team)  # The statistics stay frozen.

    node = store.node_of_row[row]
    pairs = list(zip(summaries_of(before), summaries_of(after), strict=True))
    assert len(pairs) == 4
    for old, new in pairs:
        np.testing.assert_allclose(new[node], old[node], rtol=1e-3, atol=1e-5)
        assert np.abs(new - old).max() > 0.05


def test_summaries_equal_their_dense_formulas(tmp_path):
    values, edges, _ = communities(nodes=60)
    store = make_store(tmp_path, values.numbers, edges)
    data = dataset(store)
    adjacency = data.propagate(np.eye(60, dtype=np.float32)).astype(float)
    root = adjacency.sum(axis=1).clip(min=1) ** -0.5
    one = root[:, None] * adjacency * root
    two = one @ one - np.diag(np.diag(one @ one))
    far = sum(0.5 ** (k - 3) * np.linalg.matrix_power(one, k) for k in (3, 4, 5)) / 1.75
    folds = np.random.default_rng(0).integers(4, size=60, dtype=np.int16)
    far = np.where(data.observed[:, None], far * (folds[:, None] != folds) * 4 / 3, far)
    cells = data.cells(np.arange(60))
    hops = summaries_of(data, hops=5, hop_decay=0.5, folds=4)
    for found, operator in zip(hops, [one, two, far, (1 - np.eye(60)) / 60], strict=True):
        expected = (
            operator @ np.nan_to_num(cells) / (operator @ ~np.isnan(cells) + NUMBER_SHRINKAGE)
        )
        np.testing.assert_allclose(found[:, :3], expected, atol=2e-3)


def test_summaries_of_some_nodes_in_bands_equal_those_of_all_at_once(tmp_path, monkeypatch):
    data = dataset(make_store(tmp_path, *communities(nodes=80)[:2]))
    shape = shape_for(HopnetConfig(), Context(data.codec, data.nodes, data.edges, 80, None))
    nodes, whole = np.arange(0, 80, 7), Summaries(data, shape, np.arange(80))
    monkeypatch.setattr(encoding, "BAND_CELLS", 1)
    monkeypatch.setattr(encoding, "NARROWEST_BAND", 2)
    assert len(data.codec.encoding.bands(80)) == 3
    for found, expected in zip(
        Summaries(data, shape, nodes).of(nodes), whole.of(nodes), strict=True
    ):
        np.testing.assert_allclose(found, expected, atol=2e-3)


def test_the_conditional_is_the_textbook_one():
    rng = np.random.default_rng(0)
    covariance = np.cov(rng.normal(size=(5, 9)))
    row, gap = rng.normal(size=5), np.array([True, False, True, True, False])
    slopes = covariance[gap][:, ~gap] @ np.linalg.inv(covariance[~gap][:, ~gap])
    left = covariance[gap][:, gap] - slopes @ covariance[~gap][:, gap]
    rows = np.array([np.where(gap, np.nan, row), np.full(5, np.nan)], np.float32)
    conditional = Conditional(np.zeros((2, 5), np.float32), covariance)
    estimates, deviations, _ = conditional(np.zeros((2, 1), np.float32), rows).transpose(1, 0, 2)
    np.testing.assert_allclose(estimates[0, gap], slopes @ row[~gap], rtol=1e-4)
    np.testing.assert_allclose(deviations[0, gap] ** 2, np.diag(left), rtol=1e-4)
    np.testing.assert_allclose(deviations[1] ** 2, np.diag(covariance), rtol=1e-4)


def test_fitting_recovers_the_covariance_from_rows_with_gaps():
    rng = np.random.default_rng(0)
    covariance, features = np.array([[1, 0.8], [0.8, 1]]), rng.normal(size=(20_000, 1))
    numbers = features * [2, -1] + rng.multivariate_normal([0, 0], covariance, 20_000)
    model = LinearGaussian(1, 2)
    model.fit(features, np.where(rng.random(numbers.shape) < 0.4, np.nan, numbers))
    torch.testing.assert_close(model.covariance, torch.tensor(covariance), atol=0.04, rtol=0)
    torch.testing.assert_close(model.slopes[0], torch.tensor([2.0, -1]), atol=0.04, rtol=0)


def test_a_total_is_filled_from_its_parts(tmp_path):
    rng = np.random.default_rng(0)
    parts = rng.normal(size=(2000, 3))
    truth = np.c_[parts, parts.sum(axis=1)]
    gaps = rng.integers(12, size=(2000, 1)) == np.arange(4)
    store = make_store(tmp_path / "store", np.where(gaps, np.nan, truth), [])
    cells = filled(store, tmp_path / "run", config("hopnet", training__steps=20))
    assert np.sqrt(np.nanmean((cells - truth) ** 2)) < 0.02


def test_a_run_fills_a_graph_that_it_never_saw(tmp_path):
    store = make_store(tmp_path / "first", *communities(seed=0)[:2])
    tasks.train(store.location, tmp_path / "run", config("hopnet"), gpu=False)
    values, edges, truth = communities(seed=1)
    cells = filled(make_store(tmp_path / "second", values, edges), tmp_path / "run")
    errors = np.sqrt(np.nanmean((cells[:, :3] - truth.numbers) ** 2, axis=0))
    assert (errors < 0.45 * truth.numbers.std(axis=0)).all()
