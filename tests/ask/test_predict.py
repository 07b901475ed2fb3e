import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp

import pathflow_bayes as pf
from tests.ode import log_noise, steady_cells

CELLS = 1500
CHAIN = pf.Pathway.parse("X -> A -> B")


def fitted(pathway, cells, **options):
    return pf.Model(pathway, cells, **options).fit(1000, 2, seed=1, workers=1, progress=False)


def chain(active=1.0, total=100.0, x=None, seed=0):
    """The same cells, with the same noise, whatever the treatment."""
    rng = np.random.default_rng(seed)
    inputs = {"X": rng.lognormal(0, 0.8, CELLS)}
    noise = {name: rng.normal(0, 1.5, CELLS) for name in "AB"}
    return steady_cells(
        {"A": lambda v: (0.5 * v["X"], 1.0), "B": lambda v: (0.03 * active * v["A"], 1.0)},
        inputs if x is None else {"X": np.full(CELLS, x)},
        {"A": total, "B": 100.0},
        {name: lambda level, e=e: np.maximum(level + e, 0.01) for name, e in noise.items()},
    )


@pytest.fixture(scope="module")
def fit():
    return fitted(CHAIN, chain(), totals={"A": 100, "B": 100}, parent_noise=0)


@pytest.mark.parametrize(
    ("perturbation", "truth"),
    [
        (pf.Inhibit("A", 0.9), {"active": 0.1}),
        (pf.Inhibit("A"), {"active": 0.0}),
        (pf.Activate("A", 3), {"active": 3.0}),
        (pf.Abundance("A", 0.5), {"total": 50.0}),
        (pf.Abundance("A", 4), {"total": 400.0}),
        (pf.Clamp("X", 2.0), {"x": 2.0}),
        ([pf.Clamp("X", 2.0), pf.Inhibit("A", 0.5)], {"x": 2.0, "active": 0.5}),
    ],
)
def test_each_cells_counterfactual_is_the_odes(fit, perturbation, truth):
    found, wanted = fit.counterfactual(perturbation, seed=1), chain(**truth)
    for name in "XAB":
        assert np.mean(np.abs(found[name] - wanted[name])) < 0.005 * wanted[name].mean() + 0.1


def test_a_perturbation_that_does_nothing_changes_no_cell(fit):
    found = fit.counterfactual(pf.Inhibit("X", 0.0), seed=1)
    np.testing.assert_allclose(found[["X", "A", "B"]], chain(), rtol=1e-9)


