"""Held-out log predictive density on real cells, against a linear Gaussian network."""

import sys
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import optimize, stats

import pathflow_bayes as pf
from tests.benchmarks import cases

LOG = (np.log, lambda y: -np.log(y))
ARCSINH = (lambda y: np.arcsinh(y / 5), lambda y: -np.log(np.hypot(y, 5)))


def linear_gaussian(design, y, train, limits, transform):
    """Each cell's log density in the instrument's units. Piles at a limit are censored, as ours."""
    forward, log_slope = transform
    z = forward(y)

    def score(weights, rows):
        mean, sd = design[rows] @ weights[1:], np.exp(weights[0])
        found = stats.norm.logpdf(z[rows], mean, sd) + log_slope(y[rows])
        for end, limit in limits.items():
            sign = 1 if end == "floor" else -1
            beyond = stats.norm.logcdf(sign * (forward(limit.threshold) - mean) / sd)
            found = np.where(sign * y[rows] <= sign * limit.threshold, beyond, found)
        return found

    slopes = np.linalg.lstsq(design[train], z[train])[0]
    weights = np.r_[np.log(np.std(z[train] - design[train] @ slopes)), slopes]
    if limits:
        weights = optimize.minimize(lambda w: -score(w, train).mean(), weights).x
    return score(weights, ~train)


def gains(pathway, cells, transform, known=None, **options):
    """By node, our mean log density less each baseline's. Both sides are told the column `known`.

    The usual baseline has an intercept for each of its values. The other is fitted to each apart,
    with its own slopes and variance too.
    """
    train = np.random.default_rng(0).random(len(cells)) > 0.2
    model = pf.Model(pathway, cells[train], **options)
    ours = model.fit(500, 2, seed=0, progress=False).log_density(cells[~train]).mean()
    columns, found = model.plan.cells.columns, {}
    for node, reading in model.plan.readings.items():
        labels = cells[known].astype(str).to_numpy() if known else np.zeros(len(cells))
        if "perturbations" in options:
            felt = [treatment.perturbation for treatment in reading.equation.treatments]
            acting = [name for name, given in options["perturbations"].items() if given in felt]
            labels = np.where(np.isin(labels, acting), labels, "")
        members = pd.get_dummies(labels).to_numpy()
        parents = np.column_stack([transform[0](cells[columns[n]]) for n in pathway.parents(node)])
        y, how = cells[columns[node]].to_numpy(), (reading.limits, transform)
        usual = linear_gaussian(np.hstack([members, parents]), y, train, *how)
        design = np.column_stack([np.ones(len(y)), parents])
        apart = [linear_gaussian(design[rows], y[rows], train[rows], *how) for rows in members.T]
        found[node] = ours[node] - np.array([usual.mean(), np.concatenate(apart).mean()])
    return pd.DataFrame(found, ["usual", "apart"])


def cooperative(pathway):
    return pf.Pathway((replace(e, hill="free") for e in pathway.edges), pathway.nodes.values())


def main():
    (pathway, cells), lun = cases.sachs(), cases.lun()
    treated = {"condition": "condition", "perturbations": pf.datasets.sachs_perturbations()}
    runs = {
        "sachs": lambda: gains(pathway, cells, LOG),
        "sachs_hill": lambda: gains(cooperative(pathway), cells, LOG),
        "sachs_perturbations": lambda: gains(pathway, cells, LOG, "condition", **treated),
        "sachs_conditions": lambda: gains(pathway, cells, LOG, "condition", replicate="condition"),
        "lun": lambda: gains(*lun, ARCSINH, "sample"),
        "lun_pooled": lambda: gains(*lun, ARCSINH, replicate=False),
    }
    print("Nats per cell. Wanted: a mean of at least 0.10, and no node below -0.02.")
    for name in sys.argv[1:] or runs:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            found = runs[name]()
        print(
            name, found.assign(mean=found.mean(axis=1)).round(3).to_string(), sep="\n", flush=True
        )


if __name__ == "__main__":
    main()
