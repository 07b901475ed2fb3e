"""NUTS on the whole PyMC model, for one that the user has added to."""

import numpy as np
import pymc as pm
import xarray as xr

from pathflow_bayes.compile.joint import Joint
from pathflow_bayes.infer.blocks import Request, Sampled
from pathflow_bayes.infer.chains import diagnostics


def sample_joint(
    joint: Joint, request: Request, seed: int | None, progress: bool
) -> tuple[Sampled, xr.Dataset]:
    """The model's own quantities as one block, and the draws of the added variables."""
    model, shape = joint.model, (request.chains, request.draws, -1)
    trace = pm.sample(
        request.draws, chains=request.chains, random_seed=seed, model=model, quiet=not progress
    )
    posterior, stats = trace["posterior"].to_dataset(), trace["sample_stats"]
    free = [posterior[variable.name].values.reshape(shape) for variable in model.free_RVs]
    r_hat, ess = diagnostics(np.concatenate(free, axis=2))
    quantities = {key: posterior[name].values for key, name in joint.names.items()}
    priors = pm.stats.compute_log_prior(
        trace, model=model, extend_inferencedata=False, progressbar=False
    )
    for key, variables in joint.priors_of.items():
        terms = [priors[variable.name].values.reshape(shape).sum(axis=2) for variable in variables]
        quantities["log_prior", *key] = np.sum(terms, axis=0)
    heights, diverging = (
        stats["logp" if "logp" in stats else "lp"].values,
        stats["diverging"].values,
    )
    nodes, method = tuple(joint.plan.equations), "NUTS on the joint model"
    sampled = Sampled(nodes, quantities, heights, diverging, method, r_hat.max(), ess.min())
    return sampled, posterior[[name for name in joint.additions if name in posterior]]
