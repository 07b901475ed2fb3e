"""`Fit`: a sampled model, and the questions that can be put to it."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from pathflow_bayes.ask import hypotheses, pointwise, prediction, summary
from pathflow_bayes.ask.edges import Effect, effects
from pathflow_bayes.ask.experiments import Experiment
from pathflow_bayes.describe.perturbations import Perturbation, Perturbations
from pathflow_bayes.errors import unknown
from pathflow_bayes.infer.draws import Draws
from pathflow_bayes.io.saved import write_fit
from pathflow_bayes.show.text import describe_fit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from pathflow_bayes.ask.checks.findings import Checks
    from pathflow_bayes.model import Model
    from pathflow_bayes.show.drawing import Drawing


class Fit:
    """The result of `Model.fit`. `idata` is the DataTree that ArviZ reads."""

    def __init__(self, model: "Model", idata: xr.DataTree) -> None:
        self.model, self.idata = model, idata
        self._plan, self._draws = model.plan, Draws.of(idata["posterior"])
        self._chains = idata["posterior"].sizes["chain"]

    @cached_property
    def _effects(self) -> list[Effect]:
        return effects(self._plan, self.idata)

    @property
    def problems(self) -> dict[str, str]:
        """By node, what kept it from converging. Empty when all is well."""
        return summary.convergence_problems(self.idata)

    @property
    def sampling(self) -> pd.DataFrame:
        """By node: its block, the sampler that was used, and the block's worst diagnostics."""
        return self.idata["sampling"].to_dataset().to_dataframe()

    def summary(self, prob: float = 0.95, *, wald: bool = False) -> pd.DataFrame:
        """A row per edge: the ratio alpha / gamma, the slope, and diagnostics.

        Where the data do not identify a ratio, its median is NaN, and an end of its interval that
        only the prior sets is 0 or infinity. `wald` adds least squares' classical interval.
        """
        table = summary.edge_table(self._plan, self.idata, self._effects, prob)
        if not wald:
            return table
        from pathflow_bayes.ask.wald import wald_table

        return table.join(wald_table(self._plan, self._draws, prob))

    def parameters(self, prob: float = 0.95) -> pd.DataFrame:
        """Everything else that was estimated: totals, backgrounds, noise, efficacies and so on."""
        return summary.parameter_table(self.idata, prob)

    def groups(self, reference: Any = None, prob: float = 0.95) -> pd.DataFrame:
        """Each edge's ratio by group, and its fold change from `reference` (default: the first)."""
        return summary.group_table(self._plan, self._draws, self._effects, reference, prob)

    def drift(self, tolerance: float = 1.25, prob: float = 0.95) -> pd.DataFrame:
        """With time as the group: does any ratio change by more than a fold of `tolerance`?

        A ratio that drifts is not at steady state, and describes only its own time point.
        """
        return summary.drift_table(self._plan, self._draws, tolerance, prob)

    def check(self, cells: Any = None, *, seed: int = 0) -> "Checks":
        """A verdict for each node, with what to try next. See `.table`, `.ok` and `.plot()`.

        The residuals are also set against the columns that the model does not use. A saved fit
        does not hold those: give the fitted table again as `cells`.
        """
        from pathflow_bayes.ask.checks import check

        return check(self._plan, self.idata, self._draws, self._effects, cells, seed)

    def compare(self, node: str | None = None, candidates: Any = None, **options: Any) -> Any:
        """Rank other mechanisms for a node, or for each. The arguments are `pf.compare`'s."""
        from pathflow_bayes.ask.comparison import compare

        return compare(self, node, candidates, **options)

    def exceeds(
        self, edge: str, value: float, *, group: Any = None, prob: float = 0.95
    ) -> pd.Series:
        """The probability that an edge's ratio is above `value`, and the interval of the excess."""
        return hypotheses.exceeds(self._plan, self._draws, self._effects, edge, value, group, prob)

    def differs(
        self, edge: str, group: Any, reference: Any, *, tolerance: float = 1.1, prob: float = 0.95
    ) -> pd.Series:
        """The probability that an edge's ratio differs between two groups, and by how much.

        Two ratios are never exactly equal, so `probability` is that of a change beyond a fold of
        `tolerance`, up or down. `probability_greater` is that of any rise over `reference`.
        """
        return hypotheses.differs(
            self._plan, self._draws, self._effects, edge, (group, reference), tolerance, prob
        )

    def predict(
        self,
        perturbation: Perturbations = None,
        *,
        n: int = 10_000,
        cells: Any = None,
        seed: int | None = None,
    ) -> pd.DataFrame:
        """Simulate cells under a perturbation, through the whole network.

        Each takes the inputs and the noise of one measured cell, and one posterior draw.

        Parameters
        ----------
        perturbation
            One or several of `Inhibit`, `Activate`, `Abundance` and `Clamp`. A strength that is
            left out is the fitted one, where the fit has exactly one of that kind for the node.
            Otherwise `Inhibit` is complete, and the others need their strength.
        n
            The number of cells.
        cells
            The table to start from. Left out: the fitted cells that had no perturbation.

        Returns
        -------
        A column per measured node. `extrapolated` marks the cells with a parent far outside its
        fitted range, and `attrs["notes"]` names those parents.
        """
        return prediction.predict(self._experiment(perturbation, cells), n, seed)

    def counterfactual(
        self, perturbation: Perturbations, *, cells: Any = None, seed: int | None = None
    ) -> pd.DataFrame:
        """Each of `cells` (default: the fitted ones), row for row, had it also been perturbed."""
        experiment = Experiment.of(self._plan, self._draws, perturbation, cells, untreated=False)
        return prediction.counterfactual(experiment, seed)

    def effect(
        self,
        perturbation: Perturbations,
        *,
        cells: Any = None,
        prob: float = 0.95,
        seed: int | None = 0,
    ) -> pd.DataFrame:
        """By downstream node: its mean before and after a perturbation, and the change.

        The intervals cover the parameters and the sample of cells. `extrapolated` is the share of
        cells with a parent far outside its fitted range.
        """
        return prediction.effect(self._experiment(perturbation, cells), prob, seed)

    def dose_response(
        self,
        perturbation: Perturbation,
        doses: Iterable[float] | None = None,
        *,
        ic50: float | None = None,
        alongside: Perturbations = None,
        cells: Any = None,
        prob: float = 0.95,
        seed: int | None = 0,
    ) -> prediction.Response:
        """`effect` at each strength of a perturbation, with `.table` and `.plot()`.

        `doses` are efficacies, folds or clamped values. With `ic50` they are concentrations of an
        inhibitor, whose efficacy is dose / (dose + ic50). Those `alongside` apply at every dose.
        """
        return prediction.dose_response(
            self._plan, self._draws, perturbation, doses, ic50, alongside, cells, prob, seed
        )

    def time_course(
        self,
        perturbation: Perturbations,
        gamma: float | Mapping[str, float],
        times: Iterable[float] | None = None,
        *,
        cells: Any = None,
        prob: float = 0.95,
        seed: int | None = 0,
    ) -> prediction.Response:
        """`effect` at each time after a perturbation, with `.table` and `.plot()`.

        Snapshots hold no clock, so `gamma` gives the off-rate, for all nodes or by node.
        """
        experiment = self._experiment(perturbation, cells)
        return prediction.time_course(experiment, gamma, times, prob, seed)

    def _experiment(self, perturbation: Perturbations, cells: Any) -> Experiment:
        return Experiment.of(self._plan, self._draws, perturbation, cells)

    def log_density(self, cells: Any = None) -> pd.DataFrame:
        """By cell and node, the log predictive density given the parents, for held-out `cells`."""
        return pointwise.log_predictive_density(self._plan, self._draws, cells)

    def add_log_likelihood(
        self, nodes: str | Iterable[str] | None = None, seed: int = 0
    ) -> xr.DataTree:
        """Add the group that `az.loo` and `az.psense` need, summed over `nodes` (default: all).

        Beyond 400 MB it holds a random sample of the cells, and `attrs["subsample"]` says so.
        """
        names = [nodes] if isinstance(nodes, str) else list(nodes or self._plan.equations)
        for name in names:
            if name not in self._plan.equations:
                raise unknown("measured child", name, self._plan.equations, "nodes")
        self.idata["log_likelihood"] = pointwise.log_likelihood_group(
            self._plan, self._draws, self._chains, names, np.random.default_rng(seed)
        )
        return self.idata

    def add_posterior_predictive(self, seed: int | None = None) -> xr.DataTree:
        """Add the groups that `az.plot_ppc_dist` needs: each child given its measured parents.

        Beyond 400 MB they hold a random sample of the cells, and `attrs["subsample"]` says so.
        """
        self.idata["posterior_predictive"], self.idata["observed_data"] = (
            pointwise.predictive_groups(
                self._plan, self._draws, self._chains, np.random.default_rng(seed)
            )
        )
        return self.idata

    def plot_pathway(self, prob: float = 0.95) -> "Drawing":
        """The pathway, with each edge's ratio or else its slope."""
        from pathflow_bayes.show.estimates import draw_estimates

        return draw_estimates(self.model.pathway, self.summary(prob))

    def plot_forest(self, prob: float = 0.95) -> "Figure":
        """Every edge's ratio, or the bound on it, beside its slope."""
        from pathflow_bayes.show.estimates import plot_forest

        return plot_forest(self.summary(prob), prob)

    def plot_edges(self, edges: str | Iterable[str] | None = None, prob: float = 0.95) -> "Figure":
        """For each edge (default: all), the child's density given the parent, and the curve."""
        from pathflow_bayes.ask.curves import edge_views
        from pathflow_bayes.show.edges import plot_edges

        names = [edges] if isinstance(edges, str) else edges
        return plot_edges(edge_views(self._plan, self._draws, names, prob), prob)

    def report(
        self,
        path: str | Path,
        *,
        title: str = "Pathway fit",
        prob: float = 0.95,
        checks: "Checks | None" = None,
    ) -> Path:
        """Write one self-contained HTML page for a collaborator, and return its path.

        Its tables are also written as CSV and LaTeX, and its figures as SVG and PDF: for
        `name.html` in the folder `name_files`, and for a folder in that, beside `report.html`.
        `checks` is the result of `check`, if you have it already.
        """
        from pathflow_bayes.show.report import write_report

        return write_report(self, path, title, prob, checks)

    def save(self, path: str | Path) -> None:
        """Write one netCDF file, with the cells that were used, for `pf.load`."""
        write_fit(path, self.idata, self._plan.settings, self._plan.cells.frame)

    def to_sbml(
        self,
        path: str | Path,
        *,
        draw: int | None = None,
        gamma: float | Mapping[str, float] | None = None,
    ) -> None:
        """Write the rate laws as SBML, at the posterior median or one `draw`.

        Inputs are held at their medians. Without `gamma`, the file says that time is arbitrary.
        """
        from pathflow_bayes.ask.export import export_sbml

        export_sbml(self._plan, self._draws, path, draw, gamma)

    def __repr__(self) -> str:
        return describe_fit(self._plan, self.summary(), self.problems)
