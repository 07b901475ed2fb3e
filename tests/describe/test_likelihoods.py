"""The densities against SciPy's, and their draws against the densities."""

import numpy as np
import pytest
from scipy import integrate, stats

import pathflow_bayes as pf
from pathflow_bayes.describe.likelihoods import NUMPY

AMOUNTS = {"noise": 0.3, "nu": 5.0, "total": 15.0, "overdispersion": 0.1}
INTENSITIES = {"noise": 0.3, "nu": 5.0, "cofactor": 2.0, "offset": 0.0}
Y, COUNTS = np.array([0.4, 2.7, 6.0, 14.2]), np.arange(16.0)


def density(likelihood, y, noise, level=6.0):
    location = likelihood.link(level, noise, NUMPY)
    return np.exp(likelihood.log_density(y, location, 0.0, noise, NUMPY))


@pytest.mark.parametrize(
    ("likelihood", "y", "noise", "expected"),
    [
        (pf.StudentT(), Y, AMOUNTS, stats.t.pdf(Y, 5, 6, 0.3)),
        (pf.StudentT(nu=3), Y, AMOUNTS, stats.t.pdf(Y, 3, 6, 0.3)),
        (
            pf.StudentT(),
            Y - 1,
            INTENSITIES,
            stats.t.pdf(np.arcsinh((Y - 1) / 2), 5, np.arcsinh(3), 0.3) / np.hypot(Y - 1, 2),
        ),
        (pf.Gamma(), Y, AMOUNTS, stats.gamma.pdf(Y, 1 / 0.09, scale=6 * 0.09)),
        (pf.Binomial(), COUNTS, AMOUNTS | {"overdispersion": 0}, stats.binom.pmf(COUNTS, 15, 0.4)),
        (pf.Binomial(True), COUNTS, AMOUNTS, stats.betabinom.pmf(COUNTS, 15, 3.6, 5.4)),
    ],
)
def test_density_is_scipys(likelihood, y, noise, expected):
    np.testing.assert_allclose(density(likelihood, y, noise), expected, rtol=2e-5)


def test_a_value_between_two_counts_is_not_rounded():
    two, three = stats.binom.pmf([2, 3], 15, 0.4)
    found = density(pf.Binomial(), np.array(2.7), {"total": 15.0})
    assert found == pytest.approx(0.3 * two + 0.7 * three)


@pytest.mark.parametrize(
    ("likelihood", "asymmetry"), [(pf.StudentT(), 1.0), (pf.StudentT(), 0.6), (pf.Gamma(), 1.0)]
)
def test_intensity_density_is_proper_and_matches_scores_and_draws(likelihood, asymmetry):
    noise = INTENSITIES | {"asymmetry": asymmetry}
    location = likelihood.link(3.0, noise, NUMPY)
    grid = 2 * np.sinh(np.linspace(-9, 12, 20_001))
    below = integrate.cumulative_trapezoid(density(likelihood, grid, noise, 3.0), grid)
    assert below[-1] == pytest.approx(1, abs=1e-4)

    def cdf(y):
        return np.interp(y, grid[1:], below)

    scores = likelihood.score(Y - 1, location, 0.0, noise, NUMPY)
    np.testing.assert_allclose(stats.norm.cdf(scores), cdf(Y - 1), atol=2e-4)
    drawn = likelihood.draw(np.random.default_rng(0), np.full(5000, location), 0.0, noise)
    assert stats.kstest(drawn, cdf).pvalue > 0.001
    assert stats.kstest(drawn * 1.1, cdf).pvalue < 0.001
