"""Edge errors from cells alone, with a prior that is 80% right and with one that is all wrong."""

import sys
from itertools import permutations

import networkx as nx
import numpy as np
import pandas as pd

from tests.benchmarks.repeats import repeat
from tests.structure.networks import called, errors, random_pathway, shared_fits, simulate_cells

COUNTS = (50, 200, 1000)
COLUMNS = ["no prior", "80% right", "all wrong", "wrong edges kept"]


def believed(truth, right, rng):
    """As many edges as are true, a share of them right. Reversed edges count among the wrong."""
    true = list(truth.edges)
    false = [pair for pair in permutations(truth, 2) if pair not in true]
    kept = round(right * len(true))
    graph = nx.empty_graph(truth, nx.DiGraph)
    for edges, count in ((true, kept), (false, len(true) - kept)):
        graph.add_edges_from(edges[index] for index in rng.choice(len(edges), count, False))
    return graph


def experiment(rng):
    truth = random_pathway(rng)
    cells = simulate_cells(truth, max(COUNTS), rng)
    priors, rows = (None, believed(truth, 0.8, rng), believed(truth, 0.0, rng)), []
    for count in COUNTS:
        infer = shared_fits(cells[:count])
        found = [called(infer(prior=prior)) for prior in priors]
        kept = len(found[-1] & set(priors[-1].edges))
        rows.append([*(errors(edges, truth.edges) for edges in found), kept])
    print(rows, file=sys.stderr, flush=True)
    return rows


results = repeat(experiment, 10)
print(f"Mean errors in {len(results)} pathways, by the number of cells")
print(pd.DataFrame(np.mean(results, axis=0), COUNTS, COLUMNS).round(1))
