"""Progress on stderr, as bars on a terminal and as plain lines elsewhere; results on stdout."""

import json
import math
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from distimpute.telemetry import (
    Checked,
    Event,
    Listener,
    Notice,
    Progress,
    Restarted,
    Resumed,
    listening,
)

LINE_INTERVAL_SECONDS = 10.0
BRIEF_SECONDS = 0.25


@contextmanager
def reporting(quiet: bool = False, metrics_port: int | None = None) -> Iterator[None]:
    """Show what happens inside the block, and serve it to Prometheus if there is a port."""
    with ExitStack() as stack:
        if not quiet:
            listener = stack.enter_context(_bars()) if sys.stderr.isatty() else _Lines()
            stack.enter_context(listening(listener))
        if metrics_port is not None:
            from distimpute import monitoring

            stack.enter_context(monitoring.serve(metrics_port))
        yield


def show(result: Mapping[str, Any], as_json: bool, lines: Callable[[Any], Iterable[str]]) -> None:
    """Print a result: as JSON, or as `lines(result)` words it."""
    if as_json:
        print(json.dumps(_strict(result), indent=2))
        return
    for line in lines(result):
        print(printable(line))


def table(header: Sequence[str], rows: Iterable[Sequence[str]], left: int = 1) -> Iterator[str]:
    """Aligned lines that are never wrapped. All but the first `left` columns are set right."""
    cells = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        yield "  ".join(
            cell.ljust(width) if index < left else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()


def printable(text: str) -> str:
    """Users' column names and cells must not steer the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:.1f} min"


def _strict(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, Mapping):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _remark(event: Event) -> str | None:
    match event:
        case Notice(text):
            return printable(text)
        case Restarted():
            return "A worker was lost. Starting again from the last checkpoint."
        case Resumed(model, step):
            return f"{model} resumes from step {step:,}."
    return None


def _name(event: Progress) -> str:
    return event.stage[:1].upper() + event.stage[1:]


def _done(event: Progress) -> str:
    return f"{_name(event)}: done in {duration(event.seconds)}"


def _score(event: Checked) -> str:
    return f"hold-out error {event.best_error:.3f}"


class _Lines:
    """A line when a stage of some length ends, and one now and then while it lasts."""

    def __init__(self) -> None:
        self._told = time.monotonic()
        self._score = ""

    def __call__(self, event: Event) -> None:
        if isinstance(event, Checked):
            self._score = f", {_score(event)}"
        elif isinstance(event, Progress):
            if event.finished:
                if event.seconds >= BRIEF_SECONDS:
                    self._print(f"{_done(event)}{self._score}")
                self._score = ""
            elif time.monotonic() - self._told >= LINE_INTERVAL_SECONDS:
                count = f"{event.done:,}" + (f" of {event.total:,}" if event.total else "")
                self._print(f"{_name(event)}: {count} after {duration(event.seconds)}{self._score}")
        elif remark := _remark(event):
            self._print(remark)

    def _print(self, line: str) -> None:
        self._told = time.monotonic()
        print(line, file=sys.stderr, flush=True)


@contextmanager
def _bars() -> Iterator[Listener]:
    from rich import progress
    from rich.console import Console

    bars = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[score]}", markup=False),
        console=Console(stderr=True, markup=False, highlight=False),
        refresh_per_second=5,
        transient=True,
        redirect_stdout=False,
    )
    running: dict[str, progress.TaskID] = {}

    def listen(event: Event) -> None:
        if isinstance(event, Checked):
            for task in list(running.values())[-1:]:
                bars.update(task, score=_score(event))
        elif isinstance(event, Progress):
            if event.stage not in running:
                running[event.stage] = bars.add_task(_name(event), total=event.total, score="")
            bars.update(running[event.stage], completed=event.done, total=event.total)
            if event.finished:
                bars.remove_task(running.pop(event.stage))
                if event.seconds >= BRIEF_SECONDS:
                    bars.console.print(_done(event), style="dim")
        elif remark := _remark(event):
            bars.console.print(remark)

    with bars:
        yield listen
