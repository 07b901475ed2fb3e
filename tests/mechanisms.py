"""A child of two candidate parents under each mechanism, from the independent ODE simulator."""

import pathflow_bayes as pf
from tests.ode import growth_factor_rates, log_noise, steady_cells

OR = pf.Pathway.parse("A -> Y\nB -> Y")

# The on-rate and the off-rate, for parents that are scaled by their ratios.
RATES = {
    "no edge": lambda a, b: (1.0 + 0 * a, 1.0),
    "first order: A": lambda a, b: (a, 1.0),
    "AND: A & B": lambda a, b: (a * b, 1.0),
    "OR: A, B": lambda a, b: (a / 2 + b / 2, 1.0),
    "deactivation: A against B": lambda a, b: (2 * a, 1 + b),
    "Hill": lambda a, b: (a**2.5, 1.0),
}
LAWS = {
    "first order: A": "A -> Y",
    "AND: A & B": "A & B -> Y",
    "OR: A, B": "A -> Y\nB -> Y",
    "deactivation: A against B": "A -> Y\nB -| Y",
    "Hill": "A -> Y [hill=free]",
}


def cells_of(mechanism, rng, count=2000, amounts=False, nu=None, folds=1.0):
    """Intensities with a background and 15-30% noise, or amounts out of 100 with sd 3-6."""
    spread = rng.uniform(0.6, 0.9, 2)
    inputs = {name: 50 * rng.lognormal(0, sd, count) for name, sd in zip("AB", spread, strict=True)}
    first, second = 0.02 * rng.uniform(0.5, 2, 2)

    def rates(levels):
        on, off = RATES[mechanism](first * levels["A"], second * levels["B"])
        return on * folds, off

    if amounts:
        noise = rng.normal(0, rng.uniform(3, 6), count)
        scatter = {"Y": lambda level: (level + noise).clip(0, 100)}
        return steady_cells({"Y": rates}, inputs, {"Y": 100.0}, scatter)
    scatter = {"Y": log_noise(rng, count, rng.uniform(0.15, 0.3), nu)}
    return steady_cells({"Y": rates}, inputs, {"Y": 500.0}, scatter, {"Y": 10.0})


def noisy_cascade(rng, count):
    """X -> A -> B, where the stain of A has an error of 20% that B does not feel."""
    rates = {"A": lambda x: (0.008 * x["X"], 1.0), "B": lambda x: (0.007 * x["A"], 1.0)}
    inputs = {"X": 50 * rng.lognormal(0, 0.9, count)}
    scatter = {name: log_noise(rng, count, 0.15) for name in rates}
    totals, backgrounds = dict.fromkeys(rates, 500.0), dict.fromkeys(rates, 10.0)
    cells = steady_cells(rates, inputs, totals, scatter, backgrounds)
    cells["A"] *= rng.lognormal(0, 0.2, count)
    return pf.Pathway.parse("X -> A -> B"), cells


def growth_factor_cells(rng, count, **activities):
    """Receptors vary by 50% about their published levels; each protein has noise of sd 2 in 100."""
    rates = growth_factor_rates(**activities)
    inputs = {name: x * rng.lognormal(0, 0.5, count) for name, x in (("EGFR", 37), ("IGFR", 5))}
    noise = {name: rng.normal(0, 2, count) for name in rates}
    scatter = {name: lambda level, e=e: (level + e).clip(0, 100) for name, e in noise.items()}
    return steady_cells(rates, inputs, dict.fromkeys(rates, 100.0), scatter)
