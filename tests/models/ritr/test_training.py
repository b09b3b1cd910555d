from pathlib import Path

import numpy as np
import pytest
import torch

from distimpute.models.ritr.chance import Chance
from distimpute.training import tasks
from distimpute.training.config import load_config
from distimpute.training.run import Run
from tests.graphs import Gloo, communities, config, filled, make_store

SAMPLED = {"ritr__seeds": 48, "ritr__block": 16}
PRESETS = sorted((Path(__file__).parents[3] / "presets" / "ritr").glob("*.yaml"))


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    values, edges, _ = communities()
    return make_store(tmp_path_factory.mktemp("s"), values, edges)


def first_losses(store, run, launch=None, **settings):
    steps = {"training__steps": 6, "training__check_every": 1, "training__precision": "float32"}
    tasks.train(store.location, str(run), config("ritr", **steps, **settings), launch, gpu=False)
    return [entry["losses"] for entry in Run(run).metrics()]


def test_sampled_batches_learn_about_as_well_as_the_whole_graph(store, tmp_path):
    errors = []
    for name, settings in {"whole": {}, "sampled": SAMPLED}.items():
        filled(store, str(tmp_path / name), config("ritr", training__steps=60, **settings))
        errors.append(Run(tmp_path / name).summary.error)
    assert errors[1] < 1.15 * errors[0] < 0.6


@pytest.mark.parametrize("settings", [{}, SAMPLED], ids=["whole", "sampled"])
def test_two_workers_fill_as_one_does(store, tmp_path, settings):
    job = config("ritr", training__steps=8, training__precision="float32", **settings)
    alone = filled(store, str(tmp_path / "one"), job)
    together = filled(store, str(tmp_path / "two"), job, launch=Gloo(2))
    np.testing.assert_allclose(together, alone, rtol=1e-3, atol=1e-3)


def test_pretraining_lowers_the_consistency_loss_alone(store, tmp_path):
    plain = first_losses(store, tmp_path / "plain")
    early = first_losses(store, tmp_path / "early", ritr__pretrain_steps=6)
    assert early[-1]["consistency"] < plain[-1]["consistency"]
    assert early[-1]["attributes"] > 0.95 * early[0]["attributes"] > plain[-1]["attributes"]


def test_itr_is_ritr_without_noise_and_consistency(store, tmp_path):
    def fill(name, model, **settings):
        return filled(store, str(tmp_path / name), config(model, training__steps=4, **settings))

    itr = fill("itr", "itr")
    np.testing.assert_array_equal(itr, fill("same", "ritr", ritr__noise=0, ritr__beta=0))
    assert not np.array_equal(itr, fill("noisy", "ritr", ritr__beta=0), equal_nan=True)


def test_the_unit_of_edge_weights_does_not_matter(tmp_path):
    values, edges, _ = communities(nodes=100)
    weights = np.random.default_rng(0).uniform(1, 9, len(edges)).astype(np.float32)
    job = config("ritr", training__steps=4, training__precision="float32")
    small, large = (
        filled(
            make_store(tmp_path / f"s{k}", values, edges, weights * k), str(tmp_path / f"{k}"), job
        )
        for k in (2.0**-20, 2.0**20)
    )
    np.testing.assert_allclose(small, large, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("edges", [[], [(0, 1), (2, 30)]], ids=["no edges", "two edges"])
def test_batches_with_no_observed_node_train(tmp_path, edges):
    values = np.full((40, 2), np.nan)
    values[:3] = [[1, 5], [2, 6], [3, 7]]
    job = config("ritr", training__steps=10, ritr__seeds=2)
    result = filled(make_store(tmp_path / "s", values, edges), str(tmp_path / "run"), job)
    assert np.isfinite(result[3:]).all()
    assert not Run(tmp_path / "run").summary.models[0].diverged


def test_pooled_dropout_and_noise_have_the_right_moments():
    ones, chance = torch.ones(3000, 50), Chance(0, torch.device("cpu"))
    dropped, noise = chance.dropout(ones, 0.8), chance.normal_like(ones)
    moments = [dropped.mean(), (dropped == 0).float().mean(), noise.mean(), noise.std()]
    np.testing.assert_allclose(moments, [1, 0.8, 0, 1], atol=0.03)
    assert not dropped.equal(chance.dropout(ones, 0.8))


@pytest.mark.parametrize("preset", PRESETS, ids=lambda path: path.stem)
def test_every_preset_trains(store, tmp_path, preset):
    job = load_config(preset, {"training.steps": 1})
    assert tasks.train(store.location, str(tmp_path), job, gpu=False).summary.models[0].steps == 1
