"""A pathway and its fitted numbers as an SBML model that other tools can simulate."""

import math
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from pathflow_bayes.describe import formula
from pathflow_bayes.describe.kinetics import Key, RateLaw
from pathflow_bayes.describe.pathway import Pathway
from pathflow_bayes.io.files import PathLike
from pathflow_bayes.io.labels import GREEK
from pathflow_bayes.io.sbml_import import library

# Amounts are in the instrument's units, which SBML has no name for.
_UNITS = "dimensionless"
_RESERVED = {"time", "pi", "avogadro", "exponentiale", "true", "false", "inf", "infinity", "nan"}
_RESERVED |= {"notanumber", "exp", "ln", "sqrt", _UNITS}
_NOTES = (
    '<body xmlns="http://www.w3.org/1999/xhtml"><p>Written by pathflow_bayes from snapshots at '
    "steady state. Amounts are in the units of the measurements.</p><p>{}</p></body>"
)
_ARBITRARY = (
    "The time scale is arbitrary: snapshots identify only the ratios of on-rates to off-rates, "
    "so every off-rate gamma is set to 1. Steady states are meaningful; time courses are not."
)
_GIVEN = "The off-rates gamma were given, not fitted. Time is in the reciprocal of their unit."


def _operator(symbol: str, swapped: bool = False) -> Callable[["_Term", Any], "_Term"]:
    def apply(self: "_Term", other: Any) -> "_Term":
        left, right = (other, self) if swapped else (self, other)
        return _Term(f"({_text(left)} {symbol} {_text(right)})")

    return apply


