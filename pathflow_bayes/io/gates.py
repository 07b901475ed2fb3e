"""Choosing cells: simple gates, and seeded subsampling."""

import math
import zlib
from collections.abc import Collection
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from pathflow_bayes.io.labels import fold
from pathflow_bayes.io.tables import to_numbers


def is_range(gate: Any) -> bool:
    """Whether a gate is a pair of bounds, rather than the values to keep."""
    pair = isinstance(gate, tuple | list) and len(gate) == 2
    return pair and all(bound is None or isinstance(bound, Real) for bound in gate)


def members(gate: Any) -> list[Any]:
    """The values that a gate keeps."""
    return list(gate) if isinstance(gate, Collection) and not isinstance(gate, str) else [gate]


def inside(column: pd.Series, gate: Any, where: str) -> np.ndarray:
    """Which values pass a gate."""
    if is_range(gate):
        low = -math.inf if gate[0] is None else gate[0]
        high = math.inf if gate[1] is None else gate[1]
        if not low <= high:
            raise ValueError(f"The gate {gate} on {column.name!r} must run from low to high.")
        numbers = column if is_numeric_dtype(column) else to_numbers(column, where)
        return numbers.between(low, high).to_numpy(bool, na_value=False)
    values = members(gate)
    if column.dtype.kind in "iuf":
        values = list(pd.to_numeric(pd.Series(values), errors="coerce").dropna())
    else:
        words = {str(value).casefold() for value in values}
        values = [value for value in column.unique() if str(value).casefold() in words]
    return column.isin(values).to_numpy()


def draw(rows: np.ndarray, size: int, seed: int | None, sample: str) -> np.ndarray:
    """At most `size` of a sample's rows, in order. Other samples do not change the choice."""
    if len(rows) <= size:
        return rows
    rng = np.random.default_rng(None if seed is None else [seed, zlib.crc32(fold(sample).encode())])
    return np.sort(rng.choice(rows, size, replace=False))
