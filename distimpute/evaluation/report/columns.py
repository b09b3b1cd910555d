"""The report's row for each column: how well it is predicted, and what it was filled with."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from distimpute.columns import Column, Kind
from distimpute.evaluation.report.charts import Overlay, number, overlay
from distimpute.training.run import ColumnSummary, Summary

UNPREDICTABLE_RATIO = 0.97
WEAK_RATIO = 0.85
FEWEST_HELD_OUT = 10
BINS = 24
SHOWN_CATEGORIES = 12


class Verdict(StrEnum):
    EMPTY = "no observed value, so left as it is"
    UNTESTED = "too few values to tell"
    RANKED = "judged by ranking"
    CONSTANT = "held-out values are all alike"
    UNPREDICTABLE = "cannot be predicted"
    WEAK = "predicted weakly"
    PREDICTED = "predicted"


@dataclass(frozen=True)
class ColumnRow:
    """`ones` are a 0/1 column's share of ones, observed and filled. Others have an `overlay`."""

    facts: ColumnSummary
    ratio: float | None
    verdict: Verdict
    ones: tuple[float, float] | None
    overlay: Overlay | None


def column_rows(
    columns: Sequence[Column], summary: Summary, observed: np.ndarray, filled: np.ndarray
) -> list[ColumnRow]:
    """`observed` and `filled` are the same sample of rows, each with NaN where the other is set."""
    rows = []
    for column, facts, *cells in zip(columns, summary.columns, observed.T, filled.T, strict=True):
        seen, made = (some[np.isfinite(some)] for some in cells)
        ratio = None
        if facts.error is not None and facts.mean_error:
            ratio = facts.error / facts.mean_error
        ones, chart = None, None
        if len(seen) and column.kind == Kind.BINARY:
            ones = seen.sum() / len(seen), made.sum() / len(made) if len(made) else np.nan
        elif len(seen):
            chart = _categories(column, seen, made) if column.categories else _numbers(seen, made)
        ranked = summary.ndcg is not None and column.kind == Kind.BINARY
        rows.append(ColumnRow(facts, ratio, _verdict(facts, ratio, ranked), ones, chart))
    return rows


def _verdict(facts: ColumnSummary, ratio: float | None, ranked: bool) -> Verdict:
    if not facts.observed:
        return Verdict.EMPTY
    if ranked:
        return Verdict.RANKED
    if facts.held_out < FEWEST_HELD_OUT:
        return Verdict.UNTESTED
    if ratio is None:
        return Verdict.CONSTANT
    if ratio >= UNPREDICTABLE_RATIO:
        return Verdict.UNPREDICTABLE
    return Verdict.WEAK if ratio >= WEAK_RATIO else Verdict.PREDICTED


def _numbers(observed: np.ndarray, filled: np.ndarray) -> Overlay:
    """The outer half percent on each side counts into the end bins."""
    ordered = np.sort(observed)
    low, high = ordered[len(ordered) // 200], ordered[-1 - len(ordered) // 200]
    half_span = high / 2 - low / 2 or 1  # In halves, so that no difference overflows.
    bins = BINS
    if half_span < BINS and (ordered % 1 == 0).all():
        bins = int(2 * half_span) + 1
    places = [(some.clip(low, high) / 2 - low / 2) / half_span for some in (observed, filled)]
    counts = [np.bincount((p * bins).astype(int).clip(max=bins - 1), None, bins) for p in places]
    return overlay(counts[0], counts[1], f"{number(low)} to {number(high)}")


def _categories(column: Column, observed: np.ndarray, filled: np.ndarray) -> Overlay:
    size = len(column.categories)
    seen, made = (np.bincount(some.astype(int), minlength=size) for some in (observed, filled))
    top = np.argsort(-seen, kind="stable")[:SHOWN_CATEGORIES]
    names = [column.categories[code][:40] for code in top]
    counts = [tally[top] for tally in (seen, made)]
    if size > SHOWN_CATEGORIES:
        names.append("others")
        counts = [np.r_[tally[top], tally.sum() - tally[top].sum()] for tally in (seen, made)]
    return overlay(counts[0], counts[1], ", ".join(names))
