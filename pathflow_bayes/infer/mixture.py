"""A mixture of multivariate t distributions, fitted to weighted points."""

from collections.abc import Sequence

import numpy as np
from scipy import special

_NU = 10.0


class Mixture:
    """Components share their degrees of freedom."""

    def __init__(self, weights: np.ndarray, means: np.ndarray, covariances: np.ndarray) -> None:
        self.weights, self.means, self.covariances = weights / weights.sum(), means, covariances
        count, self.dimension = means.shape
        self._roots = np.linalg.cholesky(covariances)
        inverses = np.linalg.inv(self._roots)
        # One matrix product whitens a batch for all the components.
        self._origin = means[0]
        self._whiten = inverses.reshape(count * self.dimension, self.dimension)
        self._offsets = (inverses @ (means - self._origin)[..., None]).reshape(-1, 1)
        self._heights = (
            np.log(self.weights)
            - np.log(np.diagonal(self._roots, axis1=1, axis2=2)).sum(axis=1)
            + special.gammaln((_NU + self.dimension) / 2)
            - special.gammaln(_NU / 2)
            - self.dimension / 2 * np.log(_NU * np.pi)
        )

    @classmethod
    def joined(cls, parts: Sequence[tuple[float, "Mixture", float]]) -> "Mixture":
        """One mixture of (share, mixture, factor on its covariances) parts."""
        return cls(
            np.concatenate([share * part.weights for share, part, _ in parts]),
            np.concatenate([part.means for _, part, _ in parts]),
            np.concatenate([part.covariances * factor for _, part, factor in parts]),
        )

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Independent points, in random order."""
        points = rng.standard_normal((count, self.dimension))
        points *= np.sqrt(_NU / rng.chisquare(_NU, count))[:, None]
        ends = np.cumsum(rng.multinomial(count, self.weights))
        for part, mean, root in zip(
            np.split(points, ends[:-1]), self.means, self._roots, strict=True
        ):
            part[:] = part @ root.T + mean
        return points[rng.permutation(count)]

    def _shares(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each component's share of each point, and the points' log density."""
        white = self._whiten @ (points - self._origin).T
        white -= self._offsets
        white = white.reshape(len(self.weights), self.dimension, -1)
        distances = np.einsum("kdn,kdn->kn", white, white)
        logs = self._heights[:, None] - (_NU + self.dimension) / 2 * np.log1p(distances / _NU)
        top = logs.max(axis=0)
        shares = np.exp(logs - top)
        total = shares.sum(axis=0)
        return shares / total, top + np.log(total)

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """The normalised log density."""
        parts = np.array_split(points, 1 + len(points) // 2048)
        return np.concatenate([self._shares(part)[1] for part in parts])

    def refitted(self, points: np.ndarray, weights: np.ndarray, rounds: int) -> "Mixture":
        """EM on weighted points. Weights are scaled so that they sum to their effective number."""
        mixture = self
        for _ in range(rounds):
            shares = mixture._shares(points)[0] * weights
            counts = shares.sum(axis=1)
            kept = counts > min(1.0, counts.max() / 2)
            shares, counts = shares[kept], counts[kept]
            means = shares @ points / counts[:, None]
            offsets = points - means[:, None]
            scatter = (offsets * shares[..., None]).transpose(0, 2, 1) @ offsets
            # A component with few points keeps much of its former shape.
            memory = self.dimension / 2
            covariances = 0.9 * scatter + memory * mixture.covariances[kept]
            mixture = Mixture(counts + 1, means, covariances / (counts + memory)[:, None, None])
        return mixture

    def split(self, points: np.ndarray, weights: np.ndarray, count: int) -> "Mixture":
        """Halve the `count` components that fit worst, each along its most skewed direction."""
        all_shares = self._shares(points)[0] * weights
        directions, needs = [], []
        for held, mean, root in zip(all_shares, self.means, self._roots, strict=True):
            white = np.linalg.solve(root, (points - mean).T).T
            excess = np.minimum(np.sum(white**2, axis=1), 6 * self.dimension) - self.dimension
            sizes, axes = np.linalg.eigh((white * (held * excess)[:, None]).T @ white)
            directions.append(root @ axes[:, -1])
            needs.append(sizes[-1])
        shares, means, covariances = list(self.weights), list(self.means), list(self.covariances)
        for index in np.argsort(needs)[::-1][:count]:
            step = 0.7 * directions[index]
            shares[index] /= 2
            covariances[index] = covariances[index] - np.outer(step, step)
            shares.append(shares[index])
            covariances.append(covariances[index])
            means.append(means[index] - step)
            means[index] = means[index] + step
        return Mixture(np.array(shares), np.array(means), np.array(covariances))
