"""Tables as people save them, and as their spreadsheets open them."""

import csv
import re
from collections.abc import Callable, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import ZipFile, is_zipfile

import pandas as pd
from pandas.api.types import is_numeric_dtype

from pathflow_bayes.errors import listing, unknown
from pathflow_bayes.io import files
from pathflow_bayes.io.files import PathLike
from pathflow_bayes.io.layout import MISSING, Layout, find_layout, is_number, tidy

TEXT = (".csv", ".tsv", ".tab", ".txt")
EXCEL = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
SUFFIXES = (*TEXT, *EXCEL, *PARQUET)

MAX_WORKBOOK_BYTES = 2**30
_SMALL_BYTES = 2**22
_MOST_NOTES = 50
_SUMMARY = "(?:total|sum|mean|average|median):?"

type Chooser = Callable[[list[str]], Sequence[int]]


def read_table(
    path: PathLike, *, sheet: str | None = None, choose: Chooser | None = None
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel or Parquet table.

    The separator, the decimal mark and a title above the header are found from the content.
    Repeated column names are kept as they are. An unnamed first column, as R writes, becomes
    the index, unless it only counts the rows.

    Parameters
    ----------
    path
        The file. A text table may be gzipped.
    sheet
        The worksheet, where a workbook holds several tables.
    choose
        Given the column names, returns the positions of those to read.
    """
    ending = files.suffix(path)
    if ending in PARQUET:
        return _read_parquet(files.existing(path), choose)
    if ending in EXCEL:
        text = _worksheet_text(files.existing(path, MAX_WORKBOOK_BYTES), sheet)
    else:
        text = files.read_text(path, files.MAX_TABLE_BYTES)
    return parse_table(text, str(path), choose)


def parse_table(text: str, where: str, choose: Chooser | None = None) -> pd.DataFrame:
    """The table in `text`; `where` names it in errors."""
    layout = find_layout(text, where)
    names = dict(enumerate(re.sub(r"^'(?=[-=+@])", "", " ".join(n.split())) for n in layout.header))
    has_index = names[0] in ("", "Unnamed: 0")
    wanted = list(names)[has_index:]
    if choose:
        named = [position for position in wanted if names[position]]
        wanted = [named[i] for i in choose([names[position] for position in named])]
    positions = sorted({0, *wanted})
    rows = _read_rows(text, layout, positions, where)
    body = _without_remarks(rows, layout)[positions]
    if len(body) < len(rows):
        # The gaps in the rows that were dropped had turned whole numbers into floats.
        floats = body.select_dtypes(float)
        whole = (floats.eq(floats.round()) & floats.abs().lt(2**53)).all()
        body = body.astype(dict.fromkeys(whole.index[whole], "int64"))
    for position in [p for p, dtype in body.dtypes.items() if not is_numeric_dtype(dtype)]:
        place = f"{where}, column {names[position]!r}"
        body[position] = tidy(body[position], layout.decimal, place, position not in layout.codes)
    frame = body[[p for p in wanted if names[p] or body[p].notna().any()]]
    frame.columns = pd.Index([names[p] or f"column {p + 1}" for p in frame.columns])
    if has_index and not _counts_rows(body[0]):
        return frame.set_axis(pd.Index(body[0]).rename(None))
    return frame.reset_index(drop=True)


def _counts_rows(column: pd.Series) -> bool:
    if not is_numeric_dtype(column) or column.empty:
        return bool(column.isna().all())
    return column.isna().all() or (column.iloc[0] in (0, 1) and column.diff()[1:].eq(1).all())


def _read_rows(text: str, layout: Layout, positions: list[int], where: str) -> pd.DataFrame:
    mark = layout.separator.encode()
    content = text[layout.start :].encode()
    if b"\n" not in content:
        content = content.replace(b"\r", b"\n")
    last = content[content.rfind(b"\n") + 1 :].decode()
    fields = len(next(csv.reader([last], delimiter=layout.separator), []))
    if layout.even and fields < len(layout.header) and (fields > 1 or is_number(last)):
        raise ValueError(
            f"{where} is truncated: its last line has {fields} of {len(layout.header)} fields."
        )
    lines = content.count(b"\n") + bool(last)
    regular = len(content) > _SMALL_BYTES and content.count(mark) == lines * (layout.width - 1)
    regular = regular and b"\n" + mark * (layout.width - 1) not in content
    try:
        return pd.read_csv(
            BytesIO(content),
            sep=layout.separator,
            header=None,
            names=range(layout.width),
            # Given `usecols`, pandas no longer notices a row that is too long.
            usecols=positions if regular else None,
            dtype=dict.fromkeys(layout.codes, str),
            decimal=layout.decimal if layout.decimal and layout.separator != "," else ".",
            na_values=MISSING,
            keep_default_na=False,
            skipinitialspace=True,
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        cause = str(error).rpartition("error: ")[2].strip()
        cause = re.sub(r"(?<=line )\d+", lambda line: str(int(line[0]) + layout.lines), cause)
        cause = cause.replace("EOF inside string", "a quotation mark is never closed,")
        raise ValueError(f"Cannot read the table {where}: {cause}.") from None


def _without_remarks(body: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """Drop empty rows, comments, notes and sums under the table, and repeated headers."""
    whole = body.shape[1] == layout.width
    if whole and body[0].hasnans:
        body = body.dropna(how="all")
    if is_numeric_dtype(body[0]) or body.shape[1] < 2:
        return body
    first, second = body[0].astype(str).str.strip(), body.columns[1]
    alone = body.iloc[:, 1:].isna().all(axis=1) & whole
    comment = alone & first.str.startswith("#", na=False)
    last = first.tail(_MOST_NOTES)
    sums = (
        last.str.fullmatch(_SUMMARY, case=False, na=False)
        & ~last.duplicated(keep=False)
        & (len(last) > 2)
    )
    notes = (alone[last.index] & last.str.contains(r" |^\W+$", na=False)) | sums
    notes = notes[::-1].cummin().reindex(body.index, fill_value=False)
    header = first.eq(layout.header[0]) | (body[0].isna() & (layout.header[0] == ""))
    header &= body[second].astype(str).str.strip().eq(layout.header[second])
    return body[~(notes | comment | header)]


def _worksheet_text(path: Path, sheet: str | None) -> str:
    """A worksheet as text, so that one piece of code finds every table's header."""
    files.optional("python_calamine", f"Reading {path.name}", "python-calamine")
    try:
        if is_zipfile(path):
            with ZipFile(path) as archive:
                if sum(part.file_size for part in archive.infolist()) > MAX_WORKBOOK_BYTES:
                    raise ValueError(f"it unpacks to over {MAX_WORKBOOK_BYTES // 2**20:,} MiB")
        book = pd.read_excel(
            path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="calamine"
        )
    except Exception as error:  # The engine has its own kinds of error for a damaged file.
        raise ValueError(f"Cannot read the workbook {path}: {error}.") from None
    if sheet is None:
        tables = [name for name, cells in book.items() if min(cells.shape) > 1]
        if len(tables) > 1:
            raise ValueError(
                f"{path} has several worksheets with a table: {listing(tables)}. Choose one "
                "with sheet=, or save it as a file of its own."
            )
        sheet = tables[0] if tables else max(book, key=lambda name: book[name].size)
    if sheet not in book:
        raise unknown("worksheet", sheet, book, str(path))
    return book[sheet].to_csv(sep="\t", header=False, index=False, lineterminator="\n")


def _read_parquet(path: Path, choose: Chooser | None) -> pd.DataFrame:
    parquet = files.optional("pyarrow.parquet", f"Reading {path.name}", "pyarrow")
    try:
        names = list(parquet.read_schema(path).empty_table().to_pandas().columns)
    except (OSError, ValueError) as error:
        raise ValueError(f"{path} is truncated, or is not a Parquet file: {error}") from None
    columns = [str(names[i]) for i in choose(list(map(str, names)))] if choose else None
    return pd.read_parquet(path, columns=columns)


def to_numbers(column: pd.Series, where: str) -> pd.Series:
    """A column as floats. The error names the first value that is not a number."""
    numbers = pd.to_numeric(column, errors="coerce")
    wrong = (numbers.isna() & column.notna()).to_numpy()
    if wrong.any():
        # In a column with decimal commas, the word among them is the fault.
        words = wrong & ~column.astype(str).map(is_number, na_action="ignore").eq(True).to_numpy()
        row = int((words if words.any() else wrong).argmax())
        raise ValueError(
            f"{where}, column {column.name!r}, row {row + 1}: {column.iloc[row]!r} is not a number."
        )
    return numbers.astype(float)


def write_table(frame: pd.DataFrame, path: PathLike) -> None:
    """Write a table in the format that the file's ending names: CSV, TSV, xlsx or Parquet.

    The index is written unless it only counts the rows. Text that a spreadsheet would run as a
    formula is typed as text in xlsx, and gets a leading apostrophe in CSV and TSV.
    """
    path = Path(path).expanduser()
    ending = path.suffix.lower()
    if ending not in (writable := (*TEXT, ".xlsx", *PARQUET)):
        raise unknown("file ending", ending, writable, str(path))
    if ending in PARQUET:
        files.optional("pyarrow", f"Writing {path.name}")
        frame.to_parquet(path)
        return
    if any(frame.index.names) or not isinstance(frame.index, pd.RangeIndex):
        labels = ["" if name is None else name for name in frame.index.names]
        frame = frame.reset_index(names=labels, allow_duplicates=True)
    if ending == ".xlsx":
        _write_workbook(frame, path)
        return
    header = [_as_text(str(name)) for name in frame.columns]
    frame = frame.set_axis(range(frame.shape[1]), axis=1)
    words = [position for position, dtype in frame.dtypes.items() if not is_numeric_dtype(dtype)]
    frame[words] = frame[words].astype(object).map(_as_text)
    text = frame.to_csv(sep="," if ending == ".csv" else "\t", header=header, index=False)
    # Excel takes a file for UTF-8 only if it has the mark, which R in turn would rather not see.
    path.write_text(text, encoding="utf-8" if text.isascii() else "utf-8-sig", newline="")


def _as_text(value: Any) -> Any:
    risky = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value.lstrip()}" if risky and not is_number(value) else value


def _write_workbook(frame: pd.DataFrame, path: Path) -> None:
    files.optional("openpyxl", f"Writing {path.name}")
    if len(frame) >= 2**20 or frame.shape[1] > 2**14:
        raise ValueError(f"A table of {frame.shape} does not fit a worksheet. Write it as .csv.")
    with pd.ExcelWriter(path, engine="openpyxl") as writer:
        frame.to_excel(writer, index=False)
        for row in writer.book.active.iter_rows():
            for cell in row:
                if cell.data_type in "fe":
                    cell.data_type = "s"
