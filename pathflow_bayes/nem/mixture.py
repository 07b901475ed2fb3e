"""From p-values to log likelihood ratios, through a three-part Beta-uniform mixture."""

from dataclasses import dataclass

import numpy as np

from pathflow_bayes.nem.vectormath import exp, jit, sum_log_blend

# The density under "effect" vanishes at 1, and no rounded p-value deserves an infinite weight.
_LARGEST_P = 1 - 1e-4
_SMALLEST_P = 1e-300
_SMALLEST_WEIGHT = 1e-6


@dataclass(frozen=True)
class Mixture:
    """The density uniform + near_zero * Beta(a, 1) + falling * Beta(1, b), with a < 1 and b > 2."""

    uniform: float
    near_zero: float
    falling: float
    a: float
    b: float

    @classmethod
    def fit(cls, pvalues: np.ndarray) -> "Mixture":
        """Fit by EM, leaving out missing values."""
        p = _inside(pvalues[~np.isnan(pvalues)])
        return cls(*_expectation_maximisation(np.log(p), np.log1p(-p)))

    def cdf(self, p: np.ndarray) -> np.ndarray:
        """The share of p-values expected at or below `p`."""
        return (
            self.uniform * p + self.near_zero * p**self.a + self.falling * (1 - (1 - p) ** self.b)
        )

    def log_ratios(self, pvalues: np.ndarray) -> np.ndarray:
        """The log density of each p-value under "effect"; under "no effect" it is 0."""
        p = _inside(pvalues)
        excess = self.near_zero * self.a * np.expm1((self.a - 1) * np.log(p))
        excess += self.falling * self.b * (1 - p) ** (self.b - 1)
        return np.log(excess / (self.near_zero * (1 - self.a) + self.falling))


def _inside(pvalues: np.ndarray) -> np.ndarray:
    """Read p = 0 as "below all the others", so that it does not bend the fit."""
    smallest = np.min(pvalues, where=pvalues > 0, initial=1 / (1 + pvalues.size))
    return pvalues.clip(max(smallest / 2, _SMALLEST_P), _LARGEST_P)


@jit
def _expectation_maximisation(log_p: np.ndarray, log_q: np.ndarray) -> tuple[float, ...]:
    uniform, near_zero, falling, a, b = 0.5, 0.25, 0.25, 0.3, 10.0
    density, before = np.empty(log_p.size), -1e300
    for _ in range(2000 if log_p.size else 0):
        zero_count = zero_logs = falling_count = falling_logs = 0.0
        for e in range(log_p.size):
            zero_part = near_zero * a * exp((a - 1) * log_p[e])
            falling_part = falling * b * exp(max((b - 1) * log_q[e], -100.0))
            density[e] = uniform + zero_part + falling_part
            zero_share, falling_share = zero_part / density[e], falling_part / density[e]
            zero_count += zero_share
            zero_logs -= zero_share * log_p[e]
            falling_count += falling_share
            falling_logs -= falling_share * log_q[e]
        log_likelihood = sum_log_blend(1.0, density, 0.0, density)
        if abs(log_likelihood - before) < 1e-5:
            break
        before = log_likelihood
        a = min(zero_count / zero_logs, 0.99)
        b = min(max(falling_count / falling_logs, 2.01), 1e6)
        near_zero = max(zero_count / log_p.size, _SMALLEST_WEIGHT)
        falling = max(falling_count / log_p.size, _SMALLEST_WEIGHT)
        uniform = max(1 - near_zero - falling, _SMALLEST_WEIGHT)
    return uniform, near_zero, falling, a, b
