"""The baseline with no mechanism: a straight line in log-log.

It has the mechanisms' own Student-t noise and censoring, so that they win only by their curves.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse, special

from pathflow_bayes.ask.comparison.scale import Scale
from pathflow_bayes.compile.reading import Reading
from pathflow_bayes.describe.defaults import DEFAULTS
from pathflow_bayes.describe.likelihoods import NUMPY, StudentT
from pathflow_bayes.parallel import stop_if_cancelled

_NOISE = ("noise", "cofactor", "nu", "dropout", "asymmetry")
# Their likelihood is often a plateau beside a cliff, over which Gaussian draws would fall. Holding
# them at the mode flatters the baseline by about 1 in elpd for each, which is within a tie.
_HELD = ("cofactor", "nu", "dropout")
_STEP = 1e-5
_MOST_ROUNDS = 100
_DRAWS = 1000


class LogLinear:
    """A regression on the log parents and the design, with draws from its Laplace approximation."""

    count = _DRAWS

    def __init__(
        self,
        reading: Reading,
        parents: Sequence[str],
        roles: Sequence[str],
        rows: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        self._scale, self._y = Scale.of(reading), reading.cells.values[reading.name]
        self._typical = reading.markers[reading.name].typical
        self._total = reading.cells.totals.get(reading.name, np.inf)
        self._design = _design(reading, parents, roles)
        width = self._design.shape[1]
        priors = [dict(DEFAULTS[kind].prior.arguments) for kind in _NOISE]
        self._centre = np.r_[np.zeros(width), [prior["mu"] for prior in priors]]
        self._precision = np.r_[np.ones(width), [prior["sigma"] ** -2 for prior in priors]]
        with np.errstate(all="ignore"):
            mode, curvature, self.converged = self._climb(rows)
        free = np.r_[np.ones(width, bool), [kind not in _HELD for kind in _NOISE]]
        covariance = np.linalg.inv(curvature[np.ix_(free, free)])
        self._points = np.tile(mode, (_DRAWS, 1))
        self._points[:, free] = rng.multivariate_normal(mode[free], covariance, _DRAWS)

    def _logs(self, line: np.ndarray, spread: Any, rows: np.ndarray) -> np.ndarray:
        stop_if_cancelled()
        noise = {
            # At the typical level, which data pin whatever the cofactor.
            "noise": np.exp(spread[0]) / np.sqrt(1 + np.exp(2 * spread[1])),
            "cofactor": self._typical * np.exp(spread[1]),
            "nu": 2 + np.exp(spread[2]),
            "dropout": special.expit(spread[3]) * np.isfinite(self._scale.floor),
            "asymmetry": np.exp(spread[4]),
            "total": self._total[rows] if np.ndim(self._total) else self._total,
        }
        location = StudentT().link(self._typical * np.exp(line), noise, NUMPY)
        return self._scale.log_score(StudentT(), self._y[rows], location, 0.0, noise)

    def __call__(self, chosen: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The log score by draw and cell."""
        slopes, spread = np.split(self._points[chosen].T, [-len(_NOISE)])
        return self._logs((self._design[rows] @ slopes).T, spread[..., None], rows)

    def _climb(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
        """Newton steps, with the cells' gradients' outer product as the curvature (BHHH)."""
        design, width = self._design[rows], self._design.shape[1]

        def height(point: np.ndarray) -> tuple[float, np.ndarray]:
            logs = self._logs(design @ point[:width], point[width:], rows)
            return logs.sum() - self._precision @ (point - self._centre) ** 2 / 2, logs

        point, logs_y = self._centre.copy(), np.log(np.maximum(self._y[rows] / self._typical, 0.05))
        normal = (design.T @ design).toarray() + np.eye(width)
        point[:width] = np.linalg.solve(normal, design.T @ logs_y)
        point[width] = np.log(np.std(logs_y - design @ point[:width]) + 1e-6)
        best, logs = height(point)
        for _ in range(_MOST_ROUNDS):
            line, spread = design @ point[:width], point[width:]
            along = (self._logs(line + _STEP, spread, rows) - logs) / _STEP
            nudged = [self._logs(line, spread + step, rows) for step in _STEP * np.eye(len(spread))]
            across = (np.array(nudged) - logs).T / _STEP
            weighted = sparse.diags_array(along) @ design
            mixed = weighted.T @ across
            curvature = np.diag(self._precision) + np.block(
                [[(weighted.T @ weighted).toarray(), mixed], [mixed.T, across.T @ across]]
            )
            slope = np.r_[design.T @ along, across.sum(axis=0)]
            slope -= self._precision * (point - self._centre)
            step = np.linalg.solve(curvature, slope)
            if step @ slope < 0.05 + 1e-6 * len(rows):
                return point, curvature, True
            for length in 0.5 ** np.arange(12) / max(1, np.abs(step).max()):
                tried, tried_logs = height(point + length * step)
                if tried > best:
                    point, best, logs = point + length * step, tried, tried_logs
                    break
            else:
                break
        return point, curvature, bool(step @ slope < 2)


def _design(reading: Reading, parents: Sequence[str], roles: Sequence[str]) -> Any:
    """A row per cell. Each coefficient has a standard normal prior, which the columns scale."""
    cells, columns = reading.cells, [np.full(reading.cells.count, 3.0)]
    for name in parents:
        marker = reading.markers[name]
        level = marker.level(np.nan_to_num(cells.values[name], nan=marker.typical))[0]
        columns.append(
            2 * np.log(np.maximum(level, marker.smallest_positive / 10) / marker.typical)
        )
    if cells.log_size is not None:
        columns.append(2 * cells.log_size)
    if np.ndim(total := cells.totals.get(reading.name, 1.0)):
        columns.append(2 * np.nan_to_num(np.log(total / np.nanmedian(total))))
    felt = {treatment.label for treatment in reading.equation.treatments}
    felt |= {t.label for t in cells.treatments if t.perturbation.node in parents}
    columns += [cells.treated[label] * 1.0 for label in sorted(felt)]
    parts = [sparse.csr_array(np.column_stack(columns))]
    parts += [sparse.eye_array(len(cells.levels[r]), format="csr")[cells.codes[r]] for r in roles]
    return sparse.hstack(parts, format="csr")
