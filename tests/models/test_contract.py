"""What every model must do."""

import numpy as np
import pytest

from distimpute.columns import Column, Kind
from distimpute.errors import UserError
from distimpute.models.registry import MODELS, model_class
from distimpute.store import derive_store
from distimpute.training import tasks
from distimpute.training.run import Run
from tests.graphs import communities, config, filled, make_store, table

pytestmark = pytest.mark.parametrize("model", [*MODELS, "auto"])


def short(model, steps=4, **settings):
    return config(model, training__steps=steps, training__check_every=steps, **settings)


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    values, edges, truth = communities()
    return make_store(tmp_path_factory.mktemp("store"), values, edges), values, edges, truth


def test_every_gap_gets_a_value_that_its_column_could_hold(model, graph, tmp_path):
    store, values, *_ = graph
    cells = filled(store, tmp_path, short(model))
    assert (np.isfinite(cells) == values.gaps()).all()
    assert (np.nanmin(cells[:, :3], axis=0) >= np.nanmin(values.numbers, axis=0)).all()
    assert (np.nanmax(cells[:, :3], axis=0) <= np.nanmax(values.numbers, axis=0)).all()
    assert 0 <= np.nanmin(cells[:, 3:5]) <= np.nanmax(cells[:, 3:5]) <= 1
    assert set(cells[values.codes[:, 0] < 0, 5]) <= {0, 1, 2, 3}


def test_it_beats_the_mean_where_neighbours_are_alike(model, graph, tmp_path):
    store, values, _, truth = graph
    cells, gaps = filled(store, tmp_path, config(model, training__steps=80)), values.gaps()
    ours = np.nanmean((cells[:, :3] - truth.numbers) ** 2, axis=0)
    means = np.where(gaps[:, :3], np.nanmean(values.numbers, axis=0), np.nan)
    if model == "mean":
        np.testing.assert_allclose(cells[:, :3], means, rtol=1e-6)
    else:
        assert (ours < 0.5 * np.nanmean((means - truth.numbers) ** 2, axis=0)).all()
        assert (cells[:, 5] == truth.codes[:, 0])[gaps[:, 5]].mean() > 0.8


@pytest.mark.parametrize("seed", [0, 1])
def test_values_behind_a_mask_never_change_the_result(model, seed, tmp_path):
    values, edges, truth = communities(seed, nodes=120)
    gaps, rng = values.gaps(), np.random.default_rng(seed)
    altered = table(
        np.where(gaps[:, :3], rng.normal(0, 1e6, (120, 3)), truth.numbers),
        np.where(gaps[:, 3:5], 1 - truth.flags, truth.flags),
        np.where(gaps[:, 5:], 3 - truth.codes, truth.codes),
    )
    results = []
    for name, whole in {"true": truth, "altered": altered}.items():
        store = make_store(tmp_path / name, whole, edges)
        by_node = gaps[np.argsort(store.node_of_row)]
        masked = derive_store(store, tmp_path / f"{name}-masked", by_node.__getitem__)
        results.append(filled(masked, tmp_path / f"{name}-run", short(model)))
    np.testing.assert_array_equal(*results)


def test_a_saved_run_predicts_the_same_and_a_seed_repeats(model, graph, tmp_path):
    store = graph[0]
    first = filled(store, tmp_path / "first", short(model))
    np.testing.assert_array_equal(filled(store, tmp_path / "first"), first)
    np.testing.assert_array_equal(filled(store, tmp_path / "second", short(model)), first)


def test_another_graph_is_filled_unless_the_model_is_tied_to_its_nodes(model, graph, tmp_path):
    tasks.train(graph[0].location, tmp_path / "run", short(model), gpu=False)
    values, edges, _ = communities(seed=5, nodes=90)
    other = make_store(tmp_path / "other", values, edges)
    if model != "auto" and model_class(model).tied_to_nodes:
        with pytest.raises(UserError, match="this store has others"):
            filled(other, tmp_path / "run")
    else:
        assert (np.isfinite(filled(other, tmp_path / "run")) == values.gaps()).all()


@pytest.mark.parametrize(
    "case", ["no edges", "isolated", "weighted", "collection", "no gaps", "two nodes", "words"]
)
def test_awkward_graphs_work(model, case, tmp_path):
    values, edges, truth = communities(nodes=60)
    rng, options = np.random.default_rng(0), {}
    if case == "no edges":
        edges = []
    elif case == "isolated":
        edges = edges[(edges < 30).all(axis=1)]
    elif case == "weighted":
        options = {"weights": rng.lognormal(5, 3, len(edges)).astype(np.float32)}
    elif case == "collection":
        options = {"graph_ids": np.arange(60) // 20}
        edges = edges[edges[:, 0] // 20 == edges[:, 1] // 20]
    elif case == "no gaps":
        values = truth
    elif case == "two nodes":
        values, edges = table([[1.5], [np.nan]]), [(0, 1)]
    else:
        values = table(flags=rng.random((60, 70)) < 0.1).without(rng.random((60, 70)) < 0.3)
    store = make_store(tmp_path / "store", values, edges, **options)
    assert (np.isfinite(filled(store, tmp_path / "run", short(model))) == values.gaps()).all()
    assert not any(summary.diverged for summary in Run(tmp_path / "run").summary.models)


def test_constant_extreme_and_empty_columns(model, tmp_path):
    values, edges, _ = communities(nodes=60)
    x = values.numbers[:, 0]
    numbers = np.c_[0 * x + 7, x * 1e307, x * 1e-300, x * np.nan, np.round(x / 4) * 10]
    columns = [Column(f"n{i}", Kind.NUMERIC, whole=i == 4) for i in range(5)]
    store = make_store(tmp_path / "store", numbers, edges, columns=columns)
    cells = filled(store, tmp_path / "run", short(model))[np.isnan(x)]
    assert (cells[:, 0] == 7).all()
    assert np.isfinite(cells[:, 1]).all()
    assert 0 < np.abs(cells[:, 2]).max() < 1e-298
    assert np.isnan(cells[:, 3]).all()
    assert set(cells[:, 4]) <= set(numbers[~np.isnan(x), 4])


@pytest.mark.gpu
def test_a_gpu_agrees_with_the_cpu(model, graph, tmp_path):
    store, settings = graph[0], short(model, training__precision="float32")
    on_cpu = filled(store, tmp_path / "cpu", settings)[:, :5]
    np.testing.assert_allclose(filled(store, tmp_path / "cpu", gpu=True)[:, :5], on_cpu, atol=1e-2)
    trained = filled(store, tmp_path / "gpu", settings, gpu=True)
    assert (np.isfinite(trained) == graph[1].gaps()).all()
