"""Several methods over several seeds, on the same hidden cells."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

import numpy as np

from distimpute.errors import UserError
from distimpute.evaluation.exchange import export_task, read_fills
from distimpute.evaluation.masks import Masking
from distimpute.evaluation.tasks import mask_store
from distimpute.evaluation.trials import Outcome, run_trial, score_fills
from distimpute.scratch import scratch_folder
from distimpute.storage import Folder, Location, redact
from distimpute.store import Store
from distimpute.store.manifest import digest
from distimpute.team import Launcher
from distimpute.telemetry import Notice, emit
from distimpute.training.config import RunConfig

SEED_FIELD = "{seed}"


@dataclass(frozen=True)
class Comparison:
    """Each method's outcomes, in the order of `seeds`."""

    masking: Masking
    seeds: tuple[int, ...]
    outcomes: dict[str, list[Outcome]] = field(default_factory=dict)

    def values(self, method: str, score: str, validation: bool = False) -> list[float]:
        """A score for each seed that has it."""
        tables = [o.validation if validation else o.scores for o in self.outcomes[method]]
        return [table[score] for table in tables if score in table]

    def mean(self, method: str, score: str, validation: bool = False) -> float:
        return _summary(self.values(method, score, validation))["mean"]

    def spread(self, method: str, score: str, validation: bool = False) -> float:
        """The sample standard deviation over the seeds; 0 for one seed."""
        return _summary(self.values(method, score, validation))["spread"]

    def as_dict(self) -> dict[str, Any]:
        methods = {}
        for method, outcomes in self.outcomes.items():
            tests = dict.fromkeys(name for o in outcomes for name in o.scores)
            validations = dict.fromkeys(name for o in outcomes for name in o.validation)
            methods[method] = {
                "scores": {name: _summary(self.values(method, name)) for name in tests},
                "validation": {n: _summary(self.values(method, n, True)) for n in validations},
                "columns": [outcome.columns for outcome in outcomes],
            }
        return asdict(self.masking) | {"seeds": list(self.seeds), "methods": methods}


def compare(
    store: Store,
    configs: Mapping[str, RunConfig],
    masking: Masking,
    seeds: Sequence[int] = (0,),
    work: Location | None = None,
    intervals: float | None = None,
    classify: bool = False,
    filled: Sequence[str] = (),
    launch: Launcher | None = None,
    gpu: bool | None = None,
) -> Comparison:
    """Score each config under each seed, which draws the mask and replaces the config's own.

    Args:
        work: where to keep masked stores and runs, so that a second call trains nothing again.
        filled: files that other programs made from `export`'s, with `{seed}` for the seed.
    """
    files = {file: _per_seed(file, seeds, "--filled") for file in filled}
    comparison = Comparison(masking, tuple(seeds))
    for index, seed in enumerate(seeds):
        with scratch_folder() as scratch:
            folder = Folder(work or scratch)
            task = mask_store(store, masking, seed, folder.location)
            trials = {
                redact(file): partial(score_fills, task, read_fills(task, places[index]), classify)
                for file, places in files.items()
            }
            for name, config in configs.items():
                seeded = config.model_copy(update={"seed": seed})
                key = digest([Store(task.visible).fingerprint, masking.protocol, seeded.as_dict()])
                run = (folder / f"run-{key[:16]}").location
                trials[name] = partial(
                    run_trial, task, seeded, run, intervals, classify, launch, gpu
                )
            for name, trial in trials.items():
                emit(Notice(f"Scoring {name} with seed {seed}."))
                comparison.outcomes.setdefault(name, []).append(trial())
    return comparison


def export(store: Store, masking: Masking, seeds: Sequence[int], location: str) -> list[str]:
    """Write the files with gaps for each seed, to `location` with `{seed}` replaced."""
    places = _per_seed(location, seeds, "--export")
    for seed, place in zip(seeds, places, strict=True):
        with scratch_folder() as scratch:
            export_task(mask_store(store, masking, seed, scratch), place)
    return places


def _per_seed(location: str, seeds: Sequence[int], option: str) -> list[str]:
    if len(seeds) > 1 and SEED_FIELD not in location:
        raise UserError(
            f"{option} {redact(location)} is one place, and each of the {len(seeds)} seeds hides "
            f"other values.\nPut {SEED_FIELD} in the path, or use one seed."
        )
    return [location.replace(SEED_FIELD, str(seed)) for seed in seeds]


def _summary(values: list[float]) -> dict[str, Any]:
    mean = float(np.mean(values)) if values else math.nan
    spread = float(np.std(values, ddof=1)) if len(values) > 1 else 0.0
    return {"mean": mean, "spread": spread, "values": values}
