"""Marginal likelihoods by brute force, and the small cases that they are checked on."""

from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import special, stats

from pathflow_bayes.ask.structure.mechanisms import Mechanism
from pathflow_bayes.ask.structure.panel import Panel
from pathflow_bayes.ask.structure.relevance import LEAST_EFFECT, with_relevant_parents
from pathflow_bayes.compile.programs import compile_block
from pathflow_bayes.describe.defaults import DEFAULTS, SIBLING_CORRELATION
from pathflow_bayes.describe.elements import Node

TOTAL, NU = 100.0, 6.0
# By case: the true ratio of X, and the mechanism that is weighed. Z does nothing.
CASES = {
    "saturating": (0.3, Mechanism("Y", (("X",),))),
    "not saturating": (0.004, Mechanism("Y", (("X",),))),
    "useless activator": (0.3, Mechanism("Y", (("X",), ("Z",)))),
    "useless deactivator": (0.3, Mechanism("Y", (("X",),), ("Z",))),
    "useless in an AND": (0.3, Mechanism("Y", (("X", "Z"),))),
    "useless alone": (0.3, Mechanism("Y", (("Z",),))),
}


def small_panel(ratio, count, rng, **options):
    x, z = rng.gamma(2, 2, (2, count))
    level = TOTAL * ratio * x / (1 + ratio * x)
    y = np.clip(level * np.exp(0.15 * rng.standard_normal(count)), 0, 0.99 * TOTAL)
    cells = pd.DataFrame({"X": x, "Z": z, "Y": y, "donor": np.arange(count) % 3})
    return Panel(cells, {name: Node(name) for name in "XZY"}, False, **options)


def _normal(name):
    return tuple(dict(DEFAULTS[name].prior.arguments).values())


def by_prior_draws(cells, mechanism, power=17):
    """Amounts with Student-t noise, written out here: quasi-random rate laws, a grid of noises.

    It shares the numbers in the priors with the package, and no code.
    """
    terms = [(gate, 1) for gate in mechanism.gates] + [((p,), -1) for p in mechanism.deactivators]
    normal = special.ndtri(stats.qmc.Sobol(2 * len(terms), rng=0).random_base2(power) + 1e-12)
    tied = np.array([[SIBLING_CORRELATION * (a + b == 2) for _, a in terms] for _, b in terms])
    np.fill_diagonal(tied, 1)
    mu, sd = _normal("saturation")
    saturations = np.exp(mu + sd * normal[:, : len(terms)] @ np.linalg.cholesky(tied).T)
    hills = np.exp(_normal("hill")[1] * normal[:, len(terms) :])

    def curve(relative):
        rates = {1: 0.0, -1: 1.0}
        for (sources, sign), s, h in zip(terms, saturations.T, hills.T, strict=True):
            drive = np.prod([relative[name] for name in sources], axis=0)
            rates[sign] = rates[sign] + s[:, None] * drive ** h[:, None]
        return TOTAL * rates[1] / (rates[1] + rates[-1])

    misfit = (
        cells["Y"].to_numpy()
        - curve({name: x.to_numpy() / x.median() for name, x in cells.items()})
    ) ** 2
    mu, sd = _normal("noise")
    grid, step = np.linspace(-4.5, 1.5, 41, retstep=True)
    sums = []
    for log_noise in grid:
        scale = np.exp(log_noise) * cells["Y"].median()
        sums.append(
            len(cells) * stats.t.logpdf(0, NU, scale=scale)
            - (NU + 1) / 2 * np.log1p(misfit / (NU * scale**2)).sum(axis=1)
            + stats.norm.logpdf(log_noise, mu, sd)
        )
    likelihood = special.logsumexp(sums, axis=0) + np.log(step)
    matter = np.ones(len(normal))
    for parent in mechanism.parents:
        ends = curve(dict.fromkeys(mechanism.parents, np.ones(2)) | {parent: np.array([1 / 3, 3])})
        effect = np.log(ends[:, 1] / ends[:, 0]) ** 4
        matter *= effect / (effect + LEAST_EFFECT**4)
    return special.logsumexp(likelihood, b=matter / matter.sum())


def scored_density(panel, mechanism):
    plan = panel.plan(mechanism)
    compiled = compile_block(plan.blocks[0], plan.data(plan.blocks[0]))
    return with_relevant_parents(compiled, plan.equations[mechanism.child])


def by_annealing(density, rng, particles=3000, steps=150):
    """Slow sequential Monte Carlo from a wide Gaussian, which is told of no peak."""
    sd = 2.5

    def heights(points, power):
        target, slopes = density.with_gradient(points)
        base = stats.norm.logpdf(0, scale=sd) * points.shape[1] - (points**2).sum(1) / (2 * sd**2)
        target = np.maximum(target, -1e12)
        return (
            base + power * (target - base),
            power * slopes - (1 - power) * points / sd**2,
            target - base,
        )

    points, total, stride = sd * rng.standard_normal((particles, density.dimension)), 0.0, 0.2
    powers = np.linspace(0, 1, steps + 1) ** 5
    for before, power in pairwise(powers):
        logs = (power - before) * heights(points, power)[2]
        total += special.logsumexp(logs) - np.log(particles)
        marks = (np.arange(particles) + rng.random()) / particles
        points = points[np.searchsorted(special.softmax(logs).cumsum()[:-1], marks)]
        root = np.linalg.cholesky(np.cov(points.T))
        size = stride * rng.uniform(0.2, 1.5, (particles, 1))
        start, slopes, _ = heights(points, power)
        first = rng.standard_normal(points.shape)
        moved, momentum = points, first
        for _ in range(6):
            momentum = momentum + size / 2 * slopes @ root
            moved = moved + size * momentum @ root.T
            end, slopes, _ = heights(moved, power)
            momentum = momentum + size / 2 * slopes @ root
        change = end - start - ((momentum**2).sum(1) - (first**2).sum(1)) / 2
        accepted = np.log(rng.random(particles)) < change
        points[accepted] = moved[accepted]
        stride *= np.exp(accepted.mean() - 0.7)
    return total
