"""Models by name, imported only when asked for."""

import pkgutil
from typing import TYPE_CHECKING

from distimpute.errors import UserError

if TYPE_CHECKING:
    from distimpute.models.contract import Model

AUTO = "auto"
MODELS = {
    "hopnet": "distimpute.models.hopnet:Hopnet",
    "ritr": "distimpute.models.ritr:Ritr",
    "itr": "distimpute.models.ritr:Itr",
    "dpgan": "distimpute.models.dpgan:Dpgan",
    "propagation": "distimpute.models.propagation:Propagation",
    "mean": "distimpute.models.mean:Mean",
}


def model_class(name: str) -> type["Model"]:
    """A built-in model, or one given as `package.module:Class`."""
    from distimpute.models.contract import Model

    if name in MODELS:
        return pkgutil.resolve_name(MODELS[name])
    if ":" not in name:
        names = ", ".join([AUTO, *MODELS])
        raise UserError(f"There is no model {name!r}. Pass {names} or package.module:Class.")
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(
            f"The model {name!r} cannot be imported: {error}. Install it, or set PYTHONPATH."
        ) from error
    if not (isinstance(found, type) and issubclass(found, Model)):
        raise UserError(f"{name!r} is no model. Derive it from distimpute.models.contract.Model.")
    return found
