"""A posterior over direct, signed edges, from cells, a screen and prior knowledge."""

from pathflow_bayes.ask.structure.inference import infer_structure
from pathflow_bayes.ask.structure.result import Structure

__all__ = ["Structure", "infer_structure"]
