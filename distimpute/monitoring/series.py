"""The metrics of one run, and how each event changes them."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from distimpute import telemetry

MAX_SERIES_PER_METRIC = 256
MAX_LABEL_CHARACTERS = 64


@dataclass(frozen=True)
class Ended:
    succeeded: bool


Update = telemetry.Event | Ended


class Metric(NamedTuple):
    """Each also has the label `run`. A name that ends in `_total` is a counter's."""

    help: str
    labels: tuple[str, ...] = ()


METRICS = {
    "run_active": Metric("1 until the job ends."),
    "run_failed": Metric("1 if the job ended with an error or was stopped."),
    "run_last_event_timestamp_seconds": Metric("When the job last reported anything."),
    "stage_active": Metric("1 while the stage runs.", ("stage",)),
    "stage_progress_ratio": Metric("The share of the stage that is done.", ("stage",)),
    "stage_duration_seconds": Metric("Time in the stage so far.", ("stage",)),
    "training_step": Metric("Steps taken.", ("model",)),
    "training_planned_steps": Metric("Steps to take, unless training stops early.", ("model",)),
    "training_last_step_timestamp_seconds": Metric("When steps were last reported."),
    "loss": Metric("Each term of the loss, on the first worker.", ("model", "term")),
    "holdout_error_ratio": Metric("The latest hold-out error over the mean fill's.", ("model",)),
    "holdout_best_error_ratio": Metric("The lowest hold-out error ratio so far.", ("model",)),
    "critic_gap": Metric("The discriminator's score of real less generated values.", ("model",)),
    "path_mix_ratio": Metric("Alpha, which mixes the generator's two paths.", ("model",)),
    "worker_nodes_per_second": Metric("Nodes that the worker trains on.", ("rank",)),
    "worker_phase_seconds_total": Metric("Time in each phase of a step.", ("rank", "phase")),
    "worker_memory_bytes": Metric("Resident memory, mapped files aside.", ("rank",)),
    "worker_gpu_memory_bytes": Metric("Memory on the worker's GPU.", ("rank",)),
    "checkpoint_timestamp_seconds": Metric("When training last began, resumed or was saved."),
    "checkpoints_total": Metric("Checkpoints written."),
    "restarts_total": Metric("Times that the workers were started again after a failure."),
    "resumes_total": Metric("Times that training went on from a checkpoint."),
    "divergences_total": Metric("Times that a model diverged."),
    "sweep_trials": Metric("Trials in each state.", ("state",)),
    "sweep_best_error_ratio": Metric("A condition's lowest hold-out error.", ("condition",)),
}
_OWN_METRIC = {"critic_gap": "critic_gap", "alpha": "path_mix_ratio"}


class RunSeries:
    """The present value of every series of one run, by metric and label values."""

    def __init__(self) -> None:
        self.values: dict[str, dict[tuple[str, ...], float]] = defaultdict(dict)
        self._training: str | None = None
        # A counter has to be there at 0 for Prometheus to see its first increase.
        for name, metric in METRICS.items():
            if name.endswith("_total") and not metric.labels:
                self._set(name, 0)

    @property
    def active(self) -> bool:
        return bool(self.values["run_active"][()])

    @property
    def updated(self) -> float:
        return self.values["run_last_event_timestamp_seconds"][()]

    def record(self, update: Update, now: float) -> None:
        self._set("run_last_event_timestamp_seconds", now)
        self._set("run_active", not isinstance(update, Ended))
        self._set("run_failed", isinstance(update, Ended) and not update.succeeded)
        match update:
            case telemetry.Progress(stage, done, total, seconds, finished):
                self._set("stage_active", not finished, stage)
                self._set("stage_duration_seconds", seconds, stage)
                share = 1 if finished else min(done / total, 1) if total else 0
                self._set("stage_progress_ratio", share, stage)
            case telemetry.Steps():
                self._record_steps(update, now)
            case telemetry.Checked(model, _, error, best_error):
                self._set("holdout_error_ratio", error, model)
                self._set("holdout_best_error_ratio", best_error, model)
            case telemetry.Checkpointed():
                self._add("checkpoints_total", 1)
                self._set("checkpoint_timestamp_seconds", now)
            case telemetry.Resumed():
                self._add("resumes_total", 1)
                self._set("checkpoint_timestamp_seconds", now)
                self._forget_workers()
            case telemetry.Restarted():
                self._add("restarts_total", 1)
                self._forget_workers()
            case telemetry.Diverged():
                self._add("divergences_total", 1)
            case telemetry.Trials(counts, best_errors):
                for state, count in counts.items():
                    self._set("sweep_trials", count, state)
                for condition, error in best_errors.items():
                    self._set("sweep_best_error_ratio", error, condition)
            case Ended():
                self.values["stage_active"] = dict.fromkeys(self.values["stage_active"], 0)

    def _record_steps(self, steps: telemetry.Steps, now: float) -> None:
        self._set("worker_nodes_per_second", steps.nodes_per_second, steps.rank)
        self._set("worker_memory_bytes", steps.memory_bytes, steps.rank)
        if steps.gpu_memory_bytes:
            self._set("worker_gpu_memory_bytes", steps.gpu_memory_bytes, steps.rank)
        self._add("worker_phase_seconds_total", steps.sampling_seconds, steps.rank, "sampling")
        self._add("worker_phase_seconds_total", steps.compute_seconds, steps.rank, "compute")
        self._add("worker_phase_seconds_total", steps.all_reduce_seconds, steps.rank, "all_reduce")
        if steps.rank != 0:
            return
        if steps.model != self._training:
            self._training = steps.model
            self._set("checkpoint_timestamp_seconds", now)
        self._set("training_last_step_timestamp_seconds", now)
        self._set("training_step", steps.step, steps.model)
        self._set("training_planned_steps", steps.steps, steps.model)
        for term, value in steps.losses.items():
            if term in _OWN_METRIC:
                self._set(_OWN_METRIC[term], value, steps.model)
            else:
                self._set("loss", value, steps.model, term)

    def _forget_workers(self) -> None:
        """The new workers may be fewer."""
        for name in [name for name in self.values if name.startswith("worker_")]:
            del self.values[name]

    def _set(self, name: str, value: float, *labels: object) -> None:
        series, key = self.values[name], _key(labels)
        if key in series or len(series) < MAX_SERIES_PER_METRIC:
            series[key] = float(value)

    def _add(self, name: str, amount: float, *labels: object) -> None:
        self._set(name, self.values[name].get(_key(labels), 0) + amount, *labels)


def _key(labels: tuple[object, ...]) -> tuple[str, ...]:
    return tuple(str(label)[:MAX_LABEL_CHARACTERS] for label in labels)
