"""Which mechanism predicts cells best that it has not seen."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from operator import call
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np
from threadpoolctl import threadpool_limits

from pathflow_bayes.ask.comparison import scoring
from pathflow_bayes.ask.comparison.candidates import (
    BASELINE,
    Candidate,
    Menu,
    complexity,
    restricted,
)
from pathflow_bayes.ask.comparison.folds import Folds
from pathflow_bayes.ask.comparison.ranking import (
    Comparison,
    Comparisons,
    Entry,
    Ranking,
    with_laws,
)
from pathflow_bayes.ask.comparison.scale import Scale
from pathflow_bayes.ask.comparison.scoring import Fold, Score
from pathflow_bayes.compile.plan import Plan
from pathflow_bayes.errors import listing, unknown
from pathflow_bayes.infer.blocks import Request
from pathflow_bayes.infer.draws import Draws
from pathflow_bayes.parallel import Workers, map_tasks

if TYPE_CHECKING:
    from pathflow_bayes.fit import Fit
    from pathflow_bayes.model import Model

# What scores one candidate on one fold, given a seed.
type Trial = Callable[[Fold, int], Score]
type Run = Callable[[Sequence[tuple[Trial, Folds]]], list[Score]]

_BASELINE_NAME = "log-linear baseline"
# A running candidate holds about 260 bytes a cell, so by default many cells get few threads.
_CELLS_AT_ONCE = 3_000_000


def compare(
    subject: "Model | Fit | Mapping[str, Fit]",
    node: str | None = None,
    candidates: Any = None,
    *,
    parents: str | Iterable[str] = (),
    by: str = "auto",
    draws: int = 250,
    chains: int = 4,
    seed: int | None = 0,
    workers: Workers = None,
    progress: bool = True,
) -> Any:
    """Rank mechanisms, or fits, by how well they predict cells that they have not seen.

    Parameters
    ----------
    subject
        A model or a fit, whose mechanisms are then varied; or fits of the same cells, by name.
    node
        The child whose mechanism is in question. Left out: each child in turn, or for named fits
        all children together.
    candidates
        Any of "as_written", "no_edge", "first_order", "and", "or", "deactivation", "hill",
        "two_sites", "basal", "student_t", "gamma", "binomial", "beta_binomial", "log_linear", or a
        mechanism in the pathway format. Left out: all that apply, but "beta_binomial". Those from
        "hill" to "beta_binomial" vary the wiring that was written, and the one that does best.
    parents
        Other measured nodes to offer as parents of `node`.
    by
        "cells" for PSIS-LOO; "replicate" or "condition" to hold those out. "auto" holds out
        replicates, or else conditions, where there are at least three.
    draws, chains, seed, workers, progress
        As in `Model.fit`, for each candidate.

    Returns
    -------
    A `Comparison`. For a whole pathway, `Comparisons`: one by node.
    """
    request, rng = Request(draws, chains), np.random.default_rng(seed)
    run = partial(_run, rng=rng, workers=workers, label="Comparing" if progress else None)
    parents = [parents] if isinstance(parents, str) else list(parents)
    if isinstance(subject, Mapping):
        if candidates is not None or parents:
            raise ValueError("Named fits are the candidates: leave out candidates= and parents=.")
        return _compare_fits(subject, node, by, request, run)
    plan = getattr(getattr(subject, "model", subject), "plan", None)
    if not isinstance(plan, Plan):
        raise ValueError(
            "compare takes a Model, a Fit, or a dictionary of fits by name, not "
            f"{type(subject).__name__}."
        )
    if node is None and parents:
        raise ValueError("parents= needs the node that they are offered to.")
    names = list(plan.equations) if node is None else [_child(plan, node)]
    if not isinstance(candidates, str | None) and isinstance(candidates, Iterable):
        candidates = list(candidates)
    contests = [
        _Contest(Menu(plan, name, candidates, parents, strict=node is not None), by, request)
        for name in names
    ]
    for stage in (_Contest.first_round, _Contest.second_round):
        waiting = [(contest, candidate) for contest in contests for candidate in stage(contest)]
        scores = run([(contest.trial(candidate), contest.folds) for contest, candidate in waiting])
        for (contest, candidate), score in zip(waiting, scores, strict=True):
            contest.add(candidate, score)
    found = {contest.menu.name: contest.result() for contest in contests}
    if node is not None:
        return found[node]
    laws = [best.law for contest in contests if (best := contest.best)]
    return Comparisons(found, with_laws(plan.settings.pathway, laws))


def _run(
    trials: Sequence[tuple[Trial, Folds]],
    rng: np.random.Generator,
    workers: Workers,
    label: str | None,
) -> list[Score]:
    tasks = [
        partial(trial, fold, int(rng.integers(2**63)))
        for trial, folds in trials
        for fold in folds.folds
    ]
    cells = max((folds.cells for _, folds in trials), default=1)
    if workers is None and (room := max(_CELLS_AT_ONCE // cells, 2)) < (os.cpu_count() or 1):
        workers = room
    with threadpool_limits(1):
        scores = iter(map_tasks(call, tasks, workers, label))
    return [folds.joined([next(scores) for _ in folds.folds]) for _, folds in trials]


def _child(plan: Plan, node: str) -> str:
    if not isinstance(node, str) or node not in plan.equations:
        raise unknown("measured child", node, plan.equations, "compare")
    return node


def _usable(plan: Plan, name: str) -> np.ndarray:
    reading = plan.readings[name]
    return reading.complete(plan.cells) & reading.follows(plan.cells)


class _Contest:
    """One node's candidates and their scores. The baseline goes as the candidate None."""

    def __init__(self, menu: Menu, by: str, request: Request) -> None:
        self.menu, self.request, plan = menu, request, menu.plan
        cells = plan.cells
        complete = np.all([~np.isnan(cells.values[n]) for n in (menu.name, *menu.inputs)], axis=0)
        for name in menu.members:
            complete &= plan.readings[name].complete(cells)
        counted = {name: complete & _usable(plan, name) for name in menu.members}
        self.folds = Folds.of([cells], counted, by)
        self.scales = {name: Scale.of(plan.readings[name]) for name in menu.members}
        self.tried: dict[str, Candidate] = {}
        self.entries: list[Entry] = []

    def first_round(self) -> list[Candidate | None]:
        return [*self.menu.wirings, *[None] * (BASELINE in self.menu.kinds)]

    def second_round(self) -> list[Candidate | None]:
        bases = [candidate for candidate in self.tried.values() if candidate.written]
        bases += filter(None, [self.best])
        fresh = {c.shape: c for base in bases for c in self.menu.variants(base)}
        known = {candidate.shape for candidate in self.tried.values()}
        return [candidate for shape, candidate in fresh.items() if shape not in known]

    def trial(self, candidate: Candidate | None) -> Trial:
        menu, cells = self.menu, self.menu.plan.cells
        if candidate is None:
            roles = [r for r in ("replicate", "group") if r in cells.codes and r != self.folds.role]
            reading = menu.plan.readings[menu.name]
            return partial(scoring.score_baseline, reading, menu.inputs, roles)
        settings = menu.settings(candidate)
        return partial(scoring.score_mechanism, settings, cells.frame, self.request, self.scales)

    def add(self, candidate: Candidate | None, score: Score) -> None:
        if candidate is None:
            self.entries.append(Entry(_BASELINE_NAME, BASELINE, score))
            return
        self.tried[candidate.name], written = candidate, self.menu.written
        order = (*complexity([candidate.law]), candidate.likelihood != written.likelihood)
        as_written = candidate.shape == written.shape
        self.entries.append(Entry(candidate.name, candidate.kind, score, order, as_written))

    @property
    def best(self) -> Candidate | None:
        finalists = Ranking(self.entries, self.folds).finalists
        return self.tried[finalists[0].name] if finalists else None

    def result(self) -> Comparison:
        ranking, best, menu = Ranking(self.entries, self.folds), self.best, self.menu
        loop = f", scored with its loop ({', '.join(menu.members)})" if menu.in_loop else ""
        return Comparison(
            menu.name,
            self.folds.description + loop,
            ranking.table(),
            best.name if best else None,
            ranking.verdict(),
            with_laws(menu.plan.settings.pathway, [best.law] if best else []),
        )


