"""The classical answer: nonlinear least squares, with intervals from its curvature."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, stats

from pathflow_bayes.compile.plan import Plan
from pathflow_bayes.compile.reading import Reading
from pathflow_bayes.describe.likelihoods import NUMPY
from pathflow_bayes.infer.draws import Draws

_CURVE = ("rate_ratio", "hill", "basal", "response", "total", "background")


def wald_table(plan: Plan, draws: Draws, prob: float) -> pd.DataFrame:
    """Each ratio's estimate and Wald interval, taking parents as exact and cells as independent."""
    rows: dict[str, Any] = {}
    for reading in plan.readings.values():
        rows = _least_squares(reading, draws, prob) | rows
    return pd.DataFrame.from_dict(rows, "index", columns=["wald", "wald_lower", "wald_upper"])


def _least_squares(reading: Reading, draws: Draws, prob: float) -> dict[str, Any]:
    equation, start = reading.equation, draws.along(draws.central())
    data = {key: column for key, column in reading.data().items() if key != ("replicate",)}
    owners = {law.node.name for law in equation.laws}
    owners |= {edge.name for law in equation.laws for edge in law.edges}
    keys = [key for key in draws if key[0] in _CURVE and key[1] in owners]
    levels = {parent.name: data["level", parent.name] for parent in equation.parents}
    noise, link = equation.noise(start, data), equation.likelihood.link

    def residuals(logs: np.ndarray) -> np.ndarray:
        trial = dict(zip(keys, np.exp(logs), strict=True))

        def value(*key: str, at: Any = None) -> Any:
            return trial[key] if key in trial else start(*key, at=at)

        level = equation.steady_state(levels, value, data, NUMPY)
        return np.asarray(link(data["observed",], noise, NUMPY) - link(level, noise, NUMPY))

    first = np.log([start(*key) for key in keys])
    best = optimize.least_squares(residuals, first, bounds=(first - 20, first + 20))
    freedom = max(len(best.fun) - len(keys), 1)
    _, sizes, axes = np.linalg.svd(best.jac, full_matrices=False)
    errors = np.sqrt(2 * best.cost / freedom) * np.linalg.norm(
        axes / (sizes[:, None] + 1e-100), axis=0
    )
    margins = stats.t.ppf((1 + prob) / 2, freedom) * errors
    return {
        key[1]: np.exp(log) * np.array([1, 1 - margin, 1 + margin])
        for key, log, margin in zip(keys, best.x, margins, strict=True)
        if key[0] == "rate_ratio"
    }
