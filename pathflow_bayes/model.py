"""`Model`: a pathway, its cells and what is known, ready to fit."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pathflow_bayes.ask.edges import effects
from pathflow_bayes.compile.cells import Cells
from pathflow_bayes.compile.plan import Plan
from pathflow_bayes.describe.pathway import Pathway
from pathflow_bayes.describe.settings import Settings
from pathflow_bayes.fit import Fit
from pathflow_bayes.infer.blocks import Request, sample_blocks
from pathflow_bayes.infer.draws import to_tree
from pathflow_bayes.io.columns import as_frame, find_column
from pathflow_bayes.io.saved import read_fit
from pathflow_bayes.parallel import Workers, map_tasks
from pathflow_bayes.show.text import describe_model

_MOST_FITS = 10_000


class Model:
    """A pathway bound to cells. Making one checks everything and compiles nothing.

    Parameters
    ----------
    pathway
        The nodes and edges.
    cells
        A DataFrame or AnnData with a row per cell, on the linear scale.
    likelihood
        "student_t", "gamma", "binomial", "beta_binomial", an object, or a dictionary by node.
    totals
        By node, a number or a column. A node with a total holds amounts; one without holds
        intensities, whose total and background are estimated.
    priors
        By edge, a `Prior` on log(alpha / gamma), or {"alpha": Prior, "gamma": Prior}. Also on the
        logs of "A -> B.hill", "B.basal", "B.noise" and a response formula's "B.k".
    replicate
        The column of donors or batches. Left out: the `sample` column, where there is one.
        False treats all cells as one sample.
    group
        A column, such as cell type or time, by which the ratios vary.
    condition, perturbations
        A column, and by its values the `Inhibit`, `Activate`, `Abundance` or `Clamp` applied.
    parent_noise
        For all parents or by parent: an sd on the log scale, 0, or "estimate" (the default).
    size
        A column, or several markers, in proportion to each cell's size.
    arcsinh
        The cofactor if the values are arcsinh-transformed; False to declare them linear.
    """

    def __init__(
        self,
        pathway: Pathway,
        cells: Any,
        *,
        likelihood: Any = "student_t",
        totals: Mapping[str, float | str] | None = None,
        priors: Mapping[str, Any] | None = None,
        replicate: str | bool | None = None,
        group: str | None = None,
        condition: str | None = None,
        perturbations: Mapping[Any, Any] | None = None,
        parent_noise: float | str | Mapping[str, float | str] | None = None,
        size: str | Iterable[str] | None = None,
        arcsinh: float | Mapping[str, float] | bool | None = None,
    ) -> None:
        frame = as_frame(cells)
        if replicate is None and "sample" in frame:
            replicate = "sample"
        columns = {"replicate": replicate, "group": group, "condition": condition}
        named = {role: str(name) if name else None for role, name in columns.items()}
        settings = Settings.of(
            pathway, likelihood, totals, priors, parent_noise, perturbations, size, **named
        )
        self.plan = Plan(Cells(_without_lone_levels(settings, frame), frame, arcsinh))

    @classmethod
    def of(cls, settings: Settings, cells: Any) -> "Model":
        """The model with settings that are spelt out already, on cells known to be linear."""
        model = cls.__new__(cls)
        model.plan = Plan(Cells(settings, cells, arcsinh=False))
        return model

    @property
    def pathway(self) -> Pathway:
        """The pathway."""
        return self.plan.settings.pathway

    @property
    def pymc(self) -> Any:
        """The joint `pm.Model`, with a submodel per node. What you add to it, `fit` includes."""
        return self._joint.model

    @cached_property
    def _joint(self) -> Any:
        from pathflow_bayes.compile.joint import Joint

        return Joint(self.plan)

    def prior_predictive(self, draws: int = 200, seed: int | None = None) -> xr.DataTree:
        """Parameters from the prior, and each child drawn given its measured parents."""
        return self._joint.prior_predictive(draws, seed)

    def fit(
        self,
        draws: int = 1000,
        chains: int = 4,
        *,
        seed: int | None = None,
        method: str = "auto",
        workers: Workers = None,
        progress: bool = True,
    ) -> Fit:
        """Sample the posterior.

        Parameters
        ----------
        draws, chains
            The draws kept in each chain, and the number of chains.
        seed
            The same seed gives the same draws on any number of workers.
        method
            "auto" takes the fastest exact sampler that converges on each block; "nuts" takes NUTS.
        workers
            A number of threads or a `distributed.Client`. Left out: every core.
        progress
            Whether to show a progress bar.
        """
        request = Request(draws, chains, method)
        if "_joint" in vars(self) and self._joint.additions:
            from pathflow_bayes.infer.joint import sample_joint

            block, added = sample_joint(self._joint, request, seed, progress)
            idata = to_tree(self.plan, [block])
            idata["posterior"].update(added)
        else:
            idata = to_tree(self.plan, sample_blocks(self.plan, request, seed, workers, progress))
        if edges := self.pathway.edges:
            found = effects(self.plan, idata)[: len(edges)]
            slopes = np.stack([effect.slope.reshape(chains, draws) for effect in found], axis=2)
            idata["posterior"]["slope"] = xr.DataArray(slopes, dims=["chain", "draw", "edge"])
        fit = Fit(self, idata)
        for problem in fit.problems.values():
            warnings.warn(problem, RuntimeWarning, stacklevel=2)
        return fit

    def fit_each(
        self,
        column: str = "sample",
        draws: int = 1000,
        chains: int = 4,
        *,
        seed: int | None = None,
        workers: Workers = None,
        progress: bool = True,
    ) -> dict[Any, Fit]:
        """A fit of its own for each value of a column. The other arguments are those of `fit`."""
        cells, settings = self.plan.cells, self.plan.settings
        frame = pd.concat([cells.frame, cells.unused], axis=1)
        column = find_column(frame.columns, column, "fit_each")
        parts = frame.groupby(column, observed=True, dropna=False).indices
        if len(parts) > _MOST_FITS:
            raise ValueError(
                f"{column!r} has {len(parts):,} different values; the limit is {_MOST_FITS:,}. "
                "It should name a column of labels."
            )
        models = {}
        for label, rows in parts.items():
            own = replace(settings, perturbations=cells.perturbations_in(rows))
            try:
                part = cells.frame.iloc[rows]
                models[label] = Model.of(_without_lone_levels(own, part), part)
            except ValueError as error:
                raise ValueError(f"Where {column} is {label!r}: {error}") from None
        seeds = np.random.SeedSequence(seed).generate_state(len(models)).tolist()
        tasks = zip(models.values(), seeds, strict=True)
        fits = map_tasks(
            partial(_fit_alone, draws, chains), tasks, workers, "Fitting" if progress else None
        )
        return dict(zip(models, fits, strict=True))

    def __repr__(self) -> str:
        return describe_model(self.plan)


def _fit_alone(draws: int, chains: int, task: tuple[Model, int]) -> Fit:
    model, seed = task
    return model.fit(draws, chains, seed=seed, workers=1, progress=False)


def _without_lone_levels(settings: Settings, frame: pd.DataFrame) -> Settings:
    """A single replicate or group has nothing to be compared with."""
    for role in ("replicate", "group"):
        if (name := getattr(settings, role)) is not None:
            labels = frame[find_column(frame.columns, name, role)]
            if labels.nunique(dropna=False) == 1:
                settings = replace(settings, **{role: None})  # type: ignore[arg-type]
    return settings


def load(path: str | Path) -> Fit:
    """Open a fit that `Fit.save` wrote."""
    idata, settings, cells = read_fit(path)
    return Fit(Model.of(settings, cells), idata)
