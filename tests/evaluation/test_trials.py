from pathlib import Path

import numpy as np
import pytest

from distimpute.columns import Fill
from distimpute.evaluation import trials, walks
from distimpute.evaluation.classifiers import classify, draw_folds
from distimpute.evaluation.comparison import compare
from distimpute.evaluation.masks import Mask, Masking, Role
from distimpute.evaluation.trials import Task, mask_store, run_trial, score_fills
from distimpute.scores import ranking
from distimpute.store import Store
from tests.graphs import Gloo, config, make_store, table

GAP = np.nan
BOTH = Masking(missing=0.3, incomplete=0.3)


def by_hand(folder, truth, visible):
    stores = [make_store(folder / name, v, []) for name, v in (("t", truth), ("v", visible))]
    return Task(stores[0].location, stores[1].location, stores[1].location, BOTH, 0)


def test_scores_equal_those_worked_out_by_hand(tmp_path):
    truth = table(
        [[0], [2], [4], [10], [GAP]], [[0], [0], [1], [1], [0]], [[1], [1], [0], [2], [1]]
    )
    task = by_hand(tmp_path, truth, truth.without(np.repeat(np.arange(5) >= 2, 3).reshape(5, 3)))
    fill = table([[99], [99], [7], [6], [99]], codes=[[0], [0], [0], [2], [0]])
    chances = np.array([[1], [1], [0.9], [0.5], [0.1]], np.float32)
    scores = score_fills(task, [Fill(0, fill.numbers, chances, fill.codes)]).scores
    # The numbers miss by 3 and 4, and their visible mean by 3 and 9. The rest miss once in three,
    # and their modes twice.
    assert scores == pytest.approx(
        {
            "rmse": 12.5**0.5 / 10,
            "mae": 0.35,
            "accuracy": 100 * 4 / 6,
            "relative_error": ((12.5 / 45) ** 0.5 + 0.5 + 0.5) / 3,
            "wasserstein": (2 + 3) / 2 / 3,
        }
    )


def test_coverage_is_of_continuous_columns_by_kind_of_row(tmp_path):
    truth = np.c_[np.arange(100.0), np.arange(100) % 2]
    visible = truth.copy()
    visible[:10], visible[10:30, 0], visible[30:40, 1] = GAP, GAP, GAP
    low = truth + np.isin(np.arange(100), [0, 1, 2, 10])[:, None]
    empty = table(truth)
    fill = Fill(0, truth, empty.flags, empty.codes, low, truth + 2)
    scores = score_fills(by_hand(tmp_path, truth, visible), [fill]).scores
    assert (scores["coverage_empty_rows"], scores["cells_empty_rows"]) == (70, 10)
    assert (scores["coverage_partial_rows"], scores["cells_partial_rows"]) == (95, 20)


def test_words_are_ranked_on_test_and_validation_nodes_apart(tmp_path, monkeypatch):
    monkeypatch.setattr(walks, "BLOCK_NODES", 17)
    rng = np.random.default_rng(0)
    words, guess = table(flags=rng.random((200, 60)) < 0.03), rng.random((200, 60), np.float32)
    store = make_store(tmp_path / "truth", words, rng.integers(200, size=(500, 2)))
    task = mask_store(store, Masking(incomplete=0.5, protocol="sat"), 0, tmp_path)
    parts = [slice(0, 90), slice(90, 200)]
    outcome = score_fills(
        task, [Fill(p.start, words.numbers[p], guess[p], words.codes[p]) for p in parts]
    )
    order = np.random.RandomState(72).permutation(200)
    for scores, rows in (outcome.scores, order[100:]), (outcome.validation, order[80:100]):
        expected = ranking(guess[rows], words.flags[rows])
        expected["rmse"] = np.sqrt(((guess - words.flags)[rows] ** 2).mean())
        assert {name: scores[name] for name in expected} == pytest.approx(expected)


def files_of(location):
    paths = sorted(path for path in Path(location).rglob("*") if path.suffix == ".arrow")
    return [(path.name, path.read_bytes()) for path in paths]


