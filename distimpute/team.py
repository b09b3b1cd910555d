"""The workers of one job, and the few things that they do together."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from distimpute.errors import UserError
from distimpute.kernels import in_parallel

T = TypeVar("T")
MESSAGE_BYTES = 1 << 26


@dataclass(frozen=True)
class Team:
    """This process's place among the workers. Every worker must make the same calls on it."""

    rank: int
    size: int
    device: torch.device

    @staticmethod
    def alone(gpu: bool | None = None) -> "Team":
        """One worker, in this process. It takes a GPU if there is one, unless told."""
        if gpu and not torch.cuda.is_available():
            raise UserError("--gpu was given, but torch finds no CUDA card here. Leave it out.")
        use_gpu = torch.cuda.is_available() if gpu is None else gpu
        return Team(0, 1, torch.device("cuda" if use_gpu else "cpu"))

    @staticmethod
    def joined(device: torch.device) -> "Team":
        """The members of the default `torch.distributed` group."""
        if sys.platform == "linux":
            _stop_gloo_from_interrupting()
        return Team(dist.get_rank(), dist.get_world_size(), device)

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def share(self, count: int, rank: int | None = None) -> range:
        """This worker's, or another's, consecutive part of `range(count)`."""
        rank = self.rank if rank is None else rank
        return range(count * rank // self.size, count * (rank + 1) // self.size)

    def barrier(self) -> None:
        if self.size > 1:
            dist.barrier()

    def sum(self, tensor: Tensor) -> Tensor:
        """Add up over the workers, in place."""
        if self.size > 1:
            travelling = tensor.to(self.device)
            dist.all_reduce(travelling)
            tensor.copy_(travelling)
        return tensor

    def gather(self, value: T) -> list[T]:
        """Every worker's small value, by rank."""
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return values

    def follow(self, value: T) -> T:
        """The leader's value."""
        return self.gather(value)[0]

    def arriving(self, sending: list[int]) -> list[int]:
        """Given how many rows this worker has for each, how many each has for it."""
        each = [1] * self.size
        return self.exchange(torch.tensor(sending), each, each).tolist()

    def exchange(
        self,
        sent: Tensor,
        sending: Iterable[int],
        receiving: Iterable[int],
        out: Tensor | None = None,
    ) -> Tensor:
        """All-to-all, with so many rows to and from each worker. They arrive on `sent`'s device."""
        sizes = list(map(int, receiving)), list(map(int, sending))
        out = sent.new_empty((sum(sizes[0]), *sent.shape[1:])) if out is None else out
        arrived = out.to(self.device)
        dist.all_to_all_single(arrived, sent.to(self.device).contiguous(), *sizes)
        return out.copy_(arrived)

    def complete(self, array: np.ndarray) -> np.ndarray:
        """Given each worker's `share` of the rows, fill in the others', a message at a time."""
        if self.size == 1 or not array.size:
            return array
        for rank in range(self.size):
            rows = self.share(len(array), rank)
            part = torch.from_numpy(array[rows.start : rows.stop].reshape(-1).view(np.uint8))
            for message in part.split(MESSAGE_BYTES) if len(rows) else ():
                travelling = message.to(self.device)
                dist.broadcast(travelling, rank)
                message.copy_(travelling)
        return array


def _stop_gloo_from_interrupting() -> None:
    """gloo's socket thread spins while a sender holds its lock. If it has pushed that sender off
    their only core, a whole time slice is lost. A batch thread waits its turn on waking."""
    for thread in Path("/proc/self/task").iterdir():
        with suppress(OSError):
            if (thread / "comm").read_text().startswith("gloo_tcp_loop"):
                os.sched_setscheduler(int(thread.name), os.SCHED_BATCH, os.sched_param(0))


def uploaded(tensor: Tensor, device: torch.device) -> Tensor:
    """On the device. It reaches a card through pinned memory, so the host does not wait."""
    if device.type == "cuda" and tensor.is_cpu:
        tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=device.type == "cuda")


@contextmanager
def torch_threads(most: int | None) -> Iterator[None]:
    """Hold torch to so many threads in each operation."""
    usual = torch.get_num_threads()
    torch.set_num_threads(min(most or usual, usual))
    try:
        yield
    finally:
        torch.set_num_threads(usual)


def side_by_side(work: Callable[[int, int], T], rows: int, block: int) -> list[T]:
    """`in_parallel` for inference in torch, which is faster with a thread for each block."""
    with torch_threads(1):
        return in_parallel(torch.no_grad()(work), rows, block)


Launcher = Callable[[Callable[[Team], None]], None]
"""Runs picklable work on every worker, and relays their telemetry to the caller's listeners."""
