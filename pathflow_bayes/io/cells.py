"""From the files of an experiment to one table with a row for each cell."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api.types import is_float_dtype, is_numeric_dtype

from pathflow_bayes.errors import listing
from pathflow_bayes.io import annotated, fcs, files, folders, scale, sheets, spillover, tables
from pathflow_bayes.io import gates as gating
from pathflow_bayes.io.channels import Channels
from pathflow_bayes.io.columns import as_frame, find_column
from pathflow_bayes.io.files import PathLike

type Table = PathLike | pd.DataFrame


@dataclass
class _Part:
    """The cells of one acquisition. `row` is its row in the sheet; `raw` that it is linear."""

    name: str
    where: str
    cells: pd.DataFrame
    row: int
    raw: bool = False


def read_cells(
    paths: PathLike | Iterable[PathLike] | Any,
    *,
    samples: Table | None = None,
    panel: Table | Mapping[str, str] | None = None,
    channels: Iterable[str] | None = None,
    arcsinh: float | Mapping[str, float] | Literal[False] | None = None,
    gates: Mapping[str, Any] | None = None,
    subsample: int | None = None,
    seed: int | None = 0,
    compensate: bool | Table = True,
    layer: str | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read single-cell measurements, on the linear scale, into a table with a row per cell.

    Parameters
    ----------
    paths
        A file, a folder, a pattern such as ``"run1/*.fcs"``, or a list of these. FCS, CSV, TSV,
        Excel, Parquet and h5ad are read. A DataFrame or an AnnData may stand in for a file.
    samples
        A sample sheet: a row for each file, with the file's name in any one column.
    panel
        Marker names by channel: a mapping, or a table with the columns `channel` and `marker`.
    channels
        The markers or channels to read. Default: all.
    arcsinh
        The cofactor, if the values were saved as arcsinh(x / cofactor), or a cofactor for each
        transformed marker. False declares that the values are linear.
    gates
        For each column, the range ``(low, high)`` to keep, in linear units and with None for an
        open end, or the set of values to keep.
    subsample, seed
        Keep at most this many cells of each sample, drawn after gating.
    compensate
        Whether to apply each FCS file's spillover matrix, or a matrix to apply in its place.
    layer, sheet
        The layer of an h5ad file, and the worksheet of a workbook, to read.

    Returns
    -------
    DataFrame
        A column for each marker. With several files or a sheet, also a categorical `sample`
        that names each cell's file, and the sheet's columns.

    Examples
    --------
    >>> read_cells("fcs/", samples="samples.csv", gates={"CD3": (100, None)})  # doctest: +SKIP
    """
    if subsample is not None and (not isinstance(subsample, Integral) or subsample < 1):
        raise ValueError(f"subsample={subsample!r} must be a whole number of cells, 1 or more.")
    table = None if samples is None else sheets.read_sheet(samples)
    sources, names, rows = _sources(paths, table, (samples, panel, compensate))
    table = pd.DataFrame(index=[0]) if table is None else table
    wanted = None if channels is None else [channels] if isinstance(channels, str) else [*channels]
    gates = gates or {}
    transformed = list(arcsinh) if isinstance(arcsinh, Mapping) else []
    markers = {} if panel is None else sheets.read_panel(panel)
    chooser = Channels(markers, wanted, [*gates, *transformed], ["sample", *table.columns])
    if not isinstance(compensate, bool):
        compensate = spillover.read_matrix(compensate)
    elif arcsinh is not None and arcsinh is not False:
        compensate = False  # Compensation comes before any transform, so it has been done.

    parts, held = [], 0
    for source, name, row in zip(sources, names, rows, strict=True):
        for part in _read(source, name, row, chooser, compensate, layer, sheet):
            if isinstance(arcsinh, Mapping):
                by_column = {chooser.columns[marker]: arcsinh[marker] for marker in arcsinh}
                part.cells = scale.invert_arcsinh(part.cells, by_column)
            elif arcsinh is not None and arcsinh is not False:
                part.cells = scale.invert_arcsinh(part.cells, arcsinh)
            _select(part, gates, chooser, table, subsample, seed)
            held += len(part.cells)
            files.check_values(held, part.cells.shape[1], "All the files together")
            parts.append(part)
    if not held:
        cause = f"passes the gates {dict(gates)}" if gates else "was found"
        raise ValueError(f"No cell {cause} in {listing(part.where for part in parts)}.")

    columns = list(parts[0].cells.columns)
    if wanted is not None:
        asked = [chooser.columns[name] for name in wanted if name in chooser.columns]
        columns = list(dict.fromkeys(asked + [name for name in columns if name == "sample"]))
    known_linear = arcsinh is not None or all(part.raw for part in parts)
    frame = _join(parts, columns, table)
    _check_members(frame, gates, chooser)
    if arcsinh is False:
        scale.declare_linear(frame)
    elif known_linear:
        scale.record_linear(frame, [c for c in columns if c in frame and is_float_dtype(frame[c])])
    return frame


