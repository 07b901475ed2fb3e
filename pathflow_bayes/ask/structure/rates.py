"""Rate ratios averaged over the mechanisms that the posterior allows."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import partial

import numpy as np
import pandas as pd

from pathflow_bayes.ask.edges import Effect, effects
from pathflow_bayes.ask.structure.mechanisms import Mechanism
from pathflow_bayes.ask.structure.panel import Panel
from pathflow_bayes.ask.summary import interval
from pathflow_bayes.model import Model
from pathflow_bayes.parallel import Workers, map_tasks

# Mechanisms are fitted until they hold this share of each edge's probability, or are this many.
_COVERED = 0.9
_MOST_PER_EDGE = 6
_POOLED_DRAWS = 8000


def averaged_rates(
    panel: Panel,
    chances: Mapping[Mechanism, float],
    cooperative: Collection[str],
    least: float,
    prob: float,
    seed: int | None,
    workers: Workers,
) -> pd.DataFrame:
    """A row for each term with a probability of `least` or more, given that it is there."""
    interval(np.zeros(1), prob)  # Refuses a bad `prob` before anything is fitted.
    holders: dict[str, list[Mechanism]] = defaultdict(list)
    for mechanism in sorted(chances, key=lambda mechanism: -chances[mechanism]):
        for edge in mechanism.edges():
            holders[edge.name].append(mechanism)
    totals = {name: sum(map(chances.__getitem__, held)) for name, held in holders.items()}
    chosen = {}
    for name in (name for name in holders if totals[name] >= least):
        running = np.cumsum([chances[mechanism] for mechanism in holders[name]])
        count = int(np.searchsorted(running, _COVERED * totals[name])) + 1
        chosen[name] = holders[name][: min(count, _MOST_PER_EDGE)]

    needed = list(dict.fromkeys(mechanism for held in chosen.values() for mechanism in held))
    seeds = np.random.SeedSequence(seed).generate_state(len(needed)).tolist()
    found = map_tasks(partial(_fit, panel, cooperative), zip(needed, seeds, strict=True), workers)
    fits = dict(zip(needed, found, strict=True))

    rng, rows = np.random.default_rng(seed), {}
    for name, held in chosen.items():
        weights = np.array([chances[mechanism] for mechanism in held])
        rows[name] = {
            "probability": min(totals[name], 1.0),
            **_pooled([fits[m][0][name] for m in held], weights / weights.sum(), prob, rng),
            "cooperative": name in cooperative,
            "mechanisms": len(held),
            "covered": weights.sum() / totals[name],
            "converged": all(fits[mechanism][1] for mechanism in held),
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("edge")


def _fit(
    panel: Panel, cooperative: Collection[str], task: tuple[Mechanism, int]
) -> tuple[dict[str, Effect], bool]:
    mechanism, seed = task
    pathway = panel.pathway(mechanism.edges(cooperative), (mechanism.child, *mechanism.parents))
    model = Model.of(panel.settings(pathway), panel.cells.frame)
    fit = model.fit(seed=seed, workers=1, progress=False)
    return {effect.name: effect for effect in effects(model.plan, fit.idata)}, not fit.problems


def _pooled(
    found: list[Effect], weights: np.ndarray, prob: float, rng: np.random.Generator
) -> dict[str, float | bool]:
    """The columns of `Fit.summary`. An end is open if enough of the mechanisms leave it open."""
    picks = [
        rng.integers(len(effect.ratio), size=count)
        for effect, count in zip(found, rng.multinomial(_POOLED_DRAWS, weights), strict=True)
    ]
    ratios, slopes = (
        np.concatenate([getattr(e, part)[pick] for e, pick in zip(found, picks, strict=True)])
        for part in ("ratio", "slope")
    )
    lower, upper, narrow = (
        weights @ [not getattr(effect.support, end) for effect in found] <= 1 - prob
        for end in ("lower", "upper", "narrow")
    )
    ratio, identified = interval(ratios, prob), bool(lower and upper and narrow)
    return {
        "median": ratio["median"] if identified else np.nan,
        "lower": ratio["lower"] if lower else 0.0,
        "upper": ratio["upper"] if upper else np.inf,
        "identified": identified,
        **interval(slopes, prob, "slope"),
    }
