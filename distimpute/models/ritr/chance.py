"""A step's dropout, noise and random choices, all from one seed."""

from functools import lru_cache

import torch
from torch import Tensor

POOL_ROWS = 2048


class Chance:
    """Each row of a mask or of noise is picked from a fixed pool of such rows.

    Drawing every value afresh would take a CPU longer than the rest of the step.
    """

    def __init__(self, seed: int, device: torch.device) -> None:
        self._device = device
        self._generator = torch.Generator(device).manual_seed(seed)

    def integers(self, below: int, count: int) -> Tensor:
        return torch.randint(below, (count,), generator=self._generator, device=self._device)

    def dropout(self, x: Tensor, rate: float) -> Tensor:
        return x * self._rows(x, rate) if rate else x

    def normal_like(self, x: Tensor) -> Tensor:
        return self._rows(x, None)

    def _rows(self, like: Tensor, rate: float | None) -> Tensor:
        pool = _pool(like.shape[1], rate, like.dtype, like.device)
        return pool.index_select(0, self.integers(POOL_ROWS, len(like)))


@lru_cache(maxsize=8)
def _pool(width: int, rate: float | None, dtype: torch.dtype, device: torch.device) -> Tensor:
    """Dropout masks of that rate, or standard normal values if there is none."""
    generator = torch.Generator().manual_seed(width)
    if rate is None:
        return torch.randn(POOL_ROWS, width, generator=generator).to(device, dtype)
    kept = torch.rand(POOL_ROWS, width, generator=generator) >= rate
    return (kept / (1 - rate)).to(device, dtype)
