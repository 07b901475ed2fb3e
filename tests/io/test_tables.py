import gzip

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from pathflow_bayes.io import files
from pathflow_bayes.io.tables import parse_table, read_table, write_table

CLEAN = "donor,NF-κB,dose\nD1,1234.5,1\nD2,-0.25,2\nD3,,3\n"
EXPECTED = pd.DataFrame(
    {"donor": ["D1", "D2", "D3"], "NF-κB": [1234.5, -0.25, np.nan], "dose": [1, 2, 3]}
)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")

SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1234", "1.234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "title": "Experiment 4, March\n\n" + CLEAN,
    "padded title": "Experiment 4;;\n;;\n" + EUROPEAN,
    "sep line": "sep=;\n" + EUROPEAN,
    "comments": "# made by hand\n" + CLEAN.replace("D2", "# rerun\nD2"),
    "units": CLEAN.replace("D1", ",[a.u.],(nM)\nD1"),
    "empty rows": CLEAN.replace("D2", "\n,,\nD2") + ",,\n\n",
    "notes below": CLEAN + "Total,1234.25,6\n\nValues are medians\n",
    "joined files": CLEAN.replace("D2", "donor,NF-κB,dose\nD2"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "spaces": CLEAN.replace(",", " , "),
    "minus sign": CLEAN.replace("-0", "−0"),
    "write.csv": '"","donor","NF-κB","dose"\n"1","D1",1234.5,1\n"2","D2",-0.25,2\n"3","D3",NA,3\n',
    "write.table": '"donor" "NF-κB" "dose"\n"1" "D1" 1234.5 1\n"2" "D2" -0.25 2\n"3" "D3" NA 3\n',
    **{word: CLEAN.replace(",,", f",{word},") for word in ["NA", "n/a", "#N/A", "n.d.", "-"]},
}


@pytest.mark.parametrize("way", SAVED)
def test_a_table_as_people_save_it_reads_as_the_clean_one(tmp_path, way):
    (tmp_path / "t.csv").write_bytes(SAVED[way].encode())
    assert_frame_equal(read_table(tmp_path / "t.csv"), EXPECTED)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_encodings(tmp_path, encoding):
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress("a,b\n10 µM,1\n".encode(encoding)))
    assert read_table(tmp_path / "t.csv.gz")["a"][0] == "10 µM"


def test_row_names_repeated_columns_and_labels_are_kept():
    table = parse_table('"",rel,rel,drug,id\nAttA,1,0,None,007\nDpt,0,1,U0126,010\n', "t")
    assert list(table.columns) == ["rel", "rel", "drug", "id"]
    assert table.loc["AttA"].tolist() == [1, 0, "None", "007"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a\tb\n1,234\t2\n", "column 'a': the comma in '1,234' may mark decimals or thousands"),
        ("a,b\n1,5,2,5\n3,4\n", "line 2: 4 fields"),
        ("a,b\n" + "1,2\n" * 400 + "1,2,3\n", "line 402"),
        ("a,b,c\n1,2,3\n4,5", "truncated"),
        ("1.5,2.5\n3.5,4.5\n", "first row holds numbers"),
        ("\n\n", "no table"),
    ],
)
def test_what_is_ambiguous_or_broken_is_named(text, message):
    with pytest.raises(ValueError, match=message):
        parse_table(text, "t")


def test_missing_oversized_and_damaged_files(tmp_path, monkeypatch):
    (tmp_path / "cells.csv").write_text(CLEAN, encoding="utf-8")
    with pytest.raises(ValueError, match=r"Did you mean 'cells\.csv'"):
        read_table(tmp_path / "cell.csv")
    for ending in ("xlsx", "parquet", "csv.gz"):
        (tmp_path / f"bad.{ending}").write_bytes(b"PK\3\4 and no more")
        with pytest.raises(ValueError, match=f"bad.{ending}"):
            read_table(tmp_path / f"bad.{ending}")
    (tmp_path / "big.csv.gz").write_bytes(gzip.compress(b"1,2\n" * 10_000))
    monkeypatch.setattr(files, "MAX_TABLE_BYTES", 1000)
    with pytest.raises(ValueError, match="over the limit"):
        read_table(tmp_path / "big.csv.gz")


def test_a_missing_extra_gives_the_install_command():
    with pytest.raises(ImportError, match="pip install python-libsbml"):
        files.optional("not_installed", "SBML", "python-libsbml")


def test_workbooks(tmp_path, data_dir):
    assert_frame_equal(
        read_table(data_dir / "sachs/8. pma.xls"),
        read_table(data_dir / "sachs/pma.csv"),
        check_dtype=False,
    )
    with pd.ExcelWriter(tmp_path / "two.xlsx") as writer:
        EXPECTED.to_excel(writer, sheet_name="one", index=False, startrow=2)
        EXPECTED.to_excel(writer, sheet_name="two", index=False)
    with pytest.raises(ValueError, match="'one', 'two'"):
        read_table(tmp_path / "two.xlsx")
    assert_frame_equal(read_table(tmp_path / "two.xlsx", sheet="one"), EXPECTED)


@pytest.mark.parametrize("ending", ["csv", "tsv", "xlsx", "parquet"])
def test_written_text_stays_text(tmp_path, ending):
    frame = pd.DataFrame({"=name": ["=1+1", "@x", "-| κ"], "n": [-1.5, 2, 3]}, ["+a", "b", "c"])
    write_table(frame, path := tmp_path / f"t.{ending}")
    assert_frame_equal(read_table(path), frame)
    if ending == "xlsx":
        assert {c.data_type for c in openpyxl.load_workbook(path).active["B"]} == {"s"}
    if ending == "csv":
        assert "'+a,'=1+1,-1.5" in path.read_text(encoding="utf-8")


@given(
    st.lists(st.lists(st.floats(-1e9, 1e9), min_size=3, max_size=3), min_size=1, max_size=8),
    st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ".")]),
    st.booleans(),
)
def test_any_numbers_survive_any_dialect(rows, dialect, index):
    frame = pd.DataFrame(rows, columns=["a", "p44/42", "c d"])
    text = frame.to_csv(sep=dialect[0], decimal=dialect[1], index=index)
    assert_frame_equal(parse_table(text, "t"), frame, rtol=1e-12)


@given(st.text(alphabet='ab1.,;\t" \n\r#-', max_size=40))
def test_any_text_gives_a_table_or_a_message(text):
    try:
        assert isinstance(parse_table(text, "the place"), pd.DataFrame)
    except ValueError as error:
        assert "the place" in str(error)
