"""The training loop of every model, on one worker or many."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any

import torch
from torch import Tensor

from distimpute import interrupts
from distimpute.graph.dataset import Dataset
from distimpute.models.contract import Plan
from distimpute.resources import used_memory
from distimpute.storage import Folder
from distimpute.team import torch_threads
from distimpute.telemetry import Checked, Checkpointed, Diverged, Resumed, Steps, emit, stage
from distimpute.training.batches import batches
from distimpute.training.descent import Descent
from distimpute.training.learner import Learner
from distimpute.training.snapshots import Checkpoints

MEETING_STEPS = 8
WARM_UP_SHARE = 0.03
DIVERGED_ERROR_RATIO = 3


@dataclass
class Course:
    """How training has gone so far."""

    step: int = 0
    seconds: float = 0.0
    best_step: int = 0
    best_error: float = math.inf
    stale_checks: int = 0
    diverged: bool = False
    history: list[dict[str, Any]] = field(default_factory=list)


class Loop:
    """Trains a model, and leaves it with the weights that scored best.

    Args:
        score: the error of the present weights. Without it, the last weights are the best.
        seconds: the time allowed.
        folder: for checkpoints. Training resumes from the newest one there.
    """

    def __init__(
        self,
        learner: Learner,
        data: Dataset,
        plan: Plan,
        score: Callable[[], float] | None,
        seconds: float,
        folder: Folder,
    ) -> None:
        self.learner, self.model, self.team = learner, learner.model, learner.team
        self.data, self.plan, self.score, self.allowed = data, plan, score, seconds
        self.slots = plan.slots or learner.job.slots
        self.course, self.checkpoints = Course(), Checkpoints(folder, self.team)
        self.descent = Descent(self.team, learner.table, self.team.rank < self.slots)
        self.optimizers = self.model.optimizers()
        self.weights = [parameter.detach() for parameter in self.model.parameters()]
        self.average = [weight.clone() for weight in self.weights] if plan.average else []
        self.best = {key: value.clone() for key, value in self.model.state_dict().items()}
        self.rows: dict[str, Tensor] = {}
        if (table := learner.table) is not None:
            self.rows = {"squares": table.squares, "best": table.copy_of_rows()}

    def run(self) -> Course:
        self._resume()
        course, plan, job = self.course, self.plan, self.learner.job
        steps = range(course.step, plan.steps)
        began = time.monotonic() - course.seconds
        halvings = self.learner.halvings
        coming = batches(self.model, self.data, job.config.seed, steps, self.slots, halvings)
        saved, meter = course.seconds, _Meter(self)
        with (
            stage("Training", plan.steps) as advance,
            closing(coming),
            interrupts.watching(),
            torch_threads(plan.threads),
        ):
            advance(course.step)
            for own in meter.timing(coming):
                terms = self._step(own)
                advance(1)
                checking = course.step % plan.check_every == 0 or course.step == plan.steps
                if not checking and course.step % MEETING_STEPS:
                    continue
                losses = {name: float(value) for name, value in terms.items()}
                meter.report(losses, at_once=checking)
                asked = self._meet(time.monotonic() - began, losses)
                late = course.seconds >= self.allowed
                if (checking or late) and not course.diverged:
                    self._check(losses)
                if course.diverged or late or course.stale_checks >= plan.patience:
                    break
                if asked or course.seconds - saved >= job.config.training.checkpoint_seconds:
                    self._save()
                    saved = course.seconds
                if asked:
                    raise interrupts.Interrupted
        if course.diverged:
            emit(Diverged(self.learner.name, course.step))
        self.model.load_state_dict(self.best)
        if self.learner.table is not None:
            self.learner.table.rows[:] = self.rows["best"]
        return course

    def _step(self, own: Sequence[Any]) -> dict[str, Tensor]:
        course, plan = self.course, self.plan
        if plan.decay:
            done = min(max(course.step / plan.steps, course.seconds / self.allowed), 1)
            warmth = max(done, (course.step + 1) / plan.steps) / WARM_UP_SHARE
            self.descent.lr_share = min(warmth, 1) * (1 + math.cos(math.pi * done)) / 2
        terms = self.model.step(course.step, own, self.descent)
        course.step += 1
        if self.average:
            decay = min(plan.average, course.step / (course.step + 9))
            torch._foreach_lerp_(self.average, self.weights, 1 - decay)
        return terms

    def _meet(self, seconds: float, losses: dict[str, float]) -> bool:
        """Agree on the time and on divergence. Returns whether any worker was asked to stop."""
        broken = not all(map(math.isfinite, losses.values()))
        news = [seconds * self.team.leads, broken, interrupts.requested.is_set()]
        seconds, failures, requests = self.team.sum(
            torch.tensor(news, dtype=torch.float64)
        ).tolist()
        self.course.seconds, self.course.diverged = seconds, failures > 0
        return bool(requests)

    def _check(self, losses: dict[str, float]) -> None:
        course, name = self.course, self.learner.name
        with self._averaged(), self.learner.predicting():
            error = math.inf
            if all(weight.isfinite().all() for weight in self.weights):
                error = math.nan if self.score is None else self.score()
            course.stale_checks += 1
            if math.isnan(error) or error < course.best_error * (1 + self.plan.leniency):
                course.best_step, course.stale_checks = course.step, 0
                course.best_error = min(course.best_error, error)
                for key, value in self.model.state_dict().items():
                    self.best[key].copy_(value)
                if self.learner.table is not None:
                    self.rows["best"][:] = self.learner.table.rows
        limit = DIVERGED_ERROR_RATIO * max(course.best_error, 1)
        course.diverged = math.isinf(error) or error > limit
        if math.isfinite(error):
            when = {"model": name, "step": course.step, "seconds": round(course.seconds, 3)}
            course.history.append(when | {"error": error, "losses": losses})
            emit(Checked(name, course.step, error, course.best_error))

    @contextmanager
    def _averaged(self) -> Iterator[None]:
        if not self.average:
            yield
            return
        trained = [weight.clone() for weight in self.weights]
        torch._foreach_copy_(self.weights, self.average)
        yield
        torch._foreach_copy_(self.weights, trained)

    def _tensors(self) -> dict[str, Tensor]:
        tensors = {f"best.{key}": value for key, value in self.best.items()}
        tensors |= {f"average.{place}": value for place, value in enumerate(self.average)}
        for place, optimizer in enumerate(self.optimizers):
            tensors |= {f"optimizer{place}.{key}": t for key, t in optimizer.state().items()}
        return tensors

    def _save(self) -> None:
        course = self.course
        place = self.checkpoints.place(course.step)
        self.learner.save(place, asdict(course), self._tensors(), self.rows)
        self.checkpoints.prune()
        emit(Checkpointed(self.learner.name, course.step))

    def _resume(self) -> None:
        if (snapshot := self.checkpoints.latest()) is not None:
            saved = self.learner.load(snapshot, self.rows)
            for key, tensor in self._tensors().items():
                tensor.copy_(saved[key])
            self.course = Course(**snapshot.facts)
            emit(Resumed(self.learner.name, self.course.step))


class _Meter:
    """Where this worker's time goes."""

    def __init__(self, loop: Loop) -> None:
        self.loop = loop
        self._restart()

    def _restart(self) -> None:
        self.since, self.waited, self.nodes = time.perf_counter(), 0.0, 0
        self.loop.descent.all_reduce_seconds = 0.0

    def timing(self, coming: Iterator[list[Any]]) -> Iterator[list[Any]]:
        asked = time.perf_counter()
        for own in coming:
            self.waited += time.perf_counter() - asked
            self.nodes += sum(int(batch.size) for batch in own)
            yield own
            asked = time.perf_counter()

    def report(self, losses: dict[str, float], at_once: bool) -> None:
        loop, seconds = self.loop, time.perf_counter() - self.since
        if seconds < 1 and not at_once:
            return
        reduced, device = loop.descent.all_reduce_seconds, loop.team.device
        emit(
            Steps(
                model=loop.learner.name,
                rank=loop.team.rank,
                step=loop.course.step,
                steps=loop.plan.steps,
                losses=losses,
                nodes_per_second=self.nodes / seconds,
                sampling_seconds=self.waited,
                compute_seconds=seconds - self.waited - reduced,
                all_reduce_seconds=reduced,
                memory_bytes=used_memory(),
                gpu_memory_bytes=torch.cuda.memory_allocated(device)
                if device.type == "cuda"
                else 0,
            )
        )
        self._restart()
