"""The data sets and models that the benchmarks share."""

import numpy as np
import pandas as pd

import pathflow_bayes as pf
from pathflow_bayes.datasets import bundled
from tests.conftest import DATA

# Nine children with one to three parents each, as in the Sachs network.
SACHS_SHAPE = {
    "Plcg": ["PIP3"],
    "PIP2": ["PIP3", "Plcg"],
    "PKC": ["Plcg", "PIP2"],
    "Raf": ["PKC", "PKA"],
    "Mek": ["Raf", "PKC", "PKA"],
    "Erk": ["Mek", "PKA"],
    "Akt": ["PIP3", "PKA"],
    "P38": ["PKC", "PKA"],
    "Jnk": ["PKC", "PKA"],
}


def random_shape(nodes, seed):
    """Two inputs, and children with one to three parents among the nodes before them."""
    rng = np.random.default_rng(seed)
    return {
        f"N{child}": [f"N{n}" for n in rng.choice(child, min(1 + child % 3, child), replace=False)]
        for child in range(2, nodes)
    }


def network(count, seed=0, shape=SACHS_SHAPE, donors=1, zeros=0.0, parent_noise=0.0):
    """A pathway and its cells: intensities with a background and Student-t noise."""
    rng = np.random.default_rng(seed)
    donor = np.arange(count) * donors // count
    inputs = dict.fromkeys(p for parents in shape.values() for p in parents if p not in shape)
    levels = {name: 50 * rng.lognormal(0, 0.8, count) for name in inputs}
    for child, parents in shape.items():
        u = 0.0
        for parent in parents:
            ratio = rng.uniform(0.5, 1.5) / (len(parents) * np.median(levels[parent]))
            fold = rng.lognormal(0, 0.3 * (donors > 1), donors)
            u = u + ratio * fold[donor] * levels[parent]
        levels[child] = (5 + 200 * u / (1 + u)) * np.exp(0.25 * rng.standard_t(8, count))
    cells = pd.DataFrame(levels) * rng.lognormal(0, parent_noise, (count, len(levels)))
    cells = cells.mask(rng.random(cells.shape) < zeros, 0.0)
    lines = [f"{parent} -> {child}" for child, parents in shape.items() for parent in parents]
    return pf.Pathway.parse("\n".join(lines)), cells.assign(donor=donor) if donors > 1 else cells


def sachs():
    return bundled.pathway("sachs"), bundled.sachs()


def lun():
    pathway = pf.Pathway.parse("pMEK1and2 -> pERK\npERK -> pP90RSK")
    return pathway, pf.read_cells(DATA / "lun2017", samples=DATA / "lun2017" / "samples.csv")


def bodenmiller():
    folder = DATA / "bodenmiller2012"
    pathway = pf.Pathway.parse("pBtk -> pPlcg2\npPlcg2 -> pErk\npErk -> pS6\npAkt -> pS6")
    return pathway, pf.read_cells(folder, samples=folder / "samples.csv")
