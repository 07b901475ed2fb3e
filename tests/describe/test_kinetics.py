"""Every mechanism's steady state, against SciPy's integration of its ODE."""

import numpy as np
import pytest

import pathflow_bayes as pf
from pathflow_bayes.datasets.bundled import pathway
from tests.ode import growth_factor_rates, mapk_rates, steady_cells

INPUTS = {"A": np.array([0.0, 0.3, 2.0, 9.0]), "B": np.array([4.0, 0.5, 1.0, 30.0])}

# The text, its ratios and other parameters, and the on- and off-rate written out.
MECHANISMS = {
    "first order": ("A -> Y", [0.3], {}, lambda x: (0.3 * x["A"], 1.0)),
    "and": ("A & B -> Y", [0.2], {}, lambda x: (0.2 * x["A"] * x["B"], 1.0)),
    "or": ("A -> Y\nB -> Y", [0.3, 0.1], {}, lambda x: (0.3 * x["A"] + 0.1 * x["B"], 1.0)),
    "deactivation": ("A -> Y\nB -| Y", [0.3, 2.0], {}, lambda x: (0.3 * x["A"], 1 + 2 * x["B"])),
    "only a deactivator": ("B -| Y", [2.0], {"Y.basal": 3.0}, lambda x: (3.0, 1 + 2 * x["B"])),
    "basal": ("A -> Y\nY [basal=free]", [0.3], {"Y.basal": 0.1}, lambda x: (0.1 + 0.3 * x["A"], 1)),
    "hill": ("A -> Y [hill=free]", [0.3], {"A -> Y.hill": 1.7}, lambda x: (0.3 * x["A"] ** 1.7, 1)),
    "two sites": ("A -> Y\nY [sites=2]", [0.3], {}, lambda x: (0.3 * x["A"], 1.0)),
    "own response": (
        'A -> Y\nY [response="u / (k + u)"]',
        [0.3],
        {"Y.k": 2.5},
        lambda x: (0.3 * x["A"], 2.5),
    ),
}


@pytest.mark.parametrize("name", MECHANISMS)
def test_steady_state_is_where_the_ode_settles(name):
    text, ratios, parameters, rates = MECHANISMS[name]
    given = pf.Pathway.parse(text)
    cells = pf.simulate(
        given,
        4,
        ratios={edge.name: ratio for edge, ratio in zip(given.edges, ratios, strict=True)},
        totals={"Y": 40},
        inputs={name: x for name, x in INPUTS.items() if name in given.nodes},
        parameters=parameters,
        noise=0,
    )
    settled = steady_cells({"Y": rates}, INPUTS, {"Y": 40}, two_sites=["Y"] * (name == "two sites"))
    np.testing.assert_allclose(cells.Y, settled.Y, rtol=1e-4, atol=1e-6)


def test_published_mapk_steady_states():
    single = pathway("mapk")
    double = pf.Pathway.parse(f"{single}\nMek [sites=2]\nErk [sites=2]")
    for given, published in ((single, [50, 71.43, 87.72]), (double, [50, 64.10, 84.72])):
        cell = pf.simulate(given, 1, inputs={"E1": 1}, noise=0).iloc[0]
        np.testing.assert_allclose(cell[["Raf", "Mek", "Erk"]], published, atol=0.006)
    settled = steady_cells(mapk_rates(), {"E1": 1.0}, dict.fromkeys(mapk_rates(), 100))
    assert settled.Erk.item() == pytest.approx(87.72, abs=0.006)


def test_published_growth_factor_steady_state_and_an_inhibitor():
    published = {"SOS": 45.65, "Ras": 47.73, "PI3K": 64.22, "AKT": 56.22, "Raf": 35.63}
    published |= {"Mek": 78.08, "Erk": 88.65}
    options = {"inputs": {"EGFR": 37, "IGFR": 5}, "noise": 0}
    cell = pf.simulate(pathway("growth_factors"), 1, **options).iloc[0]
    np.testing.assert_allclose(cell[list(published)], list(published.values()), atol=0.006)

    drug = pf.Inhibit("AKT", efficacy=0.9)
    treated = pf.simulate(pathway("growth_factors"), 1, perturbation=drug, **options)
    rates = growth_factor_rates(akt_activity=0.1)
    settled = steady_cells(rates, options["inputs"], dict.fromkeys(rates, 100))
    np.testing.assert_allclose(treated[list(rates)], settled[list(rates)], rtol=1e-4)
    assert treated.AKT.item() == pytest.approx(cell.AKT)


def test_a_loop_settles_where_its_odes_do():
    loop = pf.Pathway.parse("A -> Raf\nRaf -> Erk\nErk -| Raf")
    ratios = {"A -> Raf": 0.8, "Raf -> Erk": 0.03, "Erk -| Raf": 0.2}
    totals, inputs = {"Raf": 100, "Erk": 100}, {"A": INPUTS["A"]}
    cells = pf.simulate(loop, 4, ratios=ratios, totals=totals, inputs=inputs, noise=0)
    rates = {
        "Raf": lambda x: (0.8 * x["A"], 1 + 0.2 * x["Erk"]),
        "Erk": lambda x: (0.03 * x["Raf"], 1.0),
    }
    settled = steady_cells(rates, inputs, totals)
    np.testing.assert_allclose(cells[["Raf", "Erk"]], settled[["Raf", "Erk"]], 1e-4, 1e-6)
    assert (cells.stable_states == 1).all()


def test_a_toggle_switch_is_reported_to_have_two_states():
    toggle = pf.Pathway.parse("A -| B [hill=3]\nB -| A [hill=3]")
    cells = pf.simulate(
        toggle,
        3,
        ratios={"A -| B": 1e-3, "B -| A": 1e-3},
        totals={"A": 100, "B": 100},
        parameters={"A.basal": 5, "B.basal": 5},
        noise=0,
    )
    assert (cells.stable_states == 2).all()
