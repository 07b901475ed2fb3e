"""The measured nodes and their cells, and the model of any one of them given any parents."""

import copy
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pathflow_bayes.ask.structure.mechanisms import Mechanism
from pathflow_bayes.ask.structure.names import as_numbers
from pathflow_bayes.compile.cells import Cells, is_design
from pathflow_bayes.compile.markers import Marker
from pathflow_bayes.compile.plan import Plan
from pathflow_bayes.compile.reading import Reading
from pathflow_bayes.describe.elements import Edge, Node
from pathflow_bayes.describe.equation import Parent, Treatment
from pathflow_bayes.describe.likelihoods import Binomial
from pathflow_bayes.describe.pathway import Pathway
from pathflow_bayes.describe.perturbations import Abundance, Activate, Clamp, Inhibit
from pathflow_bayes.describe.settings import Settings
from pathflow_bayes.describe.wiring import Wiring


class Panel:
    """The cells of every node. `children` are the nodes that may have parents: all but doses."""

    def __init__(
        self, frame: pd.DataFrame, nodes: Mapping[str, Node], arcsinh: Any = None, **options: Any
    ) -> None:
        self.nodes, self.names = dict(nodes), tuple(nodes)
        columns = {str(column): column for column in frame.columns}
        totals = options.get("totals") or {}
        self.children = tuple(
            name
            for name, node in nodes.items()
            if node.total
            or name in totals
            or not is_design(as_numbers(frame[columns[node.column or name]]))
        )
        if not self.children:
            raise ValueError(
                f"Every node has only a few distinct values in these {len(frame):,} cells, as a "
                "dose has, so none can be a child. For counts, give totals=."
            )
        # A pathway in which every node has every role checks the options once for all.
        everything = Pathway(
            [Edge((name,), child) for name in nodes for child in self.children], nodes.values()
        )
        self.cells = Cells(Settings.of(everything, **options), frame, arcsinh)
        self.markers = {name: Marker(values) for name, values in self.cells.values.items()}
        self.gapped = {name for name, values in self.cells.values.items() if np.isnan(values).any()}
        self.untied = {name: _untied(self.cells.values[name]) for name in self.children}

    def pathway(self, edges: Sequence[Edge], names: Iterable[str]) -> Pathway:
        """A pathway among some of the nodes. Those with no edge into them lose their rate law."""
        targets = {edge.target for edge in edges}
        nodes = (self.nodes[name] for name in names)
        return Pathway(
            edges, (n if n.name in targets else Node(n.name, n.column, n.total) for n in nodes)
        )

    def settings(self, pathway: Pathway) -> Settings:
        """The user's options, as far as they concern a pathway."""
        given, edges = self.cells.settings, pathway.edges
        sources = {source for edge in edges for source in edge.sources}
        treatments = {
            condition: tuple(item for item in items if item.node in pathway.nodes)
            for condition, items in given.perturbations.items()
        }
        return replace(
            given,
            pathway=pathway,
            likelihoods={name: given.likelihoods[name] for name in pathway.children},
            totals={name: total for name, total in given.totals.items() if name in pathway.nodes},
            parent_noise={name: sd for name, sd in given.parent_noise.items() if name in sources},
            perturbations={condition: items for condition, items in treatments.items() if items},
        )

    def plan(self, mechanism: Mechanism, alongside: Collection[str] = ()) -> Plan:
        """One child's model, on the cells that also have values for the nodes `alongside`."""
        child = mechanism.child
        if mechanism.parents:
            settings = self.settings(self.pathway(mechanism.edges(), [child]))
        else:
            settings = self.settings(Pathway([], [Node(child, basal=True)]))
            if isinstance(settings.likelihoods[child], Binomial):
                settings = replace(settings, likelihoods={child: Binomial(overdispersed=True)})
            elif settings.replicate:
                # Only an intensity has a level of its own in each replicate.
                settings = replace(settings, totals={})
        cells = copy.copy(self.cells)
        cells.settings = settings
        cells.values = cells.values | {
            child: np.where(self.complete(alongside), cells.values[child], np.nan)
        }
        cells.treatments, cells.treated = self._padded_treatments(mechanism)
        return _ChildPlan(child, cells, self.markers)

    def complete(self, names: Iterable[str]) -> np.ndarray:
        """Which cells have a value for each of these nodes."""
        found = np.ones(self.cells.count, bool)
        for name in self.gapped.intersection(names):
            found &= ~np.isnan(self.cells.values[name])
        return found

    def _padded_treatments(
        self, mechanism: Mechanism
    ) -> tuple[list[Treatment], dict[str, np.ndarray]]:
        """Every kind of treatment on every parent, most of them applied to no cell.

        An unused one leaves the evidence as it is, and lets all parents share compiled code.
        """
        own: dict[tuple[Any, str], list[np.ndarray]] = {}
        for treatment in self.cells.treatments:
            given = treatment.perturbation
            kind = replace(given, node="")
            own.setdefault((kind, given.node), []).append(self.cells.treated[treatment.label])
        most: Counter[Any] = Counter()
        for (kind, _), applied in own.items():
            most[kind] = max(most[kind], len(applied))

        treatments: list[Treatment] = []
        treated = {}
        nowhere = np.zeros(self.cells.count, bool)
        for name in (mechanism.child, *mechanism.parents):
            felt = (Abundance, Clamp) if name == mechanism.child else (Inhibit, Activate)
            for kind in (kind for kind in most if isinstance(kind, felt)):
                for cells in (own.get((kind, name), []) + [nowhere] * most[kind])[: most[kind]]:
                    label = f"\0treatment {len(treatments)}"
                    treatments.append(Treatment(label, replace(kind, node=name)))
                    treated[label] = cells
        return treatments, treated


class _AsMeasured(Reading):
    """Takes each parent's level as it was measured, unless `parent_noise` names that parent."""

    def _parent(self, name: str) -> Parent:
        return super()._parent(name) if name in self.cells.settings.parent_noise else Parent(name)


class _ChildPlan(Plan):
    """The plan of one child, with markers that were worked out before."""

    def __init__(self, child: str, cells: Cells, markers: Mapping[str, Marker]) -> None:
        self.cells, self.settings, self.wiring = cells, cells.settings, Wiring(cells.settings)
        self.readings = {child: _AsMeasured(child, self.wiring, cells, markers)}
        self.equations = {child: self.readings[child].equation}
        self.blocks = [self._block([self.equations[child]])]


def _untied(values: np.ndarray) -> np.ndarray:
    """Values with each tie spread over its rounding step, lest rounding be taken for shape."""
    levels, place, counts = np.unique(values, return_inverse=True, return_counts=True)
    gaps = np.diff(levels, prepend=np.nan, append=np.nan)
    steps = np.nan_to_num(np.fmin(gaps[:-1], gaps[1:])) * (counts > 1)
    return np.asarray(values + steps[place] * (np.random.default_rng(0).random(len(values)) - 0.5))
