import math

import networkx as nx
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pathflow_bayes.describe.elements import Edge
from pathflow_bayes.describe.pathway import Pathway
from pathflow_bayes.io.cutting import cut_down, keep_only
from pathflow_bayes.io.networks import read_pathway, write_pathway

EXPECTED = Pathway.parse("Raf -> Mek -> Erk\nAkt -| Raf")
FILES = {
    "a.txt": "\ufeffRaf -> Mek\r\n\r\n Mek->Erk \r\nAkt -| Raf",
    "b.txt": "source\ttarget\tsign\nRaf\tMek\t+\nMek\tErk\t+\nAkt\tRaf\t-\n",
    "c.txt": "Raf 1 Mek\nMek 1 Erk\nAkt -1 Raf\n",
    "a.sif": "Raf 1 Mek\nMek 1 Erk\nAkt -1 Raf\n",
    "b.SIF": "My network\r\nRaf\tActivates\tMek\r\n\r\nMEK\tactivation \tErk\r\nAkt\tinhibits\tRaf",
    "a.csv": "MAPK;;\nFrom;To;Effect\nRaf;Mek;up-regulates activity\nMek;Erk;1\nAkt;Raf;-1\n",
    "b.csv": "Raf,Mek,1\nMek,Erk,1\nAkt,Raf,-1\n",
    "a.tsv": "source\ttarget\tweight\nRaf\tMek\t0.5\nMek\tErk\t2\nAkt\tRaf\t-0.3\n",
}


def names(pathway):
    return {edge.name for edge in pathway.edges}


@pytest.mark.parametrize("name", FILES)
def test_formats_and_ways_of_saving(tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name].encode())
    assert read_pathway(tmp_path / name) == EXPECTED


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.sif", "A 1 B\nB maybe C", "line 2.*unknown sign 'maybe'"),
        ("a.sif", "A 1 B\nB 1", "line 2.*a field is missing"),
        ("a.sif", "A pp B", "no edge with a direction"),
        ("a.sif", "A 1 B\nA 1 and1", "'and1' has inputs but no target"),
        ("a.csv", "x,y\nA,B\n", "'source' and 'target'"),
        ("a.csv", "source,target\nA,B\n,C\n", "row 2: the 'source' is missing"),
        ("a.csv", "source,target,sign\nA,B,1\nB,C,0\n", "ambiguous"),
        ("a.graphml", "<graphml><graph", "truncated"),
        ("a.txt", "A -> B\nB => C", r"a\.txt, line 2"),
    ],
)
def test_faults_are_named(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match=message):
        read_pathway(tmp_path / name)


def test_cellnopt_gates(tmp_path):
    (tmp_path / "a.sif").write_text("A 1 and1\nB 1 and1\nC -1 and1\nand1 1 D\nD 1 E F\nG\n")
    assert read_pathway(tmp_path / "a.sif") == Pathway.parse(
        "A & B -> D\nC -| D\nD -> E\nD -> F\nG"
    )


def test_edges_without_a_sign():
    table = pd.DataFrame({"source": ["A", "B"], "target": ["B", "C"]})
    assert names(read_pathway(table)) == {"A -> B", "B -> C"}
    table["sign"] = ["inhibits", "phosphorylates"]
    with pytest.warns(UserWarning, match="'B to C'"):
        assert names(read_pathway(table)) == {"A -| B"}
    assert names(read_pathway(table, unsigned="activate")) == {"A -| B", "B -> C"}


def test_omnipath(data_dir):
    path = data_dir / "networks/omnipath_interactions.tsv"
    with pytest.warns(UserWarning, match="28 of"):
        pathway = read_pathway(path)
    rows = list(pd.read_csv(path, sep="\t").itertuples())
    assert names(pathway) == {
        f"{row.source_genesymbol} {arrow} {row.target_genesymbol}"
        for row in rows
        for arrow, holds in [("->", row.is_stimulation), ("-|", row.is_inhibition)]
        if holds
    }


def test_cytoscape_graphml_is_joined_through_its_anchors(data_dir):
    pathway = read_pathway(data_dir / "networks/WP23_cytoscape.graphml")
    assert {"RAF1 -> MAP2K1", "MAP2K6 -> MAPK14", "MAP2K6 -> MAPK8"} <= names(pathway)
    assert len(pathway.nodes) == 132 - 13 - 16