def test_a_loaded_fit_predicts_the_same_cells(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    drug = pf.Inhibit("A", efficacy=0.9)
    found = fit.predict(drug, seed=1)
    pd.testing.assert_frame_equal(pf.load(tmp_path / "fit.nc").predict(drug, seed=1), found)
    assert len(found) == 10_000
    assert not found.equals(fit.predict(drug, seed=2))
    assert found.B.mean() == pytest.approx(chain(0.1).B.mean(), rel=0.02)
    assert found.B.std() == pytest.approx(chain(0.1).B.std(), rel=0.05)


def test_extrapolation_is_named(fit):
    near, far = (fit.predict(pf.Clamp("X", x), n=500, seed=1) for x in (1.0, 500.0))
    assert not near.extrapolated.any()
    assert not near.attrs["notes"]
    assert far.extrapolated.all()
    assert "X is far above the range on which A" in far.attrs["notes"][0]


def test_effect_and_dose_response_hold_the_truth(fit):
    row = fit.effect(pf.Inhibit("A", 0.9), prob=0.999).loc["B"]
    assert row.change_lower < chain(0.1).B.mean() - chain().B.mean() < row.change_upper
    assert row.change_upper - row.change_lower < 0.06 * abs(row.change)
    curve = fit.dose_response(pf.Inhibit("A"), [0, 1, 9], ic50=1.0)
    wanted = [chain(active).B.mean() for active in (1, 0.5, 0.1)]
    np.testing.assert_allclose(curve.table.predicted, wanted, rtol=0.015)
    assert len(curve.plot().axes) == 1


def test_time_course_follows_the_ode_through_hidden_nodes_and_two_sites():
    pathway = pf.Pathway.parse("X -> H -> Y\nH [hidden, total=1]\nY [sites=2, total=100]")
    rng = np.random.default_rng(0)
    rates = {"H": lambda v: (v["X"], 1.0), "Y": lambda v: (4 * v["H"], 1.0)}
    x, noise = rng.lognormal(0, 1, 300), rng.normal(0, 0.1, 300)
    cells = steady_cells(
        rates, {"X": x}, {"H": 1, "Y": 100}, {"Y": lambda y: y + noise}, two_sites=["Y"]
    )
    course = fitted(pathway, cells, parent_noise=0).time_course(
        pf.Inhibit("X", 0.8), {"H": 0.5, "Y": 2.0}, [0, 0.5, 1, 2, 4, 30]
    )

    def change(_, state):
        h, half, y = state.reshape(3, -1)
        up = 2 * (4 * h * half - y)
        return np.ravel(
            [0.5 * (0.2 * x * (1 - h) - h), 2 * (4 * h * (1 - half - y) - half) - up, up]
        )

    u = 4 * x / (1 + x)
    start = np.ravel([u / 4, u / (1 + u + u**2), u**2 / (1 + u + u**2)])
    times = course.table.loc["Y"].index
    solved = solve_ivp(change, (0, 30), start, t_eval=times, rtol=1e-7).y
    np.testing.assert_allclose(course.table.predicted, 100 * solved[600:].mean(axis=0), atol=0.4)


def test_feedback_is_carried_round_the_loop():
    def loop(active):
        rng = np.random.default_rng(3)
        inputs = {name: rng.lognormal(0, 0.6, 800) for name in "XW"}
        rates = {
            "A": lambda v: (2 * v["X"], 1 + 0.2 * active * v["B"]),
            "B": lambda v: (0.02 * v["A"] * v["W"], 1.0),
        }
        scatter = {name: log_noise(rng, 800, 0.04) for name in "AB"}
        return steady_cells(rates, inputs, dict.fromkeys("AB", 100), scatter)

    pathway = pf.Pathway.parse("X -> A\nB -| A\nA & W -> B")
    fit = fitted(pathway, loop(1), totals={"A": 100, "B": 100}, likelihood="gamma", parent_noise=0)
    found = fit.predict(pf.Inhibit("B", 0.6), n=800, seed=1)
    np.testing.assert_allclose(found[["A", "B"]].mean(), loop(0.4)[["A", "B"]].mean(), rtol=0.02)
    assert (found.stable_states == 1).all()


def test_noisy_parents_censoring_and_a_fitted_efficacy():
    def measured(active, seed):
        rng = np.random.default_rng(seed)
        x = rng.lognormal(3, 0.7, 2000)
        rates = {"Y": lambda v: (0.03 * active * v["X"], 1.0)}
        cells = steady_cells(rates, {"X": x}, {"Y": 500}, {"Y": log_noise(rng, 2000, 0.15)})
        return cells.assign(X=x * rng.lognormal(0, 0.25, 2000), Y=cells.Y.clip(lower=25))

    cells = pd.concat([measured(1, 1).assign(drug="no"), measured(0.2, 2).assign(drug="yes")])
    fit = fitted(
        pf.Pathway.parse("X -> Y"), cells, condition="drug", perturbations={"yes": pf.Inhibit("X")}
    )
    found, wanted = fit.predict(pf.Inhibit("X"), seed=1), measured(0.2, 1)
    assert found.Y.mean() == pytest.approx(wanted.Y.mean(), rel=0.04)
    assert (found.Y == 25).mean() == pytest.approx((wanted.Y == 25).mean(), abs=0.03)
    # A parent that is moved is not shrunk back to where it was fitted.
    knocked = fit.predict(pf.Abundance("X", 0.2), seed=1)
    assert knocked.Y.mean() == pytest.approx(wanted.Y.mean(), rel=0.05)
    unchanged = fit.counterfactual(pf.Inhibit("X", 0), seed=1)
    np.testing.assert_allclose(unchanged.Y, cells.Y)


def test_counts_stay_counts_and_missing_cells_stay_missing():
    rng = np.random.default_rng(0)
    x = rng.gamma(2, 2, 1000)
    cells = pd.DataFrame({"X": x, "Y": rng.binomial(40, 0.3 * x / (1 + 0.3 * x))})
    cells.loc[5, "X"] = np.nan
    pathway = pf.Pathway.parse("X -> Y\nY [total=40]")
    found = fitted(pathway, cells, likelihood="binomial", parent_noise=0).counterfactual(
        pf.Inhibit("X", 0.5), seed=1
    )
    assert list(np.flatnonzero(found.Y.isna())) == [5]
    assert (found.Y.dropna() % 1 == 0).all()
    assert found.Y.mean() == pytest.approx(np.mean(40 * 0.15 * x / (1 + 0.15 * x)), rel=0.02)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.predict(pf.Inhibit("a")), "unknown node 'a'. Did you mean 'A'"),
        (lambda fit: fit.predict("A"), "not one of pf.Inhibit"),
        (lambda fit: fit.predict(pf.Activate("A")), "give its fold"),
        (lambda fit: fit.predict(n=0), "n=0"),
        (lambda fit: fit.effect(pf.Inhibit("B")), "No measured node lies downstream"),
        (lambda fit: fit.dose_response(pf.Inhibit("A"), [0, 10]), "between 0 and 1"),
        (lambda fit: fit.time_course(pf.Inhibit("X"), {"A": 1}), "off-rate of 'B'"),
        (lambda fit: fit.time_course(pf.Inhibit("X"), 1, [-1]), "none negative"),
    ],
)
def test_bad_requests_are_explained(fit, call, message):
    with pytest.raises(ValueError, match=message):
        call(fit)
