"""A table of cells, checked against the settings and turned into arrays."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pathflow_bayes.describe.equation import Treatment
from pathflow_bayes.describe.settings import Settings
from pathflow_bayes.errors import unknown
from pathflow_bayes.io.columns import as_frame, find_column, invert_arcsinh, require_linear

# Every replicate and group adds parameters to every node. Real designs have a few dozen.
MAX_LEVELS = {"replicate": 300, "group": 100, "condition": 10_000}


class Cells:
    """The columns that a model uses, on the linear scale.

    `values` and `totals` are by node. `codes` and `levels` are by role: "replicate", "group" and
    "condition". `frame` holds the same columns under their own names, and `unused` the rest.
    Given `like`, the cells of a fitted model, levels keep their codes and new ones follow.
    """

    def __init__(
        self, settings: Settings, cells: Any, arcsinh: Any = None, like: "Cells | None" = None
    ) -> None:
        frame = as_frame(cells)
        if frame.empty:
            raise ValueError("The table of cells is empty.")
        self.count, self.settings = len(frame), settings
        self.columns = _node_columns(settings, frame)
        totals = {
            name: find_column(frame.columns, total, f"totals[{name!r}]")
            for name, total in settings.totals.items()
            if isinstance(total, str)
        }
        sizes = [find_column(frame.columns, name, "size") for name in settings.size]
        roles = {
            role: find_column(frame.columns, name, role)
            for role in MAX_LEVELS
            if (name := getattr(settings, role)) is not None
        }
        numeric = dict.fromkeys([*self.columns.values(), *totals.values(), *sizes])
        numbers = {column: _numbers(frame, column) for column in numeric}
        frame = frame.copy(deep=False)
        for column, values in numbers.items():
            if frame[column].dtype != float:
                frame[column] = values
        frame = self._linear(frame, arcsinh, sizes)
        self.frame = frame[list(dict.fromkeys([*numeric, *roles.values()]))]
        self.unused = frame.drop(columns=self.frame.columns)

        self.values = {name: frame[column].to_numpy() for name, column in self.columns.items()}
        self.totals: dict[str, Any] = dict(settings.totals) | {
            n: frame[c].to_numpy() for n, c in totals.items()
        }
        self._check_totals()
        self.codes: dict[str, np.ndarray] = {}
        self.levels: dict[str, list[str]] = {}
        for role, column in roles.items():
            self._read_role(role, frame[column], like.levels[role] if like else [])
        self.treatments, self.treated = self._treatments(must_occur=like is None)
        self.log_size: np.ndarray | None
        self.log_size, self.size_error = _log_size(frame, sizes) if sizes else (None, 0.0)

    def place(self, name: str, row: int) -> str:
        """Where a node's value stands, for an error."""
        return f"Column {self.columns[name]!r}, row {_row(self.frame, row)}"

    def perturbations_in(self, rows: np.ndarray) -> dict[str, Any]:
        """The perturbations of the conditions that occur in some rows."""
        return {
            condition: items
            for condition, items in self.settings.perturbations.items()
            if np.any(
                self.codes["condition"][rows] == _find_level(condition, self.levels["condition"])
            )
        }

    def _linear(self, frame: pd.DataFrame, arcsinh: Any, sizes: list[str]) -> pd.DataFrame:
        if arcsinh is False:
            return frame
        totals, children = self.settings.totals, self.settings.likelihoods
        if arcsinh is None:
            if any(name not in totals for name in children):
                require_linear(frame, [c for n, c in self.columns.items() if n not in totals])
            return frame
        if isinstance(arcsinh, Mapping):
            named = {
                self.columns.get(name, str(name)): cofactor for name, cofactor in arcsinh.items()
            }
            return invert_arcsinh(
                frame, {find_column(frame, n, "arcsinh"): named[n] for n in named}
            )
        markers = [
            c for c in (*self.columns.values(), *sizes) if not is_design(frame[c].to_numpy())
        ]
        return invert_arcsinh(frame, arcsinh, markers)

    def _check_totals(self) -> None:
        for name, values in self.values.items():
            total = np.broadcast_to(self.totals.get(name, np.inf), self.count)
            if isinstance(self.totals.get(name), np.ndarray) and np.any(total <= 0):
                row = int(np.argmax(total <= 0))
                raise ValueError(
                    f"Column {self.settings.totals[name]!r}, row {_row(self.frame, row)}: the "
                    f"total of {name!r} is {total[row]:g}, and must be positive."
                )
            if name not in self.settings.likelihoods:
                continue
            above = (values > total * (1 + 1e-9)) & ~self._more_abundant(name)
            if above.any():
                row = int(np.argmax(above))
                raise ValueError(
                    f"{self.place(name, row)}: {values[row]:g} is above the total of {name!r}, "
                    f"{total[row]:g} ({above.sum():,} such cells). Give a larger total, or leave "
                    "it out to have it estimated."
                )

    def _more_abundant(self, name: str) -> np.ndarray:
        """The cells in which a perturbation may have raised a node's total."""
        raised = [
            condition
            for condition, items in self.settings.perturbations.items()
            if any(p.node == name and p.strength_name == "fold" for p in items)
        ]
        if not raised:
            return np.zeros(self.count, bool)
        column = find_column(self.frame.columns, str(self.settings.condition))
        return np.asarray(self.frame[column].astype(str).isin(raised))

    def _read_role(self, role: str, column: pd.Series, known: list[str]) -> None:
        codes, found = pd.factorize(column, sort=True)
        if np.any(codes < 0):
            raise ValueError(
                f"Column {column.name!r}, row {_row(self.frame, int(np.argmin(codes)))}: every "
                f"cell needs a {role}, and this one has none."
            )
        levels = list(dict.fromkeys([*known, *map(str, found)]))
        if len(levels) > MAX_LEVELS[role]:
            raise ValueError(
                f"{role}={column.name!r} has {len(levels):,} different values; the limit is "
                f"{MAX_LEVELS[role]:,}. It should name a column of labels."
            )
        position = {level: code for code, level in enumerate(levels)}
        self.levels[role] = levels
        self.codes[role] = np.array([position[str(level)] for level in found])[codes]

    def _treatments(self, must_occur: bool) -> tuple[list[Treatment], dict[str, np.ndarray]]:
        if self.settings.perturbations and "condition" not in self.codes:
            raise ValueError("perturbations= needs condition=, the column that its keys are in.")
        treatments: dict[str, Treatment] = {}
        treated: dict[str, np.ndarray] = {}
        for condition, items in self.settings.perturbations.items():
            levels = self.levels["condition"]
            code = _find_level(condition, levels)
            if code is None and must_occur:
                where = f"perturbations, column {self.settings.condition!r}"
                raise unknown("condition", condition, levels, where)
            for item in items:
                label = item.name or f"{type(item).__name__}({item.node}) in {condition}"
                treatments[label] = Treatment(label, replace(item, name=None))
                treated[label] = treated.get(label, False) | (self.codes["condition"] == code)
        return list(treatments.values()), treated


