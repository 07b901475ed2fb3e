"""Each node's mechanism as a named PyMC submodel."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pathflow_bayes.compile.plan import Block
from pathflow_bayes.describe.defaults import DEFAULTS, SIBLING_CORRELATION
from pathflow_bayes.describe.elements import Edge
from pathflow_bayes.describe.equation import Data, Equation
from pathflow_bayes.describe.kinetics import Key, RateLaw, drive
from pathflow_bayes.describe.loops import log_jacobian
from pathflow_bayes.describe.perturbations import Activate, Inhibit
from pathflow_bayes.describe.priors import Prior

_LAW_VARIABLES = {
    f"log_{kind}" for kind in ("saturation", "ratio", "alpha", "gamma", "basal", "hill", "response")
}


class _Data(dict[Key, Any]):
    """An equation's data, each item made into `pm.Data` when the density first reads it."""

    def __init__(self, builder: "Builder", data: Data, node: str, use: str) -> None:
        self.builder, self.prefix = builder, (node, use)
        super().__init__({key[2:]: x for key, x in data.items() if key[:2] == self.prefix})

    def __getitem__(self, key: Key) -> Any:
        return self.builder.shared_data(self.prefix + key, super().__getitem__(key))

    def __iter__(self) -> Iterator[Key]:
        # Makes `{**data}` go through __getitem__.
        return super().__iter__()

    def get(self, key: Key, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401


class Builder:
    """Adds blocks to one `pm.Model`, and keeps its variables by key.

    `quantities` are the parameters as the equations read them and as results report them. The free
    variables behind them are unit-free, and straighten the ridges that real data leave.
    """

    def __init__(self) -> None:
        self.model = pm.Model(model=None)
        self.quantities: dict[Key, Any] = {}
        self.data: dict[Key, Any] = {}
        self.priors_of: dict[Key, list[Any]] = {}
        # Each log variance, with the zero-centred tables that it is the variance of.
        self.pooled: list[tuple[Any, list[Any]]] = []
        self._priors: dict[Key, Prior] = {}
        self._submodels: dict[str, pm.Model] = {}
        self._owner = ""

    def add(self, block: Block, data: Data) -> None:
        """Add the submodels of one block."""
        self._priors = dict(block.priors)
        views = {
            equation: partial(_Data, self, data, equation.name) for equation in block.equations
        }
        for equation, view in views.items():
            self._add_equation(equation, view("cells"), view("replicates"), block.home_groups)
        for loop in dict.fromkeys(equation.loop for equation in views if equation.loop):
            members = [
                (equation, view("loop"))
                for equation, view in views.items()
                if equation.loop == loop
            ]
            with self._inside(loop[0]):
                pm.Potential("loop_jacobian", log_jacobian(members, self.value, pt))

    def value(self, kind: str, *names: str, at: Any = None) -> Any:
        """A quantity, or each cell's entry of a table of them."""
        found = self.quantities[kind, *names]
        return found if at is None else found[at]

    def shared_data(self, key: Key, values: Any) -> Any:
        """The `pm.Data` for a key."""
        if key not in self.data:
            node, use, *rest = key
            name = self._name(*rest if use == "cells" else (f"{use}_{rest[0]}", *rest[1:]))
            with self._inside(node):
                self.data[key] = pm.Data(f"data_{name}", values)
        return self.data[key]

    def record(self) -> dict[Key, str]:
        """Store every quantity in traces, and return their names."""
        names = {}
        with self.model:
            for key, quantity in self.quantities.items():
                names[key] = pm.Deterministic(self._free(self._name(*key)), quantity).name
        return names

    @contextmanager
    def _inside(self, node: str) -> Iterator[None]:
        if node not in self._submodels:
            taken = {submodel.name for submodel in self._submodels.values()}
            self._submodels[node] = pm.Model(_unused(_safe(node), taken), model=self.model)
        outer, self._owner = self._owner, node
        with self._submodels[node]:
            yield
        self._owner = outer

    def _name(self, kind: str, *names: str) -> str:
        # The submodel's name says whose it is already.
        others = [_safe(name) for name in names if name != self._owner]
        return f"{kind}[{', '.join(others)}]" if others else kind

    def _free(self, name: str) -> str:
        prefix = pm.modelcontext(None).name_for("")
        return _unused(prefix + name, self.model.named_vars)[len(prefix) :]

    def _draw(self, prior: Prior | str, *key: str, **overrides: Any) -> Any:
        """A free variable with a given prior or a named default."""
        prior = DEFAULTS[prior].prior if isinstance(prior, str) else prior
        arguments = dict(prior.arguments) | overrides
        variable = getattr(pm, prior.distribution)(self._free(self._name(*key)), **arguments)
        part = "laws" if key[0] in _LAW_VARIABLES else "measurement"
        self.priors_of.setdefault((part, self._owner), []).append(variable)
        return variable

    def _positive(self, kind: str, *names: str) -> None:
        prior = self._priors.get((kind, *names), kind)
        self.quantities[kind, *names] = pt.exp(self._draw(prior, f"log_{kind}", *names))

    def _by_replicate(
        self, kind: str, names: Sequence[str], count: int, centre: Any = None
    ) -> None:
        """Partly pooled folds, one per replicate. The edges into a node share one variance."""
        variance = self._draw("replicate_variance", f"log_variance_of_{kind}")
        sd, tables = pt.exp(variance / 2), []
        for name in names:
            label = self._free(self._name(f"log_{kind}", name))
            tables.append(pm.Normal(label, 0.0 if centre is None else centre, sd, size=count))
            self.quantities[kind, name] = pt.exp(tables[-1] - (0.0 if centre is None else centre))
            self.quantities[f"{kind}_sd", name] = sd
        if centre is None:
            self.pooled.append((variance, tables))

    def _add_equation(
        self, equation: Equation, data: Data, by_replicate: Data, home_groups: tuple[int, ...]
    ) -> None:
        typical = {parent.name: data["typical", parent.name] for parent in equation.parents}
        hidden = {law.node.name: law.node.total or 1.0 for law in equation.laws[:-1]}
        # From the child upwards: a hidden node's coordinates lean on those of its reader.
        leaning: dict[str, Any] = {}
        for law in reversed(equation.laws):
            if law is equation.laws[-1] or ("rate_ratio", law.edges[0].name) not in self.quantities:
                with self._inside(law.node.name):
                    self._add_law(law, equation, typical | hidden, leaning)
        with self._inside(equation.name):
            self._add_treatments(equation)
            self._add_parent_noise(equation, data)
            self._add_noise(equation, data)
            if not equation.total_given:
                self._add_scale(equation, data, typical)
                if equation.replicates:
                    self._add_gains(equation, by_replicate, home_groups)
            self._observe(equation, data)

    def _add_law(
        self, law: RateLaw, equation: Equation, typical: Mapping[str, Any], leaning: dict[str, Any]
    ) -> None:
        name = law.node.name
        if law.has_basal:
            self._positive("basal", name)
        for parameter in law.response_names:
            self._positive("response", name, parameter)
        only_deactivators = all(edge.sign < 0 for edge in law.edges)
        siblings: dict[int, list[Any]] = {1: []}
        for edge in law.edges:
            if edge.hill == "free":
                self._positive("hill", edge.name)
            # Data fix these ratios only as a product with the factor that shifts them.
            shift = -pt.log1p(self.value("basal", name)) if only_deactivators else leaning.get(name)
            typical_drive = drive(edge, typical, self.value)
            saturation = self._add_ratio(edge, typical_drive, shift, siblings.get(edge.sign, []))
            for source in edge.sources if edge.sign > 0 else ():
                leaning.setdefault(source, pt.log1p(saturation))
            if equation.groups:
                logs = self._draw("group", "log_group_fold", edge.name, size=equation.groups)
                self.quantities["group_fold", edge.name] = pt.exp(
                    logs - logs.sum() / equation.groups
                )
        if equation.replicates and law.edges:
            self._by_replicate("replicate_fold", [e.name for e in law.edges], equation.replicates)

    def _add_ratio(self, edge: Edge, typical_drive: Any, shift: Any, siblings: list[Any]) -> Any:
        """Add an edge's ratio. Returns its saturation: the ratio times the typical parent."""
        if ("alpha", edge.name) in self._priors:
            if ("gamma", edge.target) not in self.quantities:
                self._positive("gamma", edge.target)
            self._positive("alpha", edge.name)
            ratio = self.value("alpha", edge.name) / self.value("gamma", edge.target)
        elif prior := self._priors.get(("rate_ratio", edge.name)):
            ratio = pt.exp(self._draw(prior, "log_ratio", edge.name))
        else:
            ratio = pt.exp(self._log_saturation(edge, shift, siblings)) / typical_drive
        self.quantities["rate_ratio", edge.name] = ratio
        return ratio * typical_drive

    def _log_saturation(self, edge: Edge, shift: Any, siblings: list[Any]) -> Any:
        """The default prior given the `siblings` so far. `shift` moves only the coordinate."""
        mu, sigma = dict(DEFAULTS["saturation"].prior.arguments).values()
        pull = SIBLING_CORRELATION / (1 + (len(siblings) - 1) * SIBLING_CORRELATION)
        centre = mu + sum(pull * (sibling - mu) for sibling in siblings)
        sigma *= (1 - len(siblings) * pull * SIBLING_CORRELATION) ** 0.5
        centre = centre if shift is None else centre + shift
        drawn = self._draw("saturation", "log_saturation", edge.name, mu=centre, sigma=sigma)
        siblings.append(drawn if shift is None else drawn - shift)
        return siblings[-1]

    def _add_treatments(self, equation: Equation) -> None:
        for treatment in equation.treatments:
            given, label = treatment.perturbation, treatment.label
            if given.strength is not None or (given.strength_name, label) in self.quantities:
                continue
            if isinstance(given, Inhibit):
                strength = pt.sigmoid(self._draw("efficacy", "logit_efficacy", label))
            else:
                prior = "activation" if isinstance(given, Activate) else "abundance"
                strength = pt.exp(self._draw(prior, "log_fold", label))
            self.quantities[given.strength_name, label] = strength

    def _add_parent_noise(self, equation: Equation, data: Data) -> None:
        # By child, not by parent: children then share no parameter, and each may see the parent's
        # activity through a different error.
        if any(parent.noise != "none" for parent in equation.parents):
            # Held within three standard errors, or a poor curve would be mended by bending it.
            error = self._draw("parent_skew", "parent_skew_error")
            self.quantities["parent_skew", equation.name] = pt.exp(
                error / pt.sqrt(1 + error**2 / 9)
            )
        for parent in equation.parents:
            link = (parent.name, equation.name)
            if parent.noise == "estimated":
                share = pt.sigmoid(self._draw("parent_noise", "logit_parent_noise", *link))
                self.quantities["parent_noise", *link] = share * data["noise_limit", parent.name]
            for end in parent.piles:
                inwards = self._draw("pile_level", f"log_fold_from_{end}", *link)
                level = pt.exp(inwards if end == "floor" else -inwards)
                self.quantities[f"level_at_{end}", *link] = (
                    level * data[f"guess_at_{end}", parent.name]
                )
                spread = self._draw("pile_spread", f"logit_spread_at_{end}", *link)
                self.quantities[f"spread_at_{end}", *link] = 1.5 * pt.sigmoid(spread)

    def _add_noise(self, equation: Equation, data: Data) -> None:
        name = equation.name
        needed = equation.likelihood.parameters(equation.total_given)
        to_noise: Any = 1.0
        if "cofactor" in needed:
            relative = _capped_exp(self._draw("cofactor", "log_cofactor"))
            self.quantities["cofactor", name] = relative * data["typical", name]
            to_noise = 1 / pt.sqrt(1 + relative**2)
        elif "noise" in needed and equation.likelihood.noise_has_units:
            to_noise = data["typical", name]
        if "noise" in needed:
            self._positive("noise", name)
            if ("noise", name) not in self._priors:
                self.quantities["noise", name] *= to_noise
            if equation.replicates:
                self._by_replicate("noise_fold", [name], equation.replicates)
        if "nu" in needed:
            self.quantities["nu", name] = 2 + _capped_exp(self._draw("nu", "log_nu_above_2"))
        if "asymmetry" in needed:
            self._positive("asymmetry", name)
        for kind, used in (
            ("overdispersion", "overdispersion" in needed),
            ("dropout", equation.drops_out),
        ):
            if used:
                self.quantities[kind, name] = pt.sigmoid(self._draw(kind, f"logit_{kind}"))

    def _add_scale(self, equation: Equation, data: Data, typical: Mapping[str, Any]) -> None:
        """The total and the background, through the level at typical parents, which data pin."""
        name = equation.name
        level = pt.exp(self._draw("level", "log_level")) * data["typical", name]
        signal = self._draw("signal", "logit_signal")
        fraction = equation.active_fraction(typical, self.value, equation.untreated, pt)
        self.quantities["background", name] = level * pt.sigmoid(-signal)
        self.quantities["total", name] = level * pt.sigmoid(signal) / fraction

    def _add_gains(self, equation: Equation, typical: Data, home_groups: tuple[int, ...]) -> None:
        """Each replicate's gain, through its level at its own typical parents."""
        data = {**typical, ("replicate",): np.arange(equation.replicates)}
        if home_groups:
            data["group",] = np.array(home_groups)
        levels = {parent.name: data["level", parent.name] for parent in equation.parents}
        level = equation.steady_state(levels, self.value, data, pt, gain=False)
        centre = pt.log(level / self.data[equation.name, "cells", "typical", equation.name])
        self._by_replicate("gain", [equation.name], equation.replicates, centre)

    def _observe(self, equation: Equation, data: Data) -> None:
        location, variance = equation.expectation(self.value, data, pt)
        parts = dict(equation.noise(self.value, data), location=location)
        if not isinstance(variance, float):
            parts["variance"] = variance

        def unpack(values: tuple[Any, ...]) -> tuple[Any, Any, dict[str, Any]]:
            noise = dict(zip(parts, values, strict=True))
            return noise["location"], noise.get("variance", 0.0), noise

        def logp(y: Any, *values: Any) -> Any:
            return equation.log_density(y, *unpack(values), pt)

        def random(*values: Any, rng: Any = None, size: Any = None) -> np.ndarray:
            location, variance, noise = unpack(values)
            return equation.draw(rng, np.broadcast_to(location, size), variance, noise)

        observed = data["observed",]
        pm.CustomDist("observed", *parts.values(), logp=logp, random=random, observed=observed)


def _capped_exp(log: Any) -> Any:
    """exp(log), levelling off at a million: far beyond that, rounding makes false peaks."""
    return 1 / (pt.exp(-log) + 1e-6)


def _safe(name: str) -> str:
    """PyMC and netCDF refuse slashes, and `::` marks a submodel."""
    return re.sub("[/:]", "_", name)


def _unused(name: str, taken: Any) -> str:
    while name in taken:
        name += "_"
    return name
