"""Smallest bulk ESS per second against `pm.sample`, each side in a new process.

`python -m tests.benchmarks.bench_speed [CASE...]`. Where `pm.sample` would take hours, its time
is projected; BASELINE=run or BASELINE=projected chooses one way for every case.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import pathflow_bayes as pf
from tests.benchmarks import cases

AS_MEASURED = {"parent_noise": 0}
# The cells, the model's options, and how the baseline is got.
CASES = {
    "1k": (partial(cases.network, 1000), AS_MEASURED, "run"),
    "10k": (partial(cases.network, 10_000), AS_MEASURED, "run"),
    "100k": (partial(cases.network, 100_000), AS_MEASURED, "projected"),
    "1m": (partial(cases.network, 1_000_000), AS_MEASURED, None),
    "1k_defaults": (partial(cases.network, 1000), {}, "projected"),
    "10k_defaults": (partial(cases.network, 10_000), {}, "projected"),
    "100k_defaults": (partial(cases.network, 100_000), {}, "projected"),
    "sachs": (cases.sachs, {}, "projected"),
    "lun": (cases.lun, {}, "projected"),
    "donors": (
        partial(cases.network, 50_000, donors=10, zeros=0.1, parent_noise=0.2),
        {"replicate": "donor"},
        "projected",
    ),
    **{
        f"{nodes}_nodes": (
            partial(cases.network, 5000, shape=cases.random_shape(nodes, 0)),
            AS_MEASURED,
            None,
        )
        for nodes in (10, 100)
    },
}


def ours(pathway, cells, options):
    start = time.perf_counter()
    fit = pf.Model(pathway, cells, **options).fit(seed=1, progress=False)
    seconds = time.perf_counter() - start
    return seconds, fit.sampling.ess_bulk.min(), fit.idata["posterior"]["rate_ratio"]


def _pymc_model(pathway, cells, options):
    """Written by hand where that is practical; else `model.pymc`, which is plain PyMC too."""
    from tests.benchmarks.plain_pymc import plain_model

    if options == AS_MEASURED:
        return plain_model(cases.SACHS_SHAPE, cells)
    return pf.Model(pathway, cells, **options).pymc


def run(pathway, cells, options):
    start = time.perf_counter()
    import arviz as az
    import pymc as pm

    model = _pymc_model(pathway, cells, options)
    trace = pm.sample(1000, chains=4, model=model, random_seed=1, quiet=True)
    seconds = time.perf_counter() - start
    sizes = az.ess(trace, var_names=[variable.name for variable in model.free_RVs])
    least = min(float(each.min()) for each in sizes.data_vars.values())
    return seconds, least, trace["posterior"]["rate_ratio"]


def projected(pathway, cells, options):
    """PyMC's measured cost of one gradient, times the gradients that nutpie takes.

    Those are counted on the same posterior with a few hundred weighted cells standing in for all.
    Compiling is not charged, and the cores are taken to share the chains perfectly.
    """
    from tests.benchmarks import projection

    model = pf.Model(pathway, cells, **options)
    if options == AS_MEASURED:
        cost = projection.gradient_seconds(_pymc_model(pathway, cells, options))
    else:
        cost = projection.least_gradient_seconds(model)
    gradients, size = projection.gradients_and_ess(model)
    print(f"  {gradients:,.0f} gradients of {1000 * cost:.3g} ms", flush=True)
    return cost * gradients / min(os.cpu_count(), 4), size, []


def measure(side, case):
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "result.json")
        subprocess.run(
            [sys.executable, "-m", __spec__.name, "--side", side, case, result], check=True
        )
        return json.loads(result.read_text())


def measure_here(side, case, result):
    make, options, _ = CASES[case]
    seconds, size, ratios = globals()[side](*make(), options)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    found = {"seconds": seconds, "ess": size, "GB": peak, "ratios": np.asarray(ratios).tolist()}
    Path(result).write_text(json.dumps(found))


def main():
    from tests.benchmarks.agreement import verdict

    for case in sys.argv[1:] or CASES:
        fast = measure("ours", case)
        line = f"{case}: {fast['seconds']:.1f} s, ESS {fast['ess']:.0f}, {fast['GB']:.2f} GB"
        if way := CASES[case][2] and os.environ.get("BASELINE", CASES[case][2]):
            slow = measure(way, case)
            ratio = fast["ess"] / fast["seconds"] / (slow["ess"] / slow["seconds"])
            line += f"; {way}: {slow['seconds']:.0f} s, ESS {slow['ess']:.0f}; {ratio:.0f} times"
            line += f"; {verdict(fast['ratios'], slow['ratios'])}" if way == "run" else ""
        print(line, flush=True)


if __name__ == "__main__":
    measure_here(*sys.argv[2:]) if sys.argv[1:2] == ["--side"] else main()
