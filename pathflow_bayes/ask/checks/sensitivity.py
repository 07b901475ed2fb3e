"""What a node's estimates rest on: the sampler, the data, the prior and the parents' noise."""

from collections.abc import Iterator, Sequence

import numpy as np

from pathflow_bayes.ask.checks.evidence import Residuals
from pathflow_bayes.ask.checks.findings import Finding
from pathflow_bayes.ask.edges import Effect
from pathflow_bayes.infer.draws import Draws

# In posterior standard deviations, for a prior of twice the weight.
_NOTED_SHIFT, _CONFLICT = 0.5, 1.5
_NOTED_FOLD = 1.25
# Noise that a stain may well have, as an sd on the log scale.
_PLAUSIBLE_NOISE = 0.25


def convergence(problem: str | None) -> Finding:
    """The fit's own complaint about a node, if it has one."""
    if problem is None:
        return Finding("convergence")
    finding, _, advice = problem.rpartition(". ")
    return Finding("convergence", "warning", f"{finding}.", advice)


def identifiability(effects: Sequence[Effect]) -> Finding:
    """Which ratios the data leave open, and why."""
    open_ended = [effect for effect in effects if not effect.support.identified]
    texts, advice = [], []
    if names := [effect.name for effect in open_ended if effect.detected]:
        texts.append(f"Only the slope is identified for {', '.join(names)}.")
        advice.append("Report the slope; the ratio needs a known total or a wider range of parent.")
    if names := [effect.name for effect in open_ended if not effect.detected]:
        texts.append(f"There is no clear effect of {', '.join(names)}.")
        advice.append(f"See if fit.compare({effects[0].node!r}) drops or reverses it.")
    return Finding("identifiability", "note" if texts else "ok", " ".join(texts), " ".join(advice))


def _reported(effects: Sequence[Effect]) -> Iterator[tuple[str, np.ndarray]]:
    """The logs of the figures that a reader would quote: each ratio, or else its slope."""
    for effect in effects:
        if effect.support.identified:
            yield f"the ratio of {effect.name}", np.log(effect.ratio)
        elif effect.detected:
            yield f"the slope of {effect.name}", np.log(np.abs(effect.slope) + 1e-300)


def prior(effects: Sequence[Effect], log_prior: np.ndarray) -> Finding:
    """Power-scaling (Kallioinen et al. 2024): its derivative is a covariance with the prior."""
    shifts = {
        name: np.cov(logs, log_prior)[0, 1] / (logs.std() + 1e-300)
        for name, logs in _reported(effects)
    }
    name = max(shifts, key=lambda name: abs(shifts[name]), default="")
    if abs(shift := shifts.get(name, 0.0)) < _NOTED_SHIFT:
        return Finding("prior")
    text = (
        f"A prior of twice the weight would {'raise' if shift > 0 else 'lower'} {name} by "
        f"{abs(shift):.1f} sd."
    )
    if abs(shift) > _CONFLICT:
        advice = "Prior and data disagree: check the prior's units, or widen it."
        return Finding("prior", "warning", text, advice)
    return Finding("prior", "note", text, "Refit with a wider prior, and report both.")


def parent_noise(residuals: Residuals, effects: Sequence[Effect], draws: Draws) -> Finding:
    """How far the estimates move with the noise of the parent that matters most."""
    reading, found = residuals.reading, []
    for parent in reading.equation.parents:
        name = parent.name
        if name not in residuals.parents or reading.markers[name].designed:
            continue
        variance = np.log(residuals.parents[name]).var()
        if abs(residuals.pulls[name]) * np.sqrt(variance) < 0.2:
            continue
        if parent.noise == "estimated":
            noise = draws["parent_noise", name, reading.name]
            low, middle, high = np.quantile(noise, [0.025, 0.5, 0.975])
            for quantity, logs in _reported(effects):
                # The line through the draws, followed from no noise to the most that they allow.
                slope = np.cov(logs, noise**2)[0, 1] / (np.var(noise**2) + 1e-300)
                fold = np.exp(min(abs(slope) * (high**2 - low**2), 10))
                text = (
                    f"The noise in {name} is estimated at {middle:.2f} ({low:.2f} to {high:.2f}), "
                    f"and over that range {quantity} moves {fold:.2g}-fold."
                )
                found.append((fold, text, f"If you know it, give parent_noise={{{name!r}: sd}}."))
        else:
            given = reading.constants.get(("parent_noise", name), 0.0)
            fold = 1 / max(1 - _PLAUSIBLE_NOISE**2 / max(variance - given**2, 1e-9), 0.1)
            text = (
                f"The noise in {name} is taken as {given:g}; a further {_PLAUSIBLE_NOISE} would "
                f"mean a response {fold:.2g} times as steep."
            )
            found.append((fold, text, f"Try parent_noise={{{name!r}: 'estimate'}}."))
    fold, text, advice = max(found, default=(1.0, "", ""))
    return Finding("parent noise", *(("note", text, advice) if fold > _NOTED_FOLD else ()))
