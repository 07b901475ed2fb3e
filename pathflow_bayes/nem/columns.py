"""The table that a user brings: its numbers, and which signals each column perturbs."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pathflow_bayes.errors import unknown

type Targets = Mapping[str, str | Sequence[str] | None]
type Columns = str | Iterable[str] | None

# Columns with these names are hardly genes. CTRL in capitals is one.
_CONTROL = re.compile(
    r"(?!CTRL$)(?i:control|ctrl|untreated|(un)?stimulated|dmso|vehicle|mock|ntc|non.?targeting)"
)


def numbers(table: Any, valid: Callable[[np.ndarray], np.ndarray], rule: str) -> pd.DataFrame:
    """The table as floats, NaN where missing. An entry that is not `valid` is an error."""
    if isinstance(table, np.ndarray) and table.ndim == 2:
        table = pd.DataFrame(table).rename(columns=lambda column: f"S{column + 1}")
    if not isinstance(table, pd.DataFrame):
        raise ValueError(
            f"A screen is a DataFrame of effects by perturbations, not a {type(table).__name__}."
        )
    if table.empty:
        raise ValueError(f"The screen has {len(table)} effects and {table.shape[1]} columns.")
    if "time" in (str(name).lower() for name in (*table.index.names, *table.columns)):
        raise ValueError("The table has times. Make a nem.TimeCourse of it, or keep one time.")
    try:
        values = table.to_numpy(float, na_value=np.nan)
        missing = np.isnan(values)
    except (TypeError, ValueError):
        values = table.apply(pd.to_numeric, errors="coerce").to_numpy(float, na_value=np.nan)
        missing = (table.isna() | table.isin(["", "NA"])).to_numpy()
    wrong = np.argwhere(~missing & ~valid(values))
    if len(wrong):
        row, column = wrong[0]
        value = table.iat[row, column]
        hint = " Names of effects belong in the index." if np.isnan(values[:, column]).all() else ""
        others = f" {len(wrong) - 1:,} more entries are wrong too." if len(wrong) > 1 else ""
        raise ValueError(
            f"Effect {str(table.index[row])!r} (row {row + 1}), column "
            f"{str(table.columns[column])!r} (number {column + 1}) holds {value}, but {rule}."
            f"{others}{hint}"
        )
    return pd.DataFrame(values, table.index, [str(name).strip() for name in table.columns])


def replicate_names(columns: Iterable[str]) -> list[str]:
    """Undo pandas' renaming of repeated columns: `rel, rel.1, rel.2` are three of `rel`."""
    names, seen = [], dict[str, int]()
    for name in columns:
        renamed = re.fullmatch(r"(.+)\.([1-9]\d*)", name)
        if renamed and seen.get(renamed[1]) == int(renamed[2]):
            name = renamed[1]
        seen[name] = seen.get(name, 0) + 1
        names.append(name)
    return names


def chosen(table: pd.DataFrame, names: Columns, argument: str) -> np.ndarray:
    """Mark the columns that have one of these names, and their replicates."""
    marked = np.zeros(table.shape[1], dtype=bool)
    replicates = np.array(replicate_names(table.columns))
    for name in [names] if isinstance(names, str) else () if names is None else names:
        found = (replicates == str(name)) | (table.columns == str(name))
        if not found.any():
            raise unknown("column", name, dict.fromkeys(replicates), argument)
        marked |= found
    return marked


def perturbations(
    table: pd.DataFrame, targets: Targets | None, separator: str | None, controls: Any = False
) -> dict[tuple[str, ...], list[int]]:
    """The positions of the replicate columns of each distinct set of perturbed signals."""
    targets = {str(column): hit for column, hit in (targets or {}).items()}
    names = replicate_names(table.columns)
    for column in targets:
        chosen(table, column, "targets")
    groups: dict[frozenset[str], tuple[tuple[str, ...], list[int]]] = {}
    for position in np.flatnonzero(~np.broadcast_to(controls, len(names))):
        name = names[position]
        hit = targets.get(table.columns[position], targets.get(name, name))
        if _CONTROL.fullmatch(name) and not {name, table.columns[position]} & set(targets):
            raise ValueError(
                f"Column {name!r} (number {position + 1}) would be read as a perturbed gene. Name "
                "it as a control, leave it out, or say with targets= what it perturbs."
            )
        if isinstance(hit, str):
            parts = [part.strip() for part in hit.split(separator)] if separator else [hit]
            hit = parts if all(parts) else [hit]  # `Ca2+` is one name.
        if hit:
            signals = tuple(dict.fromkeys(map(str, hit)))
            if not all(signals):
                raise ValueError(f"Column {position + 1} of the screen has no name.")
            groups.setdefault(frozenset(signals), (signals, []))[1].append(int(position))
    if not groups:
        raise ValueError("The screen has no perturbed column: all are controls or left out.")
    return dict(groups.values())


def summed(values: np.ndarray, groups: Mapping[Any, list[int]]) -> np.ndarray:
    """Add up replicate columns. A missing entry adds nothing."""
    return np.column_stack([np.nansum(values[:, group], axis=1) for group in groups.values()])