@pytest.mark.parametrize("masking", [BOTH, Masking(incomplete=0.6, protocol="sat")])
def test_test_values_and_labels_reach_the_scorer_alone(labelled, tmp_path, monkeypatch, masking):
    store = labelled()
    removed = Mask(store, masking, 0).removed(store.node_of_row)

    def scramble(values, labels):
        values.numbers[removed[:, :3]] *= -7
        values.flags[removed[:, 3:5]] ^= 1
        values.codes[removed[:, 5:]] = 0
        np.random.default_rng(0).shuffle(labels)

    given, fills, fill = [], [], trials.fill

    def spy(location, *arguments):
        given.append(files_of(location))
        fills.append(list(fill(location, *arguments)))
        return fills[-1]

    monkeypatch.setattr(trials, "fill", spy)
    tasks = [
        mask_store(truth, masking, 0, tmp_path / f"work{index}")
        for index, truth in enumerate([store, labelled("other", scramble)])
    ]
    settings = config("hopnet", training__steps=10)
    first, second = (run_trial(task, settings, classify=True, gpu=False) for task in tasks)

    assert given[0] and given[0] == given[1]
    assert Store(tasks[0].visible).labels is None
    for one, other in zip(*fills, strict=True):
        for part in "numbers", "flags", "codes":
            np.testing.assert_array_equal(getattr(one, part), getattr(other, part))
    assert first.scores["stated_error"] == second.scores["stated_error"]
    assert first.scores["accuracy"] > second.scores["accuracy"] + 10
    assert first.scores["accuracy_xa"] > 70 > 40 > second.scores["accuracy_xa"]


def test_a_classifier_never_reads_the_labels_of_its_test_fold():
    rng = np.random.default_rng(0)
    labels, roles = rng.integers(3, size=200), draw_folds(200, seed=0)
    features = (np.eye(3)[labels] + rng.normal(scale=0.5, size=(200, 3))).astype(np.float32)
    assert ((roles == Role.TEST).sum(axis=1) == 1).all()
    tested = roles[:, 0] == Role.TEST
    honest, lied_to = (
        classify(features, y, roles[:, :1], 0) for y in (labels, labels + 5 * tested)
    )
    assert (honest == lied_to).all()
    assert (honest[tested, 0] == labels[tested]).mean() > 0.6


def test_graphs_are_filled_and_classified_by_models_of_both_sorts(collection, tmp_path):
    task = mask_store(collection, Masking(incomplete=0.3, protocol="graphs"), 0, tmp_path)
    outcome = run_trial(task, config("propagation"), classify=True)
    assert outcome.scores["accuracy_graph"] >= 95
    assert outcome.columns[0]["error"] < 0.8 * outcome.columns[0]["mean_error"]
    assert outcome.validation["rmse"] != outcome.scores["rmse"]
    assert run_trial(task, config("ritr", training__steps=2)).scores["rmse"] < 1


def test_a_comparison_spans_seeds_and_reuses_its_runs(labelled, tmp_path):
    configs = {name: config(name) for name in ("mean", "propagation")}
    store, work = labelled(nodes=3000), tmp_path / "work"
    result = compare(store, configs, BOTH, [0, 1], work, intervals=0.9)
    first, second = result.values("propagation", "relative_error")
    assert result.mean("propagation", "relative_error") == pytest.approx((first + second) / 2)
    assert result.spread("propagation", "relative_error") == pytest.approx(
        abs(first - second) / 2**0.5
    )
    assert first != second and max(first, second) < 0.6
    assert result.mean("mean", "relative_error") == pytest.approx(1, abs=0.01)
    assert result.mean("propagation", "coverage_empty_rows") == pytest.approx(90, abs=4)
    assert result.mean("mean", "stated_to_true") == pytest.approx(1, abs=0.1)

    written = {path: path.stat().st_mtime_ns for path in work.rglob("*.json")}
    again = compare(store, configs, BOTH, [0, 1], work)
    assert again.values("propagation", "relative_error") == [first, second]
    assert written == {path: path.stat().st_mtime_ns for path in work.rglob("*.json")}


def test_workers_score_as_one_process_does(collection, tmp_path):
    task = mask_store(collection, Masking(incomplete=0.3, protocol="graphs"), 0, tmp_path)
    alone, together = (
        run_trial(task, config("propagation"), launch=way) for way in (None, Gloo(2))
    )
    assert together.scores["rmse"] == pytest.approx(alone.scores["rmse"])
    assert "peak_memory_bytes" in alone.scores.keys() - together.scores.keys()