def column_names(
    paths: PathLike | Iterable[PathLike],
    *,
    samples: Table | None = None,
    panel: Table | Mapping[str, str] | None = None,
    sheet: str | None = None,
) -> pd.Index:
    """The columns that `read_cells` would give, from the first file's labels alone."""
    table = None if samples is None else sheets.read_sheet(samples)
    first = folders.cell_files(paths, table, (samples, panel))[0]
    chooser = Channels({} if panel is None else sheets.read_panel(panel), [], [], ())
    next(_read(first, "", 0, chooser, False, None, sheet))
    return pd.Index([*chooser.available, *(() if table is None else table.columns)])


def _sources(
    paths: Any, table: pd.DataFrame | None, others: Iterable[object]
) -> tuple[Sequence[Any], list[str], list[int]]:
    """What to read, with each source's name and its row in the sheet."""
    if isinstance(paths, pd.DataFrame) or annotated.is_anndata(paths):
        if table is not None:
            raise ValueError("samples= describes files. Join it to a table with DataFrame.merge.")
        return [paths], ["cells"], [0]
    if not isinstance(paths, os.PathLike | Iterable):
        raise ValueError(f"read_cells takes files or a folder, not {type(paths).__name__}.")
    found = folders.cell_files(paths, table, others)
    rows = [0] * len(found) if table is None else sheets.match_rows(table, found)
    order = sorted(range(len(found)), key=rows.__getitem__)
    found = [found[index] for index in order]
    return found, folders.sample_names(found), sorted(rows)


def _read(
    source: Any,
    name: str,
    row: int,
    chooser: Channels,
    compensate: bool | pd.DataFrame,
    layer: str | None,
    sheet: str | None,
) -> Iterator[_Part]:
    is_file = isinstance(source, Path)
    where = str(source) if is_file else "the cells"
    if is_file and fcs.is_fcs(source):
        acquisitions = fcs.data_sets(source)
        for number, data in enumerate(acquisitions, start=1):
            tag = f" #{number}" if len(acquisitions) > 1 else ""
            picked = chooser.choose([(c.name, c.marker) for c in data.channels], where + tag)
            values = dict(zip(picked.values(), data.read(list(picked), compensate), strict=True))
            cells = pd.DataFrame(values, index=pd.RangeIndex(data.events), copy=False)
            yield _Part(name + tag, where + tag, cells, row, data.is_raw())
        return
    if compensate is not True and compensate is not False:
        raise ValueError(f"compensate= applies a matrix to FCS files, and {where} is not one.")
    chosen: dict[int, str] = {}

    def choose(headers: list[str]) -> list[int]:
        chosen.update(chooser.choose([(header, "") for header in headers], where))
        return list(chosen)

    if annotated.is_anndata(source):
        cells = annotated.to_frame(source, layer, choose)
    elif not is_file:
        cells = as_frame(source).iloc[:, choose(list(map(str, source.columns)))]
    elif files.suffix(source) == ".h5ad":
        cells = annotated.read_h5ad(source, layer, choose)
    else:
        cells = tables.read_table(source, sheet=sheet, choose=choose)
    cells = cells.set_axis(list(chosen.values()), axis=1).reset_index(drop=True)
    for column in dict.fromkeys(chooser.columns.values()):
        # A word among decimals is a slip in a marker's column, not a column of labels.
        if not is_numeric_dtype(cells[column]):
            decimals = cells[column].head(100).astype(str).str.fullmatch(r"-?\d+[.,]\d+")
            if decimals.mean() > 0.5:
                cells[column] = tables.to_numbers(cells[column], where)
    yield _Part(name, where, cells, row)


