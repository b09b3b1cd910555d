"""Attributes that depend on the community, on the neighbours and on each other."""

from statistics import NormalDist

import numpy as np
import pyarrow as pa

from distimpute.synthetic.structure import Communities

FACTORS = 8
COMMUNITY_VARIANCE = 0.62
NOISE = 0.3
MIXED_KINDS = ("number", "category", "number", "flag", "number", "count")
COLOURS = pa.array(["amber", "blue", "coral", "green", "ivory", "plum"])


class Factors:
    """Hidden traits of unit variance: the community's, plus a sum over a node's neighbourhood."""

    def __init__(self, rng: np.random.Generator, communities: Communities) -> None:
        nodes = len(communities.of_node)
        self.community_of_node = communities.of_node
        self.centres = rng.standard_normal((len(communities.offsets) - 1, FACTORS), np.float32)
        self.own = rng.standard_normal((FACTORS, nodes), np.float32)
        self.sums = 3 * self.own
        self.variances = np.full(nodes, 3**2, np.int32)

    def connect(self, sources: np.ndarray, targets: np.ndarray) -> None:
        for node, neighbour in (sources, targets), (targets, sources):
            np.add.at(self.variances, node, np.int32(1))
            for sums, own in zip(self.sums, self.own, strict=True):
                np.add.at(sums, node, own[neighbour])

    def of(self, nodes: np.ndarray) -> np.ndarray:
        """Of shape [FACTORS, nodes]."""
        local = self.sums[:, nodes] / np.sqrt(self.variances[nodes], dtype=np.float32)
        shared = self.centres[self.community_of_node[nodes]].T
        return COMMUNITY_VARIANCE**0.5 * shared + (1 - COMMUNITY_VARIANCE) ** 0.5 * local


class Attribute:
    """One column: a noisy, slightly bent function of the factors."""

    def __init__(self, rng: np.random.Generator, kind: str) -> None:
        self.kind = kind
        directions = rng.standard_normal((len(COLOURS) if kind == "category" else 2, FACTORS))
        self.directions = (directions / np.linalg.norm(directions, axis=1)[:, None]).astype("f4")
        self.centre, self.scale = rng.normal(scale=5), rng.lognormal()
        share_of_ones = rng.uniform(0.005, 0.08) if kind == "word" else rng.uniform(0.25, 0.75)
        self.threshold = NormalDist().inv_cdf(1 - share_of_ones)

    def values(self, rng: np.random.Generator, factors: np.ndarray) -> pa.Array:
        scores = self.directions @ factors
        if self.kind == "category":
            scores += NOISE * rng.standard_normal(scores.shape, np.float32)
            return COLOURS.take(scores.argmax(axis=0))
        noise = NOISE * rng.standard_normal(factors.shape[1], np.float32)
        signal = 0.9 * scores[0] + 0.5 * (np.abs(scores[1]) - 0.8) + noise
        if self.kind == "flag":
            return pa.array(signal > self.threshold)
        if self.kind == "word":
            return pa.array((signal > self.threshold).astype(np.int8))
        if self.kind == "count":
            return pa.array(np.exp(3 + 0.5 * signal).round().astype(np.int32))
        return pa.array(self.centre + self.scale * signal)


def draw_attributes(
    rng: np.random.Generator, columns: int, mixed: bool, words: bool
) -> dict[str, Attribute]:
    kinds = ("word",) if words else MIXED_KINDS if mixed else ("number",)
    chosen = (kinds[index % len(kinds)] for index in range(columns))
    return {f"{kind}_{index}": Attribute(rng, kind) for index, kind in enumerate(chosen)}
