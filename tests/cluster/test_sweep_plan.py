"""A sweep's file, search, records and results, with no cluster."""

import itertools
import math
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest
import yaml

from distimpute.cluster.sweep import plots, results
from distimpute.cluster.sweep.conditions import list_conditions
from distimpute.cluster.sweep.records import Ledger, Record
from distimpute.cluster.sweep.search import propose
from distimpute.cluster.sweep.spec import read_sweep
from distimpute.cluster.sweep.tuner import Ladders
from distimpute.errors import UserError
from distimpute.storage import Folder
from distimpute.training.config import load_config
from tests.cluster.servers import ROOT

BASE = {"data": {"g": {"generate": {"nodes": 50}}}, "conditions": {"model": "ritr"}}


@pytest.fixture
def plan(tmp_path):
    def read(**sections):
        file = tmp_path / "sweep.yaml"
        file.write_text(yaml.safe_dump(BASE | sections, sort_keys=False))
        sweep = read_sweep(str(file))
        return sweep, list_conditions(sweep, str(file))

    return read


def ledger_of(folder, conditions):
    keys = [condition.key("store") for condition in conditions]
    return Ledger(Folder(folder / "trials"), keys, [condition.trials for condition in conditions])


def record(number, error, parameters=None, state="finished", **more):
    return Record(
        number=number, parameters=parameters or {}, state=state, holdout_error=error, **more
    )


@pytest.mark.parametrize("file", sorted(ROOT.glob("tune_configs/*.yaml")), ids=lambda f: f.stem)
def test_every_shipped_sweep_is_valid(file):
    assert list_conditions(read_sweep(str(file)), str(file))


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"serch": {}}, "serch is not a known key; did you mean search"),
        ({"conditions": {}}, "conditions.model is missing"),
        ({"conditions": {"model": "ritrr"}}, "conditions.model: .*ritrr"),
        ({"conditions": {"model": "ritr", "missing": [0.1, 60]}}, r"conditions\.missing\.1: "),
        ({"conditions": {"model": "ritr", "missing": 0.2, "protocol": "sat"}}, "conditions: "),
        ({"data": {"g": {"nodes": "n.csv"}}}, r"data\.g: give one of"),
        ({"data": {"g": {"store": "s", "options": {"idd": "a"}}}}, r"data\.g\.options\.idd is not"),
        ({"set": {"ritr.gama": 0.1}}, r"ritr\.gama"),
        ({"search": {"space": {"ritr.gama": [0.1]}}}, r"search\.space\.ritr\.gama"),
        ({"search": {"space": {"ritr.gamma": [0.1, 7]}}}, r"search\.space\.ritr\.gamma"),
        ({"search": {"space": {"dpgan.width": [8]}}}, "dpgan.width belongs to none"),
        ({"search": {"space": {"training.hold_out": [0.1]}}}, "cannot be compared"),
        ({"search": {"space": {"ritr.gamma": {"low": 0, "high": 1}}}}, "a grid needs a list"),
        ({"search": {"space": {"ritr.gamma": {"low": 0}}}}, r"ritr\.gamma\.high is missing"),
        ({"search": {"method": "random"}}, "search: trials is needed"),
        ({"resources": {"workers": 2, "gpus": 0.5}}, "resources: gpus can be a fraction only"),
    ],
)
def test_errors_name_the_file_and_the_key(plan, sections, message):
    with pytest.raises(UserError, match=rf"sweep\.yaml: .*{message}"):
        plan(**sections)


def test_a_grid_covers_each_models_own_keys_once(plan):
    space = {"ritr.alpha": [1, 5, 10], "ritr.beta": ["1e-3", 2], "training.steps": [7]}
    _, (ritr, mean) = plan(conditions={"model": ["ritr", "mean"]}, search={"space": space})
    points = [tuple(propose(ritr, number, []).values()) for number in range(ritr.trials)]
    assert sorted(points) == list(itertools.product([1, 5, 10], [0.001, 2], [7]))
    assert (mean.trials, propose(mean, 0, [])) == (1, {"training.steps": 7})


