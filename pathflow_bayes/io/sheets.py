"""Sample sheets and panel tables: what each file is, and what each channel measures."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PureWindowsPath

import pandas as pd
from pandas.api.types import is_numeric_dtype

from pathflow_bayes.errors import listing
from pathflow_bayes.io import fcs, files, tables
from pathflow_bayes.io.files import PathLike, warn
from pathflow_bayes.io.labels import fold

CELL_SUFFIXES = (*fcs.SUFFIXES, ".h5ad", *tables.SUFFIXES)

_CHANNEL_HEADERS = (
    "fcscolname",
    "channel",
    "channelname",
    "pnn",
    "detector",
    "parameter",
    "metaltag",
    "metal",
    "isotope",
    "fluorochrome",
    "fluorophore",
    "column",
)
_MARKER_HEADERS = ("antigen", "marker", "markername", "target", "pns", "protein", "antibody")


def as_table(table: PathLike | pd.DataFrame) -> pd.DataFrame:
    """A small table with its row names, if it has any, as a column."""
    table = table if isinstance(table, pd.DataFrame) else tables.read_table(table)
    if is_numeric_dtype(table.index) and table.index.name is None:
        return table.reset_index(drop=True)
    return table.reset_index(drop=table.index.name in table.columns)


def header_among(table: pd.DataFrame, headers: Iterable[str]) -> str | None:
    """The table's column with the earliest of some folded headers."""
    folded = {fold(name): name for name in reversed(table.columns)}
    return next((folded[header] for header in headers if header in folded), None)


def is_panel(table: pd.DataFrame) -> bool:
    """Whether a table's headers are those of a panel."""
    return all(header_among(table, headers) for headers in (_CHANNEL_HEADERS, _MARKER_HEADERS))


def read_panel(panel: PathLike | pd.DataFrame | Mapping[str, str]) -> dict[str, str]:
    """The marker that a panel gives each channel."""
    if isinstance(panel, Mapping):
        return {str(channel): str(marker) for channel, marker in panel.items()}
    table = as_table(panel)
    channel, marker = header_among(table, _CHANNEL_HEADERS), header_among(table, _MARKER_HEADERS)
    if table.shape[1] == 2:
        rest = [name for name in table.columns if name not in (channel, marker)]
        channel, marker = channel or rest.pop(0), marker or rest.pop(0)
    if channel is None or marker is None:
        raise ValueError(
            "A panel needs a column named 'channel' (or 'fcs_colname') and one named 'marker' "
            f"(or 'antigen'). This one has {listing(table.columns)}."
        )
    pairs = table[[channel, marker]].dropna().astype(str).drop_duplicates()
    if pairs.empty:
        raise ValueError("The panel gives no channel a marker.")
    if len(twice := pairs[channel][pairs[channel].duplicated()]):
        raise ValueError(f"The panel gives two markers for the channel {listing(twice.unique())}.")
    return dict(zip(pairs[channel], pairs[marker], strict=True))


def _plain(text: object) -> str:
    # macOS spells accented file names in another Unicode form than a sheet does.
    return " ".join(unicodedata.normalize("NFKC", str(text)).casefold().split()).removesuffix(".")


class _Index:
    """Finds the files that a sheet's cell names, with or without an ending or a folder."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self.paths: dict[str, list[Path]] = {}
        for path in paths:
            for key in {_plain(path.name), _plain(files.stem(path))}:
                self.paths.setdefault(key, []).append(path)

    def find(self, value: object) -> list[Path]:
        if pd.isna(value):
            return []
        *folders, name = PureWindowsPath(_plain(value)).parts or [""]
        found = self.paths.get(name, [])
        if not found and files.suffix(name) in CELL_SUFFIXES:
            found = self.paths.get(files.stem(name), [])
        for depth, folder in enumerate(reversed(folders), start=2):
            inside = [
                p for p in found if [*map(_plain, p.resolve().parts[-depth:][:1])] == [folder]
            ]
            found = inside or found
        return found


def named_files(sheet: pd.DataFrame, paths: Sequence[Path]) -> tuple[str, list[list[Path]]]:
    """The sheet's column that names the files, and for each row the files that it could mean."""
    index = _Index(paths)
    named = {name: [index.find(value) for value in column] for name, column in sheet.items()}

    def merit(name: str) -> tuple[int, int, bool]:
        spelt_out = set(map(_plain, sheet[name])) & {_plain(path.name) for path in paths}
        reached = {path for found in named[name] for path in found}
        return len(reached), len(spelt_out), "file" in fold(name)

    key = max(named, key=merit)
    return key, named[key]


def read_sheet(samples: PathLike | pd.DataFrame) -> pd.DataFrame:
    """A sample sheet, with each label spelt one way."""
    sheet = as_table(samples).dropna(how="all").drop_duplicates()
    if sheet.empty:
        raise ValueError("The sample sheet has no rows.")
    if sheet.columns.has_duplicates:
        twice = sheet.columns[sheet.columns.duplicated()]
        raise ValueError(f"The sample sheet has more than one column named {listing(twice)}.")
    for name, column in sheet.items():
        if column.dtype == "str" or column.dtype == object:
            # `Ref` and `ref` are one condition. Single letters, as in `A` and `a`, may not be.
            words = [word for word in column if isinstance(word, str) and len(word) > 1]
            usual = {_plain(word): word for word, _ in reversed(Counter(words).most_common())}
            sheet[name] = column.replace({word: usual[_plain(word)] for word in words})
    return sheet.reset_index(drop=True)


def match_rows(sheet: pd.DataFrame, paths: Sequence[Path]) -> list[int]:
    """The sheet's row for each file. Every file needs one row, and every row a file."""
    key, named = named_files(sheet, paths)
    if not any(named):
        raise ValueError(
            f"No column of the sample sheet ({listing(sheet.columns)}) names the files "
            f"{listing(path.name for path in paths)}. Add a column 'file'."
        )
    rows: dict[Path, int] = {}
    for row, found in enumerate(named):
        place = f"The sample sheet, row {row + 1} ({sheet[key][row]!r})"
        if len(found) > 1:
            raise ValueError(f"{place} could be any of {listing(found)}. Give its folder and name.")
        if found and rows.setdefault(found[0], row) != row:
            raise ValueError(f"{place} names the same file as row {rows[found[0]] + 1}.")
    spare = [sheet[key][row] for row, found in enumerate(named) if not found]
    beside = _Index(other for folder in {p.parent for p in paths} for other in folder.iterdir())
    faults = []
    if absent := [value for value in spare if not beside.find(value)]:
        faults.append(f"There is no file for {listing(absent)} in its column {key!r}.")
    if unlisted := [path.name for path in paths if path not in rows]:
        faults.append(f"It has no row for {listing(unlisted)}.")
    if faults:
        raise ValueError(" ".join(["The sample sheet does not fit the files.", *faults]))
    if spare:
        message = f"The sample sheet also lists {listing(spare)}, which you did not ask to read."
        warn(message)
    return [rows[path] for path in paths]
