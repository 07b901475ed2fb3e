"""Scalar expressions with shared subexpressions, their gradients, and their values in NumPy."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

# What an expression's value changes with.
PARAMETER, SEGMENT, CELL = 1, 2, 4

# Truth is 1.0 and falsehood 0.0.
PRIMITIVES: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "abs": np.abs,
    "floor": np.floor,
    "less": lambda a, b: np.less(a, b) * 1.0,
    "where": lambda test, a, b: np.where(test != 0, a, b),
}

type Term = Expression | float


class Expression:
    """A node of a `Tape`. An "input" has a `key`; a "pick" is table[index], per segment."""

    __slots__ = ("arguments", "key", "operation", "tape", "varies")

    def __init__(
        self, tape: "Tape", operation: str, arguments: tuple[Term, ...], key: Any, varies: int
    ) -> None:
        self.tape, self.operation, self.arguments = tape, operation, arguments
        self.key, self.varies = key, varies

    def __add__(self, other: Term) -> Term:
        return apply("add", self, other)

    def __sub__(self, other: Term) -> Term:
        return apply("sub", self, other)

    def __rsub__(self, other: Term) -> Term:
        return apply("sub", other, self)

    def __mul__(self, other: Term) -> Term:
        return apply("mul", self, other)

    def __truediv__(self, other: Term) -> Term:
        return apply("div", self, other)

    def __rtruediv__(self, other: Term) -> Term:
        return apply("div", other, self)

    def __neg__(self) -> Term:
        return apply("sub", 0.0, self)

    __radd__, __rmul__ = __add__, __mul__


class Tape:
    """Makes each distinct expression once."""

    def __init__(self) -> None:
        self.known: dict[Any, Expression] = {}

    def make(
        self, operation: str, arguments: tuple[Term, ...], key: Any, varies: int
    ) -> Expression:
        identity = (operation, arguments, key)
        if identity not in self.known:
            self.known[identity] = Expression(self, operation, arguments, key, varies)
        return self.known[identity]

    def input(self, key: Any, varies: int) -> Expression:
        return self.make("input", (), key, varies)

    def pick(self, table: Sequence[Term], index: Expression) -> Expression:
        return self.make("pick", (), (index.key, tuple(table)), PARAMETER | SEGMENT)


def apply(operation: str, *arguments: Term) -> Term:
    """A primitive of some terms, folded where constants allow."""
    symbolic = [argument for argument in arguments if isinstance(argument, Expression)]
    arguments = tuple(a if isinstance(a, Expression) else float(a) for a in arguments)
    if not symbolic:
        with np.errstate(all="ignore"):
            return float(PRIMITIVES[operation](*arguments))
    match operation, arguments:
        case ("add", (0.0, x)) | ("add" | "sub", (x, 0.0)) | ("mul", (1.0, x)):
            return x
        case "mul" | "div", (x, 1.0):
            return x
        case ("mul", (0.0, _)) | ("mul", (_, 0.0)):
            return 0.0
        case "where", (float(test), yes, no):
            return yes if test else no
        case "log", (Expression(operation="exp", arguments=(x,)),):
            return x
        case "div", (x, divisor) if varies(x) & CELL and not varies(divisor) & CELL:
            # The reciprocal is taken once, outside the loop over cells.
            return x * apply("div", 1.0, divisor)
    changes = 0
    for argument in symbolic:
        changes |= argument.varies
    return symbolic[0].tape.make(operation, arguments, None, changes)


def varies(term: Term) -> int:
    """What a term's value changes with."""
    return term.varies if isinstance(term, Expression) else 0


def ordered(
    outputs: Iterable[Term], is_leaf: Callable[[Expression], object] = lambda _: False
) -> list[Expression]:
    """The expressions that `outputs` need, each after its arguments, stopping at leaves."""
    done: dict[Expression, None] = {}
    pending: list[tuple[Term, bool]] = [(term, False) for term in reversed(list(outputs))]
    while pending:
        term, arguments_done = pending.pop()
        if not isinstance(term, Expression) or term in done:
            continue
        if arguments_done or is_leaf(term):
            done[term] = None
        else:
            pending += [(term, True), *((argument, False) for argument in term.arguments[::-1])]
    return list(done)


