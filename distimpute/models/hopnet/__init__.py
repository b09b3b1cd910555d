"""hopnet: a small network over each row and summaries of its neighbourhood."""

from distimpute.models.hopnet.model import Hopnet

__all__ = ["Hopnet"]
