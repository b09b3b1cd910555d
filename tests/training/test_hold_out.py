"""The hold-out, and what is decided and promised from it."""

import numpy as np
import pytest

from distimpute.graph.dataset import count_observed
from distimpute.team import Team
from distimpute.training import tasks
from distimpute.training.calibration import _quantiles
from distimpute.training.holdout import draw_hold_out
from distimpute.training.run import Run
from tests.graphs import columns_of, communities, config, filled, make_store, table


def held_out(tmp_path, gaps):
    """The real gaps and the held-out cells of the held-out rows."""
    store = make_store(tmp_path, np.where(gaps, np.nan, 1.0), [])
    held = draw_hold_out(store, count_observed(store, Team.alone(gpu=False)), None, seed=0)
    real = store.values(held.nodes).gaps()
    assert not (real & held.mask).any()
    assert 0 < held.mask.sum() <= 0.23 * (~gaps).sum()
    return real, held.mask


def company(gaps, cells):
    """How many other gaps share a row with each of the cells, on average."""
    return np.average(gaps.sum(axis=1) - 1, weights=cells.sum(axis=1))


@pytest.mark.parametrize("pattern", ["rows", "independent", "clustered"])
def test_held_out_cells_have_the_company_that_real_gaps_have(tmp_path, pattern):
    rng = np.random.default_rng(0)
    gaps = {
        "rows": rng.random((4000, 1)).repeat(12, axis=1) < 0.3,
        "independent": rng.random((4000, 12)) < 0.2,
        "clustered": (rng.random((4000, 1)) < 0.3) & (np.arange(12) < 7),
    }[pattern]
    real, held = held_out(tmp_path, gaps)
    assert company(real | held, held) == pytest.approx(company(gaps, gaps), rel=0.1)


def test_a_column_with_few_values_keeps_them_all(tmp_path):
    gaps = np.random.default_rng(0).random((500, 3)) < 0.3
    gaps[5:, 0] = True
    assert not held_out(tmp_path, gaps)[1][:, 0].any()


def test_each_column_goes_to_the_model_that_fills_it_best(tmp_path):
    values, edges, _ = communities(nodes=3000)
    noise = np.random.default_rng(1).normal(size=3000) + 0 * values.numbers[:, 0]
    store = make_store(tmp_path / "store", np.c_[values.numbers[:, 2], noise], edges)
    run = tasks.train(store.location, tmp_path / "run", config("propagation,mean"))
    smooth, noisy = run.summary.columns
    assert smooth.weights["propagation"] > 0.9
    assert noisy.weights["mean"] > 0.5
    assert smooth.error < 0.4 * smooth.mean_error


def test_intervals_cover_and_the_stated_error_is_the_true_one(tmp_path):
    values, edges, truth = communities(nodes=8000)
    store = make_store(tmp_path / "store", values, edges)
    (fill,) = tasks.fill(store.location, tmp_path / "run", config("propagation"), intervals=0.8)
    gaps, empty = np.isnan(values.numbers), values.gaps().all(axis=1)[:, None]
    covered = (fill.low <= truth.numbers) & (truth.numbers <= fill.high)
    assert covered[gaps & empty].mean() == pytest.approx(0.8, abs=0.05)
    assert covered[gaps & ~empty].mean() == pytest.approx(0.8, abs=0.05)
    true = np.sqrt(np.mean((fill.numbers - truth.numbers) ** 2, axis=0, where=gaps))
    stated = [column.error for column in Run(tmp_path / "run").summary.columns[:3]]
    assert np.mean(stated / true) == pytest.approx(1, abs=0.1)


def test_the_conformal_rank_counts_the_unseen_cell():
    scores = np.c_[np.arange(1.0, 20), [1, 2, 3] + [np.nan] * 16]
    assert _quantiles(scores, 0.9).tolist() == [18, np.inf]


def test_integer_codes_get_their_likeliest_value_and_amounts_the_nearest(tmp_path):
    rng = np.random.default_rng(0)
    _, edges, truth = communities(nodes=2000)
    group = truth.codes[:, 0]
    codes = np.array([1, 40, 7, 20])[
        np.where(rng.random(2000) < 0.7, group, rng.integers(4, size=2000))
    ]
    amounts = rng.integers(1, 12, size=2000)
    values = table(np.c_[codes, amounts]).without(rng.random((2000, 2)) < 0.3)
    store = make_store(tmp_path / "store", values, edges, columns=columns_of(values, whole=(0, 1)))
    cells, gaps = filled(store, tmp_path / "run", config("propagation")), values.gaps()
    assert (cells[:, 0] == codes)[gaps[:, 0]].mean() > 0.6
    assert np.nanstd(cells[:, 1]) < 0.6 * amounts.std()


@pytest.mark.parametrize(("seen", "mean_share"), [(1.0, 1.0), (0.01, 0.0)])
def test_words_fall_back_to_the_mean_only_on_evidence(tmp_path, seen, mean_share):
    rng = np.random.default_rng(0)
    gaps = (rng.random((3000, 1)) < 0.3) | (rng.random((3000, 80)) > seen)
    values = table(flags=rng.random((3000, 80)) < 0.1).without(gaps)
    store = make_store(tmp_path / "store", values, rng.integers(3000, size=(9000, 2)))
    run = tasks.train(store.location, tmp_path / "run", config("propagation,mean"))
    assert run.summary.columns[0].weights["mean"] == pytest.approx(mean_share, abs=0.15)
