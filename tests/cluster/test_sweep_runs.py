"""Whole sweeps, each on a private cluster of its own, as on a laptop."""

import json
import subprocess

import pyarrow.parquet as pq
import pytest
import yaml

from tests.cluster.servers import BIN, eventually, kill_tree, running

pytestmark = pytest.mark.cluster


def command(tmp_path, **sweep):
    data = {"g": {"generate": {"nodes": 600, "columns": 4, "incomplete": 0.1}}}
    (tmp_path / "sweep.yaml").write_text(yaml.safe_dump({"data": data} | sweep))
    return [BIN / "distimpute", "sweep", tmp_path / "sweep.yaml", "-o", tmp_path / "out", "--json"]


def finish(arguments):
    done = subprocess.run(arguments, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr
    return pq.read_table(json.loads(done.stdout)["results"]).to_pylist()


def test_asha_stops_a_trial_of_two_workers_and_the_next_one_starts(tmp_path):
    arguments = command(
        tmp_path,
        conditions={"model": "ritr"},
        set={"training.steps": 150, "training.check_every": 15},
        search={"space": {"ritr.learning_rate": [0.01, 1e-7, 0.011]}, "asha": {"grace_checks": 2}},
        resources={"workers": 2, "concurrency": 1},
    )
    first, hopeless, last = finish(arguments)
    assert (first["state"], hopeless["state"]) == ("finished", "stopped")
    assert last["holdout_error"] < hopeless["holdout_error"]


def test_a_killed_sweep_redoes_no_finished_trial_and_outlasts_failed_ones(tmp_path):
    space = {"hopnet.learning_rate": {"low": 1e-3, "high": 1e-2, "log": True}}
    arguments = command(
        tmp_path,
        conditions={"model": "hopnet", "incomplete": [0.2, 1e-12]},  # The second hides nothing.
        set={"training.steps": 60},
        search={"method": "optuna", "trials": 8, "space": space},
    )

    def finished():
        files = tmp_path.glob("out/trials/[!.]*.json")
        return {file: file.stat().st_mtime_ns for file in files if "finished" in file.read_text()}

    with running(arguments, tmp_path / "log") as sweep:
        eventually(lambda: len(finished()) >= 2)
        kill_tree(sweep.pid)
    before = finished()
    rows = finish(arguments)
    assert len(before) < 8
    assert before.items() <= finished().items()
    assert [row["state"] for row in rows] == ["finished"] * 8 + ["failed"] * 8
    assert "hides no observed value" in rows[-1]["error"]
