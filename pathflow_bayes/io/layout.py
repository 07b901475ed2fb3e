"""Where the table is in a text file: its separator, its header and the way it writes numbers."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from io import StringIO
from itertools import islice
from statistics import median_low

import numpy as np
import pandas as pd

MAX_COLUMNS = 100_000

MISSING = ["", "NA", "N/A", "n/a", "na", "#N/A", "#NA", "<NA>", "NaN", "nan", "NAN", "NULL", "null"]
# These mean "missing" among numbers, but may be a treatment or a sign among words.
_NO_NUMBER = {"-", "--", "–", "—", ".", "?", "none", "nd", "n.d.", "n.a.", "missing", "#div/0!"}
_NO_NUMBER |= {"#value!", "#num!", *(word.lower() for word in MISSING)}

_SAMPLED_ROWS = 300
_NUMBER = re.compile(r"[-+−]?(\d[\d.,'’\u00a0\u202f ]*|[.,]\d+)([eE][-+−]?\d+)?|[-+]?[Ii]nf")
_UNIT = re.compile(r"[-–—]*|[(\[]\D*[)\]]|a\.?u\.?|MFI|RFU|counts", re.IGNORECASE)
# `1,234` could have either meaning; these cannot.
_PROOF = r"[-+−]?(\d*{0}(\d{{1,2}}|\d{{4,}}|\d+[eE].+)|(0|\d{{4,}}|.*\d[^\d{0}]\d{{3}}){0}\d+)"
_PROVES = {mark: re.compile(_PROOF.format(re.escape(mark))) for mark in ".,"}


@dataclass(frozen=True)
class Layout:
    """`header` names each field, and the rows start at offset `start`, after `lines` lines.

    `decimal` is None where the first rows leave it open. `codes` are the columns such as `007`,
    which must stay text. `even` says that every sampled row has all its fields.
    """

    separator: str
    header: list[str]
    width: int
    start: int
    lines: int
    decimal: str | None
    codes: list[int]
    even: bool


def is_number(text: str) -> bool:
    """Whether a cell reads as a number in any country."""
    return _NUMBER.fullmatch(text) is not None


def _filled(row: list[str]) -> int:
    return len(row) - row.count("")


def _sample(head: str, separator: str) -> list[tuple[list[str], int, int]]:
    """The first rows that hold anything, each with the offset and the line at which it ends."""
    stream = StringIO(head, newline="")
    reader = csv.reader(iter(stream.readline, ""), delimiter=separator, skipinitialspace=True)
    rows = (([cell.strip() for cell in row], stream.tell(), reader.line_num) for row in reader)
    try:
        return list(islice((entry for entry in rows if any(entry[0])), _SAMPLED_ROWS))
    except csv.Error:
        return []


def _regularity(rows: list[list[str]]) -> int:
    """How many rows share one number of fields, where that splits them at all."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if widths.total() * 2 < len(rows):
        return 0
    return widths.total() + max(widths.values(), default=0)


