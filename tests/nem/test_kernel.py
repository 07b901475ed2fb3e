import subprocess
import sys

import numba
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pathflow_bayes import nem
from pathflow_bayes.nem import kernel, moves
from pathflow_bayes.nem.adoption import adoption
from pathflow_bayes.nem.climbing import new_guide
from pathflow_bayes.nem.problem import scorer
from tests.nem.oracles import closed_graphs, is_closed, log_likelihood

seeds = st.integers(0, 2**32 - 1)


def random_closed(rng, size):
    graph = ((rng.random((size, size)) < 1.2 / size) | np.eye(size, dtype=bool)).astype(np.uint8)
    moves.close(graph)
    return graph


@given(seeds, st.sampled_from([0.1, 3, 40, 900]), st.sampled_from([0.0, 1e-6, 0.3]))
def test_updates_match_a_plain_score_at_any_size_of_ratio(seed, scale, unattached):
    rng = np.random.default_rng(seed)
    ratios = rng.normal(0, scale, (37, 6))
    evidence, state = scorer(nem.Screen.from_log_ratios(ratios), unattached)
    for _ in range(8):
        graph = random_closed(rng, 6)
        expected = pytest.approx(log_likelihood(ratios, graph, unattached), rel=1e-11, abs=1e-7)
        assert kernel.rescore(evidence, state, graph) == expected
        assert kernel.commit(evidence, state, graph) == expected


def test_the_kernel_can_be_called_from_compiled_code_with_boolean_matrices():
    @numba.njit
    def scores(evidence, state, first, second):
        return kernel.load(evidence, state, first), kernel.rescore(evidence, state, second)

    rng = np.random.default_rng(0)
    ratios, graphs = rng.normal(0, 2, (30, 5)), [random_closed(rng, 5) for _ in range(2)]
    found = scores(*scorer(nem.Screen.from_log_ratios(ratios), 0.2), *(g > 0 for g in graphs))
    assert found == pytest.approx([log_likelihood(ratios, graph, 0.2) for graph in graphs])


def test_combined_knock_downs_and_attachment_priors_follow_the_formula():
    rng = np.random.default_rng(1)
    table = pd.DataFrame(rng.normal(0, 3, (20, 5)), columns=["A", "B", "C", "A+B", "C + B"])
    weights = pd.DataFrame(rng.random((20, 3)) * [1, 1, 0], columns=list("ABC"))
    screen = nem.Screen.from_log_ratios(table).with_attachment_prior(weights)
    targets = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [0, 1, 1]])
    shares = weights.div(weights.sum(axis=1), axis=0).to_numpy()
    for graph in closed_graphs(3):
        expected = log_likelihood(table, targets @ graph > 0, 0.2, shares)
        assert nem.score(screen, graph, 0.2) == pytest.approx(expected)


def test_the_learned_share_is_the_best_one():
    truth = nem.simulate(6, 400, unattached=0.4, seed=1)
    best = max(nem.score(truth.screen, truth.graph, w) for w in np.linspace(0.3, 0.5, 101))
    assert best <= nem.score(truth.screen, truth.graph) < best + 0.01


@given(seeds, st.integers(2, 9))
def test_every_step_keeps_a_graph_closed_and_the_samplers_undo_themselves(seed, size):
    rng = np.random.default_rng(seed)
    graph = random_closed(rng, size)
    new, back, scratch = graph.copy(), graph.copy(), graph.copy()
    for _ in range(20):
        (i, j), k = rng.choice(size, 2, replace=False), int(rng.integers(size))
        for kind in range(moves.REVERSIBLE_KINDS):
            if moves.propose(graph, kind, i, j, k, new, scratch):
                assert is_closed(new)
                assert moves.propose(new, kind, i, j, k, back, scratch)
                assert (back == graph).all()
        moves.step(graph, int(rng.integers(4)), i, j)
        assert is_closed(graph)


def test_importing_nem_loads_nothing_heavy():
    heavy = "{'pymc', 'pytensor', 'arviz', 'matplotlib'}"
    check = f"import sys, pathflow_bayes.nem; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_compiled_code_is_cached_on_disk():
    run = (
        "from pathflow_bayes import nem; nem.search(nem.simulate(9, 50, seed=0).screen); "
        "print(len(nem.climbing.climb.stats.cache_misses))"
    )
    nem.search(nem.simulate(9, 50, seed=0).screen)
    assert subprocess.check_output([sys.executable, "-c", run], text=True).strip() == "0"


@given(seeds, st.integers(2, 9), st.sampled_from([1, 900]))
def test_an_adoption_is_closed_and_leaves_the_state_where_it_was(seed, size, scale):
    rng = np.random.default_rng(seed)
    evidence, state = scorer(nem.Screen.from_log_ratios(rng.normal(0, scale, (20, size))), 0.2)
    graph, factors = random_closed(rng, size), new_guide(evidence).factors
    score = kernel.load(evidence, state, graph)
    for node in range(size):
        moved = adoption(evidence, state, factors, node)
        assert moved is None or is_closed(moved)
        assert (state.graph == graph).all()
        assert state.scalars[kernel.SCORE] == pytest.approx(score)


def test_a_signal_that_was_cut_off_is_adopted_by_its_parent():
    chain = [("A", "B"), ("B", "C"), ("C", "D")]
    evidence, state = scorer(nem.simulate(chain, 400, strength=3, seed=0).screen, 0.2)
    truth = np.triu(np.ones((4, 4), np.uint8))
    cut = truth.copy()
    moves.place(cut, 3, 3)
    kernel.load(evidence, state, cut)
    assert (adoption(evidence, state, new_guide(evidence).factors, 3) == truth).all()
