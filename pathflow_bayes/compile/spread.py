"""The distribution of a node's log parents, from which their noise can be taken out.

If w is x plus Gaussian noise of sd s, then whatever the distribution of x, its mean given w is
w + s^2 (log p)'(w) and its variance is s^2 + s^4 (log p)''(w). So the slope and curvature of the
observed log density are computed once, and s stays a free parameter.
"""

from dataclasses import dataclass

import numpy as np

_FITTED_CELLS = 10_000
_MOST_COMPONENTS = 3
_ROUNDS = 25


@dataclass(frozen=True)
class Spread:
    """A small Gaussian mixture."""

    log_weights: np.ndarray
    means: np.ndarray
    precisions: np.ndarray

    @classmethod
    def fit(cls, points: np.ndarray, narrowest: np.ndarray) -> "Spread":
        """The mixture with the best BIC. No component is narrower than the declared noise."""
        points = points[:: 1 + len(points) // _FITTED_CELLS]
        count, dimension = points.shape
        narrowest = np.maximum(narrowest, 0.05 * points.std(axis=0) + 1e-6)
        rank = np.argsort(np.argsort(points.sum(axis=1)))
        best, best_score = None, -np.inf
        for size in range(1, _MOST_COMPONENTS + 1):
            shares = np.eye(size)[rank * size // count].T
            for _ in range(_ROUNDS if size > 1 else 1):
                mixture = cls._maximise(points, shares, narrowest)
                shares, _, log_density = mixture._weigh(points)
            free = size * (dimension + 1) * (dimension + 2) / 2
            score = log_density.sum() - free * np.log(count) / 2
            if best is not None and score <= best_score:
                break
            best, best_score = mixture, score
        assert best is not None
        return best

    @classmethod
    def _maximise(cls, points: np.ndarray, shares: np.ndarray, narrowest: np.ndarray) -> "Spread":
        counts = shares.sum(axis=1) + 1e-9
        means = shares @ points / counts[:, None]
        scaled = (points - means[:, None]) / narrowest
        scatter = (shares[:, :, None] * scaled).transpose(0, 2, 1) @ scaled
        # Ten cells' worth of the pooled covariance keeps a component from closing on a few.
        pooled = scatter.sum(axis=0) / len(points)
        variances, axes = np.linalg.eigh((scatter + 10 * pooled) / (counts + 10)[:, None, None])
        precisions = (axes / np.maximum(variances, 1.0)[:, None]) @ axes.transpose(0, 2, 1)
        return cls(np.log(counts / len(points)), means, precisions / np.outer(narrowest, narrowest))

    def _weigh(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each component's share of each point, its pull on it, and the point's log density."""
        offsets = self.means[:, None] - points
        pulls = offsets @ self.precisions
        heights = self.log_weights + np.linalg.slogdet(self.precisions)[1] / 2
        logs = heights[:, None] - np.einsum("knd,knd->kn", offsets, pulls) / 2
        top = logs.max(axis=0)
        shares = np.exp(logs - top)
        total = shares.sum(axis=0)
        return shares / total, pulls, top + np.log(total)

    @property
    def noise_limits(self) -> np.ndarray:
        """By parent, the largest noise that the narrowest component leaves room for."""
        return np.asarray(np.diagonal(self.precisions, axis1=1, axis2=2).max(axis=0) ** -0.5)

    def derivatives(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The slope of the log density and minus its curvature, by parent and point."""
        scores, curvatures = np.empty_like(points.T), np.empty_like(points.T)
        diagonals = np.diagonal(self.precisions, axis1=1, axis2=2)[:, None]
        for start in range(0, len(points), _FITTED_CELLS):
            part = slice(start, start + _FITTED_CELLS)
            shares, pulls, _ = self._weigh(points[part])
            scores[:, part] = np.einsum("kn,knd->dn", shares, pulls)
            bends = np.einsum("kn,knd->dn", shares, diagonals - pulls**2)
            curvatures[:, part] = bends + scores[:, part] ** 2
        return scores, curvatures
