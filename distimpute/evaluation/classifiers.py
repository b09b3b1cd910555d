"""Two-layer classifiers, to see how useful a fill is downstream. All folds train side by side."""

import warnings
from itertools import pairwise

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from distimpute.evaluation.masks import Role
from distimpute.models.adam import Adam

FOLDS = 5
VALIDATION_SHARE = 0.125
HIDDEN = 64
DROPOUT = 0.5
LEARNING_RATE = 0.01
WEIGHT_DECAY = {"nodes": 3.0, "graphs": 0.1}
EPOCHS = 400
PATIENCE = {"nodes": 25, "graphs": 100}


def draw_folds(count: int, seed: int) -> np.ndarray:
    """Roles of shape [count, FOLDS]. Each item is tested once, in a fold it has no part in."""
    rng = np.random.default_rng(seed)
    validating = rng.random((count, FOLDS)).argsort(axis=0) < VALIDATION_SHARE * count
    roles = np.where(validating, Role.VALIDATION, Role.TRAIN)
    roles[np.arange(count), rng.permutation(count) % FOLDS] = Role.TEST
    return roles


def classify(
    features: np.ndarray,
    labels: np.ndarray,
    roles: np.ndarray,
    seed: int,
    adjacency: sp.csr_array | None = None,
    graphs: np.ndarray | None = None,
) -> np.ndarray:
    """Predict each item's class in each fold, at the epoch that is best on its validation items.

    Args:
        features: of shape [nodes, width].
        labels: of the items, which are nodes or graphs. Test items' labels are not read.
        roles: of shape [items, folds]. A negative role takes no part.
        adjacency: makes the network a GCN, and not an MLP.
        graphs: each node's item, over which its hidden layers are averaged.
    """
    generator = torch.Generator().manual_seed(seed)
    training, validating = (torch.from_numpy(roles == r) for r in (Role.TRAIN, Role.VALIDATION))
    known = torch.from_numpy(labels).long()[:, None].where(training | validating, 0)
    network = Network(features, roles.shape[1], int(known.max()) + 1, adjacency, graphs, generator)
    items = "nodes" if graphs is None else "graphs"
    optimizer = Adam(network.weights, lr=LEARNING_RATE, weight_decay=WEIGHT_DECAY[items])
    best, chosen = torch.full((roles.shape[1],), -torch.inf), torch.zeros_like(known)
    last_gain = 0
    for epoch in range(EPOCHS):
        first = network.first_layer()
        with torch.no_grad():
            logits = network.logits(first, dropout=0)
            # The loss only breaks ties in accuracy.
            losses = cross_entropy(logits, known, reduction="none").mul(validating).mean(dim=0)
            merit = ((logits.argmax(dim=1) == known) & validating).sum(dim=0) - losses.tanh()
            if (better := merit > best).any():
                best, last_gain = best.maximum(merit), epoch
                chosen[:, better] = logits.argmax(dim=1)[:, better]
        if epoch - last_gain >= PATIENCE[items]:
            break
        losses = cross_entropy(network.logits(first, DROPOUT), known, reduction="none")
        loss = (losses * training / training.sum(dim=0).clamp(min=1)).sum()
        gradients = [g.contiguous() for g in torch.autograd.grad(loss, network.weights)]
        optimizer.step(gradients, torch.ones(()))
    return chosen.numpy()


class Network:
    """One MLP or GCN (Kipf and Welling 2017) per fold."""

    def __init__(
        self,
        features: np.ndarray,
        folds: int,
        classes: int,
        adjacency: sp.csr_array | None,
        graphs: np.ndarray | None,
        generator: torch.Generator,
    ) -> None:
        self.folds, self.generator = folds, generator
        self.mixing = None if adjacency is None else _normalised(adjacency)
        self.graphs = None if graphs is None else torch.from_numpy(graphs).long()
        self.features = self._mix(torch.from_numpy(features).float())
        widths = [features.shape[1], HIDDEN, *[HIDDEN] * (graphs is not None), classes]
        self.layers = [
            (
                (torch.randn(folds, inputs, outputs, generator=generator) / inputs**0.5),
                torch.zeros(folds, outputs),
            )
            for inputs, outputs in pairwise(widths)
        ]
        self.weights = [tensor.requires_grad_() for layer in self.layers for tensor in layer]

    def first_layer(self) -> Tensor:
        """Of shape [nodes, folds, HIDDEN]."""
        weight, bias = self.layers[0]
        product = self.features @ weight.transpose(0, 1).flatten(1)
        return (product.unflatten(1, (self.folds, HIDDEN)) + bias).relu()

    def logits(self, hidden: Tensor, dropout: float) -> Tensor:
        """Of shape [items, classes, folds]."""
        if self.graphs is None:
            return self._mix(self._linear(1, hidden, dropout)).transpose(1, 2)
        hidden = self._mix(self._linear(1, hidden, dropout=0)).relu()
        sizes = self.graphs.bincount()
        sums = hidden.new_zeros(len(sizes), *hidden.shape[1:]).index_add(0, self.graphs, hidden)
        return self._linear(2, sums / sizes[:, None, None], dropout).transpose(1, 2)

    def _linear(self, layer: int, hidden: Tensor, dropout: float) -> Tensor:
        if dropout:
            kept = torch.rand(hidden.shape, generator=self.generator) >= dropout
            hidden = hidden * kept / (1 - dropout)
        weight, bias = self.layers[layer]
        return torch.einsum("nfi,fio->nfo", hidden, weight) + bias

    def _mix(self, x: Tensor) -> Tensor:
        return x if self.mixing is None else (self.mixing @ x.flatten(1)).view(x.shape)


def _normalised(adjacency: sp.csr_array) -> Tensor:
    looped = adjacency + sp.eye_array(adjacency.shape[0])
    scale = sp.diags_array(looped.sum(axis=1) ** -0.5)
    matrix = (scale @ looped @ scale).tocsr().astype(np.float32).sorted_indices()
    with warnings.catch_warnings(action="ignore"):  # Sparse CSR tensors are "in beta state".
        return torch.sparse_csr_tensor(matrix.indptr, matrix.indices, matrix.data, matrix.shape)
