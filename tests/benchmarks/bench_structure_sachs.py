"""The Sachs network from its cells, with no prior and every option at its default."""

import time

import numpy as np
import pandas as pd

import pathflow_bayes as pf
from tests.benchmarks.structure_baseline import linear_gaussian
from tests.structure.networks import called, mistakes

consensus = pf.datasets.pathway("sachs")
columns = {name: node.column or name for name, node in consensus.nodes.items()}
eighteen = {(edge.sources[0], edge.target) for edge in consensus.edges}
# The network of the bnlearn repository, which published comparisons use.
seventeen = eighteen - {("PIP3", "Plcg"), ("Plcg", "PKC"), ("PIP2", "PKC"), ("PIP3", "Akt")}
seventeen |= {("Plcg", "PIP3"), ("PKC", "PKA"), ("Erk", "Akt")}

cells = pf.datasets.sachs()
perturbed = {"condition": "condition", "perturbations": pf.datasets.sachs_perturbations()}
runs = {
    "all cells": (cells, perturbed),
    "unperturbed": (cells[cells["condition"] == "cd3cd28"], {}),
}
graphs = {("", "empty graph"): set()}
for label, (table, options) in runs.items():
    wall, cpu = time.perf_counter(), time.process_time()
    found = pf.infer_structure(table, nodes=columns, seed=0, progress=False, **options)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(f"{label}: {wall:.0f} s, {cpu:.0f} CPU s\n{found}\n{found.edges(0.2).round(2)}")
    graphs[label, "infer_structure"] = called(found.edge_probabilities)
    values = table[list(columns.values())].set_axis(list(columns), axis=1)
    graphs[label, "pgmpy"] = linear_gaussian(values)
    graphs[label, "pgmpy on logs"] = linear_gaussian(np.log(values))

for name, truth in {"18-edge consensus": eighteen, "17-edge network": seventeen}.items():
    table = pd.DataFrame({key: mistakes(edges, truth) for key, edges in graphs.items()}).T
    print(f"\nAgainst the {name}\n{table.assign(errors=table.iloc[:, 1:].sum(axis=1))}")
