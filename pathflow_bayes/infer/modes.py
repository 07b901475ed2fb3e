"""The posterior's modes and its curvature at each."""

from dataclasses import dataclass

import numpy as np

from pathflow_bayes.compile.native.density import Density

# The first search runs on about this many cells, and the search for other peaks on four times more.
_SCOUTED_CELLS = 400
# A mode with less than exp(-15) of the best one's mass is dropped.
_NEGLIGIBLE = 15.0
# No default prior is flatter than this precision.
_FLATTEST = 0.05


@dataclass(frozen=True)
class Mode:
    """A peak, the Gaussian that matches it, and that Gaussian's log mass."""

    point: np.ndarray
    covariance: np.ndarray
    log_mass: float


def find_modes(density: Density, rng: np.random.Generator) -> list[Mode]:
    """Climb from several starts. The modes that matter come back, the heaviest first."""
    prior = density.over([])
    centre, _ = _climb(prior, np.zeros((1, density.dimension)))
    widths = np.minimum(np.sqrt(np.diag(local_covariances(prior, centre)[0])), 3.0)
    starts = 12 if density.dimension <= 24 else 4
    points = centre + 0.7 * widths * rng.standard_normal((starts, density.dimension))
    points[0] = centre

    # More cells at each stage: few give a smooth surface cheaply, and all give the true peaks.
    budget = max(_SCOUTED_CELLS, 40 * len(density.strata))
    modes = climb_to_modes(_thinned(density, budget, rng), points)
    budget *= 4
    modes = _hop(_thinned(density, budget, rng), modes, centre, widths, rng)
    while 2 * budget <= density.cells:
        budget *= 10
        contenders = [mode for mode in modes[:4] if mode.log_mass > modes[0].log_mass - 50]
        modes = climb_to_modes(_thinned(density, budget, rng), _points(contenders))
    return worthwhile(modes)


def worthwhile(modes: list[Mode]) -> list[Mode]:
    """Without the modes that hold next to no mass."""
    return [mode for mode in modes if mode.log_mass > modes[0].log_mass - _NEGLIGIBLE]


def _points(modes: list[Mode]) -> np.ndarray:
    return np.array([mode.point for mode in modes])


def _hop(
    density: Density,
    modes: list[Mode],
    centre: np.ndarray,
    widths: np.ndarray,
    rng: np.random.Generator,
) -> list[Mode]:
    """Redraw some of the best peaks' coordinates and climb again, for as long as peaks turn up.

    Real data hold peaks that differ in a few parameters, and that few random starts reach.
    """
    small, quiet = density.dimension <= 24, 0
    for _ in range(6 if small else 2):
        count = min(8 * len(modes), 24) if small else 3
        fresh = centre + 1.4 * widths * rng.standard_normal((count, density.dimension))
        homes = _points(modes[:3])
        hops = np.where(rng.random(fresh.shape) < 0.5, fresh, np.resize(homes, fresh.shape))
        known, modes = len(modes), climb_to_modes(density, np.vstack([_points(modes), hops]))
        quiet = 0 if len(modes) > known else quiet + 1
        if quiet >= min(len(modes), 4):
            break
    return modes


def _thinned(density: Density, budget: int, rng: np.random.Generator) -> Density:
    if 2 * budget > density.cells:
        return density
    counts = [-(-stratum.size * budget // density.cells) for stratum in density.strata]
    pairs = zip(density.strata, counts, strict=True)
    return density.over([s.subset(rng.choice(s.size, n, replace=False), 1.0) for s, n in pairs])


def local_covariances(density: Density, points: np.ndarray) -> np.ndarray:
    """The inverse curvature at each point, made positive definite."""
    count, dimension = points.shape
    step = 1e-6
    moved = points[:, None] + step * np.eye(dimension + 1, dimension, -1)
    slopes = density.with_gradient(moved.reshape(-1, dimension))[1].reshape(count, -1, dimension)
    curvature = (slopes[:, :1] - slopes[:, 1:]) / step
    sizes, axes = np.linalg.eigh((curvature + curvature.transpose(0, 2, 1)) / 2)
    return np.asarray(
        axes / np.maximum(np.abs(sizes), _FLATTEST)[:, None] @ axes.transpose(0, 2, 1)
    )


def _climb(density: Density, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """BFGS from all the points at once, restarted now and then from the true curvature."""
    points, dimension = points.copy(), density.dimension
    heights, slopes = density.with_gradient(points)
    reach = np.ones(len(points))
    active = np.flatnonzero(np.isfinite(heights))
    for _ in range(12):
        if not len(active):
            break
        inverse = local_covariances(density, points[active])
        unsettled = np.einsum("ni,nij,nj->n", slopes[active], inverse, slopes[active]) > 0.02
        active, inverse = active[unsettled], inverse[unsettled]
        reach[active] = np.maximum(reach[active], 0.1)
        for _ in range(max(dimension, 16) if len(active) else 0):
            step = (inverse @ slopes[active, :, None])[..., 0]
            if np.all(np.sum(step * slopes[active], axis=1) < 0.002):
                break
            length = np.abs(step).max(axis=1) + 1e-300
            step *= np.minimum(1, reach[active] / length)[:, None]
            new_heights, new_slopes = density.with_gradient(points[active] + step)
            change = slopes[active] - new_slopes
            bend = np.sum(step * change, axis=1)
            usable = np.isfinite(new_heights) & (bend > 1e-10)
            scale = np.where(usable, 1 / np.maximum(bend, 1e-10), 0.0)[:, None]
            pulled = (inverse @ change[..., None])[..., 0]
            along = (1 + scale * np.sum(change * pulled, axis=1, keepdims=True)) / 2 * step - pulled
            update = (scale * along)[:, :, None] * step[:, None, :]
            inverse += update + update.transpose(0, 2, 1)

            better = new_heights > heights[active]
            taken = np.minimum(length, reach[active])
            reach[active] = np.where(better, np.minimum(2 * reach[active], 2.0), taken / 4)
            moved = active[better]
            points[moved] += step[better]
            heights[moved], slopes[moved] = new_heights[better], new_slopes[better]
    return points, heights


def climb_to_modes(density: Density, points: np.ndarray) -> list[Mode]:
    """The distinct peaks above some points, the heaviest first."""
    points, heights = _climb(density, points)
    if not np.isfinite(heights).any():
        raise FloatingPointError("the density is not finite at any starting point")
    modes: list[Mode] = []
    for index in np.argsort(-heights)[: np.isfinite(heights).sum()]:
        offsets = ((points[index] - mode.point, mode.covariance) for mode in modes)
        if all(offset @ np.linalg.solve(covariance, offset) > 4 for offset, covariance in offsets):
            covariance = local_covariances(density, points[index : index + 1])[0]
            volume = np.linalg.slogdet(2 * np.pi * covariance)[1] / 2
            modes.append(Mode(points[index], covariance, float(heights[index] + volume)))
    return sorted(modes, key=lambda mode: -mode.log_mass)
