"""Screens with a known answer."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from pathflow_bayes.errors import unknown
from pathflow_bayes.nem import graphs
from pathflow_bayes.nem.screen import Screen
from pathflow_bayes.nem.time_course import TimeCourse

KINDS = ("log_ratios", "binary", "pvalues")


@dataclass(frozen=True, eq=False)
class Simulation:
    """A simulated `table`, the `screen` made of it, and the true `graph` and `attachments`."""

    table: pd.DataFrame
    screen: Screen
    graph: nx.DiGraph
    attachments: pd.Series


@dataclass(frozen=True, eq=False)
class TimeCourseSimulation:
    """A simulated long `table`, the `course` made of it, and the true `graph` and `attachments`."""

    table: pd.DataFrame
    course: TimeCourse
    graph: nx.DiGraph
    attachments: pd.Series


def simulate(
    graph: Any,
    effects: int = 500,
    *,
    kind: str = "log_ratios",
    unattached: float = 0.2,
    strength: float = 2.0,
    false_positive: float = 0.05,
    false_negative: float = 0.15,
    replicates: int = 1,
    edges_per_signal: float = 1.0,
    concentration: float | None = None,
    seed: int | None = None,
) -> Simulation:
    """Simulate a screen with one knock-down of each signal.

    Parameters
    ----------
    graph
        A DiGraph, a Pathway or a square DataFrame; or a number of signals, for a random graph
        with about `edges_per_signal` direct edges each, a tenth of them running both ways.
    kind
        "log_ratios" or "pvalues", of an effect that shifts a measurement by `strength` standard
        deviations; or "binary", with the two error rates.
    concentration
        None shares the effects evenly among the signals. A number draws the shares from a
        Dirichlet distribution: 1 is very uneven.
    """
    if kind not in KINDS:
        raise unknown("kind", kind, KINDS)
    rng = np.random.default_rng(seed)
    if isinstance(graph, int):
        graph = _random_graph(graph, edges_per_signal, rng)
    signals = graphs.nodes_of(graph)
    homes = _draw_attachments(len(signals), effects, unattached, concentration, rng)
    shown = (graphs.closed_matrix(graph, signals)[:, homes] > 0) & (homes >= 0)
    shown = shown.T.repeat(replicates, axis=1)
    names = [f"E{number + 1}" for number in range(effects)]
    if kind == "binary":
        values = (rng.random(shown.shape) < np.where(shown, 1 - false_negative, false_positive)) * 1
    elif kind == "pvalues":
        from scipy.special import ndtr

        values = ndtr(-rng.normal(strength * shown))
    else:
        values = _draw_log_ratios(shown, strength, rng)
    table = pd.DataFrame(values, names, np.repeat(signals, replicates))
    if kind == "binary":
        screen = Screen.from_binary(table, false_positive, false_negative, separator=None)
    else:
        build = Screen.from_pvalues if kind == "pvalues" else Screen.from_log_ratios
        screen = build(table, separator=None)
    truth = graphs.to_networkx(graphs.closed_matrix(graph, signals), signals)
    return Simulation(table, screen, truth, _named(homes, signals, names))


def simulate_time_course(
    graph: nx.DiGraph,
    times: Iterable[float],
    effects: int = 200,
    *,
    unattached: float = 0.2,
    strength: float = 2.0,
    seed: int | None = None,
) -> TimeCourseSimulation:
    """Simulate log ratios at each of `times`, from a DiGraph. An edge with no `lag` has lag 1."""
    rng, signals = np.random.default_rng(seed), graphs.nodes_of(graph)
    homes = _draw_attachments(len(signals), effects, unattached, None, rng)
    delays = np.where(homes >= 0, nx.floyd_warshall_numpy(graph, weight="lag")[:, homes], np.inf).T
    names = [f"E{number + 1}" for number in range(effects)]
    by_time = {
        time: pd.DataFrame(_draw_log_ratios(delays <= time, strength, rng), names, signals)
        for time in times
    }
    table = pd.concat(by_time, names=["time", "effect"]).reset_index()
    course = TimeCourse.from_log_ratios(table, separator=None)
    return TimeCourseSimulation(table, course, graph, _named(homes, signals, names))


def _draw_attachments(
    signals: int, effects: int, unattached: float, concentration: float | None, rng: Any
) -> np.ndarray:
    """The signal that each effect hangs on, or -1 for none."""
    if signals < 1 or effects < 1 or not 0 <= unattached <= 1:
        raise ValueError(
            f"Cannot simulate {signals} signals and {effects} effects with unattached="
            f"{unattached}: the counts must be positive, and the share between 0 and 1."
        )
    shares = None if concentration is None else rng.dirichlet(np.full(signals, concentration))
    return np.where(rng.random(effects) < unattached, -1, rng.choice(signals, effects, p=shares))


def _draw_log_ratios(shown: np.ndarray, strength: float, rng: np.random.Generator) -> np.ndarray:
    """The exact log likelihood ratios of measurements with unit normal noise."""
    return strength * (rng.normal(strength * shown) - strength / 2)


def _named(homes: np.ndarray, signals: Sequence[str], effects: list[str]) -> pd.Series:
    """Attachments by name; missing for an unattached effect."""
    return pd.Series([signals[home] if home >= 0 else None for home in homes], effects)


def _random_graph(size: int, edges_per_signal: float, rng: np.random.Generator) -> pd.DataFrame:
    forward = np.triu(rng.random((size, size)) < 2 * edges_per_signal / max(size - 1, 2), 1)
    edges = forward | (forward & (rng.random((size, size)) < 0.1)).T
    order = rng.permutation(size)
    names = [f"S{number + 1:0{len(str(size))}}" for number in range(size)]
    return pd.DataFrame(edges[np.ix_(order, order)], names, names)
