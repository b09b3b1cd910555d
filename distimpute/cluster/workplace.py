"""What a worker takes over from its driver."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from distimpute.resources import limit_memory, memory_budget


@dataclass(frozen=True)
class Workplace:
    memory: int | None = None
    """The budget of each machine, in bytes; None leaves it to the machine."""
    jobs: int = 1
    """How many trials of a sweep share that."""
    folder: Path = field(default_factory=Path.cwd)

    def go_to_folder(self) -> None:
        with suppress(OSError):  # Then no path is relative, or it was refused as unshared.
            os.chdir(self.folder)

    @contextmanager
    def entered(self, sharers: int = 1) -> Iterator[None]:
        """Work as one of the job's `sharers` processes on this machine."""
        self.go_to_folder()
        with limit_memory((self.memory or memory_budget()) // (self.jobs * sharers)):
            yield
