"""Experiments with a known ratio and one trap each, from the independent ODE simulator."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import optimize, special

import pathflow_bayes as pf
from tests.ode import log_noise, steady_cells

CELLS = 2000
EDGE = pf.Pathway.parse("X -> Y")


@dataclass
class Experiment:
    """`truth` is the ratio of `edge`. The naive model takes the cells at face value."""

    truth: float
    model: pf.Model
    naive: pf.Model
    edge: str = "X -> Y"
    naive_edge: str | None = None


def _parent(rng, count=CELLS):
    if rng.random() < 0.5:
        return 50 * rng.lognormal(0, rng.uniform(0.7, 1.0), count)
    return rng.gamma(2, 30, count)


def _ratio(rng):
    return 0.02 * rng.uniform(0.6, 2)


def _cells(rng, rates, inputs):
    count = len(next(iter(inputs.values())))
    scatter = {node: log_noise(rng, count, rng.uniform(0.1, 0.25)) for node in rates}
    totals, backgrounds = dict.fromkeys(rates, 200.0), dict.fromkeys(rates, 4.0)
    return steady_cells(rates, inputs, totals, scatter, backgrounds)


def _first_order(rng, ratio, parent=None):
    parent = _parent(rng) if parent is None else parent
    return _cells(rng, {"Y": lambda x: (ratio * x["X"], 1.0)}, {"X": parent})


def _naive(cells, pathway=EDGE):
    return pf.Model(pathway, cells, parent_noise=0, replicate=False)


def _positive(cells):
    return _naive(cells[(cells > 0).all(axis=1)])


def clean(rng):
    cells = _first_order(rng, ratio := _ratio(rng))
    return Experiment(ratio, pf.Model(EDGE, cells), _naive(cells))


def declared_noise(rng, **declared):
    cells = _first_order(rng, ratio := _ratio(rng))
    cells["X"] *= rng.lognormal(0, 0.3, CELLS)
    options = declared or {"parent_noise": {"X": 0.3}}
    return Experiment(ratio, pf.Model(EDGE, cells, **options), _naive(cells))


def undeclared_noise(rng):
    return declared_noise(rng, parent_noise=None)


def zeros_below_a_limit(rng):
    cells = _first_order(rng, ratio := _ratio(rng))
    cells = cells.mask(cells < cells.quantile(0.3), 0.0)
    return Experiment(ratio, pf.Model(EDGE, cells), _positive(cells))


def zeros_at_random(rng):
    cells = _first_order(rng, ratio := _ratio(rng))
    cells = cells.mask(rng.random(cells.shape) < 0.3, 0.0)
    return Experiment(ratio, pf.Model(EDGE, cells), _positive(cells))


def randomised_zeros(rng):
    cells = _first_order(rng, ratio := _ratio(rng))
    cells = cells.mask(rng.random(cells.shape) < 0.2, -rng.random(cells.shape))
    return Experiment(ratio, pf.Model(EDGE, cells), _positive(cells))


def negatives(rng):
    # A wide parent, or noise that makes a fifth of the values negative would leave no signal.
    cells = _first_order(rng, ratio := _ratio(rng) / 3, 50 * rng.lognormal(0, 1.5, CELLS))
    for name, true in cells.items():
        sd = optimize.brentq(lambda sd, x=true: special.ndtr(-x / sd).mean() - 0.2, 0.01, 1e4)
        cells[name] = true + rng.normal(0, sd, CELLS)
    return Experiment(ratio, pf.Model(EDGE, cells), _positive(cells))


def donors(rng, column="donor", **options):
    donor, ratio = np.arange(CELLS) % 5, _ratio(rng)
    cells = _first_order(rng, ratio * rng.lognormal(0, 0.3, 5)[donor]).assign(**{column: donor})
    options = options or {"replicate": column}
    return Experiment(ratio, pf.Model(EDGE, cells, **options), _naive(cells))


def undeclared_samples(rng):
    return donors(rng, "sample", replicate=None)


def inhibitor(rng):
    treated, ratio = np.arange(CELLS) % 2 == 1, _ratio(rng)
    cells = _first_order(rng, ratio * np.where(treated, 0.3, 1.0))
    cells["drug"] = np.where(treated, "inhibitor", "none")
    model = pf.Model(EDGE, cells, condition="drug", perturbations={"inhibitor": pf.Inhibit("X")})
    return Experiment(ratio, model, _naive(cells))


def _sized(rng, cells):
    """Every marker in proportion to the cell's size, which three stains measure with error."""
    stains = {name: 100 * rng.lognormal(0, 0.15, CELLS) for name in ("DNA1", "DNA2", "Ru")}
    cells = cells.assign(**stains).mul(rng.lognormal(0, 0.4, CELLS), axis=0)
    return pf.Model(EDGE, cells, size=list(stains)), _naive(cells)


def size_factor(rng):
    return Experiment(ratio := _ratio(rng), *_sized(rng, _first_order(rng, ratio)))


def unrelated_but_for_size(rng):
    cells = pd.DataFrame({name: 50 * rng.lognormal(0, 0.4, CELLS) for name in "XY"})
    return Experiment(0.0, *_sized(rng, cells))


def hidden_node(rng):
    first, second = _ratio(rng) / 2, rng.uniform(0.005, 0.02)
    rates = {"H": lambda x: (first * x["X"], 1.0), "Y": lambda x: (second * x["H"], 1.0)}
    scatter = {"Y": log_noise(rng, CELLS, 0.2)}
    cells = steady_cells(rates, {"X": _parent(rng)}, {"H": 100, "Y": 200}, scatter, {"Y": 4.0})
    cells = cells.drop(columns="H")
    model = pf.Model(pf.Pathway.parse("X -> H\nH -> Y\nH [hidden]"), cells)
    # The data show one combination: the inverse of the X that gives half the full response.
    return Experiment(first * (1 + 100 * second), model, _naive(cells), "X -> H -> Y", "X -> Y")


def feedback(rng):
    ratio = _ratio(rng)
    rates = {
        "Raf": lambda x: (0.04 * x["Ras"], 1 + ratio * x["Erk"]),
        "Mek": lambda x: (0.01 * x["Raf"], 1.0),
        "Erk": lambda x: (0.01 * x["Mek"], 1.0),
    }
    cells = _cells(rng, rates, {"Ras": _parent(rng)})
    into_raf = "Ras -> Raf\nErk -| Raf\n"
    model = pf.Model(pf.Pathway.parse(into_raf + "Raf -> Mek\nMek -> Erk"), cells)
    return Experiment(ratio, model, _naive(cells, pf.Pathway.parse(into_raf)), "Erk -| Raf")
