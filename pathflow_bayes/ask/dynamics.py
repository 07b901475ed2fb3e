"""Cells on their way from one steady state to the next, for given off-rates."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pathflow_bayes.ask.network import Levels
from pathflow_bayes.ask.twins import Child, Twins
from pathflow_bayes.describe.equation import Treatment
from pathflow_bayes.describe.kinetics import RateLaw, Values
from pathflow_bayes.describe.likelihoods import NUMPY
from pathflow_bayes.parallel import stop_if_cancelled

# A step is this share of the time gone by, plus that of the fastest node's 1 / gamma.
_STEP = 0.06
# The steps do not grow beyond this many of the fastest 1 / gamma in a loop, which may oscillate.
_LOOP_STEP = 0.15
MAX_STEPS = 5000


@dataclass(frozen=True)
class _Moving(RateLaw):
    """A law that gives its present active share, and notes the rates that it was shown.

    `shares` has an entry for each number of modified sites. It starts at the first steady state.
    """

    shares: list[Any] = field(default_factory=list)
    shown: list[Any] = field(default_factory=list)

    def active_fraction(self, levels: Mapping[str, Any], value: Values, math: Any) -> Any:
        on, off = self.rates(levels, value)
        if self.node.response is not None:
            on = super().active_fraction(levels, value, math)
            off = 1 - on
        self.shown[:] = on, off
        if not self.shares:
            weights = [on**k * off ** (self.node.sites - k) for k in range(self.node.sites + 1)]
            self.shares[:] = [weight / sum(weights) for weight in weights]
        return self.shares[-1]

    def advance(self, start: list[Any], time: float) -> None:
        """Move from `start` at the rates last shown. Each exchange is exact, so none is stiff."""
        on, off = self.shown
        shares, last = list(start), self.node.sites - 1
        for k in (*range(last), last, *reversed(range(last))):
            done = -np.expm1(-(on + off) * time * (1 if k == last else 0.5))
            flow = (on * shares[k] - off * shares[k + 1]) / (on + off) * done
            shares[k], shares[k + 1] = shares[k] - flow, shares[k + 1] + flow
        self.shares[:] = shares


class _Course:
    """One child and its hidden nodes in time."""

    def __init__(self, child: Child, treatments: Sequence[Treatment], end: Levels) -> None:
        self.child, self.treatments = child, treatments
        self.laws = tuple(_Moving(law.node, law.edges) for law in child.reading.equation.laws)
        child.steady_state(replace(child.reading.equation, laws=self.laws), child.data)
        # Noise in the parents shifts the location and widens it, by amounts known at both ends.
        self._ends = []
        for equation, data in (child.treated((), child.rest), child.treated(treatments, end)):
            steady, noise = child.steady_state(equation, data), equation.noise(child.value, data)
            location, variance = equation.expectation(child.value, data, NUMPY)
            shift = location - equation.likelihood.link(steady, noise, NUMPY)
            self._ends.append((steady, shift, variance))

    def look(self, levels: Levels) -> tuple[np.ndarray, np.ndarray]:
        """The child's value and level now. Its laws take their rates from `levels`."""
        child = self.child
        equation, data = child.treated(self.treatments, levels)
        steady = child.steady_state(replace(equation, laws=self.laws), data)
        (first, *before), (last, *after) = self._ends
        way = np.clip((steady - first) * (last - first) / ((last - first) ** 2 + 1e-300), 0, 1)
        shift, variance = (old + way * (new - old) for old, new in zip(before, after, strict=True))
        location = equation.likelihood.link(steady, equation.noise(child.value, data), NUMPY)
        return child.measure(equation, data, steady, location + shift, variance)


def step_ends(times: np.ndarray, fastest: float, has_loop: bool) -> np.ndarray:
    """Zero, the wanted times, and enough times between them."""
    ends = [0.0]
    while ends[-1] < times[-1]:
        step = _STEP * (ends[-1] + 0.3 / fastest)
        ends.append(ends[-1] + (min(step, _LOOP_STEP / fastest) if has_loop else step))
        if len(ends) > MAX_STEPS:
            raise ValueError(
                f"times run to {times[-1]:g}, which takes more than {MAX_STEPS:,} steps at "
                f"gamma={fastest:g}. Use the same unit of time for both; predict() gives the end."
            )
    return np.union1d(ends[:-1], np.append(times, 0.0))


def follow(
    twins: Twins,
    treatments: Sequence[Treatment],
    end: Levels,
    gammas: Mapping[str, float],
    ends: np.ndarray,
) -> Iterator[Levels]:
    """The recorded values at each of the `ends`, by the exponential midpoint rule."""
    fixed = twins.set_directly(treatments)
    values = twins.observed | {name: value for name, (value, _) in fixed.items()}
    levels = twins.rest | {name: level for name, (_, level) in fixed.items()}
    free = {n: _Course(c, treatments, end) for n, c in twins.children.items() if n not in fixed}
    laws = [law for course in free.values() for law in course.laws]
    looped = [name for name in free if name in twins.experiment.plan.wiring.loops]

    def look() -> None:
        # A loop's members go twice, since the first reads the last.
        for name in (*looped, *free):
            values[name], levels[name] = free[name].look(levels)

    look()
    yield dict(values)
    for step in np.diff(ends):
        stop_if_cancelled()
        starts = [list(law.shares) for law in laws]
        for time in (step / 2, step):
            for law, start in zip(laws, starts, strict=True):
                law.advance(start, time * gammas[law.node.name])
            look()
        yield dict(values)
