"""A run's directory, as far as it can be read without torch."""

import json
from functools import cached_property
from typing import Any

import numpy as np
import safetensors.numpy
import xxhash
from pydantic import BaseModel, ValidationError

from distimpute.columns import Column, Kind
from distimpute.errors import UserError
from distimpute.storage import Folder, Location
from distimpute.training.config import RunConfig

FORMAT_VERSION = 1
RUN_FILE = "run.json"
SUMMARY_FILE = "summary.json"
METRICS_FILE = "metrics.jsonl"
ARRAYS_FILE = "columns.safetensors"


class Job(BaseModel):
    """`run.json`: what is being trained. It is written first.

    Attributes:
        fingerprint: of the store's content and the config.
        settings: of each model to train, with every default filled in.
        memory: the budget in bytes on starting, which set the width of any per-node table.
    """

    format_version: int = FORMAT_VERSION
    fingerprint: str
    graph_fingerprint: str
    config: RunConfig
    settings: dict[str, dict[str, Any]]
    slots: int
    memory: int
    nodes: int
    edges: int
    largest_graph: int | None
    columns: tuple[Column, ...]
    notes: dict[str, Any]


class ModelSummary(BaseModel):
    """`error` is on the part of the hold-out that chose nothing, relative to the mean's."""

    name: str
    steps: int
    best_step: int
    seconds: float
    error: float | None
    diverged: bool


class ColumnSummary(BaseModel):
    """Errors are RMSE in the column's units, or error rates. `weights` are the blend's."""

    name: str
    kind: Kind
    observed: int
    gaps: int
    held_out: int
    error: float | None
    mean_error: float | None
    weights: dict[str, float]


class Summary(BaseModel):
    """`summary.json`: how well the run did. It is written last.

    Attributes:
        error: each column's held-out error over that of its mean or mode, averaged. For a bag of
            words it is the ratio of their RMSEs over all cells, and `ndcg` says more.
        ndcg, mean_ndcg: NDCG@50 in percent over the held-out cells of a bag of words.
        checksum: of `columns.safetensors`.
    """

    error: float | None
    ndcg: float | None = None
    mean_ndcg: float | None = None
    models: list[ModelSummary]
    columns: list[ColumnSummary]
    checksum: str


class Run:
    """A finished or unfinished run."""

    def __init__(self, location: Location | Folder) -> None:
        self.folder = Folder(location)
        if not self.folder.exists(RUN_FILE):
            raise UserError(
                f"{self.folder} is not a run: it has no {RUN_FILE}.\n"
                "Make one with `distimpute train STORE -o RUN`."
            )
        self.job: Job = self._read(RUN_FILE, Job)
        self.location, self.config = self.folder.location, self.job.config
        self.columns, self.notes = self.job.columns, self.job.notes

    @property
    def finished(self) -> bool:
        return self.folder.exists(SUMMARY_FILE)

    @cached_property
    def summary(self) -> Summary:
        if not self.finished:
            raise UserError(
                f"{self.folder} has not finished training.\nRun the same command again to resume."
            )
        return self._read(SUMMARY_FILE, Summary)

    def metrics(self) -> list[dict[str, Any]]:
        """One entry per check: model, step, seconds, the hold-out's error, and the loss terms."""
        if not self.folder.exists(METRICS_FILE):
            return []
        return [json.loads(line) for line in self.folder.read_bytes(METRICS_FILE).splitlines()]

    def arrays(self, group: str) -> dict[str, np.ndarray]:
        """One group of `columns.safetensors`: statistics, blend, calibration or held_out."""
        named = ((name.partition("."), array) for name, array in self._arrays.items())
        return {name: array for (prefix, _, name), array in named if prefix == group}

    def held_out(self) -> dict[str, np.ndarray]:
        """By held-out node: `nodes`, its `cells`, and the sums of their squared `errors` and of
        the `mean_errors`, each as a share of the mean's error in its column."""
        return self.arrays("held_out")

    def model_folder(self, name: str) -> Folder:
        position = list(self.job.settings).index(name)
        return self.folder / "models" / f"{position}-{name.rpartition(':')[2].lower()}"

    @cached_property
    def _arrays(self) -> dict[str, np.ndarray]:
        expected = self.summary.checksum
        data = self.folder.read_bytes(ARRAYS_FILE)
        if xxhash.xxh3_128_hexdigest(data) != expected:
            raise damaged(self.folder / ARRAYS_FILE)
        return safetensors.numpy.load(data)

    def _read(self, name: str, form: Any) -> Any:
        try:
            facts = json.loads(self.folder.read_bytes(name))
            if (version := facts.get("format_version", FORMAT_VERSION)) > FORMAT_VERSION:
                raise UserError(
                    f"{self.folder} has format {version}, and this release reads up to "
                    f"{FORMAT_VERSION}.\nUpgrade distimpute."
                )
            return form.model_validate(facts)
        except (ValueError, ValidationError, AttributeError, TypeError):
            raise damaged(self.folder / name) from None


class Damaged(UserError):
    """A file of a run is not as it was written."""


def damaged(file: Folder) -> Damaged:
    return Damaged(f"{file} is damaged.\nRestore it from a copy, or train into a new folder.")
