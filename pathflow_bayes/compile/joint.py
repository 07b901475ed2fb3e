"""The submodels of every block in one `pm.Model`."""

import warnings

import pymc as pm
import pytensor.tensor as pt
import xarray as xr

from pathflow_bayes.compile.plan import Plan
from pathflow_bayes.compile.submodels import Builder

# Prior predictive draws beyond this many values would not fit in memory.
_MOST_VALUES = 200_000_000


class Joint:
    """`names` gives the variable of each quantity."""

    def __init__(self, plan: Plan) -> None:
        builder = Builder()
        for block in plan.blocks:
            builder.add(block, plan.data(block))
        self.plan, self.model, self.names = plan, builder.model, builder.record()
        self.priors_of = builder.priors_of
        edges = [edge.name for edge in plan.settings.pathway.edges]
        if edges:
            self.model.add_coord("edge", edges)
            ratios = pt.stack([builder.value("rate_ratio", edge) for edge in edges])
            pm.Deterministic("rate_ratio", ratios, model=self.model, dims="edge")
        self._own = set(self.model.named_vars)

    @property
    def additions(self) -> list[str]:
        """The names of the variables that a user has added."""
        return [name for name in self.model.named_vars if name not in self._own]

    def prior_predictive(self, draws: int, seed: int | None) -> xr.DataTree:
        """Draws from the prior, with the cells that they imply."""
        per_draw = self.plan.cells.count * len(self.plan.equations)
        if draws * per_draw > _MOST_VALUES:
            raise ValueError(
                f"{draws} draws of {per_draw:,} values will not fit in memory. Ask for at most "
                f"{_MOST_VALUES // per_draw}, or build the model on a sample of the cells."
            )
        with warnings.catch_warnings():
            # A loop's Jacobian plays no part in drawing a child given its measured parents.
            warnings.filterwarnings("ignore", "The effect of Potentials")
            # The graph runs only a few hundred times, so compiling it would cost more.
            return pm.sample_prior_predictive(
                draws, self.model, random_seed=seed, compile_kwargs={"mode": "FAST_COMPILE"}
            )
