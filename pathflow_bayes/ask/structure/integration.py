"""The integral of a block's density: the marginal likelihood.

Laplace's method misjudges the ridge of an edge that does not saturate, the plateau of a weak parent
and the funnel under a variance between replicates. So it is only the start: particles drawn around
it are annealed to the true density by sequential Monte Carlo with Hamiltonian moves.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from pathflow_bayes.compile.native.density import Density
from pathflow_bayes.infer.modes import Mode, find_modes
from pathflow_bayes.infer.surrogate import Surrogate

_PARTICLES = 256
# Each stage is the longest of these that keeps this share of the effective particles.
_STAGES = np.geomspace(0.002, 0.25, 22)
_KEPT = 0.9
_LEAPS = 5
_ACCEPTANCE = 0.7
_WIDEN = 0.5
_NU = 8.0
_MOST_MODES = 4
_FEW_CELLS = 1500
_TRAINING_POINTS = 64
# By parameter, about the most that Laplace's method falls short. A rough value that is too high
# gets a second look, and one that is too low does not.
_LAPLACE_SHORTFALL = 0.07


@dataclass(frozen=True)
class Integral:
    """The log of an integral, the density's highest `peak`, and `points` with their `weights`."""

    log_value: float
    peak: np.ndarray
    points: np.ndarray
    weights: np.ndarray


