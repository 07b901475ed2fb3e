from itertools import permutations

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from pathflow_bayes import datasets, nem
from pathflow_bayes.describe.pathway import Pathway
from pathflow_bayes.nem.strategies import STRATEGIES
from tests.nem import oracles
from tests.nem.oracles import BEST_KNOWN, reference_table, wrong_edges


@pytest.mark.parametrize("name", BEST_KNOWN)
def test_auto_reaches_the_best_known_score(name):
    screen = nem.Screen.from_log_ratios(reference_table(name))
    found = nem.search(screen, unattached=1 / (len(screen.signals) + 1), seed=0)
    assert found.score > BEST_KNOWN[name] - 0.006


def test_the_defaults_make_at_most_four_errors_on_the_large_screens():
    errors = 0
    for name in list(BEST_KNOWN)[3:]:
        found = nem.search(nem.Screen.from_log_ratios(reference_table(name)), seed=1)
        errors += (found.matrix != reference_table(f"{name}_truth").to_numpy()).sum()
    assert errors <= 4


@pytest.mark.parametrize("attachment", ["marginal", "map"])
@pytest.mark.parametrize("unattached", [None, 0, 0.3])
@pytest.mark.parametrize("scale", [1, 500])
def test_exhaustive_is_the_maximum(attachment, unattached, scale):
    screen = nem.Screen.from_log_ratios(np.random.default_rng(scale).normal(0, scale, (25, 4)))
    options = {"unattached": unattached, "attachment": attachment}
    best = max(nem.score(screen, graph, **options) for graph in oracles.closed_graphs(4))
    assert nem.search(screen, method="exhaustive", **options).score == pytest.approx(best)


@pytest.mark.parametrize("attachment", ["marginal", "map"])
@pytest.mark.parametrize("method", STRATEGIES)
def test_every_search_returns_a_closed_graph_that_obeys_the_prior(method, attachment):
    truth = nem.simulate(list(zip("ABCDE", "BCDEF", strict=True)), 300, strength=3, seed=1)
    free = nem.search(truth.screen, method=method, attachment=attachment, seed=1)
    assert wrong_edges(free.graph, truth.graph) <= 2
    prior = nem.EdgePrior(required=["F -> D", "D -> B"], forbidden=["A -> E"])
    found = nem.search(truth.screen, prior, method=method, attachment=attachment, seed=1)
    assert oracles.is_closed(found.matrix)
    assert found.graph.has_edge("F", "B")
    assert not found.graph.has_edge("A", "E")
    assert found.score == nem.score(truth.screen, found, prior=prior, attachment=attachment)


@pytest.mark.parametrize("method", STRATEGIES)
@pytest.mark.parametrize("signals", [1, 2, 5])
def test_no_evidence_gives_no_edges(method, signals):
    screen = nem.Screen.from_log_ratios(np.zeros((3, signals)))
    assert not nem.search(screen, method=method, seed=1).graph.edges


def test_combined_knock_downs_are_searched():
    truth = nem.simulate(10, 600, kind="binary", false_positive=1e-9, false_negative=1e-9, seed=3)
    shown = truth.table
    doubles = {
        f"{a}+{b}": shown[a] | shown[b] for a, b in zip(shown, list(shown)[1:], strict=False)
    }
    shown = shown.assign(**doubles)
    screen = nem.Screen.from_log_ratios(
        np.random.default_rng(0).normal(0, 2, shown.shape) + 4 * shown - 2
    )
    assert wrong_edges(nem.search(screen, seed=1).graph, truth.graph) == 0


def test_too_large_an_exhaustive_search_is_refused():
    screen = nem.simulate(8, 10, seed=0).screen
    with pytest.raises(ValueError, match="method='auto'"):
        nem.search(screen, method="exhaustive")
    with pytest.raises(ValueError, match="method='mcmc'"):
        nem.posterior(screen, method="exact")


