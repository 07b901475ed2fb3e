"""The integral of a block's density: the marginal likelihood."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from pathflow_bayes.compile.native.density import Density
from pathflow_bayes.infer.independence import laplace_mixture
from pathflow_bayes.infer.modes import Mode, find_modes
from pathflow_bayes.infer.surrogate import Surrogate

_POINTS = 800
_ROUNDS = 8
# An effective sample of this size leaves a standard error of about 0.1 nats.
_ENOUGH = 100
_FEW_CELLS = 1500
_CHECKED_POINTS = 64

type LogWeight = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Integral:
    """The log of an integral, the density's highest `peak`, and `points` with their `weights`."""

    log_value: float
    peak: np.ndarray
    points: np.ndarray
    weights: np.ndarray


def integrate(density: Density, log_weight: LogWeight, rng: np.random.Generator) -> Integral:
    """Integrate the density times a weight.

    Importance sampling follows the ridges and plateaus that Laplace's method misjudges. Replicates
    bring too many parameters for it, and get Laplace's method with their variances integrated out.
    """
    modes = find_modes(density, rng)
    if not density.program.pooled:
        return _sampled(density, log_weight, modes, rng)
    peaks = np.array([mode.point for mode in modes])
    masses = np.array([mode.log_mass + _pooling_gain(density, mode) for mode in modes])
    masses += log_weight(peaks)
    best = modes[int(masses.argmax())]
    points = gaussian_points(best, _POINTS // 4, rng)
    weights = np.full(len(points), 1 / len(points))
    return Integral(float(special.logsumexp(masses)), best.point, points, weights)


def gaussian_points(mode: Mode, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draws from the Gaussian that matches a mode."""
    return rng.multivariate_normal(mode.point, mode.covariance, count, method="cholesky")


def _sampled(
    density: Density, log_weight: LogWeight, modes: list[Mode], rng: np.random.Generator
) -> Integral:
    proposal, stand_in = laplace_mixture(modes), None
    if density.cells > _FEW_CELLS:
        stand_in = Surrogate(density, proposal.draw(_CHECKED_POINTS, rng), rng)
    estimates, worths = [], []
    for round_ in range(_ROUNDS):
        points = proposal.draw(_POINTS * (1 + round_ // 2), rng)
        heights = (stand_in.density if stand_in else density)(points)
        logs = np.maximum(heights + log_weight(points) - proposal.log_density(points), -1e300)
        weights, worth = _normalised(logs)
        estimate = special.logsumexp(logs) - np.log(len(logs))
        if stand_in:
            checked = rng.choice(len(points), _CHECKED_POINTS // 2, p=weights)
            errors = density(points[checked]) - heights[checked]
            estimate += special.logsumexp(errors) - np.log(len(errors))
            worth = min(worth, _ENOUGH / max(4 * np.var(errors), 1e-9))
        estimates.append(estimate)
        worths.append(worth)
        # A first proposal can fit the peak well and miss the ridge, so it is never the last.
        if round_ and worth > _ENOUGH:
            break
        flattened, flat_worth = weights, _normalised(logs)[1]
        while flat_worth < min(5 * density.dimension, np.sum(logs > -1e200) / 2):
            logs = 0.7 * logs
            flattened, flat_worth = _normalised(logs)
        if stand_in:
            stand_in.improve(points[rng.choice(len(points), _CHECKED_POINTS // 2, p=flattened)])
        proposal = proposal.refitted(points, flattened * flat_worth, 1)
        if round_ and len(proposal.weights) < 4:
            proposal = proposal.split(points, flattened * flat_worth, 1)
            proposal = proposal.refitted(points, flattened * flat_worth, 2)
    # The last two rounds, each by its precision.
    log_value = np.average(estimates[-2:], weights=np.array(worths[-2:]) + 1e-9)
    return Integral(float(log_value), modes[0].point, points, weights)


def _normalised(logs: np.ndarray) -> tuple[np.ndarray, float]:
    """Weights that sum to one, and their effective number."""
    weights = special.softmax(logs)
    return weights, float(1 / (weights @ weights))


def _pooling_gain(density: Density, mode: Mode) -> float:
    """What Laplace's method misses in the funnel between each variance and the effects under it.

    With the likelihood taken as Gaussian, the effects integrate out in closed form at any variance.
    """
    prior, precision = density.over([]), np.linalg.inv(mode.covariance)
    variances = [variance for variance, _ in density.program.pooled]
    rest = np.delete(np.arange(density.dimension), variances)
    given_variances = np.zeros_like(precision)
    given_variances[np.ix_(rest, rest)] = np.linalg.inv(precision[np.ix_(rest, rest)])
    gain = -np.linalg.slogdet(2 * np.pi * mode.covariance[np.ix_(variances, variances)])[1] / 2
    step = 0.1
    shifts = np.arange(-3, 7, step)
    for variance, effects in density.program.pooled:
        moved = np.tile(mode.point, (len(shifts), 1))
        moved[:, variance] += shifts
        spreads, axes = np.linalg.eigh(given_variances[np.ix_(effects, effects)])
        # No effect is less certain than its prior makes it.
        spreads = np.clip(spreads, 0, np.exp(mode.point[variance]))
        centres = axes.T @ mode.point[effects]
        tighter = (np.exp(-moved[:, variance]) - np.exp(-mode.point[variance]))[:, None]
        shrink = 1 + tighter * spreads
        moving = ((tighter * centres) ** 2 * spreads / shrink - np.log(shrink)).sum(axis=1) / 2
        gain += special.logsumexp(prior(moved) - prior(mode.point[None]) + moving) + np.log(step)
    return float(gain)
