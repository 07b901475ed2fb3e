"""The vignette's first experiment, repeated: 100 cells, a ratio of 0.3, uniform jitter of 1."""

import numpy as np
import pandas as pd

import pathflow_bayes as pf
from tests.benchmarks.repeats import repeat, short_fit

PATHWAY = pf.Pathway.parse("X -> Y\nY [total=15]")


def intervals(rng):
    x = rng.gamma(2, 2, 100)
    y = np.clip(15 * 0.3 * x / (1 + 0.3 * x) + rng.uniform(-1, 1, 100), 0, 15)
    cells = pd.DataFrame({"X": x, "Y": y})
    fits = (
        short_fit(pf.Model(PATHWAY, cells, likelihood=n), rng) for n in ("student_t", "binomial")
    )
    return [fit.summary()[["lower", "upper"]].to_numpy()[0] for fit in fits]


def main():
    found = repeat(intervals, 200)
    for name, (low, high) in zip(("Student-t", "binomial"), found.transpose(1, 2, 0), strict=True):
        holds, width = np.mean((low < 0.3) & (high > 0.3)), np.median(high - low)
        print(f"{name}: holds 0.3 in {holds:.1%} of {len(low)} runs, median width {width:.4f}")


if __name__ == "__main__":
    main()
