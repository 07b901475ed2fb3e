import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pathflow_bayes as pf
from pathflow_bayes.ask.comparison.scale import Scale
from pathflow_bayes.parallel import map_tasks
from tests.mechanisms import OR, cells_of
from tests.ode import log_noise, steady_cells

EDGE = pf.Pathway.parse("A -> Y")
QUIET = {"workers": 1, "progress": False}


def amounts(pathway, cells, **options):
    return pf.Model(pathway, cells, totals={"Y": 100}, parent_noise=0, **options)


@pytest.fixture(scope="module")
def cells():
    return cells_of("AND: A & B", np.random.default_rng(0), 300, amounts=True)


@pytest.fixture(scope="module")
def fits(cells):
    pathways = {"AND": pf.Pathway.parse("A & B -> Y"), "OR": OR}
    return {n: amounts(p, cells).fit(500, 2, seed=1, **QUIET) for n, p in pathways.items()}


def test_the_true_mechanism_is_chosen_and_written_back(fits):
    found = fits["OR"].compare("Y", ["no_edge", "first_order", "and", "or", "log_linear"], **QUIET)
    assert found.best == found.table.index[0] == "AND: A & B"
    assert found.table.weight.iloc[0] > 0.99
    assert list(found.table.index[found.table.as_written]) == ["OR: A, B"]
    assert "as written does worse" in " ".join(repr(found).split())
    assert [edge.name for edge in found.pathway.edges] == ["A & B -> Y"]
    assert len(found.plot().axes[0].get_yticklabels()) == 6


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_the_table_agrees_with_arviz():
    # Few cells and an outlier, so that the smoothing has work to do.
    cells = cells_of("OR: A, B", np.random.default_rng(1), 40, amounts=True)
    cells.loc[0, "Y"] += 15
    pathways = {"OR": OR, "one": EDGE}
    fits = {n: amounts(p, cells).fit(500, 2, seed=1, **QUIET) for n, p in pathways.items()}
    ours = pf.compare(fits, **QUIET).table
    theirs = az.compare({n: fit.add_log_likelihood() for n, fit in fits.items()}, round_to="none")
    for column in ("elpd", "elpd_diff", "se", "dse", "p"):
        np.testing.assert_allclose(ours[column], theirs[column][ours.index], atol=0.05, rtol=0.015)


def test_unrelated_markers_cannot_be_told_from_no_edge():
    cells = cells_of("no edge", np.random.default_rng(2), 300, amounts=True)
    found = pf.compare(amounts(EDGE, cells), None, ["no_edge", "first_order", "A -| Y"], **QUIET)
    assert found["Y"].best == "no edge"
    assert "cannot tell these apart" in found["Y"].verdict
    assert ("Y", "A -| Y") in found.table.index
    assert not found.pathway.edges


def test_a_straight_line_in_log_log_scores_what_it_should_and_may_win():
    rng = np.random.default_rng(3)
    a = rng.lognormal(3, 1, 1000)
    cells = pd.DataFrame({"A": a, "Y": 9e4 * a**-2.5 * rng.lognormal(0, 0.2, 1000)})
    model = pf.Model(EDGE, cells, parent_noise=0)
    found = pf.compare(model, "Y", ["no_edge", "log_linear"], **QUIET)
    truth = stats.lognorm.logpdf(cells.Y, 0.2, scale=9e4 * a**-2.5).sum()
    assert found.table.elpd["log-linear baseline"] == pytest.approx(truth, abs=10)
    assert "beats every mechanism" in found.verdict


def test_where_both_are_right_the_baseline_scores_as_the_mechanism_does():
    rng = np.random.default_rng(3)
    a, errors = rng.lognormal(3, 1, 2000), stats.skewnorm.rvs(3, 0, 0.3, 2000, random_state=rng)
    cells = pd.DataFrame({"A": a, "Y": a * np.exp(errors)})
    found = pf.compare(pf.Model(EDGE, cells, parent_noise=0), "Y", ["log_linear"], **QUIET)
    assert list(found.table.elpd_diff) == pytest.approx([0, 0], abs=4)


def test_likelihoods_meet_on_one_scale_even_for_small_counts():
    rng = np.random.default_rng(4)
    a = rng.gamma(1, 1, 400)
    cells = pd.DataFrame({"A": a, "Y": rng.binomial(100, 0.01 * a / (1 + 0.01 * a))})
    found = pf.compare(amounts(EDGE, cells), "Y", ["student_t", "gamma", "binomial"], **QUIET)
    truth = stats.binom.logpmf(cells.Y, 100, 0.01 * a / (1 + 0.01 * a)).sum()
    assert found.table.index[0] == "first order: A + binomial"
    assert found.table.elpd.iloc[0] == pytest.approx(truth, abs=5)


@pytest.mark.parametrize("likelihood", [pf.StudentT(4), pf.Gamma(), pf.Binomial()])
def test_probabilities_of_counts_add_up_to_one(likelihood):
    noise = {"noise": 0.4, "total": 20.0}
    logs = Scale(0.5, np.inf, True).log_score(likelihood, np.arange(21.0), 2.3, 0.0, noise)
    assert np.exp(logs).sum() == pytest.approx(1, abs=1e-6)


