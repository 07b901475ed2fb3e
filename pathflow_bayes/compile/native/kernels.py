"""The two loops that evaluate a density: one over draws, and one over cells."""

from collections.abc import Callable, Sequence
from typing import Any

from pathflow_bayes.compile.native.expression import CELL, Expression, Term, ordered, walk
from pathflow_bayes.compile.native.lanes import INDEX, LANES, Routine


def over_draws(inputs: Sequence[Expression], outputs: Sequence[Term]) -> Callable[..., None]:
    """kernel(inputs[row, draw], outputs[row, draw], draws), for a multiple of LANES draws."""
    routine = Routine("ddn", inline=False)
    source, target, draws = routine.arguments
    with routine.loop(0, draws, LANES) as (draw, _):
        loaded = {
            leaf: routine.load(routine.place(source, row, draws, draw))
            for row, leaf in enumerate(inputs)
        }
        for row, result in enumerate(walk(outputs, loaded, routine.operate)):
            routine.store(result, routine.place(target, row, draws, draw))
    return routine.finish()


def over_cells(
    scalars: Sequence[Expression],
    columns: Sequence[Expression],
    outputs: Sequence[Term],
    pointwise: bool = False,
) -> Callable[..., None]:
    """kernel(values, sums, width, draws, segments, count, columns, cells).

    values[slot, draw] and sums[slot, draw] have rows of `width`. A row of `segments` is its first
    cell, its end, and the slot of each scalar. Over each segment, outputs[0] is added to sums[0]
    and outputs[1 + j] to the slot of scalar j. With `pointwise`, sums[draw, cell] = outputs[0].
    """
    routine = Routine("ddnnqndn", inline=True)
    values, sums, width, draws, segments, count, table, cells = routine.arguments
    build = routine.build
    with routine.loop(0, count) as (segment, _):
        first, end, *slots = (
            build.load(routine.place(segments, segment, 2 + len(scalars), entry))
            for entry in range(2 + len(scalars))
        )
        # Draws run inside a segment, so that its cells stay in the cache.
        with routine.loop(0, draws) as (draw, _):
            known: dict[Expression, Any] = {
                scalar: routine.repeated(build.load(routine.place(values, slot, width, draw)))
                for scalar, slot in zip(scalars, slots, strict=True)
            }
            steps = ordered(outputs, {*scalars, *columns}.__contains__)
            fixed = [step for step in steps if not step.varies & CELL]
            known |= zip(fixed, walk(fixed, known, routine.operate), strict=True)
            with routine.loop(first, end, LANES, 0 if pointwise else len(outputs)) as (
                cell,
                totals,
            ):
                for row, column in enumerate(columns):
                    known[column] = routine.load(routine.place(table, row, cells, cell))
                results = walk(outputs, known, routine.operate)
                if pointwise:
                    routine.store(results[0], routine.place(sums, draw, cells, cell))
                totals[:] = [routine.operate("add", *p) for p in zip(totals, results, strict=False)]
            for slot, total in zip([INDEX(0), *slots], totals, strict=False):
                routine.add_lanes_to(routine.place(sums, slot, width, draw), total)
    return routine.finish()
