"""What a user may ask of a job, apart from how to read the tables."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from distimpute.errors import UserError

if TYPE_CHECKING:
    from distimpute.training.config import RunConfig

LEAST_MEMORY = 10**9


@dataclass(frozen=True)
class Compute:
    """Where a job runs. With one worker and no address, it runs in the calling process.

    Attributes:
        wait: seconds to wait for room on a cluster.
        memory: the budget on each machine, in bytes.
    """

    workers: int | None = None
    gpu: bool | None = None
    address: str | None = None
    wait: float = 0
    memory: int | None = None


@dataclass(frozen=True)
class Writing:
    """What is written besides the filled values.

    Attributes:
        intervals: the coverage of the bounds, if any are wanted.
    """

    probabilities: bool = False
    add_nodes: bool = False
    intervals: float | None = None
    mask_output: str | None = None

    def __post_init__(self) -> None:
        if self.intervals is not None and not 0 < self.intervals < 1:
            raise UserError(
                f"--intervals is {self.intervals:g}.\nPass a share between 0 and 1, such as 0.9."
            )


@dataclass(frozen=True)
class ConfigOptions:
    """The sources of a config. Loading it imports torch, so jobs check their paths first."""

    file: str | None = None
    overrides: tuple[str, ...] = ()
    model: str | None = None
    seed: int | None = None
    time_limit: float | None = None

    def load(self) -> "RunConfig":
        from distimpute.training.config import load_config

        return load_config(self.file, self.overrides, self.model, self.seed, self.time_limit)


def parse_size(size: str | int | None) -> int | None:
    """A memory budget in bytes, from `8GB`, `1.5 GiB`, `2000M` or a number of bytes."""
    if size is None:
        return None
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([kmgt])(i?))?b?", str(size).strip().lower())
    if not match:
        raise UserError(f"--memory is {size!r}, which is not a size.\nPass one such as 8GB.")
    number, prefix, binary = match.groups()
    count = int(float(number) * (1024 if binary else 1000) ** " kmgt".index(prefix or " "))
    if count < LEAST_MEMORY:
        raise UserError(
            f"--memory {size} is {count:,} bytes, and a job needs at least 1GB.\n"
            "Pass a size with its unit, such as 8GB."
        )
    return count


def format_size(count: float) -> str:
    for unit in "B", "kB", "MB", "GB":
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"
