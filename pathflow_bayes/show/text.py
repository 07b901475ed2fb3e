"""Models and fits in words."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from pathflow_bayes.compile.plan import Plan
from pathflow_bayes.describe.defaults import DEFAULTS
from pathflow_bayes.describe.equation import Equation
from pathflow_bayes.describe.kinetics import RateLaw
from pathflow_bayes.describe.perturbations import Abundance, Activate, Inhibit

_STRENGTH_PRIORS = {Inhibit: "efficacy", Activate: "activation", Abundance: "abundance"}


def law_text(law: RateLaw, total: str = "M") -> str:
    """A rate law as it would be written on paper."""
    on, off = ["β0"] * law.has_basal, ["1"]
    for number, edge in enumerate(law.edges, start=1):
        drive = "·".join(edge.sources)
        if edge.hill not in (None, 1):
            base = drive if len(edge.sources) == 1 else f"({drive})"
            drive = f"{base}^{f'h{number}' if edge.hill == 'free' else f'{edge.hill:g}'}"
        (on if edge.sign > 0 else off).append(f"β{number}·{drive}")
    u = " + ".join(on)
    if len(off) > 1:
        u = f"{u if len(on) == 1 else f'({u})'} / ({' + '.join(off)})"
    powers = ["1", "u", *(f"u^{power}" for power in range(2, law.node.sites + 1))]
    curve = (
        f"({law.node.response})" if law.node.response else f"{powers[-1]} / ({' + '.join(powers)})"
    )
    return f"{law.node.name} = {total}·{curve},  u = {u}"


def equation_lines(plan: Plan, equation: Equation) -> list[str]:
    """A node's laws, and then how it is measured."""
    given = plan.settings.totals.get(equation.name)
    total = (
        "background + M"
        if given is None
        else f"[{given}]"
        if isinstance(given, str)
        else f"{given:g}"
    )
    lines = [law_text(law, f"{law.node.total or 1:g}") + "  (hidden)" for law in equation.laws[:-1]]
    facts = [f"{equation.likelihood} {'amounts' if equation.total_given else 'intensities'}"]
    facts += [f"censored at the {end}" for end in equation.limits]
    for kind in ("declared", "estimated"):
        if names := [parent.name for parent in equation.parents if parent.noise == kind]:
            facts.append(f"noise {kind} in {', '.join(names)}")
    facts += [treatment.label for treatment in equation.treatments]
    facts += [f"in a loop of {', '.join(equation.loop)}"] * bool(equation.loop)
    facts[0] = (
        facts[0].replace("(nu=None)", "").replace("(overdispersed=False)", "").replace("()", "")
    )
    return [*lines, law_text(equation.laws[-1], total), "; ".join(facts)]


def prior_lines(plan: Plan) -> list[str]:
    """The priors that the model uses: the user's, then the defaults."""
    given = plan.settings.priors
    lines = [
        f"log {' '.join([kind.replace('_', ' '), 'of', *names])} ~ {prior}"
        for (kind, *names), prior in given.items()
    ]
    used: set[str] = set()
    for equation in plan.equations.values():
        name, laws = equation.name, equation.laws
        wanted = {("noise", name)} & {
            (p, name) for p in equation.likelihood.parameters(equation.total_given)
        }
        wanted |= {("basal", law.node.name) for law in laws if law.has_basal}
        wanted |= {("hill", e.name) for law in laws for e in law.edges if e.hill == "free"}
        used |= {key[0] for key in wanted - set(given)}
        used |= set(equation.likelihood.parameters(equation.total_given)) - {"noise"}
        used |= {
            _STRENGTH_PRIORS[type(t.perturbation)]
            for t in equation.treatments
            if t.perturbation.strength is None
        }
        edges = [edge.name for law in laws for edge in law.edges]
        needs = {
            "saturation": any(not {("rate_ratio", e), ("alpha", e)} & set(given) for e in edges),
            "response": any(
                ("response", law.node.name, p) not in given
                for law in laws
                for p in law.response_names
            ),
            "level": not equation.total_given,
            "signal": not equation.total_given,
            "dropout": equation.drops_out,
            "parent_noise": any(parent.noise == "estimated" for parent in equation.parents),
            "parent_skew": any(parent.noise != "none" for parent in equation.parents),
            "pile_level": any(parent.piles for parent in equation.parents),
            "pile_spread": any(parent.piles for parent in equation.parents),
            "group": equation.groups,
            "replicate_variance": equation.replicates,
        }
        used |= {kind for kind, needed in needs.items() if needed}
    return lines + [f"{d.quantity} ~ {d.prior}" for kind, d in DEFAULTS.items() if kind in used]


def design_text(plan: Plan) -> str:
    """The cells, replicates, groups and conditions in a phrase."""
    settings, levels = plan.settings, plan.cells.levels
    parts = [f"{plan.cells.count:,} cells"]
    parts += [f"{len(found)} {role}s ({getattr(settings, role)})" for role, found in levels.items()]
    return ", ".join(parts + [f"size from {', '.join(settings.size)}"] * bool(settings.size))


def describe_model(plan: Plan) -> str:
    """The equations and the priors."""
    lines = [f"Model of {design_text(plan)}", "", "Steady states (β = α/γ)"]
    for equation in plan.equations.values():
        *laws, measurement = equation_lines(plan, equation)
        lines += [*(f"  {law}" for law in laws), f"      {measurement}"]
    return "\n".join([*lines, "", "Priors", *(f"  {line}" for line in prior_lines(plan))])


def ratio_text(row: pd.Series) -> str:
    """A summary row's ratio with its interval, or the bound that the data support."""
    if row.identified:
        return f"{row['median']:.3g} ({row.lower:.3g} to {row.upper:.3g})"
    bounds = [f"> {row.lower:.2g}"] * bool(row.lower) + [f"< {row.upper:.2g}"] * bool(
        np.isfinite(row.upper)
    )
    return ", ".join(bounds) or "not identified"


def slope_text(row: pd.Series) -> str:
    """A summary row's slope with its interval."""
    return f"{row.slope:.3g} ({row.slope_lower:.3g} to {row.slope_upper:.3g})"


def describe_fit(plan: Plan, table: pd.DataFrame, problems: Mapping[str, str]) -> str:
    """The short form of the summary."""
    rows = [("edge", "rate ratio α/γ", "slope at typical parents", "")]
    for name, row in table.iterrows():
        rows.append((str(name), ratio_text(row), slope_text(row), row.note.partition(":")[0]))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    scope = f" 95% intervals, {table.scope.iloc[0]}." if len(table) else ""
    verdicts = list(problems.values()) or ["Every node converged."]
    return "\n".join([f"Fit to {design_text(plan)}.{scope}", "", *lines, "", *verdicts])
