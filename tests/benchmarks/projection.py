"""The two factors of `pm.sample`'s time, measured apart where the whole would take hours."""

import time

import numpy as np
import nutpie
from nutpie.compiled_pyfunc import from_pyfunc

from pathflow_bayes.compile.programs import compile_block
from pathflow_bayes.infer.chains import diagnostics
from pathflow_bayes.infer.independence import laplace_mixture
from pathflow_bayes.infer.modes import find_modes
from pathflow_bayes.infer.surrogate import Surrogate

CHAINS = 2


def gradient_seconds(model):
    """The CPU time of one gradient in PyTensor's numba backend, which nutpie uses."""
    compiled = nutpie.compile_pymc_model(model)
    options = {"chains": 1, "tune": 5, "maxdepth": 2, "progress_bar": False, "seed": 1}
    seconds, steps = [], []
    # The difference between a longer run and a short one leaves out the start-up.
    for draws in (2, 2, 30):
        start = time.process_time()
        trace = nutpie.sample(compiled, draws=draws, **options)
        seconds.append(time.process_time() - start)
        steps.append(_steps(trace))
    return (seconds[2] - seconds[1]) / (steps[2] - steps[1])


def gradients_and_ess(model):
    """The gradients that four chains of nutpie take with its defaults, and their smallest ESS.

    They run on the largest block alone and start at its mode. Both favour the baseline, which
    must move all the blocks at the pace of the hardest.
    """
    rng = np.random.default_rng(0)
    densities = (compile_block(b, model.plan.data(b)).density for b in model.plan.blocks)
    exact = max(densities, key=lambda density: density.dimension)
    near = laplace_mixture(find_modes(exact, rng)[:1])
    density, start = Surrogate(exact, near.draw(400, rng), rng).density, near.means[0]

    def log_density(point):
        height, slope = density.with_gradient(point[None])
        return height[0], slope[0]

    block = from_pyfunc(
        len(start),
        lambda: log_density,
        lambda *_: lambda point: {"point": point.copy()},
        [np.dtype(float)],
        [start.shape],
        ["point"],
        make_initial_point_fn=lambda _: start + 1e-3 * rng.standard_normal(len(start)),
    )
    trace = nutpie.sample(
        block, draws=1000, tune=400, chains=CHAINS, cores=1, seed=1, progress_bar=False
    )
    size = diagnostics(trace["posterior"]["point"].values)[1].min()
    return _steps(trace) * 4 / CHAINS, size * 4 / CHAINS


def _steps(trace):
    groups = ("sample_stats", "warmup_sample_stats")
    return sum(int(trace[group]["n_steps"].sum()) for group in groups)
