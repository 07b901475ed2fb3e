"""Bayesian kinetics and network structure for signalling pathways."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pathflow_bayes.describe.pathway import Pathway as Pathway

__version__ = "0.1.0"

# Names load on first use, so that `pathflow_bayes.nem` never pays for PyMC.
_HOMES = {
    "Pathway": "describe.pathway",
}
_SUBPACKAGES = ("datasets", "nem")

__all__ = [*_HOMES, *_SUBPACKAGES]


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
