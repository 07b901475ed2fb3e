"""One set of a fit's numbers, handed to the SBML writer."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from pathflow_bayes.ask.edges import typical_levels
from pathflow_bayes.compile.plan import Plan
from pathflow_bayes.describe.kinetics import Key
from pathflow_bayes.describe.likelihoods import NUMPY
from pathflow_bayes.infer.draws import Draws
from pathflow_bayes.io.sbml_export import write_sbml


def export_sbml(
    plan: Plan,
    draws: Draws,
    path: str | Path,
    draw: int | None,
    gamma: float | Mapping[str, float] | None,
) -> None:
    """Write the model of an untreated cell in the average group and replicate."""
    if draw is not None and draw not in range(draws.count):
        raise ValueError(f"draw={draw!r} must be a whole number from 0 to {draws.count - 1}.")
    known = _medians(plan, draws) if draw is None else {k: x[draw] for k, x in draws.items()}

    def by_name(kind: str) -> dict[str, float]:
        return {key[1]: float(number) for key, number in known.items() if key[0] == kind}

    pathway, cells = plan.settings.pathway, plan.cells
    totals = {name: 1.0 for name, node in pathway.nodes.items() if node.hidden} | by_name("total")
    totals |= {name: float(np.nanmedian(total)) for name, total in cells.totals.items()}
    medians = {name: max(float(np.nanmedian(values)), 0.0) for name, values in cells.values.items()}
    backgrounds = by_name("background")
    write_sbml(
        pathway,
        path,
        ratios=by_name("rate_ratio"),
        totals={name: totals[name] for name in pathway.children},
        inputs={n: medians.get(n, 0.0) for n in pathway.nodes if n not in pathway.children},
        parameters={k: float(x) for k, x in known.items() if k[0] in ("hill", "basal", "response")},
        gamma=gamma,
        backgrounds=backgrounds,
        initial={
            name: float(np.clip(medians[name] - backgrounds.get(name, 0.0), 0, totals[name]))
            for name in plan.equations
        },
    )


def _medians(plan: Plan, draws: Draws) -> dict[Key, float]:
    """Each parameter's median, with totals set so that the curves keep their median height.

    Along a ridge the median total and the median ratio need not belong together.
    """
    known = {key: float(np.median(x)) for key, x in draws.items() if x.ndim == 1}
    for name, reading in plan.readings.items():
        if not reading.total_given:
            equation, levels = reading.equation, typical_levels(reading)
            level = equation.steady_state(levels, draws.across(), equation.untreated, NUMPY)
            fraction = equation.active_fraction(
                levels, lambda *key: known[key], equation.untreated, NUMPY
            )
            known["total", name] = (
                max(np.median(level) - known["background", name], 1e-12) / fraction
            )
    return known
