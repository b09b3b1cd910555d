import numpy as np
import pytest

from distimpute.errors import UserError
from distimpute.evaluation import walks
from distimpute.evaluation.masks import PATTERNS, Mask, Masking, Role
from distimpute.evaluation.tasks import mask_store
from distimpute.store import Store
from tests.graphs import make_store

NODES = 3000


@pytest.fixture(scope="module")
def ring(tmp_path_factory):
    """Neighbours on a ring; every tenth node has short cuts to those near it."""
    rows = np.arange(NODES)
    edges = [np.c_[rows, rows + 1], *(np.c_[rows[::10], rows[::10] + k] for k in (10, 20))]
    values = np.random.default_rng(0).normal(size=(NODES, 4))
    return make_store(tmp_path_factory.mktemp("ring"), values, np.vstack(edges) % NODES)


def hidden(store, seed=0, **options):
    return Mask(store, Masking(**options), seed).cells(store.node_of_row)


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("share", [0.1, 0.6])
def test_each_pattern_hides_the_share_asked_for(ring, pattern, share):
    rows = hidden(ring, missing=share, pattern=pattern)
    assert (rows.all(axis=1) == rows.any(axis=1)).all()
    assert rows.mean() == pytest.approx(share, abs=0.025)
    assert hidden(ring, incomplete=share, pattern=pattern).mean() == pytest.approx(share, abs=0.015)


@pytest.mark.parametrize("kind", ["missing", "incomplete"])
def test_uneven_patterns_lean_as_they_say(ring, kind):
    by_degree, by_value, by_region, even = (
        hidden(ring, **{kind: 0.4}, pattern=pattern)
        for pattern in ("degree", "value", "region", "random")
    )
    assert by_degree[::10].mean() < 0.15
    values = ring.values(ring.node_of_row).numbers
    assert values[by_value].mean() > values[~by_value].mean() + 0.4
    assert (by_region[1:] == by_region[:-1]).mean() > 0.85 > 0.6 > (even[1:] == even[:-1]).mean()


def test_a_mask_depends_on_the_seed_and_not_on_the_blocks(ring, monkeypatch):
    options = {"missing": 0.2, "incomplete": 0.2}
    first = hidden(ring, **options)
    monkeypatch.setattr(walks, "BLOCK_NODES", 70)
    assert (hidden(ring, **options) == first).all()
    assert (hidden(ring, seed=1, **options) != first).any()


def test_sat_is_the_papers_split_whatever_the_seed(ring, tmp_path):
    order = np.random.RandomState(72).permutation(NODES)
    task = mask_store(ring, Masking(incomplete=0.6, protocol="sat"), 5, tmp_path)
    visible = Store(task.visible)
    gaps = visible.values(visible.node_of_row).gaps()
    assert gaps[order[:1200]].mean() == pytest.approx(0.6, abs=0.03)
    assert not gaps[order[1200:1500]].any()
    assert gaps[order[1500:]].all()
    assert set(visible.validation.nodes) == set(visible.node_of_row[order[1200:1500]])
    assert visible.validation.mask.all()


def test_a_split_by_graph_trains_without_the_test_graphs(collection, tmp_path):
    masking = Masking(incomplete=0.5, protocol="graphs")
    roles = Mask(collection, masking, 3).roles
    assert (roles.reshape(100, 6) == roles[::6, None]).all()
    assert np.bincount(roles[::6]).tolist() == [70, 10, 20]

    task = mask_store(collection, masking, 3, tmp_path)
    visible, training = Store(task.visible), Store(task.training)
    truth = collection.values(np.arange(600)).numbers
    assert not visible.values(np.flatnonzero(roles != Role.TEST)).gaps().any()
    assert (training.nodes, training.edges) == (480, 400)
    assert set(training.values(np.arange(480)).numbers.flat) == set(truth[roles != Role.TEST].flat)
    here, there = (
        set(store.values(store.validation.nodes).numbers[store.validation.mask])
        for store in (training, visible)
    )
    assert here == there < set(truth[roles == Role.VALIDATION].flat)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "nothing would be hidden"),
        ({"missing": 60}, "share from 0 to 1"),
        ({"incomplete": float("nan")}, "share from 0 to 1"),
        ({"missing": 1}, "every value"),
        ({"missing": 1e-9, "pattern": "degree"}, "hides no observed value"),
        ({"missing": 0.1, "pattern": "odd"}, "Choose from random"),
        ({"missing": 0.3, "protocol": "sat"}, "always hides 60%"),
        ({"missing": 0.3, "protocol": "graphs"}, "--graph-id"),
    ],
)
def test_impossible_masks_are_explained(ring, tmp_path, options, message):
    with pytest.raises(UserError, match=message):
        mask_store(ring, Masking(**options), 0, tmp_path)
