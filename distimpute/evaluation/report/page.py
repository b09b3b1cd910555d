"""Gather what the report shows, from a sample of rows so that its cost does not grow with them."""

from base64 import b64encode
from collections.abc import Iterable, Iterator
from hashlib import sha256
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np

from distimpute.columns import Fill
from distimpute.evaluation.report import charts, neighbourhood
from distimpute.evaluation.report.columns import ColumnRow, Verdict, column_rows
from distimpute.evaluation.walks import as_matrix, fill_matrix
from distimpute.storage import Folder
from distimpute.store import Store
from distimpute.tables import describe
from distimpute.training.run import Run

REPORT_FILE = "report.html"
SAMPLE_ROWS, SAMPLE_CELLS = 20_000, 1 << 21
SHOWN_COLUMNS = 60


class Report:
    """The report of a finished run on the store that it was trained on."""

    def __init__(self, run: Run, store: Store) -> None:
        self.run, self.store = run, store
        self.listed = describe(store)["rows"]
        count = min(self.listed, SAMPLE_ROWS, max(SAMPLE_CELLS // len(store.columns), 1))
        self.rows = np.sort(np.random.default_rng(0).choice(self.listed, count, replace=False))
        self.filled = np.full((count, len(store.columns)), np.nan)

    def watch(self, fills: Iterable[Fill]) -> Iterator[Fill]:
        """Pass fills on, and keep a sample. Without one, only observed values are plotted."""
        for fill in fills:
            some = slice(*self.rows.searchsorted([fill.start, fill.start + len(fill)]))
            self.filled[some] = fill_matrix(fill, self.rows[some] - fill.start)
            yield fill

    def write(self) -> Folder:
        """Write `report.html` into the run, and return its place."""
        environment = jinja2.Environment(
            autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
        )
        environment.filters |= {"number": charts.number, "percent": charts.percent}
        source, script = (
            (files(__package__) / name).read_text(encoding="utf-8")
            for name in ("template.html", "finder.js")
        )
        # The page's policy lets this one script run, and nothing be fetched.
        script_hash = b64encode(sha256(script.encode()).digest()).decode()
        template = environment.from_string(source)
        page = template.render(self._content(), script=script, script_hash=script_hash)
        self.run.folder.write_bytes(REPORT_FILE, page.encode(errors="replace"))
        return self.run.folder / REPORT_FILE

    def _content(self) -> dict[str, Any]:
        store, summary = self.store, self.run.summary
        nodes = store.node_of_row[self.rows]
        observed = as_matrix(store.values(nodes))
        gaps = np.isnan(observed)
        filled = np.where(gaps, self.filled, np.nan)
        columns = column_rows(store.columns, summary, observed, filled)
        row_gaps = gaps[:, store.gap_counts < store.nodes]
        return {
            "store": store,
            "summary": summary,
            "config": self.run.config,
            "rows": self.listed,
            "gap_share": np.mean([column.gaps for column in summary.columns]) / self.listed,
            "sampled_rows": len(nodes),
            "complete_share": (~row_gaps.any(axis=1)).mean(),
            "empty_share": row_gaps.all(axis=1).mean(),
            "gap_map": charts.heat_map(gaps),
            "gaps_by_degree": neighbourhood.gaps_by_degree(store.degrees[nodes], gaps),
            "error_by_degree": neighbourhood.error_by_degree(store, self.run.held_out()),
            "error_by_distance": neighbourhood.error_by_distance(store, self.run.held_out()),
            "curves": charts.training_curves(self.run.metrics(), summary),
            "columns": sorted(columns, key=_urgency) if len(columns) > SHOWN_COLUMNS else columns,
            "shown_columns": SHOWN_COLUMNS,
            "hopeless": [c.facts.name for c in columns if c.verdict == Verdict.UNPREDICTABLE],
            "empty": [
                *describe(store)["empty_columns"],
                *(c.facts.name for c in columns if c.verdict == Verdict.EMPTY),
            ],
        }


def _urgency(column: ColumnRow) -> tuple[float, float]:
    """Columns with gaps first; of those the worst predicted, or the commonest words."""
    weight = column.ratio if column.verdict != Verdict.RANKED else column.ones and column.ones[0]
    return not column.facts.gaps, -(weight or 0)
