import anndata
import numpy as np
import pandas as pd
import pytest
import rdata
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import sparse, stats

from pathflow_bayes.io.screens import read_screen_table

LIMMA = "ID,logFC,P.Value,adj.P.Val\nDpt,2.5,0.001,0.01\nAttA,0.1,0.7,0.9\n"
DESEQ2 = '"","baseMean","log2FoldChange","pvalue","padj"\n"AttA",9,1,0.02,0.1\n"Cec",0,NA,NA,NA\n'


def test_result_tables_line_up_by_gene(tmp_path):
    (tmp_path / "rel.csv").write_text(LIMMA)
    (tmp_path / "tak.csv").write_text(DESEQ2)
    screen = read_screen_table(tmp_path)
    expected = {"rel": [0.001, 0.7, np.nan], "tak": [np.nan, 0.02, np.nan]}
    assert_frame_equal(screen.values, pd.DataFrame(expected, ["Dpt", "AttA", "Cec"]))
    assert screen.kind == "pvalues"
    assert list(read_screen_table({"Relish": tmp_path / "rel.csv"}).values) == ["Relish"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ID,logFC,adj.P.Val\nDpt,1,0.5\n", "no raw p-values"),
        (LIMMA + "Dpt,1,0.5,0.5\n", "several rows for 'Dpt'"),
        ("ID,logFC,P.Value\nFBgn1,1,0.5\n", "share no gene"),
        ("ID,a,b\nDpt,1,0.5\n", "no p-value column"),
    ],
)
def test_result_tables_that_do_not_fit(tmp_path, text, message):
    (tmp_path / "rel.csv").write_text(LIMMA)
    (tmp_path / "tak.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_screen_table(tmp_path)


def test_repeated_columns_stay_replicates(tmp_path):
    (tmp_path / "s.csv").write_text("Screen\ngene;ctrl;ctrl;rel;rel\n17;1,5;2,5;3,5;NA\n")
    screen = read_screen_table(tmp_path / "s.csv", control="CTRL")
    assert list(screen.values) == ["ctrl", "ctrl", "rel", "rel"]
    assert_allclose(screen.values.loc["17"], [1.5, 2.5, 3.5, np.nan])
    assert (screen.kind, screen.control) == ("expression", "ctrl")


def test_r_matrices_agree_with_their_csv(data_dir):
    path = data_dir / "screens/BoutrosRNAi2002.RData"
    screen = read_screen_table(path, name="BoutrosRNAiDiscrete")
    assert screen.kind == "binary"
    expected = read_screen_table(data_dir / "screens/boutros_discrete.csv").values
    assert_frame_equal(screen.values, expected)


def test_an_r_file_with_several_objects(tmp_path):
    table = pd.DataFrame({"rel": [0.5, 2.0]}, pd.Index(["Dpt", "AttA"], dtype=object))
    rdata.write_rda(tmp_path / "s.rda", {"first": table, "second": table})
    with pytest.raises(ValueError, match=r"'first', 'second'.*name="):
        read_screen_table(tmp_path / "s.rda")
    assert_frame_equal(
        read_screen_table(tmp_path / "s.rda", name="second").values, table.rename(index=str)
    )


def perturbed_cells():
    design = pd.DataFrame({"guide": ["NT", "Mek"] * 150, "donor": [1, 2, 3] * 100})
    values = np.random.default_rng(0).lognormal(4, 1, (300, 2))
    return design.assign(pErk=values[:, 0], pS6=values[:, 1])


def test_cells_are_pooled_by_replicate():
    cells = perturbed_cells()
    screen = read_screen_table(cells, perturbation="guide")
    assert (screen.kind, screen.control) == ("expression", "NT")
    assert list(screen.values) == ["NT", "Mek"] * 3
    logs = np.arcsinh(cells[["pErk", "pS6"]] / 5)
    assert_allclose(screen.values.T, logs.groupby([cells.guide, cells.donor], sort=False).mean())


def test_without_replicates_cells_are_tested():
    cells = perturbed_cells().drop(columns="donor")
    with pytest.warns(UserWarning, match="no replicates"):
        screen = read_screen_table(cells, perturbation="guide")
    logs = np.arcsinh(cells[["pErk", "pS6"]].to_numpy() / 5)
    assert_allclose(
        screen.values["Mek"], stats.ttest_ind(logs[::2], logs[1::2], equal_var=False)[1]
    )
    with pytest.raises(ValueError, match="unknown control 'none'"):
        read_screen_table(cells, perturbation="guide", control="none")


def test_sparse_counts_are_normalised(tmp_path):
    counts = np.random.default_rng(0).poisson(0.5, (300, 250))
    obs = perturbed_cells()[["guide", "donor"]].rename(index=str)
    anndata.AnnData(sparse.csr_matrix(counts), obs=obs).write_h5ad(tmp_path / "s.h5ad")
    screen = read_screen_table(tmp_path / "s.h5ad", perturbation="guide")
    logs = np.log1p(1e4 * counts / counts.sum(axis=1, keepdims=True))
    assert_allclose(screen.values.iloc[:, 0], logs[::6].mean(axis=0))
    with pytest.raises(ValueError, match="needs perturbation="):
        read_screen_table(tmp_path / "s.h5ad")


def test_cytometry_files_with_a_sheet(data_dir):
    folder = data_dir / "lun2017"
    screen = read_screen_table(
        folder, samples=folder / "samples.csv", perturbation="egf_min", control="0"
    )
    assert sorted(screen.values) == sorted(["0", "5", "15", "30", "60"] * 2)
    assert not {"n_cells", "Time", "barcode"} & set(screen.values.index)
    assert screen.values.loc["pERK", "5"].mean() > screen.values.loc["pERK", "0"].mean()
