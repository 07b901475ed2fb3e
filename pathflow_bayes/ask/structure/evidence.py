"""The kinetic evidence for one mechanism, from the density that `Model` fits."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from pathflow_bayes.ask.edges import plain_curve, typical_levels
from pathflow_bayes.ask.structure.integration import gaussian_points, integrate
from pathflow_bayes.ask.structure.mechanisms import Mechanism
from pathflow_bayes.ask.structure.noise_shape import log_shape_evidence
from pathflow_bayes.ask.structure.panel import Panel
from pathflow_bayes.compile.programs import Compiled, compile_block
from pathflow_bayes.compile.reading import Reading
from pathflow_bayes.describe.defaults import DEFAULTS
from pathflow_bayes.describe.likelihoods import NUMPY
from pathflow_bayes.infer.draws import Draws
from pathflow_bayes.infer.modes import find_modes

# From a third of its typical level to three times it, a parent that matters moves the log of its
# child by more than about this.
LEAST_EFFECT = 0.15
_REACH = 3.0
_PRIOR_SHARES: dict[Any, float] = {}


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
    panel: Panel, mechanism: Mechanism, rng: np.random.Generator, alongside: tuple[str, ...] = ()
) -> Evidence:
    """The evidence for a mechanism in which every parent matters.

    The default prior lets a ratio be so small that its edge does nothing, and no number of cells
    could then speak against the edge. Such ratios are weighed down, and the prior renormalised.
    """
    plan = panel.plan(mechanism, alongside)
    reading, (block,) = plan.readings[mechanism.child], plan.blocks
    compiled = compile_block(block, plan.data(block))
    relevance = partial(log_relevance, compiled, reading)
    with np.errstate(all="ignore"):
        integral = integrate(compiled.density, relevance, rng)
        kinetic = integral.log_value - _log_prior_share(compiled, reading)
        draws = compiled.quantities(integral.points)
    cooperativity = {
        edge.name: _against_one(draws["hill", edge.name], integral.weights)
        for edge in mechanism.edges()
    }
    peak = Draws(compiled.quantities(integral.peak[None]))
    quantiles, residuals = _residuals(panel, reading, peak)
    return Evidence(kinetic, log_shape_evidence(quantiles), cooperativity, residuals)


def log_relevance(compiled: Compiled, reading: Reading, points: np.ndarray) -> np.ndarray:
    """A smooth step from minus infinity, where some parent does nothing, to 0 where all matter."""
    value, found = Draws(compiled.quantities(points)).across(), np.zeros(len(points))
    for parent, typical in typical_levels(reading).items():
        ends = plain_curve(reading, value, {parent: typical * np.array([1 / _REACH, _REACH])})
        found -= np.log1p((LEAST_EFFECT / np.log(ends[:, 1] / ends[:, 0])) ** 4)
    return np.nan_to_num(found, nan=-1e3, neginf=-1e3)


def _log_prior_share(compiled: Compiled, reading: Reading) -> float:
    """The prior mean of the relevance. It has no units, so it depends on the program alone."""
    program = compiled.density.program
    if not reading.equation.parents:
        return 0.0
    if program not in _PRIOR_SHARES:
        prior, rng = compiled.density.over([]), np.random.default_rng(0)
        mode = find_modes(prior, rng)[0]
        points = gaussian_points(mode, 4000, rng)
        offsets = points - mode.point
        logs = prior(points) + np.sum(offsets @ np.linalg.inv(mode.covariance) * offsets, 1) / 2
        # The replicates' funnels would swamp the weights, and have no bearing on the relevance.
        logs = np.zeros(len(points)) if program.pooled else logs
        share = special.logsumexp(log_relevance(compiled, reading, points), b=special.softmax(logs))
        # Rounded, so that it cannot matter which mechanism came first.
        _PRIOR_SHARES[program] = round(float(share), 2)
    return _PRIOR_SHARES[program]


def _against_one(exponents: np.ndarray, weights: np.ndarray) -> float:
    """Savage and Dickey's ratio, with the posterior of the log exponent taken as Gaussian."""
    logs = np.log(np.clip(exponents, 1e-9, 1e9))
    mean = weights @ logs
    variance = weights @ (logs - mean) ** 2 + 1e-8
    prior_sd = dict(DEFAULTS["hill"].prior.arguments)["sigma"]
    return float(mean**2 / variance + np.log(variance / prior_sd**2)) / 2


def _residuals(panel: Panel, reading: Reading, peak: Draws) -> tuple[np.ndarray, np.ndarray]:
    """The quantiles of the cells between the limits, and every cell's normal score."""
    equation, rows, value = reading.equation, reading.rows(reading.cells), peak.along(0)
    data = reading.data()
    noise = equation.noise(value, data)
    location, variance = equation.expectation(value, data, NUMPY)

    def score(y: Any) -> np.ndarray:
        with np.errstate(all="ignore"):
            found = equation.likelihood.score(y, location, variance, noise, NUMPY)
        return np.clip(np.nan_to_num(found), -6, 6)

    scores, observed = score(panel.untied[reading.name][rows]), data["observed",]
    inside = (observed > noise.get("floor", -np.inf)) & (observed < noise.get("ceiling", np.inf))
    low = special.ndtr(score(noise["floor"])) if "floor" in noise else 0.0
    high = special.ndtr(score(noise["ceiling"])) if "ceiling" in noise else 1.0
    quantiles = (special.ndtr(scores) - low) / np.maximum(high - low, 1e-12)

    if ("gain", reading.name) in peak:
        # What the replicates' gains took up is left for further parents to explain.
        gains = value("gain", reading.name, at=data["replicate",])
        scores = scores + np.log(gains) / np.median(noise["noise"])
    residuals = np.full(panel.cells.count, np.nan)
    residuals[rows] = scores
    return quantiles[inside], residuals
