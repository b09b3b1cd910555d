"""The launcher on a real cluster. Work is defined inside the tests, so that it travels by value."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import ray
import torch

from distimpute.cluster import capacity
from distimpute.cluster.launcher import ray_launcher
from distimpute.errors import UserError
from distimpute.resources import memory_budget
from distimpute.telemetry import Notice, Restarted, emit, listening
from tests.cluster.servers import ROOT


def test_workers_hold_a_gpu_each_and_start_again_when_one_is_killed(cluster, tmp_path, capsys):
    def work(team):
        if team.rank == 1 and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        total = team.sum(torch.tensor(team.rank + 1.0)).item()
        emit(Notice(json.dumps([total, sorted(team.gather(ray.get_gpu_ids())), memory_budget()])))

    events = []
    with (
        listening(events.append),
        ray_launcher(gpu=True, address=cluster.address, memory=1000) as launcher,
    ):
        launcher.launch(work)
    said = [json.loads(e.text) for e in events if isinstance(e, Notice) and e.text[0] == "["]
    assert [(total, [len(ids) for ids in gpus], memory) for total, gpus, memory in said] == [
        (3.0, [1, 1], 500)
    ]
    assert said[0][1][0] != said[0][1][1]
    assert events.count(Restarted()) == 1
    assert capsys.readouterr().out == ""


def test_a_users_error_ends_the_job_even_though_the_other_worker_waits(cluster):
    def work(team):
        if team.rank == 1:
            raise UserError("nodes.csv has no column 'age'.")
        team.barrier()

    events = []
    with listening(events.append), ray_launcher(2, False, cluster.address) as launcher:
        with pytest.raises(UserError, match=r"^nodes\.csv has no column 'age'\.$"):
            launcher.launch(work)
        # This needs a CPU, which the workers must have given back, and which the head lacks.
        node = launcher.on_worker(lambda: ray.get_runtime_context().get_node_id())
        assert node != ray.get_runtime_context().get_node_id()
    assert Restarted() not in events


def test_workers_that_do_not_fit_are_refused_with_what_is_missing(cluster, monkeypatch):
    monkeypatch.setattr(capacity, "REACTION_SECONDS", 0)
    monkeypatch.setattr(capacity, "PLACEMENT_SECONDS", 0.5)
    with (
        pytest.raises(UserError, match=r"3 workers of 1 CPU and 1 GPU: .* of 2 GPUs.*\n.*--wait"),
        ray_launcher(3, True, cluster.address),
    ):
        pass


def test_a_private_cluster_stays_on_loopback_and_leaves_nothing(tmp_path):
    home = Path.home()
    before = set(home.iterdir())
    env = {k: v for k, v in os.environ.items() if not k.startswith(("RAY_", "GLOO_"))}
    done = subprocess.run(
        [sys.executable, ROOT / "tests/cluster/guest.py"],
        env=env,
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert (done.returncode, done.stderr) == (0, "")
    seen = json.loads(done.stdout)
    assert set(seen["listening"]) <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert seen["listening"]
    assert not [command for command in seen["commands"] if "UsageStatsHead" in command]
    assert seen["home"] == str(home)
    assert not Path(seen["ray_folder"]).exists()
    assert set(home.iterdir()) == before
    assert not list(tmp_path.iterdir())
