import networkx as nx
import numpy as np
import pandas as pd
import pytest

import pathflow_bayes as pf
from pathflow_bayes import nem
from tests.structure.networks import called, simulate_cells, simulate_screen

TRUTH = nx.DiGraph([("A", "B"), ("B", "C"), ("A", "p44/42"), ("C", "p44/42", {"sign": -1})])
RATIOS = {("A", "B"): 0.01, ("B", "C"): 0.03, ("A", "p44/42"): 0.03, ("C", "p44/42"): 0.1}
CHAIN = nx.DiGraph(["AB", "BC"])
KNOWLEDGE = 'A -> B\nC -> B\nB -> E\nC -> E\nE [column="p44/42"]'


def infer(*given, **options):
    return pf.infer_structure(*given, **{"seed": 0, "workers": 1, "progress": False} | options)


@pytest.fixture(scope="module")
def cells():
    return simulate_cells(TRUTH, 600, np.random.default_rng(0), 0.2, ratios=RATIOS)


@pytest.fixture(scope="module")
def found(cells):
    return infer(cells, prior=pf.Pathway.parse(KNOWLEDGE), max_parents=2)


@pytest.fixture(scope="module")
def pair(cells):
    return cells[["A", "B"]][:60]


def test_the_cells_overrule_a_wrong_prior(found):
    assert {edge.name for edge in found.pathway.edges} == {"A -> B", "B -> C", "A -> E", "C -| E"}
    assert found.converged
    assert found.estimated_share.max() < 0.1
    assert found.against_prior()["verdict"].to_dict() == {
        ("A", "B"): "confirmed",
        ("C", "B"): "reversed",
        ("B", "E"): "contradicted",
        ("C", "E"): "opposite sign",
        ("A", "E"): "added",
    }


def test_the_tables_and_the_chains_tell_one_story(found):
    edges, laws = found.edges(0), found.mechanisms(0)["probability"]
    assert edges.loc[("C", "E"), "activates"] < 0.01 < 0.99 < edges.loc[("A", "B"), "activates"]
    np.testing.assert_allclose(laws.groupby("node").sum(), 1)
    assert laws["E"].idxmax() == "A -> E, C -| E"
    assert found.reach_probabilities.loc["A", "C"] > 0.95
    drawn = float(found.idata["posterior"]["n_edges"].mean())
    assert drawn == pytest.approx(edges["probability"].sum(), abs=0.05)
    assert set(found.next_knockdowns().index) == set("ABCE")


def test_the_drawings_show_the_edges_and_the_verdicts(found):
    assert found.plot().svg.count('class="edge"') == len(found.edges(0.2))
    svg = found.plot_against_prior().svg
    assert svg.count('class="edge"') == 5
    assert all(verdict in svg for verdict in found.against_prior()["verdict"])


def test_the_best_pathway_fits_and_its_rates_are_the_averaged_ones(pair):
    found = infer(pair, prior=pf.EdgePrior(required=["A -> B"]), totals={"B": 1000})
    rates = found.rates(workers=1).loc["A -> B"]
    single = found.model().fit(seed=1, workers=1, progress=False).summary().loc["A -> B"]
    assert rates["probability"] == pytest.approx(1)
    assert rates["lower"] < single["median"] < rates["upper"]


def test_any_number_of_workers_gives_the_same_result(cells):
    one, three = (infer(cells[["A", "B", "C"]][:40], max_parents=1, workers=n) for n in (1, 3))
    pd.testing.assert_frame_equal(one.edge_probabilities, three.edge_probabilities, rtol=0, atol=0)
    pd.testing.assert_frame_equal(one.mechanisms(0), three.mechanisms(0), rtol=0, atol=0)


def test_a_gene_that_only_the_screen_has_sits_between_measured_ones():
    rng = np.random.default_rng(0)
    cells, screen = simulate_cells(CHAIN, 100, rng, 0.2), simulate_screen(CHAIN, rng, strength=3)
    found = infer(cells[["A", "C"]], screen)
    assert found.unmeasured == ("B",)
    assert called(found.edge_probabilities) == set(CHAIN.edges)
    assert [edge.name for edge in found.pathway.edges] == ["A -> C"]


