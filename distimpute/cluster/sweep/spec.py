"""The sweep file. `docs/sweeps.md` describes it."""

import difflib
import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    ValidationError,
    model_validator,
)

from distimpute.errors import UserError
from distimpute.storage import redact
from distimpute.tables.options import TableOptions
from distimpute.training.config import read_yaml


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _number(value: Any) -> Any:
    """YAML 1.1 takes 1e-3 for text."""
    scientific = isinstance(value, str) and re.fullmatch(r"-?[\d.]+e-?\d+", value)
    return float(value) if scientific else value


Value = Annotated[Any, BeforeValidator(_number)]
OneOrMore = BeforeValidator(_listed)
Share = Annotated[float, Field(ge=0, le=1)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Generated(Section):
    """The options of `distimpute generate`. The graph has no gaps unless they are asked for."""

    nodes: int = Field(gt=1)
    edges: int | None = Field(None, ge=0)
    columns: int = Field(16, gt=0)
    seed: int = Field(0, ge=0)
    mixed: bool = False
    missing: Share = 0
    incomplete: Share = 0
    graphs: int | None = Field(None, gt=0)
    words: bool = False


class Data(Section):
    """One graph: a store, two tables, a public data set or a generated one."""

    store: str | None = None
    nodes: str | None = None
    edges: str | None = None
    options: TableOptions = TableOptions()
    """How to read `nodes` and `edges`."""
    dataset: str | None = None
    largest_component: bool = False
    generate: Generated | None = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        given = [self.store, self.nodes or self.edges, self.dataset, self.generate]
        if sum(each is not None for each in given) != 1 or bool(self.nodes) != bool(self.edges):
            raise ValueError("give one of store, dataset, generate, or both nodes and edges")
        return self

    @property
    def paths(self) -> list[str]:
        return [path for path in (self.store, self.nodes, self.edges) if path]


class Conditions(Section):
    """Every combination of these, for each graph, is a condition."""

    model: Annotated[list[str], OneOrMore, Field(min_length=1)]
    missing: Annotated[list[Share], OneOrMore, Field(min_length=1)] = [0.0]
    incomplete: Annotated[list[Share], OneOrMore, Field(min_length=1)] = [0.0]
    seed: Annotated[list[Annotated[int, Field(ge=0)]], OneOrMore, Field(min_length=1)] = [0]
    protocol: Literal["plain", "sat", "graphs"] = "plain"
    pattern: Literal["random", "degree", "region", "value"] = "random"


class Interval(Section):
    """Whole numbers if both ends are."""

    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("low must be below high, and above 0 on a log scale")
        return self

    @property
    def whole(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int)


# The blank tags stay out of the keys that errors name.
Domain = Annotated[
    Annotated[list[Value], Field(min_length=1), Tag("")] | Annotated[Interval, Tag(" ")],
    Discriminator(lambda value: " " if isinstance(value, dict | Interval) else ""),
]


class Asha(Section):
    grace_checks: int = Field(2, gt=0)
    """Scorings of the hold-out before a trial can be stopped."""
    reduction: int = Field(3, gt=1)
    """One in so many trials passes each rung, and the rungs are as many times apart."""


class Search(Section):
    method: Literal["grid", "random", "optuna"] = "grid"
    trials: int | None = Field(None, gt=0)
    """In each condition. A grid has one for each combination."""
    space: dict[str, Domain] = {}
    asha: Asha | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.method == "grid") != (self.trials is None):
            raise ValueError("trials is needed by random and optuna, and only by them")
        for key, domain in self.space.items():
            if self.method == "grid" and isinstance(domain, Interval):
                raise ValueError(f"a grid needs a list of values for {key}, not an interval")
        return self


class Resources(Section):
    """Of each trial."""

    workers: int = Field(1, gt=0)
    cpus: int = Field(1, gt=0)
    """Of each worker."""
    gpus: Share | None = None
    """Of each worker: by default 1 if the cluster has any."""
    concurrency: int | None = Field(None, gt=0)
    """Trials at once: by default as many as fit at the start."""

    @model_validator(mode="after")
    def _whole_gpus(self) -> Self:
        if self.workers > 1 and self.gpus not in (None, 0, 1):
            raise ValueError("gpus can be a fraction only with one worker, as NCCL shares no card")
        return self


class Plots(Section):
    score: str | None = None
    """By default ndcg@50 for words, else relative_error, or holdout_error if nothing is hidden."""
    published: dict[str, dict[Share, float]] = {}
    """Lines to draw beside ours: a name, then the score at each ratio."""


class Sweep(Section):
    data: dict[Annotated[str, Field(pattern=r"^[\w-]{1,40}$")], Data] = Field(min_length=1)
    conditions: Conditions
    config: str | None = None
    """As --config."""
    set: dict[str, Any] = {}
    """As --set."""
    search: Search = Search()
    resources: Resources = Resources()
    plots: Plots = Plots()


def read_sweep(file: str) -> Sweep:
    try:
        return Sweep.model_validate(read_yaml(file))
    except ValidationError as error:
        problems = [f"{redact(file)}: {_explain(problem)}." for problem in error.errors()]
        raise UserError("\n".join([*problems, "docs/sweeps.md lists the keys."])) from None


def _explain(problem: Any) -> str:
    key = ".".join(str(part) for part in problem["loc"] if str(part).strip()) or "the file"
    if problem["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        known = [name for section in Section.__subclasses__() for name in section.model_fields]
        word = str(problem["loc"][-1])
        close = difflib.get_close_matches(word, {*known, *vars(TableOptions())} - {word}, 1)
        return f"{key} is not a known key" + (f"; did you mean {close[0]}" if close else "")
    if problem["type"] == "missing":
        return f"{key} is missing"
    if problem["type"] == "model_type":
        return f"{key} must hold keys and values"
    return f"{key}: {problem['msg'].removeprefix('Value error, ')}"
