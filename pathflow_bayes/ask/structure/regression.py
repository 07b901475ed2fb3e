"""Linear regressions on the log scale, which say cheaply which parents are worth fitting."""

import numpy as np

from pathflow_bayes.ask.structure.panel import Panel
from pathflow_bayes.describe.perturbations import Activate, Inhibit

# The variance between replicates, as a share of that within one.
_BETWEEN_REPLICATES = 0.5
_USUAL_EFFICACY, _USUAL_FOLD = 0.75, 3.0


class Regression:
    """The log activity of every node, with a last column of zeros that pads short sets."""

    def __init__(self, panel: Panel) -> None:
        cells, self._replicates = panel.cells, panel.cells.codes.get("replicate")
        self._size = cells.log_size
        logs = np.zeros((cells.count, len(panel.names) + 1))
        for place, name in enumerate(panel.names):
            marker, values = panel.markers[name], cells.values[name]
            level = np.where(np.isnan(values), np.nan, marker.level(values)[0] / marker.typical)
            logs[:, place] = np.log(np.clip(level, 0.01, 100))
        for treatment in cells.treatments:
            given, fold = treatment.perturbation, 1.0
            if isinstance(given, Inhibit):
                fold = 1 - (_USUAL_EFFICACY if given.efficacy is None else given.efficacy)
            elif isinstance(given, Activate):
                fold = _USUAL_FOLD if given.fold is None else given.fold
            logs[cells.treated[treatment.label], panel.names.index(given.node)] += np.log(
                max(fold, 0.05)
            )
        self._features = np.column_stack([self._standardised(column) for column in logs.T])
        self._correlations = self._features.T @ self._features

    def _standardised(self, values: np.ndarray) -> np.ndarray:
        """Values of unit length, less their mean, their size and most of their replicate's mean."""
        known = ~np.isnan(values)
        values = np.where(known, values - values[known].mean(), 0.0)
        if self._size is not None:
            size = known * (self._size - self._size[known].mean())
            values -= size * (size @ values) / max(size @ size, 1e-12)
        if self._replicates is not None:
            counts = np.maximum(np.bincount(self._replicates, known), 1)
            taken = 1 - (1 + _BETWEEN_REPLICATES * counts) ** -0.5
            means = np.bincount(self._replicates, values) / counts
            values -= known * (taken * means)[self._replicates]
        return np.asarray(values / max(np.linalg.norm(values), 1e-12))

    def links(self, residuals: np.ndarray) -> np.ndarray:
        """The correlation of residuals with each node's log activity."""
        return np.asarray(self._standardised(residuals) @ self._features)

    def _among(self, sets: np.ndarray) -> np.ndarray:
        found = self._correlations[sets[..., :, None], sets[..., None, :]]
        return found + 1e-6 * np.eye(sets.shape[-1])

    def gains(self, links: np.ndarray, count: int, sets: np.ndarray) -> np.ndarray:
        """The log-likelihood that each row of `sets` gains on `count` residuals with `links`."""
        slopes = np.linalg.solve(self._among(sets), links[sets][..., None])[..., 0]
        return np.asarray(-count / 2 * np.log1p(-np.minimum((slopes * links[sets]).sum(-1), 0.999)))

    def t_values(self, links: np.ndarray, count: int, parents: np.ndarray) -> np.ndarray:
        """Each parent's slope over its standard error."""
        inverse = np.linalg.inv(self._among(parents))
        slopes = inverse @ links[parents]
        unexplained = max(1 - slopes @ links[parents], 0.001)
        return np.asarray(slopes / np.sqrt(np.diag(inverse) * unexplained / count))
