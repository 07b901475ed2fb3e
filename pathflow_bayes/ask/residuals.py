"""Each cell's own noise, including that of cells whose value is known only to a range."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special

from pathflow_bayes.describe.equation import Equation
from pathflow_bayes.describe.likelihoods import NUMPY, Binomial, Noise


def at_rows(columns: Mapping[Any, Any], rows: Any) -> dict[Any, Any]:
    """Some cells of a mapping that holds both columns and constants."""
    return {key: x[rows] if np.ndim(x) else x for key, x in columns.items()}


def are_counts(equation: Equation, y: np.ndarray) -> bool:
    """Whether the values are whole molecules."""
    return isinstance(equation.likelihood, Binomial) and bool(np.all(y == np.round(y)))


def normal_scores(
    equation: Equation, y: np.ndarray, location: Any, variance: Any, noise: Noise, luck: np.ndarray
) -> np.ndarray:
    """Randomised quantile residuals, which are standard normal if the model is right.

    `luck` is uniform by cell. It places a count or a censored value within its range.
    """

    def score(values: Any) -> np.ndarray:
        found = equation.likelihood.score(values, location, variance, noise, NUMPY)
        return np.asarray(np.broadcast_to(found, y.shape))

    scores = score(y + luck - 0.5 if are_counts(equation, y) else y)
    if not equation.limits:
        return scores
    dropout = noise.get("dropout", 0.0)
    below = dropout + (1 - dropout) * special.ndtr(scores)
    for end in equation.limits:
        edge = dropout + (1 - dropout) * special.ndtr(score(noise[end]))
        if end == "floor":
            below = np.where(y <= noise[end], luck * edge, below)
        else:
            below = np.where(y >= noise[end], 1 - luck * (1 - edge), below)
    return np.asarray(special.ndtri(np.clip(below, 1e-15, 1 - 1e-15)))


def unrecorded(
    equation: Equation, y: np.ndarray, location: Any, variance: Any, noise: Noise, luck: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A draw of what each value was before limits and counting, and of which cells dropped out."""
    values = y + luck - 0.5 if are_counts(equation, y) else y.copy()
    dropped = np.zeros(len(y), bool)
    for end in equation.limits:
        rows = np.flatnonzero(y <= noise[end] if end == "floor" else y >= noise[end])
        own = at_rows({**noise, "location": location, "variance": variance}, rows)
        centre = (own["location"], own["variance"])
        edge = special.ndtr(equation.likelihood.score(own[end], *centre, own, NUMPY))
        if end == "floor":
            chance = luck[rows] * (own["dropout"] + (1 - own["dropout"]) * edge)
            dropped[rows] = lost = chance < own["dropout"]
            # A cell that dropped out may have had any level, so it gets the median.
            below = np.where(lost, 0.5, (chance - own["dropout"]) / (1 - own["dropout"]))
        else:
            below = 1 - luck[rows] * (1 - edge)
        scores = special.ndtri(np.clip(below, 1e-9, 1 - 1e-9))
        drawn = equation.likelihood.holding(scores, own)(*centre)
        beyond = (np.minimum if end == "floor" else np.maximum)(drawn, own[end])
        values[rows] = np.where(dropped[rows], drawn, beyond)
    return values, dropped
