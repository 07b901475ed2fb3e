"""The tables of a fit: by edge, by parameter and by group."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pathflow_bayes.ask.edges import Effect
from pathflow_bayes.compile.plan import Plan
from pathflow_bayes.errors import unknown
from pathflow_bayes.infer.chains import diagnostics
from pathflow_bayes.infer.draws import Draws

MOST_R_HAT = 1.01
LEAST_ESS_PER_CHAIN = 100
_EDGE_COLUMNS = (
    *("median", "lower", "upper", "identified", "slope", "slope_lower", "slope_upper"),
    *("detected", "half_saturation", "ess_bulk", "r_hat", "scope", "note"),
)


def interval(draws: np.ndarray, prob: float, prefix: str = "") -> dict[str, float]:
    """The median and the equal-tailed interval, as columns."""
    if not 0 < prob < 1:
        raise ValueError(f"prob={prob!r} must lie between 0 and 1, such as 0.95.")
    middle, low, high = np.quantile(draws, [0.5, (1 - prob) / 2, (1 + prob) / 2]).tolist()
    joint = prefix and f"{prefix}_"
    return {prefix or "median": middle, f"{joint}lower": low, f"{joint}upper": high}


def convergence_problems(idata: xr.DataTree) -> dict[str, str]:
    """For each node that did not converge, what went wrong, in plain words."""
    least = LEAST_ESS_PER_CHAIN * idata["posterior"].sizes["chain"]
    problems = {}
    for node, row in idata["sampling"].to_dataset().to_dataframe().iterrows():
        found = []
        if not row.r_hat <= MOST_R_HAT:
            found.append(f"its chains disagree (R-hat {row.r_hat:.3f}, wanted {MOST_R_HAT})")
        if not row.ess_bulk >= least:
            found.append(
                f"its draws are worth {row.ess_bulk:.0f} independent ones (wanted {least})"
            )
        if row.divergences:
            found.append(f"{row.divergences} of its steps diverged")
        if found:
            problems[str(node)] = (
                f"{node} did not converge: {'; '.join(found)}. Try more draws, narrower priors "
                "or fewer parents."
            )
    return problems


def edge_table(
    plan: Plan, idata: xr.DataTree, found: Sequence[Effect], prob: float
) -> pd.DataFrame:
    """A row per edge. Where only the prior ends an interval, that end is 0 or infinity."""
    if not found:
        return pd.DataFrame(columns=_EDGE_COLUMNS).rename_axis("edge")
    problems, chains = convergence_problems(idata), idata["posterior"].sizes["chain"]
    ratios = np.array([effect.ratio for effect in found]).T.reshape(chains, -1, len(found))
    r_hats, sizes = diagnostics(ratios)
    replicates = len(plan.cells.levels.get("replicate", ()))
    scope = f"across {replicates} replicates" if replicates else "within this sample"
    rows = {}
    for effect, r_hat, size in zip(found, r_hats, sizes, strict=True):
        support, ratio = effect.support, interval(effect.ratio, prob)
        rows[effect.name] = {
            "median": ratio["median"] if support.identified else np.nan,
            "lower": ratio["lower"] if support.lower else 0.0,
            "upper": ratio["upper"] if support.upper else np.inf,
            "identified": support.identified,
            **interval(effect.slope, prob, "slope"),
            "detected": effect.detected,
            "half_saturation": np.median(effect.half_saturation) if support.identified else np.nan,
            "ess_bulk": size,
            "r_hat": r_hat,
            "scope": scope,
            "note": problems.get(effect.node) or _note(plan, effect),
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("edge")


def _note(plan: Plan, effect: Effect) -> str:
    support, settings = effect.support, plan.settings
    if support.identified:
        edges = (edge for edge in settings.pathway.edges if edge.name == effect.name)
        sources = [settings.pathway.nodes[source] for edge in edges for source in edge.sources]
        unscaled = [n.name for n in sources if n.hidden and n.name not in settings.totals]
        return f"ratio times the total of {' and '.join(unscaled)}" if unscaled else ""
    if not effect.detected:
        return "no clear effect"
    if support.upper and not support.lower:
        return "does not saturate: slope and upper bound only"
    return "ratio not identified: read the slope"


def parameter_table(idata: xr.DataTree, prob: float) -> pd.DataFrame:
    """A row for each parameter that is not an edge's ratio or slope, nor one of a table."""
    rows = {}
    for kind, variable in idata["posterior"].data_vars.items():
        if variable.ndim == 3 and kind not in ("rate_ratio", "slope", "parent_skew"):
            labels = variable[variable.dims[2]].values
            for label, draws in zip(labels, np.moveaxis(variable.values, 2, 0), strict=True):
                rows[str(label), kind] = interval(draws, prob)
    table = pd.DataFrame(rows.values(), pd.MultiIndex.from_tuples(rows, names=["of", "parameter"]))
    return table.sort_index(level=0, sort_remaining=False)


def group_table(
    plan: Plan, draws: Draws, found: Sequence[Effect], reference: Any, prob: float
) -> pd.DataFrame:
    """Each edge's ratio by group, and its fold change from the reference group."""
    levels = group_levels(plan)
    if reference is not None and str(reference) not in levels:
        raise unknown("group", reference, levels, "reference")
    base = 0 if reference is None else levels.index(str(reference))
    rows = {}
    for effect in found[: len(plan.settings.pathway.edges)]:
        folds = draws["group_fold", effect.name]
        for level, fold in zip(levels, folds.T, strict=True):
            ratio = interval(effect.ratio * fold, prob)
            ratio = ratio if effect.support.identified else dict.fromkeys(ratio, np.nan)
            rows[effect.name, level] = ratio | interval(fold / folds[:, base], prob, "fold")
    return pd.DataFrame(rows.values(), pd.MultiIndex.from_tuples(rows, names=["edge", "group"]))


def drift_table(plan: Plan, draws: Draws, tolerance: float, prob: float) -> pd.DataFrame:
    """Each edge's largest change between two groups, and whether it is beyond the tolerance."""
    levels, rows = group_levels(plan), {}
    if not tolerance >= 1:
        raise ValueError(f"tolerance={tolerance!r} is a fold change, so it must be at least 1.")
    # The pair is chosen for being extreme, so it is held to a level shared among all pairs.
    chance = (1 - prob) / (len(levels) * (len(levels) - 1))
    for edge in plan.settings.pathway.edges:
        folds = draws["group_fold", edge.name]
        low, *_, high = np.argsort(np.median(folds, axis=0))
        change = folds[:, high] / folds[:, low]
        rows[edge.name] = {
            "lowest": levels[low],
            "highest": levels[high],
            **interval(change, prob, "fold"),
            "drifts": bool(np.mean(change <= tolerance) < chance),
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("edge")


def group_levels(plan: Plan) -> list[str]:
    if "group" not in plan.cells.levels:
        raise ValueError(
            "This model has no groups. Name their column: pf.Model(..., group='time')."
        )
    return plan.cells.levels["group"]