def test_random_search_repeats_and_keeps_to_its_intervals(plan):
    space = {
        "ritr.order": {"low": 1, "high": 3},
        "ritr.learning_rate": {"low": 1e-4, "high": 1.0, "log": True},
    }
    _, (condition,) = plan(search={"method": "random", "trials": 200, "space": space})
    points = [propose(condition, number, []) for number in range(200)]
    assert points[17] == propose(condition, 17, [])
    assert {point["ritr.order"] for point in points} == {1, 2, 3}
    assert 70 < sum(1e-4 <= point["ritr.learning_rate"] < 1e-2 for point in points) < 130


def test_optuna_closes_in_on_the_best_value(plan):
    space = {"ritr.gamma": {"low": 0.0, "high": 1.0}, "ritr.fan_out": [[2], [3, 3]]}
    _, (condition,) = plan(search={"method": "optuna", "trials": 40, "space": space})
    history = []
    for number in range(40):
        point = propose(condition, number, history)
        history.append(record(number, abs(point["ritr.gamma"] - 0.9), point))
    # Uniform draws would put 3 of these 15 there.
    assert sum(each.holdout_error < 0.1 for each in history[-15:]) >= 8


def test_asha_compares_within_a_condition_and_remembers_earlier_attempts(plan, tmp_path):
    search = {"space": {"ritr.alpha": [1, 2]}, "asha": {"grace_checks": 1}}
    _, conditions = plan(conditions={"model": "ritr", "missing": [0.1, 0.9]}, search=search)
    ledger_of(tmp_path, conditions).add(0, record(0, 0.2, rungs={1: 0.3}))
    ladders = Ladders(conditions, ledger_of(tmp_path, conditions), Folder(tmp_path / "work"))
    for index in 0, 1:
        trial = SimpleNamespace(config={"condition": index, "number": 1, "folder": f"c{index}"})
        ladders.on_trial_result(None, trial, {"checks": 1, "holdout_error": 0.9})
    assert [path.parent.name for path in tmp_path.glob("work/*/stop")] == ["c0"]


def test_records_outlast_a_grown_grid_but_not_new_settings_or_failures(plan, tmp_path):
    _, conditions = plan(conditions={"model": "ritr", "seed": [1, 2]})
    ledger = ledger_of(tmp_path, conditions)
    ledger.add(0, record(0, 0.5))
    ledger.add(1, record(0, None, state="failed"))
    _, grown = plan(conditions={"model": "ritr", "seed": [0, 1, 2]})
    assert [len(each) for each in ledger_of(tmp_path, grown).records] == [0, 1, 0]
    _, changed = plan(conditions={"model": "ritr", "seed": [1]}, set={"ritr.alpha": 3})
    assert ledger_of(tmp_path, changed).records == [{}]


def test_the_best_trial_is_chosen_on_the_hold_out_alone(plan, tmp_path):
    space = {"dpgan.critic_poolings": [0, 1, "graph"]}
    grid = {"model": "dpgan", "missing": [0.1, 0.2], "incomplete": [0.1, 0.2]}
    sweep, conditions = plan(conditions=grid, search={"space": space})
    ledger = ledger_of(tmp_path, conditions)
    outcomes = [("stopped", 0.1, math.nan), ("finished", 0.6, 0.2), ("finished", 0.5, 0.9)]
    for condition, (number, (state, held, test)) in itertools.product(
        conditions, enumerate(outcomes)
    ):
        point = propose(condition, number, [])
        ledger.add(
            condition.index, record(number, held, point, state, scores={"relative_error": test})
        )
    rows = results.result_rows(conditions, ledger)
    results.write_table(Folder(tmp_path), rows)
    results.write_best_configs(Folder(tmp_path / "best"), conditions, ledger)

    table = pq.read_table(tmp_path / "results.parquet").to_pylist()
    assert [row["dpgan.critic_poolings"] for row in table if row["best"]] == ["graph"] * 4
    best = load_config(tmp_path / "best/g_dpgan_missing0.1_incomplete0.2_seed0.yaml")
    assert (best.model, best.settings("dpgan").critic_poolings) == ("dpgan", "graph")
    assert plots.write_plots(Folder(tmp_path / "plots"), sweep, rows) == [
        f"g_{name}.png" for name in ("missing", "incomplete", "heat_map", "dpgan_sensitivity")
    ]
