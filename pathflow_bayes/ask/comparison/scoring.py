"""A candidate's score in each cell, left out by PSIS or held out in earnest.

Cells pass in small runs, so no array of cells by draws is ever held whole.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd
from scipy import special

from pathflow_bayes.ask import pointwise
from pathflow_bayes.ask.comparison.baseline import LogLinear
from pathflow_bayes.ask.comparison.candidates import NOTHING
from pathflow_bayes.ask.comparison.scale import Scale
from pathflow_bayes.compile.cells import Cells
from pathflow_bayes.compile.plan import Plan
from pathflow_bayes.compile.reading import Reading
from pathflow_bayes.describe.likelihoods import NUMPY
from pathflow_bayes.describe.settings import Settings
from pathflow_bayes.infer.blocks import Request, sample_blocks
from pathflow_bayes.infer.draws import Draws

_HELD_VALUES = 500_000
# The Monte Carlo error of a total score does not grow with the cells, so many need few draws.
_SCORED_VALUES, _FEWEST_DRAWS, _MOST_DRAWS = 500_000, 64, 1000
# Where a cell's log score varies less than this over the draws, smoothing would change nothing.
_SMOOTH = 0.25
# An expected score needs less of its chains than the ends of an interval do.
MOST_R_HAT, LEAST_ESS = 1.05, 100


class Scorer(Protocol):
    """The log score by chosen draw and cell."""

    count: int

    def __call__(self, chosen: np.ndarray, rows: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True)
class Score:
    """`elpd` is by scored cell. `p` and `influential` (Pareto k above 0.7) belong to PSIS."""

    elpd: np.ndarray
    converged: bool
    p: float = np.nan
    influential: int = 0


@dataclass(frozen=True)
class Fold:
    """By node, which cells count; and the cells that are `held` out of the fit, if any."""

    counted: Mapping[str, np.ndarray]
    held: np.ndarray | None = None

    @property
    def rows(self) -> np.ndarray:
        """The cells that are scored."""
        counted = np.any(list(self.counted.values()), axis=0)
        return np.flatnonzero(counted if self.held is None else counted & self.held)


class _Mechanism:
    """The summed scores of some nodes of a fitted plan."""

    def __init__(
        self, plan: Plan, draws: Draws, cells: Cells, fold: Fold, scales: Mapping[str, Scale]
    ) -> None:
        self.plan, self.draws, self.cells, self.count = plan, draws, cells, draws.count
        self.counted, self.scales = fold.counted, scales

    def __call__(self, chosen: np.ndarray, rows: np.ndarray) -> np.ndarray:
        total = np.zeros((len(chosen), len(rows)))
        for name, counted in self.counted.items():
            places = np.flatnonzero(counted[rows])
            for part, logs in self._node(name, chosen, rows[places]) if len(places) else ():
                total[:, places[part]] += logs
        return total

    def _node(
        self, name: str, chosen: np.ndarray, rows: np.ndarray
    ) -> Iterator[tuple[slice, np.ndarray]]:
        equation, value = self.plan.equations[name], self.draws.across(chosen)
        if equation.loop:
            yield from pointwise.log_likelihood(
                self.plan, name, value, len(chosen), self.cells, rows
            )
            return
        columns = self.plan.readings[name].data(self.cells, rows)
        for part, data in pointwise.pieces(columns, len(chosen)):
            centre = (*equation.expectation(value, data, NUMPY), equation.noise(value, data))
            yield part, self.scales[name].log_score(equation.likelihood, data["observed",], *centre)


def _runs(count: int, draws: int) -> Iterator[slice]:
    length = _HELD_VALUES // draws
    return (slice(start, start + length) for start in range(0, count, length))


def _score(scorer: Scorer, fold: Fold, converged: bool) -> Score:
    from arviz_stats.base import array_stats

    def spaced(most: int) -> np.ndarray:
        return np.linspace(0, scorer.count, min(most, scorer.count), endpoint=False).astype(int)

    def logs_of(chosen: np.ndarray, rows: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.maximum(np.nan_to_num(scorer(chosen, rows), nan=-np.inf), -1e6)

    def log_mean(logs: np.ndarray) -> np.ndarray:
        return np.asarray(special.logsumexp(logs, axis=0) - np.log(len(logs)))

    rows = fold.rows
    count = int(np.clip(_SCORED_VALUES // max(len(rows), 1), _FEWEST_DRAWS, _MOST_DRAWS))
    # The effects of a donor that was never seen are drawn too, which takes more draws.
    chosen = spaced(count if fold.held is None else min(4 * count, _MOST_DRAWS))
    within, left_out, spread = np.empty((3, len(rows)))
    for run in _runs(len(rows), len(chosen)):
        logs = logs_of(chosen, rows[run])
        within[run], left_out[run], spread[run] = log_mean(logs), -log_mean(-logs), logs.std(axis=0)
    if fold.held is not None:
        return Score(within, converged)

    chosen, influential = spaced(_MOST_DRAWS), 0
    rough = np.flatnonzero(spread > _SMOOTH) if len(chosen) >= 100 else np.empty(0, int)
    for run in _runs(len(rough), len(chosen)):
        logs = logs_of(chosen, rows[rough[run]])
        # Repeated draws would tie in the tail, which the Pareto fit refuses.
        with np.errstate(all="ignore"):
            weights, k = array_stats.psislw(logs.T + np.linspace(0, 1e-6, len(chosen)))
        within[rough[run]] = log_mean(logs)
        left_out[rough[run]] = special.logsumexp(weights + logs.T, axis=1)
        influential += int(np.sum(k > 0.7))
    return Score(left_out, converged, float(np.sum(within - left_out)), influential)


def score_fitted(
    plan: Plan, draws: Draws, converged: bool, scales: Mapping[str, Scale], fold: Fold, _: int
) -> Score:
    """PSIS-LOO of a fit that exists, which needs no seed."""
    return _score(_Mechanism(plan, draws, plan.cells, fold, scales), fold, converged)


def score_mechanism(
    settings: Settings,
    frame: pd.DataFrame,
    request: Request,
    scales: Mapping[str, Scale],
    fold: Fold,
    seed: int,
) -> Score:
    """Fit a model and score it.

    Held-out cells lose only their children's values. Their donors, groups and inhibitors then stay
    in the model, and are drawn from the population or the prior.
    """
    if NOTHING in settings.pathway.nodes:
        frame = frame.assign(**{NOTHING: 1.0})
    hidden = np.ones(len(frame), bool)
    hidden[Fold(fold.counted).rows] = False
    hidden |= False if fold.held is None else fold.held
    columns = [str(settings.pathway.nodes[name].column) for name in fold.counted]
    training = frame.assign(**{column: frame[column].mask(hidden) for column in columns})
    plan = Plan(Cells(settings, training, arcsinh=False))
    blocks = sample_blocks(plan, request, seed, workers=1)
    draws = Draws(
        (key, x.reshape(-1, *x.shape[2:])) for b in blocks for key, x in b.quantities.items()
    )
    converged = all(has_converged(b.r_hat, b.ess_bulk, b.diverging.sum()) for b in blocks)
    cells = plan.cells if fold.held is None else Cells(settings, frame, False, like=plan.cells)
    return _score(_Mechanism(plan, draws, cells, fold, scales), fold, converged)


def score_baseline(
    reading: Reading, parents: Sequence[str], roles: Sequence[str], fold: Fold, seed: int
) -> Score:
    """Fit the log-linear baseline, with a level for each value of the `roles`, and score it."""
    rows = Fold(fold.counted, None if fold.held is None else ~fold.held).rows
    line = LogLinear(reading, parents, roles, rows, np.random.default_rng(seed))
    return _score(line, fold, line.converged)


def has_converged(r_hat: float, ess: float, divergences: int) -> bool:
    """Whether chains are good enough to be scored."""
    return bool(r_hat <= MOST_R_HAT and ess >= LEAST_ESS and not divergences)
