"""The distribution of a node's log parents, from which their noise can be taken out.

If w is x plus Gaussian noise of sd s, then whatever the distribution of x, its mean given w is
w + s^2 (log p)'(w) and its variance is s^2 + s^4 (log p)''(w). So the slope and curvature of the
observed log density are computed once, and s stays a free parameter.
"""

from dataclasses import dataclass

import numpy as np

_FITTED_CELLS = 100_000
_PIECE = 8192
_MOST_COMPONENTS = 4
_CYCLES = 20
# What a parameter must gain, in nats. BIC asks more, and leaves a skew that biases the ratios.
_PRICE = 1.0
# Sampling error in the third moment alone would give 1.22; higher ones add to it.
_SKEW_ERROR = 3.0


@dataclass(frozen=True)
class Spread:
    """A small Gaussian mixture, and the number of cells that it was fitted to."""

    log_weights: np.ndarray
    means: np.ndarray
    precisions: np.ndarray
    cells: float

    @classmethod
    def fit(cls, points: np.ndarray, narrowest: np.ndarray) -> "Spread":
        """The mixture with as many components as pay. None is narrower than the declared noise."""
        points = points[:: 1 + (len(points) - 1) // _FITTED_CELLS]
        narrowest = np.maximum(narrowest, 0.05 * points.std(axis=0) + 1e-6)
        extended = np.vstack([np.ones(len(points)), (points / narrowest).T])
        rows, columns = np.triu_indices(len(extended))
        products = extended[rows] * extended[columns]
        ranked = products[:, np.argsort(points.sum(axis=1))]
        fits: list[tuple[float, Spread]] = []
        for size in range(1, _MOST_COMPONENTS + 1):
            parts = np.array_split(ranked, size, axis=1)
            height, mixture = _converge(products, np.array([part.sum(axis=1) for part in parts]))
            score = height - _PRICE * size * len(products)
            if fits and score <= fits[-1][0]:
                break
            fits.append((score, mixture))
        best = fits[-1][1]
        precisions = best.precisions / np.outer(narrowest, narrowest)
        return cls(best.log_weights, best.means * narrowest, precisions, len(points))

    @property
    def _heights(self) -> np.ndarray:
        return np.asarray(self.log_weights + np.linalg.slogdet(self.precisions)[1] / 2)

    @property
    def noise_limits(self) -> np.ndarray:
        """By parent, the largest noise that the narrowest component leaves room for."""
        return np.asarray(np.diagonal(self.precisions, axis1=1, axis2=2).max(axis=0) ** -0.5)

    def derivatives(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The slope of the log density and minus its curvature, by parent and point."""
        scores, curvatures = np.empty_like(points.T), np.empty_like(points.T)
        diagonals = np.diagonal(self.precisions, axis1=1, axis2=2)[:, None]
        for start in range(0, len(points), _PIECE):
            part = slice(start, start + _PIECE)
            offsets = self.means[:, None] - points[part]
            pulls = offsets @ self.precisions
            shares, _ = _shares(
                self._heights[:, None] - np.einsum("knd,knd->kn", offsets, pulls) / 2
            )
            scores[:, part] = np.einsum("kn,knd->dn", shares, pulls)
            bends = np.einsum("kn,knd->dn", shares, diagonals - pulls**2)
            curvatures[:, part] = bends + scores[:, part] ** 2
        return scores, curvatures

    def slope_errors(self, points: np.ndarray) -> np.ndarray:
        """By parent and point, one standard error of the slope, in the form that matters.

        An error in the fitted skew bends the parent's scale, and so passes for saturation.
        """
        weights = np.exp(self.log_weights)
        centre = weights @ self.means
        within = np.diagonal(np.linalg.inv(self.precisions), axis1=1, axis2=2)
        sd = np.sqrt(weights @ (within + (self.means - centre) ** 2))
        bend = np.minimum(((points - centre) / sd) ** 2, 9) - 1
        return np.asarray(_SKEW_ERROR * bend / (sd * np.sqrt(self.cells))).T


def _shares(logs: np.ndarray) -> tuple[np.ndarray, float]:
    """Each component's share of each point, and the log density of all the points."""
    top = logs.max(axis=0)
    shares = np.exp(logs - top)
    total = shares.sum(axis=0)
    return shares / total, float(top.sum() + np.log(total).sum())


def _converge(products: np.ndarray, sums: np.ndarray) -> tuple[float, Spread]:
    """EM with squared extrapolation (Varadhan and Roland 2008); plain EM takes hundreds of steps.

    `products` are those of (1, point) with itself, and `sums` their totals in each component.
    """
    best = -np.inf
    for _ in range(_CYCLES):
        height, mixture, once = _step(products, sums)
        if height < best + 0.1 or len(sums) == 1:
            break
        best, (higher, _, twice) = height, _step(products, once)
        change, bend = once - sums, twice - 2 * once + sums
        reach = np.clip(np.linalg.norm(change) / (np.linalg.norm(bend) + 1e-12), 1, 200)
        start, sums = sums, twice
        for length in (reach, reach**0.5):
            leap = start + 2 * length * change + length**2 * bend
            if leap[:, 0].min() > 0 and (landed := _step(products, leap))[0] > higher:
                sums = landed[2]
                break
    return height, mixture


def _step(products: np.ndarray, sums: np.ndarray) -> tuple[float, Spread, np.ndarray]:
    """The mixture that the sums imply, with its log likelihood before it and new sums after it."""
    side = int((2 * len(products)) ** 0.5)
    rows, columns = np.triu_indices(side)
    moments = np.empty((len(sums), side, side))
    moments[:, rows, columns] = moments[:, columns, rows] = sums
    counts = moments[:, 0, 0] + 1e-9
    means = moments[:, 0, 1:] / counts[:, None]
    scatter = moments[:, 1:, 1:] - means[:, :, None] * moments[:, :1, 1:]
    # Ten cells' worth of the pooled covariance keeps a component from closing on a few.
    pooled = scatter.sum(axis=0) / counts.sum()
    variances, axes = np.linalg.eigh((scatter + 10 * pooled) / (counts + 10)[:, None, None])
    precisions = (axes / np.maximum(variances, 1.0)[:, None]) @ axes.transpose(0, 2, 1)
    mixture = Spread(np.log(counts / counts.sum()), means, precisions, counts.sum())

    # A component's log density is linear in the products.
    centring = np.dstack([-means, np.broadcast_to(np.eye(side - 1), precisions.shape)])
    form = -centring.transpose(0, 2, 1) @ precisions @ centring / 2
    form[:, 0, 0] += mixture._heights
    weights = form[:, rows, columns] * np.where(rows == columns, 1, 2)
    height, sums = 0.0, np.zeros_like(sums)
    for start in range(0, products.shape[1], _PIECE):
        piece = products[:, start : start + _PIECE]
        shares, log_density = _shares(weights @ piece)
        height, sums = height + log_density, sums + shares @ piece.T
    return height, mixture, sums
