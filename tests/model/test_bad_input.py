"""Each mistake is named when the model is made, before anything compiles."""

import numpy as np
import pandas as pd
import pytest

import pathflow_bayes as pf
from pathflow_bayes.compile.native.program import Program

PATHWAY = pf.Pathway.parse("Raf -> Mek -> Erk")
CELLS = pf.simulate(PATHWAY, 60, seed=0).assign(drug=["none", "U0126"] * 30)
NORMAL = pf.Prior("Normal", sigma=1)


def with_value(column, value):
    cells = CELLS.astype({column: object})
    cells.loc[7, column] = value
    return cells


@pytest.mark.parametrize(
    ("cells", "options", "words"),
    [
        (CELLS.drop(columns="Mek"), {}, ["Mek", "Raf", "Erk", "hidden"]),
        (with_value("Erk", "n.d."), {}, ["'Erk'", "row 7", "'n.d.'"]),
        (with_value("Erk", np.inf), {}, ["'Erk'", "row 7", "inf"]),
        (with_value("Erk", 900.0), {"totals": {"Erk": 500}}, ["'Erk'", "row 7", "900", "500"]),
        (with_value("drug", None), {"replicate": "drug"}, ["'drug'", "row 7"]),
        (CELLS[:0], {}, ["empty"]),
        (CELLS.assign(Erk=3.0), {}, ["'Erk'", "one value"]),
        (CELLS, {"totals": {"Erc": 15}}, ["totals", "'Erc'", "Erk"]),
        (CELLS, {"totals": {"Erk": -1}}, ["totals", "-1", "positive"]),
        (CELLS, {"likelihood": "poisson"}, ["'poisson'", "student_t", "gamma"]),
        (CELLS, {"likelihood": "binomial"}, ["'Mek'", "total"]),
        (CELLS, {"priors": {"Raf -> Erk": NORMAL}}, ["priors", "'Raf -> Erk'", "Mek -> Erk"]),
        (CELLS, {"priors": {"Raf -> Mek": 0.3}}, ["priors", "0.3", "Prior"]),
        (CELLS, {"replicate": "donor"}, ["replicate", "'donor'", "drug"]),
        (CELLS, {"parent_noise": {"Erk": 0.3}}, ["parent_noise", "'Erk'", "Mek"]),
        (CELLS, {"parent_noise": {"Mek": 30}}, ["parent_noise", "30", "log"]),
        (CELLS, {"perturbations": {"U0126": pf.Inhibit("Mek")}}, ["condition="]),
        (
            CELLS,
            {"condition": "drug", "perturbations": {"U0126": pf.Inhibit("MEK1")}},
            ["U0126", "'MEK1'", "Mek"],
        ),
        (
            CELLS,
            {"condition": "drug", "perturbations": {"LY": pf.Inhibit("Mek")}},
            ["'LY'", "U0126"],
        ),
    ],
)
def test_the_error_names_the_place_the_value_and_the_choices(cells, options, words):
    compiled = Program.compilations
    with pytest.raises(ValueError) as caught:
        pf.Model(PATHWAY, cells, **options)
    assert [word for word in words if word not in str(caught.value)] == []
    assert Program.compilations == compiled


def test_an_efficacy_outside_its_range():
    with pytest.raises(ValueError, match=r"Mek.*efficacy=70.*between 0 and 1"):
        pf.Inhibit("Mek", efficacy=70)


def test_a_hidden_node_that_nothing_measured_depends_on():
    with pytest.raises(ValueError, match="depends on the hidden node 'Rsk'"):
        pf.Model(pf.Pathway.parse(f"{PATHWAY}\nErk -> Rsk\nRsk [hidden]"), CELLS)


@pytest.mark.parametrize("options", [{"draws": 0}, {"chains": 1.5}, {"method": "advi"}])
def test_bad_sampler_settings(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        pf.Model(PATHWAY, CELLS).fit(**options)


def test_the_users_table_is_left_as_it_was():
    cells = CELLS.astype({"Erk": "float32", "Mek": str})
    before = cells.copy()
    pf.Model(PATHWAY, cells)
    pd.testing.assert_frame_equal(cells, before)
