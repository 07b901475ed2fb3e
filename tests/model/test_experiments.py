"""One seeded experiment for each trap. The benchmarks repeat them a hundred times."""

import numpy as np
import pytest

import pathflow_bayes as pf
from tests import experiments
from tests.ode import log_noise, steady_cells

pytestmark = pytest.mark.filterwarnings("ignore:.*did not converge")


def quick(model):
    return model.fit(400, 2, seed=1, progress=False)


def interval(model, edge):
    return quick(model).summary(0.995).loc[edge, ["lower", "upper"]]


@pytest.mark.parametrize(
    "trap",
    [
        "declared_noise",
        "undeclared_noise",
        "zeros_below_a_limit",
        "zeros_at_random",
        "negatives",
        "randomised_zeros",
        "undeclared_samples",
        "inhibitor",
        "size_factor",
        "hidden_node",
        "feedback",
    ],
)
def test_the_interval_holds_the_truth(trap):
    made = getattr(experiments, trap)(np.random.default_rng(0))
    low, high = interval(made.model, made.edge)
    assert 0 < low < made.truth < high < np.inf


def test_coverage_is_near_nominal_and_the_naive_models_is_not():
    held = np.zeros(2)
    for rng in map(np.random.default_rng, range(12)):
        parent = rng.lognormal(1, 0.8, 1000)
        scatter = {"Y": lambda level, rng=rng: level + rng.normal(0, 1, 1000)}
        rates = {"Y": lambda x: (0.1 * x["X"], 1.0)}
        cells = steady_cells(rates, {"X": parent}, {"Y": 100}, scatter)
        cells["X"] *= rng.lognormal(0, 0.5, 1000)
        for place, noise in enumerate((0.5, 0)):
            model = pf.Model(experiments.EDGE, cells, totals={"Y": 100}, parent_noise=noise)
            row = quick(model).summary().iloc[0]
            held[place] += row.lower < 0.1 < row.upper
    # At 95%, fewer than 9 of 12 has a chance of 0.002.
    assert held[0] >= 9 and held[1] <= 6


def test_a_shared_size_is_no_edge_once_it_is_declared():
    made = experiments.unrelated_but_for_size(np.random.default_rng(0))
    assert not quick(made.model).summary().detected.item()
    assert quick(made.naive).summary().detected.item()


def test_groups_give_fold_changes_and_a_drift_verdict():
    rng, time = np.random.default_rng(0), np.repeat([0, 5, 30], 500)
    rates = {
        "Y": lambda x: (np.where(time == 30, 0.6, 0.3) * x["X"], 1.0),
        "Z": lambda x: (0.3 * x["X"], 1.0),
    }
    scatter = {name: log_noise(rng, 1500, 0.1) for name in rates}
    cells = steady_cells(rates, {"X": rng.gamma(2, 2, 1500)}, {"Y": 100, "Z": 100}, scatter)
    fit = quick(pf.Model(pf.Pathway.parse("X -> Y\nX -> Z"), cells.assign(t=time), group="t"))
    folds = fit.groups(prob=0.995).loc["X -> Y"]
    assert list(folds.index) == ["0", "5", "30"]
    assert 1.7 < folds.fold_lower["30"] < 2 < folds.fold_upper["30"] < 2.3
    assert fit.drift().drifts.to_dict() == {"X -> Y": True, "X -> Z": False}


def test_efficacy_abundance_clamp_and_a_dose_as_parent():
    rng, drug = np.random.default_rng(0), np.repeat(["none", "both", "held"], 500)
    both, dose = drug == "both", rng.choice([0.0, 1, 3, 10, 30], 1500)
    rates = {"Y": lambda x: (np.where(both, 0.3, 1) * 0.2 * x["EGF"], 1.0)}
    totals, scatter = {"Y": np.where(both, 50, 100)}, {"Y": log_noise(rng, 1500, 0.1)}
    cells = steady_cells(rates, {"EGF": dose}, totals, scatter, {"Y": 2.0}).assign(drug=drug)
    cells.loc[drug == "held", "Y"] = rng.normal(500, 1, 500)
    treatments = {"both": [pf.Inhibit("EGF"), pf.Abundance("Y")], "held": pf.Clamp("Y")}
    model = pf.Model(
        pf.Pathway.parse("EGF -> Y"), cells, condition="drug", perturbations=treatments
    )
    fit = quick(model)
    found = fit.parameters().droplevel("of")["median"]
    assert fit.summary()["median"].item() == pytest.approx(0.2, rel=0.06)
    assert (found["efficacy"], found["fold"]) == pytest.approx((0.7, 0.5), abs=0.03)


def test_a_missing_marker_costs_only_the_terms_that_need_it():
    chain = pf.Pathway.parse("A -> B -> C")
    cells = pf.simulate(chain, 300, seed=1)
    gappy = cells.assign(C=cells.C.mask(cells.index < 100), unused=np.nan)
    whole, partial = (quick(pf.Model(chain, table)) for table in (cells, gappy))
    assert whole.summary().loc["A -> B"].equals(partial.summary().loc["A -> B"])
    assert partial.log_density().notna().sum().to_dict() == {"B": 300, "C": 200}


def test_each_sample_can_be_fitted_by_itself():
    rng, sample = np.random.default_rng(0), np.repeat(["a", "b"], 300)
    rates = {"Y": lambda x: (np.where(sample == "a", 0.2, 0.3) * x["X"], 1.0)}
    cells = steady_cells(rates, {"X": rng.gamma(2, 2, 600)}, {"Y": 100})
    cells = cells.assign(Y=cells.Y + rng.normal(0, 1, 600), sample=sample)
    known = {"condition": "sample", "perturbations": {"b": pf.Inhibit("X", 0.5)}}
    model = pf.Model(experiments.EDGE, cells, totals={"Y": 100}, **known)
    fits = model.fit_each("sample", 400, 2, seed=1, progress=False)
    medians = {label: fit.summary()["median"].item() for label, fit in fits.items()}
    assert medians == pytest.approx({"a": 0.2, "b": 0.6}, rel=0.02)
    assert fits["a"].summary().scope.item() == "within this sample"
