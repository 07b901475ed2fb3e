"""Measured cells under a treatment that they never had.

Each cell keeps its inputs and its own noise at every node, and only its steady states move. Fresh
noise would do worse: Student-t on an arcsinh scale has no mean, and a cell's correction for noise
in its parents belongs to the values that it really had.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from pathflow_bayes.ask.experiments import Experiment
from pathflow_bayes.ask.network import Levels, settle
from pathflow_bayes.ask.residuals import are_counts, unrecorded
from pathflow_bayes.compile.markers import ALMOST_ZERO
from pathflow_bayes.compile.reading import Reading
from pathflow_bayes.describe.equation import Data, Equation, Parent, Treatment
from pathflow_bayes.describe.kinetics import Values
from pathflow_bayes.describe.likelihoods import NUMPY
from pathflow_bayes.describe.perturbations import Abundance, Clamp


@dataclass(frozen=True)
class Outcome:
    """By node, the recorded `values` and the `levels` that children act on."""

    values: Levels
    levels: Levels
    stable_states: np.ndarray


class Child:
    """One measured child in each cell, with the noise that it had."""

    def __init__(self, reading: Reading, twins: "Twins", rng: np.random.Generator) -> None:
        self.reading, self.value, self.rest = reading, twins.value, twins.rest
        equation, cells = reading.equation, twins.experiment.cells
        self.data = data = reading.data(cells, twins.rows)
        self.follows = reading.follows(cells)[twins.rows]
        y, noise = data["observed",], equation.noise(self.value, data)
        self.location, self.variance = centre = equation.expectation(self.value, data, NUMPY)
        self.steady = self.steady_state(equation, data)
        self.counts = are_counts(equation, y)
        latent, self.dropped = unrecorded(equation, y, *centre, noise, rng.random(len(y)))
        self.residual = equation.likelihood.residual(latent, *centre, noise)
        # What a far outlier loses on its way through a tail probability.
        self.remainder = latent - equation.likelihood.keeping(self.residual, noise)(*centre)
        marker = reading.markers[reading.name]
        self.exact = (marker.lowest > 0) & ~marker.at("floor", y) & ~marker.at("ceiling", y)

    def steady_state(self, equation: Equation, data: Data) -> Any:
        """The noise-free level at the parents' corrected levels."""
        parents = equation.true_parents(self.value, data, NUMPY)[0]
        return equation.steady_state(parents, self.value, data, NUMPY)

    def treated(self, treatments: Sequence[Treatment], levels: Levels) -> tuple[Equation, Data]:
        """The equation and its data under more treatments, with the parents at `levels`."""
        equation, data = self.reading.equation, dict(self.data)
        clamped = {t.perturbation.node for t in treatments if isinstance(t.perturbation, Clamp)}
        for name in (parent.name for parent in equation.parents):
            if name in clamped:
                data["level", name] = levels[name]
            elif levels[name] is not self.rest[name]:
                fold = np.maximum(levels[name] / self.rest[name], ALMOST_ZERO)
                data["level", name] = data["level", name] * fold
        felt = []
        for treatment in treatments:
            item = treatment.perturbation
            data["treated", treatment.label] = 1.0
            if equation.total_given and isinstance(item, Abundance) and item.node == equation.name:
                # A known total also bounds the noise, and counts the binomial's molecules.
                factor = treatment.factor(self.value, data)
                for key in {("total",), ("ceiling",), ("ceiling_reading",)} & set(data):
                    data[key] = data[key] * factor
            else:
                felt.append(treatment)
        parents = tuple(Parent(p.name) if p.name in clamped else p for p in equation.parents)
        return replace(equation, parents=parents, treatments=(*equation.treatments, *felt)), data

    def measure(
        self, equation: Equation, data: Data, steady: Any, location: Any, variance: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """The recorded value and the level that children act on, about a new steady state."""
        name, y = equation.name, self.data["observed",]
        noise, fold = dict(equation.noise(self.value, data)), steady / self.steady
        latent = equation.likelihood.keeping(self.residual, noise)(location, variance)
        latent = latent + self.remainder * fold
        latent = np.round(latent) if self.counts else latent
        if equation.total_given:
            noise["total"] = np.maximum(noise["total"], equation.total(self.value, data))
            latent = np.clip(latent, 0, noise["total"])
        values = equation.recorded(np.where(self.dropped, -np.inf, latent), noise)
        # Near a limit, or among negative values, a reading is not the level. There the level
        # moves in proportion to the steady state.
        scaled = self.rest[name] * fold
        least = np.minimum(scaled, noise["floor"]) if "floor" in noise else 0.0
        level = np.where(self.exact, np.maximum(latent, least), scaled)
        return np.where(self.follows, values, y), np.where(self.follows, level, self.rest[name])


class Twins:
    """The cells at `rows`, each with its own posterior draw."""

    def __init__(
        self,
        experiment: Experiment,
        rows: np.ndarray,
        draw_of_cell: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        self.experiment, self.rows = experiment, rows
        plan, along = experiment.plan, experiment.draws.along(draw_of_cell)
        looked_up = cache(along)
        self.value: Values = lambda *key, at=None: (
            looked_up(*key) if at is None else along(*key, at=at)
        )
        self.observed = {name: experiment.cells.values[name][rows] for name in experiment.nodes}
        self.markers = next(iter(plan.readings.values())).markers
        self.rest = {name: self.markers[name].level(y)[0] for name, y in self.observed.items()}
        self.children = {name: Child(plan.readings[name], self, rng) for name in experiment.reached}

    def set_directly(self, treatments: Sequence[Treatment]) -> Mapping[str, tuple[Any, Any]]:
        """The value and level of each clamped node, and of each input whose abundance changes."""
        found: dict[str, tuple[Any, Any]] = {}
        for treatment in sorted(treatments, key=lambda t: isinstance(t.perturbation, Clamp)):
            item, name = treatment.perturbation, treatment.perturbation.node
            if name not in self.observed:
                continue
            strength = treatment.strength(self.value) * np.ones(len(self.rows))
            least = ALMOST_ZERO * self.markers[name].typical
            if isinstance(item, Clamp):
                found[name] = (strength, np.maximum(strength, least))
            elif isinstance(item, Abundance) and name not in self.children:
                value, level = found.get(name, (self.observed[name], self.rest[name]))
                found[name] = (value * strength, np.maximum(level * strength, least))
        return found

    def under(self, treatments: Sequence[Treatment], other_states: bool = False) -> Outcome:
        """Where each cell settles. A loop starts from the state in which it was measured."""
        wiring, fixed = self.experiment.plan.wiring, self.set_directly(treatments)
        values = dict(self.observed)

        def respond(name: str, levels: Levels) -> np.ndarray:
            if name in fixed:
                values[name], level = fixed[name]
            else:
                child = self.children[name]
                equation, data = child.treated(treatments, levels)
                centre = equation.expectation(self.value, data, NUMPY)
                steady = child.steady_state(equation, data)
                values[name], level = child.measure(equation, data, steady, *centre)
            return np.asarray(level)

        moved = self.experiment.moved
        stages = [stage for stage in wiring.stages if stage[0] in moved]
        looped = [name for name in moved if name in wiring.loops]
        highest = {name: float(np.nanmax(self.experiment.cells.values[name])) for name in looped}
        levels, states = settle(stages, wiring.loops, respond, self.rest, highest, other_states)
        for name in looped:
            respond(name, levels)
        return Outcome(values, levels, states)
