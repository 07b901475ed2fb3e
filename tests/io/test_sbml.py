import libsbml
import numpy as np
import pytest
import roadrunner

from pathflow_bayes.describe.kinetics import RateLaw
from pathflow_bayes.describe.pathway import Pathway
from pathflow_bayes.io.networks import read_pathway
from pathflow_bayes.io.sbml_export import write_sbml


def edges(pathway):
    return {edge.name for edge in pathway.edges}


def nodes(pathway):
    return {name: (node.total, node.sites) for name, node in pathway.nodes.items()}


def test_huang_ferrell_is_the_three_tier_cascade(data_dir):
    pathway = read_pathway(data_dir / "networks/BIOMD0000000009.xml")
    assert edges(pathway) == {
        "MAPKKK activator (Ras) -> Mos",
        "MAPKKK inactivator -| Mos",
        "Mos -> Mek1",
        "MAPKK-Pase -| Mek1",
        "Mek1 -> Erk2",
        "MAPK-Pase -| Erk2",
    }
    tiers = [nodes(pathway)[name] for name in ("Mos", "Mek1", "Erk2")]
    assert tiers == [(0.003, 1), (1.2, 2), (1.2, 2)]


def test_kholodenko_has_its_negative_feedback(data_dir):
    pathway = read_pathway(data_dir / "networks/BIOMD0000000010.xml")
    assert edges(pathway) == {"Mos -> Mek1", "Mek1 -> Erk2", "Erk2 -| Mos"}
    assert nodes(pathway) == {"Mos": (100, 1), "Mek1": (300, 2), "Erk2": (300, 2)}


def test_markevich_is_one_two_site_substrate(data_dir):
    pathway = read_pathway(data_dir / "networks/BIOMD0000000026.xml")
    assert edges(pathway) == {"MAPKK -> M", "MKP -| M"}
    assert nodes(pathway) == {"M": (500, 2), "MAPKK": (50, 1), "MKP": (100, 1)}


def test_a_list_of_reactions():
    pathway = read_pathway(
        [
            "EGF + R <-> Rb",
            "Rb + Raf + ATP -> Rb + pRaf + ADP",
            "pRaf + PP2A <-> C -> Raf + PP2A",
            "pRaf + Mek -> pRaf + pMek  # no complex",
            "pMek -> Mek",
            "Raf = 90",
            "C = 10",
        ]
    )
    assert {(frozenset(e.sources), e.target, e.sign) for e in pathway.edges} == {
        (frozenset({"EGF", "R"}), "Raf", 1),
        (frozenset({"PP2A"}), "Raf", -1),
        (frozenset({"Raf"}), "Mek", 1),
    }
    assert [pathway.nodes[name].total for name in ("Raf", "PP2A", "Mek")] == [100, 10, None]


def test_the_active_form_is_the_one_that_acts():
    pathway = read_pathway(
        ["Akt + GSK3 -> Akt + pGSK3", "pGSK3 -> GSK3", "GSK3 + GS -> GSK3 + pGS", "pGS -> GS"]
    )
    assert edges(pathway) == {"Akt -| GSK3", "GSK3 -> GS"}


def test_a_protein_that_is_made_and_degraded_has_no_total():
    pathway = read_pathway(["K + S -> K + pS", "pS -> S", "0 -> S", "pS -> 0", "S = 5", "K = 2"])
    assert nodes(pathway) == {"K": (2, 1), "S": (None, 1)}


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["A + B -> A + C", "D = 1"], "line 2.*unknown species 'D'"),
        (["A B -> C"], "line 1.*cannot read 'A B'"),
        (["A -> B"], "no protein drives"),
        (["A -> B"] * 20_001, "limit of 20,000"),
    ],
)
def test_bad_reactions(lines, message):
    with pytest.raises(ValueError, match=message):
        read_pathway(lines)


def simulate(path):
    """Check the file with libSBML, and run it to rest with libRoadRunner."""
    document = libsbml.readSBMLFromFile(str(path))
    document.checkConsistency()
    assert [document.getError(i).getMessage() for i in range(document.getNumErrors())] == []
    runner = roadrunner.RoadRunner(str(path))
    runner.simulate(0, 2000, 2)
    return {s.getName(): runner[s.getId()] for s in document.getModel().getListOfSpecies()}