def is_design(values: np.ndarray) -> bool:
    """Whether a column was set by the experimenter, as doses are: a few values, often repeated."""
    sample = values[:: 1 + len(values) // 5000]
    sample = sample[~np.isnan(sample)]
    return len(np.unique(sample)) <= max(1, min(20, len(sample) // 3))


def _find_level(wanted: str, levels: list[str]) -> int | None:
    if wanted in levels:
        return levels.index(wanted)
    # 5 and 5.0 are one dose.
    numbers = pd.to_numeric(pd.Series([wanted, *levels]), errors="coerce").to_numpy()
    return next((int(code) for code in np.flatnonzero(numbers[1:] == numbers[0])), None)


def _row(frame: pd.DataFrame, row: int) -> str:
    return str(frame.index[row])


def _node_columns(settings: Settings, frame: pd.DataFrame) -> dict[str, str]:
    pathway = settings.pathway
    used = {name for edge in pathway.edges for name in edge.sources} | set(settings.likelihoods)
    owners: dict[str, str] = {}
    for name, node in pathway.nodes.items():
        if node.hidden or name not in used:
            continue
        try:
            column = find_column(frame.columns, node.column or name, f"Node {name!r}")
        except ValueError as error:
            hint = f'In the pathway, write {name} [column="..."], or {name} [hidden] if unmeasured.'
            raise ValueError(f"{error} {hint}") from None
        if owners.setdefault(column, name) != name:
            raise ValueError(f"Nodes {owners[column]!r} and {name!r} both read column {column!r}.")
    return {name: column for column, name in owners.items()}


def _numbers(frame: pd.DataFrame, column: str) -> np.ndarray:
    given = frame[column]
    labels = given if pd.api.types.is_numeric_dtype(given) else given.astype(object)
    values = pd.to_numeric(labels, errors="coerce").to_numpy(float, na_value=np.nan)
    bad = np.isinf(values) | (np.isnan(values) & given.notna().to_numpy())
    if bad.any():
        row = int(np.argmax(bad))
        raise ValueError(
            f"Column {column!r}, row {_row(frame, row)}: {str(given.iloc[row])!r} is not a finite "
            "number. Leave a missing value empty."
        )
    if np.isnan(values).all():
        raise ValueError(f"Column {column!r} has no values.")
    return np.asarray(values)


def _log_size(frame: pd.DataFrame, columns: list[str]) -> tuple[np.ndarray, float]:
    """The mean log of the size markers, and its error variance where several let us tell."""
    markers = frame[columns].to_numpy()
    with np.errstate(all="ignore"):
        logs = pd.DataFrame(np.log(np.where(markers > 0, markers, np.nan)))
    logs -= logs.median()
    # A cell with no positive marker says nothing of its size, so it gets the typical one.
    mean = logs.mean(axis=1).fillna(0.0).to_numpy()
    error = logs.var(axis=1).mean() / len(columns) if len(columns) > 1 else 0.0
    return mean, float(np.nan_to_num(error))
