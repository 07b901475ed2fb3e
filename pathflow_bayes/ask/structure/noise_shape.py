"""The evidence that noise has another shape than its likelihood says.

A node with no parents may be skewed or have two peaks. Unless its model allows for that, any
correlated node passes for a parent by explaining the shape. So the quantiles of a node's residuals
get a smooth density of their own, and every mechanism gets the same freedom, lest roots gain by it.
"""

import numpy as np
from scipy import special

# The prior probability that the likelihood's own shape is wrong.
_DOUBT = 0.1
_BINS = 200
_WAVES = np.arange(1, 21)
_BASIS = np.sqrt(2) * np.cos(np.pi * np.outer((np.arange(_BINS) + 0.5) / _BINS, _WAVES))
# The prior sd of the slowest wave in the log density, from a slight misfit to a gross one.
_SIZES = (0.2, 0.7, 2.5)


def log_shape_evidence(quantiles: np.ndarray) -> float:
    """The log Bayes factor for letting values in [0, 1] depart from uniform, doubt included."""
    counts = np.bincount(np.clip(quantiles * _BINS, 0, _BINS - 1).astype(int), minlength=_BINS)
    amplitudes, factors = np.zeros(len(_WAVES)), [0.0]
    for size in _SIZES:
        amplitudes, factor = _laplace(counts, (_WAVES / size) ** 2, amplitudes)
        factors.append(factor)
    chances = [1 - _DOUBT, *[_DOUBT / len(_SIZES)] * len(_SIZES)]
    return float(special.logsumexp(factors, b=chances))


def _laplace(
    counts: np.ndarray, precisions: np.ndarray, amplitudes: np.ndarray
) -> tuple[np.ndarray, float]:
    """The best amplitudes and the log Bayes factor. The problem is concave, so Newton's will do."""
    total = counts.sum()

    def height(at: np.ndarray) -> tuple[float, np.ndarray]:
        logs = _BASIS @ at
        logs -= logs.max() + np.log(np.exp(logs - logs.max()).mean())
        return float(counts @ logs - precisions @ at**2 / 2), np.exp(logs) / _BINS

    best, shares = height(amplitudes)
    for _ in range(50):
        mean = shares @ _BASIS
        curvature = total * ((_BASIS.T * shares) @ _BASIS - np.outer(mean, mean))
        curvature += np.diag(precisions)
        slope = counts @ _BASIS - total * mean - precisions * amplitudes
        step = np.linalg.solve(curvature, slope)
        if step @ slope < 0.01:
            break
        while (trial := height(amplitudes + step))[0] < best:
            step /= 2
        amplitudes, (best, shares) = amplitudes + step, trial
    return amplitudes, best - (np.linalg.slogdet(curvature)[1] - np.log(precisions).sum()) / 2
