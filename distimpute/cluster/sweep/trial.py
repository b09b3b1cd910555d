"""One trial, inside a Tune actor: hide values, train, fill and score."""

import json
import math
import time
from dataclasses import dataclass
from typing import Any

import torch
from ray import tune

from distimpute.cluster.capacity import Request
from distimpute.cluster.launcher import RayLauncher
from distimpute.cluster.sweep.conditions import Condition, Parameters
from distimpute.cluster.sweep.records import Record
from distimpute.cluster.sweep.spec import Asha
from distimpute.cluster.workplace import Workplace
from distimpute.evaluation.trials import mask_store, run_trial
from distimpute.resources import cores
from distimpute.storage import Folder, redact
from distimpute.store import Store
from distimpute.telemetry import Checked, Event, listening
from distimpute.training.run import Run
from distimpute.training.tasks import train

STOP_FILE = "stop"


@dataclass(frozen=True)
class Bench:
    """What all trials have in common."""

    conditions: list[Condition]
    stores: dict[str, str]
    work: Folder
    request: Request
    workplace: Workplace


class Outrun(Exception):
    """ASHA has seen better trials."""


def run(config: dict[str, Any], bench: Bench) -> dict[str, str]:
    """The function that Tune calls. A failure is a result too, which lets the actor be reused."""
    started = time.perf_counter()
    condition, folder = bench.conditions[config["condition"]], bench.work / config["folder"]
    parameters = json.loads(config["parameters"])
    race = _Race(condition.search.asha, folder)
    record = Record(number=config["number"], parameters=parameters, state="finished")
    try:
        with bench.workplace.entered(), listening(race.watch):
            record.scores, record.holdout_error = _score(bench, condition, parameters, folder)
    except Outrun:
        record.state, record.holdout_error = "stopped", race.best_error
    except Exception as error:
        record.state, record.error = "failed", redact(f"{type(error).__name__}: {error}")
    record.rungs, record.trial_seconds = race.rungs, time.perf_counter() - started
    return {"record": record.model_dump_json()}


def _score(
    bench: Bench, condition: Condition, parameters: Parameters, folder: Folder
) -> tuple[dict[str, Any], float | None]:
    config, store = condition.config(parameters), bench.stores[condition.data]
    place = (folder / "run").location
    # Ray Train takes seconds to start, so one worker trains right here.
    several = bench.request.workers > 1
    launch = RayLauncher(bench.request, bench.workplace).launch if several else None
    gpu = None if bench.request.gpus else False
    torch.set_num_threads(cores())
    if condition.masking is None:
        train(store, place, config, launch=launch, gpu=gpu)
        scores = {}
    else:
        task = mask_store(Store(store), condition.masking, condition.seed, folder.location)
        scores = run_trial(task, config, place, launch=launch, gpu=gpu).scores
    summary = Run(place).summary
    if summary.ndcg and summary.mean_ndcg:  # Words are ranked, and their RMSE says little.
        return scores, summary.mean_ndcg / summary.ndcg
    return scores, summary.error


class _Race:
    """Reports to ASHA at its rungs, and leaves when it has asked for that through a file.

    Tune's own way is to kill the actor. A Train run inside would then leak its placement group.
    """

    def __init__(self, asha: Asha | None, folder: Folder) -> None:
        self.best_error = math.inf
        self.rungs: dict[int, float] = {}
        self._asha, self._folder = asha, folder
        self._checks = 0

    def watch(self, event: Event) -> None:
        if self._asha is None or not isinstance(event, Checked):
            return
        self._checks += 1
        self.best_error = min(self.best_error, event.best_error)
        rung = self._asha.grace_checks * self._asha.reduction ** len(self.rungs)
        if self._checks >= rung and math.isfinite(self.best_error):
            self.rungs[self._checks] = self.best_error
            tune.report({"checks": self._checks, "holdout_error": self.best_error})
        if self.rungs and self._folder.exists(STOP_FILE):
            raise Outrun
