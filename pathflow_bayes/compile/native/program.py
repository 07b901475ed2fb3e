"""A traced log density, split into the part per draw and the sums over cells."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pathflow_bayes.compile.native import kernels
from pathflow_bayes.compile.native.expression import (
    CELL,
    PARAMETER,
    Expression,
    Tape,
    Term,
    apply,
    gradient,
    ordered,
    varies,
    walk,
)


@dataclass(frozen=True)
class CellSum:
    """One sum over cells.

    `columns` depend on data alone and are worked out once. `flags` are the data's yes-or-no
    questions, such as being at the floor; each set of answers gets a loop with only its branch.
    `scalars` are the same for all cells of a segment.
    """

    term: Term
    columns: tuple[Expression, ...]
    flags: tuple[Expression, ...]
    scalars: tuple[Expression, ...]

    @classmethod
    def of(cls, term: Term) -> "CellSum":
        def is_leaf(step: Expression) -> bool:
            return step.operation == "pick" or step.varies in (0, PARAMETER, CELL)

        steps = ordered([term], is_leaf)
        tests = [s.arguments[0] for s in steps if s.operation == "where" and not is_leaf(s)]
        flags = tuple(step for step in steps if step in tests and step.varies == CELL)
        leaves = [step for step in steps if is_leaf(step)]
        columns = tuple(step for step in leaves if step.varies == CELL)
        return cls(term, columns, flags, tuple(step for step in leaves if step.varies != CELL))


class Program:
    """A block's log density, for any data of its shape. Kernels are compiled on first use.

    `reports` are the named quantities that a draw implies, each an array of terms. `pooled` gives
    the position of each log variance among the parameters, and those of the effects under it.
    """

    compilations = 0

    def __init__(
        self,
        tape: Tape,
        parameters: Sequence[Expression],
        log_prior: Term,
        terms: Sequence[Term],
        reports: Mapping[Any, Any],
        pooled: Sequence[tuple[int, list[int]]],
    ) -> None:
        self.tape, self.parameters, self.reports = tape, list(parameters), dict(reports)
        self.log_prior, self.pooled = log_prior, pooled
        self.sums = [CellSum.of(term) for term in terms]
        handed_on: dict[Term, None] = {}
        for scalar in (scalar for cell_sum in self.sums for scalar in cell_sum.scalars):
            handed_on |= dict.fromkeys(scalar.key[1] if scalar.operation == "pick" else [scalar])
        # Slot 0 is the log prior, to which the sums are added.
        self.slots = {term: slot for slot, term in enumerate(handed_on, start=1)}
        self.values = [log_prior, *handed_on]
        inputs = (step for step in ordered(self.values) if step.operation == "input")
        self.constants = [step for step in inputs if not step.varies]
        self._kernels: dict[Any, Callable[..., None]] = {}
        self._lock = threading.Lock()

    def kernel(self, name: str, *arguments: Any) -> Callable[..., None]:
        """The compiled "forward", "backward" or "cells" kernel."""
        key = (name, *arguments)
        if key not in self._kernels:
            with self._lock:
                if key not in self._kernels:
                    self._kernels[key] = getattr(self, f"_{name}")(*arguments)
                    Program.compilations += 1
        return self._kernels[key]

    def _forward(self) -> Callable[..., None]:
        return kernels.over_draws(self.parameters + self.constants, self.values)

    def _backward(self) -> Callable[..., None]:
        adjoints = [self.tape.input(("adjoint", n), PARAMETER) for n in range(len(self.values))]
        weights: list[Term] = [1.0, *adjoints[1:]]
        seeds = zip(self.values, weights, strict=True)
        inputs = self.parameters + self.constants + adjoints
        return kernels.over_draws(inputs, gradient(seeds, self.parameters))

    def _cells(self, index: int, answers: tuple[float, ...], mode: str) -> Callable[..., None]:
        cell_sum = self.sums[index]
        leaves = {leaf: leaf for leaf in cell_sum.scalars + cell_sum.columns}
        (term,) = walk(
            [cell_sum.term], leaves | dict(zip(cell_sum.flags, answers, strict=True)), apply
        )
        weight = self.tape.input("weight", CELL)
        outputs = [term if mode == "pointwise" else term * weight]
        if mode == "gradient":
            slopes = gradient([(term, weight)], cell_sum.scalars)
            pairs = zip(cell_sum.scalars, slopes, strict=True)
            outputs += [slope if varies(scalar) else 0.0 for scalar, slope in pairs]
        columns = [weight, *cell_sum.columns]
        return kernels.over_cells(cell_sum.scalars, columns, outputs, mode == "pointwise")
