"""Whether the data, rather than the prior, put an end to an interval."""

from dataclasses import dataclass

import numpy as np
from scipy import special

# A ratio whose 95% interval spans more than this factor is not called identified.
WIDEST = 20.0


@dataclass(frozen=True)
class Support:
    """Which ends of a ratio's interval the data hold up."""

    lower: bool
    upper: bool
    narrow: bool

    @property
    def identified(self) -> bool:
        return self.lower and self.upper and self.narrow

    @classmethod
    def of(cls, saturation: np.ndarray, log_prior: np.ndarray) -> "Support":
        """Judge draws of a unit-free log ratio, given the log prior of the node's law at each.

        Along a ridge several ratios move together, so it takes all their priors to tell what the
        data have added.
        """
        low, high = np.quantile(saturation, [0.025, 0.975])
        if low == high:
            return cls(False, False, True)
        rank = np.argsort(np.argsort(saturation)) / len(saturation)
        position = special.ndtri(np.clip(rank, 0.002, 0.998))
        trend = np.polynomial.Polynomial.fit(position, log_prior, 3)(position)
        narrow = bool(high - low < np.log(WIDEST))
        return cls(_falls(saturation, trend), _falls(-saturation, trend), narrow)


def _falls(logs: np.ndarray, log_prior: np.ndarray) -> bool:
    """Whether the likelihood, which is the posterior over the prior, drops across the lower tail.

    From the inner slice to the outer one a Gaussian likelihood drops to 0.18. A plateau stays at 1.
    """
    edges = np.quantile(logs, [0.0025, 0.04, 0.25])
    weights = np.exp(log_prior.min() - log_prior)
    outer, inner = (weights[(logs >= edges[n]) & (logs <= edges[n + 1])].sum() for n in (0, 1))
    widths = np.diff(edges)
    return bool(outer * widths[1] < 0.45 * inner * widths[0])
