"""Cells drawn from a pathway with known parameters."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pathflow_bayes.ask.network import Levels, settle
from pathflow_bayes.describe.equation import Equation, Parent, Treatment
from pathflow_bayes.describe.kinetics import Key, drive
from pathflow_bayes.describe.likelihoods import NUMPY, Binomial
from pathflow_bayes.describe.pathway import Pathway
from pathflow_bayes.describe.perturbations import Abundance, Clamp, Perturbations, as_tuple
from pathflow_bayes.describe.settings import Settings, law_parameters
from pathflow_bayes.describe.wiring import Wiring
from pathflow_bayes.errors import unknown

MAX_CELLS = 20_000_000
_TOTAL = 100.0
_USUAL = {"hill": 2.0, "response": 1.0, "basal": 1.0, "nu": 8.0, "overdispersion": 0.02}


def simulate(
    pathway: Pathway,
    cells: int = 1000,
    *,
    ratios: Mapping[str, float] | None = None,
    totals: Mapping[str, float] | None = None,
    inputs: Mapping[str, Any] | None = None,
    likelihood: Any = "student_t",
    noise: float = 0.1,
    parameters: Mapping[str, float] | None = None,
    perturbation: Perturbations = None,
    seed: int | None = None,
) -> pd.DataFrame:
    """Draw cells at steady state. Each node's noise is passed on to its children.

    Parameters
    ----------
    ratios
        alpha / gamma by edge. Left out: the centre of the edge's range, or else the ratio that
        half saturates at typical parents.
    totals
        By node, beside those in the pathway. A node with none is an intensity with a total of 100.
    inputs
        For nodes with no parents: a number, or a value per cell. Left out: Gamma(2, scale 2).
    noise
        The scatter as a share of the level (of half the total, for Student-t amounts). 0 gives the
        exact steady state. The binomial's scatter follows from its total.
    parameters
        Others by name: "A -> B.hill", "B.basal", "B.background", or "B.k" in a response formula.
    perturbation
        One or several, applied to every cell.

    Returns
    -------
    A row per cell and a column per measured node. With a feedback loop, the cells start from
    rest, and `stable_states` counts the states that each could hold.
    """
    if not isinstance(cells, int | np.integer) or not 0 < cells <= MAX_CELLS:
        raise ValueError(f"cells={cells!r} must be a whole number from 1 to {MAX_CELLS:,}.")
    settings = Settings.of(pathway, likelihood, totals)
    if columns := [total for total in settings.totals.values() if isinstance(total, str)]:
        raise ValueError(f"totals: {columns[0]!r} must be a number here.")
    wiring, rng = Wiring(settings), np.random.default_rng(seed)
    treatments = _treatments(pathway, perturbation)
    levels = _inputs(wiring, inputs or {}, cells, rng)
    highest = {name: float(settings.totals.get(name, _TOTAL)) for name in pathway.children}
    known = _parameters(
        settings, levels, highest, ratios or {}, parameters or {}, _checked(noise, "noise")
    )

    def value(*key: str) -> float:
        return known[key]

    steps = {}
    for name, laws in wiring.laws.items():
        parents, given = tuple(map(Parent, wiring.parents[name])), name in settings.totals
        equation = Equation(laws, parents, settings.likelihoods[name], given, (), treatments)
        data = dict.fromkeys(equation.untreated, 1.0) | {
            ("total",): highest[name],
            ("offset",): 0.0,
        }
        scatter = equation.noise(value, data)
        held = equation.likelihood.holding(rng.standard_normal(cells), scatter)
        steps[name] = (equation, data, scatter, held)
    inputs_now = dict(levels)

    def respond(name: str, now: Levels) -> np.ndarray:
        own = [t.perturbation for t in treatments if t.perturbation.node == name]
        if clamps := [p.value for p in own if isinstance(p, Clamp)]:
            return np.full(cells, clamps[-1])
        if name not in steps:
            return inputs_now[name] * np.prod([p.fold for p in own if isinstance(p, Abundance)])
        equation, data, scatter, held = steps[name]
        parents = {p.name: np.maximum(now[p.name], 0.0) for p in equation.parents}
        level = np.broadcast_to(equation.steady_state(parents, value, data, NUMPY), cells)
        if noise == 0:
            return level
        location = equation.likelihood.link(level, scatter, NUMPY)
        if isinstance(equation.likelihood, Binomial) and name not in wiring.loops:
            return equation.draw(rng, location, 0.0, scatter)
        return equation.recorded(held(location, 0.0), scatter)

    levels |= {name: np.zeros(cells) for name in steps}
    levels, states = settle(wiring.stages, wiring.loops, respond, levels, highest)
    frame = pd.DataFrame(
        {pathway.nodes[name].column or name: levels[name] for name in wiring.graph}
    )
    return frame.assign(stable_states=states) if wiring.loops else frame


def _checked(number: Any, where: str) -> float:
    if not isinstance(number, Real) or not 0 <= float(number) < np.inf:
        raise ValueError(f"{where}: {number!r} must be a number, 0 or more.")
    return float(number)


def _treatments(pathway: Pathway, given: Perturbations) -> tuple[Treatment, ...]:
    items = as_tuple(given, "perturbation")
    for item in items:
        pathway.node(item.node, "perturbation")
        if item.strength is None:
            raise ValueError(f"To simulate {item!r}, give its {item.strength_name}.")
    return tuple(Treatment(str(number), item) for number, item in enumerate(items))


def _inputs(
    wiring: Wiring, given: Mapping[str, Any], cells: int, rng: np.random.Generator
) -> Levels:
    levels = {name: rng.gamma(2, 2, cells) for name in wiring.graph if name not in wiring.laws}
    for name, values in given.items():
        if name not in levels:
            raise unknown("input", name, levels, "inputs")
        values = np.asarray(values, float)
        if values.shape not in ((), (cells,)) or not np.all(values >= 0):
            raise ValueError(f"inputs[{name!r}] must be one value or {cells:,}, none negative.")
        levels[name] = np.broadcast_to(values, cells)
    return levels


def _parameters(
    settings: Settings,
    inputs: Levels,
    totals: Mapping[str, float],
    ratios: Mapping[str, float],
    others: Mapping[str, float],
    noise: float,
) -> dict[Key, float]:
    pathway = settings.pathway
    intensities = [name for name in settings.likelihoods if name not in settings.totals]
    named = law_parameters(pathway) | {f"{n}.background": ("background", n) for n in intensities}
    known = {key: _USUAL.get(key[0], 0.0) for key in named.values()}
    for name, number in others.items():
        if name not in named:
            raise unknown("parameter", name, named, "parameters")
        known[named[name]] = _checked(number, f"parameters[{name!r}]")
    for name, likelihood in settings.likelihoods.items():
        in_amounts = likelihood.noise_has_units and name in settings.totals
        known["noise", name] = noise * (totals[name] / 2 if in_amounts else 1.0)
        known["total", name], known["cofactor", name] = totals[name], totals[name] / 100
        known["asymmetry", name] = 1.0
        known |= {(kind, name): _USUAL[kind] for kind in ("nu", "overdispersion")}

    typical = {name: total / 2 for name, total in totals.items()}
    typical |= {n: 0.5 for n in totals if pathway.nodes[n].hidden and n not in settings.totals}
    typical |= {name: float(np.mean(level)) or 1.0 for name, level in inputs.items()}
    for edge in pathway.edges:
        half_saturating = 1 / drive(edge, typical, lambda *key: known[key])
        known["rate_ratio", edge.name] = (
            np.sqrt(np.prod(edge.ratio)) if edge.ratio else half_saturating
        )
    for name, ratio in ratios.items():
        known["rate_ratio", pathway.edge(name, "ratios").name] = _checked(
            ratio, f"ratios[{name!r}]"
        )
    return known
