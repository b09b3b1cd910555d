"""The deploy files, as far as they can be checked with no server. `make check-deploy` does more."""

import json
import shlex
import shutil
import subprocess
from pathlib import Path

import jsonschema
import pytest
import ray.autoscaler
import typer
import yaml

from distimpute.cli.main import app
from tests.cluster.servers import ROOT

DEPLOY = ROOT / "deploy"


@pytest.mark.parametrize("command", ["check config prometheus.yml", "test rules alerts_test.yml"])
def test_promtool_passes(needs_prometheus, tmp_path, command):
    shutil.copytree(DEPLOY / "prometheus", tmp_path, dirs_exist_ok=True)
    (tmp_path / "ray-token").write_text("token")
    done = subprocess.run(["promtool", *command.split()], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_vm_cluster_file_meets_rays_schema():
    schema = json.loads(Path(ray.autoscaler.__file__).with_name("ray-schema.json").read_text())
    jsonschema.validate(yaml.safe_load((DEPLOY / "vm-cluster.yaml").read_text()), schema)


@pytest.mark.parametrize("name", ["job-cpu.yaml", "job-gpu.yaml"])
def test_a_ray_jobs_entrypoint_is_a_valid_command(name):
    job = yaml.safe_load((DEPLOY / "kuberay" / name).read_text())
    _, verb, *arguments = shlex.split(job["spec"]["entrypoint"])
    parsed = typer.main.get_command(app).commands[verb].make_context(verb, arguments).params
    workers = job["spec"]["rayClusterSpec"]["workerGroupSpecs"][0]
    limits = workers["template"]["spec"]["containers"][0]["resources"]["limits"]
    assert parsed["workers"] == workers["replicas"]
    assert parsed["gpu"] == ("nvidia.com/gpu" in limits)
