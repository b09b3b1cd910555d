"""A step on torch's `meta` device, whose tensors have no values: reading one from the host fails
there, as does mixing devices. That is the part of the GPU path that needs no card."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_map_only

from distimpute.models.contract import Context, Draw, Model
from distimpute.models.registry import model_class
from distimpute.team import Team
from distimpute.training.descent import Descent
from distimpute.training.table import ShardedTable
from distimpute.training.tasks import train
from tests.graphs import communities, config, dataset, make_store

META = Team(0, 1, torch.device("meta"))


class HostGenerator(torch.Generator):
    def __new__(cls, device=None):
        return super().__new__(cls)


@pytest.mark.parametrize(
    ("name", "settings"), [("hopnet", {}), ("ritr", {}), ("ritr", {"seeds": 32}), ("dpgan", {})]
)
def test_a_step_never_waits_for_the_device(tmp_path, monkeypatch, name, settings):
    data, tables = dataset(make_store(tmp_path, *communities(nodes=100)[:2])), []

    def make_table(width, learning_rate):
        tables.append(ShardedTable(data.nodes, META, 0, width, learning_rate, 0.1))
        return tables[0]

    kind = model_class(name)
    model = kind(kind.Config(**settings), Context(data.codec, 100, data.edges, None, make_table))
    slots = model.prepare(data).slots or 2
    made = [model.batch(data, Draw(np.random.default_rng(s), 0, s, slots)) for s in range(slots)]

    # `meta` has neither autocast nor generators.
    monkeypatch.setattr(Model, "autocast", lambda _: nullcontext())
    monkeypatch.setattr(torch, "Generator", HostGenerator)
    model.to("meta").optimizers()
    batches = tree_map_only(torch.Tensor, lambda tensor: tensor.to("meta"), made)
    terms = model.step(0, batches, Descent(META, tables[0] if tables else None, counts=True))
    assert terms
    assert all(term.is_meta for term in terms.values())


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["hopnet", "dpgan"])  # RITR draws its dropout on the device.
def test_training_on_a_card_follows_training_on_the_cpu(tmp_path, name):
    store = make_store(tmp_path / "store", *communities()[:2])
    job = config(name, training__steps=12, training__check_every=4, training__precision="float32")
    runs = [train(store.location, tmp_path / str(gpu), job, gpu=gpu) for gpu in (True, False)]
    np.testing.assert_allclose(*([e["error"] for e in run.metrics()] for run in runs), rtol=0.02)
