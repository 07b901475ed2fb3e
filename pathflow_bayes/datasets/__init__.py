"""Example data: bundled with the package, or fetched from its public source and cached."""

from pathflow_bayes.datasets.bundled import pathway, sachs, sachs_perturbations
from pathflow_bayes.datasets.remote import boutros, lun
from pathflow_bayes.datasets.simulated import simulated_screen

__all__ = ["boutros", "lun", "pathway", "sachs", "sachs_perturbations", "simulated_screen"]
