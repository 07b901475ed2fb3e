import warnings

import flowio
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from pathflow_bayes.io import files
from pathflow_bayes.io.cells import read_cells
from tests.io.fcs_writer import fcs_bytes, write_fcs

VALUES = np.array([[100.0, 2000, 30], [400, 50, 600]])
NAMES = ["FL1-A", "FL2-A", "FL3-A"]
SPILL = np.array([[1, 0.25], [0.125, 1]])
SPILLED = VALUES.copy()
SPILLED[:, [2, 0]] = VALUES[:, [2, 0]] @ SPILL


def with_flowio(path):
    """FlowIO's values, once it is told how to get past each file's fault."""
    with warnings.catch_warnings(action="ignore"):
        data = flowio.FlowData(
            path,
            ignore_offset_error=True,
            ignore_offset_discrepancy=True,
            nextdata_offset=0,
        )
    if "x" in data.text.get("timestep", ""):
        del data.text["timestep"]
    if data.events is None:
        stored = path.read_bytes()[data.header["data_start"] : data.header["data_stop"] + 1]
        data.events = [int.from_bytes(stored[i : i + 3]) for i in range(0, len(stored), 3)]
    return data.as_array()


def test_every_real_file_has_its_shape_and_flowios_values(data_dir):
    index = pd.read_csv(data_dir / "fcs/index.csv")
    shapes = {f"fcs/{row.file}": (row.events, row.channels) for row in index.itertuples()}
    lun = pd.read_csv(data_dir / "lun2017/samples.csv")
    shapes |= {f"lun2017/{row.file}": (row.n_cells, 52) for row in lun.itertuples()}
    assert len(shapes) == 27
    for name, shape in shapes.items():
        cells = read_cells(data_dir / name)
        assert cells.shape == shape and cells.columns.is_unique, name
        plain = read_cells(data_dir / name, compensate=False)
        assert_allclose(plain, with_flowio(data_dir / name), rtol=1e-12, err_msg=name)


def test_a_real_spillover_matrix_is_undone(data_dir):
    path = next(data_dir.glob("fcs/*Fortessa*"))
    fields = flowio.FlowData(path).text["spill"].split(",")
    names, matrix = fields[1:5], np.array(fields[5:], float).reshape(4, 4)
    detected = read_cells(path, compensate=False)[names]
    assert_allclose(read_cells(path)[names] @ matrix, detected, atol=1e-9)


@pytest.mark.parametrize(
    "fault",
    [
        {"order": ">"},
        {"text_shift": (0, 1), "header_shift": (0, 1)},
        {"text_shift": (0, -1), "header_shift": (0, -1)},
        {"header_shift": (-500, 0)},
        {"text_shift": (-500, 0)},
        {"text_shift": (0, 900)},
        {"delimiter": "\f"},
        {"delimiter": "|", "markers": ["", "", ""]},
        {"keywords": {"$TOT": None, "$BEGINDATA": None, "$ENDDATA": None, "$MODE": None}},
        {"keywords": {"$P1G": "n/a", "$P2E": None, "$P3R": "1e5", "$DATATYPE": "f "}},
        {"keywords": {"$SPILLOVER": "2,FL1-A,FL2-A"}},
        {"bits": [16, 24, 64], "order": ">"},
    ],
)
def test_each_kind_of_fault_is_read_through(tmp_path, fault):
    cells = read_cells(write_fcs(tmp_path / "Data.001", VALUES, NAMES, **fault))
    assert list(cells.columns) == NAMES
    assert_array_equal(cells, VALUES)


@given(st.data(), st.lists(st.sampled_from([8, 16, 24, 32, 40]), min_size=1, max_size=4))
def test_integers_of_any_width(tmp_path_factory, data, bits):
    row = st.tuples(*(st.integers(0, 2**width - 1) for width in bits))
    values = data.draw(st.lists(row, min_size=1, max_size=5))
    path = tmp_path_factory.getbasetemp() / "widths.fcs"
    order = data.draw(st.sampled_from("<>"))
    write_fcs(path, values, [f"c{i}" for i in range(len(bits))], bits=bits, order=order)
    assert_array_equal(read_cells(path), values)


