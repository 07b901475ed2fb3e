"""Perturbation screens, as tables of effects by perturbations."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from pathflow_bayes.errors import listing, unknown
from pathflow_bayes.io import annotated, fcs, files, pooling, tables
from pathflow_bayes.io.cells import read_cells
from pathflow_bayes.io.columns import find_column
from pathflow_bayes.io.files import PathLike
from pathflow_bayes.io.labels import fold
from pathflow_bayes.io.sheets import header_among

type Kind = Literal["pvalues", "binary", "expression"]

_R_SUFFIXES = (".rda", ".rdata", ".rds")
_RAW_P = ("pvalue", "pval", "pvals", "p")
_ADJUSTED_P = ("adjpval", "padj", "fdr", "qvalue", "pvaladj")
_FOLD_CHANGE = ("logfc", "log2foldchange", "log2fc", "avglog2fc")
# Columns that say which effect a row is, even where they hold numbers.
_IDENTIFIERS = {"id", "gene", "geneid", "entrez", "entrezid", "probe", "probeid", "effect", "time"}


@dataclass(frozen=True)
class ScreenTable:
    """What `nem.Screen.from_pvalues`, `from_binary` and `from_expression` take.

    Attributes
    ----------
    values
        Effects by perturbations. Columns with the same name are replicates. Where the file has a
        column of times, the index has the levels "time" and "effect", for `nem.TimeCourse`.
    kind
        "pvalues", "binary" or "expression" (on a log scale), or None where the file cannot tell.
    control
        The name of the unperturbed columns, if known.
    """

    values: pd.DataFrame
    kind: Kind | None = None
    control: str | None = None


def read_screen_table(
    paths: PathLike | Iterable[PathLike] | Mapping[str, PathLike] | Any,
    *,
    name: str | None = None,
    perturbation: str | None = None,
    control: str | None = None,
    replicate: str | None = None,
    layer: str | None = None,
    **cell_options: Any,
) -> ScreenTable:
    """Read a screen from result tables, a matrix, or single cells.

    Parameters
    ----------
    paths
        A table or an R file with a column for each perturbation. Or limma, DESeq2 or edgeR
        results, one file for each perturbation: a folder, a list, or a mapping from perturbation
        to file. Or, with `perturbation`, an AnnData or whatever `read_cells` reads.
    name
        The object in an R file, or the worksheet in a workbook.
    perturbation
        The column that says how each cell was perturbed.
    control
        The unperturbed cells' label, or the name of a table's unperturbed columns.
    replicate
        The column that says which replicate each cell is from. By default, one that is named
        so, or else the sample.
    layer
        The layer of an AnnData.
    **cell_options
        Passed to `read_cells`, such as ``samples="samples.csv"``.
    """
    cell_options = {key: value for key, value in cell_options.items() if value is not None}
    if perturbation is not None:
        if isinstance(paths, str | Path) and files.suffix(paths) == ".h5ad" and not cell_options:
            paths = annotated.load(files.existing(paths))
        if cell_options or not (annotated.is_anndata(paths) or isinstance(paths, pd.DataFrame)):
            paths = read_cells(paths, layer=layer, sheet=name, **cell_options)
        return ScreenTable(*pooling.pool(paths, perturbation, control, replicate, layer))
    if annotated.is_anndata(paths) or replicate or layer or cell_options:
        raise _needs_perturbation("A screen of single cells")
    found = [_values(table, label, where) for table, label, where in _tables(paths, name)]
    if len(kinds := {tested for _, tested, _ in found}) > 1:
        plain = listing(where for _, tested, where in found if not tested)
        raise ValueError(f"The other files are test results, but {plain} has no p-value column.")
    values = _side_by_side([(table, where) for table, _, where in found])
    if kinds == {True}:
        return ScreenTable(values, "pvalues")
    if control is not None:
        control = find_column(values.columns.unique(), control, "control")
    if (values.isin([0, 1]) | values.isna()).all(axis=None):
        return ScreenTable(values, "binary", control)
    return ScreenTable(values, None if control is None else "expression", control)


def _needs_perturbation(what: object) -> ValueError:
    return ValueError(f"{what} needs perturbation=, the column that says how each was perturbed.")


def _tables(paths: Any, name: str | None) -> Iterable[tuple[pd.DataFrame, str, str]]:
    """Each table, with the perturbation that its file is named after and its place."""
    if isinstance(paths, pd.DataFrame):
        yield paths, "effect", "The screen"
        return
    if isinstance(paths, Mapping):
        named = [(str(label), files.existing(path)) for label, path in paths.items()]
    else:
        suffixes = (*tables.SUFFIXES, *_R_SUFFIXES, *fcs.SUFFIXES)
        named = [(files.stem(path), path) for path in files.gather(paths, suffixes)]
    for label, path in named:
        if (ending := files.suffix(path)) in (".h5ad", *fcs.SUFFIXES):
            raise _needs_perturbation(f"{path} holds single cells, and")
        table = (
            _read_r(path, name) if ending in _R_SUFFIXES else tables.read_table(path, sheet=name)
        )
        yield table, label, str(path)


def _read_r(path: Path, name: str | None) -> pd.DataFrame:
    rdata = files.optional("rdata", f"Reading {path.name}")
    files.existing(path, files.MAX_TABLE_BYTES)
    try:
        # It warns of each R class that it does not know, in objects that are not asked for.
        with warnings.catch_warnings(action="ignore"):
            single = files.suffix(path) == ".rds"
            objects = {path.stem: rdata.read_rds(path)} if single else rdata.read_rda(path)
    except Exception as error:  # The parser has no kind of error of its own.
        raise ValueError(f"{path} is truncated, or is not an R data file: {error}.") from None
    matrices = {str(key): item for key, item in objects.items() if getattr(item, "ndim", 0) == 2}
    if name is None and len(matrices) != 1:
        raise ValueError(
            f"{path} holds {len(matrices)} matrices or data frames: {listing(matrices)}. "
            + ("Choose one with name=." if matrices else "Save the screen as a plain matrix.")
        )
    if name is not None and name not in matrices:
        raise unknown("matrix", name, matrices, str(path))
    matrix = matrices[name or next(iter(matrices))]
    if isinstance(matrix, pd.DataFrame):
        return matrix
    if isinstance(matrix, np.ndarray) or matrix.dims[1] not in matrix.coords:
        raise ValueError(f"{path}: the matrix has no column names to say what was perturbed.")
    rows, columns = (matrix[dim].values.tolist() for dim in matrix.dims)
    return pd.DataFrame(matrix.values, rows, columns)


def _is_text(column: pd.Series) -> bool:
    words = column.dropna().head(200).astype(str)
    return not is_numeric_dtype(column) and words.map(tables.is_number).sum() * 2 < len(words)


def _values(table: pd.DataFrame, label: str, where: str) -> tuple[pd.DataFrame, bool, str]:
    """A table's numbers under its effects' names, and whether they are a test's p-values."""
    if table.empty:
        raise ValueError(f"{where} has no rows.")
    columns = [column for _, column in table.items()]
    naming = [_is_text(column) or fold(column.name) in _IDENTIFIERS for column in columns]
    labels = [column for column, names in zip(columns, naming, strict=True) if names]
    effects = _effects(table.index, [column for column in labels if fold(column.name) != "time"])
    for column in labels:
        if fold(column.name) == "time" and column.nunique() > 1:
            times = tables.to_numbers(column, where)
            effects = pd.MultiIndex.from_arrays([times, effects], names=["time", "effect"])
            break
    numbers = [column for column, names in zip(columns, naming, strict=True) if not names]
    raw, adjusted = header_among(table, _RAW_P), header_among(table, _ADJUSTED_P)
    tested = bool(adjusted or header_among(table, _FOLD_CHANGE) or (raw and fold(raw) != "p"))
    if tested:
        if raw is None:
            raise ValueError(
                f"{where} has no raw p-values ('P.Value' or 'pvalue'), and adjusted ones do not "
                f"serve. Its columns are {listing(table.columns)}."
            )
        numbers = [column for column in columns if column.name == raw]
    if not numbers:
        raise ValueError(f"{where} has no column of numbers, only {listing(table.columns)}.")
    values = np.column_stack([tables.to_numbers(column, where) for column in numbers])
    names = [label if tested else str(column.name) for column in numbers]
    return pd.DataFrame(values, effects, names), tested, where


