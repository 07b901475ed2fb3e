"""The chain over graphs, with made-up scores, against a list of every small graph."""

from functools import cache
from itertools import combinations, product

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import pathflow_bayes as pf
from pathflow_bayes import nem
from pathflow_bayes.ask.structure import moves
from pathflow_bayes.ask.structure.experiments import rank_knockdowns
from pathflow_bayes.ask.structure.knowledge import constrained, edge_prior
from pathflow_bayes.ask.structure.result import best_parents
from pathflow_bayes.ask.structure.sampling import Space, adjacency, sample, through
from pathflow_bayes.nem.problem import Problem

NAMES = "ABCD"
SCREEN = nem.simulate(nx.DiGraph(["AB", "BD"]), 12, strength=1.0, seed=0).screen


def every_dag():
    pairs = list(combinations(NAMES, 2))
    for ways in product((0, 1, -1), repeat=len(pairs)):
        graph = nx.empty_graph(NAMES, nx.DiGraph)
        graph.add_edges_from(pair[::way] for pair, way in zip(pairs, ways, strict=True) if way)
        if nx.is_directed_acyclic_graph(graph):
            yield graph


def as_masks(graph):
    return np.array([sum(1 << NAMES.index(p) for p in graph.pred[name]) for name in NAMES])


def made_up(measured, most, spread, prior=None, screen=None, unattached=0.2):
    masks = sorted(range(1 << measured), key=int.bit_count)
    masks = np.array([mask for mask in masks if mask.bit_count() <= most])
    table = spread * np.random.default_rng(1).standard_normal((measured, len(masks)))
    edges = constrained(edge_prior(prior or pf.EdgePrior(), NAMES), [], most)
    signals = np.array([NAMES.index(name) for name in screen.signals] if screen else [], np.int64)
    if screen is None:
        screen = nem.simulate(nx.empty_graph("A", nx.DiGraph), 1, seed=0).screen
    space = Space(edges, Problem.of(screen, None, unattached), signals, most)
    return space, space.target(table, masks), masks


@cache
def screen_score(edges, unattached):
    graph = nx.empty_graph(SCREEN.signals, nx.DiGraph)
    graph.add_edges_from(edges)
    shares = [unattached] if unattached else np.arange(0.025, 1, 0.05)
    return special.logsumexp([nem.score(SCREEN, graph, unattached=share) for share in shares])


def by_enumeration(space, target, masks, screen, unattached):
    measured, logs, matrices = len(target.scores), [], []
    for graph in every_dag():
        seen = [set(graph.pred[name]) for name in NAMES[:measured]]
        if measured == 3:
            seen = [own - {"D"} | set(graph.pred["D"]) if "D" in own else own for own in seen]
        if max(*map(len, seen), *dict(graph.in_degree).values()) > space.max_parents:
            continue
        matrices.append(nx.to_numpy_array(graph, NAMES) > 0)
        log = space.edges.log_prior(matrices[-1])
        for row, own in zip(target.scores, seen, strict=True):
            log += row[masks == sum(1 << NAMES.index(name) for name in own)].item()
        if screen:
            closed = nx.transitive_closure_dag(graph).subgraph(screen.signals)
            log += screen_score(frozenset(closed.edges), unattached)
        logs.append(log)
    return np.tensordot(special.softmax(logs), matrices, 1)


CONSTRAINED = pf.EdgePrior([("A", "C")], required=["B -> C"], forbidden=["A -> D"])


@pytest.mark.parametrize(
    ("measured", "most", "spread", "prior", "screen", "unattached"),
    [
        pytest.param(4, 3, 0.0, None, None, 0.2, id="no data"),
        pytest.param(4, 3, 2.0, None, None, 0.2, id="cells"),
        pytest.param(4, 3, 12.0, None, None, 0.2, id="tempered"),
        pytest.param(4, 2, 2.0, CONSTRAINED, SCREEN, 0.2, id="all three"),
        pytest.param(3, 2, 2.0, None, SCREEN, None, id="a gene in each source alone"),
    ],
)
def test_the_chain_matches_enumeration(measured, most, spread, prior, screen, unattached):
    space, target, masks = made_up(measured, most, spread, prior, screen, unattached)
    graphs, _ = sample(space, target, np.random.SeedSequence(0).spawn(4), (4000, 4000), 1)
    exact = by_enumeration(space, target, masks, screen, unattached)
    # At least 4,000 effective draws give a standard error under 0.008.
    np.testing.assert_allclose(adjacency(graphs).mean(axis=(0, 1)), exact, atol=0.025)


any_graph = st.lists(st.integers(0, 15), min_size=4, max_size=4).map(np.array)
node = st.integers(0, 3)


@given(any_graph, st.integers(0, 4), node, node, node)
def test_each_small_move_is_its_own_inverse(graph, kind, i, j, k):
    moved = graph.copy()
    for _ in range(2):
        moves._step(moved, kind, i, j, k)
    assert (moved == graph).all()


@given(any_graph)
def test_paths_are_those_that_networkx_finds(graph):
    closed = nx.transitive_closure(nx.DiGraph(adjacency(graph)))
    assert (adjacency(through(graph)) == nx.to_numpy_array(closed, weight=None)).all()


DAGS = [as_masks(graph) for graph in every_dag()]


@given(st.lists(st.sampled_from(DAGS), min_size=1, max_size=5), st.integers(1, 3))
def test_the_summary_graph_is_acyclic_and_within_the_limit(graphs, most):
    best = best_parents(adjacency(np.array([graphs])), most)
    assert nx.is_directed_acyclic_graph(nx.DiGraph(adjacency(np.array(best))))
    assert max(mask.bit_count() for mask in best) <= most


def test_the_best_knock_down_is_the_one_that_tells_the_graphs_apart():
    # B and C are joined one way or the other, and A reaches both regardless.
    graphs = np.array([[0, 0b001, 0b011, 0], [0, 0b101, 0b001, 0]] * 50)
    table = rank_knockdowns(graphs, NAMES)
    assert table["edges_settled"].to_dict() == pytest.approx({"A": 0, "B": 1, "C": 1, "D": 0})
    assert table.loc["B", "bits"] == pytest.approx(1)
    assert set(table.loc["B", "decides"].split(", ")) == {"B -> C", "C -> B"}