def _select(
    part: _Part,
    gates: Mapping[str, Any],
    chooser: Channels,
    table: pd.DataFrame,
    subsample: int | None,
    seed: int | None,
) -> None:
    if not gates and subsample is None:
        return
    passed = np.ones(len(part.cells), bool)
    for name, gate in gates.items():
        if name in chooser.columns:
            column = part.cells[chooser.columns[name]]
        else:
            notes = table.iloc[[part.row]]
            notes = notes if "sample" in notes else notes.assign(sample=part.name)
            column = notes[find_column(notes.columns, name, "gates")]
        passed &= gating.inside(column, gate, part.where)
    rows = np.flatnonzero(passed)
    if subsample is not None and len(rows):
        own = part.cells["sample"].iloc[rows] if "sample" in part.cells else np.zeros(len(rows))
        groups = pd.Series(rows).groupby(np.asarray(own), dropna=False)
        drawn = [gating.draw(g.to_numpy(), subsample, seed, f"{part.name} {k}") for k, g in groups]
        rows = np.sort(np.concatenate(drawn))
    part.cells = part.cells.iloc[rows]


def _check_members(frame: pd.DataFrame, gates: Mapping[str, Any], chooser: Channels) -> None:
    """A misspelt label in a gate would silently drop its cells."""
    for name, gate in gates.items():
        column = chooser.columns.get(name) or find_column(frame.columns, name, "gates")
        if column in frame and not gating.is_range(gate):
            present = frame[column].drop_duplicates()
            for value in gating.members(gate):
                if not gating.inside(present, [value], "gates").any():
                    raise ValueError(f"gates: no cell with {column} = {value!r} is left.")


def _per_cell(values: Sequence[Any] | pd.Series, counts: Sequence[int]) -> Any:
    """Repeat each file's value for its cells. Labels become categories, in the sheet's order."""
    values = pd.Series(values)
    if is_numeric_dtype(values):
        return values.array.repeat(counts)
    present = values[np.array(counts) > 0].dropna().unique()
    categories = pd.Index(list(present))
    codes = categories.get_indexer(values).astype(np.int16)
    return pd.Categorical.from_codes(codes.repeat(counts), categories)


def _join(parts: list[_Part], columns: list[str], table: pd.DataFrame) -> pd.DataFrame:
    """One table of all parts. Each column is let go once copied, so memory never doubles."""
    counts = [len(part.cells) for part in parts]
    pieces = [{name: part.cells[name] for name in columns} for part in parts if len(part.cells)]
    for part in parts:
        part.cells = pd.DataFrame()
    joined: dict[str, Any] = {}
    own_samples = [set(piece.get("sample", ())) for piece in pieces]
    for name in columns:
        found = [piece.pop(name) for piece in pieces]
        joined[name] = (pd.concat(found) if len(found) > 1 else found[0]).reset_index(drop=True)
    if len(parts) == 1 and table.columns.empty:
        return pd.DataFrame(joined, copy=False)

    notes = table.iloc[[part.row for part in parts]]
    added = {"sample": _per_cell([part.name for part in parts], counts)}
    if "sample" in joined:
        # The files name their own samples. Two files may each have a "1".
        labels = joined.pop("sample").astype(str)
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
