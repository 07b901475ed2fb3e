"""Putting the cells of many files end to end, beside what the sheet says of each file."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from pathflow_bayes.io.files import check_values


@dataclass
class Part:
    """The cells of one acquisition, as an array for each column.

    `row` is its row in the sheet. `raw` says that the values come straight from an instrument.
    """

    name: str
    where: str
    cells: dict[str, Any]
    count: int
    row: int
    raw: bool = False


class Room:
    """Columns for a known number of cells, so that each file is read straight into its place."""

    def __init__(self, size: int) -> None:
        self._size, self._used = size, 0
        self._columns: dict[str, np.ndarray] = {}

    def take(self, names: Collection[str], count: int, where: str) -> dict[str, np.ndarray]:
        """The next `count` rows of each named column."""
        if not self._columns:
            check_values(self._size, len(names), where if count == self._size else "The files")
            self._columns = {name: np.empty(self._size) for name in names}
        self._used += count
        return {name: self._columns[name][self._used - count : self._used] for name in names}


def _per_cell(values: Sequence[Any] | pd.Series, counts: Sequence[int]) -> Any:
    """Repeat each file's value for its cells. Labels become categories, in the sheet's order."""
    values = pd.Series(values)
    if is_numeric_dtype(values):
        return values.array.repeat(counts)
    present = values[np.array(counts) > 0].dropna().unique()
    categories = pd.Index(list(present))
    codes = categories.get_indexer(values).astype(np.int32)
    return pd.Categorical.from_codes(codes.repeat(counts), categories)


def _end_to_end(arrays: list[Any]) -> Any:
    if len(arrays) == 1:
        return arrays[0]
    if all(isinstance(array, np.ndarray) for array in arrays):
        whole = arrays[0].base
        filled = whole is not None and all(array.base is whole for array in arrays)
        return whole if filled else np.concatenate(arrays)
    return pd.concat(map(pd.Series, arrays)).array


def join(parts: list[Part], columns: list[str], table: pd.DataFrame) -> pd.DataFrame:
    """One table of all parts. Each column is let go once copied, so memory never doubles."""
    counts = [part.count for part in parts]
    pieces = [part.cells for part in parts if part.count]
    own_samples = [set(piece.get("sample", ())) for piece in pieces]
    joined = {name: _end_to_end([piece.pop(name) for piece in pieces]) for name in columns}
    if len(parts) == 1 and table.columns.empty:
        return pd.DataFrame(joined, copy=False)

    notes = table.iloc[[part.row for part in parts]]
    added = {"sample": _per_cell([part.name for part in parts], counts)}
    if "sample" in joined:
        # The files name their own samples. Two files may each have a "1".
        labels = pd.Series(joined.pop("sample")).astype(str)
        if sum(map(len, own_samples)) > labels.nunique():
            labels = pd.Series(added["sample"]).astype(str) + ": " + labels
        added["sample"] = pd.Categorical(labels)
    elif "sample" in notes and notes["sample"].is_unique and notes["sample"].notna().all():
        added["sample"] = _per_cell(notes["sample"].astype(str), counts)
        notes = notes.drop(columns="sample")
    for name, column in notes.items():
        added["sample (sheet)" if name == "sample" else name] = _per_cell(column, counts)
    # A sheet's `Time` is the time point; the instrument's is the moment of acquisition.
    joined = {f"{name} (file)" if name in added else name: cells for name, cells in joined.items()}
    return pd.DataFrame(joined | added, copy=False)