@pytest.mark.parametrize("ending", ["txt", "graphml", "sif", "csv", "xlsx"])
def test_round_trip(tmp_path, ending):
    pathway = Pathway.parse("""
        Ras & PKC -> p44/42  [belief=0.9, ratio=0.01..1, hill=free]
        Ras -| p44/42        [hill=2]
        "=<b> x" -> NF-κB
        NF-κB [total=15, sites=2, column="pNFkB", basal=free]
        Ras [hidden]
        "left alone"
    """)
    write_pathway(pathway, tmp_path / f"p.{ending}")
    back = read_pathway(tmp_path / f"p.{ending}")
    assert names(back) == names(pathway)
    assert ending in ("csv", "xlsx") or back.nodes.keys() == pathway.nodes.keys()
    assert ending not in ("txt", "graphml") or back == pathway


def test_cutting_a_published_network(data_dir):
    path = data_dir / "networks/PKN-ToyMMB_FeedbackAnd.sif"
    pathway = read_pathway(path, ["EGF", "pAkt(Sm152)Dd", "ERK", "Hsp27"])
    assert names(pathway) == {"EGF -> Akt", "EGF -> Erk", "Akt -| Erk", "Erk -> Hsp27"}
    assert names(read_pathway(path, ["EGF", "Akt", "Erk"], max_steps=2)) == {
        "EGF -> Akt",
        "Akt -| Erk",
    }
    with pytest.warns(UserWarning, match="no node for 'Erkk'"):
        read_pathway(path, ["EGF", "Akt", "Erkk"])
    with pytest.raises(ValueError, match="no path joins"):
        read_pathway(path, ["EGF", "TNFa"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A -| x -| B", "A -> B"),
        ("A -> x -> B\nx -> y -| x", "A -> B"),
        ("A -> x -> B\nA -> y -| B", "A -> B\nA -| B"),
        ("A -> x\nx & B -> y\ny & C -> z -| D", "C & B & A -| D"),
        ("A -> x\nB -> x\nx & C -> D", "A & C -> D\nB & C -> D"),
        ("A -> x [belief=0.5]\nx -> B [belief=0.5]", "A -> B [belief=0.25]"),
        ("A -> x -> B [hill=2]\nx [hidden]\ny -> B", "A -> x -> B [hill=2]\nx [hidden]"),
    ],
)
def test_cutting_keeps_signs_gates_and_options(text, expected):
    def terms(pathway):
        return {(frozenset(e.sources), e.target, e.sign, e.belief, e.hill) for e in pathway.edges}

    cut = cut_down(Pathway.parse(text), pd.Index(list("ABCD")))
    assert terms(cut) == terms(Pathway.parse(expected))


def test_nodes_that_share_an_antibody_become_one():
    pathway = Pathway.parse("MAP2K1 -> MAPK1 -> MAPK3\nMAP2K1 -> MAPK3")
    cut = cut_down(pathway, {"MAP2K1": "pMek", "MAPK1": "pErk", "MAPK3": "pErk"})
    assert cut == Pathway.parse('MAP2K1 -> pErk\nMAP2K1 [column="pMek"]')


NODES = st.sampled_from("ABCwxyz")


@given(st.dictionaries(st.tuples(NODES, NODES), st.sampled_from([1, -1]), max_size=16))
def test_cutting_agrees_with_listing_every_path(signs):
    signs = {pair: sign for pair, sign in signs.items() if pair[0] != pair[1]}
    pathway = Pathway(Edge((source,), target, sign) for (source, target), sign in signs.items())
    kept = pathway.nodes.keys() & set("ABC")
    graph = nx.DiGraph(list(signs))
    paths = {
        (source, target, math.prod(signs[step] for step in path))
        for source in kept
        for target in kept - {source}
        for path in nx.all_simple_edge_paths(graph, source, target)
        if not any(step[1] in kept for step in path[:-1])
    }
    found = {(*e.sources, e.target, e.sign) for e in keep_only(pathway, kept).edges}
    assert found <= paths and {path[:2] for path in found} == {path[:2] for path in paths}
    assert found == paths or not nx.is_directed_acyclic_graph(graph)
