"""A job's settings, from a YAML file, `--set` and options."""

import difflib
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeVar

import yaml
from pydantic import Field, ValidationError

from distimpute.errors import UserError
from distimpute.models.registry import AUTO, MODELS, model_class
from distimpute.settings import Settings
from distimpute.storage import Location, split

S = TypeVar("S", bound=Settings)
LARGEST_CONFIG_BYTES = 1 << 20
SECONDS_FOR_DPGAN = 30
"""Under a shorter time limit, `auto` gives all of it to hopnet."""


class TrainingConfig(Settings):
    """The loop's settings, for every model."""

    steps: int | None = Field(None, ge=1)
    """The most steps to train each model for. By default each model decides from the data."""

    check_every: int | None = Field(None, ge=1)
    """Steps between scores on the hold-out. By default each model decides."""

    patience: int | None = Field(None, ge=1)
    """Checks without a better score before training stops. By default each model decides."""

    time_limit: float | None = Field(None, gt=0)
    """Seconds of training, for all models together. Reading and writing come on top."""

    hold_out: float | None = Field(None, ge=0, le=0.5)
    """The most that is held out of the observed values: by default 0.1 of words, 0.15 of tables."""

    slots: int | None = Field(None, ge=1)
    """Batches in a step. By default 2, or one per worker if there are more."""

    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """Of matrix products. `auto` is bfloat16 on hardware that is built for it."""

    checkpoint_seconds: float = Field(60, ge=0)
    """Time between checkpoints."""


class RunConfig(Settings):
    """Everything that decides a run, but for its data."""

    model: str = AUTO
    """`auto`, a model's name or `package.module:Class`; or several, with commas, to be blended."""

    seed: int = Field(0, ge=0, lt=2**63)
    """Of the hold-out, the first weights and the batches."""

    training: TrainingConfig = TrainingConfig()
    sections: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """Each model's settings. In a file they stand at the top, under the model's name."""

    def model_names(self, small_graphs: bool = False) -> list[str]:
        """The models to train; `small_graphs` if the data is a collection of those."""
        hurried = (self.training.time_limit or math.inf) < SECONDS_FOR_DPGAN
        automatic = ["hopnet", *["dpgan"] * (small_graphs and not hurried), "propagation", "mean"]
        names = [one for name in self._asked for one in (automatic if name == AUTO else [name])]
        return list(dict.fromkeys(names))

    @property
    def _asked(self) -> list[str]:
        return [name.strip() for name in self.model.split(",")]

    def settings(self, name: str) -> Settings:
        given = self.sections.get(name, {})
        if (
            name == "dpgan" and name not in self._asked
        ):  # The critic costs time, and gains `auto` little.
            given = {"adversarial": False} | given
        return _validated(model_class(name).Config, given, f"{name}.")

    def as_dict(self) -> dict[str, Any]:
        """In the form of a config file."""
        return self.model_dump(mode="json", exclude={"sections"}) | self.sections


def load_config(
    file: Location | None = None,
    overrides: Sequence[str] | Mapping[str, Any] = (),
    model: str | None = None,
    seed: int | None = None,
    time_limit: float | None = None,
) -> RunConfig:
    """Read and check a config. Later arguments override earlier ones.

    Args:
        overrides: `section.key=value` strings, or a mapping with nested or dotted keys.
    """
    tree: dict[str, Any] = {}
    options = {"model": model, "seed": seed, "training.time_limit": time_limit}
    for layer in (
        read_yaml(file) if file is not None else {},
        overrides if isinstance(overrides, Mapping) else dict(map(_assignment, overrides)),
        {key: value for key, value in options.items() if value is not None},
    ):
        _merge(tree, layer)
    if isinstance(tree.get("model"), list):
        tree["model"] = ",".join(map(str, tree["model"]))
    names = [key for key in tree if key in MODELS or ":" in key]
    sections = {name: tree.pop(name) or {} for name in names}
    if unknown := [key for key in tree if key not in ("model", "seed", "training")]:
        raise _unknown_key("", unknown[0], ["model", "seed", "training", *MODELS])
    for name, section in sections.items():
        settings = _validated(model_class(name).Config, section, f"{name}.")
        sections[name] = settings.model_dump(mode="json", exclude_unset=True)
    tree["training"] = _validated(TrainingConfig, tree.get("training") or {}, "training.")
    config = _validated(RunConfig, tree | {"sections": sections}, "")
    for name in config.model_names():
        if name not in MODELS:
            model_class(name)
    return config


def read_yaml(file: Location) -> dict[str, Any]:
    """The mapping in a YAML file."""
    folder, name = split(file)
    if (folder.size(name) or 0) > LARGEST_CONFIG_BYTES:
        raise UserError(f"{folder / name} is over 1 MB, too large for a config.\nCheck the path.")
    try:
        tree = yaml.safe_load(folder.read_bytes(name))
    except yaml.YAMLError as error:
        raise UserError(f"{folder / name} is not valid YAML: {error}\nCorrect the file.") from None
    if not isinstance(tree, dict | None):
        raise UserError(f"{folder / name} holds no settings.\nWrite them as `key: value` lines.")
    return tree or {}


def _assignment(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    try:
        if equals:
            return key.strip(), yaml.safe_load(value)
    except yaml.YAMLError:
        pass
    raise UserError(f"--set {text} is not KEY=VALUE.\nWrite it like --set training.steps=500.")


def _merge(tree: dict[str, Any], layer: Mapping[str, Any], depth: int = 0) -> None:
    if depth > 3:
        raise UserError("the config is nested too deeply.\nUse `section: {key: value}`.")
    for key, value in layer.items():
        # The dots of `package.module:Class` belong to the name.
        *parents, last = re.findall(r"^[^:]+:[^.]+|[^.]+", str(key)) or [""]
        branch = tree
        for parent in [*parents, last] if isinstance(value, Mapping) else parents:
            if not isinstance(branch.get(parent), dict):
                branch[parent] = {}
            branch = branch[parent]
        if isinstance(value, Mapping):
            _merge(branch, value, depth + 1)
        else:
            branch[last] = value


def _validated(settings: type[S], given: Any, prefix: str) -> S:
    try:
        return settings.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
    key = ".".join(map(str, first["loc"]))
    if first["type"] == "extra_forbidden":
        raise _unknown_key(prefix, key, list(settings.model_fields))
    place = f"{prefix}{key}".rstrip(".")
    raise UserError(f"config key '{place}' is wrong: {first['msg']}.\nSee docs/config.md.")


def _unknown_key(prefix: str, key: str, known: list[str]) -> UserError:
    close = difflib.get_close_matches(key, known, n=1)
    cure = f"Did you mean '{prefix}{close[0]}'?" if close else f"Use one of {', '.join(known)}."
    return UserError(f"unknown config key '{prefix}{key}'.\n{cure}")
