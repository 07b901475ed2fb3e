"""The model's equations, gathered into blocks that share no parameter."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

import networkx as nx
import numpy as np

from pathflow_bayes.compile.cells import Cells
from pathflow_bayes.compile.markers import Marker
from pathflow_bayes.compile.reading import Reading
from pathflow_bayes.describe.equation import Equation
from pathflow_bayes.describe.kinetics import Key
from pathflow_bayes.describe.priors import Prior
from pathflow_bayes.describe.wiring import Wiring


@dataclass(frozen=True)
class Block:
    """Equations whose posterior is independent of all others', with no data in them.

    `home_groups` is the commonest group of each replicate.
    """

    equations: tuple[Equation, ...]
    priors: tuple[tuple[Key, Prior], ...]
    home_groups: tuple[int, ...] = ()

    @property
    def nodes(self) -> tuple[str, ...]:
        """The measured children."""
        return tuple(equation.name for equation in self.equations)

    def aliases(self) -> dict[str, str]:
        """A stand-in for each of the user's names, by order of appearance."""
        names = dict.fromkeys(name for equation in self.equations for name in _names(equation))
        return {name: f"\0{position}" for position, name in enumerate(names)}


class Plan:
    """A `Reading` for each measured child, and the `blocks`. Making one compiles nothing."""

    def __init__(self, cells: Cells) -> None:
        self.cells, self.settings = cells, cells.settings
        self.wiring = Wiring(self.settings)
        markers = {name: Marker(values) for name, values in cells.values.items()}
        self.readings = {
            name: Reading(name, self.wiring, cells, markers) for name in self.wiring.laws
        }
        self.equations = {name: reading.equation for name, reading in self.readings.items()}

        sharing = nx.Graph()
        sharing.add_nodes_from(self.equations)
        for name, equation in self.equations.items():
            shared = [("hidden", law.node.name) for law in equation.laws[:-1]]
            shared += [
                ("dose", t.label) for t in equation.treatments if t.perturbation.strength is None
            ]
            sharing.add_edges_from((name, other) for other in (*shared, *equation.loop))
        self.blocks = [
            self._block([equation for name, equation in self.equations.items() if name in joined])
            for joined in nx.connected_components(sharing)
        ]

    def _block(self, equations: list[Equation]) -> Block:
        laws = [law for equation in equations for law in equation.laws]
        owned = {law.node.name for law in laws} | {edge.name for law in laws for edge in law.edges}
        priors = tuple(item for item in self.settings.priors.items() if item[0][1] in owned)
        codes, homes = self.cells.codes, ()
        if "replicate" in codes and "group" in codes:
            counts = np.zeros((equations[0].replicates, equations[0].groups))
            np.add.at(counts, (codes["replicate"], codes["group"]), 1)
            homes = tuple(counts.argmax(axis=1).tolist())
        return Block(tuple(equations), priors, homes)

    def data(self, block: Block) -> dict[Key, Any]:
        """All of a block's data. Each key starts with the node and the use that it is for."""
        found: dict[Key, Any] = {}
        for equation in block.equations:
            reading = self.readings[equation.name]
            parts = {"cells": reading.data()}
            if equation.replicates and not equation.total_given:
                parts["replicates"] = _typical_by_replicate(parts["cells"], equation)
            if equation.loop:
                rows = np.flatnonzero(reading.complete(self.cells))
                follows = reading.follows(self.cells)[rows].astype(float)
                parts["loop"] = reading.data(rows=rows) | {("follows",): follows}
            found |= {(equation.name, use, *k): x for use, d in parts.items() for k, x in d.items()}
        return found


def _typical_by_replicate(data: Mapping[Key, Any], equation: Equation) -> dict[Key, np.ndarray]:
    """Each replicate's typical parent levels and treatments."""
    replicate = data["replicate",]
    counts = np.bincount(replicate, minlength=equation.replicates)

    def mean(column: np.ndarray) -> np.ndarray:
        return np.asarray(np.bincount(replicate, column, len(counts)) / np.maximum(counts, 1))

    typical = {key: mean(column) for key, column in data.items() if key[0] == "treated"}
    for parent in equation.parents:
        middle = data["typical", parent.name]
        logs = np.log(np.maximum(data["level", parent.name] / middle, 0.01))
        typical["level", parent.name] = middle * np.exp(mean(logs))
    return typical


def _names(equation: Equation) -> Iterator[str]:
    for law in equation.laws:
        yield from (law.node.name, *law.sources, *(edge.name for edge in law.edges))
    yield from (treatment.label for treatment in equation.treatments)


def renamed(item: Any, aliases: Mapping[str, str]) -> Any:
    """A description as nested tuples with other names in it. Blocks of one shape come out equal."""
    if is_dataclass(item):
        return type(item), *(renamed(getattr(item, field.name), aliases) for field in fields(item))
    if isinstance(item, tuple):
        return tuple(renamed(part, aliases) for part in item)
    return aliases.get(item, item) if isinstance(item, str) else item
