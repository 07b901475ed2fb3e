"""Real data with the default sampler settings: the worst diagnostics of any parameter."""

import sys
import time

import pathflow_bayes as pf
from tests.benchmarks import cases

MODELS = {
    "sachs": lambda: pf.Model(*cases.sachs()),
    "sachs_perturbations": lambda: pf.Model(
        *cases.sachs(), condition="condition", perturbations=pf.datasets.sachs_perturbations()
    ),
    "lun": lambda: pf.Model(*cases.lun()),
    "lun_by_time": lambda: pf.Model(*cases.lun(), replicate="construct", group="egf_min"),
    "bodenmiller": lambda: pf.Model(*cases.bodenmiller(), replicate="patient_id"),
}


def main():
    for name in sys.argv[1:] or MODELS:
        model, start = MODELS[name](), time.perf_counter()
        fit = model.fit(seed=1, progress=False)
        seconds, table = time.perf_counter() - start, fit.sampling
        print(
            f"{name}: R-hat {table.r_hat.max():.4f}, bulk ESS {table.ess_bulk.min():.0f}, "
            f"{table.divergences.sum()} divergences, {fit.summary().identified.sum()} of "
            f"{len(model.pathway.edges)} ratios identified, {seconds:.0f} s, "
            f"{table.method.value_counts().to_dict()}",
            flush=True,
        )


if __name__ == "__main__":
    main()