@pytest.mark.parametrize(
    ("sites", "expected"), [(1, [50.00, 71.43, 87.72]), (2, [50.00, 64.10, 84.72])]
)
def test_export_reaches_the_published_steady_state(tmp_path, sites, expected):
    pathway = Pathway.parse(f"E1 -> Raf -> Mek -> Erk\nMek [sites={sites}]\nErk [sites={sites}]")
    write_sbml(
        pathway,
        tmp_path / "mapk.xml",
        ratios={"E1 -> Raf": 1, "Raf -> Mek": 0.05, "Mek -> Erk": 0.1},
        totals=dict.fromkeys(["Raf", "Mek", "Erk"], 100),
        inputs={"E1": 1},
        gamma={"Raf": 0.1, "Mek": 2, "Erk": 1},
    )
    state = simulate(tmp_path / "mapk.xml")
    assert [state[name] for name in ("Raf", "Mek", "Erk")] == pytest.approx(expected, abs=0.005)
    assert "arbitrary" not in (tmp_path / "mapk.xml").read_text(encoding="utf-8")
    back = read_pathway(tmp_path / "mapk.xml")
    assert edges(back) == edges(pathway)
    assert nodes(back)["Erk"] == (100, sites)


def test_export_of_every_mechanism_rests_where_the_rate_law_does(tmp_path):
    pathway = Pathway.parse("""
        time & "<b>&amp;" -> p44/42   [hill=free]
        p44/42 -> NF-κB               [hill=2]
        time -> NF-κB
        NF-κB -| p44/42
        NF-κB -| p44_42
        p44_42 -> 4EBP1
        NF-κB  [sites=3, basal=free]
        4EBP1  [response="1 - exp(-k * u) / sqrt(1 + log(1 + u))"]
    """)
    rng = np.random.default_rng(0)
    ratios = {edge.name: rng.uniform(0.02, 0.2) for edge in pathway.edges}
    totals = {name: rng.uniform(5, 20) for name in pathway.children}
    backgrounds = {"p44/42": 1.5, "NF-κB": 0.7}
    inputs = {"time": 2.0, "<b>&amp;": 3.0}
    parameters = {
        ("hill", pathway.edges[0].name): 1.4,
        ("basal", "NF-κB"): 0.1,
        ("basal", "p44_42"): 2.0,
        ("response", "4EBP1", "k"): 0.6,
    }
    path = tmp_path / "all.xml"
    given = {"totals": totals, "inputs": inputs, "backgrounds": backgrounds}
    write_sbml(pathway, path, ratios=ratios, parameters=parameters, **given)

    numbers = parameters | {("rate_ratio", name): ratio for name, ratio in ratios.items()}
    levels = inputs | dict.fromkeys(pathway.children, 1.0)
    for _ in range(500):
        for name in pathway.children:
            law = RateLaw(pathway.node(name), pathway.incoming(name))
            share = law.active_fraction(levels, lambda *key: numbers[key], np)
            levels[name] += (backgrounds.get(name, 0) + totals[name] * share - levels[name]) / 4
    state = simulate(path)
    assert {n: state[n] + backgrounds.get(n, 0) for n in levels} == pytest.approx(levels, rel=1e-5)
    assert "time scale is arbitrary" in path.read_text(encoding="utf-8")


def test_export_names_a_missing_number(tmp_path):
    with pytest.raises(ValueError, match="ratios has no value for 'A -> B'"):
        write_sbml(
            Pathway.parse("A -> B"), tmp_path / "m.xml", ratios={}, totals={"B": 1}, inputs={"A": 1}
        )


def test_truncated_sbml(data_dir, tmp_path):
    (tmp_path / "cut.xml").write_bytes(
        (data_dir / "networks/BIOMD0000000010.xml").read_bytes()[:-900]
    )
    with pytest.raises(ValueError, match=r"cut\.xml is truncated"):
        read_pathway(tmp_path / "cut.xml")
