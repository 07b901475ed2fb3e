"""Exponentials and logarithms that the compiler can spread over vector registers.

The C library's versions take one number at a time, which would cost most of a search.
"""

import math
from typing import Any

import numba
import numpy as np
from numba.extending import register_jitable

# Numba renews a cached function only when its own file changes. After editing a compiled
# function that other files call, delete this package's __pycache__.
_OPTIONS: Any = {"fastmath": True, "error_model": "numpy", "no_cfunc_wrapper": True}
jit: Any = numba.njit(cache=True, nogil=True, **_OPTIONS)
# These two are compiled only for compiled callers, which shortens the first run.
inner: Any = register_jitable(**_OPTIONS)
inlined: Any = register_jitable(forceinline=True, **_OPTIONS)

LARGEST_EXPONENT = 690.0
_LN2 = math.log(2.0)
_TAYLOR = tuple(1 / math.factorial(power) for power in range(11, -1, -1))
_MANTISSA, _ONE = (1 << 52) - 1, 1023 << 52
_LOG_PER_BIT, _LOG_OF_NO_BITS = np.float32(_LN2 / 2**23), np.float32(0.06 - 127 * _LN2)
# Mantissas are below 2, so this many multiply without overflow.
_BLOCK = 1000


@inlined
def exp(x: float) -> float:
    """exp(x) to 14 digits, with x held within LARGEST_EXPONENT of zero."""
    x = min(max(x, -LARGEST_EXPONENT), LARGEST_EXPONENT)
    twos = np.floor(x * (1 / _LN2) + 0.5)
    rest = x - twos * _LN2
    series = 0.0
    for coefficient in _TAYLOR:
        series = series * rest + coefficient
    return series * np.int64((np.int64(np.int32(twos)) + 1023) << 52).view(np.float64)


@inlined
def split(x: float) -> tuple[Any, Any]:
    """A positive number's power of two, and the factor between 1 and 2 that is left."""
    bits = np.float64(x).view(np.int64)
    return (bits >> 52) - 1023, np.int64((bits & _MANTISSA) | _ONE).view(np.float64)


@inlined
def log_ceiling(x: Any) -> Any:
    """From 0 to 0.06 more than the log of a positive float32, read off its bits."""
    return np.float32(np.float32(x).view(np.int32)) * _LOG_PER_BIT + _LOG_OF_NO_BITS


@inlined
def sum_log_blend(a: float, x: np.ndarray, b: float, y: np.ndarray) -> float:
    """The sum of log(a * x + b * y): exponents are added and mantissas multiplied."""
    total = 0.0
    for start in range(0, x.size, _BLOCK):
        count = min(_BLOCK, x.size - start)
        product, twos = 1.0, 0
        for offset in range(count):
            e = np.uint64(start + offset)  # Unsigned, so no check for a negative index.
            power, mantissa = split(a * x[e] + b * y[e])
            twos += power
            product *= mantissa
        total += math.log(product) + twos * _LN2
    return total


@inlined
def copy(source: np.ndarray, target: np.ndarray) -> None:
    """Copy between contiguous arrays of one shape, without slice assignment's overhead."""
    for index in range(source.size):
        target.flat[index] = source.flat[index]


@inlined
def draw(cumulative: np.ndarray, uniform: float) -> int:
    """The index that a uniform number picks from cumulative probabilities."""
    low, count = 0, cumulative.size
    while count > 1:
        half = count // 2
        low += half * (cumulative[low + half - 1] <= uniform)
        count -= half
    return low
