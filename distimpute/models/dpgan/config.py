"""DPGAN's settings. Every row of the paper's Tables 5 and 6 is one of them."""

from typing import Literal

from pydantic import Field

from distimpute.models.contract import Settings


class DpganConfig(Settings):
    paths: Literal["both", "graph", "mlp"] = "both"
    """Which of GraphUnet++ and MLPUnet++ the generator has (Table 5)."""
    skips: bool = True
    """Whether the U-nets have skip connections (Table 5)."""
    alpha: float = Field(0.5, gt=0, lt=1)
    """The first value of α, the learned share of the MLP path (Eq. 8)."""
    width: int = Field(128, ge=1)
    """Features per node in the generator."""
    poolings: int = Field(2, ge=0, le=6)
    """How often each U-net halves the nodes."""
    node_mix_width: int = Field(16, ge=1)
    """Hidden units of a node-mix MLP."""

    adversarial: bool = True
    """Whether to train against the critic, or on reconstruction alone (Table 5)."""
    critic_poolings: Literal[0, 1, 2, 3, "graph"] = 2
    """Poolings before the critic scores each remaining node; `graph` gives one score (Table 6)."""
    critic_width: int = Field(32, ge=1)
    """Features per node in the critic."""
    critic_share: float = Field(0.25, gt=0, le=1)
    """The share of each batch's patches that the critic judges, rounded up."""
    penalty_weight: float = Field(10.0, ge=0)
    """λ_GP of Eq. 4."""
    reconstruction: Literal["balanced", "l1", "l2"] = "balanced"
    """The loss of numbers (Eq. 10). `balanced` is L2 over the error that the generator expects."""
    reconstruction_weight: float = Field(100.0, gt=0)
    """λ_R of Eq. 9."""

    learning_rate: float = Field(3e-3, gt=0)
    """The generator's."""
    critic_learning_rate: float = Field(4e-3, gt=0)
    """The critic's. The paper's 0.04 diverges with Adam."""
    weight_decay: float = Field(0.05, ge=0)
    """The generator's, decoupled as in AdamW."""
    dropout: float | None = Field(None, ge=0, lt=1)
    """Before the generator's last layer. By default 0.5 on words, and none on tables."""
    hide: float | None = Field(None, gt=0, le=1)
    """The share of observed cells to hide at each step. By default they follow the real gaps."""

    patch_nodes: int = Field(128, ge=2, le=4096)
    """The most nodes in a patch. Larger graphs are cut into cores with halos."""
    core_share: float = Field(0.5, gt=0, le=1)
    """The share of such a patch that is its core."""
    batch_nodes: int | None = Field(None, ge=1)
    """Rows, padding included, in each slot of a step's batch: 256, up to 4,096 in a large graph."""
