"""The rate law: dY/dt = on * (M - Y) - off * Y, at rest where Y = M * f(on / off).

It is plain arithmetic, so the same lines serve NumPy arrays, PyTensor graphs and exports.
`value(kind, *names)` supplies the parameters: ("rate_ratio", edge), ("hill", edge) where that is
free, ("basal", node), and ("response", node, name) for each name in a response formula.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from operator import add, mul
from typing import Any

from pathflow_bayes.describe import formula
from pathflow_bayes.describe.elements import Edge, Node

# A parameter or a column of data: its kind, then the nodes or edge that it belongs to.
type Key = tuple[str, ...]
type Values = Callable[..., Any]


@dataclass(frozen=True)
class RateLaw:
    """One node and the edges into it."""

    node: Node
    edges: tuple[Edge, ...]

    @property
    def sources(self) -> tuple[str, ...]:
        """The nodes that the law reads."""
        return tuple(dict.fromkeys(source for edge in self.edges for source in edge.sources))

    @property
    def has_basal(self) -> bool:
        """Whether there is an on-rate with no parent. With only deactivators there must be."""
        return self.node.basal or all(edge.sign < 0 for edge in self.edges)

    @property
    def response_names(self) -> tuple[str, ...]:
        """The parameters of the node's own response formula."""
        names = formula.variables(self.node.response) if self.node.response else ()
        return tuple(name for name in names if name != "u")

    def rates(self, levels: Mapping[str, Any], value: Values) -> tuple[Any, Any]:
        """The on-rate and the off-rate, in units of the node's own off-rate gamma."""
        on = [value("basal", self.node.name)] if self.has_basal else []
        off = [1.0]
        for edge in self.edges:
            term = value("rate_ratio", edge.name) * drive(edge, levels, value)
            (on if edge.sign > 0 else off).append(term)
        return reduce(add, on), reduce(add, off)

    def active_fraction(self, levels: Mapping[str, Any], value: Values, math: Any) -> Any:
        """f(u): the share of the node that is active at steady state."""
        on, off = self.rates(levels, value)
        if self.node.response is not None:
            named = {name: value("response", self.node.name, name) for name in self.response_names}
            return formula.evaluate(self.node.response, named | {"u": on / off}, math)
        if self.node.sites == 1:
            return on / (on + off)
        u = on / off
        all_forms = 1 + u
        for _ in range(self.node.sites - 1):
            all_forms = 1 + u * all_forms
        return u**self.node.sites / all_forms


def hill_exponent(edge: Edge, value: Values) -> Any:
    """The power to which an edge's sources are raised."""
    return value("hill", edge.name) if edge.hill == "free" else edge.hill or 1.0


def drive(edge: Edge, levels: Mapping[str, Any], value: Values) -> Any:
    """What an edge's ratio multiplies: the product of its sources, to its Hill exponent."""
    product = reduce(mul, (levels[source] for source in edge.sources))
    return product if edge.hill in (None, 1) else product ** hill_exponent(edge, value)