def test_results_as_groups_pathways_and_attachments():
    pathway = Pathway.parse("A -> B -> C -> B\nC -> D\nE")
    truth = nem.simulate(pathway, 500, strength=5, seed=2)
    found = nem.search(truth.screen)
    assert found.groups == [("A",), ("E",), ("B", "C"), ("D",)]
    assert set(found.reduction.edges) == {(("A",), ("B", "C")), (("B", "C"), ("D",))}
    assert nem.score(truth.screen, found.to_pathway()) == pytest.approx(found.score)
    assert nx.is_directed_acyclic_graph(found.to_pathway(loops=False).to_networkx())
    homes = truth.attachments.replace({"B": "B <-> C", "C": "B <-> C"}).fillna("")
    assert (found.attachments["attached_to"].fillna("") == homes).mean() > 0.97
    assert found.unattached == pytest.approx(0.2, abs=0.06)


def test_selection_keeps_the_attached_effects():
    truth = nem.simulate(5, 1000, unattached=0.8, strength=4, seed=3)
    found = nem.select_effects(truth.screen)
    attached = set(truth.attachments.dropna().index)
    assert len(attached - set(found.screen.effects)) < 10
    assert len(found.screen.effects) < 400
    assert wrong_edges(found.graph, truth.graph) == 0


def test_the_data_overrule_a_prior_as_it_loosens():
    truth = datasets.simulated_screen()
    wrong = Pathway.parse("Erk -> Mek -> Raf")
    path = nem.scale_path(truth.screen, wrong, [1e-4, 10], seed=1)
    assert path.table[["kept", "dropped"]].to_numpy().tolist() == [[3, 0], [0, 3]]
    assert wrong_edges(path.networks[10].graph, truth.graph) == 0


def test_the_bootstrap_matches_exact_searches_on_any_number_of_workers():
    screen = nem.simulate(5, 60, strength=1.5, seed=4).screen
    runs = [nem.bootstrap(screen, 200, seed=1, workers=w).edge_probabilities for w in (1, 3)]
    pd.testing.assert_frame_equal(*runs)
    exact = nem.bootstrap(screen, 200, method="exhaustive", seed=1).edge_probabilities
    assert ((exact > 0.1) & (exact < 0.9)).any(axis=None)
    assert (runs[0] - exact).abs().max(axis=None) <= 0.05


def test_tasks_give_the_same_result_on_a_cluster():
    distributed = pytest.importorskip("distributed")
    screen = nem.simulate(6, 80, strength=1.5, seed=4).screen

    def results(workers):
        options = {"seed": 1, "workers": workers}
        sampled = nem.posterior(screen, method="mcmc", draws=50, tolerance=0.045, **options)
        return [
            nem.bootstrap(screen, 10, **options).edge_probabilities,
            nem.search(screen, method="annealing", restarts=2, **options).adjacency,
            sampled.edge_probabilities,
        ]

    local = results(1)
    where = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.Client(n_workers=1, threads_per_worker=1, **where) as client:
        for remote, expected in zip(results(client), local, strict=True):
            pd.testing.assert_frame_equal(remote, expected)


def test_permutation_tests_count_or_sample():
    truth = nem.simulate(12, 300, seed=5)
    sampled = nem.permutation_test(truth.screen, truth.graph, 199, seed=1)
    assert (sampled.exact, sampled.p_value) == (False, 1 / 200)
    counted = nem.permutation_test(truth.screen, [("S01", "S02")])
    assert (counted.exact, len(counted.null_scores)) == (True, 12 * 11)
    assert nem.permutation_test(truth.screen, []).p_value == 1


@pytest.mark.parametrize("scale", [1, 200])
@pytest.mark.parametrize("unattached", [None, 0, 0.3])
def test_relabelled_graphs_score_as_they_do_alone(scale, unattached):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(0, 2 * scale, (300, 4)), columns=["A", "B", "C", "A+C"])
    screen = nem.Screen.from_log_ratios(table).with_attachment_prior({"A": 3, "B": 0})
    test = nem.permutation_test(screen, [("A", "B"), ("B", "C")], unattached=unattached)
    alone = [nem.score(screen, [(a, b), (b, c)], unattached) for a, b, c in permutations("ABC")]
    assert sorted(test.null_scores) == pytest.approx(sorted(alone), rel=1e-10)
