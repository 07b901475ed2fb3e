import numpy as np
import pandas as pd
import pytest

import pathflow_bayes as pf
from tests.ode import steady_cells

RATIOS = {"wild type": 0.3, "twin": 0.3, "mutant": 0.6}


@pytest.fixture(scope="module")
def fit():
    rng = np.random.default_rng(0)
    line = pd.Series(np.repeat(list(RATIOS), 300))
    ratio, noise = line.map(RATIOS).to_numpy(), rng.normal(0, 0.3, 900)
    rates, scatter = (
        {"Y": lambda v: (ratio * v["X"], 1.0)},
        {"Y": lambda y: (y + noise).clip(0, 15)},
    )
    cells = steady_cells(rates, {"X": rng.gamma(2, 2, 900)}, {"Y": 15}, scatter).assign(line=line)
    model = pf.Model(pf.Pathway.parse("X -> Y"), cells, totals={"Y": 15}, group="line")
    return model.fit(1000, 2, seed=1, workers=1, progress=False)


def test_exceeds_is_the_share_of_draws(fit):
    draws = fit.idata["posterior"]["rate_ratio"].values
    assert fit.exceeds("X->Y", np.quantile(draws, 0.2)).probability == pytest.approx(0.8, abs=0.001)
    found = fit.exceeds("X -> Y", 0.5, group="mutant", prob=0.999)
    assert found.probability == 1
    assert found.difference_lower < 0.1 < found.difference_upper
    assert fit.exceeds("X -> Y", 0.5, group="twin").probability == 0


def test_differs_tells_a_mutant_from_a_twin(fit):
    found = fit.differs("X -> Y", "mutant", "wild type", prob=0.999)
    assert found.probability == found.probability_greater == 1
    assert found.difference_lower < 0.3 < found.difference_upper
    assert found.fold_lower < 2 < found.fold_upper
    assert fit.differs("X -> Y", "twin", "wild type").probability < 0.01


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.exceeds("X -> Z", 1), "unknown edge 'X -> Z'"),
        (lambda fit: fit.exceeds("X -> Y", -1), "must be a positive number"),
        (lambda fit: fit.differs("X -> Y", "Mutant", "twin"), "Did you mean 'mutant'"),
        (lambda fit: fit.differs("X -> Y", "twin", "twin"), "two different groups"),
    ],
)
def test_bad_requests_are_explained(fit, call, message):
    with pytest.raises(ValueError, match=message):
        call(fit)
