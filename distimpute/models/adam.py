"""AdamW on torch's fused kernel. `torch.optim` would import the compiler, which takes a second."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor


class Adam:
    """AdamW over some parameters.

    Args:
        weight_decay: one for all parameters. Biases and other vectors never decay.
        clip: the largest norm of the whole gradient.
    """

    def __init__(
        self,
        parameters: Iterable[Tensor],
        lr: float,
        betas: tuple[float, float] = (0.9, 0.999),
        weight_decay: float = 0.0,
        clip: float | None = None,
    ) -> None:
        self.parameters = list(parameters)
        self.lr, self.betas, self.weight_decay, self.clip = lr, betas, weight_decay, clip
        self.first = [torch.zeros_like(parameter) for parameter in self.parameters]
        self.second = [torch.zeros_like(parameter) for parameter in self.parameters]
        self.steps = self.parameters[0].new_zeros((), dtype=torch.float32)

    def state(self) -> dict[str, Tensor]:
        """The tensors that a checkpoint holds, not copies of them."""
        moments = {"first": self.first, "second": self.second}
        named = {f"{name}.{i}": t for name, some in moments.items() for i, t in enumerate(some)}
        return named | {"steps": self.steps}

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor], count: Tensor, lr_share: float = 1.0) -> None:
        """Descend along `gradients / count`, at a share of the learning rate."""
        if self.clip is not None:
            norm = torch.stack(torch._foreach_norm(list(gradients))).norm()
            count = torch.maximum(count, norm / self.clip)
        self.steps += 1
        for decays in True, False:
            chosen = [i for i, p in enumerate(self.parameters) if (p.dim() > 1) == decays]
            if not chosen:
                continue
            torch._fused_adamw_(
                [self.parameters[i] for i in chosen],
                [gradients[i] for i in chosen],
                [self.first[i] for i in chosen],
                [self.second[i] for i in chosen],
                [],
                [self.steps] * len(chosen),
                lr=self.lr * lr_share,
                beta1=self.betas[0],
                beta2=self.betas[1],
                weight_decay=self.weight_decay * decays,
                eps=1e-8,
                amsgrad=False,
                maximize=False,
                grad_scale=count,
            )
