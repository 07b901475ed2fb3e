"""Plots of screens and of what Nested Effects Models make of them."""

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.colors import LinearSegmentedColormap, ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from pathflow_bayes.nem import graphs
from pathflow_bayes.show import style

if TYPE_CHECKING:
    from pathflow_bayes.nem import Network, PermutationTest, ScalePath, Screen

_EVIDENCE = LinearSegmentedColormap.from_list("evidence", [style.ORANGE, "white", style.BLUE])
_PROBABILITY = LinearSegmentedColormap.from_list("probability", ["white", style.BLUE])
# More panels or labels than these cannot be read.
_MOST_PANELS, _MOST_LABELS = 48, 120
_MOST_STRIPES = 700


def plot_effects(network: "Network") -> Figure:
    """Perturbations by effects, sorted so that each perturbation's effects nest in those above."""
    screen, groups = network.screen, graphs.groups(network.matrix)
    shown = network.problem.shown(network.matrix)
    rank = np.argsort([signal for group in groups for signal in group])
    rows = np.lexsort(rank[network.problem.evidence.targets].T[::-1])
    places = network.attachment_probabilities.to_numpy()
    homes = np.argmax([places[:, group].sum(axis=1) for group in (*groups, [-1])], axis=0)
    ratios = screen.log_ratios.to_numpy()[np.argsort(homes, kind="stable")][:, rows].T
    ends = np.append(0, np.bincount(homes, minlength=len(groups) + 1).cumsum())

    figure, axes = plt.subplots(figsize=(10, _inches(len(rows)) + 0.8), layout="constrained")
    limit = np.quantile(np.abs(ratios), 0.9) or 1.0
    extent = (0, len(homes), len(rows) - 0.5, -0.5)
    # Effects that share a pixel are averaged here, for matplotlib would blur the rows too.
    cuts = np.unique(np.linspace(0, len(homes), _MOST_STRIPES + 1).astype(int))
    stripes = np.add.reduceat(ratios.clip(-limit, limit), cuts[:-1], axis=1) / np.diff(cuts)
    image = axes.imshow(stripes, _EVIDENCE, aspect="auto", vmin=-limit, vmax=limit, extent=extent)
    image.set_interpolation("nearest")
    for group, start, width in zip(groups, ends, np.diff(ends), strict=False):
        runs = np.flatnonzero(np.diff(shown[rows, group[0]], prepend=False, append=False))
        for top, bottom in runs.reshape(-1, 2) if width else ():
            box = Rectangle((start, top - 0.5), width, bottom - top, fill=False, ec=style.INK)
            axes.add_patch(box)
    names = [*(", ".join(group) for group in network.groups), "unattached"]
    wide = np.flatnonzero(np.diff(ends) > len(homes) / 120)
    _label(axes.xaxis, [names[i][:30] for i in wide], (ends[wide] + ends[wide + 1]) / 2)
    _label(axes.yaxis, screen.log_ratios.columns[rows])
    crowded = any(len(names[i]) / 100 > (ends[i + 1] - ends[i]) / len(homes) for i in wide)
    axes.tick_params("x", labelrotation=90 if crowded else 0)
    figure.set_figheight(figure.get_figheight() + crowded)
    axes.set(xlabel=f"{len(homes):,} effects, by the signal they hang on", ylabel="Perturbation")
    axes.set_title("Boxes mark the effects that the network predicts", loc="left", fontsize=11)
    figure.colorbar(image, label="Log ratio for an effect", extend="both", pad=0.015)
    return figure


def plot_edge_probabilities(
    table: pd.DataFrame, label: str = "Probability that the row reaches the column"
) -> Figure:
    """A matrix of probabilities, from (rows) by to (columns)."""
    side = max(_inches(len(table)) + 1, 4)
    figure, axes = plt.subplots(figsize=(side + 1.2, side), layout="constrained")
    values = np.ma.masked_array(table.to_numpy(), np.eye(len(table), dtype=bool))
    image = axes.imshow(values, _PROBABILITY.with_extremes(bad="#DDDDDD"), vmin=0, vmax=1)
    for i, j in np.argwhere(values.filled(0) >= 0.005) if len(table) <= 10 else ():
        colour = "white" if values[i, j] > 0.6 else style.INK
        axes.text(j, i, f"{values[i, j]:.2f}", ha="center", va="center", color=colour, fontsize=8)
    _label(axes.xaxis, table.columns)
    _label(axes.yaxis, table.index)
    axes.tick_params("x", labelrotation=90)
    axes.set(xlabel="To", ylabel="From")
    figure.colorbar(image, shrink=0.8).set_label(label, fontsize=9)
    return figure


