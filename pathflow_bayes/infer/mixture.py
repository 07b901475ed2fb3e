"""A mixture of multivariate t distributions, fitted to weighted points."""

import numpy as np
from scipy import special

# Each component is mostly a near-Gaussian t, and partly a wide one that bounds the weights in
# tails that no point has reached yet: (share, degrees of freedom, squared scale).
_RADIAL = ((0.85, 20.0, 1.0), (0.15, 4.0, 1.8))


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
        volumes = np.log(np.diagonal(self._roots, axis1=1, axis2=2)).sum(axis=1)
        self._heights = np.log(self.weights) - volumes

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Independent points, in random order."""
        points = rng.standard_normal((count, self.dimension))
        _, nu, scale = np.array(_RADIAL)[(rng.random(count) > _RADIAL[0][0]) * 1].T
        points *= np.sqrt(scale * nu / rng.chisquare(nu))[:, None]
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
        half = self.dimension / 2
        logs = np.stack(
            [
                self._heights[:, None]
                + (np.log(share) - half * np.log(np.pi * nu * scale))
                + (special.gammaln(nu / 2 + half) - special.gammaln(nu / 2))
                - (nu / 2 + half) * np.log1p(distances / (nu * scale))
                for share, nu, scale in _RADIAL
            ]
        )
        top = logs.max(axis=(0, 1))
        shares = np.exp(logs - top).sum(axis=0)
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
            covariances = scatter + memory * mixture.covariances[kept]
            # Small components get more than their due, since they cover the tails.
            shares = counts + 0.02 * counts.sum()
            mixture = Mixture(shares, means, covariances / (counts + memory)[:, None, None])
        return mixture

    def strongest(self, count: int) -> "Mixture":
        """Without all but the heaviest components."""
        kept = np.argsort(-self.weights)[:count]
        return Mixture(self.weights[kept], self.means[kept], self.covariances[kept])

    def joined(self, other: "Mixture", weight: float) -> "Mixture":
        """With another's components, which together weigh `weight` against this one's 1."""
        return Mixture(
            np.r_[self.weights, weight * other.weights],
            np.vstack([self.means, other.means]),
            np.concatenate([self.covariances, other.covariances]),
        )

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
