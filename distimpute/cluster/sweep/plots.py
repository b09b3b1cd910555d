"""A sweep's plots: scores against each ratio, against both, and against each hyperparameter."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from distimpute.cluster.sweep.results import Row
from distimpute.cluster.sweep.spec import Interval, Sweep
from distimpute.storage import Folder
from distimpute.telemetry import Notice, emit

RATIOS = {"missing": "incomplete", "incomplete": "missing"}
USUAL_SCORES = ("ndcg@50", "relative_error", "holdout_error")
PANELS_PER_ROW = 3


def headline_score(rows: Sequence[Row], asked: str | None) -> str:
    """The score that was asked for, or else the usual one for this kind of data."""
    present = {name for row in rows for name, value in row.items() if isinstance(value, float)}
    if asked and asked not in present:
        emit(Notice(f"plots.score: no trial has {asked}. results.parquet shows those they have."))
    return next((name for name in (asked, *USUAL_SCORES) if name in present), "holdout_error")


def write_plots(folder: Folder, sweep: Sweep, rows: Sequence[Row]) -> list[str]:
    """Draw each plot that the grid has the points for, and return the files' names."""
    folder.remove()
    names = []
    for data, own in _grouped(rows, "data").items():
        for title, figure in _figures(sweep, own, headline_score(own, sweep.plots.score)):
            names.append(re.sub(r"[^\w-]", "-", f"{data}_{title}") + ".png")
            with folder.writing(names[-1]) as path:
                figure.savefig(path, dpi=110)
    return names


def _figures(sweep: Sweep, rows: list[Row], score: str) -> Iterator[tuple[str, Figure]]:
    scored = [row for row in rows if row["state"] == "finished" and row.get(score) is not None]
    best = [row for row in scored if row["best"]]
    varied = [ratio for ratio in RATIOS if len(_grouped(best, ratio)) > 1]
    for ratio in varied:
        yield ratio, _against_ratio(best, ratio, score, sweep.plots.published)
    if len(varied) == 2:
        yield "heat_map", _heat_map(best, score)
    for model, own in _grouped(scored, "model").items():
        if space := {key: each for key, each in sweep.search.space.items() if key in own[0]}:
            yield f"{model}_sensitivity", _sensitivity(own, space, score)


def _against_ratio(
    rows: list[Row], ratio: str, score: str, published: dict[str, dict[float, float]]
) -> Figure:
    """A line through the mean over seeds, in a band from their lowest to their highest."""
    panels = _grouped(rows, RATIOS[ratio])
    figure, axes = _panels(len(panels))
    for axis, (other, panel) in zip(axes, panels.items(), strict=True):
        for model, line in _grouped(panel, "model").items():
            seeds = {x: [row[score] for row in at] for x, at in _grouped(line, ratio).items()}
            low, mean, high = ([f(at) for at in seeds.values()] for f in (min, np.mean, max))
            (drawn,) = axis.plot(list(seeds), mean, "o-", label=model)
            axis.fill_between(list(seeds), low, high, color=drawn.get_color(), alpha=0.2, lw=0)
        for name, points in published.items():
            axis.plot(*zip(*sorted(points.items()), strict=True), "x--", c="gray", label=name)
        title = f"{rows[0]['data']}, {RATIOS[ratio]} {other:g}"
        axis.set(title=title, xlabel=f"{ratio} ratio", ylabel=score)
        axis.grid(alpha=0.3)
    axes[0].legend()
    return figure


def _heat_map(rows: list[Row], score: str) -> Figure:
    down, across = list(_grouped(rows, "missing")), list(_grouped(rows, "incomplete"))
    panels, values = _grouped(rows, "model"), [row[score] for row in rows]
    figure, axes = _panels(len(panels))
    for axis, (model, panel) in zip(axes, panels.items(), strict=True):
        cells = np.full((len(down), len(across)), np.nan)
        for missing, line in _grouped(panel, "missing").items():
            for incomplete, seeds in _grouped(line, "incomplete").items():
                y, x = down.index(missing), across.index(incomplete)
                cells[y, x] = np.mean([row[score] for row in seeds])
                axis.text(x, y, f"{cells[y, x]:.3g}", ha="center", va="center", fontsize=7)
        shared: dict[str, Any] = {"vmin": min(values), "vmax": max(values), "cmap": "summer"}
        image = axis.imshow(cells, origin="lower", aspect="auto", **shared)
        axis.set_xticks(range(len(across)), [f"{ratio:g}" for ratio in across])
        axis.set_yticks(range(len(down)), [f"{ratio:g}" for ratio in down])
        axis.set(title=model, xlabel="incomplete ratio", ylabel="missing ratio")
    figure.colorbar(image, ax=axes, label=score)
    return figure


def _sensitivity(rows: list[Row], space: dict[str, Any], score: str) -> Figure:
    """A dot for each finished trial, a colour for each pair of ratios, lines through the means."""
    scores = dict.fromkeys(["holdout_error", score])
    figure, axes = _panels(len(space) * len(scores), min(len(space), 2 * PANELS_PER_ROW))
    rows = [row | {"ratios": (row["missing"], row["incomplete"])} for row in rows]
    pairs = ((name, key) for name in scores for key in space)
    for axis, (name, key) in zip(axes, pairs, strict=True):
        domain = space[key]
        for ratios, own in _grouped([r for r in rows if r[name] is not None], "ratios").items():
            xs = np.array(
                [r[key] if isinstance(domain, Interval) else domain.index(r[key]) for r in own]
            )
            ys = np.array([row[name] for row in own])
            label = "missing {:g}, incomplete {:g}".format(*ratios)
            (dots,) = axis.plot(xs, ys, "o", alpha=0.5, label=label)
            if isinstance(domain, list):
                means = [ys[xs == x].mean() for x in np.unique(xs)]
                axis.plot(np.unique(xs), means, color=dots.get_color())
        if isinstance(domain, list):
            axis.set_xticks(range(len(domain)), [str(value) for value in domain])
        elif domain.log:
            axis.set_xscale("log")
        axis.set(xlabel=key, ylabel=name)
        axis.grid(alpha=0.3)
    if 0 < len(axes[0].get_legend_handles_labels()[1]) <= 10:
        axes[0].legend(fontsize=7)
    return figure


def _panels(count: int, per_row: int = PANELS_PER_ROW) -> tuple[Figure, list[Axes]]:
    columns = min(count, per_row)
    rows = -(-count // columns)
    figure = Figure(figsize=(4.4 * columns + 1, 3.4 * rows + 0.3), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def _grouped(rows: Sequence[Row], column: str) -> dict[Any, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row[column]].append(row)
    return dict(sorted(groups.items()))
