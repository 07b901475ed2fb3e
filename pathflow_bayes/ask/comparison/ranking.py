"""From scores to a table, a choice, and a sentence."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from pathflow_bayes.ask.comparison.candidates import BASELINE
from pathflow_bayes.ask.comparison.folds import Folds
from pathflow_bayes.ask.comparison.scoring import Score
from pathflow_bayes.describe.kinetics import RateLaw
from pathflow_bayes.describe.pathway import Pathway

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Differences below 4 are within the error of their own standard error (Sivula et al. 2025).
_SMALLEST_GAP = 4.0
# No model is exact. With a million cells, a gain this small in each would pass for a finding.
_SMALLEST_GAIN = 0.001
_MOST_NAMED = 4
_SHOWN = ["elpd_diff", "dse", "weight", "verdict"]


@dataclass(frozen=True, eq=False)
class Entry:
    """A scored candidate. Of those that tie, the one with the least `complexity` is chosen."""

    name: str
    kind: str
    score: Score
    complexity: tuple[int, ...] = ()
    as_written: bool = False


@dataclass(frozen=True, repr=False)
class Comparison:
    """Candidates from best to worst.

    Attributes
    ----------
    table
        The columns of `az.compare`, with `tied` for those that the data cannot tell from the first.
    best
        The simplest mechanism that ties with the best one. None if none converged.
    pathway
        The model's pathway with that mechanism in it.
    verdict
        The result in words.
    """

    subject: str
    method: str
    table: pd.DataFrame
    best: str | None
    verdict: str
    pathway: Pathway

    def plot(self) -> "Figure":
        """Each candidate's distance from the first, with its standard error."""
        from pathflow_bayes.show.comparison import plot_comparisons

        return plot_comparisons([self])

    def __repr__(self) -> str:
        table = self.table.rename_axis(None)
        marks = np.select(
            [~table.converged, table.index == self.best, table.tied],
            ["did not converge", "chosen", "tied"],
            "",
        )
        body = table.assign(verdict=marks)[_SHOWN].round({"elpd_diff": 1, "dse": 1, "weight": 2})
        verdict = textwrap.fill(self.verdict, 100)
        return f"{self.subject}: {self.method}\n{body.to_string()}\n{verdict}"


class Comparisons(Mapping[str, Comparison]):
    """A `Comparison` by node. `pathway` holds every node's chosen mechanism."""

    def __init__(self, by_node: Mapping[str, Comparison], pathway: Pathway) -> None:
        self._by_node, self.pathway = dict(by_node), pathway

    @property
    def table(self) -> pd.DataFrame:
        """All the tables, by node and candidate."""
        return pd.concat({node: found.table for node, found in self.items()}, names=["node"])

    def plot(self) -> "Figure":
        """A panel for each node."""
        from pathflow_bayes.show.comparison import plot_comparisons

        return plot_comparisons(list(self.values()))

    def __getitem__(self, node: str) -> Comparison:
        return self._by_node[node]

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_node)

    def __len__(self) -> int:
        return len(self._by_node)

    def __repr__(self) -> str:
        return "\n\n".join(map(repr, self.values()))


