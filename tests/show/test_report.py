import base64

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

import pathflow_bayes as pf
from pathflow_bayes.cli import main
from pathflow_bayes.show.report.latex import escaped
from tests.mechanisms import cells_of

PARENT, CHILD = "=<b>$x^$</b>", "NF-κB_50% & p44/42"


@pytest.fixture(scope="module")
def cells():
    cells = cells_of("first order: A", np.random.default_rng(0), 400, amounts=True)
    return cells.assign(line=np.tile(["a", "<i>b"], 200))


@pytest.fixture(scope="module")
def fit(cells):
    pathway = pf.Pathway.parse(f'"{PARENT}" -> "{CHILD}"')
    named = cells.rename(columns={"A": PARENT, "Y": CHILD})
    model = pf.Model(pathway, named, totals={CHILD: 100}, parent_noise=0.05, group="line")
    return model.fit(700, 3, seed=1, workers=1, progress=False)


@pytest.fixture(scope="module")
def report(fit, tmp_path_factory):
    before = plt.get_fignums()
    page = fit.report(tmp_path_factory.mktemp("report") / "out.html", title="<u>Mine", prob=0.9)
    assert plt.get_fignums() == before
    return BeautifulSoup(page.read_text("utf-8"), "html.parser"), page.with_name("out_files")


def test_the_page_needs_nothing_else_and_names_stay_text(report):
    page, _ = report
    links = [tag.get("src") or tag["href"] for tag in page.select("[src], [href]")]
    assert all(link.startswith(("data:", "#")) for link in links)
    assert not page.select("b, i, u, script")
    assert page.h1.text == "<u>Mine"
    assert f"{PARENT} -> {CHILD}" in page.table.text
    assert len(page.select("img")) == 4


def test_the_methods_are_the_settings(report):
    text = report[0].find(id="methods").find_next("p").text
    facts = [
        "400 cells",
        "fixed at 100",
        "set to 0.05",
        "2 groups (line)",
        "3 chains of 700",
        "90%",
    ]
    assert [fact for fact in facts if fact not in text] == []


def test_tables_and_figures_are_files_too(fit, report):
    page, folder = report
    table = pd.read_csv(folder / "summary.csv")
    assert table.edge[0] == f"'{PARENT} -> {CHILD}"
    assert table.lower[0] == pytest.approx(fit.summary(0.9).lower.iloc[0])
    held = page.find(download="summary.tex")["href"].partition(",")[2]
    assert base64.b64decode(held) == (folder / "summary.tex").read_bytes()
    assert rb"$\rightarrow$ NF-$\kappa$B\_50\% \& p44/42 &" in base64.b64decode(held)
    for name in ("pathway", "forest", "edges", "residuals"):
        assert (folder / f"{name}.pdf").read_bytes().startswith(b"%PDF")
        assert "<svg" in (folder / f"{name}.svg").read_text("utf-8")


def test_a_pathway_that_lost_every_edge_still_has_a_report(fit, tmp_path):
    cells = cells_of("no edge", np.random.default_rng(0), 200, amounts=True)
    model = pf.Model(pf.Pathway.parse("Y\nY [basal=free]"), cells, totals={"Y": 100})
    bare = model.fit(seed=1, workers=1, progress=False)
    assert list(bare.summary()) == list(fit.summary())
    assert "Every node converged" in repr(bare)
    assert "clear effect: 0 of 0" in bare.report(tmp_path).read_text("utf-8")
    for plot in (bare.plot_forest, bare.plot_edges):
        with pytest.raises(ValueError, match="no edge"):
            plot()


def test_latex_prints_commands_as_text():
    assert escaped(r"\input{x} Δλ") == r"\textbackslash{}input\{x\} $\Delta$$\lambda$"


def test_a_report_is_not_a_pdf(fit, tmp_path):
    with pytest.raises(ValueError, match=r"ends in \.html, or a folder"):
        fit.report(tmp_path / "out.pdf")


@pytest.fixture
def command(cells, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pathway.txt").write_text("A -> Y\n")
    cells.to_csv("cells.csv", index=False)
    cells.assign(Y=cells.Y.astype(object).mask(cells.index == 3, "high")).to_csv("text.csv")
    return lambda line: main(["fit", *line.split()])


def test_the_fit_command_writes_a_report_and_a_fit_that_loads(command, capsys, tmp_path):
    options = "--total Y=100 --condition line --perturb a=inhibit:A --parent-noise 0 --workers 1"
    assert command(f"pathway.txt cells.csv -o out {options} --sbml") == 0
    assert "Y passes" in capsys.readouterr().out
    assert "efficacy estimated" in (tmp_path / "out/report.html").read_text("utf-8")
    written = pd.read_csv("out/summary.csv")["median"][0]
    assert pf.load("out/fit.nc").summary()["median"].iloc[0] == pytest.approx(written)
    assert (tmp_path / "out/model.xml").is_file()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("pathway.txt cell.csv -o out", "Did you mean 'cells.csv'"),
        ("pathway.txt text.csv -o out", "'high'"),
        ("pathway.txt cells.csv -o cells.csv", "is a file"),
        ("pathway.txt cells.csv -o out --total Y=10", "above the total"),
        ("pathway.txt cells.csv -o out --total 100", "NODE=TOTAL"),
        ("pathway.txt cells.csv -o out --likelihood normal", "student_t"),
        ("pathway.txt cells.csv -o out --replicate donor", "'donor'"),
        ("pathway.txt cells.csv -o out --perturb a=inhibit:A", "condition"),
        ("pathway.txt cells.csv -o out --draws 0", "draws=0"),
        ("pathway.txt cells.csv -o out --seed -1", "--seed"),
        ("pathway.txt cells.csv -o out --workers 0", "workers"),
    ],
)
def test_bad_commands_get_a_message(command, capsys, line, message):
    assert command(line) == 2
    assert message in capsys.readouterr().err


def test_the_demo_writes_its_report(monkeypatch, tmp_path, capsys):
    # Two of the real nodes stand for the nine, to keep the test short.
    whole = pf.datasets.pathway("sachs")
    part = pf.Pathway([e for e in whole.edges if e.target in ("Erk", "Akt")], whole.nodes.values())
    monkeypatch.setattr("pathflow_bayes.datasets.bundled.pathway", lambda _: part)
    assert main(["demo", "-o", str(tmp_path), "--draws", "300", "--workers", "1"]) == 0
    assert "report.html" in capsys.readouterr().out
    # The consensus lacks the strongest dependence in these cells, and U0126 is not declared.
    checks = pd.read_csv(tmp_path / "checks.csv", index_col=[0, 1]).finding
    assert checks["Erk", "missing edge"].startswith("The residuals go with Akt")
    assert "u0126" in checks["Erk", "samples"]
