"""An inhibitor that the fit never saw: on the growth-factor model, and on the Sachs cells."""

import sys
import warnings
from functools import partial

import networkx as nx
import numpy as np
import pandas as pd
from scipy.optimize import curve_fit

import pathflow_bayes as pf
from tests.benchmarks.repeats import repeat, short_fit
from tests.mechanisms import growth_factor_cells

# Each cell's inputs and noise are drawn afresh, so this many give the true mean to about 0.1%.
TRUTH_CELLS = 100_000
DOWNSTREAM = ("Raf", "Mek", "Erk")


def linear_network(pathway, cells, start, node, fold, level=False):
    """A linear Gaussian network's cells when the children of `node` see `fold` times its level.

    `cells` fit it, and `start` keep their residuals. `level` changes the node's own value too.
    """
    after = start.copy()
    for child in nx.topological_sort(pathway.to_networkx()):
        if parents := list(pathway.parents(child)):
            design = np.column_stack([cells[parents], np.ones(len(cells))])
            slopes = np.linalg.lstsq(design, cells[child])[0][:-1]
            seen = after[parents].apply(lambda x: fold(x) if x.name == node and not level else x)
            after[child] = start[child] + (seen - start[parents]) @ slopes
        if level and child == node:
            after[child] = fold(after[child])
    return after


def with_the_true_equations(cells):
    """The AKT inhibitor's effect when only Raf's two ratios are unknown, by least squares.

    The noise is Gaussian, so this is as close as the cells allow any method to come.
    """

    def level(u):
        return 100 * u / (1 + u)

    def raf(akt, on, off):
        return level(on * cells.Ras / (1 + off * akt))

    ratios = curve_fit(raf, cells.AKT, cells.Raf, [0.03, 0.03])[0]
    new_raf = cells.Raf + raf(0.1 * cells.AKT, *ratios) - raf(cells.AKT, *ratios)
    new_mek = cells.Mek + level(0.1 * new_raf) - level(0.1 * cells.Raf)
    return (level(0.1 * new_mek) - level(0.1 * cells.Mek)).mean()


def growth_factor_run(truths, count, rng):
    cells = growth_factor_cells(rng, count)
    # The bundled pathway's ranges are centred on the truth, so they give way to the defaults.
    # Nodes are sampled apart, so those upstream of both drugs would change nothing.
    edges = pf.datasets.pathway("growth_factors").edges
    pathway = pf.Pathway.parse("\n".join(e.name for e in edges if e.target in DOWNSTREAM))
    fit = short_fit(pf.Model(pathway, cells, totals=dict.fromkeys(pathway.children, 100)), rng)
    rows = []
    for node, truth in truths.items():
        erk = fit.effect(pf.Inhibit(node, 0.9)).loc["Erk"]
        linear = linear_network(pathway, cells, cells, node, lambda x: 0.1 * x)
        best = with_the_true_equations(cells) if node == "AKT" else np.nan
        errors = np.abs(np.array([erk.change, (linear.Erk - cells.Erk).mean(), best]) / truth - 1)
        rows.append([*errors, erk.change_lower <= truth <= erk.change_upper])
    return rows


def growth_factors():
    def erk(**activity):
        return growth_factor_cells(np.random.default_rng(10**6), TRUTH_CELLS, **activity).Erk.mean()

    untreated = erk()
    truths = {"Mek": erk(mek_activity=0.1) - untreated, "AKT": erk(akt_activity=0.1) - untreated}
    print(f"Mean Erk is {untreated:.2f}. Targets: its change within 5%, at most half the linear")
    print("Gaussian network's error, and inside the 95% interval in at least 90% of runs.")
    for count, repeats in ((2000, 40), (20_000, 20)):
        runs = repeat(partial(growth_factor_run, truths, count), repeats).transpose(1, 2, 0)
        for (node, truth), (ours, linear, best, held) in zip(truths.items(), runs, strict=True):
            print(
                f"{count:,} cells, 90% {node} inhibitor, true change {truth:+.2f}: mean error "
                f"{ours.mean():.2%} (linear {linear.mean():.2%}), within 5% in "
                f"{np.sum(ours < 0.05)} and inside the interval in {held.sum():.0f} of {len(held)}",
                f"(with the true equations {best.mean():.2%})" if node == "AKT" else "",
                flush=True,
            )


def _sachs_strength(perturbation):
    """No strength is known, so every method is given the same: 90% down, or threefold up."""
    fold = 3.0 if isinstance(perturbation, pf.Activate) else 0.1
    strength = 1 - fold if isinstance(perturbation, pf.Inhibit) else fold
    return type(perturbation)(perturbation.node, strength), fold


def sachs():
    pathway, cells = pf.datasets.pathway("sachs"), pf.datasets.sachs()
    given, graph = pf.datasets.sachs_perturbations(), pathway.to_networkx()
    columns = {node.column or name: name for name, node in pathway.nodes.items()}
    logs = np.log(cells[list(columns)].rename(columns=columns))
    control, rows = cells.condition == "cd3cd28", {}
    for condition, perturbation in given.items():
        node, kept = perturbation.node, cells.condition != condition
        level = isinstance(perturbation, pf.Abundance)
        scored = sorted(nx.descendants(graph, node) | ({node} if level else set()))
        if not scored:
            print(f"{condition}: {node} has nothing downstream, so all three predict no change")
            continue
        # Only what the perturbation reaches needs a fit.
        part = pf.Pathway([e for e in pathway.edges if e.target in scored], pathway.nodes.values())
        others = {name: item for name, item in given.items() if name != condition}
        model = pf.Model(part, cells[kept], condition="condition", perturbations=others)
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            fit = model.fit(250, 2, seed=0, workers=1, progress=False)
        applied, fold = _sachs_strength(perturbation)
        ours = np.log(fit.counterfactual(applied, cells=cells[control], seed=0)[scored].clip(1))
        shift = partial(np.add, np.log(fold))
        linear = linear_network(pathway, logs[kept], logs[control], node, shift, level)
        seen = logs.loc[~kept, scored].mean()
        rows[condition] = {"target": node, "nodes": len(scored)} | {
            name: (predicted[scored].mean() - seen).abs().mean()
            for name, predicted in (
                ("ours", ours),
                ("linear", linear),
                ("no change", logs[control]),
            )
        }
    table = pd.DataFrame.from_dict(rows, orient="index")
    table.loc["mean"] = table.iloc[:, 2:].mean()
    print("Sachs: mean absolute error of the mean log level, over the nodes downstream")
    print(table.round(2).to_string())


if __name__ == "__main__":
    for part in (growth_factors, sachs):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
