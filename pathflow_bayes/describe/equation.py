"""One measured node given its measured parents: the density, written once.

Everything here is arithmetic over two lookups, so it runs on PyTensor variables in the model and
on NumPy arrays in checks and predictions. `value(kind, *names, at=index)` gives a parameter, or
an entry per cell of a table of them. `data[kind, *names]` gives a column or a constant.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from pathflow_bayes.describe.kinetics import Key, RateLaw, Values
from pathflow_bayes.describe.likelihoods import Likelihood, Noise
from pathflow_bayes.describe.perturbations import (
    Abundance,
    Activate,
    Clamp,
    Inhibit,
    Perturbation,
)

type Data = Mapping[Key, Any]


@dataclass(frozen=True)
class Parent:
    """How a measured parent's true level is known.

    `blurred` parents have a per-cell uncertainty that the data fix in advance. `piles` names the
    ends ("floor", "ceiling") where so many cells sit that their true level is estimated.
    """

    name: str
    noise: Literal["none", "declared", "estimated"] = "none"
    blurred: bool = False
    piles: tuple[str, ...] = ()


@dataclass(frozen=True)
class Treatment:
    """A perturbation under the label of its strength; data["treated", label] is 1 where applied."""

    label: str
    perturbation: Perturbation

    def strength(self, value: Values) -> Any:
        """The given efficacy, fold or value, or else the estimated one."""
        given = self.perturbation.strength
        return value(self.perturbation.strength_name, self.label) if given is None else given

    def factor(self, value: Values, data: Data) -> Any:
        """What the treatment multiplies by in each cell."""
        strength = self.strength(value)
        # A trace survives, because a power of zero has no gradient.
        change = -strength if isinstance(self.perturbation, Inhibit) else strength - 1
        return 1 + data["treated", self.label] * (change * (1 - 1e-12))


@dataclass(frozen=True)
class Equation:
    """A measured node's law, after those of the hidden nodes that lead to it.

    `limits` names the ends at which its values are censored. `loop` lists the measured nodes of
    its feedback loop. `replicates` and `groups` are counts, 0 where there are none.
    """

    laws: tuple[RateLaw, ...]
    parents: tuple[Parent, ...]
    likelihood: Likelihood
    total_given: bool
    limits: tuple[str, ...] = ()
    treatments: tuple[Treatment, ...] = ()
    replicates: int = 0
    groups: int = 0
    loop: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        """The measured node."""
        return self.laws[-1].node.name

    @property
    def drops_out(self) -> bool:
        """Whether a cell may read as the floor whatever its level."""
        return "floor" in self.limits

    @property
    def untreated(self) -> dict[Key, Any]:
        """The data of a cell with no treatment, in the average group and replicate."""
        return {("treated", treatment.label): 0.0 for treatment in self.treatments}

    def _treated(self, kinds: Any, node: str, amount: Any, value: Values, data: Data) -> Any:
        for treatment in self.treatments:
            if isinstance(treatment.perturbation, kinds) and treatment.perturbation.node == node:
                amount = amount * treatment.factor(value, data)
        return amount

    def activities(self, levels: Mapping[str, Any], value: Values, data: Data, math: Any) -> dict:
        """What the laws see of each measured parent and hidden node, given the parents' levels."""
        acting = (Inhibit, Activate)
        seen = {name: self._treated(acting, name, x, value, data) for name, x in levels.items()}
        for law in self.laws[:-1]:
            name = law.node.name
            fraction = law.active_fraction(seen, self.in_cell(value, data), math)
            level = self._treated(Abundance, name, law.node.total or 1.0, value, data) * fraction
            for treatment in self.treatments:
                if (
                    isinstance(treatment.perturbation, Clamp)
                    and treatment.perturbation.node == name
                ):
                    held = treatment.strength(value) + 1e-30
                    level = level + data["treated", treatment.label] * (held - level) + 1e-30
            seen[name] = self._treated(acting, name, level, value, data)
        return seen

    def in_cell(self, value: Values, data: Data) -> Values:
        """`value`, with each ratio moved to the cell's own group and replicate."""

        def local(kind: str, *names: str) -> Any:
            found = value(kind, *names)
            if kind == "rate_ratio":
                for level in ("group", "replicate"):
                    if (level,) in data:
                        found = found * value(f"{level}_fold", *names, at=data[level,])
            return found

        return local

    def active_fraction(
        self, levels: Mapping[str, Any], value: Values, data: Data, math: Any
    ) -> Any:
        """The share of the node that is active, given its measured parents' true levels."""
        seen = self.activities(levels, value, data, math)
        return self.laws[-1].active_fraction(seen, self.in_cell(value, data), math)

    def total(self, value: Values, data: Data) -> Any:
        """The node's total in each cell."""
        total = data["total",] if self.total_given else value("total", self.name)
        return self._treated(Abundance, self.name, total, value, data)

    def steady_state(
        self, levels: Mapping[str, Any], value: Values, data: Data, math: Any, gain: bool = True
    ) -> Any:
        """The level that the instrument would read with no noise."""
        level = self.total(value, data) * self.active_fraction(levels, value, data, math)
        if self.total_given:
            return level
        level = level + value("background", self.name)
        if gain and ("replicate",) in data:
            level = level * value("gain", self.name, at=data["replicate",])
        return level * data["size",] if ("size",) in data else level

    def noise(self, value: Values, data: Data) -> Noise:
        """The likelihood's parameters in each cell, and the limits of the measurement."""
        names = self.likelihood.parameters(self.total_given) + ("dropout",) * self.drops_out
        noise = {name: value(name, self.name) for name in names}
        if "noise" in noise and ("replicate",) in data:
            noise["noise"] = noise["noise"] * value("noise_fold", self.name, at=data["replicate",])
        scale = "total" if self.total_given else "offset"
        ends = (*self.limits, *(f"{end}_reading" for end in self.limits))
        return noise | {name: data[name,] for name in (scale, *ends)}

    def true_parents(self, value: Values, data: Data, math: Any) -> tuple[dict, dict]:
        """Each parent's true level given what was measured, and the variance of its log."""
        levels, variances = {}, {}
        for parent in self.parents:
            name = parent.name
            shift: Any = 0.0
            variance = data["blur", name] if parent.blurred else 0.0
            if parent.noise != "none":
                declared = parent.noise == "declared"
                sd = (
                    data["parent_noise", name]
                    if declared
                    else value("parent_noise", name, self.name)
                )
                # Tweedie's formula, from the slope and curvature of the parents' log density.
                doubt = math.log(value("parent_skew", self.name)) * data["score_error", name]
                shift = sd**2 * (data["score", name] + doubt)
                variance = variance + sd**2 * (1 - sd**2 * data["curvature", name])
            for end in parent.piles:
                piled = data[f"at_{end}", name]
                level = value(f"level_at_{end}", name, self.name)
                shift = shift + piled * math.log(level / data[f"guess_at_{end}", name])
                variance = variance + piled * value(f"spread_at_{end}", name, self.name) ** 2
            levels[name] = data["level", name]
            if parent.noise != "none" or parent.piles:
                levels[name] = levels[name] * math.exp(shift)
            if parent.noise != "none" or parent.piles or parent.blurred:
                variances[name] = variance
        return levels, variances

    def expectation(self, value: Values, data: Data, math: Any) -> tuple[Any, Any]:
        """The mean and variance of the linked steady state over the parents' true levels.

        Three-point Gauss-Hermite along each parent keeps the cost linear in their number.
        """
        noise = self.noise(value, data)
        levels, variances = self.true_parents(value, data, math)

        def linked(moved: Mapping[str, Any]) -> Any:
            level = self.steady_state({**levels, **moved}, value, data, math)
            return self.likelihood.link(level, noise, math)

        centre = linked({})
        location, variance = centre, 0.0
        for name, log_variance in variances.items():
            step = math.exp(math.sqrt(3 * log_variance + 1e-12))
            above, below = linked({name: levels[name] * step}), linked({name: levels[name] / step})
            bend = above + below - 2 * centre
            location = location + bend * (1 / 6)
            variance = variance + (above - below) ** 2 * (1 / 12) + bend**2 * (1 / 18)
        return location, variance

    def log_density(self, y: Any, location: Any, variance: Any, noise: Noise, math: Any) -> Any:
        """The log density of values inside the limits, and the log probability of those at one."""
        density = self.likelihood.log_density(y, location, variance, noise, math)
        dropout = noise.get("dropout", 0.0)
        density = density + math.log(1 - dropout)
        for end in self.limits:
            score = self.likelihood.score(noise[end], location, variance, noise, math)
            sign = -1 if end == "floor" else 1
            beyond = (1 - dropout) / 2 * math.erfc(sign * 0.5**0.5 * score) + 1e-300
            if end == "floor":
                density = math.where(y <= noise[end], math.log(beyond + dropout), density)
            else:
                density = math.where(y >= noise[end], math.log(beyond), density)
        return density

    def recorded(self, values: np.ndarray, noise: Noise) -> np.ndarray:
        """Values as the instrument records them, piled up at its limits."""
        if "floor" in noise:
            values = np.where(values <= noise["floor"], noise["floor_reading"], values)
        if "ceiling" in noise:
            values = np.where(values >= noise["ceiling"], noise["ceiling_reading"], values)
        return np.clip(values, 0, noise["total"]) if self.total_given else values

    def draw(
        self, rng: np.random.Generator, location: Any, variance: Any, noise: Noise
    ) -> np.ndarray:
        """One recorded value for each location."""
        values = self.likelihood.draw(rng, location, variance, noise)
        if self.drops_out:
            values = np.where(rng.random(np.shape(values)) < noise["dropout"], -np.inf, values)
        return self.recorded(values, noise)
