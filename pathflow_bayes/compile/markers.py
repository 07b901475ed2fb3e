"""What one column's values say by themselves: their scale, limits and additive noise."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import optimize, special

from pathflow_bayes.compile.cells import is_design

# Stands in for a dose of zero, so that its powers have gradients.
ALMOST_ZERO = 1e-30
_SUMMARY_CELLS = 400


@dataclass(frozen=True)
class Limit:
    """Cells pile up at `reading`, which stands for anything beyond `threshold`."""

    reading: float
    threshold: float
    share: float


class Marker:
    """One node's measured values, with none missing."""

    def __init__(self, values: np.ndarray) -> None:
        self.designed = is_design(values)
        ordered = np.sort(values[~np.isnan(values)])
        positive = ordered[ordered > 0] if ordered[-1] > 0 else np.ones(1)
        self.lowest = float(ordered[0])
        self.typical = float(np.median(positive))
        self.limits: dict[str, Limit] = {}
        if floor := _randomised_zeros(ordered) or _pile(ordered, certain=self.lowest == 0):
            self.limits["floor"] = floor
        if ceiling := _pile(ordered[::-1], certain=False):
            self.limits["ceiling"] = ceiling
        self.smallest_positive = float(positive[0])
        # Readings may run down to almost nothing, which the true levels of zeros do not.
        self._dim = min(0.05 * self.typical, 0.7 * float(positive[len(positive) // 50]))
        inside = ordered[~self.at("floor", ordered) & ~self.at("ceiling", ordered)]
        self._inside = len(inside)
        # Evenly spaced quantiles stand for all the cells.
        count = min(len(inside), _SUMMARY_CELLS)
        self._quantiles = inside[
            ((np.arange(count) + 0.5) * len(inside) / max(count, 1)).astype(int)
        ]

    def at(self, end: str, values: np.ndarray) -> np.ndarray:
        """Which values are at the floor or the ceiling."""
        if end not in self.limits:
            return np.zeros(len(values), bool)
        threshold = self.limits[end].threshold
        return values <= threshold if end == "floor" else values >= threshold

    def guess(self, end: str) -> float:
        """A plausible true level for the cells at a limit."""
        threshold = self.limits[end].threshold
        return max(0.7 * threshold, self._dim) if end == "floor" else 1.3 * threshold

    @property
    def blurred(self) -> bool:
        """Whether some cells' levels are uncertain before any parent noise is counted."""
        return not self.designed and (self.lowest <= 0 or bool(self.limits))

    def level(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's positive level as a parent, and the variance of its log."""
        blur = np.zeros(len(values))
        if self.designed:
            return np.maximum(values, ALMOST_ZERO * self.typical), blur
        if self.lowest > 0 or len(self._quantiles) < 5:
            level = np.where(values > 0, values, self.smallest_positive / 2)
        else:
            readings, levels, variances = self._without_additive_noise
            level = np.interp(values, readings, levels) + np.maximum(values - readings[-1], 0)
            blur = np.interp(values, readings, variances, right=0.0)
        for end in self.limits:
            piled = self.at(end, values)
            level[piled], blur[piled] = self.guess(end), 0.25
        return level, blur

    @cached_property
    def _without_additive_noise(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Readings, and the log-normal that matches the true level's posterior at each.

        Readings are modelled as a mixture of two log-normals plus Gaussian noise.
        """
        readings = self._quantiles / self.typical
        floor = self.limits["floor"].threshold / self.typical if "floor" in self.limits else None
        below = readings[readings < 0]
        start = np.log(np.sqrt(np.mean(below**2)) if len(below) else 0.05)

        def surprise(shape: np.ndarray) -> float:
            mass, _ = _posterior(readings, shape)
            log_density = np.log(mass.sum(axis=1) + 1e-300).mean()
            if floor is not None:
                log_density -= np.log(_share_above(floor, shape))
            # Weak priors; with no negative values, the noise must earn its place.
            penalty = np.sum((shape[:5] - first[:5]) ** 2) / 8 + 2 * np.exp(shape[5] - start)
            return float(penalty / self._inside - log_density)

        first = np.array([0.0, -0.7, 0.3, -0.2, -0.5, start])
        bounds = [(-4, 4), (-8, 8), (-8, 8), (-2, 1.2), (-2, 1.2), (-7, 3)]
        shape = optimize.minimize(surprise, first, method="SLSQP", bounds=bounds, tol=1e-6).x
        sd = np.exp(shape[5])
        grid = sd * np.sinh(np.linspace(np.arcsinh(-4), np.arcsinh(100), 120))
        mass, levels = _posterior(grid, shape)
        mass = (mass + 1e-300) / (mass + 1e-300).sum(axis=1, keepdims=True)
        mean = (mass * levels).sum(axis=1)
        # Matching the mean root, not the mean square, suits curves that saturate.
        variance = 4 * np.log(mean / (mass * np.sqrt(levels)).sum(axis=1) ** 2)
        return grid * self.typical, mean * np.exp(-variance / 2) * self.typical, variance


def _true_level_cdf(levels: np.ndarray, shape: np.ndarray) -> np.ndarray:
    weight, logs = special.expit(shape[0]), np.log(levels + 1e-300)
    first, second = (special.ndtr((logs - shape[k]) / np.exp(shape[k + 2])) for k in (1, 2))
    return np.asarray(weight * first + (1 - weight) * second)


def _slices(readings: np.ndarray, shape: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The edges of thin slices of the true levels near each reading, and their middles."""
    reach = 4 * np.exp(shape[5])
    low, high = np.maximum(readings - reach, 0), np.maximum(readings, 0) + reach
    edges = low[:, None] + (high - low)[:, None] * np.linspace(0, 1, 21) ** 1.5
    return edges, (edges[:, 1:] + edges[:, :-1]) / 2


def _posterior(readings: np.ndarray, shape: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    edges, levels = _slices(readings, shape)
    sd = np.exp(shape[5])
    noise = np.exp(-0.5 * ((readings[:, None] - levels) / sd) ** 2) / (sd * np.sqrt(2 * np.pi))
    return np.diff(_true_level_cdf(edges, shape)) * noise, levels


def _share_above(floor: float, shape: np.ndarray) -> float:
    edges, levels = _slices(np.array([floor]), shape)
    cdf = _true_level_cdf(edges[0], shape)
    passing = special.ndtr((levels[0] - floor) / np.exp(shape[5]))
    return float(1 - cdf[-1] + np.diff(cdf) @ passing) + 1e-12


def _randomised_zeros(ordered: np.ndarray) -> Limit | None:
    """A floor at zero, if zero counts were spread out below it, as CyTOF software does.

    Noise around positive levels cannot put more values just below zero than just above.
    """
    negative, positive = ordered[ordered < 0], ordered[ordered > 0]
    if not len(negative) or not len(positive):
        return None
    width = -np.quantile(negative, 0.25)
    below, above = np.sum(negative >= -width), np.sum(positive <= width)
    if below < 1.2 * above + 4 * np.sqrt(below + above):
        return None
    return Limit(0.0, float(positive[0] / 2), 1 - len(positive) / len(ordered))


def _pile(ordered: np.ndarray, certain: bool) -> Limit | None:
    """The limit at the start of sorted values, if more cells tie there than rounding explains."""
    starts = np.flatnonzero(np.diff(ordered, prepend=np.nan, append=np.nan))[:7]
    if len(starts) < 4:
        return None
    counts = np.diff(starts)
    if not certain and counts[0] < 2 + 3 * counts[1:].mean():
        return None
    reading, following, then = ordered[starts[:3]]
    # Half a step before the next value, or halfway to it if the steps are even.
    step = min(abs(then - following), abs(following - reading)) * np.sign(following - reading)
    return Limit(float(reading), float(following - step / 2), counts[0] / len(ordered))
