"""Train a run: hold out, train each model, blend, calibrate."""

import json
import math
import time
from dataclasses import asdict, replace
from functools import cached_property

import numpy as np
import safetensors.numpy
import torch
import xxhash

from distimpute.codec import Codec
from distimpute.columns import HeldOut
from distimpute.encoding import Encoding
from distimpute.errors import UserError
from distimpute.graph.dataset import Dataset, count_observed, visible_values
from distimpute.kernels import block_rows, in_parallel, spans
from distimpute.measuring import Statistics, Tally, combine
from distimpute.models.contract import Model, Plan
from distimpute.models.registry import model_class
from distimpute.resources import cores
from distimpute.storage import Folder
from distimpute.store import Store
from distimpute.team import Team
from distimpute.telemetry import Notice, emit, stage
from distimpute.training import calibration
from distimpute.training.blend import blend, blend_weights, nominal_columns
from distimpute.training.holdout import draw_hold_out
from distimpute.training.judge import Judge, estimate, judges
from distimpute.training.learner import Learner
from distimpute.training.loop import Course, Loop
from distimpute.training.run import (
    ARRAYS_FILE,
    METRICS_FILE,
    SUMMARY_FILE,
    ColumnSummary,
    ModelSummary,
    Run,
    Summary,
)
from distimpute.training.snapshots import MARKER, Snapshot

FINAL, CHECKPOINTS = "final", "checkpoints"
MOST_HALVINGS = 4
SLOTS_OF_ALL_NODES = 1 << 28
TURNS, SMALL_ENOUGH_FOR_TURNS = 3, 1e7