def treated_cells(rng):
    """B follows A too faintly for the cells of one tube to show it, until A is inhibited."""
    tubes = []
    for drug, activity in {"none": 1.0, "inhibitor": 0.1}.items():
        a = rng.lognormal(3, 0.03, 40)
        b = 100 * activity * a / (50 + activity * a) * rng.lognormal(0, 0.3, 40)
        tubes.append(pd.DataFrame({"A": a, "B": b, "drug": drug}))
    return pd.concat(tubes, ignore_index=True)


TREATED = {"condition": "drug", "perturbations": {"inhibitor": pf.Inhibit("A", 0.9)}}


def test_an_inhibitor_reveals_an_edge_and_its_direction():
    found = infer(treated_cells(np.random.default_rng(0)), **TREATED, replicate=False)
    assert found.edge_probabilities.loc["A", "B"] > 0.99


def test_cells_that_made_the_screen_count_through_it_alone():
    rng = np.random.default_rng(0)
    cells, screen = treated_cells(rng), simulate_screen(nx.DiGraph(["AB"]), rng, 4)
    once = infer(cells, screen, **TREATED, screen_from_cells=True)
    apart = infer(cells[cells["drug"] == "none"][["A", "B"]], screen, screen_from_cells=False)
    np.testing.assert_allclose(once.edge_probabilities, apart.edge_probabilities, atol=1e-12)
    with pytest.raises(ValueError, match="only the unperturbed cells"):
        infer(cells, screen, screen_from_cells=True)


def test_effects_that_are_markers_leave_the_screen(pair):
    screen = nem.Screen.from_log_ratios(pd.DataFrame({"A": [-9, 2], "B": [9, 1]}, ["B", "gene"]))
    with pytest.warns(UserWarning, match="count twice"):
        assert list(infer(pair, screen).screen.effects) == ["gene"]


def test_chains_that_disagree_are_reported(cells):
    noise = cells[["A", "B"]][:40].assign(B=cells["B"][40:80].to_numpy())
    with pytest.warns(UserWarning, match="chains disagree"):
        found = infer(noise, max_sweeps=10)
    assert not found.converged
    assert "DISAGREE" in repr(found)
    assert len(found.disagreements)


def test_a_dose_has_no_parents_and_missing_values_cost_nothing():
    rng = np.random.default_rng(0)
    dose = np.repeat([1.0, 3, 10, 30], 30)
    a = 100 * dose / (10 + dose) * rng.lognormal(0, 0.2, 120)
    other = np.where(rng.random(120) < 0.3, np.nan, rng.lognormal(3, 0.4, 120))
    cells = pd.DataFrame({"dose": dose, "A": a, "other": other})
    found = infer(cells, nodes=list(cells), max_parents=1)
    assert called(found.edge_probabilities) == {("dose", "A")}
    assert found.edge_probabilities["dose"].sum() == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"screen": nem.simulate(3, 10, seed=0).screen}, "no gene in common"),
        ({"screen": pd.DataFrame({"A": [1.0]})}, "Screen"),
        ({"max_parents": 6}, "max_parents=6"),
        ({"chains": 1}, "chains=1"),
        ({"nodes": ["A"]}, "two measured nodes"),
        ({"nodes": ["A", "Z"]}, "'Z'"),
        ({"nodes": "A"}, "must be a list"),
        ({"prior": [("A", "Z")]}, "'Z'"),
        ({"prior": pf.EdgePrior(required=["A -> B", "B -> A"])}, "cycle"),
        ({"prior": pf.EdgePrior(required=["A -> C", "B -> C"]), "max_parents": 1}, "2 required"),
    ],
)
def test_bad_input_is_named(cells, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        infer(cells, **options)


@pytest.mark.parametrize(("size", "most", "message"), [(63, 1, "62"), (40, 4, "parent sets")])
def test_too_many_nodes_are_refused(size, most, message):
    wide = pd.DataFrame(np.random.default_rng(0).lognormal(size=(50, size))).add_prefix("M")
    with pytest.raises(ValueError, match=message):
        infer(wide, max_parents=most)
