"""`method="auto"` against a long NUTS run on `model.pymc`, on awkward cases."""

import sys

import numpy as np
import pandas as pd
import pymc as pm

import pathflow_bayes as pf
from tests.benchmarks import cases
from tests.benchmarks.agreement import verdict

EDGE, TWO = pf.Pathway.parse("X -> Y"), pf.Pathway.parse("X -> Y\nZ -> Y")


def two_modes():
    # A bell-shaped response meets the cells on either flank. NUTS can cross the shallow dip.
    rng = np.random.default_rng(0)
    cells = pd.DataFrame({"X": rng.choice([1.0, 1.1], 40), "Y": rng.binomial(15, 0.44, 40)})
    bell = pf.Pathway.parse('X -> Y\nY [response="2 * u / (1 + u)^2", total=15]')
    return pf.Model(bell, cells, likelihood="binomial")


def donors():
    network = cases.network(300, 0, {"Y": ["X"]}, donors=4, zeros=0.1, parent_noise=0.2)
    return pf.Model(*network, replicate="donor")


def sachs():
    pathway = pf.Pathway.parse("PKC -> pjnk\nPKA -> pjnk")
    return pf.Model(pathway, pf.datasets.sachs().sample(400, random_state=0))


MODELS = {
    "30_cells": lambda: pf.Model(EDGE, pf.simulate(EDGE, 30, seed=0)),
    "no_saturation": lambda: pf.Model(
        EDGE, pf.simulate(EDGE, 300, ratios={"X -> Y": 0.003}, seed=0)
    ),
    "useless_parent": lambda: pf.Model(TWO, pf.simulate(TWO, 300, ratios={"Z -> Y": 0}, seed=0)),
    "two_modes": two_modes,
    "donors": donors,
    "sachs_400_cells": sachs,
}


def main():
    for name in sys.argv[1:] or MODELS:
        model = MODELS[name]()
        fit = model.fit(seed=1, progress=False)
        long = pm.sample(
            2500, tune=800, chains=4, target_accept=0.9, model=model.pymc, random_seed=1, quiet=True
        )
        found = verdict(fit.idata["posterior"]["rate_ratio"], long["posterior"]["rate_ratio"])
        diverged = int(long["sample_stats"]["diverging"].sum())
        print(f"{name} ({fit.sampling.method.item()}): {found}; NUTS diverged {diverged} times")


if __name__ == "__main__":
    main()
