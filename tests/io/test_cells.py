import argparse

import anndata
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import sparse

from pathflow_bayes.commands import inputs
from pathflow_bayes.io.cells import read_cells
from pathflow_bayes.io.tables import write_table
from tests.io.fcs_writer import write_fcs

VALUES = np.arange(300.0).reshape(100, 3) + 0.5
MARKERS = ["pMek", "pErk", "Time"]
SHEET = "file,donor,Time\nb.fcs,D2,5\na.fcs,D1,0\n"


@pytest.fixture
def folder(tmp_path):
    write_fcs(tmp_path / "a.fcs", VALUES, ["Nd144Di", "Sm154Di", "Time"], markers=MARKERS)
    write_fcs(tmp_path / "b.fcs", 1000 + VALUES[:, ::-1], ["Time", "PERK", "pmek"])
    (tmp_path / "._a.fcs").write_bytes(b"left by macOS")
    (tmp_path / "sheet.csv").write_text(SHEET)
    return tmp_path


def test_files_line_up_by_name_and_take_the_sheets_columns(folder):
    cells = read_cells(folder, samples=folder / "sheet.csv")
    assert list(cells) == ["Time (file)", "PERK", "pmek", "sample", "file", "donor", "Time"]
    assert list(cells["sample"].cat.categories) == ["b", "a"]
    assert cells.iloc[100].tolist() == [2.5, 1.5, 0.5, "a", "a.fcs", "D1", 0]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffPlate 1;;\r\n;;\r\nFile ;donor;Time\r\n B.FCS;D2 ;5\r\n;;\r\nA;D1;0\r\n",
        "donor\tTime\tpath\nD2\t5\tC:\\run\\b.fcs\nD1\t0\trun/a.fcs\n",
        '"","donor","Time"\n"b","D2",5\n"a","D1",0\n',
    ],
)
def test_sheets_as_people_save_them(folder, text):
    (folder / "saved.csv").write_bytes(text.encode())
    clean, saved = (
        read_cells(folder, samples=folder / name) for name in ("sheet.csv", "saved.csv")
    )
    assert_frame_equal(saved[clean.columns.drop("file")], clean.drop(columns="file"))


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a", "b", "c.fcs"], r"no file for 'c\.fcs'"),
        (["a"], r"no row for 'b\.fcs'"),
        (["a", "b", "a.fcs"], "row 3.*same file as row 1"),
        (["x", "y"], "No column"),
    ],
)
def test_a_sheet_that_does_not_fit(folder, names, message):
    with pytest.raises(ValueError, match=message):
        read_cells(folder, samples=pd.DataFrame({"file": names}))


def test_some_of_a_sheets_files(folder):
    with pytest.warns(UserWarning, match=r"also lists 'b\.fcs'"):
        assert set(read_cells(folder / "a.fcs", samples=folder / "sheet.csv")["donor"]) == {"D1"}


def test_a_marker_missing_from_one_file_matters_only_if_it_is_read(folder):
    write_fcs(folder / "c.fcs", VALUES[:, :2], ["pMek", "Time"])
    with pytest.raises(ValueError, match=r"c\.fcs lacks 'pErk'"):
        read_cells(folder)
    with pytest.raises(ValueError, match=r"c\.fcs: unknown column 'Erk'"):
        read_cells(folder, channels=["Erk"])
    assert read_cells(folder, channels=["Mek"]).shape == (300, 2)


def test_a_total_protein_is_not_joined_to_its_phospho_form(folder):
    write_fcs(folder / "c.fcs", VALUES[:, :1], ["ERK_Yb171"])
    with pytest.raises(ValueError, match=r"'pErk' in .* but 'ERK_Yb171' in"):
        read_cells(folder, channels=["Erk"])


def test_a_panel_names_channels(folder):
    panel = pd.DataFrame({"Metal": ["Sm154", "Yb171"], "Target": ["ERK1/2", "unused"]})
    assert list(read_cells(folder / "a.fcs", panel=panel)) == ["pMek", "ERK1/2", "Time"]
    with pytest.raises(ValueError, match="names none of its channels"):
        read_cells(folder / "a.fcs", panel={"FL1": "CD3"})


def test_gates(folder):
    options = {"samples": folder / "sheet.csv", "channels": ["Erk"]}
    cells = read_cells(folder, gates={"Mek": (3, 9), "donor": "d1"}, **options)
    assert cells["PERK"].tolist() == [4.5, 7.5] and "pmek" not in cells
    assert set(read_cells(folder, gates={"sample": {"b"}}, **options)["Time"]) == {5}
    with pytest.raises(ValueError, match="No cell passes"):
        read_cells(folder, gates={"Mek": (None, -1)})
    with pytest.raises(ValueError, match="donor = 'D3'"):
        read_cells(folder, gates={"donor": ["D1", "D3"]}, **options)


