"""The nodes and edges of a pathway."""

import math
from dataclasses import dataclass
from typing import Literal

from pathflow_bayes.describe import formula

MAX_SITES = 8


@dataclass(frozen=True)
class Edge:
    """One term of a rate law: the product of `sources` switches `target` on (+1) or off (-1).

    `belief` is the prior probability that the edge exists. `ratio` is a range that holds
    alpha / gamma with 95% prior probability. `hill` is the sources' exponent: a number, "free",
    or None to leave it to the model.
    """

    sources: tuple[str, ...]
    target: str
    sign: int = 1
    belief: float | None = None
    ratio: tuple[float, float] | None = None
    hill: float | Literal["free"] | None = None

    def __post_init__(self) -> None:
        if self.sign not in (1, -1):
            raise ValueError(f"the sign of an edge is 1 or -1, not {self.sign!r}")
        if not self.sources or len(set(self.sources)) < len(self.sources):
            raise ValueError(f"{self.name!r} needs distinct sources; for a square use [hill=2]")
        if self.belief is not None and not 0 <= self.belief <= 1:
            raise ValueError(f"belief={self.belief} on {self.name!r} must lie between 0 and 1")
        if self.ratio is not None and not 0 < self.ratio[0] < self.ratio[1] < math.inf:
            raise ValueError(
                f"ratio={self.ratio[0]}..{self.ratio[1]} on {self.name!r} must run from a "
                "positive number to a larger one"
            )
        if self.hill not in (None, "free") and not 0 < float(self.hill or 0) < math.inf:
            raise ValueError(f"hill={self.hill} on {self.name!r} must be positive, or free")

    @property
    def name(self) -> str:
        """The edge as it is written, and as results label it: `Ras & PKC -> Raf`."""
        return f"{' & '.join(self.sources)} {'->' if self.sign > 0 else '-|'} {self.target}"


@dataclass(frozen=True)
class Node:
    """A protein, or an input such as a dose.

    `column` names its data where that differs from `name`. `total` is its amount in all forms.
    `basal` adds an on-rate that needs no parent. `sites` is the number of sites to be modified
    in turn, and `response` replaces the curve f(u) by a formula. A `hidden` node is not measured.
    """

    name: str
    column: str | None = None
    total: float | None = None
    basal: bool = False
    sites: int = 1
    response: str | None = None
    hidden: bool = False

    def __post_init__(self) -> None:
        if not self.name.strip() or not self.name.isprintable():
            raise ValueError(f"a node's name must be printable text, not {self.name!r}")
        if self.total is not None and not 0 < self.total < math.inf:
            raise ValueError(f"total={self.total} of {self.name!r} must be a positive number")
        if self.sites not in range(1, MAX_SITES + 1):
            raise ValueError(f"sites={self.sites} of {self.name!r} must be 1 to {MAX_SITES}")
        if self.hidden and self.column is not None:
            raise ValueError(f"{self.name!r} is hidden, so it cannot have a column")
        if self.response is not None:
            if self.sites > 1:
                raise ValueError(f"give {self.name!r} either sites or a response, not both")
            if "u" not in formula.variables(self.response):
                raise ValueError(f"the response {self.response!r} of {self.name!r} must use u")
