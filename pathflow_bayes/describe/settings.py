"""Everything that a user says about a model apart from the cells, checked and serialisable."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from numbers import Real
from typing import Any

from pathflow_bayes.describe import likelihoods, perturbations
from pathflow_bayes.describe.kinetics import Key, RateLaw
from pathflow_bayes.describe.likelihoods import Binomial, Likelihood, as_likelihood
from pathflow_bayes.describe.pathway import Pathway
from pathflow_bayes.describe.perturbations import Clamp, Perturbation, as_tuple
from pathflow_bayes.describe.priors import Prior
from pathflow_bayes.errors import listing, unknown


@dataclass(frozen=True)
class Settings:
    """The arguments of `Model`, spelt out by node. `priors` are keyed like parameters."""

    pathway: Pathway
    likelihoods: Mapping[str, Likelihood]
    totals: Mapping[str, float | str]
    priors: Mapping[Key, Prior]
    parent_noise: Mapping[str, float | str]
    perturbations: Mapping[str, tuple[Perturbation, ...]]
    condition: str | None = None
    replicate: str | None = None
    group: str | None = None
    size: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        pathway: Pathway,
        likelihood: Any = "student_t",
        totals: Mapping[str, Any] | None = None,
        priors: Mapping[str, Any] | None = None,
        parent_noise: Any = None,
        perturbations: Mapping[Any, Any] | None = None,
        size: str | Iterable[str] | None = None,
        **columns: str | None,
    ) -> "Settings":
        """Check what a user gave against the pathway."""
        if not isinstance(pathway, Pathway):
            raise ValueError(
                f"Expected a Pathway, not {type(pathway).__name__}. Make one with "
                "pf.Pathway.parse(text) or pf.read_pathway(path)."
            )
        given_totals = _totals(pathway, _mapping(totals, "totals"))
        chosen = _likelihoods(pathway, likelihood, given_totals)
        sizes = () if size is None else (size,) if isinstance(size, str) else tuple(size)
        if sizes and (amounts := [name for name in chosen if name in given_totals]):
            raise ValueError(
                f"size= corrects intensities, but {listing(amounts)} have totals. Give each "
                "cell's total as a column instead."
            )
        return cls(
            pathway,
            chosen,
            given_totals,
            _priors(pathway, _mapping(priors, "priors")),
            _parent_noise(pathway, parent_noise),
            _perturbations(pathway, _mapping(perturbations, "perturbations")),
            size=sizes,
            **columns,
        )

    def to_record(self) -> dict[str, Any]:
        """The settings as plain JSON values."""

        def tagged(item: Any) -> dict[str, Any]:
            return {"kind": type(item).__name__, **asdict(item)}

        return {
            **{name: getattr(self, name) for name in ("condition", "replicate", "group", "size")},
            "pathway": self.pathway.to_text(),
            "likelihoods": {name: tagged(item) for name, item in self.likelihoods.items()},
            "totals": dict(self.totals),
            "priors": [[key, p.distribution, dict(p.arguments)] for key, p in self.priors.items()],
            "parent_noise": dict(self.parent_noise),
            "perturbations": {c: list(map(tagged, ps)) for c, ps in self.perturbations.items()},
        }

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Settings":
        """The inverse of `to_record`."""

        def built(item: Mapping[str, Any]) -> Any:
            kind = (likelihoods.KINDS | perturbations.KINDS)[item["kind"]]
            return kind(**{name: value for name, value in item.items() if name != "kind"})

        return cls(
            Pathway.parse(record["pathway"]),
            {name: built(item) for name, item in record["likelihoods"].items()},
            record["totals"],
            {tuple(key): Prior(name, **arguments) for key, name, arguments in record["priors"]},
            record["parent_noise"],
            {c: tuple(map(built, items)) for c, items in record["perturbations"].items()},
            record["condition"],
            record["replicate"],
            record["group"],
            tuple(record["size"]),
        )


def _mapping(given: Any, where: str) -> Mapping[Any, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise ValueError(f"{where} must be a dictionary, not {given!r}.")
    return given or {}


def _is_number(given: object) -> bool:
    return isinstance(given, Real) and not isinstance(given, bool) and math.isfinite(given)


def _totals(pathway: Pathway, given: Mapping[str, Any]) -> dict[str, float | str]:
    totals: dict[str, Any] = {n: node.total for n, node in pathway.nodes.items() if node.total}
    for name, total in given.items():
        hidden = pathway.node(name, "totals").hidden
        if not ((_is_number(total) and total > 0) or (isinstance(total, str) and not hidden)):
            allowed = "a positive number" + ("" if hidden else " or the name of a column")
            raise ValueError(f"totals: {total!r} for {name!r} must be {allowed}.")
        totals[name] = total if isinstance(total, str) else float(total)
    return totals


def _likelihoods(pathway: Pathway, given: Any, totals: Mapping[str, Any]) -> dict[str, Likelihood]:
    measured = [name for name in pathway.children if not pathway.nodes[name].hidden]
    if not measured:
        raise ValueError(
            "The pathway has no edge into a measured node, so there is nothing to fit."
        )
    by_node = given if isinstance(given, Mapping) else dict.fromkeys(measured, given)
    for name in by_node:
        if name not in measured:
            raise unknown("measured child", name, measured, "likelihood")
    chosen = {name: as_likelihood(by_node.get(name, "student_t")) for name in measured}
    for name, likelihood in chosen.items():
        if isinstance(likelihood, Binomial) and name not in totals:
            raise ValueError(
                f"The binomial likelihood of {name!r} counts molecules, so it needs a total: "
                f"totals={{{name!r}: ...}}. For intensities use 'student_t' or 'gamma'."
            )
    return chosen


def law_parameters(pathway: Pathway) -> dict[str, Key]:
    """The rate laws' parameters other than ratios, by the names that users call them."""
    found: dict[str, Key] = {}
    for name in pathway.children:
        law = RateLaw(pathway.nodes[name], pathway.incoming(name))
        found |= {f"{name}.{p}": ("response", name, p) for p in law.response_names}
        found |= {f"{e.name}.hill": ("hill", e.name) for e in law.edges if e.hill == "free"}
        found |= {f"{name}.basal": ("basal", name)} if law.has_basal else {}
    return found


