"""Carry levels through the network, from upstream to downstream and around loops."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np

from pathflow_bayes.parallel import stop_if_cancelled

type Levels = dict[str, np.ndarray]
# A node's level in each cell, given the others', with the cell's own noise held fixed.
type Respond = Callable[[str, Levels], np.ndarray]

# Euler steps of dY/dt = response - Y: long ones first, then short ones for strong feedback.
_SCHEDULE = ((0.6, 150), (0.15, 2000))


def settle(
    stages: Iterable[tuple[str, ...]],
    loops: Mapping[str, tuple[str, ...]],
    respond: Respond,
    start: Levels,
    highest: Mapping[str, float],
    others: bool = True,
) -> tuple[Levels, np.ndarray]:
    """Each node's steady state, and how many stable states each cell has.

    A loop takes the state that it reaches from `start`. The `others` are sought from the corners
    where its members are off or at their `highest`. A count of 0 means that the cell never settles.
    """
    levels = dict(start)
    states = np.ones(len(next(iter(start.values()))), int)
    for stage in stages:
        if stage[0] not in loops:
            levels[stage[0]] = respond(stage[0], levels)
            continue
        scale = np.array([highest[name] for name in stage])[:, None]
        corners = np.vstack([np.zeros(len(stage)), np.ones(len(stage)), np.eye(len(stage))])
        starts = [np.stack([levels[name] for name in stage])]
        for corner in np.unique(corners, axis=0) if others else ():
            starts.append(corner[:, None] * scale + 0 * starts[0])
        ends = [_relax(stage, respond, levels, first, scale) for first in starts]
        distinct = sum(
            settled & ~np.any([was & _close(end, other, scale) for other, was in ends[:n]], axis=0)
            for n, (end, settled) in enumerate(ends)
        )
        states *= distinct * ends[0][1]
        levels |= zip(stage, ends[0][0], strict=True)
    return levels, states


def _close(one: np.ndarray, other: np.ndarray, scale: np.ndarray) -> np.ndarray:
    return np.asarray(np.all(np.abs(one - other) < 0.01 * scale, axis=0))


def _relax(
    stage: tuple[str, ...], respond: Respond, levels: Levels, state: np.ndarray, scale: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    # Members move at slightly different speeds, lest symmetry balance them on a saddle.
    speeds = np.linspace(1, 0.9, len(stage))[:, None]
    for step, count in _SCHEDULE:
        for _ in range(count):
            stop_if_cancelled()
            now = levels | dict(zip(stage, state, strict=True))
            target = np.stack([respond(name, now) for name in stage])
            gap = np.nan_to_num(np.abs(target - state) / scale).max(axis=0)
            if gap.max() < 1e-10:
                return target, gap < 1e-5
            state = state + step * speeds * (target - state)
    return target, gap < 1e-5
