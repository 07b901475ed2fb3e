"""Priors as inert data: the name of a PyMC distribution and its arguments."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

from pathflow_bayes.errors import unknown

_Z95 = 1.959964

# Every prior is on the logarithm of a positive quantity, so these live on the real line.
_ARGUMENTS = {
    "Normal": ("mu", "sigma"),
    "StudentT": ("nu", "mu", "sigma"),
    "TruncatedNormal": ("mu", "sigma", "lower", "upper"),
    "SkewNormal": ("mu", "sigma", "alpha"),
    "Cauchy": ("alpha", "beta"),
    "Laplace": ("mu", "b"),
    "Logistic": ("mu", "s"),
    "Gumbel": ("mu", "beta"),
    "Uniform": ("lower", "upper"),
}
_POSITIVE = ("sigma", "nu", "beta", "b", "s")


@dataclass(frozen=True, init=False, repr=False)
class Prior:
    """A prior on the logarithm of a quantity, by its name and arguments in PyMC.

    Examples
    --------
    >>> Prior("Normal", mu=-1, sigma=1)
    Prior('Normal', mu=-1, sigma=1)
    """

    distribution: str
    arguments: tuple[tuple[str, float], ...]

    def __init__(self, distribution: str, **arguments: Any) -> None:
        if distribution not in _ARGUMENTS:
            raise unknown("distribution", distribution, _ARGUMENTS, "Prior (on a log scale)")
        where, valid = f"Prior({distribution!r})", _ARGUMENTS[distribution]
        for name, number in arguments.items():
            if name not in valid:
                raise unknown("argument", name, valid, where)
            if not isinstance(number, Real) or not math.isfinite(number):
                raise ValueError(f"{where}: {name}={number!r} must be a finite number.")
            if name in _POSITIVE and float(number) <= 0:
                raise ValueError(f"{where}: {name}={number!r} must be positive.")
        one_bound_is_enough = ("lower", "upper") if distribution == "TruncatedNormal" else ()
        if "mu" in valid:
            arguments.setdefault("mu", 0.0)
        if missing := [n for n in valid if n not in (*arguments, *one_bound_is_enough)]:
            raise ValueError(f"{where} needs {' and '.join(missing)}.")
        if arguments.get("lower", -math.inf) >= arguments.get("upper", math.inf):
            raise ValueError(f"{where}: lower must be below upper.")
        object.__setattr__(self, "distribution", distribution)
        ordered = tuple((name, float(arguments[name])) for name in valid if name in arguments)
        object.__setattr__(self, "arguments", ordered)

    @classmethod
    def between(cls, low: float, high: float) -> "Prior":
        """The Normal prior on the log that puts 95% of the quantity between two values."""
        if not 0 < low < high:
            raise ValueError(f"Prior.between needs 0 < low < high, not {low} and {high}.")
        width = math.log(high / low)
        return cls("Normal", mu=math.log(low) + width / 2, sigma=width / (2 * _Z95))

    def __str__(self) -> str:
        return f"{self.distribution}({', '.join(f'{k}={v:.4g}' for k, v in self.arguments)})"

    def __repr__(self) -> str:
        return f"Prior({self.distribution!r}, {str(self).partition('(')[2]}"
