"""One method on one task: train, fill and score."""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from distimpute.columns import Fill
from distimpute.evaluation.downstream import Downstream
from distimpute.evaluation.masks import Role, draw_roles
from distimpute.evaluation.scorer import Reference, Scorer
from distimpute.evaluation.tasks import Task, mask_store
from distimpute.evaluation.walks import blocks
from distimpute.graph.dataset import visible_values
from distimpute.models.registry import model_class
from distimpute.resources import used_memory
from distimpute.scratch import scratch_folder
from distimpute.storage import Folder, Location
from distimpute.store import Store
from distimpute.team import Launcher
from distimpute.telemetry import stage
from distimpute.training.config import RunConfig
from distimpute.training.run import SUMMARY_FILE, Run
from distimpute.training.tasks import fill, train

__all__ = ["Outcome", "Task", "mask_store", "run_trial", "score_fills"]

MEMORY_INTERVAL_SECONDS = 0.05


@dataclass(frozen=True)
class Outcome:
    """docs/evaluate.md defines each score.

    Attributes:
        scores: on the test cells.
        validation: on the validation cells, if the protocol has any. These are for tuning.
        columns: each column's `error` and `mean_error` on the test cells, and its `stated_error`.
    """

    scores: dict[str, float]
    validation: dict[str, float] = field(default_factory=dict)
    columns: list[dict[str, Any]] = field(default_factory=list)


def run_trial(
    task: Task,
    config: RunConfig,
    run: Location | None = None,
    intervals: float | None = None,
    classify: bool = False,
    launch: Launcher | None = None,
    gpu: bool | None = None,
) -> Outcome:
    """Train on the task, fill it and score the fill.

    Args:
        run: where to keep, or resume, the run; by default it is thrown away.
        intervals: their level, such as 0.9, to score their coverage.
        classify: also score the fill by classifying nodes or graphs with it.
    """
    with scratch_folder() as scratch:
        location = Folder(run or scratch).location

        def fills() -> Iterator[Fill]:
            if task.training == task.visible or _tied_to_nodes(config):
                yield from fill(task.visible, location, config, intervals, launch, gpu)
            else:
                train(task.training, location, config, launch, gpu)
                yield from fill(task.visible, location, None, intervals, launch, gpu)

        costs = {"seconds": 0.0, "peak_memory_bytes": 0.0}
        reused = Folder(location).exists(SUMMARY_FILE)
        outcome = score_fills(task, _metered(fills(), costs), classify)
        if reused:
            costs["seconds"] += sum(model.seconds for model in Run(location).summary.models)
        if reused or launch:  # Training did not happen in this process.
            del costs["peak_memory_bytes"]
        return _with_stated_errors(replace(outcome, scores=outcome.scores | costs), Run(location))


def score_fills(task: Task, fills: Iterable[Fill], classify: bool = False) -> Outcome:
    """Score any fill of `task.visible`. Test values and labels are read here, and nowhere else."""
    truth, visible = Store(task.truth), Store(task.visible)
    roles = draw_roles(truth, task.masking, task.seed)
    reference = Reference.of(truth, Store(task.training))
    scorers = {role: Scorer(truth, reference) for role in (Role.TEST, Role.VALIDATION)}
    downstream = Downstream(truth, visible, roles) if classify else None
    for block in fills:
        nodes = truth.node_of_row[block.start : block.start + len(block)]
        for role, scorer in scorers.items():
            for rows in blocks(truth, np.flatnonzero(roles[nodes] == role)):
                unseen = visible_values(visible, visible.validation, nodes[rows]).gaps()
                some = unseen.any(axis=1)
                scorer.add(block, rows[some], nodes[rows[some]], unseen[some])
        if downstream:
            downstream.add(block, nodes)
    test = scorers[Role.TEST]
    scores = test.scores()
    if downstream:
        with stage("Classifying"):
            scores |= downstream.scores(task.seed)
    return Outcome(scores, scorers[Role.VALIDATION].scores(), test.columns())


def _tied_to_nodes(config: RunConfig) -> bool:
    return any(model_class(name).tied_to_nodes for name in config.model_names())


def _with_stated_errors(outcome: Outcome, run: Run) -> Outcome:
    """Put what the run says of itself beside what the scorer found."""
    # Of words, a run states error rates, which are not what the scorer measures.
    stated = {c.name: c.error for c in run.summary.columns if run.summary.ndcg is None}
    columns: list[dict[str, Any]] = [
        column | {"stated_error": stated.get(column["name"])} for column in outcome.columns
    ]
    scores = dict(outcome.scores)
    if run.summary.error is not None:
        scores["stated_error"] = run.summary.error
    pairs = [(column["stated_error"], column["error"]) for column in columns]
    ratios = [said / true for said, true in pairs if said is not None and true > 0]
    if ratios:
        scores["stated_to_true"] = float(np.mean(ratios))
    return replace(outcome, scores=scores, columns=columns)


def _metered(fills: Iterator[Fill], costs: dict[str, float]) -> Iterator[Fill]:
    """Pass fills on, and count in `costs` what making them takes. Scoring them does not count."""
    while True:
        with _measuring(costs):
            block = next(fills, None)
        if block is None:
            return
        yield block


@contextmanager
def _measuring(costs: dict[str, float]) -> Iterator[None]:
    done = threading.Event()

    def sample() -> None:
        while True:
            costs["peak_memory_bytes"] = max(costs["peak_memory_bytes"], float(used_memory()))
            if done.wait(MEMORY_INTERVAL_SECONDS):
                return

    sampler, started = threading.Thread(target=sample, daemon=True), time.perf_counter()
    sampler.start()
    try:
        yield
    finally:
        costs["seconds"] += time.perf_counter() - started
        done.set()
        sampler.join()
