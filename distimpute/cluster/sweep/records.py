"""What is known of each trial that has ended. A sweep resumes from these files alone."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from distimpute.storage import Folder


class Record(BaseModel):
    number: int
    """Within its condition."""
    parameters: dict[str, Any]
    state: Literal["finished", "stopped", "failed"]
    holdout_error: float | None = None
    """Relative to the mean fill's. Nothing else has a say in the search."""
    rungs: dict[int, float] = {}
    """The hold-out error after so many checks, as ASHA saw it."""
    scores: dict[str, float | None] = {}
    """On the hidden test values."""
    trial_seconds: float | None = None
    error: str | None = None


def best_of(records: Iterable[Record]) -> Record | None:
    finished = [record for record in records if record.state == "finished"]
    return min(finished, key=_rank, default=None)


def _rank(record: Record) -> tuple[float, int]:
    return math.inf if record.holdout_error is None else record.holdout_error, record.number


class Ledger:
    """The records of each condition, by trial number, in memory and in a folder.

    Those of failed trials are not read back, so that a resumed sweep tries them again.
    """

    def __init__(self, folder: Folder, keys: Sequence[str], trials: Sequence[int]) -> None:
        self.keys = keys
        self.records: list[dict[int, Record]] = [{} for _ in keys]
        self._folder = folder
        present = set(folder.names())
        for index, count in enumerate(trials):
            for number in range(count):
                if (name := self._name(index, number)) in present:
                    try:
                        record = Record.model_validate_json(folder.read_bytes(name))
                    except ValidationError:
                        continue
                    if record.state != "failed":
                        self.records[index][number] = record

    def add(self, index: int, record: Record) -> None:
        self.records[index][record.number] = record
        name = self._name(index, record.number)
        self._folder.write_bytes(name, record.model_dump_json(indent=1).encode())

    def _name(self, index: int, number: int) -> str:
        return f"{self.keys[index]}-{number}.json"