class Ranking:
    """Entries in order, the converged ones first."""

    def __init__(self, entries: Sequence[Entry], folds: Folds) -> None:
        self.entries = sorted(entries, key=lambda e: (not e.score.converged, -e.score.elpd.sum()))
        unit, self._cells = folds.unit, len(entries[0].score.elpd)
        # The cells of one donor err together, so the donor is the unit of the standard errors.
        self._sizes = np.ones(self._cells) if unit is None else np.bincount(unit)
        self._units = {
            e.name: e.score.elpd if unit is None else np.bincount(unit, e.score.elpd)
            for e in entries
        }
        self._freedom = max(len(self._sizes) - 1, 1)

    def _scatter(self, by_unit: np.ndarray) -> np.ndarray:
        """Deviations whose sum of squares is the variance of the total."""
        even = by_unit.sum() * self._sizes / self._cells
        return np.asarray((by_unit - even) * np.sqrt(len(by_unit) / self._freedom))

    def gap(self, entry: Entry, reference: Entry) -> tuple[float, float]:
        """The difference in elpd, and its standard error."""
        difference = self._units[entry.name] - self._units[reference.name]
        return float(difference.sum()), float(np.linalg.norm(self._scatter(difference)))

    def ties(self, entry: Entry, reference: Entry) -> bool:
        """Whether the data cannot show that `entry` is worse."""
        difference, error = self.gap(entry, reference)
        chance = special.stdtrit(self._freedom, 0.975) * error
        least = max(_SMALLEST_GAP, _SMALLEST_GAIN * self._cells)
        return entry.score.converged and bool(-difference < max(chance, least))

    @property
    def finalists(self) -> list[Entry]:
        """The mechanisms that tie with the best of them, the simplest first."""
        mechanisms = [entry for entry in self.entries if entry.kind != BASELINE]
        tied = [entry for entry in mechanisms if self.ties(entry, mechanisms[0])]
        return sorted(tied, key=lambda entry: entry.complexity)

    def _weights(self) -> np.ndarray:
        """Pseudo-BMA+ (Yao et al. 2018), with the bootstrap's normal limit."""
        usable = [entry for entry in self.entries if entry.score.converged]
        weights = np.zeros(len(self.entries))
        if usable:
            gaps = np.array([self._units[e.name] - self._units[usable[0].name] for e in usable])
            scatter = np.array([self._scatter(gap) for gap in gaps])
            totals = np.random.default_rng(0).multivariate_normal(
                gaps.sum(axis=1), scatter @ scatter.T, 4000, check_valid="ignore"
            )
            weights[: len(usable)] = special.softmax(totals, axis=1).mean(axis=0)
        return weights

    def table(self) -> pd.DataFrame:
        """A row for each entry."""
        rows: dict[str, dict[str, Any]] = {}
        first = self.entries[0]
        for rank, (entry, weight) in enumerate(zip(self.entries, self._weights(), strict=True)):
            (difference, error), score = self.gap(entry, first), entry.score
            worse = special.stdtr(self._freedom, -difference / error) if error else np.nan
            rows[entry.name] = {
                "rank": rank,
                "elpd_diff": difference,
                "dse": error,
                "p_worse": worse,
                "p": score.p,
                "elpd": score.elpd.sum(),
                "se": np.linalg.norm(self._scatter(self._units[entry.name])),
                "weight": weight,
                "tied": self.ties(entry, first),
                "converged": score.converged,
                "influential_cells": score.influential,
                "kind": entry.kind,
                "as_written": entry.as_written,
            }
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("candidate")

    def verdict(self) -> str:
        """What the table says."""
        if not (finalists := self.finalists):
            return "No mechanism converged, so none is chosen. Try more draws."
        best, *rivals = finalists
        if not rivals:
            words = [f"The data choose '{best.name}'."]
        else:
            names = ", ".join(f"'{entry.name}'" for entry in finalists[:_MOST_NAMED])
            names += f" and {len(finalists) - _MOST_NAMED} more" * (len(finalists) > _MOST_NAMED)
            words = [f"The data cannot tell these apart: {names}."]
            if best.complexity < rivals[0].complexity:
                words.append(f"The simplest is '{best.name}'.")
        for entry in self.entries:
            if entry.as_written and entry.score.converged and entry not in finalists:
                words.append("The mechanism as written does worse.")
        first = self.entries[0]
        if first.kind == BASELINE and not any(self.ties(entry, first) for entry in finalists):
            words.append("But a straight line in log-log beats every mechanism tried.")
        if failed := [f"'{entry.name}'" for entry in self.entries if not entry.score.converged]:
            words.append(f"Not converged, and so not judged: {', '.join(failed)}.")
        if count := max(entry.score.influential for entry in finalists):
            words.append(f"PSIS is unreliable for {count} of the cells (Pareto k above 0.7).")
        return " ".join(words)


def with_laws(pathway: Pathway, laws: Sequence[RateLaw]) -> Pathway:
    """The pathway with some nodes' laws replaced, less the hidden nodes that nothing then reads."""
    nodes = {**pathway.nodes, **{law.node.name: law.node for law in laws}}
    replaced = {law.node.name for law in laws}
    edges = [edge for edge in pathway.edges if edge.target not in replaced]
    edges += [edge for law in laws for edge in law.edges]
    while unread := {n for n in nodes if nodes[n].hidden} - {s for e in edges for s in e.sources}:
        nodes = {name: node for name, node in nodes.items() if name not in unread}
        edges = [edge for edge in edges if edge.target not in unread]
    return Pathway(edges, nodes.values())
