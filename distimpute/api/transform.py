"""A PyG transform."""

import copy
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.transforms import BaseTransform

from distimpute.api.imputer import impute
from distimpute.errors import UserError


class ImputeFeatures(BaseTransform):
    """Fill `data.x`, in place of PyG's `FeaturePropagation(missing_mask)`.

    As there, what `x` holds behind the mask is never read, edges are weighted by
    `data.edge_weight` if it is there, and a column with no observed value becomes zeros.

    Args:
        missing_mask: true in the gaps, of shape [nodes, columns], or [nodes] for whole rows.
            NaN in `x` is a gap with or without it.
        options: those of `Imputer`. Unless they choose a model, it is `propagation`: where almost
            everything is missing, the more accurate models stay close to each column's mean,
            which gives a classifier less to work with.

    Example:
        >>> data = ImputeFeatures(missing_mask=data.x.isnan())(data)  # doctest: +SKIP
    """

    def __init__(self, missing_mask: Tensor | None = None, **options: Any) -> None:
        self.missing_mask = missing_mask
        usual = {} if "config" in options else {"model": "propagation"}
        self.options = usual | options

    def forward(self, data: Data) -> Data:
        x = data.x if data.x is None or data.x.is_floating_point() else data.x.float()
        if x is not None and (mask := self.missing_mask) is not None:
            if mask.shape not in (x.shape, x.shape[:1]):
                raise UserError(
                    f"missing_mask has shape {tuple(mask.shape)}, and x has {tuple(x.shape)}.\n"
                    "Give it the shape of x, or one entry for each node."
                )
            mask = mask.to(x.device, torch.bool).view(len(x), *[-1] * (x.dim() - 1))
            x = x.masked_fill(mask, torch.nan)
        hidden = copy.copy(data)
        hidden.x = x
        weighted = {"edge_weight": "edge_weight"} if "edge_weight" in data else {}
        filled = impute(hidden, **weighted | self.options).x
        data.x = filled.masked_fill(filled.isnan(), 0)
        return data

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.options})"
