"""Finding a marker among a table's columns, however the instrument labelled it."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from pathflow_bayes.errors import listing, unknown
from pathflow_bayes.io import annotated
from pathflow_bayes.io.labels import aliases, fold
from pathflow_bayes.io.scale import invert_arcsinh, require_linear

__all__ = ["as_frame", "candidates", "find_column", "invert_arcsinh", "require_linear"]


def as_frame(cells: Any) -> pd.DataFrame:
    """A DataFrame as it is, or an AnnData as its values beside its `obs` columns."""
    if isinstance(cells, pd.DataFrame):
        return cells
    if annotated.is_anndata(cells):
        return annotated.to_frame(cells)
    raise ValueError(
        f"The cells must be a pandas DataFrame or an AnnData, not {type(cells).__name__}. "
        "To read files, call read_cells(path)."
    )


def candidates(frame_columns: Iterable[Any], name: str) -> list[Any]:
    """The columns that `name` could mean: its exact matches, or else those that answer to it."""
    columns = list(frame_columns)
    key = fold(name)
    exact = [column for column in columns if str(column) == name]
    return exact or [column for column in columns if key in aliases(str(column))]


def find_column(frame_columns: Iterable[Any], name: str, where: str = "") -> str:
    """The one column that `name` means; `where` says in an error who asked.

    An exact match wins. Otherwise letter case, punctuation, metal and dye tags, and a phospho
    prefix are looked through: `Erk` finds `pErk(Er168)Dd`, but `AKT` never finds `AKT1`.
    """
    columns = list(frame_columns)
    found = candidates(columns, name)
    if not found:
        raise unknown("column", name, columns, where)
    if len(found) > 1:
        remedy = "Rename one" if found[0] == found[1] else "Give the column's full name"
        place = f"{where}: " if where else ""
        raise ValueError(f"{place}{name!r} could be any of {listing(found)}. {remedy}.")
    return found[0]
