"""Results by cell and draw, worked out a few cells at a time so that memory stays flat."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from pathflow_bayes.compile.cells import Cells
from pathflow_bayes.compile.plan import Plan
from pathflow_bayes.compile.reading import Reading
from pathflow_bayes.describe.kinetics import Key, Values
from pathflow_bayes.describe.likelihoods import NUMPY
from pathflow_bayes.describe.loops import log_jacobian
from pathflow_bayes.errors import listing
from pathflow_bayes.infer.draws import Draws
from pathflow_bayes.parallel import map_tasks, stop_if_cancelled

# A group of a DataTree holds at most 400 MB.
MAX_GROUP_VALUES = 50_000_000
# Temporary arrays of this many values stay in the cache.
_PIECE = 32_000


def pieces(data: dict[Key, Any], draws: int) -> Iterator[tuple[slice, dict[Key, Any]]]:
    """An equation's data in runs of cells that are small enough to cross with the draws."""
    length = max(_PIECE // draws, 16)
    for start in range(0, len(data["observed",]), length):
        stop_if_cancelled()
        part = slice(start, start + length)
        yield part, {key: x[part] if isinstance(x, np.ndarray) else x for key, x in data.items()}


def log_likelihood(
    plan: Plan, name: str, value: Values, draws: int, cells: Cells, rows: np.ndarray
) -> Iterator[tuple[slice, np.ndarray]]:
    """A node's log-likelihood by draw and cell, a run of `rows` at a time.

    The members of a loop share its Jacobian equally, so that nodes still add up to the whole.
    """
    equation = plan.equations[name]
    members = [plan.readings[member] for member in equation.loop or (name,)]
    tables = [r.data(cells, rows) | {("follows",): r.follows(cells)[rows] * 1.0} for r in members]
    own = members.index(plan.readings[name])
    for cuts in zip(*(pieces(table, draws) for table in tables), strict=True):
        part, data = cuts[own]
        location, variance = equation.expectation(value, data, NUMPY)
        with np.errstate(all="ignore"):
            logs = equation.log_density(
                data["observed",], location, variance, equation.noise(value, data), NUMPY
            )
        if equation.loop:
            loop = [(reading.equation, cut[1]) for reading, cut in zip(members, cuts, strict=True)]
            logs = logs + log_jacobian(loop, value, NUMPY) / sum(cut[1]["follows",] for cut in cuts)
        yield part, logs


def cells_and_draws(plan: Plan, draws: Draws, table: Any) -> tuple[Cells, Draws]:
    """A table read like the fitted cells (None: those), and draws that cover its replicates."""
    cells = plan.cells if table is None else Cells(plan.settings, table, False, like=plan.cells)
    if new := cells.levels.get("group", [])[len(plan.cells.levels.get("group", ())) :]:
        raise ValueError(f"The fit has no ratios for the groups {listing(new)}.")
    replicates = len(cells.levels.get("replicate", ()))
    return cells, draws.with_replicates(replicates, np.random.default_rng(0))


def log_predictive_density(
    plan: Plan, draws: Draws, table: Any, most_draws: int = 200
) -> pd.DataFrame:
    """By cell and node, the log density of each value given its parents, over the posterior."""
    cells, draws = cells_and_draws(plan, draws, table)
    chosen = draws.spaced(most_draws)

    def of_node(name: str) -> np.ndarray:
        rows, found = plan.readings[name].rows(cells), np.full(cells.count, np.nan)
        value = draws.across(chosen)
        for part, logs in log_likelihood(plan, name, value, len(chosen), cells, rows):
            found[rows[part]] = special.logsumexp(logs, axis=0) - np.log(len(chosen))
        return found

    columns = map_tasks(of_node, plan.readings)
    return pd.DataFrame(dict(zip(plan.readings, columns, strict=True)), cells.frame.index)


def _subsample(rows: np.ndarray, values_per_cell: int, rng: np.random.Generator) -> np.ndarray:
    most = max(MAX_GROUP_VALUES // values_per_cell, 1)
    return rows if len(rows) <= most else np.sort(rng.choice(rows, most, replace=False))


def _described(dataset: xr.Dataset, kept: int, all_cells: int) -> xr.Dataset:
    sample = f"a random {kept:,} of {all_cells:,} cells, by their row in the cell coordinate"
    return dataset.assign_attrs(subsample=sample) if kept < all_cells else dataset


def log_likelihood_group(
    plan: Plan, draws: Draws, chains: int, nodes: list[str], rng: np.random.Generator
) -> xr.Dataset:
    """One variable, summed over the nodes, so that `az.loo` leaves out a whole cell."""
    used = {name: plan.readings[name].rows(plan.cells) for name in nodes}
    every = np.unique(np.concatenate(list(used.values())))
    kept = _subsample(every, draws.count, rng)
    total = np.zeros((draws.count, len(kept)))
    for name in nodes:
        places = np.flatnonzero(np.isin(kept, used[name]))
        for part, logs in log_likelihood(
            plan, name, draws.across(), draws.count, plan.cells, kept[places]
        ):
            total[:, places[part]] += logs
    variable = (["chain", "draw", "cell"], total.reshape(chains, -1, len(kept)))
    coordinates = {"chain": range(chains), "draw": range(draws.count // chains), "cell": kept}
    return _described(xr.Dataset({"cells": variable}, coordinates), len(kept), len(every))


def predictive_groups(
    plan: Plan, draws: Draws, chains: int, rng: np.random.Generator
) -> tuple[xr.Dataset, xr.Dataset]:
    """Each node drawn given its measured parents, and the observed values of the same cells."""
    kept = _subsample(np.arange(plan.cells.count), draws.count * len(plan.readings), rng)
    drawn, observed = xr.Dataset(), xr.Dataset()
    for reading in plan.readings.values():
        rows = np.intersect1d(kept, reading.rows(plan.cells))
        # netCDF refuses a slash in a variable's name.
        name = reading.name.replace("/", "∕")
        dimension = "cell" if len(rows) == len(kept) else f"cell of {name}"
        values = _predictive(reading, draws, rows, rng).reshape(chains, draws.count // chains, -1)
        drawn[name] = xr.DataArray(values, {dimension: rows}, ["chain", "draw", dimension])
        observed[name] = xr.DataArray(
            plan.cells.values[reading.name][rows], {dimension: rows}, [dimension]
        )
    drawn = drawn.assign_coords(chain=range(chains), draw=range(draws.count // chains))
    return _described(drawn, len(kept), plan.cells.count), observed


def _predictive(
    reading: Reading, draws: Draws, rows: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    equation, value = reading.equation, draws.across()
    values = np.empty((draws.count, len(rows)))
    for part, data in pieces(reading.data(rows=rows), draws.count):
        location, variance = equation.expectation(value, data, NUMPY)
        location = np.broadcast_to(location, values[:, part].shape)
        values[:, part] = equation.draw(rng, location, variance, equation.noise(value, data))
    return values
