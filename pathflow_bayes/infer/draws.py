"""Posterior draws by key, as the equations read them, and as the DataTree that ArviZ reads."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from pathflow_bayes.compile.plan import Plan
from pathflow_bayes.describe.kinetics import Key, Values
from pathflow_bayes.infer.blocks import Sampled

_TABLES = {"group_fold": "group"} | dict.fromkeys(
    ("replicate_fold", "gain", "noise_fold"), "replicate"
)


class Draws(dict[Key, np.ndarray]):
    """Each quantity's draws, chains end to end. Tables have a column per replicate or group."""

    @classmethod
    def of(cls, posterior: Any) -> "Draws":
        """Read the posterior group that `to_tree` made."""
        draws = cls()
        for kind, owners in json.loads(posterior.attrs["quantities"]).items():
            values = posterior[kind].values
            values = values.reshape(-1, *values.shape[2:])
            draws |= {(kind, *names): values[:, place] for place, names in enumerate(owners)}
        return draws

    @property
    def count(self) -> int:
        """The number of draws."""
        return len(next(iter(self.values())))

    def spaced(self, most: int) -> np.ndarray:
        """The positions of up to `most` evenly spaced draws."""
        return np.linspace(0, self.count, min(most, self.count), endpoint=False).astype(int)

    def across(self, chosen: Any = slice(None)) -> Values:
        """Parameters that give results with a row per chosen draw and a column per cell."""

        def value(kind: str, *names: str, at: Any = None) -> np.ndarray:
            found = self[kind, *names][chosen]
            return found[:, None] if at is None else found[:, np.atleast_1d(at)]

        return value

    def along(self, draw_of_cell: Any) -> Values:
        """Parameters for cells that each have their own draw, or all the same one."""

        def value(kind: str, *names: str, at: Any = None) -> np.ndarray:
            found = self[kind, *names]
            return found[draw_of_cell] if at is None else found[draw_of_cell, at]

        return value

    def central(self) -> int:
        """The draw nearest the middle. Medians taken one by one need not lie on a ridge."""
        logs = np.log(np.column_stack(list(self.values())) + 1e-300)
        return int(
            np.argmin(((logs - np.median(logs, axis=0)) ** 2 / (logs.var(0) + 1e-12)).sum(1))
        )

    def with_replicates(self, count: int, rng: np.random.Generator) -> "Draws":
        """These draws for `count` replicates, the new ones drawn from the population."""
        extended = Draws(self)
        for (kind, *names), table in self.items():
            if _TABLES.get(kind) == "replicate" and count > table.shape[1]:
                scatter = rng.standard_normal((len(table), count - table.shape[1]))
                fresh = np.exp(self[f"{kind}_sd", *names][:, None] * scatter)
                extended[kind, *names] = np.hstack([table, fresh])
        return extended


def to_posterior(plan: Plan, quantities: Mapping[Key, np.ndarray]) -> xr.Dataset:
    """One variable for each kind of quantity, with the user's names in its coordinates."""
    pathway = plan.settings.pathway
    edges, nodes = [edge.name for edge in pathway.edges], list(plan.equations)
    rank = {name: place for place, name in enumerate([*edges, *pathway.nodes])}
    owners: dict[str, list[list[str]]] = {"rate_ratio": []} if edges else {}
    for kind, *names in sorted(quantities, key=lambda key: [rank.get(n, -1) for n in key[:0:-1]]):
        owners.setdefault(kind, []).append(names)
    variables: dict[str, Any] = {}
    coordinates: dict[str, Any] = {}
    for kind, members in owners.items():
        labels = [" in ".join(names[::-1] if kind == "response" else names) for names in members]
        dimension = "edge" if labels == edges else "node" if labels == nodes else f"{kind}_of"
        table = [_TABLES[kind]] if kind in _TABLES else []
        coordinates |= {dimension: labels} | {role: plan.cells.levels[role] for role in table}
        values = np.stack([quantities[kind, *names] for names in members], axis=2)
        variables[kind] = (["chain", "draw", dimension, *table], values)
    attributes = {"quantities": json.dumps(owners), "inference_library": "pathflow_bayes"}
    return _by_draw(variables, coordinates).assign_attrs(attributes)


def to_tree(plan: Plan, blocks: Sequence[Sampled]) -> xr.DataTree:
    """The blocks' draws side by side. Independent chains make a draw from the joint posterior."""
    quantities = {key: x for block in blocks for key, x in block.quantities.items()}
    priors = {key[1:]: quantities.pop(key) for key in list(quantities) if key[0] == "log_prior"}
    block_of = {node: block for block in blocks for node in block.nodes}
    homes = [block_of[node] for node in plan.equations]
    record = {
        name: [getattr(block, name) for block in homes] for name in ("method", "r_hat", "ess_bulk")
    }
    record["divergences"] = [int(block.diverging.sum()) for block in homes]
    record["block"] = [", ".join(block.nodes) for block in homes]
    by_draw = ["chain", "draw"]
    statistics = {
        "lp": (by_draw, sum(block.log_density for block in blocks)),
        "diverging": (by_draw, np.any([block.diverging for block in blocks], axis=0)),
    }
    submodels, nothing = list(plan.settings.pathway.children), np.zeros(blocks[0].diverging.shape)
    log_prior = {
        part: (
            [*by_draw, "submodel"],
            np.dstack([priors.get((part, n), nothing) for n in submodels]),
        )
        for part in ("laws", "measurement")
    }
    return xr.DataTree.from_dict(
        {
            "posterior": to_posterior(plan, quantities),
            "sample_stats": _by_draw(statistics, {}),
            "log_prior": _by_draw(log_prior, {"submodel": submodels}),
            "sampling": xr.Dataset(
                {name: ("node", column) for name, column in record.items()},
                {"node": list(plan.equations)},
            ),
        }
    )


def _by_draw(variables: Mapping[str, Any], coordinates: Mapping[str, Any]) -> xr.Dataset:
    dataset = xr.Dataset(variables, coordinates)
    return dataset.assign_coords(
        {name: np.arange(dataset.sizes[name]) for name in ("chain", "draw")}
    )
