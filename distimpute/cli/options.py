"""Options that several commands share, each declared once."""

import csv
import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

from typer import Argument, Option

from distimpute.jobs.options import Compute, ConfigOptions, Writing, parse_size
from distimpute.tables.options import TableOptions

Command = Callable[..., None]


def with_groups(**groups: Callable[..., Any]) -> Callable[[Command], Command]:
    """Give a command the options of each group's function, and hand it what that returns.

    `@with_groups(tables=table_options)` suits a command with a parameter `tables: TableOptions`.
    """

    def decorate(command: Command) -> Command:
        members = {name: inspect.signature(group).parameters for name, group in groups.items()}

        @functools.wraps(command)
        def expanded(**given: Any) -> None:
            made = {
                name: group(**{key: given.pop(key) for key in members[name]})
                for name, group in groups.items()
            }
            command(**given, **made)

        parameters = [
            member.replace(kind=member.KEYWORD_ONLY)
            for name, parameter in inspect.signature(command).parameters.items()
            for member in members.get(name, {name: parameter}).values()
        ]
        vars(expanded)["__signature__"] = inspect.Signature(parameters)
        expanded.__annotations__ = {member.name: member.annotation for member in parameters}
        return expanded

    return decorate


def panel(title: str) -> Callable[..., Any]:
    def option(metavar: str | None, text: str, *flags: str, **more: Any) -> Any:
        return Option(
            *flags, metavar=metavar, help=text, rich_help_panel=title, show_default=False, **more
        )

    return option


_table, _model, _writing = panel("Tables"), panel("Model"), panel("Filled table")
_compute, _reporting = panel("Machines"), panel("Reporting")

Nodes = Annotated[
    str, Argument(metavar="NODES", help="The node table: a file, folder, glob or URI.")
]
Edges = Annotated[str, Argument(metavar="EDGES", help="The edge list, likewise.")]
StoreArgument = Annotated[str, Argument(metavar="STORE", help="A folder that `ingest` wrote.")]

Model = Annotated[
    str | None,
    _model(
        "NAME[,NAME...]",
        "auto (the default), hopnet, ritr, itr, dpgan, propagation, mean or package.module:Class.",
    ),
]
Config = Annotated[str | None, _model("FILE", "Hyperparameters, in YAML.")]
Set = Annotated[
    list[str] | None,
    _model("KEY=VALUE", "One hyperparameter, such as ritr.gamma=0.4. May be repeated.", "--set"),
]
Seed = Annotated[int | None, _model("N", "The same seed gives the same result.", min=0)]
TimeLimit = Annotated[float | None, _model("SECONDS", "Stop training after this long.")]

Intervals = Annotated[
    float | None,
    _writing("LEVEL", "Also write bounds of this coverage, such as 0.9, beside the output."),
]

Workers = Annotated[int | None, _compute("N", "Data-parallel workers under Ray Train.", min=1)]
Gpu = Annotated[
    bool | None, _compute(None, "By default a GPU is used if there is one.", "--gpu/--no-gpu")
]
Address = Annotated[str | None, _compute("HOST:PORT", "The Ray cluster to run on.")]
Wait = Annotated[float, _compute("SECONDS", "Wait this long for room on the cluster.", min=0)]
Memory = Annotated[
    str | None,
    _compute("SIZE", "The job's budget on each machine, such as 8GB. By default 60% of it."),
]

Json = Annotated[bool, _reporting(None, "Print the result as JSON.", "--json")]
Quiet = Annotated[bool, _reporting(None, "Show no progress.", "--quiet", "-q")]
MetricsPort = Annotated[
    int | None, _reporting("PORT", "Serve Prometheus metrics on this port.", min=0, max=65535)
]


def table_options(
    id: Annotated[
        str | None, _table("COL", "The nodes' key. By default a usual name, else the first column.")
    ] = None,
    edge_source: Annotated[str | None, _table("COL", "One end of each edge.")] = None,
    edge_target: Annotated[str | None, _table("COL", "The other end.")] = None,
    edge_weight: Annotated[str | None, _table("COL", "Edges have no weight without it.")] = None,
    graph_id: Annotated[str | None, _table("COL", "The table holds many small graphs.")] = None,
    label: Annotated[str | None, _table("COL", "Copied through; only `evaluate` reads it.")] = None,
    ignore: Annotated[
        list[str] | None, _table("COL,...", "Copied through: never an input, never filled.")
    ] = None,
    categorical: Annotated[list[str] | None, _table("COL,...", "Treat as categories.")] = None,
    numeric: Annotated[list[str] | None, _table("COL,...", "Treat as numbers.")] = None,
    null: Annotated[
        list[str] | None, _table("TOKEN", "One more spelling of a gap. May be repeated.")
    ] = None,
    encoding: Annotated[str, _table("NAME", "Of text files. By default utf-8.")] = "utf-8",
    separator: Annotated[str | None, _table("CHAR", "Between the node table's cells.")] = None,
    header: Annotated[
        bool | None,
        _table(None, "Whether the node table names its columns.", "--header/--no-header"),
    ] = None,
    decimal: Annotated[str | None, _table("CHAR", "The decimal mark: a point or a comma.")] = None,
    sheet: Annotated[str | None, _table("NAME", "The workbook's sheet with the nodes.")] = None,
) -> TableOptions:
    return TableOptions(
        id=id,
        edge_source=edge_source,
        edge_target=edge_target,
        edge_weight=edge_weight,
        graph_id=graph_id,
        label=label,
        ignore=_names(ignore),
        categorical=_names(categorical),
        numeric=_names(numeric),
        null=tuple(null or ()),
        encoding=encoding,
        separator=separator,
        header=header,
        decimal=decimal,
        sheet=sheet,
    )


def config_options(
    model: Model = None,
    config: Config = None,
    overrides: Set = None,
    seed: Seed = None,
    time_limit: TimeLimit = None,
) -> ConfigOptions:
    return ConfigOptions(config, tuple(overrides or ()), model, seed, time_limit)


def writing_options(
    probabilities: Annotated[
        bool, _writing(None, "Fill 0/1 columns with the probability of 1.", "--probabilities")
    ] = False,
    add_nodes: Annotated[
        bool, _writing(None, "Add rows for nodes that only the edge list names.", "--add-nodes")
    ] = False,
    intervals: Intervals = None,
    mask_output: Annotated[
        str | None, _writing("FILE", "Also write a table that marks the filled cells.")
    ] = None,
) -> Writing:
    return Writing(probabilities, add_nodes, intervals, mask_output)


def compute_options(
    workers: Workers = None,
    gpu: Gpu = None,
    address: Address = None,
    wait: Wait = 0,
    memory: Memory = None,
) -> Compute:
    return Compute(workers, gpu, address, wait, parse_size(memory))


def _names(given: list[str] | None) -> tuple[str, ...]:
    """Lists of names are split at commas, as a line of CSV is: quote a name that has one."""
    rows = csv.reader(given or [], skipinitialspace=True)
    return tuple(name for row in rows for name in row if name)
