"""`ray job submit`, with token authentication on, and a real Prometheus watching."""

import json
import re
import subprocess
import time
from urllib.request import urlopen

import pyarrow.parquet as pq
import pytest

from distimpute.monitoring import run_label
from distimpute.training.config import load_config
from tests.cluster.servers import BIN, ROOT, eventually
from tests.cluster.tables import assert_filled


def succeeded(job):
    assert job.returncode == 0, job.stdout
    assert "Traceback" not in job.stdout, job.stdout
    return job.stdout


def assert_every_panel_has_data(prometheus, dashboard, output, since):
    panels = json.loads((ROOT / f"deploy/grafana/dashboards/{dashboard}.json").read_text())
    run = run_label([str(output)])
    eventually(lambda: prometheus.query(f'distimpute_run_active{{run="{run}"}} == 0'), 30)
    choices = re.fullmatch(r"label_values\((.*), run\)", panels["templating"]["list"][1]["query"])
    assert run in {series["metric"]["run"] for series in prometheus.query(choices[1])}
    queries = [
        target["expr"].replace("$run", run).replace("$__rate_interval", "1m")
        for panel in panels["panels"]
        for target in panel["targets"]
        if "GPU" not in panel["title"]
    ]
    assert [query for query in queries if not prometheus.query(query, since)] == []


def test_a_job_of_two_workers_fills_its_file_and_the_runs_dashboard(
    cluster, prometheus, tables, tmp_path
):
    since, output = time.time(), tmp_path / "filled.parquet"
    options = ["--workers", 2, "--no-gpu", "--model", "dpgan", "--set", "training.steps=24"]
    log = succeeded(cluster.submit("impute", *tables, "-o", output, *options))
    assert_filled(tables[0], output)
    own_lines = log[log.index("Metrics are at") : log.index("Training: done")]
    assert not re.search(r"[\x1b\r]", own_lines)

    assert_every_panel_has_data(prometheus, "run", output, since)
    workers = prometheus.query(f'distimpute_worker_memory_bytes{{run="{run_label([output])}"}}')
    assert sorted(series["metric"]["rank"] for series in workers) == ["0", "1"]
    assert eventually(lambda: prometheus.query('up{job="ray"} == 1'), 60)
    with urlopen(f"http://127.0.0.1:{cluster.metrics_port}/metrics") as answer:
        text = answer.read()
    subprocess.run(["promtool", "check", "metrics"], input=text, check=True)
    assert tmp_path.name.encode() not in text


def test_the_quick_sweep_fills_its_folder_and_the_sweeps_dashboard(cluster, prometheus, tmp_path):
    since, output = time.time(), tmp_path / "sweep"
    arguments = ["sweep", "tune_configs/quick.yaml", "-o", output]
    succeeded(cluster.submit(*arguments, options=["--working-dir", "."]))
    rows = pq.read_table(output / "results.parquet").to_pylist()
    assert [row["state"] for row in rows] == ["finished"] * 24
    assert all(row["relative_error"] < 1 for row in rows if row["best"])
    assert len([load_config(file) for file in output.glob("best/*.yaml")]) == 16
    assert len(list(output.glob("plots/*.png"))) == 4
    assert_every_panel_has_data(prometheus, "sweep", output, since)


def test_an_output_that_would_vanish_fails_the_job_before_any_work(cluster, tables):
    job = cluster.submit("impute", *tables, "-o", "filled.csv", options=["--working-dir", "deploy"])
    assert job.returncode == 1
    assert "error: filled.csv is inside the job's temporary working directory" in job.stdout
    assert "Traceback" not in job.stdout


@pytest.mark.cluster
def test_a_stopped_job_saves_and_resumes_on_fewer_workers_and_then_predicts(
    cluster, tables, tmp_path
):
    store, run, output = tmp_path / "store", tmp_path / "run", tmp_path / "filled.parquet"
    subprocess.run([BIN / "distimpute", "ingest", *tables, "-o", store], check=True)
    train = ["train", store, "-o", run, "--no-gpu", "--model", "ritr", "--time-limit", 10]
    train += ["--set", "training.steps=100000", "--set", "training.patience=100000"]
    succeeded(cluster.submit(*train, "--workers", 2, options=["--no-wait", "--submission-id=long"]))
    label = run_label([run])

    def metric(name):
        with urlopen(f"http://127.0.0.1:{cluster.metrics_port}/metrics") as answer:
            return re.findall(rf'distimpute_{name}{{.*"{label}"}} (.*)', answer.read().decode())

    eventually(lambda: metric("training_step"))
    succeeded(cluster.job("stop", "long"))
    assert metric("run_active") == ["0.0"]
    assert "ritr resumes from step" in succeeded(cluster.submit(*train, "--workers", 1))
    succeeded(cluster.submit("predict", run, store, "-o", output, "--workers", 2))
    assert_filled(tables[0], output)


@pytest.mark.cluster
def test_evaluate_scores_as_it_does_in_one_process(cluster, tables):
    arguments = ["evaluate", *tables, "--missing", "0.3", "--model", "propagation", "--quiet"]
    alone = subprocess.check_output([BIN / "distimpute", *arguments], text=True)
    (rmse,) = re.findall(r"RMSE +(\S+)", alone)
    assert re.findall(r"RMSE +(\S+)", succeeded(cluster.submit(*arguments, "--workers", 2))) == [
        rmse
    ]
