"""A sweep's table of trials, and the best config of each condition."""

import json
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from distimpute.cluster.sweep.conditions import Condition
from distimpute.cluster.sweep.records import Ledger, best_of
from distimpute.storage import Folder

RESULTS_FILE = "results.parquet"

Row = dict[str, Any]


def result_rows(conditions: Sequence[Condition], ledger: Ledger) -> list[Row]:
    rows = []
    for condition, records in zip(conditions, ledger.records, strict=True):
        best = best_of(records.values())
        facts = ("data", "model", "missing", "incomplete", "seed")
        shared = {"condition": condition.index} | {name: getattr(condition, name) for name in facts}
        for number, record in sorted(records.items()):
            own = record.model_dump(include={"state", "holdout_error", "trial_seconds", "error"})
            trial = {"trial": number, "best": record is best}
            rows.append(shared | trial | own | record.parameters | record.scores)
    return rows


def write_table(folder: Folder, rows: Sequence[Row]) -> None:
    names = dict.fromkeys(name for row in rows for name in row)
    table = pa.table({name: _column([row.get(name) for row in rows]) for name in names})
    with folder.writing(RESULTS_FILE) as path:
        pq.write_table(table, path)


def write_best_configs(folder: Folder, conditions: Sequence[Condition], ledger: Ledger) -> None:
    folder.remove()
    for condition, records in zip(conditions, ledger.records, strict=True):
        if best := best_of(records.values()):
            settings = yaml.safe_dump(condition.config(best.parameters).as_dict(), sort_keys=False)
            heading = f"# Trial {best.number}, with a hold-out error of {best.holdout_error}.\n"
            folder.write_bytes(f"{condition.name}.yaml", (heading + settings).encode())


def _column(values: list[Any]) -> pa.Array:
    """A parameter whose values differ in type, such as 2 and "graph", becomes text."""
    try:
        return pa.array(values)
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        return pa.array([v if v is None or isinstance(v, str) else json.dumps(v) for v in values])
