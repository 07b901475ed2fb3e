"""Whether a prediction takes a parent far from anything that its child was fitted on."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from pathflow_bayes.ask.experiments import Experiment
from pathflow_bayes.ask.network import Levels
from pathflow_bayes.ask.twins import Twins
from pathflow_bayes.describe.equation import Data, Equation, Treatment
from pathflow_bayes.describe.kinetics import Values
from pathflow_bayes.describe.likelihoods import NUMPY

# "Far" is beyond the fitted range by this fold.
_FAR = 2.0
_RANGE_CELLS = 5000
# Fewer cells than this are the tail that any shift pushes out of range.
_NOTED_SHARE = 0.02


def _activities(equation: Equation, value: Values, data: Data) -> Levels:
    levels = {parent.name: data["level", parent.name] for parent in equation.parents}
    return equation.activities(levels, value, data, NUMPY)


class Ranges:
    """Each parent's fitted range of activity, and a tally of the predicted cells far outside it."""

    def __init__(self, experiment: Experiment) -> None:
        value = experiment.draws.along(experiment.draws.central())
        self._fitted: dict[tuple[str, str], np.ndarray] = {}
        for child in experiment.reached:
            reading = experiment.plan.readings[child]
            rows = reading.rows(reading.cells)
            data = reading.data(rows=rows[:: 1 + len(rows) // _RANGE_CELLS])
            seen = _activities(reading.equation, value, data)
            for parent in reading.equation.parents:
                self._fitted[parent.name, child] = np.quantile(
                    seen[parent.name], [1e-3, 0.5, 0.999]
                )
        self._outside: Counter[tuple[str, str, str]] = Counter()
        self._cells = 0

    def far(self, twins: Twins, treatments: Sequence[Treatment], levels: Levels) -> np.ndarray:
        """Which cells have any parent far outside. They join the tally."""
        found, fixed = np.zeros(len(twins.rows), bool), twins.set_directly(treatments)
        self._cells += len(found)
        for name, child in twins.children.items():
            equation, data = child.treated(treatments, levels)
            seen = _activities(equation, twins.value, data)
            for parent in () if name in fixed else (parent.name for parent in equation.parents):
                low, middle, high = self._fitted[parent, name]
                # A range that reaches almost to zero covers zero.
                sides = {
                    "below": seen[parent] < low / _FAR - 0.02 * middle,
                    "above": seen[parent] > high * _FAR,
                }
                for side, outside in sides.items():
                    self._outside[parent, name, side] += int(outside.sum())
                    found |= outside
        return found

    def notes(self) -> list[str]:
        """A sentence for each parent that many cells took far outside."""
        notes = []
        for (parent, child, side), count in self._outside.items():
            if count > _NOTED_SHARE * self._cells:
                low, _, high = self._fitted[parent, child]
                notes.append(
                    f"In {count / self._cells:.0%} of predicted cells the activity of {parent} is "
                    f"far {side} the range on which {child} was fitted ({low:.3g} to {high:.3g}), "
                    "so the result rests on the form of the rate law."
                )
        return notes
