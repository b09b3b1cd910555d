"""Numbers as text and as SVG geometry. The template does all the markup."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from distimpute.training.run import Summary

MAP_ROWS, MAP_COLUMNS = 24, 64
CURVE_POINTS = 200


class Bar(NamedTuple):
    label: str
    value: float
    nodes: int


class Overlay(NamedTuple):
    """Two histograms as paths in a box of `bins` by 100."""

    bins: int
    observed: str
    filled: str
    caption: str


class Curve(NamedTuple):
    """A line in a box of 100 by 100. `kept` is where the weights that were kept lie on it."""

    title: str
    points: str
    low: float
    high: float
    steps: int
    kept: float


def number(value: float | None) -> str:
    if value is None or not math.isfinite(value):
        return "–"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.3g}"


def percent(share: float) -> str:
    return "–" if math.isnan(share) else f"{100 * share:.3g}%"


def heat_map(gaps: np.ndarray) -> list[list[float]]:
    """The share of gaps in a grid of blocks of consecutive rows and columns."""
    shares = gaps.astype(np.float32)
    for axis, most in enumerate((MAP_ROWS, MAP_COLUMNS)):
        parts = np.array_split(shares, min(most, shares.shape[axis]), axis)
        shares = np.stack([part.mean(axis) for part in parts], axis)
    return shares.astype(float).round(2).tolist()


def overlay(observed: np.ndarray, filled: np.ndarray, caption: str) -> Overlay:
    shares = np.array([counts / max(counts.sum(), 1) for counts in (observed, filled)])
    levels = (100 - 96 * shares / shares.max()).astype(int).tolist()
    paths = ["M0 100" + "".join(f"V{level}h1" for level in row) + "V100" for row in levels]
    return Overlay(len(observed), paths[0], paths[1] if filled.any() else "", caption)


def training_curves(metrics: Sequence[dict[str, Any]], summary: Summary) -> list[Curve]:
    """For each model that learned, its error on the hold-out and each term that it logged."""
    return [
        curve
        for model in summary.models
        for curve in _curves([m for m in metrics if m["model"] == model.name], model.best_step)
    ]


def _curves(checks: list[dict[str, Any]], best_step: int) -> Iterator[Curve]:
    checks = checks[::-1][:: len(checks) // CURVE_POINTS + 1][::-1]
    terms = [{"hold-out error": check["error"], **check["losses"]} for check in checks]
    for name in dict.fromkeys(name for some in terms for name in some):
        pairs = [(c["step"], t.get(name)) for c, t in zip(checks, terms, strict=True)]
        line = np.array(pairs, float)
        steps, values = line[np.isfinite(line[:, 1])].T
        if len(steps) > 1:
            last, low, high = checks[-1]["step"], values.min(), values.max()
            heights = 97 - 94 * (values - low) / (high - low or 1)
            across = 100 * steps / last
            points = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(across, heights, strict=True))
            title = f"{checks[0]['model']}: {name}"
            yield Curve(title, points, low, high, last, round(100 * best_step / last, 1))
