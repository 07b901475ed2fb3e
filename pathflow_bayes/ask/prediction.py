"""Predicted cells, and their means with intervals by dose and by time."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pathflow_bayes.ask import dynamics
from pathflow_bayes.ask.experiments import Experiment, with_strength
from pathflow_bayes.ask.extrapolation import Ranges
from pathflow_bayes.ask.network import Levels
from pathflow_bayes.ask.simulation import MAX_CELLS
from pathflow_bayes.ask.summary import interval
from pathflow_bayes.ask.twins import Twins
from pathflow_bayes.compile.plan import Plan
from pathflow_bayes.describe.equation import Treatment
from pathflow_bayes.describe.perturbations import (
    Activate,
    Clamp,
    Inhibit,
    Perturbation,
    Perturbations,
    as_tuple,
)
from pathflow_bayes.errors import listing, unknown
from pathflow_bayes.infer.draws import Draws
from pathflow_bayes.parallel import stop_if_cancelled

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_POINTS = 1000
# Arrays of this many cells stay in the cache.
_PIECE = 16_000
# The posterior draws behind an interval, and the cells resampled for each.
_BUDGETS = {"effect": (400, 2000), "dose": (200, 1000), "time": (100, 400)}


@dataclass(frozen=True, repr=False)
class Response:
    """Each node's mean by dose or by time. `table` has the columns of `Fit.effect`."""

    table: pd.DataFrame
    title: str
    prob: float
    notes: tuple[str, ...]

    def plot(self, nodes: str | Iterable[str] | None = None) -> "Figure":
        """A curve with its band for each node (default: all that can move)."""
        from pathflow_bayes.show.responses import plot_response

        known = list(self.table.index.unique("node"))
        names = [nodes] if isinstance(nodes, str) else list(nodes or known)
        for name in names:
            if name not in known:
                raise unknown("node downstream of the perturbation", name, known, "nodes")
        return plot_response(self, names)

    def __repr__(self) -> str:
        means = self.table["predicted"].unstack("node", sort=False)
        body = means.to_string(float_format="{:.4g}".format, max_rows=25)
        return "\n".join([f"{self.title}: predicted means", body, *self.notes])


def predict(experiment: Experiment, count: int, seed: int | None) -> pd.DataFrame:
    """`count` cells, with every starting cell used equally often."""
    if not isinstance(count, int | np.integer) or not 0 < count <= MAX_CELLS:
        raise ValueError(f"n={count!r} must be a whole number from 1 to {MAX_CELLS:,}.")
    rng = np.random.default_rng(seed)
    rows = rng.permutation(np.resize(rng.permutation(experiment.rows), count))
    return _cells(experiment, rows, rng)


def counterfactual(experiment: Experiment, seed: int | None) -> pd.DataFrame:
    """A row for each of the cells, empty where one lacks a value that is needed."""
    frame = _cells(experiment, experiment.rows, np.random.default_rng(seed))
    frame = frame.set_axis(experiment.rows).reindex(range(experiment.cells.count))
    for name in set(experiment.nodes) - set(experiment.moved):
        frame[name] = experiment.cells.values[name]
    frame["extrapolated"] = frame["extrapolated"].eq(True)
    return frame.set_axis(experiment.cells.frame.index)


