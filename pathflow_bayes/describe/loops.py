"""The Jacobian that makes the conditionals of a feedback loop into a joint density."""

from collections.abc import Sequence
from typing import Any

from pathflow_bayes.describe.equation import Data, Equation
from pathflow_bayes.describe.kinetics import Values

# Central differences work for any response formula; this step leaves errors near 1e-9.
_STEP = 1e-4


def log_jacobian(members: Sequence[tuple[Equation, Data]], value: Values, math: Any) -> Any:
    """log |det(I - dY/dY)| in each cell: the change of variables from the noises to the levels.

    data["follows"] is 0 in the cells where a member is clamped.
    """
    names = [equation.name for equation, _ in members]
    matrix: dict[tuple[int, int], Any] = {(i, i): 1.0 for i in range(len(names))}
    for row, (equation, data) in enumerate(members):
        location, _ = equation.expectation(value, data, math)
        gain = equation.likelihood.gain(
            data["observed",], location, equation.noise(value, data), math
        )
        gain = gain * data["follows",] / data.get(("size",), 1.0)
        for parent in equation.parents:
            if parent.name not in names:
                continue
            key = ("level", parent.name)
            above, below = (
                equation.expectation(value, {**data, key: data[key] * (1 + step)}, math)[0]
                for step in (_STEP, -_STEP)
            )
            place = (row, names.index(parent.name))
            matrix[place] = matrix.get(place, 0.0) - gain * (above - below) / (
                2 * _STEP * data[key]
            )

    # Elimination over the entries that exist: a ring of k nodes takes k steps.
    determinant: Any = 1.0
    for pivot in range(len(names)):
        determinant = determinant * matrix[pivot, pivot]
        later = range(pivot + 1, len(names))
        for row in (row for row in later if (row, pivot) in matrix):
            multiple = matrix[row, pivot] / matrix[pivot, pivot]
            for column in (column for column in later if (pivot, column) in matrix):
                matrix[row, column] = (
                    matrix.get((row, column), 0.0) - multiple * matrix[pivot, column]
                )
    return math.log(math.abs(determinant) + 1e-300)
