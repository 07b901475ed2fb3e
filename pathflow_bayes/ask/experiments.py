"""A perturbation that is to be predicted: its strengths, what it reaches, and where it starts."""

from dataclasses import dataclass, replace
from typing import Any

import networkx as nx
import numpy as np

from pathflow_bayes.ask.pointwise import cells_and_draws
from pathflow_bayes.compile.cells import Cells
from pathflow_bayes.compile.plan import Plan
from pathflow_bayes.describe.equation import Treatment
from pathflow_bayes.describe.perturbations import (
    Abundance,
    Clamp,
    Inhibit,
    Perturbation,
    Perturbations,
    as_tuple,
)
from pathflow_bayes.errors import listing, unknown
from pathflow_bayes.infer.draws import Draws


@dataclass(frozen=True)
class Experiment:
    """`treatments` applied to the `rows` of some cells. They can move the nodes in `reached`."""

    plan: Plan
    draws: Draws
    cells: Cells
    rows: np.ndarray
    treatments: tuple[Treatment, ...]
    reached: tuple[str, ...]

    @classmethod
    def of(
        cls, plan: Plan, draws: Draws, given: Perturbations, table: Any, untreated: bool = True
    ) -> "Experiment":
        """With no `table`, start from the fitted cells: the `untreated` ones if there are any."""
        cells, draws = cells_and_draws(plan, draws, table)
        items = as_tuple(given, "perturbation")
        treatments = tuple(
            _treatment(plan, draws, item, f"\0{number}") for number, item in enumerate(items)
        )
        reached = _reached(plan, items)
        usable = np.ones(cells.count, bool)
        for name in reached:
            usable &= plan.readings[name].complete(cells)
        if not usable.any():
            raise ValueError(
                f"No cell has values for all of {listing(reached)} and their parents, as this "
                "prediction needs."
            )
        if table is None and untreated and cells.treated:
            controls = usable & ~np.any(list(cells.treated.values()), axis=0)
            usable = controls if controls.any() else usable
        return cls(plan, draws, cells, np.flatnonzero(usable), treatments, reached)

    @property
    def nodes(self) -> list[str]:
        """The measured nodes, from upstream to downstream."""
        stages = self.plan.wiring.stages
        return [name for stage in stages for name in stage if name in self.cells.values]

    @property
    def moved(self) -> list[str]:
        """The measured nodes whose level can change."""
        set_directly = _set_directly([t.perturbation for t in self.treatments])
        return [name for name in self.nodes if name in self.reached or name in set_directly]

    @property
    def has_loop(self) -> bool:
        """Whether a feedback loop has to settle again."""
        return any(name in self.plan.wiring.loops for name in self.reached)


def with_strength(item: Perturbation, strength: float | None) -> Perturbation:
    """The same perturbation at another efficacy, fold or value."""
    changes: dict[str, Any] = {item.strength_name: strength}
    return replace(item, **changes)


def _treatment(plan: Plan, draws: Draws, item: Perturbation, label: str) -> Treatment:
    """A strength that is left out is the fit's own. Its draws join `draws` under the label."""
    plan.settings.pathway.node(item.node, "perturbation")
    if item.strength is not None:
        return Treatment(label, item)
    kind = item.strength_name
    fitted = {
        t.label: t.perturbation
        for t in plan.cells.treatments
        if (type(t.perturbation), t.perturbation.node) == (type(item), item.node)
        and (t.perturbation.strength is not None or (kind, t.label) in draws)
    }
    if item.name is not None and item.name not in fitted:
        raise unknown("fitted perturbation", item.name, fitted, repr(item))
    if item.name is None and len(fitted) != 1:
        if isinstance(item, Inhibit):
            return Treatment(label, with_strength(item, 1.0))
        choice = f", or name= one of {listing(fitted)}" if fitted else ""
        raise ValueError(f"To predict {item!r}, give its {kind}{choice}.")
    name = item.name or next(iter(fitted))
    if fitted[name].strength is None:
        draws[kind, label] = draws[kind, name]
    return Treatment(label, fitted[name])


def _set_directly(items: Any) -> set[str]:
    return {item.node for item in items if isinstance(item, Abundance | Clamp)}


def _reached(plan: Plan, items: tuple[Perturbation, ...]) -> tuple[str, ...]:
    graph, found = plan.settings.pathway.to_networkx(), _set_directly(items)
    for child in {child for item in items for child in graph.successors(item.node)}:
        found |= {child, *nx.descendants(graph, child)}
    return tuple(
        name for stage in plan.wiring.stages for name in stage if name in found & {*plan.equations}
    )
