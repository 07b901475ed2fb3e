"""A program with its data: the log density that samplers call, for many draws at once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pathflow_bayes.compile.native.expression import Expression, evaluate
from pathflow_bayes.compile.native.lanes import LANES
from pathflow_bayes.compile.native.program import CellSum, Program
from pathflow_bayes.parallel import stop_if_cancelled

# A segment's columns fit in the second-level cache.
_SEGMENT_CELLS = 2048
# About a quarter of a second, after which an interrupt is noticed.
_CELLS_PER_CALL = 20_000_000
_DRAWS_PER_CALL = 1024


@dataclass(frozen=True)
class Stratum:
    """Cells that take one branch of one sum with the same scalars, such as one donor's."""

    sum_index: int
    answers: tuple[float, ...]
    slots: tuple[int, ...]
    table: np.ndarray  # The weights, then the sum's columns; a column per cell.

    @property
    def size(self) -> int:
        return int(self.table.shape[1])

    def subset(self, cells: np.ndarray, weights: Any) -> "Stratum":
        table = self.table[:, cells]
        table[0] = weights
        return replace(self, table=table)


class _Run:
    """The strata that one kernel serves, packed side by side in whole vectors."""

    def __init__(self, strata: Sequence[Stratum]) -> None:
        self.kind = (strata[0].sum_index, strata[0].answers)
        ends = np.cumsum([-(-stratum.size // LANES) * LANES for stratum in strata])
        self.starts = np.r_[0, ends[:-1]]
        self.table = _aligned(len(strata[0].table), ends[-1])
        segments = []
        for stratum, start, end in zip(strata, self.starts, ends, strict=True):
            # The padding repeats a real cell, so that it is finite, with no weight.
            self.table[:, start : start + stratum.size] = stratum.table
            self.table[1:, start + stratum.size : end] = stratum.table[1:, :1]
            for first in range(start, end, _SEGMENT_CELLS):
                segments.append([first, min(first + _SEGMENT_CELLS, end), *stratum.slots])
        self.segments = np.array(segments, np.int64)
        self.strata = [
            replace(stratum, table=self.table[:, start : start + stratum.size])
            for stratum, start in zip(strata, self.starts, strict=True)
        ]
        self.arguments = (
            _address(self.segments),
            len(segments),
            _address(self.table),
            int(ends[-1]),
        )


class Density:
    """The log density in unconstrained coordinates. Points are rows. Not for use by two threads."""

    def __init__(
        self, program: Program, constants: Mapping[Expression, Any], strata: Sequence[Stratum]
    ) -> None:
        self.program, self.constants = program, constants
        self.dimension = len(program.parameters)
        kinds: dict[Any, list[Stratum]] = {}
        for stratum in strata:
            kinds.setdefault((stratum.sum_index, stratum.answers), []).append(stratum)
        self._runs = [_Run(members) for members in kinds.values()]
        self.strata = [stratum for run in self._runs for stratum in run.strata]
        self.cells = sum(stratum.size for stratum in strata)
        self._batch = int(np.clip(_CELLS_PER_CALL // max(self.cells, 1), 4, _DRAWS_PER_CALL))
        self._buffers: dict[int, Any] = {}

    @classmethod
    def bind(cls, program: Program, data: Mapping[Any, Any]) -> "Density":
        """Give a program its data, by the keys of its inputs."""
        inputs = (step for step in list(program.tape.known.values()) if step.operation == "input")
        known = {step: data[step.key] for step in inputs if step.key in data}
        strata = [
            stratum
            for index, cell_sum in enumerate(program.sums)
            for stratum in _stratify(program, index, cell_sum, known, data)
        ]
        return cls(program, {step: x for step, x in known.items() if not step.varies}, strata)

    def over(self, strata: Sequence[Stratum]) -> "Density":
        """The same prior with other cells, or with none."""
        return Density(self.program, self.constants, strata)

    def _forward(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[int], int]:
        """Run the part per draw. Returns the sums, the gradient, and what the kernels need."""
        program, width = self.program, -(-len(points) // LANES) * LANES
        given = self.dimension + len(program.constants)
        if width not in self._buffers:
            # The sums follow the inputs, because the backward kernel reads both.
            inputs = _aligned(given + len(program.values), width)
            inputs[self.dimension : given].T[:] = [self.constants[c] for c in program.constants]
            values, slopes = _aligned(len(program.values), width), _aligned(self.dimension, width)
            arrays = (inputs, values, inputs[given:], slopes)
            self._buffers[width] = arrays, [_address(array) for array in arrays]
        (inputs, values, sums, slopes), addresses = self._buffers[width]
        inputs[: self.dimension, : len(points)] = points.T
        program.kernel("forward")(addresses[0], addresses[1], width)
        sums[0], sums[1:] = values[0], 0.0
        return sums, slopes, addresses, width

    def _evaluate(self, points: np.ndarray, mode: str) -> tuple[np.ndarray, np.ndarray]:
        count = len(points)
        totals, gradients = (
            np.empty(count),
            np.empty((count * (mode == "gradient"), self.dimension)),
        )
        for start in range(0, count, self._batch):
            stop_if_cancelled()
            batch = points[start : start + self._batch]
            sums, slopes, (inputs, values, added, output), width = self._forward(batch)
            for run in self._runs:
                kernel = self.program.kernel("cells", *run.kind, mode)
                kernel(values, added, width, len(batch), *run.arguments)
            totals[start : start + len(batch)] = sums[0, : len(batch)]
            if mode == "gradient":
                self.program.kernel("backward")(inputs, output, width)
                gradients[start : start + len(batch)] = slopes[:, : len(batch)].T
        totals[~np.isfinite(totals)] = -np.inf
        return totals, gradients

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """The log density at each point; minus infinity where it cannot be computed."""
        return self._evaluate(points, "value")[0]

    def with_gradient(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log density at each point, and its gradient."""
        totals, gradients = self._evaluate(points, "gradient")
        failed = ~(np.isfinite(totals) & np.isfinite(gradients).all(axis=1))
        totals[failed], gradients[failed] = -np.inf, 0.0
        return totals, gradients

    def pointwise(self, points: np.ndarray) -> list[np.ndarray]:
        """For each stratum, the log-likelihood by point and cell. It holds them all at once."""
        _, _, (_, values, _, _), width = self._forward(points)
        found = []
        for run in self._runs:
            stop_if_cancelled()
            each = np.empty((len(points), run.table.shape[1]))
            kernel = self.program.kernel("cells", *run.kind, "pointwise")
            kernel(values, _address(each), width, len(points), *run.arguments)
            found += [
                each[:, at : at + s.size] for s, at in zip(run.strata, run.starts, strict=True)
            ]
        return found

    def report(self, points: np.ndarray) -> dict[Any, np.ndarray]:
        """The program's named quantities, with a row for each point."""
        known = dict(zip(self.program.parameters, points.T, strict=True)) | dict(self.constants)
        reports = self.program.reports
        values = iter(evaluate([term for terms in reports.values() for term in terms.flat], known))
        return {
            key: np.stack(
                [np.broadcast_to(next(values), len(points)) for _ in terms.flat], axis=-1
            ).reshape(len(points), *terms.shape)
            for key, terms in reports.items()
        }


def _stratify(
    program: Program,
    index: int,
    cell_sum: CellSum,
    known: Mapping[Expression, Any],
    data: Mapping[Any, Any],
) -> list[Stratum]:
    table = np.stack(np.broadcast_arrays(1.0, *evaluate(cell_sum.columns, known)))
    picks = [scalar for scalar in cell_sum.scalars if scalar.operation == "pick"]
    flags = [table[1 + cell_sum.columns.index(flag)] for flag in cell_sum.flags]
    code = np.zeros(table.shape[1], np.int64)
    for splitter in (*flags, *(data[key] for key in dict.fromkeys(pick.key[0] for pick in picks))):
        code = code * (int(splitter.max()) + 1) + splitter.astype(np.int64)
    order = np.argsort(code, kind="stable")
    strata = []
    for cells in np.split(order, np.flatnonzero(np.diff(code[order])) + 1):
        cell = cells[0]
        terms = (s.key[1][data[s.key[0]][cell]] if s in picks else s for s in cell_sum.scalars)
        slots = tuple(program.slots[term] for term in terms)
        strata.append(Stratum(index, tuple(float(f[cell]) for f in flags), slots, table[:, cells]))
    return strata


def _aligned(rows: int, columns: int) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector straddles two."""
    memory = np.zeros(rows * columns + 8)
    start = -_address(memory) % 64 // 8
    return memory[start : start + rows * columns].reshape(rows, columns)


def _address(array: np.ndarray) -> int:
    return int(array.ctypes.data)
