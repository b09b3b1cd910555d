"""RITR and ITR (Tu et al., arXiv 2302.07524), in linear time. See docs/methods/ritr.md."""

from distimpute.models.ritr.config import ItrConfig, RitrConfig
from distimpute.models.ritr.model import Itr, Ritr

__all__ = ["Itr", "ItrConfig", "Ritr", "RitrConfig"]