def _cells(experiment: Experiment, rows: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    ranges, treatments, cells = Ranges(experiment), experiment.treatments, experiment.cells
    parts = []
    for start in range(0, len(rows), _PIECE):
        stop_if_cancelled()
        own = rows[start : start + _PIECE]
        twins = Twins(experiment, own, rng.integers(experiment.draws.count, size=len(own)), rng)
        outcome = twins.under(treatments, other_states=True)
        columns = outcome.values | {"extrapolated": ranges.far(twins, treatments, outcome.levels)}
        if experiment.has_loop:
            columns["stable_states"] = outcome.stable_states
        parts.append(pd.DataFrame(columns))
    frame = pd.concat(parts, ignore_index=True)
    for role in ("replicate", "group"):
        if role in cells.codes and (column := getattr(cells.settings, role)) not in frame:
            frame[column] = pd.Categorical.from_codes(cells.codes[role][rows], cells.levels[role])
    frame.attrs["notes"] = ranges.notes()
    return frame


class _Means:
    """Gathers each node's mean by posterior draw, at each of several points."""

    def __init__(self, experiment: Experiment, purpose: str, prob: float, seed: int | None) -> None:
        interval(np.zeros(1), prob)
        if not experiment.moved:
            targets = listing(t.perturbation.node for t in experiment.treatments)
            raise ValueError(f"No measured node lies downstream of the perturbed nodes: {targets}.")
        self.experiment, self.prob, self.rng = experiment, prob, np.random.default_rng(seed)
        draws, cells = _BUDGETS[purpose]
        self.chosen = experiment.draws.spaced(draws)
        self.size = min(cells // (4 if experiment.has_loop else 1), len(experiment.rows))
        self.ranges = Ranges(experiment)
        self.before: dict[str, list[np.ndarray]] = {}
        self.after: dict[tuple[str, Any], list[np.ndarray]] = {}
        self.far: dict[Any, list[float]] = {}

    def batches(self) -> Iterator[Twins]:
        """A few draws at a time, each with its own bootstrap sample of the cells."""
        length = max(_PIECE // self.size, 1)
        for start in range(0, len(self.chosen), length):
            draw_of_cell = np.repeat(self.chosen[start : start + length], self.size)
            rows = self.rng.choice(self.experiment.rows, len(draw_of_cell))
            twins = Twins(self.experiment, rows, draw_of_cell, self.rng)
            for name in self.experiment.moved:
                self.before.setdefault(name, []).append(self._by_draw(twins.observed[name]))
            yield twins

    def _by_draw(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(np.nanmean(values.reshape(-1, self.size), axis=1))

    def add(self, point: Any, values: Levels, far: np.ndarray) -> None:
        """Take in one batch's cells at one dose or time."""
        stop_if_cancelled()
        self.far.setdefault(point, []).append(far.mean())
        for name in self.experiment.moved:
            self.after.setdefault((name, point), []).append(self._by_draw(values[name]))

    def settle(self, point: Any, twins: Twins, treatments: Sequence[Treatment]) -> None:
        """Take in one batch at its steady state."""
        outcome = twins.under(treatments)
        self.add(point, outcome.values, self.ranges.far(twins, treatments, outcome.levels))

    def table(self, axis: str) -> pd.DataFrame:
        """A row per node and point."""
        rows, experiment = {}, self.experiment
        # A bootstrap sample smaller than the cells scatters more than they would.
        shrink = np.sqrt(self.size / len(experiment.rows))
        for name in experiment.moved:
            baseline = float(np.nanmean(experiment.cells.values[name][experiment.rows]))
            luck = np.concatenate(self.before[name]) - baseline
            for point, far in self.far.items():
                after = np.concatenate(self.after[name, point])
                carried = np.cov(after, luck)[0, 1] / (luck.var(ddof=1) + 1e-300)
                after = after - (1 - shrink) * carried * luck
                rows[name, point] = {
                    "baseline": baseline,
                    **interval(after, self.prob, "predicted"),
                    **interval(after - baseline - shrink * luck, self.prob, "change"),
                    "extrapolated": np.mean(far),
                }
        return pd.DataFrame(rows.values(), pd.MultiIndex.from_tuples(rows, names=["node", axis]))

    def response(self, axis: str, title: str) -> Response:
        """The table as a result that can be plotted."""
        return Response(self.table(axis), title, self.prob, tuple(self.ranges.notes()))


def effect(experiment: Experiment, prob: float, seed: int | None) -> pd.DataFrame:
    """A row for each node that can move."""
    means = _Means(experiment, "effect", prob, seed)
    for twins in means.batches():
        means.settle(0, twins, experiment.treatments)
    table = means.table("point").droplevel("point")
    table.attrs["notes"] = means.ranges.notes()
    return table


def dose_response(
    plan: Plan,
    draws: Draws,
    varied: Perturbation,
    doses: Iterable[float] | None,
    ic50: float | None,
    alongside: Perturbations,
    table: Any,
    prob: float,
    seed: int | None,
) -> Response:
    """The steady state at each strength of one perturbation."""
    if not isinstance(varied, Perturbation):
        raise ValueError(
            f"dose_response varies one perturbation, such as pf.Inhibit('Mek'), not {varied!r}. "
            "Give any others as alongside=."
        )
    if ic50 is not None and not (isinstance(varied, Inhibit) and _is_positive(ic50)):
        raise ValueError(f"ic50={ic50!r} must be a positive number, and goes with pf.Inhibit.")
    items = (*as_tuple(alongside, "alongside"), with_strength(varied, 1.0))
    experiment = Experiment.of(plan, draws, items, table)
    points = _points(_usual_doses(experiment, varied, ic50) if doses is None else doses, "doses")
    *others, last = experiment.treatments
    steps = {
        dose: (*others, replace(last, perturbation=with_strength(varied, strength)))
        for dose in points.tolist()
        for strength in [dose if ic50 is None else dose / (dose + ic50)]
    }
    means = _Means(experiment, "dose", prob, seed)
    for twins in means.batches():
        for dose, treatments in steps.items():
            means.settle(dose, twins, treatments)
    axis = varied.strength_name if ic50 is None else "dose"
    return means.response(axis, _title([*items[:-1], with_strength(varied, None)]))


def _usual_doses(experiment: Experiment, varied: Perturbation, ic50: float | None) -> np.ndarray:
    if isinstance(varied, Inhibit):
        return np.linspace(0, 1, 11) if ic50 is None else ic50 * np.logspace(-2, 2, 13)
    if not isinstance(varied, Clamp):
        return np.logspace(0 if isinstance(varied, Activate) else -1, 1, 11)
    if varied.node not in experiment.cells.values:
        raise ValueError(f"{varied.node!r} is not measured, so give its values as doses=.")
    return np.linspace(0, np.nanquantile(experiment.cells.values[varied.node], 0.99), 11)


def time_course(
    experiment: Experiment,
    gamma: float | Mapping[str, float],
    times: Iterable[float] | None,
    prob: float,
    seed: int | None,
) -> Response:
    """From the measured steady state, with the treatments applied at time 0."""
    means, gammas = _Means(experiment, "time", prob, seed), _off_rates(experiment, gamma)
    slowest, fastest = min(gammas.values(), default=1.0), max(gammas.values(), default=1.0)
    points = _points(np.linspace(0, 6 / slowest, 25) if times is None else times, "times")
    ends = dynamics.step_ends(points, fastest, experiment.has_loop)
    treatments = experiment.treatments
    for twins in means.batches():
        end = twins.under(treatments).levels
        far = means.ranges.far(twins, treatments, end)
        course = dynamics.follow(twins, treatments, end, gammas, ends)
        for time, values in zip(ends.tolist(), course, strict=True):
            if time in points:
                means.add(time, values, far)
    return means.response("time", _title([t.perturbation for t in treatments]))


def _off_rates(experiment: Experiment, gamma: Any) -> dict[str, float]:
    plan = experiment.plan
    needed = [law.node.name for name in experiment.reached for law in plan.equations[name].laws]
    given = dict(gamma) if isinstance(gamma, Mapping) else dict.fromkeys(needed, gamma)
    for name, rate in given.items():
        if name not in plan.settings.pathway.children:
            raise unknown("child", name, plan.settings.pathway.children, "gamma")
        if not _is_positive(rate):
            raise ValueError(f"gamma: {rate!r} for {name!r} must be a positive off-rate.")
    if missing := [name for name in dict.fromkeys(needed) if name not in given]:
        raise ValueError(f"gamma: the time course also needs the off-rate of {listing(missing)}.")
    return {name: float(given[name]) for name in needed}


def _is_positive(number: Any) -> bool:
    return isinstance(number, Real) and 0 < float(number) < np.inf


def _points(given: Any, where: str) -> np.ndarray:
    items = list(given) if isinstance(given, Iterable) else [given]
    if not 0 < len(items) <= MAX_POINTS or not all(x == 0 or _is_positive(x) for x in items):
        raise ValueError(
            f"{where} must be 1 to {MAX_POINTS:,} numbers, none negative, not {listing(items)}."
        )
    return np.unique(np.array(items, float))


def _title(items: Sequence[Perturbation]) -> str:
    return " + ".join(
        f"{type(item).__name__} {item.node}"
        + ("" if item.strength is None else f" ({item.strength_name} {item.strength:g})")
        for item in items
    )
