"""One HTML page that needs nothing else, and its tables and figures as files."""

import base64
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING

import jinja2
import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure

from pathflow_bayes import __version__
from pathflow_bayes.ask.checks.findings import Checks
from pathflow_bayes.ask.curves import edge_views
from pathflow_bayes.infer.draws import Draws
from pathflow_bayes.io.tables import write_table
from pathflow_bayes.show import text
from pathflow_bayes.show.drawing import MAX_DRAWN_EDGES, Drawing
from pathflow_bayes.show.edges import plot_edges
from pathflow_bayes.show.estimates import draw_estimates, plot_forest
from pathflow_bayes.show.report import latex
from pathflow_bayes.show.report.methods import methods

if TYPE_CHECKING:
    from pathflow_bayes.fit import Fit

# What fits on a sheet of paper.
_PANELS, _FOREST_ROWS = 20, 60
_TYPES = {".svg": "image/svg+xml", ".csv": "text/csv", ".tex": "application/x-tex"}


@dataclass(frozen=True)
class _File:
    """A file that the page holds within itself."""

    name: str
    address: str

    @classmethod
    def of(cls, path: Path) -> "_File":
        content = base64.b64encode(path.read_bytes()).decode()
        return cls(path.name, f"data:{_TYPES[path.suffix]};base64,{content}")


def write_report(
    fit: "Fit", path: str | Path, title: str, prob: float, checks: Checks | None
) -> Path:
    """Write the page and its files, and return the page's path."""
    page, folder = _places(path)
    plan, table = fit.model.plan, fit.summary(prob)
    if len(table) > MAX_DRAWN_EDGES:
        raise ValueError(f"A report holds at most {MAX_DRAWN_EDGES:,} edges, not {len(table):,}.")
    checks = checks or fit.check()
    folder.mkdir(parents=True, exist_ok=True)

    tables = {"summary": table, "parameters": fit.parameters(prob), "checks": checks.table}
    if "group" in plan.cells.levels:
        tables["groups"] = fit.groups(prob=prob)
    for name, frame in tables.items():
        write_table(frame, folder / f"{name}.csv")
    (folder / "summary.tex").write_text(latex.edge_table(table, prob), encoding="utf-8")
    downloads = [*(f"{name}.csv" for name in tables), "summary.tex"]

    figures: dict[str, list[_File]] = {}
    for name, figure in _figures(fit, table, prob, checks):
        sheets = figures.setdefault(name, [])
        sheets.append(_save(figure, folder / (f"{name}-{len(sheets) + 1}" if sheets else name)))

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    html = environment.get_template("page.html").render(
        title=title,
        version=__version__,
        percent=f"{100 * prob:g}%",
        design=text.design_text(plan),
        text=text,
        table=table,
        tables=tables,
        problems=fit.problems,
        checks=checks,
        equations=[text.equation_lines(plan, equation) for equation in plan.equations.values()],
        priors=text.prior_lines(plan),
        methods=methods(plan, fit.idata, fit.sampling, prob),
        pathway=plan.settings.pathway.to_text(),
        figures=figures,
        downloads=[_File.of(folder / name) for name in downloads],
    )
    page.write_text(html, encoding="utf-8")
    return page


def _places(path: str | Path) -> tuple[Path, Path]:
    """The page, and the folder for its files."""
    path = Path(path).expanduser()
    if path.suffix.lower() in (".html", ".htm") and not path.is_dir():
        return path, path.with_name(f"{path.stem}_files")
    if path.is_file() or (path.suffix.lower() in (".pdf", ".docx", *_TYPES) and not path.is_dir()):
        raise ValueError(f"{path} should be a file that ends in .html, or a folder.")
    return path / "report.html", path


def _figures(
    fit: "Fit", table: pd.DataFrame, prob: float, checks: Checks
) -> Iterator[tuple[str, Figure | Drawing]]:
    """One at a time, so that a large pathway's are never all open."""
    yield "pathway", draw_estimates(fit.model.pathway, table)
    for start in range(0, len(table), _FOREST_ROWS):
        yield "forest", plot_forest(table.iloc[start : start + _FOREST_ROWS], prob)
    plan, draws = fit.model.plan, Draws.of(fit.idata["posterior"])
    if any(equation.parents for equation in plan.equations.values()):
        for views in batched(edge_views(plan, draws, None, prob), _PANELS):
            yield "edges", plot_edges(views, prob)
    for nodes in batched(checks.findings, _PANELS):
        yield "residuals", checks.plot(nodes)


def _save(figure: Figure | Drawing, stem: Path) -> _File:
    for path in (stem.with_suffix(".svg"), stem.with_suffix(".pdf")):
        if isinstance(figure, Drawing):
            figure.save(path)
            continue
        # Journals refuse Type 3 fonts.
        with plt.rc_context({"pdf.fonttype": 42}):
            figure.savefig(path, dpi=200)
    if isinstance(figure, Figure):
        plt.close(figure)
    return _File.of(stem.with_suffix(".svg"))
