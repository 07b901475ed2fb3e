"""The joint PyMC model, its submodels, and the machine code that stands in for them."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from scipy import integrate, stats

import pathflow_bayes as pf
from pathflow_bayes.compile.programs import compile_block
from pathflow_bayes.describe.likelihoods import NUMPY
from pathflow_bayes.describe.loops import log_jacobian

CASCADE = pf.Pathway.parse("A -> B\nB -> C\nA -| C")


def evaluate(model, outputs, point):
    """In Python, with no rewrites: slow for each call, but there is nothing to compile."""
    mode = pytensor.compile.Mode("py", None)
    return pytensor.function(model.value_vars, outputs, mode, on_unused_input="ignore")(*point)


def random_point(model, seed=0):
    rng = np.random.default_rng(seed)
    return [0.3 * rng.standard_normal(value.type.shape) for value in model.value_vars]


def test_joint_density_is_the_sum_of_the_submodels_and_matches_scipy():
    totals = {"B": 100, "C": 100}
    cells = pf.simulate(CASCADE, 50, totals=totals, seed=1)
    options = {"likelihood": pf.StudentT(nu=4), "parent_noise": 0}
    priors = {"A -> B": pf.Prior("Normal", mu=-1, sigma=1), "B.noise": pf.Prior("Normal", sigma=2)}
    joint = pf.Model(CASCADE, cells, totals=totals, priors=priors, **options).pymc
    assert {variable.name.split("::")[0] for variable in joint.basic_RVs} == {"B", "C"}
    point = dict(zip(map(str, joint.value_vars), random_point(joint), strict=True))

    rest = pf.Model(pf.Pathway.parse("B -> C\nA -| C"), cells, totals={"C": 100}, **options).pymc
    second = evaluate(rest, rest.logp(), [point[value.name] for value in rest.value_vars])
    log_ratio, log_noise = point["B::log_ratio[A -> B]"], point["B::log_noise"]
    u = np.exp(log_ratio) * cells.A
    first = stats.t.logpdf(cells.B, 4, 100 * u / (1 + u), np.exp(log_noise)).sum()
    first += stats.norm.logpdf(log_ratio, -1, 1) + stats.norm.logpdf(log_noise, 0, 2)
    assert evaluate(joint, joint.logp(), point.values()) == pytest.approx(first + second)


def awkward_cells():
    rng = np.random.default_rng(0)
    cells = pf.simulate(CASCADE, 120, seed=2)
    cells["B"] += rng.normal(0, 25, 120)
    cells.loc[:20, ["A", "C"]] = 0.0
    cells.loc[115:, "C"] = np.nan
    labels = {name: rng.integers(3, size=120) for name in ("donor", "time", "drug")}
    return cells.assign(DNA=rng.lognormal(size=120), **labels)


TREATED = {
    "condition": "drug",
    "perturbations": {1: pf.Inhibit("A"), 2: [pf.Abundance("C"), pf.Activate("B", 2.0)]},
}
EVERY_PRIOR = {
    "A -> C": pf.Prior("TruncatedNormal", sigma=1, lower=-3, upper=2),
    "B -> C": {"alpha": pf.Prior("StudentT", nu=3, sigma=1), "gamma": pf.Prior("Laplace", b=1)},
    "A & B -| C": pf.Prior("SkewNormal", sigma=1, alpha=2),
    "C.basal": pf.Prior("Uniform", lower=-4, upper=1),
    "C.noise": pf.Prior("Cauchy", alpha=0, beta=1),
    "A -> C.hill": pf.Prior("Logistic", s=1),
}
SHAPES = {
    "zeros, negatives and size": ("A & B -> C", {"size": "DNA"}),
    "gamma": ("A -> C\nB -| C\nC [sites=2]", {"likelihood": "gamma"}),
    "binomial": ("A -> C", {"likelihood": "beta_binomial", "totals": {"C": 200.5}}),
    "design": ("A -> C\nB -> C", {"replicate": "donor", "group": "time", **TREATED}),
    "hidden": ('A -> H -> C\nH [hidden]\nC [response="1 - exp(-k * u)"]', {}),
    "loop": ("A -> B -> C\nC -| B", {}),
    "priors": (
        "A -> C [hill=free]\nB -> C\nA & B -| C\nC [basal=free]",
        {"priors": EVERY_PRIOR, "parent_noise": 0},
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_machine_code_gives_pymcs_density_and_its_gradient(shape):
    text, options = SHAPES[shape]
    model = pf.Model(pf.Pathway.parse(text), awkward_cells(), **options)
    (block,) = model.plan.blocks
    density = compile_block(block, model.plan.data(block)).density
    point = random_point(model.pymc)
    flat = np.concatenate([np.ravel(part) for part in point])[None]
    height, slope = density.with_gradient(flat)
    assert height[0] == pytest.approx(evaluate(model.pymc, model.pymc.logp(), point), rel=1e-9)
    assert density(flat) == pytest.approx(height)
    steps = 1e-5 * np.eye(density.dimension)
    differences = (density(flat + steps) - density(flat - steps)) / 2e-5
    np.testing.assert_allclose(slope[0], differences, rtol=1e-4, atol=2e-3)


def test_a_loops_joint_density_integrates_to_one_only_with_its_jacobian():
    loop = pf.Pathway.parse("X -> A -> B\nB -| A")
    grid = np.linspace(1, 99, 300)
    a, b = (part.ravel() for part in np.meshgrid(grid, grid))
    cells = pd.DataFrame({"X": 1.0, "A": a, "B": b})
    plan = pf.Model(loop, cells, totals={"A": 100, "B": 100}, likelihood="gamma").plan
    known = {"X -> A": 3.0, "A -> B": 0.02, "B -| A": 0.08, "A": 0.1, "B": 0.1}

    def value(_, owner):
        return known[owner]

    members = [(r.equation, r.data() | {("follows",): 1.0}) for r in plan.readings.values()]
    conditionals = 0.0
    for equation, data in members:
        noise = {"noise": 0.1, "total": 100.0}
        location, _ = equation.expectation(lambda k, *n: known.get(n[0]), data, NUMPY)
        conditionals += equation.likelihood.log_density(
            data["observed",], location, 0, noise, NUMPY
        )

    def mass(logs):
        return integrate.trapezoid(integrate.trapezoid(np.exp(logs).reshape(300, 300), grid), grid)

    assert mass(conditionals + log_jacobian(members, value, NUMPY)) == pytest.approx(1, abs=1e-3)
    assert mass(conditionals) < 0.85


def test_parent_noise_matches_the_integral_over_the_true_parent():
    rng = np.random.default_rng(0)
    true = rng.lognormal(1, 0.8, 20_000)
    cells = pd.DataFrame({"X": true * rng.lognormal(0, 0.3, 20_000), "Y": rng.random(20_000)})
    model = pf.Model(pf.Pathway.parse("X -> Y"), cells, totals={"Y": 15}, parent_noise=0.3)
    reading = model.plan.readings["Y"]
    mean, variance = reading.equation.expectation(
        lambda *_: 0.3, reading.data(rows=np.arange(20)), NUMPY
    )
    logs = np.linspace(-5, 7, 2001)[:, None]
    weights = stats.norm.pdf(logs, 1, 0.8) * stats.norm.pdf(np.log(cells.X[:20]), logs, 0.3)
    levels = 15 / (1 + 1 / (0.3 * np.exp(logs))) + 0 * weights
    expected = np.average(levels, 0, weights)
    np.testing.assert_allclose(mean, expected, rtol=0.01)
    np.testing.assert_allclose(variance, np.average((levels - expected) ** 2, 0, weights), 0.03)


def test_prior_predictive_cells_span_the_data():
    cells = pf.simulate(CASCADE, 30, seed=1)
    tree = pf.Model(CASCADE, cells).prior_predictive(100, seed=1)
    assert list(tree["prior"]["rate_ratio"].edge) == ["A -> B", "B -> C", "A -| C"]
    low, high = np.quantile(tree["prior_predictive"]["C::observed"], [0.05, 0.95])
    assert low < cells.C.min() and cells.C.max() < high


def test_the_model_does_not_leak_into_a_users_own():
    with pm.Model() as own:
        assert pf.Model(CASCADE, pf.simulate(CASCADE, 30, seed=1)).pymc.free_RVs
    assert not own.named_vars