def integrate(density: Density, rng: np.random.Generator, effort: float = 1.0) -> Integral:
    """Integrate a density over all its parameters. An `effort` below 1 gives a rough value."""
    modes, large = find_modes(density, rng)[:_MOST_MODES], density.cells > _FEW_CELLS
    start, particles = _Start(modes), int(effort * _PARTICLES)
    if large and effort < 1:
        # A few particles would cost more than the peaks did, and be no surer.
        log_mass = special.logsumexp([mode.log_mass for mode in modes])
        points = start.draw(particles, rng, narrow=True)
        log_value = log_mass + _LAPLACE_SHORTFALL * density.dimension
        return Integral(log_value, modes[0].point, points, np.full(particles, 1 / particles))
    # Now and then one particle deep in a replicates' funnel swamps a run, so they get a median.
    count = 3 if density.program.pooled and not large else 1
    runs = [_annealed(density, start, modes[0].point, particles, rng) for _ in range(count)]
    return sorted(runs, key=lambda run: run.log_value)[count // 2]


def _annealed(
    density: Density, start: "_Start", peak: np.ndarray, particles: int, rng: np.random.Generator
) -> Integral:
    stand_in = None
    if density.cells > _FEW_CELLS:
        stand_in = Surrogate(density, start.draw(_TRAINING_POINTS, rng, narrow=True), rng)
    swarm = _Swarm(start, stand_in.density if stand_in else density, start.draw(particles, rng))
    if stand_in:
        swarm.anneal(0.5, rng)
        stand_in.improve(swarm.points[rng.permutation(particles)[:_TRAINING_POINTS]])
        swarm.aim_at(stand_in.density)
    swarm.anneal(1.0, rng)
    if stand_in:
        swarm.aim_at(density)
    log_value = np.logaddexp.reduce(swarm.logs) - np.log(particles)
    return Integral(float(log_value), peak, swarm.points, special.softmax(swarm.logs))


class _Start:
    """Around each mode, a product of t distributions that is wider than the mode's Gaussian."""

    def __init__(self, modes: list[Mode]) -> None:
        self._shares = special.softmax([mode.log_mass for mode in modes]) + 0.05
        self._shares /= self._shares.sum()
        self._means = np.array([mode.point for mode in modes])
        self._narrow = np.array([mode.covariance for mode in modes])
        # A ridge bends away from the tight correlations at its peak, so those are loosened most.
        self._wide = self._narrow * (1 + _WIDEN * np.eye(self._means.shape[1]))
        variances, axes = np.linalg.eigh(self._wide)
        self._roots = axes * np.sqrt(variances)[:, None]
        self._whiten = np.linalg.inv(self._roots)
        volumes = np.log(np.sqrt(_NU * variances) * special.beta(_NU / 2, 0.5)).sum(axis=1)
        self._heights = (np.log(self._shares) - volumes)[:, None]

    def draw(self, count: int, rng: np.random.Generator, narrow: bool = False) -> np.ndarray:
        own = _resampled(self._shares, count, rng)
        roots = np.linalg.cholesky(self._narrow) if narrow else self._roots
        white = rng.standard_t(_NU, (count, self._means.shape[1], 1))
        return np.asarray(self._means[own] + (roots[own] @ white)[..., 0])

    def with_gradient(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        white = (points - self._means[:, None]) @ self._whiten.mT
        spread = _NU + white**2
        logs = self._heights - (_NU + 1) / 2 * np.log(spread / _NU).sum(axis=2)
        pulls = -(_NU + 1) * (white / spread) @ self._whiten
        if len(logs) == 1:
            return logs[0], pulls[0]
        total = np.logaddexp.reduce(logs)
        return total, np.einsum("kn,knd->nd", np.exp(logs - total), pulls)

    def shape(self, power: float, rng: np.random.Generator) -> np.ndarray:
        """A root of the covariance around one of the modes, so far along the annealing."""
        own = rng.choice(len(self._shares), p=self._shares)
        wide, narrow = np.linalg.inv([self._wide[own], self._narrow[own]])
        return np.linalg.inv(np.linalg.cholesky((1 - power) * wide + power * narrow)).T


class _Swarm:
    """Particles that follow start^(1 - power) * end^power. Their mean weight is its integral."""

    def __init__(self, start: _Start, end: Density, points: np.ndarray) -> None:
        self.points, self.logs = points, np.zeros(len(points))
        self._start, self._end, self._power = start, end, 0.0
        self._stride = end.dimension**-0.25
        self._state = self._at(points)

    def _at(self, points: np.ndarray) -> np.ndarray:
        """For the start and for the end, a row per point: the log density, then its gradient."""
        state = np.empty((2, len(points), 1 + points.shape[1]))
        state[0, :, 0], state[0, :, 1:] = self._start.with_gradient(points)
        state[1, :, 0], state[1, :, 1:] = self._end.with_gradient(points)
        state[1, :, 0] = np.maximum(state[1, :, 0], -1e30)
        return state

    def _blend(self, state: np.ndarray) -> np.ndarray:
        return np.asarray((1 - self._power) * state[0] + self._power * state[1])

    def aim_at(self, end: Density) -> None:
        """Change the density that the annealing ends at."""
        before, self._end = self._state[1, :, 0], end
        self._state = self._at(self.points)
        self.logs = self.logs + self._power * (self._state[1, :, 0] - before)

    def anneal(self, last: float, rng: np.random.Generator) -> None:
        """Raise the power to `last`, slowly wherever the particles' weights would spread."""
        count = len(self.points)
        while self._power < last:
            gains = self._state[1, :, 0] - self._state[0, :, 0]
            weights, factors = special.softmax(self.logs), _STAGES[:, None] * (gains - gains.max())
            kept = (np.exp(factors) @ weights) ** 2 / (np.exp(2 * factors) @ weights + 1e-300)
            power = min(self._power + _STAGES[max(np.sum(kept > _KEPT) - 1, 0)], last)
            self.logs, self._power = self.logs + (power - self._power) * gains, power
            weights = special.softmax(self.logs)
            if weights @ weights > 1.5 / count:
                own = _resampled(weights, count, rng)
                self.points, self._state = self.points[own], self._state[:, own]
                self.logs = np.full(count, np.logaddexp.reduce(self.logs) - np.log(count))
            self._move(rng)

    def _move(self, rng: np.random.Generator) -> None:
        """One Hamiltonian step for each particle."""
        root = self._stride * self._start.shape(self._power, rng)
        # Short strides for some, or none would move where the density is narrow.
        size = rng.uniform(0.2, 1.5, (len(self.points), 1))
        first, before = rng.standard_normal(self.points.shape), self._blend(self._state)
        points, momentum = self.points, first + size / 2 * (before[:, 1:] @ root)
        for leap in range(_LEAPS):
            points = points + size * (momentum @ root.T)
            state = self._at(points)
            after = self._blend(state)
            momentum += size * (0.5 if leap == _LEAPS - 1 else 1) * (after[:, 1:] @ root)
        change = after[:, 0] - before[:, 0] - (momentum**2 - first**2).sum(axis=1) / 2
        moved = np.log(rng.random(len(points))) < change
        self.points[moved], self._state[:, moved] = points[moved], state[:, moved]
        self._stride *= np.exp(moved.mean() - _ACCEPTANCE)


def _resampled(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Systematic resampling."""
    return np.searchsorted(weights.cumsum()[:-1], (np.arange(count) + rng.random()) / count)
