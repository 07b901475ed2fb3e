import numpy as np
import pytest
from scipy import stats

import pathflow_bayes as pf
from pathflow_bayes.ask.structure.evidence import weigh
from pathflow_bayes.ask.structure.mechanisms import Mechanism, mechanisms
from pathflow_bayes.ask.structure.noise_shape import log_shape_evidence
from tests.structure.integrals import (
    CASES,
    NU,
    TOTAL,
    by_annealing,
    by_prior_draws,
    scored_density,
    small_panel,
)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
AMOUNTS = {"totals": {"Y": TOTAL}, "likelihood": pf.StudentT(NU)}


@pytest.mark.parametrize("case", ["saturating", "not saturating", "useless activator"])
def test_evidence_matches_an_integral_written_out_by_hand(case):
    (ratio, mechanism), rng = CASES[case], np.random.default_rng(0)
    panel = small_panel(ratio, 30, rng, **AMOUNTS)
    exact = by_prior_draws(panel.cells.frame, mechanism, 16)
    assert weigh(panel, mechanism, rng).kinetic == pytest.approx(exact, abs=0.5)


@pytest.mark.parametrize("options", [{}, {"replicate": "donor"}], ids=["one sample", "donors"])
def test_evidence_of_intensities_matches_slow_annealing(options):
    (ratio, mechanism), rng = CASES["not saturating"], np.random.default_rng(0)
    panel = small_panel(ratio, 45, rng, **options)
    exact = by_annealing(scored_density(panel, mechanism), rng, 800, 150)
    assert weigh(panel, mechanism, rng).kinetic == pytest.approx(exact, abs=0.5)


def test_the_prior_in_which_parents_matter_integrates_to_one():
    rng = np.random.default_rng(0)
    prior = scored_density(small_panel(0.3, 30, rng), CASES["useless activator"][1]).over([])
    assert by_annealing(prior, rng, 1000, 60) == pytest.approx(0, abs=0.2)


def test_a_few_weighted_cells_stand_in_for_thousands():
    rng, mechanism = np.random.default_rng(0), CASES["saturating"][1]
    panel = small_panel(0.3, 1600, rng, **AMOUNTS)
    exact = by_annealing(scored_density(panel, mechanism), rng, 200, 100)
    assert weigh(panel, mechanism, rng).kinetic == pytest.approx(exact, abs=0.5)


def test_more_cells_speak_more_against_a_useless_parent():
    def penalty(count):
        rng = np.random.default_rng(0)
        panel = small_panel(0.3, count, rng)
        one, two = (weigh(panel, CASES[c][1], rng) for c in ("saturating", "useless activator"))
        return one.total - two.total

    assert 0 < penalty(50) < penalty(1000) - 3


def test_the_mechanisms_of_a_set_of_parents_share_all_the_probability():
    found = mechanisms("Y", {"A": 1, "B": 0, "C": -1})
    # With 0, 1, 2 and 3 activators there are 1, 1, 2 and 5 ways to group them.
    assert len(found) == 1 + 3 * 1 + 3 * 2 + 5
    assert sum(found.values()) == pytest.approx(1)
    assert sum(p for law, p in found.items() if "C" in law.deactivators) == pytest.approx(0.9)
    assert mechanisms("Y", {}) == {Mechanism("Y"): 1.0}


def test_a_free_shape_gains_what_the_true_density_would_and_costs_little():
    rng = np.random.default_rng(0)
    assert -0.11 < log_shape_evidence(rng.random(2000)) < 0.5
    skewed = rng.beta(1.5, 3, 2000)
    best = stats.beta.logpdf(skewed, 1.5, 3).sum()
    assert 0.85 * best < log_shape_evidence(skewed) < best