def _header_row(rows: list[list[str]]) -> int:
    """The first row that is as full as the table's own rows. Those above it are a title."""
    typical = median_low(_filled(row) for row in rows[len(rows) // 2 :])
    wide = min(2, max(map(_filled, rows)))

    def is_full(row: list[str]) -> bool:
        comment = row[0].startswith("# ") and len(row) != len(rows[-1])
        return _filled(row) + (row[0] == "") >= max(typical, wide) and not comment

    index = next((i for i, row in enumerate(rows) if is_full(row)), 0)
    if index and any(map(is_number, rows[index])):
        # That is data, so the header is the row above and leaves a column unnamed.
        above = rows[index - 1]
        if not any(map(is_number, above)) and _filled(above) * 2 >= typical:
            return index - 1
    return index


def _decimal(cells: list[str], separator: str) -> str | None:
    numbers = [cell for cell in cells if is_number(cell)]
    votes = {mark: sum(bool(_PROVES[mark].fullmatch(n)) for n in numbers) for mark in ".,"}
    if any(votes.values()):
        return max(votes, key=votes.__getitem__)
    if separator == ";" and any("," in number for number in numbers):
        return ","
    return None


def find_layout(text: str, where: str) -> Layout:
    """Work out a table's layout from its first rows."""
    head = text[: 2**18 + 32 * text.find("\n")]
    if len(head) < len(text):
        head = head[: max(head.rfind("\n"), head.rfind("\r")) + 1]
    if "\0" in head:
        raise ValueError(f"{where} is not a text table. Does its name have the right ending?")
    # A tie goes to the earlier one: commas also occur inside numbers and names.
    samples = {separator: _sample(head, separator) for separator in "\t;,|"}
    scores = {mark: _regularity([row for row, *_ in rows]) for mark, rows in samples.items()}
    separator = max(scores, key=scores.__getitem__)
    if not scores[separator]:
        samples[" "] = _sample(head, " ")
        fields = {_filled(row) for row, *_ in samples[" "][1:]}
        separator = " " if len(fields) == 1 and fields != {1} else ","
    sample = samples[separator]
    if not sample:
        raise ValueError(f"{where} holds no table, or a quotation mark in it is never closed.")
    rows = [row for row, *_ in sample]
    index = _header_row(rows)
    header, start, lines = sample[index]
    if index + 1 < len(rows) and all(map(_UNIT.fullmatch, rows[index + 1])):
        index += 1
        _, start, lines = sample[index]
    body = rows[index + 1 :]
    if len(header) > MAX_COLUMNS:
        raise ValueError(f"{where} is over the limit of {MAX_COLUMNS:,} columns.")
    if all(is_number(name) for name in header if name) and re.search("[.,]", "".join(header)):
        raise ValueError(f"{where}, line {lines}: the first row holds numbers. Add column names.")
    if body and all(len(row) == len(header) + 1 for row in body) and any(r[-1] for r in body):
        header = ["", *header]  # R's write.table gives the row names no field in the header.
    for row, _, line in sample[index + 1 :]:
        if any(row[len(header) :]) and not row[0].startswith("#"):
            raise ValueError(
                f"{where}, line {line}: {len(row)} fields, but the header on line {lines} has "
                f"{len(header)}. Put quotation marks around a value that holds {separator!r}."
            )
    cells = [cell for row in body for cell in row[:50]]
    codes = {
        i
        for row in body
        for i, cell in enumerate(row)
        if cell[:1] == "0" and cell.isdigit() and cell != "0"
    }
    return Layout(
        separator,
        header,
        max(len(row) for row in [header, *body]),
        start,
        lines,
        _decimal(cells, separator),
        sorted(codes),
        even=all(len(row) >= len(header) for row in body[:-1]),
    )


def tidy(column: pd.Series, decimal: str | None, where: str, numeric: bool = True) -> pd.Series:
    """Strip a column of text, and make numbers of it if that is all it holds."""
    codes, values = pd.factorize(column)
    words = [re.sub(r"^'(?=[-=+@])", "", str(value).strip()) for value in values]
    present = [word for word in words if word.lower() not in _NO_NUMBER]
    if numeric and present and all(map(is_number, present)):
        mark = _decimal(present, "") or decimal
        if mark is None and (doubt := next((word for word in present if "," in word), None)):
            raise ValueError(
                f"{where}: the comma in {doubt!r} may mark decimals or thousands. Save the file "
                "with a decimal point and no thousands separator."
            )
        numbers = [_to_float(word, mark or ".") for word in words]
        if None not in numbers:
            result = pd.Series(np.array([*numbers, np.nan])[codes], index=column.index)
            whole = result.notna().all() and not re.search("[.,eEf]", "".join(present))
            return result.astype("int64") if whole and result.abs().max() < 2**53 else result
    texts = np.array([np.nan if w in MISSING else w for w in words] + [np.nan], dtype=object)
    return pd.Series(texts[codes], index=column.index).infer_objects()


def _to_float(word: str, decimal: str) -> float | None:
    if word.lower() in _NO_NUMBER:
        return np.nan
    whole, mark, rest = word.replace("−", "-").partition(decimal)
    if re.fullmatch(r"[-+]?[1-9]\d{0,2}(\D\d{3})+", whole) and "e" not in whole.lower():
        whole = whole[0] + re.sub(r"\D", "", whole[1:])
    try:
        return float(whole + ("." if mark else "") + rest)
    except ValueError:
        return None
