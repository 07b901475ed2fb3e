"""A few hundred weighted cells that stand in for all of them while moves are proposed.

Samplers explore the stand-in and then accept or reject against the full data, so its errors cost
efficiency and never bias.
"""

import numpy as np

from pathflow_bayes.compile.native.density import Density, Stratum

_CELLS = 256
_FEWEST_PER_STRATUM = 128
_HELD_VALUES = 2_000_000
# The variance, in nats, of the misfit that the weights accept rather than move far.
_SLACK = 0.003


class Surrogate:
    """`density` is the stand-in, or the exact density where the cells are too few to gain."""

    def __init__(self, exact: Density, points: np.ndarray, rng: np.random.Generator) -> None:
        self.exact = self.density = exact
        quotas = [max(_FEWEST_PER_STRATUM, _CELLS * s.size // exact.cells) for s in exact.strata]
        if 2.5 * sum(map(min, quotas, (s.size for s in exact.strata))) > exact.cells:
            return
        self._prior = exact.over([])
        self._points, self._totals = points[:0], np.empty((len(quotas), 0))
        # Cells that react strongly to the parameters are likelier to be kept.
        reactions = [np.zeros(stratum.size) for stratum in exact.strata]
        for pair in points[:12].reshape(-1, 2, exact.dimension):
            for total, each in zip(reactions, exact.pointwise(pair), strict=True):
                total += np.nan_to_num(each[0] - each[1], posinf=0, neginf=0) ** 2
        self._base = exact.over(
            list(map(_choose, exact.strata, reactions, quotas, [rng] * len(quotas)))
        )
        self.improve(points)

    @property
    def is_exact(self) -> bool:
        return self.density is self.exact

    def improve(self, points: np.ndarray) -> float:
        """Match the full data at more points. Returns how far off the stand-in was there."""
        batches = np.array_split(
            points, min(len(points), 1 + len(points) * self.exact.cells // _HELD_VALUES)
        )
        totals = np.hstack(
            [[each.sum(axis=1) for each in self.exact.pointwise(b)] for b in batches]
        )
        finite = np.isfinite(totals.sum(axis=0))
        points, totals = points[finite], totals[:, finite]
        error = np.inf
        if not self.is_exact:
            error = float(np.std(self.density(points) - self._prior(points) - totals.sum(axis=0)))
        self._points = np.vstack([self._points, points])[-500:]
        self._totals = np.hstack([self._totals, totals])[:, -500:]

        # Points far outside the posterior count for little.
        heights = self._totals.sum(axis=0) + self._prior(self._points)
        trust = 1 / np.maximum((heights.max() - heights) / (5 + self.exact.dimension), 1) ** 2
        fitted = []
        pointwise = self._base.pointwise(self._points)
        for stratum, each, total in zip(self._base.strata, pointwise, self._totals, strict=True):
            weights = stratum.table[0]
            design = np.column_stack([each * weights, total - each @ weights])
            design = trust[:, None] * (design - np.average(design, axis=0, weights=trust**2))
            left, sizes, right = np.linalg.svd(design[:, :-1], full_matrices=False)
            change = right.T @ (sizes / (sizes**2 + _SLACK) * (left.T @ design[:, -1]))
            fitted.append(stratum.subset(np.arange(stratum.size), weights * (1 + change)))
        self.density = self.exact.over(fitted)
        return error


def _choose(
    stratum: Stratum, reaction: np.ndarray, quota: int, rng: np.random.Generator
) -> Stratum:
    """A systematic sample in proportion to `reaction`, weighted to be unbiased."""
    if stratum.size <= quota:
        return stratum
    size = np.sqrt(reaction) + np.sqrt(reaction).mean() + 1e-300
    chance = size * quota / size.sum()
    order = rng.permutation(stratum.size)
    cells = np.unique(order[np.searchsorted(np.cumsum(chance[order]), np.arange(quota) + 0.5)])
    return stratum.subset(cells, 1 / np.minimum(chance[cells], 1))
