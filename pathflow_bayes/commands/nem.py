"""Find the network behind a knock-down screen."""

import argparse
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pathflow_bayes.commands import inputs
from pathflow_bayes.errors import unknown

if TYPE_CHECKING:
    import pandas as pd

    from pathflow_bayes.nem import EdgePrior, Screen

_KINDS = ("log-ratios", "densities", "pvalues", "binary", "expression")
_OUTPUTS = (
    *("network.svg", "pathway.txt", "edges.csv", "attachments.csv", "effects.png"),
    *("edge_probabilities.csv", "edge_probabilities.png", "pvalue_fit.png", "summary.json"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's options."""
    add = parser.add_argument
    add(
        "screen",
        metavar="SCREEN",
        nargs="+",
        help="a table or R file of effects by perturbations; limma or DESeq2 results, one file "
        "for each perturbation; or single cells, with --perturbation",
    )
    add("-o", "--output", metavar="DIR", required=True, help="folder for the results")
    add("--seed", type=int, default=0, help="random seed (default: 0)")
    add("--workers", type=int, metavar="N", help="cores to use (default: all)")

    add = parser.add_argument_group("reading the screen").add_argument
    add("--kind", choices=_KINDS, help="what the values are (default: told from them)")
    add("--name", help="object in an R file")
    add("--control", metavar="NAME", help="the unperturbed columns or cells")
    add("--stimulated", metavar="NAME", help="the stimulated control columns")
    add("--unstimulated", metavar="NAME", help="the unstimulated control columns")
    add("--direction", choices=["up", "down", "both"], default="up", help="responses to keep")
    add("--drop", metavar="NAME", action="append", default=[], help="a column to leave out")
    add("--separator", default="+", help="joins the genes of a combined knock-down (default: +)")
    add("--false-positive", type=float, metavar="RATE", help="of calls (default: estimated)")
    add("--false-negative", type=float, metavar="RATE", help="of calls (default: estimated)")
    add("--perturbation", metavar="COLUMN", help="says how each single cell was perturbed")
    add("--replicate", metavar="COLUMN", help="says which replicate each single cell is from")
    inputs.add_cell_options(parser)

    add = parser.add_argument_group("prior knowledge").add_argument
    add("--prior", metavar="NETWORK", help="text, SIF, edge table, GraphML or SBML file")
    add("--scale", type=float, help="of the prior; small is firm (default: integrated out)")
    add("--partial", action="store_true", help="let the prior name genes that the screen lacks")
    add("--sparsity", type=float, default=0.0, metavar="NATS", help="cost of each edge")
    add("--require", action="append", default=[], metavar="'A -> B'", help="an edge to keep")
    add("--forbid", action="append", default=[], metavar="'A -> B'", help="an edge to rule out")

    group = parser.add_argument_group("searching")
    add = group.add_argument
    add(
        "--method",
        default="auto",
        help="auto, exhaustive, greedy, pairwise, triples, modules, annealing or alternating",
    )
    add("--unattached", type=float, metavar="SHARE", help="of the effects (default: learned)")
    add("--attachment", choices=["marginal", "map"], default="marginal")
    add("--select", action="store_true", help="keep only the effects that the graph explains")
    add("--permutations", type=int, default=9999, metavar="N", help="for the test; 0 for none")
    add = group.add_mutually_exclusive_group().add_argument
    add("--bootstrap", type=int, metavar="N", help="edge probabilities from N replicates")
    add("--posterior", action="store_true", help="edge probabilities from the posterior")


def run(arguments: argparse.Namespace) -> None:
    """Search, test the result, and write tables, pictures and a pathway."""
    from pathflow_bayes import nem
    from pathflow_bayes.nem.graphs import describe

    if arguments.posterior and arguments.attachment == "map":
        raise ValueError("--posterior integrates attachments out; leave out --attachment map.")
    screen, kind = _screen(arguments)
    prior = _prior(arguments)
    print(f"Read {len(screen.effects):,} effects of {len(screen.signals)} signals as {kind}.")
    shared = {
        "unattached": arguments.unattached,
        "seed": arguments.seed,
        "workers": arguments.workers,
    }
    searching = shared | {"method": arguments.method, "attachment": arguments.attachment}
    find: Any = nem.select_effects if arguments.select else nem.search
    found = find(screen, prior, **searching)
    folder = Path(arguments.output)
    folder.mkdir(parents=True, exist_ok=True)
    summary: dict[str, Any] = {
        "network": describe(found.matrix, screen.signals),
        "score": found.score,
        "log_likelihood": found.log_likelihood,
        "unattached": found.unattached,
        "effects": len(found.screen.effects),
        **(screen.error_rates._asdict() if screen.error_rates else {}),
    }
    if arguments.permutations:
        test = nem.permutation_test(found.screen, found, arguments.permutations, **shared)
        summary |= {"p_value": test.p_value, "p_value_is_exact": test.exact}
    support: Any = None
    if arguments.posterior:
        support = nem.posterior(found.screen, prior, **shared)
        summary |= {"chains_agree": support.converged, "disagreement": support.disagreement}
    elif arguments.bootstrap:
        progress = sys.stderr.isatty()
        support = nem.bootstrap(
            found.screen, arguments.bootstrap, prior, progress=progress, **searching
        )
    for name, value in summary.items():
        print(f"{name}: {value:.6g}" if isinstance(value, float) else f"{name}: {value}")
    _write(folder, found, support, summary)
    print(f"Wrote the results to {folder}.")


def _screen(arguments: argparse.Namespace) -> tuple["Screen", str]:
    from pathflow_bayes.io.screens import read_screen_table
    from pathflow_bayes.nem import Screen

    options = inputs.cell_options(arguments)
    read = read_screen_table(
        arguments.screen[0] if len(arguments.screen) == 1 else arguments.screen,
        name=options.pop("sheet", arguments.name),
        perturbation=arguments.perturbation,
        control=arguments.control,
        replicate=arguments.replicate,
        **options,
    )
    table = read.values
    for name in set(arguments.drop) - set(table.columns):
        raise unknown("column", name, table.columns.unique(), "--drop")
    table = table.drop(columns=arguments.drop)
    controls = {
        "control": read.control,
        "stimulated": arguments.stimulated,
        "unstimulated": arguments.unstimulated,
    }
    rates = (arguments.false_positive, arguments.false_negative)
    kind = arguments.kind or read.kind or _kind_of(table, any(controls.values()), any(rates))
    separator = arguments.separator or None
    if kind == "binary":
        return Screen.from_binary(table, *rates, **controls, separator=separator), kind
    if any(rate is not None for rate in rates):
        raise ValueError(f"Error rates belong to binary calls, but the screen holds {kind}.")
    if kind == "expression":
        direction = arguments.direction
        return Screen.from_expression(
            table, **controls, direction=direction, separator=separator
        ), kind
    build = getattr(Screen, f"from_{kind.replace('-', '_')}")
    targets = {name: None for name in controls.values() if name is not None and name in table}
    return build(table, targets=targets, separator=separator), kind


def _kind_of(table: "pd.DataFrame", has_controls: bool, has_rates: bool) -> str:
    """Tell what the values are. A few strays do not sway this, so they are reported as such."""
    import pandas as pd

    values = pd.Series(table.to_numpy().ravel()).dropna()
    if has_rates or values.isin([0, 1]).mean() > 0.9:
        return "binary"
    if has_controls:
        return "expression"
    if values.between(0, 1).mean() > 0.9:
        return "pvalues"
    if (values < 0).any():
        return "log-ratios"
    raise ValueError(
        "Cannot tell what the screen holds: no value is negative, and many exceed 1. For "
        "expression values name the --control columns; otherwise give --kind."
    )


def _prior(arguments: argparse.Namespace) -> "EdgePrior":
    from pathflow_bayes.nem import EdgePrior

    if arguments.prior is None and arguments.scale is not None:
        raise ValueError("--scale says how firmly a --prior is held, so it needs one.")
    return EdgePrior(
        arguments.prior,
        arguments.scale,
        sparsity=arguments.sparsity,
        required=arguments.require,
        forbidden=arguments.forbid,
        partial=arguments.partial,
    )


def _write(folder: Path, found: Any, support: Any, summary: dict[str, Any]) -> None:
    import matplotlib.pyplot as plt
    import networkx as nx

    from pathflow_bayes.io.tables import write_table

    if (folder / "summary.json").exists():  # An earlier run's files must not pass for this one's.
        for name in _OUTPUTS:
            (folder / name).unlink(missing_ok=True)
    (folder / "summary.json").write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")
    (folder / "pathway.txt").write_text(found.to_pathway().to_text(), encoding="utf-8")
    edges = nx.to_pandas_edgelist(found.graph)
    figures = {"effects.png": found.plot_effects()}
    if found.screen.pvalues is not None:
        figures["pvalue_fit.png"] = found.screen.plot_fit()
    if support is not None:
        probabilities = support.edge_probabilities
        edges["probability"] = [probabilities.loc[edge] for edge in found.graph.edges]
        write_table(probabilities, folder / "edge_probabilities.csv")
        figures["edge_probabilities.png"] = support.plot()
    write_table(edges, folder / "edges.csv")
    write_table(found.attachments.rename_axis("effect"), folder / "attachments.csv")
    for name, figure in figures.items():
        figure.savefig(folder / name, dpi=150)
        plt.close(figure)
    (support or found).draw().save(folder / "network.svg")
