"""From the files of an experiment to one table with a row for each cell."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api.types import is_float_dtype, is_numeric_dtype

from pathflow_bayes.errors import listing, unknown
from pathflow_bayes.io import annotated, fcs, files, folders, scale, sheets, spillover, tables
from pathflow_bayes.io import gates as gating
from pathflow_bayes.io.channels import Channels
from pathflow_bayes.io.columns import as_frame, find_column
from pathflow_bayes.io.files import PathLike
from pathflow_bayes.io.joining import Part, Room, join

type Table = PathLike | pd.DataFrame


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

    # Every header is read first, so that a damaged file is found before any time is spent.
    sources = [fcs.data_sets(s) if isinstance(s, Path) and fcs.is_fcs(s) else s for s in sources]
    room = None
    if not (gates or subsample or arcsinh) and all(isinstance(s, list) for s in sources):
        room = Room(sum(data.events for source in sources for data in source))
    parts, held = [], 0
    for source, name, row in zip(sources, names, rows, strict=True):
        if isinstance(source, list):
            found = _read_fcs(source, name, row, chooser, compensate, room)
        elif isinstance(compensate, bool):
            found = iter([_read_table(source, name, row, chooser, layer, sheet)])
        else:
            raise ValueError(f"compensate= applies a matrix to FCS files, and {name} is not one.")
        for part in found:
            if arcsinh is not None and arcsinh is not False:
                _invert(part, arcsinh, chooser)
            _select(part, gates, chooser, table, subsample, seed)
            held += part.count
            files.check_values(held, len(part.cells), "All the files together")
            parts.append(part)
    if not held:
        cause = f"passes the gates {dict(gates)}" if gates else "was found"
        raise ValueError(f"No cell {cause} in {listing(part.where for part in parts)}.")

    columns = list(parts[0].cells)
    if wanted is not None:
        asked = [chooser.columns[name] for name in wanted if name in chooser.columns]
        columns = list(dict.fromkeys(asked + [name for name in columns if name == "sample"]))
    known_linear = arcsinh is not None or all(part.raw for part in parts)
    frame = join(parts, columns, table)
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
    if fcs.is_fcs(first):
        chooser.choose(fcs.data_sets(first)[0].labels, str(first))
    else:
        _read_table(first, "", 0, chooser, None, sheet)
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


def _read_fcs(
    acquisitions: list[fcs.DataSet],
    name: str,
    row: int,
    chooser: Channels,
    compensate: bool | pd.DataFrame,
    room: Room | None,
) -> Iterator[Part]:
    for number, data in enumerate(acquisitions, start=1):
        tag = f" #{number}" if len(acquisitions) > 1 else ""
        where = f"{data.path}{tag}"
        picked = chooser.choose(data.labels, where)
        cells = (room or Room(data.events)).take(picked.values(), data.events, where)
        data.read(dict(zip(picked, cells.values(), strict=True)), compensate)
        yield Part(name + tag, where, cells, data.events, row, data.is_raw())


def _read_table(
    source: Any, name: str, row: int, chooser: Channels, layer: str | None, sheet: str | None
) -> Part:
    is_file = isinstance(source, Path)
    where = str(source) if is_file else "the cells"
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
    return Part(name, where, _arrays(cells), len(cells), row)


def _arrays(cells: pd.DataFrame) -> dict[str, Any]:
    # A copy each, so that the columns can be let go one at a time.
    return {str(name): column.values.copy() for name, column in cells.items()}


def _invert(part: Part, arcsinh: float | Mapping[str, float], chooser: Channels) -> None:
    if isinstance(arcsinh, Mapping):
        for marker in arcsinh.keys() - chooser.columns.keys():
            raise unknown("marker", marker, chooser.available, "arcsinh")
        arcsinh = {chooser.columns[marker]: cofactor for marker, cofactor in arcsinh.items()}
    part.cells = _arrays(scale.invert_arcsinh(pd.DataFrame(part.cells, copy=False), arcsinh))


def _select(
    part: Part,
    gates: Mapping[str, Any],
    chooser: Channels,
    table: pd.DataFrame,
    subsample: int | None,
    seed: int | None,
) -> None:
    if not gates and subsample is None:
        return
    passed = np.ones(part.count, bool)
    for name, gate in gates.items():
        if name in chooser.columns:
            column = pd.Series(part.cells[chooser.columns[name]], name=name, copy=False)
        else:
            notes = table.iloc[[part.row]]
            notes = notes if "sample" in notes else notes.assign(sample=part.name)
            column = notes[find_column(notes.columns, name, "gates")]
        passed &= gating.inside(column, gate, part.where)
    rows = np.flatnonzero(passed)
    if subsample is not None and len(rows):
        own = part.cells["sample"][rows] if "sample" in part.cells else np.zeros(len(rows))
        groups = pd.Series(rows).groupby(np.asarray(own), dropna=False)
        drawn = [gating.draw(g.to_numpy(), subsample, seed, f"{part.name} {k}") for k, g in groups]
        rows = np.sort(np.concatenate(drawn))
    part.cells = {name: values[rows] for name, values in part.cells.items()}
    part.count = len(rows)


def _check_members(frame: pd.DataFrame, gates: Mapping[str, Any], chooser: Channels) -> None:
    """A misspelt label in a gate would silently drop its cells."""
    for name, gate in gates.items():
        column = chooser.columns.get(name) or find_column(frame.columns, name, "gates")
        if column in frame and not gating.is_range(gate):
            present = frame[column].drop_duplicates()
            for value in gating.members(gate):
                if not gating.inside(present, [value], "gates").any():
                    raise ValueError(f"gates: no cell with {column} = {value!r} is left.")