def test_log_amplification_gain_flag_bits_and_time(tmp_path):
    keywords = {"$P1E": "4,0", "$P1R": 1024, "$P2G": 4, "$P3G": 9, "$TIMESTEP": 0.01}
    stored = [[512 + 2**15, 100, 300]]
    path = write_fcs(
        tmp_path / "a.fcs", stored, ["a", "b", "Time"], bits=[16] * 3, keywords=keywords
    )
    assert_allclose(read_cells(path), [[100, 25, 3]])


def test_floats_that_hold_logarithms(tmp_path):
    keywords = {"$P1E": "4,1", "$P1R": 10000}
    path = write_fcs(tmp_path / "a.fcs", [[2], [3]], ["GRN-HLog"], keywords=keywords)
    assert_allclose(read_cells(path), [[100], [1000]])


@pytest.mark.parametrize("names", ["FL3-A,FL1-A", "fl3-a,FL1 A", "3,1"])
def test_spillover_is_matched_by_name_even_for_one_channel(tmp_path, names):
    keywords = {"SPILL": f"2,{names},1,0.25,0.125,1"}
    path = write_fcs(tmp_path / "a.fcs", SPILLED, NAMES, keywords=keywords)
    assert_allclose(read_cells(path), VALUES)
    assert_allclose(read_cells(path, channels=["FL1-A"]), VALUES[:, :1])
    assert_allclose(read_cells(path, compensate=False), SPILLED)


def test_spillover_is_applied_once(tmp_path):
    names = [f"Comp-{name}" for name in NAMES]
    for listed in (NAMES, names):
        keywords = {"$SPILLOVER": f"2,{listed[2]},{listed[0]},1,0.25,0.125,1"}
        path = write_fcs(tmp_path / "a.fcs", VALUES, names, keywords=keywords)
        assert_array_equal(read_cells(path), VALUES)


def test_a_matrix_of_ones_own(tmp_path):
    pd.DataFrame(100 * SPILL, *[["FL3-A", "FL1-A"]] * 2).to_csv(tmp_path / "spill.csv")
    path = write_fcs(tmp_path / "a.fcs", SPILLED, NAMES)
    assert_allclose(read_cells(path, compensate=tmp_path / "spill.csv"), VALUES)


def test_markers_name_columns_and_repeats_are_told_apart(tmp_path):
    path = write_fcs(tmp_path / "a.fcs", VALUES, NAMES, markers=["DNA", "p44/42", "DNA"])
    assert list(read_cells(path)) == ["DNA (FL1-A)", "p44/42", "DNA (FL3-A)"]
    assert list(read_cells(path, channels=["FL2-A"])) == ["p44/42"]
    with pytest.raises(ValueError, match=r"'DNA \(FL1-A\)', 'DNA \(FL3-A\)'"):
        read_cells(path, channels=["DNA"])


def test_each_well_of_a_plate_is_a_sample(tmp_path):
    content = fcs_bytes(VALUES, NAMES, more=True) + fcs_bytes(VALUES[:1], NAMES)
    (tmp_path / "plate.fcs").write_bytes(content)
    assert read_cells(tmp_path / "plate.fcs")["sample"].tolist() == ["plate #1"] * 2 + ["plate #2"]


@pytest.mark.parametrize("length", [20, 100, -5])
def test_a_truncated_file_is_named(tmp_path, length):
    (tmp_path / "cut.fcs").write_bytes(fcs_bytes(VALUES, NAMES)[:length])
    with pytest.raises(ValueError, match=r"cut\.fcs: it is truncated"):
        read_cells(tmp_path / "cut.fcs")


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"$TOT": 10**12}, "truncated"),
        ({"$PAR": 10**9}, "10,000"),
        ({"$MODE": "C"}, "histograms"),
        ({"$BYTEORD": "3,4,1,2"}, "byte order"),
        ({"$SPILLOVER": "2,FL1-A,FL2-A,1,1,1,1"}, "cannot be inverted"),
    ],
)
def test_what_cannot_be_read_says_why(tmp_path, keywords, message):
    with pytest.raises(ValueError, match=message):
        read_cells(write_fcs(tmp_path / "a.fcs", VALUES, NAMES, keywords=keywords))


def test_the_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_VALUES", 5)
    with pytest.raises(ValueError, match="over the limit"):
        read_cells(write_fcs(tmp_path / "a.fcs", VALUES, NAMES))
