"""Run the trials on Ray Tune, with a search and an ASHA ladder of its own for each condition."""

import io
import json
import logging
import time
from collections import Counter, deque
from collections.abc import Callable
from contextlib import ExitStack, redirect_stdout
from types import SimpleNamespace
from typing import Any

from ray import tune
from ray.tune.schedulers import ASHAScheduler, FIFOScheduler
from ray.tune.search import Searcher

from distimpute import interrupts
from distimpute.cluster.session import environment
from distimpute.cluster.sweep import trial
from distimpute.cluster.sweep.conditions import Condition, file_key
from distimpute.cluster.sweep.records import Ledger, Record, best_of
from distimpute.cluster.sweep.search import propose
from distimpute.cluster.sweep.trial import STOP_FILE, Bench
from distimpute.scratch import scratch_folder
from distimpute.storage import Folder
from distimpute.telemetry import Notice, Trials, emit, stage

STATES = ("pending", "running", "finished", "stopped", "failed")
REPORT_SECONDS = 2.0
RETRIES_AFTER_DEATH = 2
# A trial of several workers only waits for them. Holding a CPU could keep them from ever fitting.
WAITING_TRIAL = {"memory": 1e6}


def run_trials(bench: Bench, ledger: Ledger, concurrency: int) -> None:
    """Run every trial that has no record yet, and add its record."""
    with ExitStack() as stack:
        total = sum(condition.trials for condition in bench.conditions)
        advance = stack.enter_context(stage("Trials", total))
        advance(sum(map(len, ledger.records)))
        searcher = _Searches(bench, ledger, advance)
        scratch = stack.enter_context(scratch_folder())
        stack.enter_context(
            environment(
                TUNE_DISABLE_AUTO_CALLBACK_LOGGERS="1",
                TUNE_DISABLE_SIGINT_HANDLER="1",
                TUNE_DISABLE_STRICT_METRIC_CHECKING="1",
                TUNE_GLOBAL_CHECKPOINT_S="86400",  # The ledger is our state.
            )
        )
        stack.enter_context(interrupts.watching())
        stack.enter_context(redirect_stdout(io.StringIO()))  # Tune prints at any verbosity.
        logger = logging.getLogger("ray.tune")
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL)
        bundle = bench.request.bundle if bench.request.workers == 1 else WAITING_TRIAL
        tune.Tuner(
            tune.with_resources(
                tune.with_parameters(trial.run, bench=bench), tune.PlacementGroupFactory([bundle])
            ),
            tune_config=tune.TuneConfig(
                search_alg=searcher,
                scheduler=Ladders(bench.conditions, ledger, bench.work),
                num_samples=len(searcher.pending),
                max_concurrent_trials=concurrency,
                reuse_actors=True,
                trial_dirname_creator=lambda each: each.trial_id,
            ),
            run_config=tune.RunConfig(
                name="sweep",
                storage_path=str(scratch),
                verbose=0,
                callbacks=[_Watch(searcher)],
                failure_config=tune.FailureConfig(RETRIES_AFTER_DEATH),
            ),
        ).fit()
        searcher.report()


class _Searches(Searcher):
    """Gives the conditions a trial each in turn, so that a search knows its earlier results."""

    def __init__(self, bench: Bench, ledger: Ledger, advance: Callable[[int], None]) -> None:
        super().__init__(metric="holdout_error", mode="min")
        self._bench, self._ledger, self._advance = bench, ledger, advance
        self._running: dict[str, dict[str, Any]] = {}
        self.pending = deque(
            sorted(
                (number, condition.index)
                for condition in bench.conditions
                for number in range(condition.trials)
                if number not in ledger.records[condition.index]
            )
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Tune pickles its searcher for `Tuner.restore`, which the ledger makes needless."""
        return Searcher, ()

    def suggest(self, trial_id: str) -> dict[str, Any]:
        number, index = self.pending.popleft()
        history = self._ledger.records[index].values()
        parameters = propose(self._bench.conditions[index], number, history)
        self._running[trial_id] = {
            "condition": index,
            "number": number,
            "parameters": json.dumps(parameters),
            "folder": file_key([self._ledger.keys[index], index, number, parameters]),
        }
        return self._running[trial_id]

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        config = self._running.pop(trial_id)
        if result and "record" in result:
            record = Record.model_validate_json(result["record"])
        else:
            record = Record(
                number=config["number"],
                parameters=json.loads(config["parameters"]),
                state="failed",
                error="its process died, or could not start. Was it out of memory?",
            )
        self._ledger.add(config["condition"], record)
        (self._bench.work / config["folder"]).remove()
        name = self._bench.conditions[config["condition"]].name
        score = "" if record.holdout_error is None else f"hold-out error {record.holdout_error:.4f}"
        emit(Notice(f"{name}, trial {record.number} {record.state}: {record.error or score}"))
        self._advance(1)

    def report(self) -> None:
        counts = Counter(dict.fromkeys(STATES, 0))
        counts.update(pending=len(self.pending), running=len(self._running))
        counts.update(record.state for each in self._ledger.records for record in each.values())
        bests = enumerate(best_of(each.values()) for each in self._ledger.records)
        errors = {i: b.holdout_error for i, b in bests if b and b.holdout_error is not None}
        emit(Trials(dict(counts), errors))


class Ladders(FIFOScheduler):
    """One `ASHAScheduler` for each condition, which also knows the trials of earlier attempts."""

    def __init__(self, conditions: list[Condition], ledger: Ledger, work: Folder) -> None:
        super().__init__()
        self._work = work
        self._ladders: dict[int, Any] = {}
        for condition in conditions:
            if asha := condition.search.asha:
                ladder = self._ladders[condition.index] = ASHAScheduler(
                    "checks", "holdout_error", "min", 10**9, asha.grace_checks, asha.reduction
                )
                for record in ledger.records[condition.index].values():
                    for checks, error in record.rungs.items():
                        result = {"checks": checks, "holdout_error": error}
                        self._climb(ladder, record.number, result)

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        ladder = self._ladders.get(trial.config["condition"])
        on_rung = ladder is not None and "record" not in result
        if on_rung and self._climb(ladder, trial.config["number"], result) == self.STOP:
            (self._work / trial.config["folder"]).write_bytes(STOP_FILE, b"")
        return self.CONTINUE

    @staticmethod
    def _climb(ladder: Any, number: int, result: dict[str, Any]) -> str:
        climber = SimpleNamespace(trial_id=number)
        ladder.on_trial_add(None, climber)
        return ladder.on_trial_result(None, climber, result)


class _Watch(tune.Callback):
    """Says how the trials stand, also while none ends, and notices a request to stop."""

    def __init__(self, searcher: _Searches) -> None:
        self._searcher = searcher
        self._due = 0.0

    def on_step_end(self, iteration: int, trials: Any, **info: Any) -> None:
        if interrupts.requested.is_set():
            raise interrupts.Interrupted
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + REPORT_SECONDS
            self._searcher.report()
