"""A fit as its user meets it: the table, ArviZ, PyMC, and the saved file."""

import subprocess
import sys
from pathlib import Path

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr

import pathflow_bayes as pf
from pathflow_bayes.ask import pointwise
from pathflow_bayes.datasets.bundled import pathway

REFERENCE = Path(__file__).parents[1] / "reference"
EDGE = pf.Pathway.parse("X -> Y")


def vignette(name):
    return pd.read_csv(REFERENCE / "vignette" / f"{name}.csv")


def quick(model, **options):
    return model.fit(500, 2, **{"seed": 1, "progress": False} | options)


@pytest.fixture(scope="module")
def fit():
    given = pf.Pathway.parse('NF-κB -> p44/42 -> "=Akt"')
    cells = pf.simulate(given, 400, seed=1)
    cells["drug"] = np.arange(400) % 2 * 2.5
    drugs = {"condition": "drug", "perturbations": {2.5: pf.Inhibit("p44/42", 0.01)}}
    return quick(pf.Model(given, cells, priors={"=Akt.noise": pf.Prior.between(0.01, 1)}, **drugs))


@pytest.mark.parametrize("likelihood", ["student_t", "binomial"])
@pytest.mark.parametrize(
    ("name", "text", "truth"),
    [
        ("first_order", "X -> Y\nY [total=15]", [0.3]),
        ("or_gate", "X1 -> Y\nX2 -> Y\nY [total=40]", [0.03, 0.04]),
    ],
)
def test_the_vignettes_intervals_hold_the_truth(name, text, truth, likelihood):
    table = quick(pf.Model(pf.Pathway.parse(text), vignette(name), likelihood=likelihood)).summary()
    assert table.identified.all()
    assert (table.lower < truth).all() and (truth < table.upper).all()
    assert (table.upper / table.lower < 1.5).all()
    np.testing.assert_allclose(table.half_saturation, 1 / table["median"], rtol=1e-3)


def test_wald_intervals_are_those_of_nonlinear_least_squares_in_r():
    table = quick(pf.Model(pathway("or_gate"), vignette("or_gate"))).summary(wald=True)
    published = [[0.03004, 0.02960, 0.03048], [0.03985, 0.03942, 0.04028]]
    np.testing.assert_allclose(table[["wald", "wald_lower", "wald_upper"]], published, atol=1e-5)


def test_a_parents_units_only_rescale_its_ratio():
    cells = pf.simulate(EDGE, 300, seed=3)
    plain, scaled = (
        quick(pf.Model(EDGE, table)).idata["posterior"]["rate_ratio"].values
        for table in (cells, cells.assign(X=1000 * cells.X))
    )
    error = np.hypot(*(az.mcse(x[..., 0], method="median") for x in (plain, 1000 * scaled)))
    assert np.median(1000 * scaled) == pytest.approx(np.median(plain), abs=4 * error)


def test_an_edge_that_never_saturates_gives_a_slope_and_a_bound():
    cells = pf.simulate(EDGE, 1000, ratios={"X -> Y": 1e-4}, totals=None, noise=0, seed=1)
    cells["Y"] = 3 * cells.X * np.random.default_rng(1).lognormal(0, 0.2, 1000)
    row = quick(pf.Model(EDGE, cells)).summary(0.99).iloc[0]
    assert not row.identified and np.isnan(row["median"]) and np.isnan(row.half_saturation)
    assert row.lower == 0 and row.upper < 0.02
    assert row.slope_lower < 3 < row.slope_upper < 3.3
    assert row.scope == "within this sample"


def test_a_fit_that_did_not_converge_says_so_by_node():
    with pytest.warns(RuntimeWarning, match="Y did not converge"):
        short = pf.Model(EDGE, pf.simulate(EDGE, 50, seed=1)).fit(10, 2, seed=1, progress=False)
    assert "Y did not converge" in short.summary().note.item()
    assert "Y did not converge" in repr(short)


