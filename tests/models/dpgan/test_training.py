from pathlib import Path

import numpy as np
import pytest

from distimpute.models.contract import Draw
from distimpute.telemetry import Diverged, listening
from distimpute.training.config import load_config
from distimpute.training.run import Run
from tests.graphs import Gloo, communities, config, dataset, filled, make_store, table
from tests.models.dpgan.parts import DEPTHS, molecules, shaken

PRESETS = sorted((Path(__file__).parents[3] / "presets" / "dpgan").glob("*.yaml"))


def small(steps, **settings):
    settings = {"width": 24, "critic_width": 8, "batch_nodes": 96} | settings
    own = {f"dpgan__{name}": value for name, value in settings.items()}
    loop = {"training__steps": steps, "training__check_every": max(steps // 2, 1)}
    return config("dpgan", training__precision="float32", **loop, **own)


def test_a_run_fills_graphs_that_it_never_saw(collection, tmp_path):
    filled(collection.store, tmp_path / "run", small(120, learning_rate=0.01))
    other, truth = molecules(tmp_path / "other", seed=1)
    cells = filled(other, tmp_path / "run")
    assert np.nanmean((cells[:, :2] - truth.numbers) ** 2) < 0.1 * truth.numbers.var()
    gaps = ~np.isnan(cells[:, 3])
    assert (cells[gaps, 3] == truth.codes[gaps, 0]).mean() > 0.9
    losses = Run(tmp_path / "run").metrics()[-1]["losses"]
    assert losses["alpha"] != 0.5
    assert losses["critic_gap"] != 0


@pytest.mark.parametrize("shape", ["collection", "one graph"])
def test_one_and_two_workers_agree(shape, collection, tmp_path):
    store = collection.store
    if shape == "one graph":
        store = make_store(tmp_path / "store", *communities()[:2])
    settings = small(6, patch_nodes=32, dropout=0.2, reconstruction_weight=1)
    one = filled(store, tmp_path / "one", settings)
    two = filled(store, tmp_path / "two", settings, launch=Gloo(2))
    np.testing.assert_allclose(two, one, rtol=1e-3, atol=1e-3)


def test_every_ablation_trains_and_changes_the_fill(collection, tmp_path):
    variants = [{"critic_poolings": depth} for depth in DEPTHS]
    variants += [{"paths": "mlp"}, {"paths": "graph"}, {"skips": False}, {"adversarial": False}]
    variants += [{"reconstruction": "l1"}, {"reconstruction": "l2"}, {"hide": 1.0}]
    fills = [
        filled(collection.store, tmp_path / str(index), small(3, **variant))
        for index, variant in enumerate(variants)
    ]
    assert len({np.nansum(cells) for cells in fills}) == len(variants)


def test_the_unit_of_edge_weights_does_not_matter(collection, tmp_path):
    heavy, _ = molecules(tmp_path / "store", weight=2.0**20)
    expected = filled(collection.store, tmp_path / "light", small(4))
    np.testing.assert_allclose(filled(heavy, tmp_path / "heavy", small(4)), expected, atol=1e-5)


def test_words_are_learned_from_neighbours(tmp_path):
    rng = np.random.default_rng(0)
    topic, pairs = rng.integers(6, size=300), rng.integers(300, size=(6000, 2))
    truth = (np.arange(120) % 6 == topic[:, None]) & (rng.random((300, 120)) < 0.4)
    values = table(flags=truth).without(rng.random(truth.shape) < 0.3)
    store = make_store(tmp_path / "store", values, pairs[np.ptp(topic[pairs], axis=1) == 0])
    assert dataset(store).codec.ranked
    chances = filled(store, tmp_path / "run", small(40, learning_rate=0.01))
    assert np.nanmean((chances - truth) ** 2) < 0.9 * truth.var()


def test_a_single_column_keeps_most_neighbours_visible(tmp_path):
    values, edges, _ = communities()
    data = dataset(make_store(tmp_path, values.numbers[:, :1], edges))
    rows = shaken(data).batch(data, Draw(np.random.default_rng(0), 0, 0, 2)).rows
    assert 0.1 < rows.hidden.sum() / rows.cells.isfinite().sum() < 0.4


def test_a_diverging_run_says_so_and_writes_no_nan(collection, tmp_path):
    events = []
    with listening(events.append):
        cells = filled(collection.store, tmp_path, small(24, critic_learning_rate=1e12))
    assert any(isinstance(event, Diverged) for event in events)
    assert np.isfinite(cells).sum() == collection.store.gap_counts.sum()


@pytest.mark.parametrize("preset", PRESETS, ids=lambda path: path.stem)
def test_presets_run(preset, collection, tmp_path):
    settings = load_config(preset, {"training.steps": 1, "dpgan.batch_nodes": 32})
    assert np.isfinite(filled(collection.store, tmp_path, settings)).any()
