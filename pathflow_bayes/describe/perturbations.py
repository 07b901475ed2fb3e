"""What an experiment does to one node."""

import math
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import ClassVar


@dataclass(frozen=True)
class Perturbation:
    """The base of the four kinds. Those with one `name` share an estimated strength."""

    node: str
    _: KW_ONLY
    name: str | None = None

    strength_name: ClassVar[str]
    _largest: ClassVar[float] = math.inf

    def __post_init__(self) -> None:
        strength = self.strength
        if strength is None:
            return
        if not (isinstance(strength, Real) and 0 <= strength <= self._largest) or math.isinf(
            strength
        ):
            allowed = "between 0 and 1" if self._largest == 1 else "finite and at least 0"
            raise ValueError(
                f"{type(self).__name__}({self.node!r}): {self.strength_name}={strength!r} "
                f"must be {allowed}, or None to estimate it."
            )

    @property
    def strength(self) -> float | None:
        """The efficacy, fold or value; None where it is not known."""
        return getattr(self, self.strength_name)


@dataclass(frozen=True)
class Inhibit(Perturbation):
    """Block a node's activity: its children see (1 - efficacy) of it, while its level stays."""

    efficacy: float | None = None
    strength_name = "efficacy"
    _largest = 1.0


@dataclass(frozen=True)
class Activate(Perturbation):
    """Raise a node's activity: its children see `fold` times its level."""

    fold: float | None = None
    strength_name = "fold"


@dataclass(frozen=True)
class Abundance(Perturbation):
    """Multiply a node's total by `fold`: below 1 a knock-down, above 1 an over-expression."""

    fold: float | None = None
    strength_name = "fold"


@dataclass(frozen=True)
class Clamp(Perturbation):
    """Cut a node from its parents and hold it at `value`. A fit uses what was measured."""

    value: float | None = None
    strength_name = "value"


KINDS = {kind.__name__: kind for kind in (Inhibit, Activate, Abundance, Clamp)}

type Perturbations = Perturbation | Iterable[Perturbation] | None


def as_tuple(given: Perturbations, where: str) -> tuple[Perturbation, ...]:
    """One perturbation, several or none, checked."""
    several = isinstance(given, Iterable) and not isinstance(given, str)
    found = () if given is None else tuple(given) if several else (given,)  # type: ignore[arg-type]
    for item in found:
        if type(item) not in KINDS.values():
            raise ValueError(f"{where}: {item!r} is not one of pf.{', pf.'.join(KINDS)}.")
    return found  # type: ignore[return-value]
