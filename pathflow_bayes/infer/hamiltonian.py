"""Hamiltonian Monte Carlo for blocks with many parameters, all chains in step.

Trajectories follow the surrogate's gradient, and their ends are judged on the full data. Any
force field leaves the leapfrog reversible and volume-preserving, so the chain is exact.
"""

import numpy as np

from pathflow_bayes.compile.native.density import Density
from pathflow_bayes.infer.chains import Chains
from pathflow_bayes.infer.independence import laplace_mixture
from pathflow_bayes.infer.modes import Mode
from pathflow_bayes.infer.surrogate import Surrogate

_SCOUTS = 16
_WINDOWS = (12, 12, 20, 40)
_MOST_STEPS = 128
# An energy error beyond this is a divergence, as in NUTS.
_DIVERGENT = 1000.0


class HamiltonianSampler:
    """Warm-up runs many short chains on the surrogate, to learn a dense metric and a step size."""

    def __init__(self, density: Density, modes: list[Mode], rng: np.random.Generator) -> None:
        self.rng = rng
        start = laplace_mixture(modes)
        self.surrogate = Surrogate(density, start.draw(128, rng), rng)
        self.root = np.linalg.cholesky(modes[0].covariance)
        homes = rng.choice(len(modes), _SCOUTS, p=start.weights)
        jitter = 0.1 * rng.standard_normal((_SCOUTS, density.dimension)) @ self.root.T
        self.points = start.means[homes] + jitter
        self.step, self.length = 0.2, 1.5

    def adapt(self, windows: tuple[int, ...] = _WINDOWS, acceptance: float = 0.85) -> None:
        """Move the scouts through windows, after each of which the metric is learnt anew."""
        for window in (*windows, 10):
            points, slopes = self._scout(window, acceptance)
            if window == 10:
                return
            if not self.surrogate.is_exact:
                self.surrogate.improve(points[self.rng.choice(len(points), 96, replace=False)])
            self._learn_metric(points, slopes)

    def _scout(self, iterations: int, acceptance: float) -> tuple[np.ndarray, ...]:
        heights, slopes = self.surrogate.density.with_gradient(self.points)
        seen, gradients = [], []
        for _ in range(iterations):
            ends, end_heights, end_slopes, gain = self._leap(self.points, slopes)
            with np.errstate(invalid="ignore"):
                chance = np.exp(np.minimum(np.nan_to_num(end_heights - heights + gain, nan=-99), 0))
            moved = self.rng.random(len(chance)) < chance
            self.points[moved], heights[moved] = ends[moved], end_heights[moved]
            slopes[moved] = end_slopes[moved]
            self.step = min(self.step * np.exp(0.8 * (chance.mean() - acceptance)), 0.9)
            seen.append(self.points.copy())
            gradients.append(slopes.copy())
        # A scout far below the rest is on a hill that does not matter.
        lost = heights < np.median(heights) - 20 - 4 * np.sqrt(self.points.shape[1])
        self.points[lost] = self.points[self.rng.choice(np.flatnonzero(~lost), lost.sum())]
        kept = slice(iterations // 4, None)
        return tuple(np.vstack([row[~lost] for row in rows[kept]]) for rows in (seen, gradients))

    def _learn_metric(self, points: np.ndarray, slopes: np.ndarray) -> None:
        """The geometric mean of the draws' covariance and the inverse of the gradients'.

        For a Gaussian the sampling errors of the two cancel.
        """
        white, pulls = np.linalg.solve(self.root, points.T), self.root.T @ slopes.T
        ridge = len(white) / len(points) * np.eye(len(white)) / 4
        spread, stiffness = np.cov(white) + ridge, np.cov(pulls) + ridge
        half = _power(stiffness, 0.5)
        inverse_half = np.linalg.inv(half)
        change = _power(inverse_half @ _power(half @ spread @ half, 0.5) @ inverse_half, 0.5)
        self.root = self.root @ change
        # A trajectory should cross the widest direction that is left.
        widest = np.linalg.norm(np.linalg.solve(change, white - white.mean(1, keepdims=True)), 2)
        chance = 1 + np.sqrt(len(white) / len(points))
        self.length = float(np.clip(1.5 * widest / np.sqrt(len(points)) / chance, 1.5, 6))

    def _leap(self, points: np.ndarray, slopes: np.ndarray) -> tuple[np.ndarray, ...]:
        """The ends of one trajectory each: points, heights, slopes, and kinetic energy lost."""
        steps = int(
            np.clip(self.length / self.step * self.rng.uniform(0.7, 1.4) + 1, 2, _MOST_STEPS)
        )
        step = self.step * self.rng.uniform(0.7, 1.1, (len(points), 1))
        start = self.rng.standard_normal(points.shape)
        momentum = start + step / 2 * (slopes @ self.root)
        with np.errstate(over="ignore", invalid="ignore"):
            for _ in range(steps):
                points = points + (step * momentum) @ self.root.T
                heights, slopes = self.surrogate.density.with_gradient(points)
                kick = step * (slopes @ self.root)
                momentum += kick
            gain = np.sum(start**2 - (momentum - kick / 2) ** 2, axis=1) / 2
        return points, heights, slopes, gain

    def run(self, chains: int, draws: int, effort: float = 1.0) -> Chains:
        """Sample, each chain from a different scout, keeping one transition in `effort`."""
        exact = self.surrogate.exact
        points = self.points[np.arange(chains) % _SCOUTS]
        rough, slopes = self.surrogate.density.with_gradient(points)
        heights = exact(points)
        kept = np.empty((chains, draws, exact.dimension))
        log_density, diverging = np.empty((chains, draws)), np.zeros((chains, draws), bool)
        for draw in np.repeat(np.arange(-20, draws), max(1, round(effort))):
            ends, end_rough, end_slopes, gain = self._leap(points, slopes)
            end_heights = end_rough if self.surrogate.is_exact else exact(ends)
            with np.errstate(invalid="ignore"):
                moved = np.log(self.rng.random(chains)) < end_heights - heights + gain
                diverged = ~(end_rough - rough + gain > -_DIVERGENT)
            points[moved], slopes[moved] = ends[moved], end_slopes[moved]
            heights[moved], rough[moved] = end_heights[moved], end_rough[moved]
            if draw >= 0:
                kept[:, draw], log_density[:, draw] = points, heights
                diverging[:, draw] |= diverged
        return Chains("Hamiltonian Monte Carlo", kept, log_density, diverging)


def _power(matrix: np.ndarray, exponent: float) -> np.ndarray:
    sizes, axes = np.linalg.eigh(matrix)
    return np.asarray(axes * np.maximum(sizes, 1e-12) ** exponent @ axes.T)
