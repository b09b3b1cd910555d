"""Diffusion with the observed values held fixed."""

import numpy as np
import torch
from pydantic import Field

from distimpute.graph.dataset import Dataset
from distimpute.graph.wanted import Wanted
from distimpute.kernels import block_rows, in_parallel, kernel
from distimpute.models.contract import Model, Predictor, Settings


class PropagationConfig(Settings):
    iterations: int = Field(40, ge=1)
    """The most rounds of diffusion."""

    tolerance: float = Field(3e-3, ge=0)
    """Stop when a round moves the gaps by less than this share of their distance from the mean."""

    shrinkage: float = Field(0.1, ge=0)
    """The pull of the column's mean on each gap, as the weight of so many average edges."""


class Propagation(Model):
    """Each gap becomes the average of its neighbours, until nothing moves.

    Values are centred first, so a component with no observed value gets the column's mean.
    """

    Config = PropagationConfig
    config: PropagationConfig

    def predictor(self, data: Dataset, nodes: np.ndarray) -> Predictor:
        encoding, share = self.codec.encoding, data.share
        wanted, bands = Wanted(nodes, data.nodes, data.team), encoding.bands(data.nodes)
        given = [share.zeros(slots.stop - slots.start) for _, slots in bands]

        def read(start: int, stop: int) -> None:
            centred = encoding.slots(data.cells(share.numbers(start, stop))) - encoding.prior
            for band, (_, slots) in zip(given, bands, strict=True):
                band[start:stop] = centred[:, slots]

        in_parallel(read, len(share), block_rows(4 * encoding.width))
        found = []
        while given:
            found.append(wanted.pick(share, self._diffuse(data, given.pop(0))))
        return lambda nodes: np.hstack([x[wanted.place[nodes]] for x in found]) + encoding.prior

    def _diffuse(self, data: Dataset, given: np.ndarray) -> np.ndarray:
        config, share, width = self.config, data.share, given.shape[1]
        x, spare = share.zeros(width), share.zeros(width)
        pull = config.shrinkage * data.strengths.sum() / max(data.degrees.sum(), 1)
        mean = 1 / (data.strengths + pull).clip(min=1e-30)

        def hold(new: np.ndarray, old: np.ndarray) -> list[float]:
            sums = in_parallel(
                lambda *span: _hold(given, new, old, *span), len(x), block_rows(width)
            )
            return data.team.sum(torch.from_numpy(np.sum([(0.0, 0.0), *sums], axis=0))).tolist()

        def has_gaps(start: int, stop: int) -> np.ndarray:
            return np.asarray(np.isnan(given[start:stop]).any(axis=1))

        mean[share.rows] *= share.fill(np.empty(len(share), bool), has_gaps, block_rows(width))
        hold(x, spare)
        for _ in range(config.iterations):
            x, spare = share.propagate(x, left=mean, out=spare), x
            moved, distance = hold(x, spare)
            if moved <= config.tolerance**2 * distance:
                break
        return x


@kernel
def _hold(
    given: np.ndarray, new: np.ndarray, old: np.ndarray, start: int, stop: int
) -> tuple[float, float]:
    """Put the observed values back. Returns the gaps' squared movement and squared size."""
    moved = size = 0.0
    for node in range(start, stop):
        for slot in range(given.shape[1]):
            gap = np.isnan(given[node, slot])
            value = new[node, slot] if gap else given[node, slot]
            new[node, slot] = value
            moved += (value - old[node, slot]) ** 2 * gap
            size += value * value * gap
    return moved, size
