"""DPGAN (Zheng et al., arXiv 2404.17164). docs/methods/dpgan.md sets the code beside the paper."""

from distimpute.models.dpgan.config import DpganConfig
from distimpute.models.dpgan.model import Dpgan

__all__ = ["Dpgan", "DpganConfig"]