def plot_mixtures(screen: "Screen") -> Figure:
    """A histogram of each column's p-values, under the density fitted to it."""
    if screen.pvalues is None:
        raise ValueError("Only a screen made of p-values has a fitted mixture to plot.")
    total = len(screen.mixtures)
    count = min(total, _MOST_PANELS)
    across = min(count, 4 if count <= 16 else 6)
    down = math.ceil(count / across)
    size = (max(2.6 * across, 5), 2.0 * down + 0.8)
    figure, grid = plt.subplots(down, across, figsize=size, squeeze=False, layout="constrained")
    edges = np.linspace(0, 1, 26)
    for axes, mixture, (name, p) in zip(
        grid.flat, screen.mixtures, screen.pvalues.items(), strict=False
    ):
        observed = np.histogram(p.dropna(), edges)[0] / max(p.count(), 1) / edges[1]
        axes.stairs(observed, edges, fill=True, color=style.SKY, label="p-values")
        fitted = np.diff(mixture.cdf(edges)) / edges[1]
        axes.plot(edges[1:] - edges[1] / 2, fitted, color=style.INK, label="mixture")
        level = mixture.uniform + mixture.near_zero * mixture.a
        axes.axhline(level, color=style.VERMILLION, linestyle="--", label="no effect")
        axes.set(yscale="log", xlim=(0, 1), yticks=[0.1, 1, 10], yticklabels=["0.1", "1", "10"])
        axes.minorticks_off()
        axes.set_title(style.literal(name), fontsize=10)
    for axes in grid.flat[count:]:
        axes.remove()
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper right", ncols=3)
    figure.supxlabel("p-value" + (f" (first {count} of {total} columns)" if count < total else ""))
    figure.supylabel("Density")
    return figure


def plot_scale_path(path: "ScalePath") -> Figure:
    """The edges of the best graph at each scale, above its log likelihood."""
    believed = (path.beliefs > 0.5).to_numpy()
    found = path.edges.to_numpy().T
    # In a large graph only the edges that change, or go against belief, are worth a row.
    listed = (found != believed[:, None]).any(axis=1) | (len(found) <= 30)
    order = [row for row in np.lexsort([-found.sum(axis=1), ~believed]) if listed[row]]
    kinds = np.where(believed[:, None], np.where(found, 1, 2), np.where(found, 3, 0))[order]
    colours = ["white", style.BLUE, style.VERMILLION, style.GREEN]
    height = _inches(len(order)) - 0.8
    figure, (top, bottom) = plt.subplots(
        2, sharex=True, figsize=(8, height + 2.6), height_ratios=[height, 1.4], layout="constrained"
    )
    scales = np.arange(len(path.table))
    if order:
        cells = {"cmap": ListedColormap(colours), "vmin": -0.5, "vmax": 3.5, "edgecolors": "white"}
        top.pcolormesh(
            np.arange(len(scales) + 1) - 0.5, np.arange(len(order) + 1) - 0.5, kinds, **cells
        )
    top.invert_yaxis()
    _label(top.yaxis, path.edges.columns[order])
    meanings = ["believed, kept", "believed, dropped", "added"]
    handles = [Patch(color=c, label=m) for c, m in zip(colours[1:], meanings, strict=True)]
    figure.legend(handles=handles, loc="outside upper right", ncols=3, frameon=False)
    bottom.plot(scales, path.table["log_likelihood"], "o-", color=style.INK)
    _label(bottom.xaxis, [f"{scale:.2g}" for scale in path.table.index])
    bottom.set(xlabel="Scale of the prior, from firm to loose", ylabel="Log likelihood")
    return figure


def plot_permutations(test: "PermutationTest") -> Figure:
    """The log likelihoods of a graph's relabellings, and its own."""
    figure, axes = plt.subplots(figsize=(6, 3.2), layout="constrained")
    axes.hist(test.null_scores, 40, color=style.SKY, label="relabelled graphs")
    axes.axvline(test.log_likelihood, color=style.VERMILLION, label=f"p = {test.p_value:.3g}")
    axes.yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    axes.set(xlabel="Log likelihood", ylabel="Labellings")
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    return figure


def _inches(rows: int) -> float:
    return 1.8 + 0.17 * min(rows, _MOST_LABELS)


def _label(axis: Any, names: Iterable[object], positions: Any = None) -> None:
    labels = [style.literal(name) for name in names]
    positions = range(len(labels)) if positions is None else positions
    every = 1 + len(labels) // (_MOST_LABELS + 1)
    axis.set_ticks(positions[::every], labels[::every], fontsize=9)
