"""Whether each node's fit can be trusted, and what to try where it cannot."""

from collections.abc import Sequence
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
import xarray as xr
from pandas.api.types import is_numeric_dtype

from pathflow_bayes.ask.checks import dependence, sensitivity, shape
from pathflow_bayes.ask.checks.evidence import Residuals, ranked
from pathflow_bayes.ask.checks.findings import Checks, Finding
from pathflow_bayes.ask.edges import Effect
from pathflow_bayes.ask.summary import convergence_problems
from pathflow_bayes.compile.cells import is_design
from pathflow_bayes.compile.plan import Plan
from pathflow_bayes.infer.draws import Draws
from pathflow_bayes.io.columns import as_frame

# With this many, the least pattern that matters stands 20 standard errors high.
_CHECKED_CELLS = 50_000
# The chance of a false warning anywhere in a fit, which its nodes and their five tests share.
_FALSE_ALARM, _TESTS = 0.05, 5
_MOST_LABELS, _MOST_MARKERS = 300, 300


def check(
    plan: Plan, idata: xr.DataTree, draws: Draws, effects: Sequence[Effect], table: Any, seed: int
) -> Checks:
    """Run every check on every node. `table` is the fitted cells with any further columns."""
    cells, rng = plan.cells, np.random.default_rng(seed)
    sample = np.sort(rng.choice(cells.count, min(cells.count, _CHECKED_CELLS), replace=False))
    markers, labels = _other_columns(plan, table, sample)
    outside = set(markers)
    markers |= {name: ranked(values[sample]) for name, values in cells.values.items()}
    chance, problems = _FALSE_ALARM / (_TESTS * len(plan.readings)), convergence_problems(idata)
    findings: dict[str, tuple[Finding, ...]] = {}
    quantiles = {}
    for name, reading in plan.readings.items():
        rows = reading.rows(cells)
        shared = np.flatnonzero(np.isin(sample, rows))
        own_markers, own_labels = markers, labels
        if len(shared) < min(len(rows), _CHECKED_CELLS // 10):
            # A marker that few samples have gets a sample of its own.
            rows = np.sort(rng.permutation(rows)[:_CHECKED_CELLS])
            own_markers, own_labels = _other_columns(plan, table, rows)
            own_markers |= {other: ranked(values[rows]) for other, values in cells.values.items()}
            shared = np.arange(len(rows))
        else:
            rows = sample[shared]
        with np.errstate(all="ignore"):
            residuals = Residuals.of(reading, draws, rows, rng)
        # A node's noise is passed on to all that lies downstream.
        related = {name, *plan.wiring.parents[name], *nx.descendants(plan.wiring.graph, name)}
        others = {other: x[shared] for other, x in own_markers.items() if other not in related}
        own = [effect for effect in effects if effect.node == name]
        laws = [law.node.name for law in reading.equation.laws]
        log_prior = np.asarray(idata["log_prior"]["laws"].sel(submodel=laws)).sum(axis=2).ravel()
        findings[name] = (
            sensitivity.convergence(problems.get(name)),
            sensitivity.identifiability(own),
            *shape.curve_and_spread(residuals, chance),
            shape.tails(residuals, draws, chance),
            dependence.labels(residuals, {n: x[shared] for n, x in own_labels.items()}, chance),
            dependence.missing_edge(residuals, draws, others, outside, chance),
            sensitivity.prior(own, log_prior),
            sensitivity.parent_noise(residuals, own, draws),
        )
        quantiles[name] = residuals.quantiles()
    scope = f"a random {len(sample):,} of " * (len(sample) < cells.count) + f"{cells.count:,} cells"
    return Checks(findings, quantiles, scope)


def _other_columns(
    plan: Plan, table: Any, rows: np.ndarray
) -> tuple[dict[str, np.ndarray], dict[str, pd.Categorical]]:
    """Of the columns that the model does not account for: the markers as ranks, and the labels."""
    cells = plan.cells
    frame = cells.unused if table is None else as_frame(table)
    if len(frame) != cells.count:
        raise ValueError(
            f"cells has {len(frame):,} rows; give the {cells.count:,} fitted cells, in order."
        )
    markers: dict[str, np.ndarray] = {}
    labels = {}
    if "condition" in cells.codes:
        codes, levels = cells.codes["condition"][rows], cells.levels["condition"]
        labels[str(cells.settings.condition)] = pd.Categorical.from_codes(codes, levels)
    for name, whole in frame.items():
        if name in cells.frame.columns or name in cells.values:
            continue
        column = whole.iloc[rows]
        numbers = column.to_numpy(float, na_value=np.nan) if is_numeric_dtype(column) else None
        if numbers is not None and not is_design(numbers):
            if len(markers) < _MOST_MARKERS:
                markers[str(name)] = ranked(numbers)
        elif 1 < len((found := pd.Categorical(column.astype(str))).categories) <= _MOST_LABELS:
            labels[str(name)] = found
    return markers, labels
