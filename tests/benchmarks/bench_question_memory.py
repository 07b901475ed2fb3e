"""The peak memory of one process that fits, checks and compares a million cells."""

import resource
import sys
import time

import numpy as np

import pathflow_bayes as pf
from tests.benchmarks.repeats import short_fit
from tests.mechanisms import OR, cells_of

CELLS = 1_000_000
CANDIDATES = ["no_edge", "and", "or", "log_linear"]


def report(step):
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak *= 1 if sys.platform == "darwin" else 1024
    print(
        f"After {step}: peak {peak / 1e9:.2f} GB (target: under 2), "
        f"{time.process_time():.0f} s of CPU so far",
        flush=True,
    )


def main():
    rng = np.random.default_rng(0)
    cells = cells_of("OR: A, B", rng, CELLS)
    report("simulating")
    fit = short_fit(pf.Model(OR, cells), rng)
    report("the fit")
    print(fit.check().verdicts)
    report("the checks")
    print(fit.compare("Y", CANDIDATES, workers=2, progress=False))
    report("the comparison")


if __name__ == "__main__":
    main()
