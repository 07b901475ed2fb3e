"""The kinetic evidence for one mechanism, from the density that `Model` fits."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from pathflow_bayes.ask.structure.integration import integrate
from pathflow_bayes.ask.structure.mechanisms import Mechanism
from pathflow_bayes.ask.structure.noise_shape import log_shape_evidence
from pathflow_bayes.ask.structure.panel import Panel
from pathflow_bayes.ask.structure.relevance import with_relevant_parents
from pathflow_bayes.compile.programs import compile_block
from pathflow_bayes.compile.reading import Reading
from pathflow_bayes.describe.defaults import DEFAULTS
from pathflow_bayes.describe.likelihoods import NUMPY
from pathflow_bayes.infer.draws import Draws


@dataclass(frozen=True)
class Evidence:
    """A mechanism's log marginal likelihood, in two parts, and what its fit leaves behind.

    `cooperativity` is by edge the log Bayes factor for a Hill exponent other than 1. `residuals`
    has a normal score for each cell, and NaN for those that were not used.
    """

    kinetic: float
    shape: float
    cooperativity: dict[str, float]
    residuals: np.ndarray

    @property
    def total(self) -> float:
        return self.kinetic + self.shape


def weigh(
    panel: Panel,
    mechanism: Mechanism,
    rng: np.random.Generator,
    alongside: tuple[str, ...] = (),
    effort: float = 1.0,
) -> Evidence:
    """The evidence for a mechanism in which every parent matters."""
    plan = panel.plan(mechanism, alongside)
    reading, (block,) = plan.readings[mechanism.child], plan.blocks
    compiled = compile_block(block, plan.data(block))
    with np.errstate(all="ignore"):
        integral = integrate(with_relevant_parents(compiled, reading.equation), rng, effort)
        found = compiled.quantities(np.vstack([integral.peak, integral.points]))
    cooperativity = {
        edge.name: _against_one(found["hill", edge.name][1:], integral.weights)
        for edge in mechanism.edges()
    }
    quantiles, residuals = _residuals(panel, reading, Draws(found))
    return Evidence(integral.log_value, log_shape_evidence(quantiles), cooperativity, residuals)


def _against_one(exponents: np.ndarray, weights: np.ndarray) -> float:
    """Savage and Dickey's ratio, with the posterior of the log exponent taken as Gaussian."""
    logs = np.log(np.clip(exponents, 1e-9, 1e9))
    mean = weights @ logs
    variance = weights @ (logs - mean) ** 2 + 1e-8
    prior_sd = dict(DEFAULTS["hill"].prior.arguments)["sigma"]
    return float(mean**2 / variance + np.log(variance / prior_sd**2)) / 2


def _residuals(panel: Panel, reading: Reading, found: Draws) -> tuple[np.ndarray, np.ndarray]:
    """At the first draw: the quantiles of the cells between the limits, and all normal scores."""
    equation, rows, value = reading.equation, reading.rows(reading.cells), found.along(0)
    data = reading.data()
    noise = equation.noise(value, data)
    location, variance = equation.expectation(value, data, NUMPY)

    def score(y: Any) -> np.ndarray:
        with np.errstate(all="ignore"):
            normal = equation.likelihood.score(y, location, variance, noise, NUMPY)
        return np.clip(np.nan_to_num(normal), -6, 6)

    scores, observed = score(panel.untied[reading.name][rows]), data["observed",]
    inside = (observed > noise.get("floor", -np.inf)) & (observed < noise.get("ceiling", np.inf))
    low = special.ndtr(score(noise["floor"])) if "floor" in noise else 0.0
    high = special.ndtr(score(noise["ceiling"])) if "ceiling" in noise else 1.0
    quantiles = (special.ndtr(scores) - low) / np.maximum(high - low, 1e-12)

    if ("gain", reading.name) in found:
        # What the replicates' gains took up is left for further parents to explain.
        gains = value("gain", reading.name, at=data["replicate",])
        scores = scores + np.log(gains) / np.median(noise["noise"])
    residuals = np.full(panel.cells.count, np.nan)
    residuals[rows] = scores
    return quantiles[inside], residuals
