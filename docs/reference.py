"""Rewrite the generated halves of config.md and commands.md from the code: `make docs`."""

import json
import math
import re
import types
import typing
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer
from pydantic.fields import FieldInfo

from distimpute.cli.main import app
from distimpute.models.registry import MODELS, model_class
from distimpute.settings import Settings
from distimpute.training.config import RunConfig, TrainingConfig

FOLDER = Path(__file__).parent
MARK = "<!-- `make docs` writes the rest of this page. -->\n"
TYPES = {int: "integer", float: "number", bool: "true or false", str: "text"}
BOUNDS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}
COMMANDS = "impute", "ingest", "inspect", "train", "predict", "generate"


def pages() -> dict[Path, str]:
    """Each page as it should be."""
    parts = {FOLDER / "config.md": _config(), FOLDER / "commands.md": _options()}
    return {
        path: "\n".join([path.read_text("utf-8").partition(MARK)[0] + MARK, *lines])
        for path, lines in parts.items()
    }


def _config() -> Iterator[str]:
    top = {name: RunConfig.model_fields[name] for name in ("model", "seed")}
    yield from _keys("At the top", top)
    yield from _keys("`training`", TrainingConfig.model_fields)
    seen: dict[type[Settings], str] = {}
    for name in MODELS:
        settings = model_class(name).Config
        fields = settings.model_fields
        if parent := next((base for base in seen if issubclass(settings, base)), None):
            inherited = {key: repr(field) for key, field in parent.model_fields.items()}
            fields = {key: f for key, f in fields.items() if repr(f) != inherited.get(key)}
            yield from _keys(f"`{name}`", fields, f"Its other keys are those of `{seen[parent]}`.")
        elif fields:
            yield from _keys(f"`{name}`", fields)
            seen[settings] = name


def _keys(title: str, fields: dict[str, FieldInfo], note: str = "") -> Iterator[str]:
    rows = [
        (
            f"`{name}`",
            "" if field.default is None else f"`{json.dumps(field.default).strip(chr(34))}`",
            _values(field.annotation) + _bounds(field),
            field.description or "",
        )
        for name, field in fields.items()
    ]
    yield from _section(f"## {title}", ("key", "default", "values", "meaning"), rows, note)


def _values(annotation: Any) -> str:
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Literal:
        return ", ".join(f"`{part}`" for part in parts)
    if origin in (typing.Union, types.UnionType):
        return " or ".join(_values(part) for part in parts if part is not types.NoneType)
    if origin is typing.Annotated:
        return _values(parts[0])
    return f"list: {_values(parts[0])}" if origin in (list, tuple) else TYPES.get(annotation, "")


def _bounds(field: FieldInfo) -> str:
    found = [
        f" {sign} {getattr(bound, name):g}"
        for bound in field.metadata
        for name, sign in BOUNDS.items()
        if abs(getattr(bound, name, math.inf)) < 2**32
    ]
    return ",".join(found)


def _options() -> Iterator[str]:
    """Shared options once, by their panel in `--help`; then each command's own."""
    commands = typer.main.get_command(app).commands
    panels: dict[str, dict[tuple[str, str], set[str]]] = defaultdict(lambda: defaultdict(set))
    for name in COMMANDS:
        for option in commands[name].params:
            if option.param_type_name == "option":
                flags = ", ".join([*option.opts, *option.secondary_opts])
                usage = f"`{flags} {option.metavar}`" if option.metavar else f"`{flags}`"
                panels[option.rich_help_panel or f"`{name}`"][usage, option.help].add(name)
    yield from ("## Options", "")
    for title, options in sorted(panels.items(), key=lambda panel: panel[0].startswith("`")):
        if title.startswith("`"):
            yield from _section(f"### {title}", ("option", "meaning"), list(options))
        else:
            rows = [
                (*row, ", ".join(n for n in COMMANDS if n in by)) for row, by in options.items()
            ]
            yield from _section(f"### {title}", ("option", "meaning", "commands"), rows)


def _section(heading: str, header: tuple, rows: list[tuple], note: str = "") -> Iterator[str]:
    yield from (heading, "", *([note, ""] if note else []))
    if rows:
        for row in header, ["---"] * len(header), *rows:
            cells = (re.sub(r"\s+", " ", cell).replace("|", r"\|") for cell in row)
            yield f"| {' | '.join(cells)} |"
        yield ""


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text, "utf-8")
