"""The arguments of `Imputer` and `impute`, held as scikit-learn expects: exactly as given."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

from distimpute.errors import UserError
from distimpute.jobs.options import Compute, parse_size
from distimpute.storage import Location
from distimpute.tables.options import TableOptions


@dataclass(kw_only=True, repr=False, eq=False)
class Parameters:
    """Each is the command line's option of the same name. Columns are named by their labels."""

    model: str | None = None
    config: Location | Mapping[str, Any] | None = None
    """A YAML file, or the same keys in a mapping, nested or dotted: `{"ritr.gamma": 0.4}`."""
    seed: int | None = None
    time_limit: float | None = None
    probabilities: bool | None = None
    """Fill 0/1 columns with the probability of 1. By default, only in arrays and PyG graphs."""
    intervals: float | None = None

    id: Hashable | None = None
    edge_source: Hashable | None = None
    edge_target: Hashable | None = None
    edge_weight: Hashable | None = None
    """A column or an edge attribute; or True, for a matrix's entries or each edge's third item."""
    graph_id: Hashable | None = None
    ignore: Sequence[Hashable] = ()
    categorical: Sequence[Hashable] = ()
    numeric: Sequence[Hashable] = ()
    null: Sequence[str | float] = ()
    encoding: str = "utf-8"
    separator: str | None = None
    header: bool | None = None
    decimal: str | None = None
    sheet: str | None = None

    workers: int | None = None
    gpu: bool | None = None
    address: str | None = None
    memory: str | int | None = None
    work: Location | None = None
    """Where to keep the run, so that it can resume. By default it goes with the imputer."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **params: Any) -> Self:
        if unknown := sorted(params.keys() - self.get_params().keys()):
            raise UserError(
                f"{type(self).__name__} has no parameter {unknown[0]!r}.\n"
                f"It has {', '.join(self.get_params())}."
            )
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        given = (f.name for f in fields(self) if getattr(self, f.name) is not f.default)
        return f"{type(self).__name__}({', '.join(f'{k}={getattr(self, k)!r}' for k in given)})"

    def _table_options(self) -> TableOptions:
        given = {f.name: getattr(self, f.name, None) for f in fields(TableOptions)}
        if isinstance(self.edge_weight, bool):
            given["edge_weight"] = "weight" if self.edge_weight else None
        for name in "id", "edge_source", "edge_target", "edge_weight", "graph_id":
            given[name] = None if given[name] is None else str(given[name])
        return TableOptions(**given)  # type: ignore[arg-type]

    def _compute(self) -> Compute:
        return Compute(self.workers, self.gpu, self.address, memory=parse_size(self.memory))
