import networkx as nx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pathflow_bayes import Pathway
from pathflow_bayes.describe.elements import Edge, Node
from pathflow_bayes.show.drawing import draw_pathway

names = st.text(st.characters(categories=["L", "N", "P", "S"]) | st.just(" "), min_size=1).filter(
    str.strip
)


@st.composite
def pathways(draw):
    pool = draw(st.lists(names, min_size=2, max_size=5, unique=True))
    edges = st.builds(
        Edge,
        sources=st.lists(st.sampled_from(pool), min_size=1, max_size=2, unique=True).map(tuple),
        target=st.sampled_from(pool),
        sign=st.sampled_from([1, -1]),
        belief=st.none() | st.floats(0, 1),
        ratio=st.none() | st.tuples(st.floats(1e-9, 1), st.floats(2, 1e9)),
        hill=st.sampled_from([None, "free", 2.5]),
    )
    nodes = [
        Node(name, column=draw(st.none() | names), basal=draw(st.booleans()), sites=sites)
        for name, sites in zip(pool, [1, 2, 1, 1, 3], strict=False)
    ]
    unique = st.lists(edges, max_size=5, unique_by=lambda e: (frozenset(e.sources), e.target))
    return Pathway(draw(unique), nodes)


@given(pathways())
def test_text_and_networkx_round_trips(pathway):
    assert Pathway.parse(pathway.to_text()) == pathway
    assert Pathway.from_networkx(pathway.to_networkx()) == pathway


@given(st.text('AB ->|&[]=,#"\n.1', max_size=30))
def test_any_text_parses_or_says_where(text):
    try:
        pathway = Pathway.parse(text)
    except ValueError as error:
        assert "line" in str(error)
    else:
        assert Pathway.parse(pathway.to_text()) == pathway


def test_every_form_of_line():
    pathway = Pathway.parse("""
        Raf->Mek -> p44/42
        NF-κB -| Raf   [Belief=0.9, ratio=0.01..1]   # a comment
        Ras & Ca2+ -> Raf [hill=free]
        Mek [column="p-Mek #1", sites=2]
    """)
    assert [edge.name for edge in pathway.edges] == [
        "Raf -> Mek",
        "Mek -> p44/42",
        "NF-κB -| Raf",
        "Ras & Ca2+ -> Raf",
    ]
    assert pathway.edge("NF-κB-|Raf") == Edge(("NF-κB",), "Raf", -1, 0.9, (0.01, 1))
    assert pathway.nodes["Mek"] == Node("Mek", column="p-Mek #1", sites=2)
    assert pathway.parents("Raf") == ("NF-κB", "Ras", "Ca2+")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("Raf => Mek", "line 2.*cannot read"),
        ("Raf Mek", "line 2.*no arrow"),
        ("Raf + Ras -> Mek", "line 2.*cannot read"),
        ("Raf ->", "line 2.*name is missing"),
        ("Raf -> Mek [beleif=1]", "Did you mean 'belief'"),
        ("Raf -> Mek [belief=2]", "between 0 and 1"),
        ("Raf -> Mek [belief=0,9]", "point in decimals"),
        ("Raf -> Mek [ratio=3..1]", "larger one"),
        ("Erkk [sites=2]", "line 2: unknown node 'Erkk'. Did you mean 'Erk'"),
        ("Raf -> mek", "letter case"),
        ('Erk [response="__import__(u)"]', "not allowed"),
    ],
)
def test_a_bad_line_is_named(line, message):
    with pytest.raises(ValueError, match=message):
        Pathway.parse(f"Mek -> Erk\n{line}")


def test_a_plain_digraph_activates():
    assert Pathway.from_networkx(nx.DiGraph([("A", "B")])) == Pathway.parse("A -> B")


def test_names_stay_text_in_a_drawing():
    svg = draw_pathway(Pathway([Edge(("<script>x</script>", "a&lt;b"), "c\\N")])).svg
    assert "<script>" not in svg
    assert "&lt;script&gt;x&lt;/script&gt;" in svg
    assert "a&amp;lt;b" in svg
    assert "c\\N" in svg
