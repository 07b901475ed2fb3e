"""Edge errors on random 10-node pathways with four shortcuts, from each source and from both.

The target for both together is half the errors of the better source, and half of pgmpy's.
"""

import os
import sys

import networkx as nx
import numpy as np
import pandas as pd

from pathflow_bayes import nem
from tests.benchmarks.repeats import repeat
from tests.benchmarks.structure_baseline import linear_gaussian
from tests.structure.networks import (
    called,
    errors,
    random_pathway,
    shared_fits,
    simulate_cells,
    simulate_screen,
)

CELLS = int(os.environ.get("CELLS", 150))
METHODS = ["joint", "cells alone", "screen alone", "pgmpy", "pgmpy on logs"]


def screen_alone(screen):
    """The best closed graph without the edges that a path explains."""
    closed = nem.search(screen, seed=0, workers=1).graph
    groups = nx.condensation(closed)
    members = {group: sorted(names) for group, names in groups.nodes(data="members")}
    edges = [(members[a][0], members[b][0]) for a, b in nx.transitive_reduction(groups).edges]
    return edges + [pair for names in members.values() for pair in nx.utils.pairwise(names)]


def experiment(rng):
    truth = random_pathway(rng)
    cells, screen = simulate_cells(truth, CELLS, rng), simulate_screen(truth, rng)
    infer = shared_fits(cells)
    found = [called(infer(screen)), called(infer()), screen_alone(screen)]
    found += [linear_gaussian(cells), linear_gaussian(np.log(cells))]
    counts = [errors(edges, truth.edges) for edges in found]
    print(counts, file=sys.stderr, flush=True)
    return counts


table = pd.DataFrame(repeat(experiment, 20), columns=METHODS)
print(f"Errors in {len(table)} pathways, {CELLS} cells each\n{table.agg(['mean', 'sem']).round(2)}")
print(f"Joint over each:\n{(table['joint'].mean() / table.mean()).round(2).iloc[1:]}")
