"""Telemetry as Prometheus metrics. `docs/monitoring.md` lists them."""

from distimpute.monitoring.board import Board
from distimpute.monitoring.endpoint import open_endpoint, run_label, serve
from distimpute.monitoring.series import Ended, Update

__all__ = ["Board", "Ended", "Update", "open_endpoint", "run_label", "serve"]
