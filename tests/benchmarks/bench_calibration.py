"""Simulation-based calibration (Talts et al. 2018): the truth's rank should be uniform."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import special, stats

import pathflow_bayes as pf
from tests.benchmarks.repeats import repeat

CELLS, TOTAL = 40, 100
RATIO = {"mu": -1.5, "sigma": 0.5}
NOISE = {"student_t": {"mu": 0.5, "sigma": 0.3}, "gamma": {"mu": -2.3, "sigma": 0.3}}


def ranks(likelihood, rng):
    """The share of draws below each true value. The cells come from NumPy's own generators."""
    x = rng.gamma(2, 2, CELLS)
    truth = {"rate_ratio": rng.lognormal(*RATIO.values())}
    priors = {"X -> Y": pf.Prior("Normal", **RATIO)}
    share = 1 - 1 / (1 + truth["rate_ratio"] * x)
    if likelihood in NOISE:
        truth["noise"] = noise = rng.lognormal(*NOISE[likelihood].values())
        priors["Y.noise"] = pf.Prior("Normal", **NOISE[likelihood])
    if likelihood == "student_t":
        truth["nu"] = 2 + rng.lognormal(2.3, 1.2)
        y = TOTAL * share + noise * rng.standard_t(truth["nu"], CELLS)
    elif likelihood == "gamma":
        y = rng.gamma(noise**-2, TOTAL * share * noise**2)
    elif likelihood == "binomial":
        y = rng.binomial(TOTAL, share)
    else:
        truth["overdispersion"] = special.expit(rng.normal(-4, 2))
        size = 1 / truth["overdispersion"] - 1
        y = rng.binomial(TOTAL, rng.beta(share * size, (1 - share) * size))
    model = pf.Model(
        pf.Pathway.parse("X -> Y"),
        pd.DataFrame({"X": x, "Y": np.minimum(y, TOTAL)}),
        likelihood=likelihood,
        totals={"Y": TOTAL},
        priors=priors,
        parent_noise=0,
    )
    posterior = model.fit(250, 2, seed=int(rng.integers(2**31)), progress=False).idata["posterior"]
    return {name: float((posterior[name] < value).mean()) for name, value in truth.items()}


def main():
    print("Kolmogorov-Smirnov p-value of the ranks, and the share inside the 95% interval.")
    for likelihood in ("student_t", "gamma", "binomial", "beta_binomial"):
        table = pd.DataFrame(list(repeat(partial(ranks, likelihood), 200)))
        for name, column in table.items():
            p, inside = stats.kstest(column, "uniform").pvalue, column.between(0.025, 0.975).mean()
            print(f"{likelihood}, {name}: p = {p:.2f}, {inside:.1%}", flush=True)


if __name__ == "__main__":
    main()
