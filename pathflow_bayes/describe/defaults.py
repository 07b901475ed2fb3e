"""The default priors. Each is on a quantity with no units, so no instrument's scale matters."""

import math
from typing import NamedTuple

from pathflow_bayes.describe.priors import Prior


class Default(NamedTuple):
    """A prior, and what it is a prior on."""

    prior: Prior
    quantity: str


def _normal(mu: float, sigma: float, quantity: str) -> Default:
    return Default(Prior("Normal", mu=mu, sigma=sigma), quantity)


# The prior correlation between the log saturations of one node's activators. Without it, a node
# far from saturation would have even its useless parents pulled up into an effect.
SIBLING_CORRELATION = 0.5

DEFAULTS = {
    "saturation": _normal(-1, 3.5, "log(ratio * typical parent)"),
    "hill": _normal(0, 0.5, "log Hill exponent"),
    "basal": _normal(0, 3, "log basal ratio"),
    "response": _normal(0, 1.5, "log of a response formula's parameter"),
    "level": _normal(0, 1.5, "log(child at typical parents / typical child)"),
    "signal": _normal(0.5, 3, "logit of the share of that level that is not background"),
    "noise": _normal(-1.5, 1.5, "log(noise at the typical child / typical child)"),
    "cofactor": _normal(-2.5, 2, "log(level where additive noise takes over / typical child)"),
    "nu": _normal(2.3, 1.2, "log(degrees of freedom - 2)"),
    "asymmetry": _normal(0, 0.5, "log(width of the upper tail / width of the lower)"),
    "overdispersion": _normal(-4, 2, "logit of the correlation between molecules"),
    "dropout": _normal(-4, 2, "logit of the share of cells that read as the floor regardless"),
    "parent_noise": _normal(-2, 2, "logit(parent's noise / parent's spread)"),
    "parent_skew": _normal(0, 1, "error in the fitted skew of the parents, in standard errors"),
    # A long tail outwards would reward a curve that is flat there, since any level then fits.
    "pile_level": Default(
        Prior("Gumbel", mu=0.2, beta=0.3), "log fold inwards from a guess at a pile's true level"
    ),
    "pile_spread": _normal(-1.5, 1.2, "logit(log-scale sd of that level / 1.5)"),
    "efficacy": _normal(1, 1.5, "logit efficacy"),
    "activation": _normal(1, 1.5, "log fold of an activation"),
    "abundance": _normal(0, 1.5, "log fold of a change in abundance"),
    "group": _normal(0, 1.5, "log fold of a group's ratio"),
    # The variance is InverseGamma(1, 0.04): replicates never agree exactly, and may differ hugely.
    "replicate_variance": Default(
        Prior("Gumbel", mu=math.log(0.04), beta=1), "log variance between replicates"
    ),
}
