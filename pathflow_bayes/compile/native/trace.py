"""Flatten a PyTensor graph into scalar expressions.

A tensor becomes an object array of terms. A column of cells is a single term that varies by cell.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from operator import add, mul, sub, truediv
from typing import Any

import numpy as np
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import Alloc, MakeVector
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.shape import Shape, Shape_i
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor

from pathflow_bayes.compile.native import expression
from pathflow_bayes.compile.native.expression import Expression, Term, apply

_exp, _log, _abs = partial(apply, "exp"), partial(apply, "log"), partial(apply, "abs")
_less, _where = partial(apply, "less"), partial(apply, "where")


def _maximum(a: Term, b: Term) -> Term:
    return b if a == -math.inf else a if b == -math.inf else _where(_less(a, b), b, a)


def _minimum(a: Term, b: Term) -> Term:
    return b if a == math.inf else a if b == math.inf else _where(_less(b, a), b, a)


def _power(base: Term, exponent: Term) -> Term:
    if isinstance(exponent, float) and exponent.is_integer() and abs(exponent) <= 8:
        product = reduce(mul, [base] * int(abs(exponent)), 1.0)
        return product if exponent >= 0 else apply("div", 1.0, product)
    return _exp(exponent * _log(base))


def _softplus(x: Term) -> Term:
    return _where(_less(x, 0.0), 0.0, x) + _log(1.0 + _exp(-_abs(x)))


def _either(a: Term, b: Term) -> Term:
    return a + b - a * b


_SCALAR: dict[str, Callable[..., Term]] = {
    "Add": lambda *terms: reduce(add, terms),
    "Mul": lambda *terms: reduce(mul, terms),
    "Sub": sub,
    "TrueDiv": partial(apply, "div"),
    "Reciprocal": partial(truediv, 1.0),
    "Neg": lambda x: -x,
    "Sqr": lambda x: x * x,
    "Sqrt": partial(apply, "sqrt"),
    "Pow": _power,
    "Exp": _exp,
    "Expm1": lambda x: _exp(x) - 1.0,
    "Log": _log,
    "Log1p": lambda x: _log(1.0 + x),
    "Log1mexp": lambda x: _log(1.0 - _exp(x)),
    "Softplus": _softplus,
    "Sigmoid": lambda x: _exp(-_softplus(-x)),
    "Abs": _abs,
    "Sign": lambda x: _less(0.0, x) - _less(x, 0.0),
    "Floor": partial(apply, "floor"),
    "Ceil": lambda x: -apply("floor", -x),
    "GammaLn": expression.gammaln,
    "Erf": lambda x: 1.0 - expression.erfc(x),
    "Erfc": expression.erfc,
    "Erfcx": expression.erfcx,
    "Maximum": _maximum,
    "Minimum": _minimum,
    "Clip": lambda x, low, high: _minimum(_maximum(x, low), high),
    "Switch": _where,
    "LT": _less,
    "GT": lambda a, b: _less(b, a),
    "LE": lambda a, b: 1.0 - _less(b, a),
    "GE": lambda a, b: 1.0 - _less(a, b),
    "EQ": lambda a, b: 1.0 - _less(a, b) - _less(b, a),
    "NEQ": lambda a, b: _less(a, b) + _less(b, a),
    "IsInf": lambda x: _less(1e308, _abs(x)),
    "AND": mul,
    "OR": _either,
    "Invert": lambda x: 1.0 - x,
    "Second": lambda _, x: x,
    "Cast": lambda x: x,
    "Identity": lambda x: x,
}
# These hand on their first input. Parameters are checked when a prior is made, not per draw.
_TRANSPARENT = ("SpecifyShape", "ViewOp", "TensorFromScalar", "ScalarFromTensor", "DeepCopyOp")


def boxed(terms: Any) -> np.ndarray:
    """Terms or numbers as an object array."""
    return np.array(terms, dtype=object)


def trace(outputs: Sequence[Variable], inputs: Mapping[Variable, np.ndarray]) -> list[np.ndarray]:
    """The terms of `outputs`, given those of the graph's `inputs`."""
    known = dict(inputs)
    pending = list(outputs)
    while pending:
        variable = pending[-1]
        if variable in known:
            pending.pop()
        elif isinstance(variable, Constant):
            known[variable] = np.asarray(variable.data, float).astype(object)
        elif (node := variable.owner) is None:
            raise NotImplementedError(f"{variable} is not an input of the block")
        else:
            passed_on = isinstance(node.op, CheckAndRaise) or type(node.op).__name__ in _TRANSPARENT
            needed = node.inputs[:1] if passed_on else node.inputs
            if missing := [argument for argument in needed if argument not in known]:
                pending += missing
                continue
            arguments = [known[argument] for argument in needed]
            results = arguments if passed_on else _perform(node, arguments)
            known.update(zip(node.outputs, map(boxed, results), strict=True))
    return [known[output] for output in outputs]


def _perform(node: Apply, arguments: list[np.ndarray]) -> list[Any]:
    op: Any = node.op
    first = arguments[0] if arguments else boxed(())
    if isinstance(op, OpFromGraph):
        return trace(op.inner_outputs, dict(zip(op.inner_inputs, arguments, strict=True)))
    if isinstance(op, Elemwise) and (name := type(op.scalar_op).__name__) in _SCALAR:
        return [np.frompyfunc(_SCALAR[name], len(arguments), 1)(*arguments)]
    if isinstance(op, CAReduce) and (name := type(op.scalar_op).__name__) in _SCALAR:
        combine = np.frompyfunc(_SCALAR[name], 2, 1)
        for axis in sorted(range(first.ndim) if op.axis is None else op.axis, reverse=True):
            first = boxed(combine.reduce(first, axis=axis))
        return [first]
    if isinstance(op, DimShuffle):
        kept = first.transpose([*op.shuffle, *op.drop])
        return [kept.reshape([1 if axis == "x" else first.shape[axis] for axis in op.new_order])]
    if isinstance(op, MakeVector):
        return [[argument.item() for argument in arguments]]
    if isinstance(op, Alloc):
        return [np.broadcast_to(first, [int(size.item()) for size in arguments[1:]])]
    if isinstance(op, Shape | Shape_i):
        shape = [float(size) for size in first.shape]
        return [shape[op.i] if isinstance(op, Shape_i) else shape]
    if isinstance(op, Subtensor | AdvancedSubtensor) and len(arguments) == 2 and first.ndim == 1:
        index = arguments[1]
        if isinstance(column := index.flat[0], Expression):
            return [[column.tape.pick(list(first), column)]]
        return [first[index.astype(int)]]
    raise NotImplementedError(f"the operation {op} has no fast form")