def _priors(pathway: Pathway, given: Mapping[str, Any]) -> dict[Key, Prior]:
    measured = (name for name in pathway.children if not pathway.nodes[name].hidden)
    others = {f"{name}.noise": ("noise", name) for name in measured} | law_parameters(pathway)
    priors: dict[Key, Prior] = {
        ("rate_ratio", edge.name): Prior.between(*edge.ratio)
        for edge in pathway.edges
        if edge.ratio
    }
    for name, prior in given.items():
        parts = {others[name]: prior} if name in others else {}
        if not parts:
            try:
                edge = pathway.edge(name)
            except ValueError:
                choices = [*(edge.name for edge in pathway.edges), *others]
                raise unknown("edge or parameter", name, choices, "priors") from None
            parts = {("rate_ratio", edge.name): prior}
            if isinstance(prior, Mapping) and set(prior) == {"alpha", "gamma"}:
                priors.pop(("rate_ratio", edge.name), None)
                if priors.get(("gamma", edge.target), prior["gamma"]) != prior["gamma"]:
                    raise ValueError(
                        f"priors: the edges into {edge.target!r} share one off-rate, so they need "
                        "the same prior on gamma."
                    )
                parts = {
                    ("alpha", edge.name): prior["alpha"],
                    ("gamma", edge.target): prior["gamma"],
                }
        if not all(isinstance(part, Prior) for part in parts.values()):
            raise ValueError(
                f"priors: {prior!r} for {name!r} must be a pf.Prior or, for an edge, "
                "{'alpha': Prior, 'gamma': Prior}."
            )
        priors |= parts
    return priors


def _parent_noise(pathway: Pathway, given: Any) -> dict[str, float | str]:
    sources = {source for edge in pathway.edges for source in edge.sources}
    parents = [name for name, node in pathway.nodes.items() if name in sources and not node.hidden]
    if given is None:
        return {}
    noise: dict[str, float | str] = {}
    for name, sd in (
        given if isinstance(given, Mapping) else dict.fromkeys(parents, given)
    ).items():
        if name not in parents:
            raise unknown("measured parent", name, parents, "parent_noise")
        if sd != "estimate" and not (_is_number(sd) and sd >= 0):
            raise ValueError(
                f"parent_noise: {sd!r} for {name!r} must be an sd on the log scale (0 for none), "
                "or 'estimate'."
            )
        noise[name] = sd if sd == "estimate" else float(sd)
    return noise


def _perturbations(
    pathway: Pathway, given: Mapping[Any, Any]
) -> dict[str, tuple[Perturbation, ...]]:
    found: dict[str, tuple[Perturbation, ...]] = {}
    named: dict[str, Perturbation] = {}
    for condition, items in given.items():
        where = f"perturbations[{condition!r}]"
        found[str(condition)] = as_tuple(items, where)
        for item in found[str(condition)]:
            hidden = pathway.node(item.node, where).hidden
            if hidden and isinstance(item, Clamp) and item.value is None:
                raise ValueError(f"{where}: {item.node!r} is hidden, so its Clamp needs a value.")
            if item.name is not None and named.setdefault(item.name, item) != item:
                raise ValueError(f"{where}: two different perturbations are named {item.name!r}.")
    return found