def test_subsampling_is_seeded_and_per_sample(folder):
    cells = read_cells(folder, subsample=10, seed=1)
    assert cells["sample"].value_counts().tolist() == [10, 10]
    assert cells["pErk"].is_unique
    alone = read_cells(folder / "b.fcs", subsample=10, seed=1)
    assert alone["PERK"].tolist() == cells["pErk"][10:].tolist()
    assert not read_cells(folder, subsample=10, seed=2).equals(cells)
    assert read_cells(cells, subsample=3)["sample"].value_counts().tolist() == [3, 3]


@pytest.mark.parametrize("ending", ["csv", "xlsx", "parquet", "h5ad", "sparse.h5ad"])
def test_every_format_gives_the_same_cells(tmp_path, ending):
    linear = pd.DataFrame(VALUES[:, :2], columns=["pMek", "pErk"])
    saved = np.arcsinh(linear / 5).assign(unused=np.nan, donor=["D1", "D2"] * 50)
    path = tmp_path / f"cells.{ending}"
    if ending.endswith("h5ad"):
        matrix = saved.iloc[:, :3].to_numpy()
        matrix = sparse.csr_matrix(matrix) if "sparse" in ending else matrix
        obs, var = saved[["donor"]].rename(index=str), pd.DataFrame(index=saved.columns[:3])
        anndata.AnnData(matrix, obs=obs, var=var).write_h5ad(path)
    else:
        write_table(saved, path)
    cells = read_cells(path, channels=["donor", "Erk", "Mek"], arcsinh=5)
    assert_frame_equal(cells[["pMek", "pErk"]], linear)
    assert cells["donor"].tolist() == ["D1", "D2"] * 50
    assert read_cells(path, arcsinh={"Erk": 5})["pMek"].tolist() == pytest.approx(saved["pMek"])


def test_a_word_among_numbers_is_named(tmp_path):
    (tmp_path / "a.csv").write_text("Mek;Erk\n1,5;2,5\n3,5;low\n4,5;5,5\n")
    assert read_cells(tmp_path / "a.csv", channels=["Mek"])["Mek"].tolist() == [1.5, 3.5, 4.5]
    with pytest.raises(ValueError, match=r"a\.csv, column 'Erk', row 2: 'low'"):
        read_cells(tmp_path / "a.csv", channels=["Erk"])


def test_files_of_one_name_in_two_folders(tmp_path):
    for day in ("day1", "day2"):
        (tmp_path / day).mkdir()
        write_fcs(tmp_path / day / "A1.fcs", VALUES[:1], MARKERS)
    sheet = pd.DataFrame({"file": ["day2/A1.fcs", "day1/A1.fcs"], "day": [2, 1]})
    cells = read_cells([tmp_path / "day1", tmp_path / "day2"], samples=sheet)
    assert cells[["sample", "day"]].to_numpy().tolist() == [["day2/A1", 2], ["day1/A1", 1]]


@pytest.mark.parametrize(
    ("name", "sheet", "samples"), [("sachs", "conditions.csv", 14), ("lun2017", "samples.csv", 10)]
)
def test_public_folders_as_they_stand(data_dir, name, sheet, samples):
    cells = read_cells(data_dir / name, samples=data_dir / name / sheet)
    counts = cells.groupby("sample")["n_cells"].agg(["size", "first"])
    assert len(counts) == samples and counts["size"].equals(counts["first"])
    assert not cells.loc[:, :"sample"].isna().any(axis=None)


def test_side_tables_are_passed_over_but_copies_are_not_guessed_at(data_dir):
    folder = data_dir / "bodenmiller2012"
    assert read_cells(folder).shape == (5428, 25)
    cells = read_cells(folder, samples=folder / "samples.csv", panel=folder / "panel.csv")
    assert cells.groupby(["patient_id", "condition"])["pErk"].ngroups == 8
    with pytest.raises(ValueError, match="several formats"):
        read_cells(data_dir / "sachs")


def load(*words, extra=()):
    parser = argparse.ArgumentParser()
    inputs.add_arguments(parser)
    return inputs.load(parser.parse_args(list(map(str, words))), extra)


def test_the_command_line_reads_only_what_the_pathway_needs(folder):
    (folder / "net.sif").write_text("Raf 1 Mek\nMek 1 X\nX -1 Erk\n")
    given = folder / "net.sif", folder, "--samples", folder / "sheet.csv"
    pathway, cells = load(*given, "--cut", "--gate", "Mek=..9", extra=["donor", None])
    assert [edge.name for edge in pathway.edges] == ["Mek -| Erk"]
    assert cells.shape == (3, 6) and "Time (file)" not in cells
    pathway, cells = load(*given, "--measured", "Raf=pmek,Erk", "--subsample", 4, "--linear")
    assert pathway.nodes["Raf"].column == "pmek" and len(cells) == 8
    with pytest.raises(ValueError, match="unknown column 'Raf'"):
        load(*given)
    with pytest.raises(SystemExit):
        load(*given, "--gate", "Mek>3")
