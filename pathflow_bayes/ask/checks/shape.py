"""Posterior predictive checks given the parents: the curve, the spread about it, and the tails."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import special

from pathflow_bayes.ask.checks.evidence import MATTERS, Contrast, Residuals
from pathflow_bayes.ask.checks.findings import Finding
from pathflow_bayes.describe.likelihoods import Binomial, StudentT
from pathflow_bayes.infer.draws import Draws

# Narrow at the ends, where a wrong curve strays furthest.
_CUTS = (0.03, 0.1, 0.22, 0.4, 0.6, 0.78, 0.9, 0.97)
_THIRDS = (0.27, 0.73)
_MOST_PAIRED = 5
# For skew and kurtosis as L-moment ratios (Hosking 1990): the normal's value, n times the variance
# of the estimate, and the least departure that matters. Student-t with nu = 10 departs by 0.03.
_SKEW, _KURTOSIS = (0.0, 0.1866, 0.06), (0.1226, 0.0883, 0.03)
_FAR, _FAR_SHARE = 4.0, 0.002
_FAT_NU = 6


@dataclass(frozen=True)
class _Binning:
    """The bin of each cell, and where each bin is in words."""

    bins: np.ndarray
    places: list[str]


def _binnings(residuals: Residuals) -> Iterator[_Binning]:
    def cut(values: np.ndarray, shares: tuple[float, ...]) -> np.ndarray:
        return np.searchsorted(np.quantile(values, shares), values)

    words = ["very low"] * 2 + ["low"] * 2 + ["middling"] + ["high"] * 2 + ["very high"] * 2
    for name, level in residuals.parents.items():
        yield _Binning(cut(level, _CUTS), [f"where {name} is {word}" for word in words])
    if len(residuals.parents) != 1 and not residuals.reading.loop:
        yield _Binning(cut(residuals.fitted, _CUTS), [f"where the curve is {w}" for w in words])
    strongest = sorted(residuals.parents, key=lambda name: -abs(residuals.pulls[name]))
    for one, other in combinations(strongest[:_MOST_PAIRED], 2):
        first, second = (cut(residuals.parents[name], _THIRDS) for name in (one, other))
        thirds = words[2:7:2]
        places = [f"where {one} is {a} and {other} is {b}" for a in thirds for b in thirds]
        yield _Binning(3 * first + second, places)


def _strongest(
    quantity: np.ndarray, binnings: list[_Binning], chance: float, least: float
) -> tuple[Contrast, _Binning] | None:
    contrasts = [(Contrast.of(quantity, binning.bins), binning) for binning in binnings]
    clear = [c for c in contrasts if c[0].p_value < chance / len(binnings) and c[0].size > least]
    return max(clear, key=lambda found: found[0].size, default=None)


def curve_and_spread(residuals: Residuals, chance: float) -> Iterator[Finding]:
    """Whether the residuals keep their mean and their size along each parent and each pair."""
    name, binnings = residuals.name, list(_binnings(residuals))
    scores = np.clip(residuals.scores, -_FAR, _FAR)
    if curve := _strongest(scores, binnings, chance, MATTERS):
        contrast, binning = curve
        gap = contrast.means[contrast.worst]
        yield Finding(
            "fit",
            "warning",
            f"{name} lies {abs(gap):.1f} sd {'above' if gap > 0 else 'below'} the fit "
            f"{binning.places[contrast.worst]}.",
            f"Try other mechanisms with fit.compare({name!r}).",
            contrast.size,
        )
        # The misfit is not to be counted again as spread.
        scores = scores - contrast.means[binning.bins]
    else:
        yield Finding("fit")

    usual = np.sqrt(2 / np.pi)
    sizes = (np.abs(scores) - usual) / np.sqrt(1 - usual**2)
    if spread := _strongest(sizes, binnings, chance, 1.5 * MATTERS):
        contrast, binning = spread
        fold = 1 + contrast.means[contrast.worst] * np.sqrt(1 - usual**2) / usual
        yield Finding(
            "spread",
            "warning",
            f"The scatter is {fold:.2g} times the model's {binning.places[contrast.worst]}.",
            _other_noise(residuals),
            contrast.size / 1.5,
        )
    else:
        yield Finding("spread")


def _other_noise(residuals: Residuals) -> str:
    reading = residuals.reading
    if reading.likelihood == Binomial():
        return "Try likelihood='beta_binomial'."
    if not reading.total_given:
        return "Look for a mixture of cell types or conditions, or try the other likelihood."
    others = "'gamma'" if isinstance(reading.likelihood, StudentT) else "'student_t'"
    return f"Try likelihood={others}, or leave the total out if these are intensities."


def tails(residuals: Residuals, draws: Draws, chance: float) -> Finding:
    """Whether the residuals have the shape that the likelihood gives them."""
    ordered, likelihood = np.sort(residuals.scores), residuals.reading.likelihood
    count = len(ordered)
    position = (2 * np.arange(count) + 1) / count - 1
    width, *moments = (ordered @ special.eval_legendre(k, position) for k in (1, 2, 3))

    def departure(moment: float, normal: float, variance: float, least: float) -> float:
        gap = moment / (width + 1e-300) - normal
        bar = max(least, -special.ndtri(chance / 6) * np.sqrt(variance / count))
        return float(gap * (abs(gap) > bar))

    skew, kurtosis = departure(moments[0], *_SKEW), departure(moments[1], *_KURTOSIS)
    far = int(np.sum(np.abs(ordered) > _FAR))
    surprise = special.pdtrc(max(far - 1, 0), 2 * special.ndtr(-_FAR) * count)
    free_t = likelihood == StudentT()
    advice = "Gate out debris and doublets, or look for a mixture of cell types or conditions."
    if not free_t and not isinstance(likelihood, Binomial):
        advice = "Try likelihood='student_t', which estimates the tails."
    elif likelihood == Binomial():
        advice = _other_noise(residuals)

    if kurtosis > 0 or (far > max(_FAR_SHARE * count, 1) and surprise < chance / 3):
        beyond = np.mean(np.abs(ordered) > 3)
        text = "The tails are fatter than the likelihood's"
        text += f": {beyond:.1%} of cells are beyond 3 sd, not 0.3%." if beyond > 0.005 else "."
        return Finding("tails", "warning", text, advice, max(3 * kurtosis, MATTERS))
    if skew:
        text = f"The residuals are skewed {'upwards' if skew > 0 else 'downwards'}."
        return Finding("tails", "warning", text, _other_noise(residuals), 1.5 * abs(skew))
    if kurtosis < 0:
        text = "The residuals are flatter than the likelihood's, as bounded noise or two kinds of "
        return Finding("tails", "note", text + "cell make them.", "Look at the QQ plot.")
    if free_t and (nu := np.median(draws["nu", residuals.name])) < _FAT_NU:
        text = f"The tails are fat (nu = {nu:.1f}), which the Student-t allows for."
        return Finding("tails", "note", text, "Keep it, and prefer medians to means.")
    return Finding("tails")