def test_arviz_reads_the_fit(fit):
    fit.add_log_likelihood()
    idata = fit.add_posterior_predictive(seed=1)
    assert "rate_ratio[NF-κB -> p44/42]" in az.summary(idata).index
    loo = az.loo(idata)
    # Leaving a cell out costs about as many nats in all as there are parameters.
    assert 0 < fit.log_density().to_numpy().sum() - loo.elpd < 20
    assert np.isfinite(az.psense(idata, var_names="rate_ratio")["rate_ratio"]).all()
    az.plot_trace(idata, var_names="rate_ratio")
    az.plot_forest(idata, var_names="rate_ratio")
    az.plot_ppc_dist(idata, num_samples=5)
    plt.close("all")


def test_a_group_too_large_for_memory_holds_a_named_subsample(fit, monkeypatch):
    whole = fit.add_log_likelihood()["log_likelihood"]["cells"]
    monkeypatch.setattr(pointwise, "MAX_GROUP_VALUES", 50_000)
    group = fit.add_log_likelihood()["log_likelihood"]
    assert "50 of 400 cells" in group.attrs["subsample"]
    np.testing.assert_allclose(group["cells"], whole.sel(cell=group["cell"]))


def test_a_new_process_gets_the_same_summary_and_predictions(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    script = (
        "import sys, pathflow_bayes as pf; fit = pf.load(sys.argv[1]); "
        "print(fit.summary().to_csv(), fit.predict(n=5, seed=1).to_csv(), fit.plot_pathway().svg)"
    )
    command = [sys.executable, "-X", "utf8", "-c", script, tmp_path / "fit.nc"]
    printed = subprocess.run(command, capture_output=True, check=True).stdout.decode()
    for expected in (fit.summary().to_csv(), fit.predict(n=5, seed=1).to_csv()):
        assert expected in printed
    loaded = pf.load(tmp_path / "fit.nc")
    xr.testing.assert_identical(loaded.idata["posterior"], fit.idata["posterior"])
    assert loaded.model.plan.settings == fit.model.plan.settings


def test_a_damaged_file_is_named_and_a_failed_save_keeps_the_old_one(fit, tmp_path):
    path = tmp_path / "fit.nc"
    fit.save(path)
    whole = path.read_bytes()
    unsavable = pf.Fit(fit.model, fit.idata.copy())
    unsavable.idata.attrs["note"] = {"not": "netCDF"}
    with pytest.raises(TypeError):
        unsavable.save(path)
    assert path.read_bytes() == whole and list(tmp_path.iterdir()) == [path]
    path.write_bytes(whole[: len(whole) // 2])
    with pytest.raises(ValueError, match=r"fit\.nc is truncated"):
        pf.load(path)


def test_a_fit_saved_in_format_1_opens():
    old = pf.load(REFERENCE / "fit_format_1.nc")
    expected = pd.read_csv(REFERENCE / "fit_format_1.csv", index_col="edge")
    np.testing.assert_allclose(old.summary()[expected.columns], expected, rtol=1e-6)
    assert old.predict(pf.Inhibit("Raf", 0.5), n=10, seed=1).Erk.notna().all()


def test_what_a_user_adds_to_the_pymc_model_is_fitted():
    model = pf.Model(EDGE, vignette("first_order"), totals={"Y": 15}, parent_noise=0)
    alone = np.log(quick(model).idata["posterior"]["rate_ratio"].values)
    with model.pymc as joint:
        pm.Normal("assay", pm.math.log(joint["rate_ratio"][0]), alone.std(), observed=np.log(0.3))
        pm.Deterministic("half", 1 / joint["rate_ratio"][0])
    posterior = quick(model).idata["posterior"]
    both = np.log(posterior["rate_ratio"].values)
    # Two measurements of equal weight: the mean halfway, and half the variance.
    assert both.mean() == pytest.approx((alone.mean() + np.log(0.3)) / 2, abs=0.2 * alone.std())
    assert both.std() == pytest.approx(alone.std() / 2**0.5, rel=0.15)
    np.testing.assert_allclose(posterior["half"], np.exp(-both[..., 0]))