@dataclass(frozen=True)
class _Term:
    """Stands in for a number in the rate law, and keeps the arithmetic as text."""

    text: str

    __add__, __radd__ = _operator("+"), _operator("+", swapped=True)
    __sub__, __rsub__ = _operator("-"), _operator("-", swapped=True)
    __mul__, __rmul__ = _operator("*"), _operator("*", swapped=True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", swapped=True)
    __pow__, __rpow__ = _operator("^"), _operator("^", swapped=True)

    def __neg__(self) -> "_Term":
        return _Term(f"(-{self.text})")


def _text(term: _Term | float) -> str:
    return term.text if isinstance(term, _Term) else f"({float(term)!r} {_UNITS})"


def _function(name: str) -> Callable[[_Term | float], _Term]:
    # SBML's `log` is to base 10.
    return lambda term: _Term(f"{'ln' if name == 'log' else name}({_text(term)})")


_MATH = SimpleNamespace(**{name: _function(name) for name in formula.FUNCTIONS})


def _given(numbers: Mapping[Any, float], key: Any, argument: str, least: float = 0) -> float:
    if key not in numbers:
        raise ValueError(f"{argument} has no value for {key!r}.")
    if not (math.isfinite(number := float(numbers[key])) and number >= least):
        raise ValueError(f"{argument} gives {number} for {key!r}, which no rate law can use.")
    return number


class _Builder:
    """Adds elements to a model, each under an identifier of its own."""

    def __init__(self, notes: str) -> None:
        self.libsbml = library()
        self.document = self.libsbml.SBMLDocument(3, 2)
        self.model = self.document.createModel("pathway")
        self.model.setNotes(_NOTES.format(notes))
        for quantity in ("Substance", "Extent", "Time", "Volume"):
            getattr(self.model, f"set{quantity}Units")(_UNITS)
        self.taken = {"pathway"}
        self.cell = self.add("Compartment", "cell", Size=1, SpatialDimensions=3, Constant=True)

    def add(self, kind: str, name: str, **attributes: Any) -> Any:
        plain = unicodedata.normalize("NFKD", name).translate(GREEK)
        stem = re.sub(r"\W+", "_", plain, flags=re.ASCII).strip("_")
        stem = stem if stem[:1].isalpha() and stem.lower() not in _RESERVED else f"x_{stem}"
        identifier, number = stem, 1
        while identifier in self.taken:
            identifier = f"{stem}_{(number := number + 1)}"
        self.taken.add(identifier)
        element = getattr(self.model, f"create{kind}")()
        # libSBML escapes every `&` but one that starts an entity, so all are escaped here.
        for key, value in {
            "Id": identifier,
            "Name": name.replace("&", "&amp;"),
            **attributes,
        }.items():
            getattr(element, f"set{key}")(value)
        return element

    def parameter(self, name: str, value: float) -> _Term:
        return _Term(self.add("Parameter", name, Value=value, Constant=True, Units=_UNITS).getId())

    def species(self, name: str, amount: float, is_input: bool = False) -> _Term:
        element = self.add(
            "Species",
            name,
            Compartment=self.cell.getId(),
            InitialConcentration=amount,
            HasOnlySubstanceUnits=False,
            BoundaryCondition=is_input,
            Constant=False,
        )
        return _Term(element.getId())

    def rule(self, name: str, term: _Term) -> _Term:
        identifier = self.add("Parameter", name, Constant=False, Units=_UNITS).getId()
        rule = self.model.createAssignmentRule()
        rule.setVariable(identifier)
        rule.setMath(self.libsbml.parseL3Formula(term.text))
        return _Term(identifier)

    def reaction(
        self, name: str, before: _Term, after: _Term, rate: _Term, parents: Sequence[_Term]
    ) -> None:
        reaction = self.add("Reaction", name, Reversible=False)
        for reference, form in (
            (reaction.createReactant(), before),
            (reaction.createProduct(), after),
        ):
            reference.setSpecies(form.text)
            reference.setStoichiometry(1)
            reference.setConstant(True)
        law = (_Term(self.cell.getId()) * rate * before).text
        used = set(re.findall(r"\w+", law))
        for parent in parents:
            if parent.text in used and parent not in (before, after):
                reaction.createModifier().setSpecies(parent.text)
        reaction.createKineticLaw().setMath(self.libsbml.parseL3Formula(law))


def _law(pathway: Pathway, name: str, parameters: Mapping[Key, float]) -> RateLaw:
    """A node's law, with any exponent or basal rate that the pathway left to the model."""
    node = pathway.node(name)
    edges = tuple(
        replace(edge, hill="free") if ("hill", edge.name) in parameters else edge
        for edge in pathway.incoming(name)
    )
    return RateLaw(replace(node, basal=node.basal or ("basal", name) in parameters), edges)


def write_sbml(
    pathway: Pathway,
    path: PathLike,
    *,
    ratios: Mapping[str, float],
    totals: Mapping[str, float],
    inputs: Mapping[str, float],
    parameters: Mapping[Key, float] | None = None,
    gamma: float | Mapping[str, float] | None = None,
    backgrounds: Mapping[str, float] | None = None,
    initial: Mapping[str, float] | None = None,
) -> None:
    """Write SBML Level 3: a species for each form of a protein, and reactions between them.

    Parameters
    ----------
    ratios
        alpha / gamma, by the edge's name.
    totals
        Each child's total amount, where the pathway does not give it.
    inputs
        The measured value at which each node without a rate law is held.
    parameters
        The law's other numbers, by ("hill", edge), ("basal", node) and ("response", node, name).
    gamma
        The off-rate, or each child's. Without it, the file says that its time scale is arbitrary.
    backgrounds
        What is added to a child's active amount to give the measured value that its own
        children respond to.
    initial
        Each child's active amount at time zero. Default: half its total. With feedback, this
        may decide which steady state is reached.
    """
    parameters, backgrounds, initial = parameters or {}, backgrounds or {}, initial or {}
    totals = {n: node.total for n, node in pathway.nodes.items() if node.total} | dict(totals)
    children = dict.fromkeys(pathway.children)
    off_rates = (
        gamma
        if isinstance(gamma, Mapping)
        else dict.fromkeys(children, 1 if gamma is None else gamma)
    )
    builder = _Builder(_ARBITRARY if gamma is None else _GIVEN)

    # Active forms come first, so that they get the nodes' own names as identifiers.
    active, inactive, levels = {}, {}, {}
    for name in pathway.nodes:
        if name in children:
            total = _given(totals, name, "totals")
            start = min(max(float(initial.get(name, total / 2)), 0), total)
            active[name], inactive[name] = builder.species(name, start), total - start
        elif any(name in edge.sources for edge in pathway.edges):
            active[name] = builder.species(name, _given(inputs, name, "inputs"), is_input=True)
    for name, level in active.items():
        levels[name] = level
        if name in children and name in backgrounds:
            floor = _given(backgrounds, name, "backgrounds", -math.inf)
            levels[name] = level + builder.parameter(f"background {name}", floor)
            builder.rule(f"{name} (measured)", levels[name])

    def value(kind: str, *names: str) -> _Term:
        if kind == "rate_ratio":
            number = _given(ratios, names[0], "ratios")
        else:
            number = _given(parameters, (kind, *names), "parameters", -math.inf)
        return builder.parameter(" ".join([kind, *names]), number)

    for name in children:
        law = _law(pathway, name, parameters)
        if law.node.response is None:
            on, off = law.rates(levels, value)
        else:
            # These give dY/dt = gamma * (M * f(u) - Y).
            on = law.active_fraction(levels, value, _MATH)
            off = 1 - on
        speed = builder.parameter(f"gamma {name}", _given(off_rates, name, "gamma", math.ulp(0)))
        sites = law.node.sites
        chain = [builder.species(f"{name} (inactive)", inactive[name])]
        chain += [builder.species(f"{name} ({n} of {sites} sites)", 0.0) for n in range(1, sites)]
        parents = [active[source] for source in law.sources]
        for step, (lower, higher) in enumerate(pairwise([*chain, active[name]]), start=1):
            site = f", site {step}" if sites > 1 else ""
            builder.reaction(f"{name} on{site}", lower, higher, speed * on, parents)
            builder.reaction(f"{name} off{site}", higher, lower, speed * off, parents)
    text = builder.libsbml.writeSBMLToString(builder.document)
    Path(path).expanduser().write_text(text, encoding="utf-8")
