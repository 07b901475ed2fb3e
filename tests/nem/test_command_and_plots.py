import argparse
import json

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pandas as pd
import pytest

from pathflow_bayes import nem
from pathflow_bayes.commands import nem as command
from pathflow_bayes.describe.pathway import Pathway

CHAIN = [("Raf", "Mek"), ("Mek", "Erk")]


def run(folder, *words):
    parser = argparse.ArgumentParser()
    command.add_arguments(parser)
    command.run(parser.parse_args([*map(str, words), "-o", str(folder / "out"), "--workers=1"]))
    return json.loads((folder / "out" / "summary.json").read_text())


@pytest.mark.parametrize("kind", ["log_ratios", "binary", "pvalues"])
def test_the_command_tells_the_kind_and_writes_the_network(tmp_path, kind):
    nem.simulate(CHAIN, 300, kind=kind, strength=4, replicates=2, seed=1).table.to_csv(
        tmp_path / "s.csv"
    )
    summary = run(tmp_path, tmp_path / "s.csv", "--bootstrap", 10)
    assert summary["p_value"] == pytest.approx(1 / 6)
    written = Pathway.parse((tmp_path / "out" / "pathway.txt").read_text())
    assert written == Pathway.parse("Raf -> Mek -> Erk")
    assert pd.read_csv(tmp_path / "out" / "edges.csv")["probability"].tolist() == [1, 1, 1]


def test_the_command_reads_result_tables_and_a_prior(tmp_path):
    table = nem.simulate(CHAIN, 300, kind="pvalues", strength=4, seed=1).table
    for name, pvalues in table.items():
        pd.DataFrame({"log2FoldChange": 1.0, "pvalue": pvalues}).to_csv(tmp_path / f"{name}.csv")
    (tmp_path / "prior.sif").write_text("Erk\t1\tRaf\n")
    files = [*sorted(tmp_path.glob("*.csv")), "--prior", tmp_path / "prior.sif"]
    assert run(tmp_path, *files, "--posterior")["network"] == "Raf -> Mek, Mek -> Erk"
    run(tmp_path, *files, "--scale", 1e-5)
    edges = pd.read_csv(tmp_path / "out" / "edges.csv")
    assert ["Erk", "Raf"] in edges.to_numpy().tolist()
    assert not (tmp_path / "out" / "edge_probabilities.csv").exists()


def test_the_command_reads_single_cells(tmp_path):
    rng = np.random.default_rng(0)
    shown = nem.simulate(
        CHAIN, 40, kind="binary", false_positive=1e-9, false_negative=1e-9, seed=1
    ).table
    means = shown.assign(none=0).T.loc[["Raf", "Mek", "Erk", "none"] * 90]
    cells = np.exp(5 - means + rng.normal(0, 0.5, means.shape)).reset_index(names="guide")
    cells.assign(replicate=np.arange(360) // 120).to_csv(tmp_path / "cells.csv", index=False)
    summary = run(tmp_path, tmp_path / "cells.csv", "--perturbation=guide", "--control=none")
    assert summary["network"] == "Raf -> Mek, Mek -> Erk"


@pytest.mark.parametrize(("kind", "stray"), [("binary", 5), ("pvalues", 1.2), ("pvalues", -0.1)])
def test_a_stray_value_is_an_error_and_not_another_kind(tmp_path, kind, stray):
    table = nem.simulate(CHAIN, 50, kind=kind, seed=1).table
    table.loc["E7", "Mek"] = stray
    table.to_csv(tmp_path / "s.csv")
    with pytest.raises(ValueError, match=r"'E7'.*'Mek'"):
        run(tmp_path, tmp_path / "s.csv")


def test_the_command_reads_a_time_course(tmp_path):
    truth = nx.DiGraph([("Raf", "Mek", {"lag": 2}), ("Mek", "Erk", {"lag": 1})])
    table = nem.simulate_time_course(truth, [1, 2, 3, 4], 60, strength=3, seed=1).table
    table.rename(columns={"time": "Time"}).to_csv(tmp_path / "s.csv")
    summary = run(tmp_path, tmp_path / "s.csv")
    assert summary["network"] == "Raf -> Mek (lag 2), Mek -> Erk (lag 1)"
    assert summary["chains_agree"]


def test_the_command_names_columns_after_their_targets(tmp_path):
    table = nem.simulate(CHAIN, 200, kind="binary", replicates=2, seed=1).table
    table.set_axis(list("abcdef"), axis=1).assign(g=0, h=1).to_csv(tmp_path / "s.csv")
    targets = pd.DataFrame({"array": list("abcdefgh"), "target": [*table, "mock", None]})
    targets.to_csv(tmp_path / "targets.csv", index=False)
    words = [tmp_path / "s.csv", "--targets", tmp_path / "targets.csv"]
    with pytest.raises(ValueError, match=r"'mock'.*with --targets what"):
        run(tmp_path, *words)
    summary = run(tmp_path, *words, "--control=mock", "--false-positive=0.05")
    assert summary["network"] == "Raf -> Mek, Mek -> Erk"


def test_fold_changes_are_not_taken_for_likelihood_ratios(tmp_path):
    nem.simulate(CHAIN, 50, seed=1).table.to_csv(tmp_path / "log2FC.csv")
    with pytest.raises(ValueError, match="suggests fold changes"):
        run(tmp_path, tmp_path / "log2FC.csv")


def test_pictures_keep_names_as_text():
    odd = nx.DiGraph([("$a^$", "<b>&"), ("<b>&", "c"), ("c", "<b>&")])
    screen = nem.simulate(odd, 200, kind="pvalues", strength=4, seed=1).screen
    found, posterior = nem.search(screen), nem.posterior(screen)
    for drawing in (found.draw(), posterior.draw()):
        assert "&lt;b&gt;&amp;, c" in drawing.svg
    path, test = nem.scale_path(screen, odd, [0.1, 1]), nem.permutation_test(screen, found)
    for figure in (
        found.plot_effects(),
        screen.plot_fit(),
        posterior.plot(),
        path.plot(),
        test.plot(),
    ):
        figure.canvas.draw()
        plt.close(figure)
