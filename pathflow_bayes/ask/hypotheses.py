"""Posterior probabilities of statements about one edge's ratio."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pathflow_bayes.ask.edges import Effect
from pathflow_bayes.ask.summary import group_levels, interval
from pathflow_bayes.compile.plan import Plan
from pathflow_bayes.errors import unknown
from pathflow_bayes.infer.draws import Draws


def _effect(plan: Plan, found: Sequence[Effect], edge: str) -> Effect:
    name = plan.settings.pathway.edge(edge, "edge").name
    return next(effect for effect in found if effect.name == name)


def _fold(plan: Plan, draws: Draws, effect: Effect, group: Any) -> np.ndarray:
    levels = group_levels(plan)
    if str(group) not in levels:
        raise unknown("group", group, levels)
    return draws["group_fold", effect.name][:, levels.index(str(group))]


def _difference(effect: Effect, draws: np.ndarray, prob: float) -> dict[str, float]:
    """Without an identified ratio, the size of a difference would be the prior's."""
    found = interval(draws, prob, "difference")
    return found if effect.support.identified else dict.fromkeys(found, np.nan)


def exceeds(
    plan: Plan,
    draws: Draws,
    found: Sequence[Effect],
    edge: str,
    value: float,
    group: Any,
    prob: float,
) -> pd.Series:
    """P(ratio > value), and the ratio minus the value."""
    if not isinstance(value, Real) or not 0 < value < np.inf:
        raise ValueError(f"value={value!r} must be a positive number, as every ratio is.")
    effect = _effect(plan, found, edge)
    ratio = effect.ratio * (1.0 if group is None else _fold(plan, draws, effect, group))
    chance, support = float(np.mean(ratio > value)), effect.support
    held_by_data = (support.lower and chance > 0.975) or (support.upper and chance < 0.025)
    leans = not (support.identified or held_by_data)
    note = "the ratio is not identified, so this probability leans on the prior" if leans else ""
    answer = {"probability": chance, **_difference(effect, ratio - value, prob), "note": note}
    where = "" if group is None else f" in {group}"
    return pd.Series(answer, name=f"{effect.name}{where} > {value:g}")


def differs(
    plan: Plan,
    draws: Draws,
    found: Sequence[Effect],
    edge: str,
    groups: tuple[Any, Any],
    tolerance: float,
    prob: float,
) -> pd.Series:
    """P(the first group's ratio is beyond a fold of the second's), and how far."""
    if not isinstance(tolerance, Real) or not 1 < tolerance < np.inf:
        raise ValueError(f"tolerance={tolerance!r} is a fold change, so it must be above 1.")
    effect = _effect(plan, found, edge)
    first, second = (_fold(plan, draws, effect, group) for group in groups)
    if str(groups[0]) == str(groups[1]):
        raise ValueError(f"Give two different groups, not {groups[0]!r} twice.")
    fold = first / second
    answer = {
        "probability": float(np.mean(np.abs(np.log(fold)) > np.log(tolerance))),
        "probability_greater": float(np.mean(fold > 1)),
        **_difference(effect, effect.ratio * (first - second), prob),
        **interval(fold, prob, "fold"),
        "note": "" if effect.support.identified else "the ratio is not identified: read the fold",
    }
    if not effect.detected:
        answer["note"] = "the edge has no clear effect, so these figures lean on the prior"
    return pd.Series(answer, name=f"{effect.name}: {groups[0]} against {groups[1]}")
