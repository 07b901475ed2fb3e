from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

from pathflow_bayes import nem
from pathflow_bayes.nem.mixture import Mixture
from tests.nem.oracles import wrong_edges

NAMES = ["mkk4/hep", "NF_kB", "AKT", "AKT1", "Ca2+"]
CHAIN = list(pairwise(NAMES))


@pytest.mark.parametrize("kind", ["log_ratios", "binary", "pvalues"])
def test_odd_names_replicates_and_missing_entries(kind):
    truth = nem.simulate(CHAIN, 600, kind=kind, replicates=3, strength=3, seed=1)
    table = truth.table.mask(np.random.default_rng(0).random(truth.table.shape) < 0.1)
    found = nem.search(getattr(nem.Screen, f"from_{kind}")(table))
    assert found.screen.signals == tuple(NAMES)
    assert wrong_edges(found.graph, truth.graph) == 0


def test_columns_that_pandas_renamed_are_replicates():
    table = pd.DataFrame([[1, 2, 4, 8]], columns=["a", "a.1", "Nkx2.1", "a.2"])
    assert nem.Screen.from_log_ratios(table).log_ratios.iloc[0].to_dict() == {"a": 11, "Nkx2.1": 4}
    apart = nem.Screen.from_log_ratios(table, targets={"a.1": "b", "Nkx2.1": None})
    assert apart.log_ratios.iloc[0].to_dict() == {"a": 9, "b": 2}


@pytest.mark.parametrize("signals", [4, 12])
def test_huge_ratios_give_the_right_graph(signals):
    truth = nem.simulate(signals, 40 * signals, seed=2)
    table = truth.table.copy()
    effect = truth.attachments.first_valid_index()
    table.loc[effect, truth.attachments[effect]] = 800
    assert wrong_edges(nem.search(nem.Screen.from_log_ratios(table)).graph, truth.graph) == 0
    truth = nem.simulate(signals, 15 * signals, kind="binary", replicates=800, seed=2)
    assert truth.graph.edges
    assert wrong_edges(nem.search(truth.screen, seed=1).graph, truth.graph) == 0


def test_p_values_of_0_and_1_and_empty_columns_stay_finite():
    truth = nem.simulate(CHAIN, 500, kind="pvalues", strength=4, seed=3)
    table = truth.table.round(2).assign(zeros=0.0, ones=1.0, missing=np.nan)
    assert {0, 1} <= set(table["AKT1"])
    assert np.isfinite(nem.Screen.from_pvalues(table).log_ratios).all(axis=None)
    found = nem.search(nem.Screen.from_pvalues(table[NAMES]))
    assert wrong_edges(found.graph, truth.graph) == 0


def test_a_column_of_zeros_is_upstream_of_nothing():
    truth = nem.simulate(CHAIN, 300, kind="binary", replicates=2, seed=4)
    found = nem.search(nem.Screen.from_binary(truth.table.assign(silent=0), 0.05, 0.15))
    assert found.graph.out_degree("silent") == 0
    assert wrong_edges(found.graph.subgraph(NAMES), truth.graph) == 0


def test_the_mixture_recovers_its_parts_and_gives_a_density():
    rng = np.random.default_rng(0)
    p = np.concatenate([rng.random(25_000), rng.beta(0.2, 1, 15_000), rng.beta(1, 12, 10_000)])
    fit = Mixture.fit(p)
    assert (fit.uniform, fit.near_zero, fit.a) == pytest.approx((0.5, 0.3, 0.2), abs=0.02)
    assert fit.b == pytest.approx(12, rel=0.15)
    logs = np.linspace(-200, 0, 200_001)
    density = np.exp(fit.log_ratios(np.exp(logs)) + logs)
    assert integrate.trapezoid(density, logs) == pytest.approx(1, abs=1e-3)


def test_error_rates_are_estimated():
    truth = nem.simulate(8, 1500, kind="binary", false_positive=0.08, false_negative=0.25, seed=5)
    assert nem.Screen.from_binary(truth.table).error_rates == pytest.approx((0.08, 0.25), abs=0.03)


def test_expression_against_one_control():
    rng = np.random.default_rng(6)
    truth = nem.simulate(
        CHAIN, 800, kind="binary", false_positive=1e-9, false_negative=1e-9, seed=6
    )
    shifts = truth.table.assign(mock=0).mul(rng.choice([-4, 4], 800), axis=0)
    shifts = pd.concat([shifts] * 3, axis=1)
    table = 8 + (shifts + rng.normal(size=shifts.shape)).mul(rng.gamma(8, 0.05, 800), axis=0)
    screen = nem.Screen.from_expression(table, "mock")
    assert wrong_edges(nem.search(screen).graph, truth.graph) == 0
    unmoved = screen.pvalues["AKT"][truth.table["AKT"] == 0]
    assert stats.kstest(unmoved, "uniform").pvalue > 0.001


@pytest.mark.parametrize(
    ("kind", "value", "message"),
    [
        ("binary", 5, "0, 1 or missing"),
        ("pvalues", 1.2, "between 0 and 1"),
        ("log_ratios", np.inf, "a log ratio is a number"),
        ("log_ratios", "high", "a log ratio is a number"),
        ("densities", -1, "positive"),
    ],
)
def test_a_bad_entry_is_located(kind, value, message):
    table = pd.DataFrame({"rel": [1, 1], "key": [1, value]}, ["AttA", "puc"])
    with pytest.raises(ValueError, match=rf"'puc' \(row 2\), column 'key'.*{value}.*{message}"):
        getattr(nem.Screen, f"from_{kind}")(table)


def test_other_mistakes_are_named():
    table = pd.DataFrame({"rel": [1.0, 0], "key": [0, 1.0]})
    with pytest.raises(ValueError, match="add up to less than 1"):
        nem.Screen.from_binary(table, 0.6, 0.5)
    with pytest.raises(ValueError, match="Did you mean 'rel'"):
        nem.Screen.from_expression(table, "Rel")
    with pytest.raises(ValueError, match="need replicates"):
        nem.Screen.from_expression(table, "rel")
    with pytest.raises(ValueError, match="Effects belong in rows"):
        nem.Screen.from_log_ratios(np.zeros((3, 600)))
    with pytest.raises(ValueError, match=r"'Control' \(number 3\) would be read as a perturbed"):
        nem.Screen.from_binary(table.assign(Control=0), 0.1, 0.1)
    assert "CTRL" in nem.Screen.from_log_ratios(table.assign(CTRL=0)).signals
    with pytest.raises(ValueError, match="TimeCourse"):
        nem.Screen.from_log_ratios(table.assign(time=[1, 2]))
    with pytest.raises(ValueError, match="from_log_ratios"):
        nem.search(table)
