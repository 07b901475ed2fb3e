"""Replicate expression values, compared with their controls."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from pathflow_bayes.errors import unknown


def calls(
    values: pd.DataFrame,
    stimulated: np.ndarray,
    unstimulated: np.ndarray,
    min_change: float,
    cutoff: float,
    direction: str,
) -> pd.DataFrame:
    """For the genes that the stimulus moves, 1 where a sample falls back towards unstimulated."""
    if not 0 < cutoff < 1:
        raise ValueError(f"cutoff must lie between 0 and 1, not {cutoff}.")
    resting = values.loc[:, unstimulated].mean(axis=1).to_numpy()
    change = values.loc[:, stimulated].mean(axis=1).to_numpy() - resting
    moves = {"up": change, "down": -change, "both": np.abs(change)}
    if direction not in moves:
        raise unknown("direction", direction, moves)
    kept = moves[direction] > max(min_change, 0)
    if not kept.any():
        raise ValueError(
            f"The stimulus moves no gene by over min_change={min_change:.3g} in direction "
            f"{direction!r}; the largest move is {np.nanmax(moves[direction]):.3g}."
        )
    response = (values[kept] - resting[kept, None]) / change[kept, None]
    return (response <= cutoff).astype(float).mask(response.isna().to_numpy())


def moderated_pvalues(
    values: np.ndarray, control: np.ndarray, groups: Collection[list[int]]
) -> np.ndarray:
    """Two-sided t tests of each group against the control, with variances shared across genes."""
    from scipy.special import stdtr

    positions = [np.flatnonzero(control), *map(np.array, groups)]
    samples = [np.ma.masked_invalid(values[:, columns]) for columns in positions]
    counts = np.column_stack([sample.count(axis=1) for sample in samples])
    means = np.column_stack([sample.mean(axis=1).filled(np.nan) for sample in samples])
    squares = np.sum([(s.var(axis=1) * s.count(axis=1)).filled(0) for s in samples], axis=0)
    freedom = np.maximum(counts - 1, 0).sum(axis=1)
    usable = (freedom > 0) & (squares > 0)
    if not usable.any():
        raise ValueError(
            "Expression values need replicates to show their noise: give the control or a "
            "perturbation at least two differing columns, under one name or through targets=."
        )
    prior_freedom, prior_variance = _variance_prior(squares[usable], freedom[usable])
    variance = (squares + prior_freedom * prior_variance) / (freedom + prior_freedom)
    sizes = np.maximum(counts, 1)
    error = np.sqrt(variance[:, None] * (1 / sizes[:, 1:] + 1 / sizes[:, :1]))
    t = np.abs(means[:, 1:] - means[:, :1]) / error
    return 2 * stdtr((freedom + prior_freedom)[:, None], -t)


def _variance_prior(squares: np.ndarray, freedom: np.ndarray) -> tuple[float, float]:
    """The scaled inverse chi-square that matches the mean and spread of the log variances."""
    from scipy.optimize import brentq
    from scipy.special import digamma, polygamma

    logs = np.log(squares / 2) - digamma(freedom / 2)
    least, most = 1e-3, 1e6
    spread = max(logs.var() - polygamma(1, freedom / 2).mean(), 2 / most)
    half = brentq(lambda half: polygamma(1, half) - spread, least, most)
    return 2 * half, np.exp(logs.mean() + digamma(half)) / half