def _compare_fits(
    fits: Mapping[str, "Fit"], node: str | None, by: str, request: Request, run: Run
) -> Comparison:
    fits = {str(name): fit for name, fit in fits.items()}
    if len(fits) < 2 or not all(hasattr(fit, "idata") for fit in fits.values()):
        raise ValueError("compare needs at least two fits, as {'name': model.fit(), ...}.")
    plans = {name: fit.model.plan for name, fit in fits.items()}
    _require_same_cells(plans)
    members = _shared_children(plans, node)
    counted = {n: np.all([_usable(plan, n) for plan in plans.values()], axis=0) for n in members}
    folds = Folds.of([plan.cells for plan in plans.values()], counted, by)
    # Where any fit knows a total, values at it stand for a range in all of them.
    scales = {
        n: Scale.of(max((p.readings[n] for p in plans.values()), key=lambda r: r.total_given))
        for n in members
    }

    def trial(fit: "Fit") -> Trial:
        plan = fit.model.plan
        if folds.role is not None:
            settings = restricted(plan.settings, plan.cells.columns, members)
            return partial(scoring.score_mechanism, settings, plan.cells.frame, request, scales)
        records = fit.sampling.loc[members, ["r_hat", "ess_bulk", "divergences"]].to_numpy()
        converged = all(scoring.has_converged(*record) for record in records)
        draws = Draws.of(fit.idata["posterior"])
        return partial(scoring.score_fitted, plan, draws, converged, scales)

    scores = run([(trial(fit), folds) for fit in fits.values()])
    entries = [
        Entry(name, "fit", score, complexity(law for n in members for law in p.equations[n].laws))
        for (name, p), score in zip(plans.items(), scores, strict=True)
    ]
    ranking = Ranking(entries, folds)
    best = next((entry.name for entry in ranking.finalists), None)
    pathway = plans[best or entries[0].name].settings.pathway
    subject = ", ".join(members)
    return Comparison(subject, folds.description, ranking.table(), best, ranking.verdict(), pathway)