def test_donors_are_held_out_and_their_differences_make_no_edge():
    rng = np.random.default_rng(5)
    donor = np.arange(300) % 3
    cells = cells_of("no edge", rng, 300, amounts=True, folds=np.array([0.6, 1, 1.7])[donor])
    model = amounts(EDGE, cells.assign(donor=donor), replicate="donor")
    held, left = (
        pf.compare(model, "Y", ["no_edge", "first_order"], by=by, **QUIET)
        for by in ("auto", "cells")
    )
    assert held.method.startswith("3 replicates (donor) held out")
    assert held.best == left.best == "no edge"
    # A donor that was never seen is harder to predict than a cell of one that was.
    assert held.table.elpd["no edge"] < left.table.elpd["no edge"] - 100


def test_a_loop_is_scored_by_its_joint_density():
    rng = np.random.default_rng(6)
    rates = {"A": lambda v: (v["X"], 1.0), "Y": lambda v: (0.02 * v["A"], 1.0)}
    scatter = {name: log_noise(rng, 300, 0.08) for name in rates}
    cells = steady_cells(rates, {"X": rng.lognormal(-1, 0.5, 300)}, {"A": 100, "Y": 100}, scatter)
    totals = {"A": 100, "Y": 100}
    model = pf.Model(pf.Pathway.parse("X -> A -> Y"), cells, totals=totals, parent_noise=0)
    # Y predicts A well, but only because it is A's child.
    found = pf.compare(model, "A", ["as_written", "X -> A\nY -> A"], **QUIET)
    assert "its loop (A, Y)" in found.method
    assert found.best == "first order: X"


def test_what_did_not_converge_gets_no_weight(fits, cells):
    stuck = pf.Fit(fits["AND"].model, fits["AND"].idata.copy(deep=True))
    stuck.idata["sampling"]["r_hat"].values[:] = 1.5
    found = pf.compare({"stuck": stuck, "OR": fits["OR"]}, **QUIET)
    assert found.table.weight.to_dict() == {"OR": 1.0, "stuck": 0.0}
    assert "Not converged" in found.verdict


def test_a_missing_value_costs_every_candidate_the_same_cell(cells):
    holed = cells.assign(B=cells.B.mask(cells.index < 100))
    found, wanted = (
        pf.compare(amounts(OR, table), "Y", ["A -> Y"], **QUIET) for table in (holed, cells[100:])
    )
    assert found.method == "PSIS-LOO on 200 cells"
    assert found.table.elpd.iloc[0] == pytest.approx(wanted.table.elpd.iloc[0], abs=0.7)


def test_workers_do_not_change_the_table(fits):
    one, two = (fits["OR"].compare("Y", ["and", "or"], workers=n, progress=False) for n in (1, 2))
    pd.testing.assert_frame_equal(one.table, two.table)


def test_many_cells_get_few_threads_however_many_cores_there_are(fits, monkeypatch):
    asked = []

    def one_by_one(function, tasks, workers, label):
        asked.append(workers)
        return map_tasks(function, tasks, 1)

    monkeypatch.setattr("os.cpu_count", lambda: 64)
    monkeypatch.setattr("pathflow_bayes.ask.comparison._CELLS_AT_ONCE", 900)
    monkeypatch.setattr("pathflow_bayes.ask.comparison.map_tasks", one_by_one)
    for workers in (None, 8):
        pf.compare(fits, workers=workers)
    assert asked == [3, 8]


def test_fits_of_different_cells_are_refused(fits, cells):
    for other, message in [(cells[1:], "has 299"), (cells[::-1], "Column 'A', row 299")]:
        pair = {"all": fits["OR"], "other": pf.Fit(amounts(OR, other), fits["OR"].idata)}
        with pytest.raises(ValueError, match=f"different cells.*{message}"):
            pf.compare(pair)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"node": "y"}, "unknown measured child 'y'. Did you mean 'Y'"),
        ({"node": "Y", "candidates": ["hil"]}, "unknown candidate 'hil'. Did you mean 'hill'"),
        ({"node": "Y", "candidates": ["C -> Y"]}, "unknown parent 'C'"),
        ({"node": "Y", "candidates": ["Y -> A"]}, "edges into 'Y' alone"),
        ({"node": "Y", "candidates": ["and"]}, "needs two parents"),
        ({"node": "Y", "candidates": ["binomial"]}, "needs the node's total"),
        ({"node": "Y", "candidates": []}, "is empty"),
        ({"node": "Y", "by": "donor"}, "unknown way to hold out 'donor'"),
        ({"parents": ["B"]}, "needs the node"),
    ],
)
def test_bad_requests_are_explained(cells, arguments, message):
    with pytest.raises(ValueError, match=message):
        pf.compare(pf.Model(EDGE, cells), **arguments)
