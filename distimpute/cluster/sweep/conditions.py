"""The grid of conditions that a sweep file describes, checked before any trial starts."""

import hashlib
import itertools
import json
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from distimpute.cluster.sweep.spec import Interval, Search, Sweep
from distimpute.errors import UserError
from distimpute.evaluation.masks import Masking
from distimpute.storage import redact
from distimpute.training.config import RunConfig, load_config

MAX_TRIALS = 100_000
# Trials are compared on one hold-out, which these would change.
FIXED_KEYS = ("model", "seed", "training.hold_out")

Parameters = dict[str, Any]


@dataclass(frozen=True)
class Condition:
    """What the trials that compete with each other have in common."""

    index: int
    data: str
    model: str
    masking: Masking | None
    """None hides nothing, and so has no test scores: it tunes for the data's own gaps."""
    seed: int
    base: dict[str, Any]
    search: Search

    @property
    def missing(self) -> float:
        return self.masking.missing if self.masking else 0.0

    @property
    def incomplete(self) -> float:
        return self.masking.incomplete if self.masking else 0.0

    @property
    def name(self) -> str:
        model = re.sub(r"\W", "-", self.model)
        ratios = f"missing{self.missing:g}_incomplete{self.incomplete:g}"
        return f"{self.data}_{model}_{ratios}_seed{self.seed}"

    @property
    def trials(self) -> int:
        if self.search.trials is not None and self.search.space:
            return self.search.trials
        return math.prod(len(candidates(domain)) for domain in self.search.space.values())

    def config(self, parameters: Parameters) -> RunConfig:
        return load_config(overrides=self.base | parameters)

    def key(self, store_fingerprint: str) -> str:
        """Names the condition by its content, so that a file which grows keeps its old trials."""
        search = self.search.model_dump(exclude={"trials"})
        return file_key([store_fingerprint, self.masking, self.base, search])


def file_key(value: Any) -> str:
    """Names a sweep's files. Unlike a store's `digest`, it depends on the order of keys.

    It must: that order decides which point of a grid a trial's number stands for.
    """
    return hashlib.sha256(json.dumps(value, default=repr).encode()).hexdigest()[:16]


def candidates(domain: list[Any] | Interval) -> list[Any]:
    return [domain.low, domain.high] if isinstance(domain, Interval) else domain


def list_conditions(sweep: Sweep, file: str, overrides: Sequence[str] = ()) -> list[Condition]:
    """Every condition, once each value of the search space has been found acceptable."""
    grid = sweep.conditions
    with _blaming(file, "conditions"):
        maskings = dict.fromkeys(
            Masking(missing, incomplete, grid.pattern, grid.protocol)
            if missing or incomplete or grid.protocol != "plain"
            else None
            for missing, incomplete in itertools.product(grid.missing, grid.incomplete)
        )
    bases, searches = {}, {}
    for model in grid.model:
        with _blaming(file, "conditions.model"):
            load_config(model=model)
        with _blaming(file, "config and set"):
            settings = [f"{key}={json.dumps(value)}" for key, value in sweep.set.items()]
            config = load_config(sweep.config, [*settings, *overrides], model=model)
        bases[model], searches[model] = config.as_dict(), _search_of(config, sweep.search, file)
    for key in sweep.search.space:
        if not any(key in search.space for search in searches.values()):
            raise UserError(
                f"{redact(file)}: search.space.{key} belongs to none of the models "
                f"({', '.join(grid.model)}).\nKeys look like MODEL.SETTING or training.SETTING."
            )
    combinations = itertools.product(sweep.data, bases, maskings, dict.fromkeys(grid.seed))
    conditions = [
        Condition(index, data, model, masking, seed, bases[model] | {"seed": seed}, searches[model])
        for index, (data, model, masking, seed) in enumerate(combinations)
    ]
    if (total := sum(condition.trials for condition in conditions)) > MAX_TRIALS:
        raise UserError(
            f"{redact(file)} describes {total:,} trials, and the limit is {MAX_TRIALS:,}.\n"
            "Use fewer values, or search.method: random."
        )
    return conditions


def _search_of(config: RunConfig, search: Search, file: str) -> Search:
    """The search over those keys that mean something to this model."""
    sections = ("training", *config.model_names(small_graphs=True))
    space = {}
    for key, domain in search.space.items():
        with _blaming(file, f"search.space.{key}"):
            if key in FIXED_KEYS:
                raise UserError("trials that differ in it cannot be compared.\nDo not search it.")
            if key.rpartition(".")[0] in sections:
                for value in _samples(domain):
                    load_config(overrides=config.as_dict() | {key: value})
                space[key] = domain
    return search.model_copy(update={"space": space})


def _samples(domain: list[Any] | Interval) -> list[Any]:
    """An interval's ends, and a fraction if it has any: a setting may take whole numbers only."""
    if isinstance(domain, Interval) and not domain.whole:
        return [domain.low, math.nextafter(domain.low, domain.high), domain.high]
    return candidates(domain)


@contextmanager
def _blaming(file: str, key: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"{redact(file)}: {key}: {error}") from None
