import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pathflow_bayes as pf
from tests.mechanisms import OR, cells_of, noisy_cascade

EDGE = pf.Pathway.parse("A -> Y")


def fitted(pathway, cells, draws=1000, **options):
    return pf.Model(pathway, cells, **options).fit(draws, 4, seed=1, workers=1, progress=False)


def amounts(pathway, cells, **options):
    return fitted(pathway, cells, totals={"Y": 100}, parent_noise=0, **options)


def simulated(mechanism, count=1000, **options):
    return cells_of(mechanism, np.random.default_rng(0), count, amounts=True, **options)


def warned(checks):
    return {finding.check: finding for finding in checks.raised("Y", "warning")}


def test_a_true_model_passes_beside_a_bystander_and_a_marker_downstream():
    cells = simulated("first order: A")
    rng = np.random.default_rng(1)
    cells = cells.assign(Z=cells.Y + rng.normal(0, 2, 1000), well=rng.choice(list("abc"), 1000))
    checks = amounts(EDGE, cells).check()
    assert checks.ok
    assert checks.verdicts["Y"].startswith("passes")
    _, seen, low, high = checks.quantiles["Y"]
    assert np.mean((low < seen) & (seen < high)) > 0.9
    assert len(checks.plot().axes) == 1


def test_a_wrong_mechanism_is_caught():
    checks = amounts(OR, simulated("AND: A & B")).check()
    assert "fit.compare('Y')" in warned(checks)["fit"].advice
    assert checks.failing == ["Y"]
    assert "Y fails on fit" in repr(checks)


def test_a_missing_parent_is_named_with_its_sign_and_again_after_loading(tmp_path):
    cells = simulated("deactivation: A against B")
    fit = amounts(EDGE, cells)
    assert "Add 'B -| Y'" in warned(fit.check())["missing edge"].advice
    fit.save(tmp_path / "fit.nc")
    loaded = pf.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.check(cells).table, fit.check().table)
    with pytest.raises(ValueError, match="give the 1,000 fitted cells"):
        loaded.check(cells[1:])


def test_fat_tails_fail_a_thin_likelihood_and_are_noted_under_the_default():
    cells = simulated("first order: A")
    cells["Y"] = (cells.Y + 3 * stats.t.rvs(2, size=1000, random_state=1)).clip(0, 100)
    thin, default = (amounts(EDGE, cells, likelihood=pf.StudentT(nu)).check() for nu in (100, None))
    assert "fatter" in warned(thin)["tails"].finding
    assert default.table.status["Y", "tails"] == "note"


def test_an_undeclared_batch_is_named():
    batch = np.arange(1000) % 4
    cells = simulated("first order: A", folds=np.where(batch == 2, 1.5, 1.0)).assign(batch=batch)
    found = warned(amounts(EDGE, cells).check())["samples"]
    assert "above the fit where batch is '2'" in found.finding


def test_a_prior_that_the_data_contradict_is_caught():
    prior = pf.Prior("Normal", mu=0, sigma=0.05)
    found = amounts(EDGE, simulated("first order: A"), priors={"A -> Y": prior}).check()
    assert "Prior and data disagree" in warned(found)["prior"].advice


def test_short_chains_are_caught():
    with pytest.warns(RuntimeWarning, match="did not converge"):
        fit = amounts(EDGE, simulated("first order: A"), draws=20)
    assert "more draws" in warned(fit.check())["convergence"].advice


def test_noise_in_a_parent_is_not_taken_for_a_missing_edge_even_in_many_cells():
    pathway, cells = noisy_cascade(np.random.default_rng(0), 60_000)
    checks = fitted(pathway, cells, draws=250).check()
    assert {f.check for node in "AB" for f in checks.raised(node, "warning")} <= {"convergence"}
    assert "noise in a parent" in checks.table.finding["B", "missing edge"]
    assert checks.scope == "a random 50,000 of 60,000 cells"
