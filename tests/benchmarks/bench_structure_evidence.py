"""The kinetic evidence against brute force. The target is 0.5 nats."""

import numpy as np

import pathflow_bayes as pf
from pathflow_bayes.ask.structure.evidence import weigh
from tests.structure.integrals import (
    CASES,
    NU,
    TOTAL,
    by_annealing,
    by_prior_draws,
    scored_density,
    small_panel,
)

SEEDS = 10
KINDS = {
    "amounts, 30 cells": (30, {"totals": {"Y": TOTAL}, "likelihood": pf.StudentT(NU)}),
    "intensities, 60 cells": (60, {}),
    "intensities, 3 donors of 30 cells": (90, {"replicate": "donor"}),
}

np.seterr(all="ignore")
for kind, (count, options) in KINDS.items():
    print(f"{kind}: brute force, then the mean and the worst error of {SEEDS} seeds")
    for case, (ratio, mechanism) in CASES.items():
        rng = np.random.default_rng(1)
        panel = small_panel(ratio, count, rng, **options)
        if "totals" in options:
            exact = by_prior_draws(panel.cells.frame, mechanism, 19)
        else:
            exact = by_annealing(scored_density(panel, mechanism), rng, 2000, 200)
        errors = np.array([weigh(panel, mechanism, rng).kinetic for _ in range(SEEDS)]) - exact
        worst = max(errors, key=abs)
        print(f"  {case:20} {exact:8.2f} {errors.mean():+.2f} {worst:+.2f}", flush=True)
