"""Arithmetic that users type, such as a response curve.

A formula is text, so it can be saved with a fit and exported; it is walked, never executed.
"""

import ast
import operator
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

MAX_FORMULA_LENGTH = 500
FUNCTIONS = ("exp", "log", "sqrt")

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
}


@cache
def _tree(formula: str) -> ast.expr:
    if len(formula) > MAX_FORMULA_LENGTH:
        raise ValueError(f"a formula may have at most {MAX_FORMULA_LENGTH} characters")
    try:
        return ast.parse(formula.strip().replace("^", "**"), mode="eval").body
    except SyntaxError as error:
        raise ValueError(f"cannot read the formula {formula!r}: {error.msg}") from None


def variables(formula: str) -> tuple[str, ...]:
    """The formula's free names, sorted. Raises ValueError for anything but arithmetic."""
    names: set[str] = set()

    def visit(part: ast.expr) -> None:
        match part:
            case ast.Name(name) if name not in FUNCTIONS:
                names.add(name)
            case ast.Constant(int() | float()):
                pass
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                visit(left)
                visit(right)
            case ast.UnaryOp(ast.USub(), operand):
                visit(operand)
            case ast.Call(ast.Name(name), [argument], []) if name in FUNCTIONS:
                visit(argument)
            case _:
                raise ValueError(
                    f"{ast.unparse(part)!r} is not allowed in the formula {formula!r}. "
                    f"Use numbers, names, + - * / ^ and {', '.join(FUNCTIONS)}"
                )

    visit(_tree(formula))
    return tuple(sorted(names))


def evaluate(formula: str, values: Mapping[str, Any], math: Any) -> Any:
    """Evaluate a checked formula; `math` supplies the functions (NumPy, PyTensor or the like)."""

    def walk(part: Any) -> Any:
        match part:
            case ast.Name(name):
                return values[name]
            case ast.BinOp(left, op, right):
                return _OPERATORS[type(op)](walk(left), walk(right))
            case ast.UnaryOp(op, operand):
                return _OPERATORS[type(op)](walk(operand))
            case ast.Call(ast.Name(name), [argument]):
                return getattr(math, name)(walk(argument))
            case _:
                return float(part.value)

    return walk(_tree(formula))