class Fitting:
    """The training of one run. Every worker makes one, and calls `finish`."""

    def __init__(self, store: Store, run: Run, team: Team) -> None:
        self.store, self.run, self.team, config = store, run, team, run.config
        with stage("Measuring columns"):
            self.observed = count_observed(store, team)
            held = store.validation
            if held is None:
                held = draw_hold_out(store, self.observed, config.training.hold_out, config.seed)
            self.codec = Codec(Encoding(store.columns, _statistics(store, held, team)))
        self.data = Dataset(store, self.codec, team, held, self.observed)
        self.choosing, self.calibrating = judges(store, self.data, held, config.seed)

    @cached_property
    def all_data(self) -> Dataset:
        """With the hold-out visible, as for the final fill."""
        return Dataset(self.store, self.codec, self.team, self.store.validation, self.observed)

    def finish(self) -> None:
        """Train the models that are not trained yet, and write the summary."""
        names = list(self.run.job.settings)
        learning = [name for name in names if model_class(name).step is not Model.step]
        left, snapshots = self.run.config.training.time_limit or math.inf, {}
        for name in names:
            folder = self.run.model_folder(name)
            if not self.team.follow((folder / FINAL).exists(MARKER)):
                to_come = sum(other not in snapshots for other in learning)
                self._train_within_memory(name, max(left, 1e-3) / max(to_come, 1))
            snapshots[name] = Snapshot(folder / FINAL)
            left -= snapshots[name].facts["seconds"]
        if self.team.leads:
            self._summarise(snapshots)
        self.team.barrier()

    def _train_within_memory(self, name: str, seconds: float) -> None:
        """When a device runs out of memory, go on from the last checkpoint with half the batch.

        The others may be waiting inside a step, so several workers must be started again for that.
        """
        notes = self.run.model_folder(name) / CHECKPOINTS / "halvings"
        for halvings in range(self.team.follow(len(notes.names())), MOST_HALVINGS + 1):
            if halvings:
                emit(
                    Notice(f"Out of GPU memory: {name} goes on with 1/{2**halvings} of its batch.")
                )
            try:
                return self._train(name, seconds, halvings)
            except torch.OutOfMemoryError:
                notes.write_bytes(str(halvings + 1), b"")
                if self.team.size > 1:
                    raise
        if self.team.leads:
            notes.remove()
        raise UserError(
            f"{name} runs out of GPU memory, even with 1/{2**MOST_HALVINGS} of its batch.\n"
            "Free the card, make the model smaller with --set, or pass --no-gpu."
        )

    def _train(self, name: str, seconds: float, halvings: int) -> None:
        began, folder = time.monotonic(), self.run.model_folder(name)
        job, course = self.run.job, Course()
        learner = Learner(name, job, self.codec, self.team, job.settings[name], halvings)
        model, checkpoints = learner.model, folder / CHECKPOINTS
        with stage("Preparing"):
            plan = self._adjusted(model.prepare(self.data))
        prepared = self.team.follow(time.monotonic() - began)
        estimates: dict[str, torch.Tensor] = {}

        def score() -> float:
            if plan.check_every < plan.steps:
                return self.choosing.error(estimate(model, self.data, self.choosing.held.nodes))
            estimates.update(self._estimates(model))  # The only check serves the summary too.
            return self.choosing.error(estimates["choosing"].numpy())

        if plan.steps:
            emit(Notice(f"Training {name} for at most {plan.steps:,} steps."))
            allowed = max(seconds - prepared, 0.2 * seconds) / (1 + plan.refit)
            course = Loop(learner, self.data, plan, score, allowed, checkpoints / "fit").run()
        course.seconds += prepared
        if not estimates or course.best_step < course.step:
            with stage("Scoring the hold-out"), learner.predicting():
                estimates.update(self._estimates(model))
        if plan.refit and course.best_step and len(self.choosing):
            # Its rates decay sooner than the first run's had by its best step, so it takes more.
            steps = min(3 * course.best_step // 2, course.step)
            again = replace(plan, steps=steps, check_every=steps, decay=True)
            course.seconds += self._refit(learner, again, allowed, checkpoints / "refit")
        model.conclude(self.all_data)
        if course.diverged:
            emit(Notice(f"{name} diverged. It keeps its best weights, of step {course.best_step}."))
        facts = asdict(course) | {
            "best_error": None,
            "settings": model.config.model_dump(mode="json"),
        }
        learner.save(folder / FINAL, facts, estimates, {})
        if self.team.leads:
            checkpoints.remove()

    def _refit(self, learner: Learner, plan: Plan, seconds: float, checkpoints: Folder) -> float:
        """Train on all the data, unless that diverges. Returns the time taken."""
        before = {key: value.clone() for key, value in learner.model.state_dict().items()}
        with stage("Preparing"):
            learner.model.prepare_refit(self.all_data)
        course = Loop(learner, self.all_data, plan, None, seconds, checkpoints).run()
        if course.diverged:
            learner.model.load_state_dict(before)
        return course.seconds

    def _adjusted(self, plan: Plan) -> Plan:
        training = self.run.config.training
        if not plan.steps or not self.data.observed.any():
            return Plan()
        steps = training.steps or plan.steps
        # Fewer steps than the model planned get as many checks, up to ten.
        usual = min(plan.check_every, max(steps // 10, plan.check_every * steps // plan.steps, 1))
        check_every = training.check_every or (usual if training.steps else plan.check_every)
        patience = training.patience or plan.patience
        return replace(plan, steps=steps, check_every=check_every, patience=patience)

    def _estimates(self, model: Model) -> dict[str, torch.Tensor]:
        """Of both parts of the hold-out.

        Held-out cells leave each other with less to go on than real gaps have. So where it is
        cheap, the calibrating part is estimated in turns, with only that turn's cells hidden.
        """
        choosing, held = self.choosing.held.nodes, self.calibrating.held
        size = (self.store.nodes + self.store.edges) * self.codec.width
        if self.store.validation is not None or self.codec.ranked or size > SMALL_ENOUGH_FOR_TURNS:
            nodes = np.union1d(choosing, held.nodes)
            both = estimate(model, self.data, nodes)
            first, second = (both[np.searchsorted(nodes, some)] for some in (choosing, held.nodes))
        else:
            first = estimate(model, self.data, choosing)
            second = np.empty((len(held.nodes), self.codec.width), np.float32)
            for turn in range(TURNS):
                part = held.take(np.arange(turn, len(second), TURNS))
                data = Dataset(self.store, self.codec, self.team, part, self.observed)
                second[turn::TURNS] = estimate(model, data, part.nodes)
        return {"choosing": torch.from_numpy(first), "calibrating": torch.from_numpy(second)}

    def _summarise(self, snapshots: dict[str, Snapshot]) -> None:
        encoding, names, judge = self.codec.encoding, list(snapshots), self.calibrating
        saved = [snapshot.tensors() for snapshot in snapshots.values()]
        choosing, calibrating = (
            [encoding.bounded(tensors[part].numpy()) for tensors in saved]
            for part in ("choosing", "calibrating")
        )
        mean = names.index("mean") if "mean" in names else None
        weights = blend_weights(self.choosing, choosing, mean)
        nominal = nominal_columns(self.choosing, blend(encoding, weights, choosing))
        estimates = blend(encoding, weights, calibrating)
        groups = {
            "statistics": encoding.statistics.arrays(),
            "blend": {"weights": weights, "nominal": nominal},
            "calibration": calibration.residuals(judge, estimates, nominal),
            "held_out": calibration.errors_by_node(judge, estimates),
        }
        arrays = safetensors.numpy.save(
            {
                f"{group}.{name}": np.ascontiguousarray(array)
                for group, some in groups.items()
                for name, array in some.items()
            }
        )
        ranked = encoding.ranked and len(judge) > 0
        summary = Summary(
            error=calibration.relative_error(judge, estimates, nominal),
            ndcg=_known(judge.ndcg(estimates)) if ranked else None,
            mean_ndcg=_known(judge.ndcg(encoding.prior)) if ranked else None,
            models=[
                ModelSummary(
                    name=name,
                    steps=snapshot.facts["step"],
                    error=calibration.relative_error(judge, own, nominal),
                    **{key: snapshot.facts[key] for key in ("best_step", "seconds", "diverged")},
                )
                for (name, snapshot), own in zip(snapshots.items(), calibrating, strict=True)
            ],
            columns=self._columns(judge, estimates, nominal, weights),
            checksum=xxhash.xxh3_128_hexdigest(arrays),
        )
        history = [entry for snapshot in snapshots.values() for entry in snapshot.facts["history"]]
        folder = self.run.folder
        folder.write_bytes(METRICS_FILE, "".join(f"{json.dumps(e)}\n" for e in history).encode())
        folder.write_bytes(ARRAYS_FILE, arrays)
        folder.write_bytes(SUMMARY_FILE, summary.model_dump_json(indent=1).encode())

    def _columns(
        self, judge: Judge, estimates: np.ndarray, nominal: np.ndarray, weights: np.ndarray
    ) -> list[ColumnSummary]:
        errors = calibration.column_errors(judge, estimates, nominal)
        mean_errors, held = calibration.mean_errors(judge, nominal), judge.held.mask.sum(axis=0)
        shares = weights.T[np.argsort(self.codec.encoding.order)].astype(float).round(3)
        unlisted = self.store.nodes - self.store.notes.get("rows", self.store.nodes)
        return [
            ColumnSummary(
                name=column.title,
                kind=column.kind,
                observed=self.store.nodes - self.store.gap_counts[place],
                gaps=self.store.gap_counts[place] - unlisted,
                held_out=held[place],
                error=_known(errors[place]),
                mean_error=_known(mean_errors[place]),
                weights=dict(zip(self.run.job.settings, shares[place], strict=True)),
            )
            for place, column in enumerate(self.store.columns)
        ]


def _statistics(store: Store, held: HeldOut, team: Team) -> Statistics:
    """Workers and threads divide whole blocks, so that the result does not depend on them."""
    blocks = spans(store.nodes, block_rows(4 * len(store.columns)))

    def tally(first: int, last: int) -> Tally:
        values = (visible_values(store, held, np.arange(*span)) for span in blocks[first:last])
        return Tally(store.columns, values)

    own = in_parallel(tally, team.share(len(blocks)), math.ceil(len(blocks) / team.size / cores()))
    levels = min(max(SLOTS_OF_ALL_NODES // store.nodes, 64), 2048)
    return combine([one for theirs in team.gather(own) for one in theirs], levels)


def _known(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
