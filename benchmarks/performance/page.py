"""Write results between the marks in docs/performance.md, and plot them beside it."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from features import FEATURES, GROWTH_FROM, LARGEST, PEERS
from inputs import SHAPES
from races import best_peer

MARKED = re.compile(r"(<!-- results: ([\w ]+) -->\n).*?(<!-- end -->)", re.DOTALL)
MARKERS = dict(zip(("distimpute", *PEERS), "osD^", strict=True))
DIVERGED = 2
"""An error that would flatten the plot."""

Measured = dict[str, dict[str, dict[str, Any]]]


def write_page(results: dict[str, Any], page: Path) -> None:
    def section(match: re.Match[str]) -> str:
        measured = results["features"]
        lines = _races(measured) if match[2] == "races" else _table(measured, match[2].split())
        text = f"{results['hardware']}." if match[2] == "hardware" else "\n".join(lines)
        return f"{match[1]}{text}\n{match[3]}"

    page.write_text(MARKED.sub(section, page.read_text("utf-8")), "utf-8")
    _plot(results["features"], page.parent / "images" / "performance.png")


def _table(measured: Measured, groups: list[str]) -> Iterator[str]:
    names = [f.name for f in FEATURES if f.name.split("/")[0] in groups and f.name in measured]
    sizes = sorted({s for name in names for s in measured[name]} - {str(GROWTH_FROM)}, key=int)
    if not names:
        yield "Not measured."
        return
    growths = {name: _growth(measured[name]) for name in names}
    grows = any(growths.values())
    titles = [f"{int(size):,} nodes" for size in sizes] + ["growth"] * grows
    yield f"| | {' | '.join(titles)} |"
    yield "|---" * (len(titles) + 1) + "|"
    for name in names:
        group, row = name.split("/")
        cells = [_cell(measured[name].get(size)) for size in sizes] + [growths[name]] * grows
        yield f"| {f'{group}: {row}' if group in SHAPES else row} | {' | '.join(cells)} |"


def _growth(by_size: dict[str, dict[str, Any]]) -> str:
    small, large = (by_size.get(str(size), {}) for size in (GROWTH_FROM, LARGEST))
    if "seconds" not in small or "seconds" not in large:
        return ""
    return ", ".join(f"{large[key] / small[key]:.1f}×" for key in ("seconds", "bytes"))


def _races(measured: Measured) -> Iterator[str]:
    yield "| shape | nodes | best peer | its error | target | `--time-limit` | ours | met |"
    yield "|---|--:|---|--:|--:|--:|---|---|"
    for shape in SHAPES:
        for size, ours in sorted(
            measured.get(f"races/{shape}", {}).items(), key=lambda s: int(s[0])
        ):
            if (peer := best_peer(measured, shape, size)) and "error" in ours:
                met = ours["error"] <= peer["error"] and ours["seconds"] <= peer["allowed"]
                yield (
                    f"| {shape} | {int(size):,} | {peer['name']} | {peer['error']:.3f} "
                    f"| {peer['allowed']:.1f} s | {ours.get('limit', '')} "
                    f"| {ours['seconds']:.1f} s, **{ours['error']:.3f}** "
                    f"| {'yes' if met else '**no**'} |"
                )


def _cell(found: dict[str, Any] | None) -> str:
    if found is None:
        return ""
    if "seconds" not in found:
        return f"stopped at {found['over']:g} s" if "over" in found else "failed"
    if "waiting" in found:
        return f"{found['waiting']:.1%}"
    if "theirs" in found:
        return "{ours} ms against {theirs} ms".format(**found)
    if "bytes_per_second" in found:
        rates = (found[key] / 1e9 for key in ("bytes_per_second", "copied_per_second"))
        return "{} s, {:.1f} GB/s; a copy has {:.1f} GB/s".format(found["seconds"], *rates)
    text = f"{found['seconds']:.3g} s, {found['bytes'] / 1e6:,.0f} MB"
    return f"{text}, **{found['error']:.3f}**" if "error" in found else text


def _plot(measured: Measured, path: Path) -> None:
    """Error against time for each shape, at the largest size that a peer finished too."""
    from matplotlib.figure import Figure

    panels = {}
    for shape in SHAPES:
        runs = {method: measured.get(f"{shape}/{method}", {}) for method in MARKERS}
        for size in sorted(runs["distimpute"], key=int):
            errors = {
                method: at.get(size, {}).get("error", math.inf) for method, at in runs.items()
            }
            done = {method: runs[method][size] for method in runs if errors[method] < DIVERGED}
            if len(done) > 1:
                panels[shape] = int(size), done
    if not panels:
        return
    figure = Figure(figsize=(max(2.3 * len(panels), 7), 3), layout="constrained")
    row, handles = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0], {}
    for axes, (shape, (size, done)) in zip(row, panels.items(), strict=True):
        for method, found in done.items():
            style = f"{MARKERS[method]}C{list(MARKERS).index(method)}"
            handles[method] = axes.plot(found["seconds"], found["error"], style, markersize=8)[0]
        axes.set_xlim(0, 1.15 * max(found["seconds"] for found in done.values()))
        axes.set_title(f"{shape}, {size:,} nodes", fontsize=10)
        axes.set_xlabel("seconds")
        axes.grid(alpha=0.3)
    row[0].set_ylabel("error (the mean fill has 1)")
    row[0].margins(y=0.1)
    figure.legend(handles.values(), handles, loc="outside lower center", ncols=4, frameon=False)
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=110)
