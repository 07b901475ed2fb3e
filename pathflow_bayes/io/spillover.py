"""Spillover matrices, and their inverses in the order of a file's channels."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from pathflow_bayes.errors import listing, unknown
from pathflow_bayes.io.files import PathLike, warn
from pathflow_bayes.io.labels import fold
from pathflow_bayes.io.tables import read_table, to_numbers

_COMPENSATED = re.compile(r"(FJ)?Comp[-_]|<.*>$", re.IGNORECASE)
_SKIP = "Pass compensate=False to read the values as they are, or give a matrix"


def read_matrix(matrix: PathLike | pd.DataFrame) -> pd.DataFrame:
    """A user's spillover matrix, with a row for each dye and a column for each detector."""
    table = matrix if isinstance(matrix, pd.DataFrame) else read_table(matrix)
    if table.shape[1] == len(table) + 1:
        table = table.set_index(table.columns[0])
    if table.shape[1] != len(table):
        raise ValueError(f"A spillover matrix must be square, not of shape {table.shape}.")
    if set(table.index) == set(table.columns):
        table = table.loc[table.columns]
    return table.apply(to_numbers, where="The spillover matrix")


def _from_keywords(keywords: Mapping[str, str], where: str) -> pd.DataFrame | None:
    for key in ("spillover", "spill", "comp"):
        count, *fields = [field.strip() for field in keywords.get(key, "").strip(", ").split(",")]
        size = int(count) if count.isdigit() else 0
        # Names alone mean that no matrix was set. Numbers alone cannot be matched to channels.
        if len(fields) in (size, size * size) or not size:
            continue
        try:
            values = np.array(fields[size:], dtype=float).reshape(size, size)
        except ValueError:
            raise ValueError(f"{where}: its spillover matrix is damaged. {_SKIP}.") from None
        return pd.DataFrame(values, columns=fields[:size])
    return None


def _position(name: str, labels: Sequence[tuple[str, str]]) -> int | None:
    detector = name.partition("::")[0].strip()
    for found in (
        [i for i, label in enumerate(labels) if label[0] == detector],
        [i for i, label in enumerate(labels) if fold(label[0]) == fold(detector)],
        [i for i, label in enumerate(labels) if fold(label[1]) == fold(detector)],
        # Accuri files name channels by their numbers.
        [i for i in range(len(labels)) if str(i + 1) == name],
    ):
        if len(found) == 1:
            return found[0]
    return None


def unmixing(
    compensate: bool | pd.DataFrame,
    keywords: Mapping[str, str],
    labels: Sequence[tuple[str, str]],
    where: str,
) -> tuple[list[int], np.ndarray]:
    """The positions of the channels that spill, and the matrix that gives their dyes' signals.

    `labels` holds each channel's detector and marker.
    """
    nothing: tuple[list[int], np.ndarray] = [], np.empty((0, 0))
    given = isinstance(compensate, pd.DataFrame)
    matrix = _from_keywords(keywords, where) if compensate is True else compensate
    if not isinstance(matrix, pd.DataFrame):
        return nothing
    values = matrix.to_numpy(float)
    if np.allclose(np.diag(values), 100):
        values = values / 100
    if not values.any() or np.array_equal(values, np.eye(len(values))):
        return nothing
    positions = {}
    for row, name in enumerate(map(str, matrix.columns)):
        position = _position(name, labels)
        if position is None and given:
            raise unknown("channel", name, [label[0] for label in labels], f"compensate, {where}")
        # Analysis programs mark the channels that they have compensated already.
        if position is not None and (given or not _COMPENSATED.match(labels[position][0])):
            positions[row] = position
    if not positions:
        if not any(_COMPENSATED.match(label[0]) for label in labels):
            warn(
                f"{where}: its spillover matrix is for {listing(matrix.columns)}, none of which "
                "is in the file, so nothing was compensated."
            )
        return nothing
    values = values[np.ix_(list(positions), list(positions))]
    repeated = len(set(positions.values())) < len(positions)
    if repeated or not np.isfinite(values).all() or np.linalg.cond(values) > 1e10:
        raise ValueError(f"{where}: the spillover matrix cannot be inverted. {_SKIP}.")
    return list(positions.values()), np.linalg.inv(values)
