"""The samplers against quadrature, and against each other."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import pathflow_bayes as pf
from pathflow_bayes.compile.native.program import Program
from pathflow_bayes.compile.programs import compile_block
from pathflow_bayes.infer.hamiltonian import HamiltonianSampler
from pathflow_bayes.infer.independence import IndependenceSampler
from pathflow_bayes.infer.modes import find_modes
from pathflow_bayes.infer.nuts import sample_nuts

LEVELS = np.array([0.025, 0.5, 0.975])
PRIOR = {"X -> Y": pf.Prior("Normal", mu=-1, sigma=2)}


def independence(density, modes, rng):
    sampler = IndependenceSampler(density, modes, rng)
    sampler.adapt(6, 0.6)
    return sampler.run(4, 1000, 4)


def hamiltonian(density, modes, rng):
    sampler = HamiltonianSampler(density, modes, rng)
    sampler.adapt()
    return sampler.run(4, 1000)


def nuts(density, modes, rng):
    return sample_nuts(density, modes, 2, 1000, rng)


def errors_in_standard_errors(draws, grid, log_density):
    """How far the share of draws below each true quantile is from its level."""
    mass = special.softmax(log_density)
    quantiles = np.interp(LEVELS, np.cumsum(mass) - mass / 2, grid)
    sizes = np.array([az.ess((draws < q) * 1.0, method="mean") for q in quantiles])
    shares = np.mean(draws[..., None] < quantiles, axis=(0, 1))
    return np.abs(shares - LEVELS) / np.sqrt(LEVELS * (1 - LEVELS) / sizes)


def counted(rng, count, fraction, text="X -> Y"):
    """A model with the log ratio as its one parameter, and that posterior by SciPy on a grid."""
    cells = pd.DataFrame({"X": rng.choice([1.0, 1.1], count)})
    cells["Y"] = rng.binomial(15, fraction(0.3 * cells.X))
    options = {"likelihood": "binomial", "totals": {"Y": 15}, "priors": PRIOR}
    model = pf.Model(pf.Pathway.parse(text), cells, **options)
    grid, tally = np.linspace(-10, 8, 100_001), cells.value_counts()
    logs = stats.norm.logpdf(grid, -1, 2)
    for (x, y), times in tally.items():
        logs += times * stats.binom.logpmf(y, 15, fraction(np.exp(grid) * x))
    return model, grid, logs


# With 5,000 cells the moves are proposed on a stand-in; with 5 the posterior is skewed.
@pytest.mark.parametrize("count", [5, 5000])
@pytest.mark.parametrize("sampler", [independence, hamiltonian, nuts])
def test_quantiles_match_quadrature(sampler, count):
    rng = np.random.default_rng(count)
    model, grid, logs = counted(rng, count, lambda u: u / (1 + u))
    (block,) = model.plan.blocks
    density = compile_block(block, model.plan.data(block)).density
    chains = sampler(density, find_modes(density, rng), rng)
    draws = chains.points[..., 0]
    assert errors_in_standard_errors(draws, grid, logs).max() < 4
    assert errors_in_standard_errors(draws, grid, 1.7 * logs).max() > 4
    if sampler is independence:
        evidence = special.logsumexp(logs) + np.log(grid[1] - grid[0])
        assert chains.log_evidence == pytest.approx(evidence, abs=0.05)


def test_two_modes_get_their_true_weights():
    bell = 'X -> Y\nY [response="2 * u / (1 + u)^2"]'
    model, grid, logs = counted(np.random.default_rng(0), 60, lambda u: 2 * u / (1 + u) ** 2, bell)
    draws = np.log(model.fit(seed=1, progress=False).idata["posterior"]["rate_ratio"].values)
    assert 0.05 < special.softmax(logs)[grid > 0].sum() < 0.95
    assert errors_in_standard_errors(draws[..., 0], grid, logs).max() < 4


def test_nuts_on_request_is_recorded():
    model, grid, logs = counted(np.random.default_rng(0), 20, lambda u: u / (1 + u))
    fit = model.fit(1000, 2, seed=1, method="nuts", progress=False)
    assert fit.sampling.method.to_dict() == {"Y": "NUTS"}
    draws = np.log(fit.idata["posterior"]["rate_ratio"].values[..., 0])
    assert errors_in_standard_errors(draws, grid, logs).max() < 4


def test_blocks_of_one_shape_compile_once():
    def fit(text, count):
        given = pf.Pathway.parse(text)
        model = pf.Model(given, pf.simulate(given, count, seed=1), likelihood=pf.StudentT(nu=7.5))
        before = Program.compilations
        model.fit(400, 2, seed=1, progress=False)
        return Program.compilations - before

    assert 0 < fit("A -> B -> C", 1500) <= 5
    assert fit("Raf -> p44/42", 900) == 0
