import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

from pathflow_bayes import nem
from pathflow_bayes.describe.beliefs import EdgePrior
from pathflow_bayes.describe.pathway import Pathway

TEXT = "Raf -> Mek [belief=0.9]\nMek -| Erk [belief=0.7]"
NAMES = ["Raf", "Mek", "Erk", "Akt"]
DIRECT = [[0, 0.9, 0, 0.5], [0, 0, 0.7, 0.5], [0, 0, 0, 0.5], [0.5, 0.5, 0.5, 0]]


def test_every_form_of_knowledge_gives_the_same_beliefs(tmp_path):
    pathway = Pathway.parse(TEXT)
    (tmp_path / "pathway.txt").write_text(TEXT)
    edges = nx.to_pandas_edgelist(pathway.to_networkx())
    signed = [pathway, pathway.to_networkx(), edges, tmp_path / "pathway.txt"]
    matrix = pd.DataFrame(DIRECT, NAMES, NAMES).iloc[::-1]
    matrix.to_csv(tmp_path / "matrix.csv", sep=";", decimal=",", index_label="gene")
    matrix.to_csv(tmp_path / "matrix.txt", sep="\t")
    for form in [*signed, DIRECT, matrix, *tmp_path.glob("matrix.*")]:
        assert EdgePrior(form).direct(NAMES).belief.tolist() == DIRECT
    for form in signed:
        assert EdgePrior(form).direct(NAMES).sign[[0, 1, 0], [1, 2, 2]].tolist() == [1, -1, 0]


def test_a_list_of_pairs_is_not_a_matrix():
    for edges in ([("Raf", "Mek"), ("Mek", "Erk")], ["Raf -> Mek", "Mek -> Erk"]):
        assert EdgePrior(edges).reaches(NAMES).belief[0].tolist() == [0, 1, 1, 0.5]


def test_beliefs_are_carried_along_paths_and_through_missing_genes():
    prior = EdgePrior(Pathway.parse(TEXT), required=["Raf -> Mek", "Mek -> Erk"], partial=True)
    reaches = prior.reaches(["Raf", "Erk"])
    assert reaches.belief.tolist() == [[0, 0.7], [0, 0]]
    assert reaches.required[0, 1]
    assert not prior.direct(["Raf", "Erk"]).required.any()
    doubts = np.full((3, 3), 0.5)
    doubts[0, 2] = 0
    assert EdgePrior(doubts).reaches(NAMES[:3]).belief[0, 2] == 0


def test_the_densities_are_laplace_with_the_scale_fixed_or_integrated_out():
    fixed = EdgePrior(DIRECT, 0.3).direct(NAMES)
    assert fixed.log_present[0, 1] == pytest.approx(stats.laplace.logpdf(1, 0.9, 0.3))
    mixed, _ = integrate.quad(
        lambda nu: stats.laplace.pdf(0, 0.9, nu) * stats.invgamma.pdf(nu, 1, scale=0.5), 0, np.inf
    )
    assert EdgePrior(DIRECT).direct(NAMES).log_absent[0, 1] == pytest.approx(np.log(mixed))
    assert EdgePrior(sparsity=2).direct(NAMES).log_odds[0, 1] == -2


def test_a_prior_adds_to_the_score_and_decides_without_data():
    screen = nem.Screen.from_log_ratios(pd.DataFrame(0.0, [0], NAMES))
    prior = EdgePrior(Pathway.parse(TEXT))
    found = nem.search(screen, prior)
    assert set(found.graph.edges) == {("Raf", "Mek"), ("Mek", "Erk"), ("Raf", "Erk")}
    assert found.score == pytest.approx(prior.reaches(NAMES).log_prior(found.matrix))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: EdgePrior(Pathway.parse("Raf -> MEK")), "edge Raf -> MEK.*Did you mean 'Mek'"),
        (lambda: EdgePrior(required=["Raf -> Ras"]), "required edge Raf -> Ras: unknown gene"),
        (lambda: EdgePrior(Pathway.parse("A -> B"), partial=True), "none of 'Raf'"),
        (lambda: EdgePrior(np.full((4, 4), 2)), "between 0 and 1"),
        (lambda: EdgePrior(np.zeros((3, 3))), "3 rows for 4 genes"),
        (lambda: EdgePrior(scale=0), "scale must be positive"),
        (
            lambda: EdgePrior(required=["Raf -> Mek", "Mek -> Erk"], forbidden=["Raf -> Erk"]),
            "Raf -> Erk is forbidden",
        ),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        nem.search(nem.Screen.from_log_ratios(pd.DataFrame(0.0, [0], NAMES)), make())
