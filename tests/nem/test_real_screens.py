import pandas as pd
import pytest

from pathflow_bayes import datasets, nem
from tests.nem.oracles import REFERENCE

ACCEPTED = {("tak", "rel"), ("tak", "key"), ("rel", "key"), ("key", "rel"), ("tak", "mkk4hep")}


@pytest.fixture(scope="module")
def read(data_dir):
    return lambda name: pd.read_csv(data_dir / "screens" / f"{name}.csv", index_col=0)


@pytest.fixture(scope="module")
def binary(read):
    return nem.Screen.from_binary(read("boutros_discrete").iloc[:, 8:], 0.13, 0.05)


@pytest.fixture(scope="module")
def density(read):
    return nem.Screen.from_log_ratios(read("boutros_log_density"))


def test_all_355_scores_match_bioconductor(binary, density):
    expected = pd.read_csv(REFERENCE / "boutros_scores.csv").fillna("")
    assert len(expected) == 355
    for _, edges, *scores in expected.itertuples():
        graph = [edge.split(">") for edge in edges.split()]
        found = [nem.score(screen, graph, w) for screen in (binary, density) for w in (0.2, 0)]
        found.append(nem.score(density, graph, attachment="map"))
        assert found == pytest.approx(scores, abs=1e-8, rel=0)


@pytest.mark.parametrize("unattached", [None, 0.2])
@pytest.mark.parametrize(
    "method", ["auto", "exhaustive", "greedy", "pairwise", "triples", "modules", "annealing"]
)
def test_searches_find_the_accepted_network(binary, method, unattached):
    found = nem.search(binary, method=method, unattached=unattached, seed=1)
    assert set(found.graph.edges) == ACCEPTED


def test_permutation_p_values_are_exact(binary, density):
    test = nem.permutation_test(binary, nem.search(binary))
    assert test.exact
    assert test.p_value == pytest.approx(2 / 24)
    support = nem.bootstrap(density, 300, nem.EdgePrior(sparsity=3), unattached=0.2, seed=1)
    assert set(support.graph.edges) == ACCEPTED - {("rel", "key")}
    assert nem.permutation_test(density, support).p_value == pytest.approx(1 / 24)


def test_expression_values_give_the_published_calls_and_network(data_dir, read):
    values = datasets.boutros(data_dir)
    screen = nem.Screen.from_expression(values, stimulated="LPS", unstimulated="control")
    assert (screen.calls.to_numpy() == read("boutros_discrete").to_numpy()).all()
    assert screen.error_rates == pytest.approx((0.13, 0.05), abs=0.01)
    assert set(nem.search(screen).graph.edges) == ACCEPTED


def test_mediator(read):
    screen = nem.Screen.from_log_ratios(read("mediator_log_odds"))
    for seed in range(5):
        assert nem.search(screen, unattached=1 / 9, seed=seed).score > 14134.565
    found = nem.search(nem.Screen.from_pvalues(read("mediator_pvalues")), seed=1)
    # The two parts of one submodule, in Niederberger et al.
    assert {"Med31", "Med7N"} in map(set, found.groups)


def test_ivanova_time_course_runs(read):
    course = nem.TimeCourse.from_binary(read("ivanova_time_course"))
    with pytest.warns(UserWarning, match="chains disagree"):
        result = nem.dynamic_posterior(course, draws=100, max_sweeps=100, seed=1, workers=1)
    assert result.attachment_probabilities.shape == (122, 7)
    assert result.graph.has_edge("Sox2", "Nanog")