def walk(
    outputs: Sequence[Term], leaves: Mapping[Expression, Any], operate: Callable[..., Any]
) -> list[Any]:
    """Compute `outputs` from values for `leaves`, by `operate(operation, *arguments)`."""
    steps = ordered(outputs, leaves.__contains__)
    last_use = {a: step for step in steps if step not in leaves for a in step.arguments}
    kept = set(outputs)
    values: dict[Term, Any] = {}
    for step in steps:
        if step in leaves or not step.arguments:
            values[step] = leaves.get(step, step)
            continue
        values[step] = operate(step.operation, *(values.get(a, a) for a in step.arguments))
        for argument in step.arguments:
            if last_use[argument] is step and argument not in kept:
                values.pop(argument, None)
    return [values.get(output, output) for output in outputs]


def evaluate(outputs: Sequence[Term], leaves: Mapping[Expression, Any]) -> list[Any]:
    """The values of `outputs` in NumPy."""
    with np.errstate(all="ignore"):
        return walk(outputs, leaves, lambda operation, *values: PRIMITIVES[operation](*values))


def gradient(seeds: Iterable[tuple[Term, Term]], leaves: Sequence[Expression]) -> list[Term]:
    """The derivative by each leaf of the sum of weight * output over the (output, weight) seeds."""
    adjoints: dict[Term, Term] = {}
    for output, weight in seeds:
        adjoints[output] = adjoints.get(output, 0.0) + weight
    stops = set(leaves)
    for step in reversed(ordered(list(adjoints), stops.__contains__)):
        if step in stops or step not in adjoints or not step.varies & PARAMETER:
            continue
        for argument, share in zip(step.arguments, _shares(step, adjoints[step]), strict=False):
            adjoints[argument] = adjoints.get(argument, 0.0) + share
    return [adjoints.get(leaf, 0.0) for leaf in leaves]


def _shares(step: Expression, adjoint: Term) -> tuple[Term, ...]:
    match step.operation, step.arguments:
        case "add", _:
            return adjoint, adjoint
        case "sub", _:
            return adjoint, -adjoint
        case "mul", (a, b):
            return adjoint * b, adjoint * a
        case "div", (_, b):
            return adjoint / b, -(adjoint / b * step)
        case "sqrt", _:
            return (0.5 * adjoint / step,)
        case "exp", _:
            return (adjoint * step,)
        case "log", (a,):
            return (adjoint / a,)
        case "abs", (a,):
            return (apply("where", apply("less", a, 0.0), -adjoint, adjoint),)
        case "where", (test, _, _):
            return 0.0, apply("where", test, adjoint, 0.0), apply("where", test, 0.0, adjoint)
    return ()


def polynomial(coefficients: Sequence[float], x: Term) -> Term:
    """Horner's rule, with the constant term first."""
    total: Term = 0.0
    for coefficient in reversed(coefficients):
        total = total * x + float(coefficient)
    return total


def gammaln(x: Term) -> Term:
    """log Gamma(x) for x > 0: Stirling's series at x + 8, stepped back down."""
    if not isinstance(x, Expression):
        return math.lgamma(x)
    z = x + 8.0
    inverse = 1.0 / z
    tail = polynomial((1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188), inverse * inverse)
    # x (x + 1) ... (x + 7), with its factors paired from the ends.
    pair = x * (x + 7.0)
    steps = pair * (pair + 6.0) * (pair + 10.0) * (pair + 12.0)
    stirling = (z - 0.5) * apply("log", z) - z + 0.5 * math.log(2 * math.pi) + tail * inverse
    return stirling - apply("log", steps)


def _erfcx_series() -> np.ndarray:
    from scipy.special import erfcx

    def smooth(t: np.ndarray) -> np.ndarray:
        x = 3 * (1 + t) / (1 - t)
        return np.asarray(erfcx(x) * (x + 3))

    series = np.polynomial.Chebyshev.interpolate(smooth, 20)
    return series.convert(kind=np.polynomial.Polynomial).coef


_ERFCX = _erfcx_series()


def erfcx(x: Term) -> Term:
    """exp(x^2) erfc(x), from a polynomial in (x - 3) / (x + 3) that is good to 1e-13."""
    mirrored = 2.0 * apply("exp", apply("where", apply("less", x, 0.0), x * x, 0.0))
    return apply("where", apply("less", x, 0.0), mirrored - _scaled_tail(x), _scaled_tail(x))


def erfc(x: Term) -> Term:
    """The complementary error function."""
    tail = _scaled_tail(x) * apply("exp", -(x * x))
    return apply("where", apply("less", x, 0.0), 2.0 - tail, tail)


def _scaled_tail(x: Term) -> Term:
    inverse = 1.0 / (apply("abs", x) + 3.0)
    return polynomial(list(_ERFCX), 1.0 - 6.0 * inverse) * inverse