def _effects(index: pd.Index, naming: list[pd.Series]) -> pd.Index:
    """The first labels that tell the rows apart; else the first two together, or the first."""
    labels = [] if isinstance(index, pd.RangeIndex) else [index.to_series()]
    # Numbered rows, as R leaves them after sorting, say less than a column of names.
    labels = [*naming, *labels] if is_numeric_dtype(index) else [*labels, *naming]
    if not labels:
        return index
    texts = [pd.Index(label.astype(str).fillna("")) for label in labels]
    joined = [texts[0] + " " + texts[1]] if len(texts) > 1 else []
    return next((text for text in [*texts, *joined] if text.is_unique), texts[0]).rename(None)


def _side_by_side(found: list[tuple[pd.DataFrame, str]]) -> pd.DataFrame:
    """Line tables up by effect. An effect that one lacks is missing there."""
    (first, origin), *others = found
    for table, where in found if others else ():
        if isinstance(table.index, pd.RangeIndex):
            raise ValueError(f"{where} does not name its genes, so they cannot be matched.")
        if table.index.has_duplicates:
            twice = listing(table.index[table.index.duplicated()].unique()[:5])
            raise ValueError(f"{where} has several rows for {twice}, so they cannot be matched.")
        if not table.index.isin(first.index).any():
            raise ValueError(
                f"{where} and {origin} share no gene: one has {table.index[0]!r}, the other "
                f"{first.index[0]!r}."
            )
    return pd.concat([table for table, _ in found], axis=1, sort=False) if others else first
