"""Fill the missing node attributes of a graph.

>>> filled = distimpute.impute(nodes, edges)  # doctest: +SKIP

Importing the package loads nothing heavy; each name loads what it needs on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from distimpute.errors import UserError

if TYPE_CHECKING:
    from distimpute.api.imputer import Imputer, impute
    from distimpute.api.transform import ImputeFeatures

__all__ = ["ImputeFeatures", "Imputer", "UserError", "impute"]

_MODULES = {"impute": "imputer", "Imputer": "imputer", "ImputeFeatures": "transform"}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.api.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
