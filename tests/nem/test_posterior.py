from itertools import product

import arviz
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from pathflow_bayes import nem
from pathflow_bayes.nem import jumps
from tests.nem import oracles


@pytest.mark.parametrize(("size", "count"), [(4, 355), (5, 6_942), (6, 209_527), (7, 9_535_241)])
def test_enumeration_counts_the_closed_graphs(size, count):
    screen = nem.simulate(size, 30, strength=8, seed=0).screen
    assert nem.posterior(screen, unattached=0.2, workers=1).n_graphs == count


@pytest.mark.parametrize(
    ("unattached", "scale"), [(0.2, 1), (0.0, 1), (None, 1), (0.2, 700), (None, 700)]
)
def test_the_exact_posterior_matches_brute_force(unattached, scale):
    ratios = np.random.default_rng(1).normal(0, scale, (12, 3)).round(-2 if scale > 1 else 3)
    prior = nem.EdgePrior([[0, 0.9, 0.5], [0.2, 0, 0.5], [0.5, 0.5, 0]], forbidden=["S3 -> S1"])
    screen, graphs = nem.Screen.from_log_ratios(ratios), oracles.closed_graphs(3)
    shares = (np.arange(200) + 0.5) / 200 if unattached is None else [unattached]
    logs = np.array([[oracles.joint_logs(ratios, graph, w) for w in shares] for graph in graphs])
    priors = [prior.reaches(screen.signals).log_prior(graph) for graph in graphs]
    weights = softmax(np.logaddexp.reduce(logs, axis=-1).sum(axis=-1) + np.c_[priors])
    found = nem.posterior(screen, prior, unattached=unattached)
    close = {"abs": 1e-4 if unattached is None else 1e-9}
    edges = np.einsum("gw,gij->ij", weights, graphs) - np.eye(3)
    attachments = np.einsum("gw,gwej->ej", weights, softmax(logs, axis=-1))
    assert found.edge_probabilities.to_numpy() == pytest.approx(edges, **close)
    assert found.attachment_probabilities.to_numpy() == pytest.approx(attachments, **close)
    assert found.top_probabilities == pytest.approx(np.sort(weights.sum(axis=1))[:-11:-1], **close)
    assert found.unattached == pytest.approx(weights.sum(axis=0) @ shares, **close)


@pytest.mark.parametrize("strength", [1, 3])
def test_graphs_that_the_ceiling_skips_do_not_matter(strength):
    screen = nem.simulate(4, 200, strength=strength, seed=2).screen
    graphs = oracles.closed_graphs(4)
    likelihoods = np.exp(screen.log_ratios.to_numpy() @ graphs).mean(axis=-1)
    nodes, widths = np.polynomial.legendre.leggauss(101)  # Exact for 200 effects.
    shares = (nodes[:, None, None] + 1) / 2
    logs = np.log(shares + (1 - shares) * likelihoods).sum(axis=-1)
    weights = softmax(logs + np.log(widths)[:, None]).sum(axis=0)
    edges = np.tensordot(weights, graphs, 1) - np.eye(4)
    assert nem.posterior(screen).edge_probabilities.to_numpy() == pytest.approx(edges, abs=1e-5)


def test_with_no_data_the_sampler_returns_the_prior():
    screen = nem.Screen.from_log_ratios(np.full((1, 4), np.nan))
    found = nem.posterior(screen, method="mcmc", draws=8000, top=400, seed=1, workers=1)
    assert found.n_graphs == 355
    # 32,000 nearly independent draws give each graph 90, give or take 10.
    assert found.top_probabilities == pytest.approx(np.full(355, 1 / 355), rel=0.5)
    assert found.unattached == pytest.approx(0.5, abs=0.02)
    prior = nem.EdgePrior(nx.DiGraph([("S1", "S2"), ("S2", "S3")]), required=["S4 -> S3"])
    sampled = nem.posterior(screen, prior, method="mcmc", draws=4000, seed=1).edge_probabilities
    assert (sampled - nem.posterior(screen, prior).edge_probabilities).abs().max(axis=None) < 0.02


@pytest.mark.parametrize(("size", "unattached"), [(5, None), (6, 0.2)])
def test_the_sampler_and_its_jumps_match_enumeration_on_weak_data(size, unattached):
    screen = nem.simulate(size, 50, strength=1, seed=size).screen
    exact = nem.posterior(screen, unattached=unattached, workers=1)
    never_content = {"draws": 1500, "tolerance": 0, "max_sweeps": 3000, "seed": 1, "workers": 1}
    sampled = nem.posterior(screen, unattached=unattached, method="mcmc", **never_content)
    assert exact.top_probabilities[0] < 0.5
    assert (sampled.edge_probabilities - exact.edge_probabilities).abs().max(axis=None) < 0.02


