"""A methods paragraph, made from the settings that a fit really had."""

from collections.abc import Iterable, Iterator

import pandas as pd
import xarray as xr

from pathflow_bayes import __version__
from pathflow_bayes.ask.identification import WIDEST
from pathflow_bayes.compile.plan import Plan
from pathflow_bayes.describe.equation import Equation
from pathflow_bayes.describe.likelihoods import Binomial, StudentT

_MOST_NAMED = 12


def _joined(names: Iterable[str]) -> str:
    *first, last = list(dict.fromkeys(names))
    if len(first) >= _MOST_NAMED:
        first, last = first[: _MOST_NAMED - 1], f"{len(first) - _MOST_NAMED + 2} others"
    return f"{', '.join(first)} and {last}" if first else last


def _by_node(phrases: dict[str, str], nobody_else: bool = True) -> str:
    """Phrases with the nodes that each is true of, unless one is true of all."""
    nodes: dict[str, list[str]] = {}
    for node, phrase in phrases.items():
        nodes.setdefault(phrase, []).append(node)
    if len(nodes) == 1 and nobody_else:
        return next(iter(nodes))
    return "; ".join(f"{phrase} ({_joined(names)})" for phrase, names in nodes.items())


def _noise(equation: Equation) -> str:
    likelihood = equation.likelihood
    if isinstance(likelihood, Binomial):
        return "beta-binomial" if likelihood.overdispersed else "binomial"
    if not isinstance(likelihood, StudentT):
        return type(likelihood).__name__
    scale = "the linear scale" if equation.total_given else "an arcsinh scale, free to be skewed"
    freedom = f"{likelihood.nu:g}" if likelihood.nu else "estimated"
    return f"Student-t on {scale}, with {freedom} degrees of freedom"


def _measurement(plan: Plan) -> Iterator[str]:
    equations, settings = plan.equations, plan.settings
    totals = {
        name: "estimated, with a background"
        if (total := settings.totals.get(name)) is None
        else f"read from the column {total}"
        if isinstance(total, str)
        else f"fixed at {total:g}"
        for name in equations
    }
    yield f"Totals were {_by_node(totals)}."
    yield f"The likelihood was {_by_node({name: _noise(e) for name, e in equations.items()})}."
    if censored := [name for name, equation in equations.items() if equation.limits]:
        yield f"Values at a floor or ceiling were treated as censored ({_joined(censored)})."
    parents = [parent for equation in equations.values() for parent in equation.parents]
    noisy = {
        p.name: "estimated" if p.noise == "estimated" else f"set to {settings.parent_noise[p.name]}"
        for p in parents
        if p.noise != "none"
    }
    if noisy:
        everyone = all(parent.name in noisy for parent in parents)
        yield (
            "Measurement error in parents was integrated out, with its standard deviation on the "
            f"log scale {_by_node(noisy, everyone)}."
        )
    else:
        yield "Parents were taken as measured, without error."
    if settings.size:
        yield f"Cell size was corrected for with {_joined(settings.size)}."


def _design(plan: Plan) -> Iterator[str]:
    settings, levels = plan.settings, plan.cells.levels
    if hidden := [name for name, node in settings.pathway.nodes.items() if node.hidden]:
        yield f"Unmeasured nodes were passed through at their steady state ({_joined(hidden)})."
    if plan.wiring.loops:
        yield f"The density includes the Jacobian of feedback among {_joined(plan.wiring.loops)}."
    if "replicate" in levels:
        yield (
            f"Ratios were partly pooled over {len(levels['replicate'])} replicates "
            f"({settings.replicate}), and the population's are reported."
        )
    else:
        yield "Cells were treated as one sample, so intervals hold within that sample."
    if "group" in levels:
        yield f"Ratios varied between {len(levels['group'])} groups ({settings.group})."
    if treatments := [
        f"{t.label} ({item.strength_name} "
        + ("estimated)" if item.strength is None else f"{item.strength:g})")
        for t in plan.cells.treatments
        for item in [t.perturbation]
    ]:
        yield f"The perturbations were {_joined(treatments)}."


def methods(plan: Plan, idata: xr.DataTree, sampling: pd.DataFrame, prob: float) -> str:
    """The paragraph. It refers to the list of priors that stands beside it."""
    pathway, sizes = plan.settings.pathway, idata["posterior"].sizes
    edges, own = len(pathway.edges), len(plan.settings.priors)
    priors = f"{own} given by the analyst, and otherwise " if own else ""
    sentences = [
        f"A pathway of {len(pathway.nodes)} nodes and {edges} edge{'s' * (edges != 1)} was fitted "
        f"to {plan.cells.count:,} cells with pathflow_bayes {__version__}.",
        "Each protein was taken to be at the steady state of mass-action activation and "
        "deactivation, which identifies the ratios α/γ of on-rates to off-rates.",
        *_measurement(plan),
        *_design(plan),
        f"Priors were {priors}the package's weak, unit-free defaults.",
        f"The posterior was sampled by {_joined(sampling.method)}, in {sizes['chain']} "
        f"chain{'s' * (sizes['chain'] != 1)} of {sizes['draw']:,} draws (largest R-hat "
        f"{sampling.r_hat.max():.3f}, smallest bulk effective sample size "
        f"{sampling.ess_bulk.min():,.0f}, "
        f"{sampling.drop_duplicates('block').divergences.sum()} divergences).",
        f"Estimates are posterior medians with {100 * prob:g}% equal-tailed intervals.",
        "A ratio is called identified where the data, rather than the prior, set both ends of its "
        f"95% interval, and these lie within {WIDEST:g}-fold.",
    ]
    return " ".join(sentences)
