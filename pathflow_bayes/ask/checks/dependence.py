"""What else a node's residuals depend on: another marker, or a label such as the batch."""

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd
from scipy import special

from pathflow_bayes.ask.checks.evidence import MATTERS, Contrast, Residuals, ranked
from pathflow_bayes.ask.checks.findings import Finding
from pathflow_bayes.infer.draws import Draws

_MOST_NAMED = 3


def _left_over(columns: np.ndarray, given: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The residuals and the coefficients of a regression with an intercept."""
    design = np.column_stack([*given, np.ones(len(columns))])
    slopes = np.linalg.lstsq(design.T @ design, design.T @ columns)[0]
    return columns - design @ slopes, slopes[:-1]


def _through_noise(residuals: Residuals, draws: Draws, markers: np.ndarray) -> np.ndarray:
    """The least and most covariance with each marker that noise in the parents can account for.

    A grandparent or a sibling knows something of a noisy parent's true level, so it goes with the
    residuals when no edge is missing: by pull * noise^2 * the marker's slope on the log parent.
    """
    reading, ends = residuals.reading, np.zeros((2, markers.shape[1]))
    noisy = [p for p in reading.equation.parents if p.noise != "none"]
    logs = [np.log(residuals.parents[parent.name]) for parent in noisy]
    for parent, slope in zip(noisy, _left_over(markers, logs)[1], strict=True):
        if parent.noise == "declared":
            sd = reading.constants["parent_noise", parent.name]
        else:
            # Generous: the child alone says little of it, and the prior leans towards none.
            sd = 1.2 * np.quantile(draws["parent_noise", parent.name, reading.name], 0.995)
        share = residuals.pulls[parent.name] * sd**2 * slope
        ends += np.minimum(share, 0), np.maximum(share, 0)
    return ends


def _downstream(residuals: Residuals, markers: np.ndarray) -> np.ndarray:
    """Which markers follow the node's parents only by way of the node, as its children would."""
    own = ranked(residuals.reading.cells.values[residuals.name][residuals.rows])
    fitted, curve = ranked(residuals.fitted), [own, own**2, own**3]

    def gain(given: list[np.ndarray]) -> np.ndarray:
        before, after = (_left_over(markers, g)[0].var(axis=0) for g in (given, [*given, fitted]))
        return np.asarray(1 - after / (before + 1e-12))

    return np.asarray(gain(curve) < 0.15 * gain([]))


def missing_edge(
    residuals: Residuals,
    draws: Draws,
    markers: Mapping[str, np.ndarray],
    outside: Collection[str],
    chance: float,
) -> Finding:
    """Partial correlations with `markers`, as ranks. Those `outside` the pathway have no order."""
    if not markers:
        return Finding("missing edge")
    names, table = list(markers), np.column_stack(list(markers.values()))
    given = [ranked(level) ** power for level in residuals.parents.values() for power in (1, 2)]
    scores, own = (_left_over(x, given)[0] for x in (np.clip(residuals.scores, -4, 4), table))
    covariance, scale = scores @ own / len(scores), scores.std() * own.std(axis=0) + 1e-6
    covariance[np.isin(names, list(outside)) & _downstream(residuals, table)] = 0.0
    excess = (covariance - np.clip(covariance, *_through_noise(residuals, draws, table))) / scale
    bar = max(MATTERS, -special.ndtri(chance / (2 * len(names))) / np.sqrt(len(scores)))
    unexplained = np.abs(excess).max() > bar
    strength = excess if unexplained else covariance / scale
    found = [k for k in np.argsort(-np.abs(strength)) if abs(strength[k]) > bar]
    if not found:
        return Finding("missing edge")

    named = [f"{names[k]} (r = {covariance[k] / scale[k]:.2f})" for k in found[:_MOST_NAMED]]
    text = f"The residuals go with {', '.join(named)}"
    text += f" and {len(found) - _MOST_NAMED} more" * (len(found) > _MOST_NAMED)
    first, node = names[found[0]], residuals.name
    if not unexplained:
        text += ", which noise in a parent can account for."
        return Finding("missing edge", "note", text, f"Perturbing {first} would settle it.")
    advice = f"Try fit.compare({node!r}, parents=[{first!r}])"
    if first in outside:
        advice = f"Add '{first} {'->' if excess[found[0]] > 0 else '-|'} {node}' if it is upstream"
    advice += "; a shared cause, such as cell size, looks the same."
    return Finding("missing edge", "warning", f"{text}.", advice, float(abs(excess[found[0]])))


def labels(residuals: Residuals, columns: Mapping[str, pd.Categorical], chance: float) -> Finding:
    """Whether the residuals differ between the values of a column of labels."""
    scores = np.clip(residuals.scores, -4, 4)
    # Cells with no label make a bin of their own, the first.
    contrasts = {name: Contrast.of(scores, column.codes + 1) for name, column in columns.items()}
    clear = [n for n, c in contrasts.items() if c.p_value < chance / len(columns)]
    name = max(clear, key=lambda name: contrasts[name].size, default=None)
    if name is None or (contrast := contrasts[name]).size < 1.5 * MATTERS:
        return Finding("samples")
    gap, level = contrast.means[contrast.worst], ["", *columns[name].categories][contrast.worst]
    advice = f"Declare replicate={name!r}, group={name!r}, or its perturbations."
    if name == residuals.reading.cells.settings.condition:
        advice = f"Look for another target of that condition, or declare replicate={name!r}."
    text = f"{residuals.name} lies {abs(gap):.1f} sd {'above' if gap > 0 else 'below'} the fit"
    text += f" where {name} is {str(level)!r}."
    return Finding("samples", "warning", text, advice, contrast.size)
