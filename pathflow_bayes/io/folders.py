"""Which of a folder's files hold cells, and what to call each."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd

from pathflow_bayes.errors import listing
from pathflow_bayes.io import fcs, files, sheets, tables
from pathflow_bayes.io.files import PathLike

# No sheet or panel is larger, so larger tables need not be read twice.
_SIDE_TABLE_BYTES = 2**18


def _describes_others(path: Path, paths: Sequence[Path]) -> bool:
    """Whether a file is a sheet, a panel or a list of names, kept beside the measurements."""
    if files.suffix(path) not in tables.SUFFIXES or path.stat().st_size > _SIDE_TABLE_BYTES:
        return False
    try:
        table = sheets.as_table(tables.read_table(path))
    except ValueError:
        return False  # The fault is reported when it is read as cells.
    words = table.select_dtypes(exclude="number")
    if table.empty or words.columns.empty or words.columns.has_duplicates:
        return False
    only_words = not words.map(lambda value: tables.is_number(str(value))).any(axis=None)
    if sheets.is_panel(table) or (only_words and words.shape == table.shape):
        return True
    _, named = sheets.named_files(words.head(len(paths)), paths)
    return len({other for found in named for other in found} - {path}) > min(1, len(paths) - 2)


def _in_folder(folder: Path, sheet: pd.DataFrame | None, skip: set[Path]) -> list[Path]:
    found = [p for p in files.gather(folder, sheets.CELL_SUFFIXES) if p.resolve() not in skip]
    named = [] if sheet is None else sheets.named_files(sheet, found)[1]
    if listed := {files.suffix(path) for paths in named for path in paths}:
        found = [path for path in found if files.suffix(path) in listed]
    found = [path for path in found if files.suffix(path) in fcs.SUFFIXES] or [
        path for path in found if not _describes_others(path, found)
    ]
    formats = {files.suffix(path) for path in found}
    if len(formats - {".lmd"}) > 1 and not listed:
        raise ValueError(
            f"{folder} holds cells in several formats ({listing(sorted(formats))}), which may be "
            f"copies. Choose one, as in {str(folder / ('*' + min(formats)))!r}, or give samples=."
        )
    if not found:
        raise ValueError(f"{folder} holds no file of cells.")
    return found


def cell_files(
    paths: PathLike | Iterable[PathLike], sheet: pd.DataFrame | None, others: Iterable[object]
) -> list[Path]:
    """The files of cells that `paths` means. `others` are the call's other files, to pass over."""
    skip = {Path(o).expanduser().resolve() for o in others if isinstance(o, str | os.PathLike)}
    found: list[Path] = []
    for given in [paths] if isinstance(paths, str | os.PathLike) else paths:
        if not isinstance(given, str | os.PathLike):
            raise ValueError(f"read_cells takes a list of files, not of {type(given).__name__}.")
        if (path := Path(given).expanduser()).is_file():
            found += [] if path.resolve() in skip else [path]
        else:
            found += _in_folder(path, sheet, skip)
    return files.gather(found, sheets.CELL_SUFFIXES)


def sample_names(paths: Sequence[Path]) -> list[str]:
    """Each file's stem, with as much of its path as tells it from the others."""
    names = [files.stem(path) for path in paths]
    if len(set(names)) == len(names):
        return names
    root = os.path.commonpath([path.resolve() for path in paths])
    relative = [path.resolve().relative_to(root) for path in paths]
    names = [(path.parent / files.stem(path)).as_posix() for path in relative]
    counts = Counter(names)
    return [n if counts[n] == 1 else p.as_posix() for n, p in zip(names, relative, strict=True)]
