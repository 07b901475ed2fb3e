"""Bayesian kinetics and network structure for signalling pathways."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pathflow_bayes.ask.comparison import compare as compare
    from pathflow_bayes.ask.simulation import simulate as simulate
    from pathflow_bayes.ask.structure import infer_structure as infer_structure
    from pathflow_bayes.describe.beliefs import EdgePrior as EdgePrior
    from pathflow_bayes.describe.likelihoods import Binomial as Binomial
    from pathflow_bayes.describe.likelihoods import Gamma as Gamma
    from pathflow_bayes.describe.likelihoods import StudentT as StudentT
    from pathflow_bayes.describe.pathway import Pathway as Pathway
    from pathflow_bayes.describe.perturbations import Abundance as Abundance
    from pathflow_bayes.describe.perturbations import Activate as Activate
    from pathflow_bayes.describe.perturbations import Clamp as Clamp
    from pathflow_bayes.describe.perturbations import Inhibit as Inhibit
    from pathflow_bayes.describe.priors import Prior as Prior
    from pathflow_bayes.fit import Fit as Fit
    from pathflow_bayes.io.cells import read_cells as read_cells
    from pathflow_bayes.io.networks import read_pathway as read_pathway
    from pathflow_bayes.io.networks import write_pathway as write_pathway
    from pathflow_bayes.io.screens import read_screen_table as read_screen_table
    from pathflow_bayes.model import Model as Model
    from pathflow_bayes.model import load as load

__version__ = "0.1.0"

# Names load on first use, so that `pathflow_bayes.nem` never pays for PyMC.
_HOMES = {
    "Abundance": "describe.perturbations",
    "Activate": "describe.perturbations",
    "Binomial": "describe.likelihoods",
    "Clamp": "describe.perturbations",
    "EdgePrior": "describe.beliefs",
    "Fit": "fit",
    "Gamma": "describe.likelihoods",
    "Inhibit": "describe.perturbations",
    "Model": "model",
    "Pathway": "describe.pathway",
    "Prior": "describe.priors",
    "StudentT": "describe.likelihoods",
    "compare": "ask.comparison",
    "infer_structure": "ask.structure",
    "load": "model",
    "read_cells": "io.cells",
    "read_pathway": "io.networks",
    "read_screen_table": "io.screens",
    "simulate": "ask.simulation",
    "write_pathway": "io.networks",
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
