import anndata
import numpy as np
import pandas as pd
import pytest

from pathflow_bayes.io.cells import read_cells
from pathflow_bayes.io.columns import as_frame, find_column, invert_arcsinh, require_linear


@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("Erk", "pErk(Er168)Dd"),
        ("pERK", "pErk.Er168.Dd"),
        ("erk", "154Sm_pERK"),
        ("Erk", "Comp-PE-Cy7-A :: phospho-ERK"),
        ("Akt", "pakts473"),
        ("p38", "pp38_Nd144"),
        ("CD4", "CD4 FITC"),
        ("CD21", "CD21;FITC;530/30@488/B"),
        ("NF-κB", "pNFkB"),
        ("p44/42", "p44.42"),
    ],
)
def test_a_node_finds_its_column(name, column):
    assert find_column(["Time", "CD45", "AKT1", "DNA", "DNA", column], name, "node") == column


@pytest.mark.parametrize(
    ("name", "column"),
    [("AKT", "AKT1"), ("AKT", "pAKT1"), ("IP3", "pip3"), ("S6", "pS6K"), ("IR", "pIRS1")],
)
def test_a_node_never_takes_another_protein(name, column):
    with pytest.raises(ValueError, match=f"node: unknown column '{name}'.*choices: '{column}'"):
        find_column([column], name, "node")


def test_two_candidates_are_listed_unless_one_is_exact():
    with pytest.raises(ValueError, match="'ERK_Yb171', 'pERK'"):
        find_column(["ERK_Yb171", "pERK"], "Erk", "node")
    assert find_column(["Erk", "pERK"], "Erk", "node") == "Erk"


def test_as_frame():
    obs = pd.DataFrame({"donor": ["a", "b"]}, index=["1", "2"])
    data = anndata.AnnData(np.eye(2), obs=obs, var=pd.DataFrame(index=["Mek", "Erk"]))
    assert as_frame(data).loc["2"].to_dict() == {"Mek": 0, "Erk": 1, "donor": "b"}
    assert as_frame(obs) is obs
    with pytest.raises(ValueError, match="not str"):
        as_frame("cells.csv")


@pytest.mark.parametrize(
    ("pattern", "markers", "cofactor"),
    [
        ("lun2017/*.fcs", ["pMEK1and2", "pERK", "pP90RSK"], 5),
        ("bodenmiller2012/PBMC*", ["pBtk(Er166)Dd", "pErk(Er168)Dd"], 5),
        ("sachs/cd3cd28_*", ["praf", "pmek"], 150),
        ("fcs/*test_comp*", ["pStat3", "pp38"], 150),
        ("fcs/*data1*", ["CD4 FITC", "CD8 APC"], 150),
    ],
)
def test_real_data_pass_and_their_arcsinh_does_not(data_dir, pattern, markers, cofactor):
    for path in sorted(data_dir.glob(pattern)):
        cells = read_cells(path)
        require_linear(cells, markers)
        # The record that the file was linear is still attached, and must not be believed.
        transformed = cells.copy()
        transformed[markers] = np.arcsinh(cells[markers] / cofactor)
        for frame in (transformed, transformed[markers]):
            with pytest.raises(ValueError, match=r"arcsinh=5.*arcsinh=False"):
                require_linear(frame, markers)
        restored = invert_arcsinh(transformed, cofactor, markers)
        np.testing.assert_allclose(restored[markers], cells[markers], atol=1e-8)
        require_linear(read_cells(transformed, arcsinh=False).iloc[::2], markers)


def test_small_amounts_are_not_taken_for_arcsinh():
    rng = np.random.default_rng(1)
    for size in [30, 100, 3000] * 5:
        parents = rng.gamma(2, 2, size), rng.lognormal(0, 0.5, size), np.linspace(0, 9, size)
        for parent in (*parents, np.geomspace(0.01, 3, size)):
            total = rng.choice([1, 8, 15])
            child = total * parent / (3 + parent) + rng.normal(0, total / 10, size)
            require_linear(pd.DataFrame({"X": parent, "Y": child.clip(0)}), ["X", "Y"])


def test_inversion_leaves_what_is_no_marker():
    linear = np.random.default_rng(0).lognormal(3, 1, 60)
    others = {"FSC-A": linear / 100, "dose": np.tile([0.1, 0.5, 2.5], 20), "cluster": range(60)}
    frame = pd.DataFrame({"Erk": np.arcsinh(linear / 5), **others})
    pd.testing.assert_frame_equal(invert_arcsinh(frame, 5), frame.assign(Erk=linear))
    with pytest.raises(ValueError, match="'Erk' reaches"):
        invert_arcsinh(frame.assign(Erk=linear), 5)
    with pytest.raises(ValueError, match="must be the cofactor"):
        invert_arcsinh(frame, True)
