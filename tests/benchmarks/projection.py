"""The two factors of `pm.sample`'s time, measured apart where the whole would take hours."""

import time

import numpy as np
import nutpie
from nutpie.compiled_pyfunc import from_pyfunc
from pymc.model.transform.optimization import freeze_dims_and_data

from pathflow_bayes.compile.programs import compile_block
from pathflow_bayes.compile.submodels import Builder
from pathflow_bayes.infer.chains import diagnostics
from pathflow_bayes.infer.independence import laplace_mixture
from pathflow_bayes.infer.modes import find_modes
from pathflow_bayes.infer.surrogate import Surrogate

CHAINS = 2


def gradient_seconds(model):
    """The CPU time of one gradient in PyTensor's numba backend, which nutpie uses."""
    model = freeze_dims_and_data(model)
    function = model.logp_dlogp_function(ravel_inputs=True, mode="NUMBA")
    function.set_extra_values({})
    point = np.concatenate([np.ravel(value) for value in model.initial_point().values()])
    function(point)
    start, calls = time.process_time(), 0
    while time.process_time() < start + 2:
        function(point)
        calls += 1
    return (time.process_time() - start) / calls


def least_gradient_seconds(model):
    """The cheapest block's cost for every block, as the joint model takes minutes to compile."""
    plan, builder = model.plan, Builder()
    block = min(plan.blocks, key=lambda b: sum(len(e.parents) + len(e.limits) for e in b.equations))
    builder.add(block, plan.data(block))
    return gradient_seconds(builder.model) * len(plan.blocks)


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