def test_jumps_stay_closed_and_undo_themselves():
    graphs = oracles.closed_graphs(4)
    rng = np.random.default_rng(0)
    learned = jumps.learn_jumps(graphs[rng.choice(355, 8)], lambda _: 0.0, True, rng)
    made, (there, back) = 0, np.zeros((2, 4, 4), np.uint8)
    for graph, number in product(graphs, range(len(learned.starts) - 1)):
        if jumps.propose_jump(learned, number, graph, True, there):
            made += 1
            assert oracles.is_closed(there)
            assert jumps.propose_jump(learned, number, there, True, back)
            assert (back == graph).all()
    assert made > 100


def test_chains_agree_on_twenty_signals_and_arviz_reads_them():
    screen = nem.simulate(20, 400, strength=3, seed=0).screen
    found = nem.posterior(screen, tolerance=0.05, draws=300, seed=1, workers=1)
    assert found.converged
    assert found.idata["posterior"]["edge"].shape == (4, 300, 380)
    assert arviz.rhat(found.idata, var_names=["unattached"])["unattached"] < 1.05


def test_chains_that_disagree_are_reported_and_seeds_fix_the_draws():
    screen = nem.simulate(10, 50, strength=1, seed=1).screen
    with pytest.warns(UserWarning, match="chains disagree"):
        one, two = (
            nem.posterior(screen, draws=20, max_sweeps=40, seed=1, workers=w) for w in (1, 2)
        )
    assert not one.converged
    assert "DISAGREE" in repr(one)
    assert np.ptp(one.disagreements.iloc[0]) == pytest.approx(one.disagreement)
    assert one.idata.equals(two.idata)


def test_lags_match_brute_force():
    truth = nx.DiGraph([("A", "B", {"lag": 1}), ("B", "C", {"lag": 1})])
    course = nem.simulate_time_course(truth, [1, 2], 15, strength=1, seed=1).course
    lags, logs = np.array(list(product(range(3), repeat=6))), []
    ratios = np.hstack([screen.log_ratios for screen in course.screens.values()])
    for row in lags:
        matrix = np.zeros((3, 3))
        matrix[~np.eye(3, dtype=bool)] = row
        delays = nx.floyd_warshall_numpy(nx.DiGraph(matrix))
        shown = np.vstack([delays <= 1, delays <= 2])
        logs.append(
            oracles.log_likelihood(ratios, shown, 0.2) + np.log(np.where(row, 0.15, 0.7)).sum()
        )
    expected = np.column_stack([softmax(logs) @ (lags == lag) for lag in (1, 2)])
    found = nem.dynamic_posterior(course, edge_probability=0.3, unattached=0.2, draws=4000, seed=1)
    assert found.lag_probabilities.to_numpy() == pytest.approx(expected, abs=0.02)


def test_edges_and_lags_are_recovered():
    truth = oracles.random_lag_graph(np.random.default_rng(0))
    course = nem.simulate_time_course(truth, range(1, 9), 120, seed=0).course
    found = nem.dynamic_posterior(course, draws=400, tolerance=0.05, seed=1, workers=1)
    assert set(found.graph.edges(data="lag")) == set(truth.edges(data="lag"))


def test_lags_are_in_the_units_of_the_times():
    truth = nx.DiGraph([("A", "B", {"lag": 30})])
    course = nem.simulate_time_course(truth, [0, 15, 30, 60], 80, seed=1).course
    prior = nem.EdgePrior(forbidden=["B -> A"])
    found = nem.dynamic_posterior(course, prior, seed=1)
    assert found.lags.loc["A", "B"] == 30
    assert found.edge_probabilities.loc["B", "A"] == 0


def test_time_course_mistakes_are_named():
    table = pd.DataFrame({"time": [1, 1, 2, 2], "gene": list("abab"), "A": [0, 1, 5, 0]})
    with pytest.raises(ValueError, match=r"At time 2: Effect 'a'"):
        nem.TimeCourse.from_binary(table, 0.1, 0.1)
    with pytest.raises(ValueError, match="No effect appears at two times"):
        nem.TimeCourse.from_log_ratios(table.drop(columns="gene"))
    with pytest.raises(ValueError, match="'a' has several rows"):
        nem.TimeCourse.from_log_ratios(table.assign(gene="a"))
