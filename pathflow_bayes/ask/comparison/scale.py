"""The one scale on which every candidate for a node is scored."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from pathflow_bayes.compile.reading import Reading
from pathflow_bayes.describe.likelihoods import NUMPY, Binomial, Likelihood, Noise


@dataclass(frozen=True)
class Scale:
    """Densities in the instrument's units, but probabilities at a limit and for `counts`.

    Likelihoods differ in which values they censor, and a probability cannot be set against a
    density. So the cells alone decide which values stand for a range.
    """

    floor: float
    ceiling: float
    counts: bool

    @classmethod
    def of(cls, reading: Reading) -> "Scale":
        """The scale of a child's values."""
        marker, values = reading.markers[reading.name], reading.cells.values[reading.name]
        ends = {end: limit.threshold for end, limit in marker.limits.items()}
        floor, ceiling = ends.get("floor", -np.inf), ends.get("ceiling", np.inf)
        if not reading.total_given:
            return cls(floor, ceiling, counts=False)
        if marker.lowest <= 0:
            floor = max(floor, marker.smallest_positive / 2)
        return cls(floor, ceiling, counts=not np.any(values % 1 > 0))

    def log_score(
        self, likelihood: Likelihood, y: np.ndarray, location: Any, variance: Any, noise: Noise
    ) -> np.ndarray:
        """The log density or probability of each value, with cells along the last axis."""
        dropout = noise.get("dropout", 0.0)
        logs = likelihood.log_density(y, location, variance, noise, NUMPY) + np.log1p(-dropout)
        half = 0.5 * self.counts
        ceiling = np.minimum(self.ceiling, noise.get("total", np.inf) - half)
        under, over = y <= self.floor, y >= ceiling
        ranged = np.flatnonzero(under | over | self.counts)
        if not len(ranged) or (self.counts and isinstance(likelihood, Binomial)):
            return np.asarray(logs)

        def own(item: Any) -> Any:
            return item[..., ranged] if np.shape(item)[-1:] == y.shape else item

        centre = own(location), own(variance), {key: own(x) for key, x in noise.items()}
        low = own(np.where(over, ceiling, y - half))
        high = own(np.where(under, self.floor, y + half))
        low = np.where(own(under), -np.inf, likelihood.score(low, *centre, NUMPY))
        high = np.where(own(over), np.inf, likelihood.score(high, *centre, NUMPY))
        # The nearer tail keeps its digits.
        mass = special.ndtr(np.minimum(high, -low)) - special.ndtr(np.minimum(low, -high))
        logs[..., ranged] = np.log((1 - dropout) * np.abs(mass) + dropout * own(under) + 1e-300)
        return np.asarray(logs)
