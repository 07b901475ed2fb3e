"""`infer_structure`: the posterior over direct edges."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from pathflow_bayes.ask.structure import knowledge, names
from pathflow_bayes.ask.structure.panel import Panel
from pathflow_bayes.ask.structure.result import Structure
from pathflow_bayes.ask.structure.sampling import Space, explore
from pathflow_bayes.ask.structure.scores import Scores
from pathflow_bayes.describe.beliefs import EdgePrior, as_edge_prior
from pathflow_bayes.describe.elements import Node
from pathflow_bayes.describe.perturbations import as_tuple
from pathflow_bayes.io.columns import as_frame, candidates, find_column
from pathflow_bayes.nem.problem import Problem
from pathflow_bayes.nem.screen import Screen
from pathflow_bayes.parallel import Workers

# A node's parents are the bits of one integer.
MAX_NODES = 62
MAX_PARENTS = 5
MAX_PARENT_SETS = 3_000_000
_DRAWS = 1000


def infer_structure(
    cells: Any,
    screen: Screen | None = None,
    prior: Any = None,
    *,
    nodes: Any = None,
    max_parents: int = 3,
    likelihood: Any = "student_t",
    totals: Mapping[str, float | str] | None = None,
    replicate: str | bool | None = None,
    condition: str | None = None,
    perturbations: Mapping[Any, Any] | None = None,
    parent_noise: float | str | Mapping[str, float | str] | None = None,
    size: str | Iterable[str] | None = None,
    arcsinh: float | Mapping[str, float] | bool | None = None,
    unattached: float | None = None,
    screen_from_cells: bool | None = None,
    chains: int = 4,
    max_sweeps: int = 16_000,
    seed: int | None = None,
    workers: Workers = None,
    progress: bool = True,
) -> Structure:
    """The posterior over acyclic networks of direct, signed edges, and over their mechanisms.

    A graph's score is the sum of each node's marginal likelihood under the rate law, the screen's
    likelihood for the graph's closure, and the edge prior.

    Parameters
    ----------
    cells
        A DataFrame or AnnData with a row per cell, on the linear scale.
    screen
        A `nem.Screen`. Its genes that the cells do not measure join the network unmeasured.
    prior
        An `EdgePrior`, or anything that makes one.
    nodes
        A list of markers, a dictionary from names to columns, or a Pathway, whose edges are not
        used. Left out: every marker column.
    max_parents
        The most parents that a node may have.
    likelihood, totals, condition, perturbations, size, arcsinh
        As for `Model`.
    replicate
        The column of samples that may differ for reasons outside the network. Left out: the
        `sample` column, or else `condition`. False treats all cells as one sample.
    parent_noise
        As for `Model`, but left out, parents are taken as measured.
    unattached
        The share of the screen's effects that hang on no signal. None integrates it out.
    screen_from_cells
        True if the screen was derived from these cells: the perturbed ones then count through the
        screen alone. False if it is a separate experiment. Left out: the screen's effects that
        are nodes count through the cells alone.
    chains, max_sweeps
        The chains double in length until they agree on every edge, or would pass `max_sweeps`.
    seed
        The same seed gives the same result on any number of workers.
    workers
        A number of threads or a `distributed.Client`. Left out: every core.
    progress
        Whether to show a progress bar.
    """
    frame, prior = as_frame(cells), as_edge_prior(prior)
    if frame.empty:
        raise ValueError("The table of cells is empty.")
    for name, count, least in (("chains", chains, 2), ("max_sweeps", max_sweeps, 1)):
        if not isinstance(count, int | np.integer) or count < least:
            raise ValueError(f"{name}={count!r} must be a whole number, at least {least}.")
    if screen is not None:
        Problem.of(screen, None, unattached)
    options: dict[str, Any] = {
        "likelihood": likelihood,
        "totals": totals,
        "parent_noise": parent_noise,
        "perturbations": perturbations,
        "size": size if size is None or isinstance(size, str) else tuple(size),
        "condition": condition,
        "replicate": replicate,
    }
    chosen = _nodes(frame, nodes, screen, prior, options)
    if screen is not None:
        names.screen_genes(screen, chosen)
        if screen_from_cells is None:
            screen = names.without_shared_effects(screen, chosen)
    _check_size(len(chosen), len(genes(chosen, screen)), max_parents)

    whole = panel = _panel(frame, chosen, arcsinh, options)
    if screen is not None and screen_from_cells:
        panel = _panel(_unperturbed(whole), chosen, False, options | {"perturbations": None})
    space = graph_space(panel, screen, prior, max_parents, unattached)
    entropy = int(np.random.SeedSequence(seed).generate_state(1, np.uint64)[0])
    # The matrices are tiny, and BLAS threads would only fight the workers for cores.
    with threadpool_limits(1):
        scores = Scores(panel, max_parents, entropy, workers, progress)
        found = posterior(scores, space, screen, chains, max_sweeps, whole)
    found.warn_of_disagreement()
    return found


def posterior(
    scores: Scores,
    space: Space,
    screen: Screen | None = None,
    chains: int = 4,
    max_sweeps: int = 16_000,
    panel: Panel | None = None,
) -> Structure:
    """Sample a space of graphs. One `Scores` can serve several screens and priors in turn."""
    measured = len(scores.panel.names)
    scores.use_signs(space.edges.sign[:measured, :measured])
    graphs, scalars = explore(space, scores, chains, (min(_DRAWS, max_sweeps), max_sweeps))
    return Structure.of(panel or scores.panel, scores, space, screen, graphs, scalars, _DRAWS)


def genes(nodes: Mapping[str, Node], screen: Screen | None) -> list[str]:
    """The measured nodes, and then the genes that only the screen has."""
    return list(dict.fromkeys([*nodes, *(names.screen_genes(screen, nodes) if screen else ())]))


def graph_space(
    panel: Panel,
    screen: Screen | None,
    prior: EdgePrior,
    max_parents: int,
    unattached: float | None = None,
) -> Space:
    """Lay the prior and the screen out over all the genes."""
    everyone = genes(panel.nodes, screen)
    inputs = [name for name in panel.names if name not in panel.children]
    edges = knowledge.constrained(knowledge.edge_prior(prior, everyone), inputs, max_parents)
    if screen is None:
        # A screen that says nothing lets one compiled sweep serve both cases.
        silent = Screen.from_log_ratios(pd.DataFrame({"none": [0.0]}))
        return Space(edges, Problem.of(silent, None, 0.5), np.empty(0, np.int64), max_parents)
    signals = [everyone.index(gene) for gene in names.screen_genes(screen, panel.nodes)]
    return Space(edges, Problem.of(screen, None, unattached), np.array(signals), max_parents)


def _nodes(
    frame: pd.DataFrame,
    nodes: Any,
    screen: Screen | None,
    prior: EdgePrior,
    options: Mapping[str, Any],
) -> dict[str, Node]:
    by_node = [options[name] for name in ("totals", "likelihood", "parent_noise")]
    mentioned = [name for given in by_node if isinstance(given, Mapping) for name in given]
    if isinstance(options["perturbations"], Mapping):
        for condition, items in options["perturbations"].items():
            mentioned += [item.node for item in as_tuple(items, f"perturbations[{condition!r}]")]
    size, totals = options["size"] or (), options["totals"]
    others = [options["condition"], options["replicate"], "sample"]
    others += [size] if isinstance(size, str) else size
    others += totals.values() if isinstance(totals, Mapping) else ()
    reserved = {c for name in others if isinstance(name, str) for c in candidates(frame, name)}
    wanted = [*(screen.signals if screen else ()), *prior.names, *map(str, mentioned)]
    return names.choose_nodes(frame, nodes, prior.knowledge, wanted, reserved)


def _panel(
    frame: pd.DataFrame, nodes: Mapping[str, Node], arcsinh: Any, options: Mapping[str, Any]
) -> Panel:
    replicate = options["replicate"]
    if replicate is None:
        # Cells under different conditions were in different tubes, whatever else they share.
        varied = (name for name in ("sample", options["condition"]) if _varies(frame, name))
        replicate = next(varied, None)
    elif replicate and not _varies(frame, find_column(frame.columns, str(replicate), "replicate")):
        replicate = None
    return Panel(frame, nodes, arcsinh, **{**options, "replicate": replicate or None})


def _varies(frame: pd.DataFrame, column: Any) -> bool:
    return column in frame.columns and frame[column].nunique(dropna=False) > 1


def _unperturbed(panel: Panel) -> pd.DataFrame:
    treated = list(panel.cells.treated.values())
    if not treated or np.any(treated, axis=0).all():
        raise ValueError(
            "screen_from_cells=True uses only the unperturbed cells beside the screen. Tell them "
            "from the others with condition= and perturbations=, and include some."
        )
    return panel.cells.frame[~np.any(treated, axis=0)]


def _check_size(measured: int, everyone: int, max_parents: int) -> None:
    if not isinstance(max_parents, int | np.integer) or not 1 <= max_parents <= MAX_PARENTS:
        raise ValueError(f"max_parents={max_parents!r} must be a whole number, 1 to {MAX_PARENTS}.")
    if everyone > MAX_NODES:
        raise ValueError(
            f"The network has {measured} measured nodes and {everyone - measured} more from the "
            f"screen; the limit is {MAX_NODES} in all. Choose markers with nodes=, or fewer of "
            "the screen's columns."
        )
    sets = measured * sum(math.comb(measured, count) for count in range(max_parents + 1))
    if sets > MAX_PARENT_SETS:
        raise ValueError(
            f"{measured} nodes with max_parents={max_parents} make {sets:,} parent sets; the limit "
            f"is {MAX_PARENT_SETS:,}. Choose markers with nodes=, or lower max_parents."
        )
