"""Random pathways, their cells from the ODEs, their screens, and a count of edge errors."""

from functools import partial

import networkx as nx
import numpy as np
import pandas as pd

from pathflow_bayes import nem
from pathflow_bayes.ask.structure.inference import graph_space, posterior
from pathflow_bayes.ask.structure.panel import Panel
from pathflow_bayes.ask.structure.scores import Scores
from pathflow_bayes.describe.beliefs import as_edge_prior
from pathflow_bayes.describe.elements import Node
from tests.ode import log_noise, steady_cells


def random_pathway(rng, size=10, shortcuts=4):
    """A random tree with feed-forward shortcuts. A fifth of second parents deactivate."""
    names = [f"N{number}" for number in rng.permutation(size)]
    graph = nx.DiGraph()
    graph.add_nodes_from(sorted(names))
    for place in range(1, size):
        graph.add_edge(names[rng.integers(max(place - 3, 0), place)], names[place], sign=1)
    skips = [(a, c) for a, b in graph.edges for c in graph.successors(b)]
    for index in rng.choice(len(skips), min(shortcuts, len(skips)), replace=False):
        graph.add_edge(*skips[index], sign=-1 if rng.random() < 0.2 else 1)
    return graph


def _rates(terms, activity, levels):
    on = sum(r * levels[p] * activity.get(p, 1.0) for p, sign, r in terms if sign > 0)
    return on, 1 + sum(r * levels[p] * activity.get(p, 1.0) for p, sign, r in terms if sign < 0)


def simulate_cells(graph, count, rng, noise=0.3, activity=None, ratios=None):
    """Intensities with a background. Inputs are Gamma, a shape that the model does not assume."""
    inputs = {n: rng.gamma(3, 80 / 3, count) for n in graph if not graph.in_degree(n)}
    ratios = ratios or draw_ratios(graph, rng)
    rates = {
        child: partial(
            _rates,
            [
                (p, graph.edges[p, child].get("sign", 1), ratios[p, child])
                for p in graph.pred[child]
            ],
            activity or {},
        )
        for child in graph
        if child not in inputs
    }
    scatter = {child: log_noise(rng, count, noise, nu=10) for child in rates}
    totals, backgrounds = dict.fromkeys(rates, 200.0), dict.fromkeys(rates, 5.0)
    return steady_cells(rates, inputs, totals, scatter, backgrounds)[list(graph)]


def draw_ratios(graph, rng):
    """Ratios that leave a typical child between a quarter and half active."""
    return {(p, c): rng.uniform(0.4, 1.0) / (70 * graph.in_degree(c)) for p, c in graph.edges}


def simulate_screen(graph, rng, effects=100, strength=1.5):
    return nem.simulate(graph, effects, strength=strength, seed=int(rng.integers(2**31))).screen


def shared_fits(cells):
    """`infer_structure` for several screens and priors in turn, fitting each parent set once."""
    panel = Panel(cells, {name: Node(name) for name in cells})
    scores = Scores(panel, 3, entropy=0, workers=1)

    def infer(screen=None, prior=None):
        space = graph_space(panel, screen, as_edge_prior(prior), 3)
        return posterior(scores, space, screen, max_sweeps=2000).edge_probabilities

    return infer


def called(probabilities):
    """The edges of a table of probabilities: each pair takes the likeliest of its three states."""
    p = probabilities.to_numpy()
    keep = (p > 1 - p - p.T) & ((p > p.T) | ((p == p.T) & np.triu(p > 0)))
    return {(probabilities.index[i], probabilities.columns[j]) for i, j in np.argwhere(keep)}


def mistakes(found, truth):
    """True, false, reversed and missed edges. All but the first add up to the Hamming distance."""
    found, truth = set(found), set(truth)
    turned = {(a, b) for a, b in found - truth if (b, a) in truth}
    false = found - truth - turned
    missed = {(a, b) for a, b in truth - found if (b, a) not in found}
    counts = map(len, (found & truth, false, turned, missed))
    return pd.Series(counts, ["true", "false", "reversed", "missed"])


def errors(found, truth):
    return int(mistakes(found, truth).iloc[1:].sum())
