"""A whole sweep: check its file, prepare its graphs, run its trials and write its results."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from distimpute.cluster import capacity, session
from distimpute.cluster.launcher import RayLauncher, ray_launcher
from distimpute.cluster.sweep import plots, results, sources
from distimpute.cluster.sweep.conditions import list_conditions
from distimpute.cluster.sweep.records import Ledger
from distimpute.cluster.sweep.spec import Resources, read_sweep
from distimpute.cluster.sweep.trial import Bench
from distimpute.cluster.sweep.tuner import run_trials
from distimpute.errors import UserError
from distimpute.locking import occupying
from distimpute.storage import Folder
from distimpute.telemetry import Notice, emit, stage

SWEEP_FILE = "sweep.json"


def run_sweep(
    file: str,
    output: str,
    overrides: Sequence[str] = (),
    gpu: bool | None = None,
    address: str | None = None,
    wait: float = 0,
    memory: int | None = None,
) -> dict[str, Any]:
    """Run the sweep of `file`, less the trials that `output` already has, and summarise it."""
    sweep, folder = read_sweep(file), Folder(output)
    conditions = list_conditions(sweep, file, overrides)
    folder.claim(SWEEP_FILE)
    resources = sweep.resources
    if gpu is None and resources.gpus is not None:
        gpu = resources.gpus > 0
    inputs = [path for data in sweep.data.values() for path in data.paths]
    with (
        ray_launcher(resources.workers, gpu, address, wait, inputs, [output], memory) as launcher,
        occupying(folder),
    ):
        folder.write_bytes(SWEEP_FILE, b'{"format": 1}\n')
        graphs = launcher.on_worker(partial(sources.prepare, sweep.data, folder / "stores"))
        keys = [condition.key(graphs[condition.data].fingerprint) for condition in conditions]
        counts = [condition.trials for condition in conditions]
        ledger = Ledger(folder / "trials", keys, counts)
        if done := sum(map(len, ledger.records)):
            emit(Notice(f"Resuming: {done} of {sum(counts)} trials have ended already."))
        if done < sum(counts):
            request, concurrency, per_node = _fit(launcher, resources, wait)
            stores = {name: graph.store for name, graph in graphs.items()}
            workplace = replace(launcher.workplace, jobs=per_node)
            bench = Bench(conditions, stores, folder / "work", request, workplace)
            run_trials(bench, ledger, concurrency)
        folder.remove("work")
        with stage("Writing results"):
            rows = results.result_rows(conditions, ledger)
            results.write_table(folder, rows)
            results.write_best_configs(folder / "best", conditions, ledger)
            drawn = plots.write_plots(folder / "plots", sweep, rows)
        states = Counter(row["state"] for row in rows)
        if not states["finished"]:
            raise UserError(
                f"no trial of {file} finished. The first failed with {rows[0]['error']}\n"
                f"{folder / results.RESULTS_FILE} has every trial's error."
            )
    return {
        "results": str(folder / results.RESULTS_FILE),
        "configs": str(folder / "best"),
        "plots": [str(folder / "plots" / name) for name in drawn],
        "trials": dict(states),
        "score": plots.headline_score(rows, sweep.plots.score),
        "best": [row for row in rows if row["best"]],
    }


def _fit(
    launcher: RayLauncher, resources: Resources, wait: float
) -> tuple[capacity.Request, int, int]:
    """A trial's workers, how many trials run at once, and the most that share a node."""
    gpus = (resources.gpus or 1) if launcher.request.gpus else 0
    request = capacity.Request(resources.workers, gpus, resources.cpus)
    if launcher.private:
        capacity.check_fits_here(request, session.this_machine())
        launcher.connect()
    else:
        capacity.wait_for_room(request, wait)
    nodes = capacity.cluster_nodes()
    concurrency = resources.concurrency or request.room(nodes) // request.workers
    per_node = max(request.room([node]) for node in nodes) // request.workers
    return request, max(concurrency, 1), max(min(per_node, concurrency), 1)