def _require_same_cells(plans: Mapping[str, Plan]) -> None:
    seen: dict[str, tuple[str, np.ndarray]] = {}
    first = next(iter(plans))
    for name, plan in plans.items():
        if plan.cells.count != plans[first].cells.count:
            raise ValueError(
                f"The fits were made on different cells: {first!r} has "
                f"{plans[first].cells.count:,} and {name!r} has {plan.cells.count:,}."
            )
        for node, values in plan.cells.values.items():
            owner, known = seen.setdefault(node, (name, values))
            if not (same := np.isclose(values, known, rtol=1e-9, atol=0, equal_nan=True)).all():
                row = int(np.argmin(same))
                raise ValueError(
                    f"The fits were made on different cells. {plan.cells.place(node, row)}: "
                    f"{known[row]:g} in {owner!r}, and {values[row]:g} in {name!r}."
                )


def _shared_children(plans: Mapping[str, Plan], node: str | None) -> list[str]:
    """All the children; or one, with those that share a loop with it across the fits."""
    members = list(dict.fromkeys(name for plan in plans.values() for name in plan.equations))
    if node is not None:
        if node not in members:
            raise unknown("measured child", node, members, "compare")
        graph = nx.compose_all([plan.wiring.graph for plan in plans.values()])
        loop = (nx.descendants(graph, node) & nx.ancestors(graph, node)) | {node}
        members = [name for name in members if name in loop]
    for name, plan in plans.items():
        if missing := [member for member in members if member not in plan.equations]:
            raise ValueError(
                f"The fit {name!r} does not predict {listing(missing)}, so its score would cover "
                "other values. Name a child that all the fits share, or give one with no parent "
                f"a law, in the two lines '{missing[0]}' and '{missing[0]} [basal=free]'."
            )
    return members
