"""Seeded repeats of an experiment. REPEATS and FIRST_SEED in the environment override them."""

import os
import warnings

import numpy as np

from pathflow_bayes.parallel import map_tasks


def repeat(experiment, count):
    """The results of `experiment(rng)`, with a row for each repeat."""
    first, count = int(os.environ.get("FIRST_SEED", 0)), int(os.environ.get("REPEATS", count))
    rngs = map(np.random.default_rng, range(first, first + count))
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return np.array(map_tasks(experiment, rngs, int(os.environ.get("WORKERS", 0)) or None))


def short_fit(model, rng):
    """A quarter of the default draws, which places a 95% interval well enough to count it."""
    return model.fit(500, 2, seed=int(rng.integers(2**31)), progress=False)
