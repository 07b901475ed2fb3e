"""Held-out log predictive density on real cells, against a linear Gaussian network."""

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


def gains(pathway, cells, transform, apart=None, **options):
    """By node, our mean log density less the baseline's, which is fitted `apart` by a column."""
    train = np.random.default_rng(0).random(len(cells)) > 0.2
    model = pf.Model(pathway, cells[train], **options)
    ours = model.fit(500, 2, seed=0, progress=False).log_density(cells[~train]).mean()
    columns, found = model.plan.cells.columns, {}
    for node, reading in model.plan.readings.items():
        parents = [transform[0](cells[columns[name]]) for name in pathway.parents(node)]
        design = np.column_stack([np.ones(len(cells)), *parents])
        labels = cells[apart].astype(str).to_numpy() if apart else np.zeros(len(cells))
        if "perturbations" in options and "replicate" not in options:
            # Apart are only the conditions that act on the node or a parent.
            near = {node, *pathway.parents(node)}
            acting = [c for c, given in options["perturbations"].items() if given.node in near]
            labels = np.where(np.isin(labels, acting), labels, "")
        y = cells[columns[node]].to_numpy()
        theirs = [
            linear_gaussian(design[rows], y[rows], train[rows], reading.limits, transform)
            for rows in (labels == label for label in np.unique(labels))
        ]
        found[node] = ours[node] - np.concatenate(theirs).mean()
    return pd.Series(found)


def main():
    sachs, lun = cases.sachs(), cases.lun()
    treated = {"condition": "condition", "perturbations": pf.datasets.sachs_perturbations()}
    runs = {
        "Sachs, defaults": lambda: gains(*sachs, LOG),
        "Sachs, perturbations": lambda: gains(*sachs, LOG, "condition", **treated),
        "Sachs, by condition": lambda: gains(*sachs, LOG, "condition", replicate="condition"),
        "Lun, pooled": lambda: gains(*lun, ARCSINH, replicate=False),
        "Lun, defaults": lambda: gains(*lun, ARCSINH, "sample"),
    }
    print("Nats per cell. Wanted: a mean of at least 0.10, and no node below -0.02.")
    for name, run in runs.items():
        found = run()
        print(f"{name}: mean {found.mean():.3f}; {found.round(3).to_dict()}", flush=True)


if __name__ == "__main__":
    main()
