"""The ways in which a set of parents can act on one child."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from math import prod

from pathflow_bayes.describe.elements import Edge

# A sign that the prior knowledge states is right this often.
SIGN_TRUST = 0.9

type Gates = tuple[tuple[str, ...], ...]


@dataclass(frozen=True)
class Mechanism:
    """A child's activating `gates`, each an AND of its parents, and its `deactivators`."""

    child: str
    gates: Gates = ()
    deactivators: tuple[str, ...] = ()

    @property
    def parents(self) -> tuple[str, ...]:
        """The activators, then the deactivators."""
        return (*(parent for gate in self.gates for parent in gate), *self.deactivators)

    @property
    def form(self) -> tuple[tuple[int, ...], int]:
        """What is left of the mechanism without its names."""
        return tuple(map(len, self.gates)), len(self.deactivators)

    def edges(self, cooperative: Collection[str] | None = None) -> tuple[Edge, ...]:
        """The terms of the rate law. Those named in `cooperative`, or all, have a free exponent."""
        terms = [(gate, 1) for gate in self.gates] + [((one,), -1) for one in self.deactivators]
        plain = (Edge(sources, self.child, sign) for sources, sign in terms)
        return tuple(
            Edge(edge.sources, edge.target, edge.sign, hill="free")
            if cooperative is None or edge.name in cooperative
            else edge
            for edge in plain
        )

    def __str__(self) -> str:
        return ", ".join(edge.name for edge in self.edges()) or "no parents"


def mechanisms(child: str, known_signs: Mapping[str, int]) -> dict[Mechanism, float]:
    """Every mechanism of some parents, with its prior probability. A sign of 0 is not known.

    Each choice of signs gives half its probability to plain OR, and half to the forms with an AND.
    """
    found = {}
    for signs in product((1, -1), repeat=len(known_signs)):
        signed = dict(zip(known_signs, signs, strict=True))
        chance = prod(
            0.5 + (SIGN_TRUST - 0.5) * sign * known_signs[parent] for parent, sign in signed.items()
        )
        activators = tuple(parent for parent in signed if signed[parent] > 0)
        deactivators = tuple(parent for parent in signed if signed[parent] < 0)
        forms = list(_partitions(activators))
        for gates in forms:
            plain = len(gates) == len(activators)
            share = 1.0 if len(forms) == 1 else 0.5 if plain else 0.5 / (len(forms) - 1)
            # Long gates first, so that like forms share their compiled code.
            ordered = tuple(sorted(gates, key=len, reverse=True))
            found[Mechanism(child, ordered, deactivators)] = chance * share
    return found


def _partitions(names: tuple[str, ...]) -> Iterator[Gates]:
    if not names:
        yield ()
        return
    for gates in _partitions(names[:-1]):
        yield (*gates, names[-1:])
        for place, gate in enumerate(gates):
            yield (*gates[:place], (*gate, names[-1]), *gates[place + 1 :])
