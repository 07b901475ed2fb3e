"""The screen and the prior that the `nem` command's options describe."""

import argparse
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pathflow_bayes.commands import inputs
from pathflow_bayes.errors import listing, unknown

if TYPE_CHECKING:
    import pandas as pd

    from pathflow_bayes.nem import EdgePrior, Screen, TimeCourse

KINDS = {
    "log-ratios": "log likelihood ratios (not fold changes)",
    "densities": "likelihood ratios",
    "pvalues": "raw p-values",
    "binary": "calls of 0 and 1",
    "expression": "expression values on a log scale",
}
_FOLD_CHANGE = re.compile(r"log2?[\W_]?fc|fold[\W_]?change|(?<![a-z])lfc", re.IGNORECASE)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options for reading a screen and a prior."""
    add = parser.add_argument_group("reading the screen").add_argument
    add("--kind", choices=KINDS, help="what the values are (default: told from them)")
    add("--name", help="object in an R file")
    add("--targets", metavar="TABLE", help="two columns: each column's name, and what it perturbs")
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
    add("--prior", metavar="NETWORK", help="text, SIF, edge table, matrix, GraphML or SBML file")
    add("--scale", type=float, help="of the prior; small is firm (default: integrated out)")
    add("--absent", type=float, default=0.0, help="belief in edges that it lacks (default: 0)")
    add("--partial", action="store_true", help="let the prior name genes that the screen lacks")
    add("--sparsity", type=float, default=0.0, metavar="NATS", help="cost of each edge")
    add("--require", action="append", default=[], metavar="'A -> B'", help="an edge to keep")
    add("--forbid", action="append", default=[], metavar="'A -> B'", help="an edge to rule out")


def screen(arguments: argparse.Namespace) -> tuple["Screen | TimeCourse", str]:
    """The screen, or the time course if the table has times, and what its values were taken for."""
    from pathflow_bayes.io.screens import read_screen_table
    from pathflow_bayes.nem import Screen, TimeCourse
    from pathflow_bayes.nem.columns import chosen

    options = inputs.cell_options(arguments)
    read = read_screen_table(
        arguments.screen[0] if len(arguments.screen) == 1 else arguments.screen,
        name=options.pop("sheet", arguments.name),
        perturbation=arguments.perturbation,
        control=None if arguments.targets else arguments.control,
        replicate=arguments.replicate,
        **options,
    )
    table = read.values.loc[:, ~chosen(read.values, arguments.drop, "--drop")]
    if arguments.targets:
        table = _renamed(table, arguments.targets)
    controls = {
        "control": read.control or arguments.control,
        "stimulated": arguments.stimulated,
        "unstimulated": arguments.unstimulated,
    }
    rates = {"false_positive": arguments.false_positive, "false_negative": arguments.false_negative}
    has_rates = any(rate is not None for rate in rates.values())
    told = read.kind if read.kind != "expression" or arguments.perturbation else None
    kind = arguments.kind or told or _kind_of(table, arguments, any(controls.values()), has_rates)
    if has_rates and kind != "binary":
        raise ValueError(f"Error rates belong to binary calls, but the screen holds {KINDS[kind]}.")
    settings: dict[str, Any] = {"separator": arguments.separator or None}
    if kind == "binary":
        settings |= controls | rates
    elif kind == "expression":
        settings |= controls | {"direction": arguments.direction}
    else:
        settings["targets"] = {name: None for name in controls.values() if name in table}
    maker = TimeCourse if "time" in table.index.names else Screen
    return getattr(maker, f"from_{kind.replace('-', '_')}")(table, **settings), KINDS[kind]


def prior(arguments: argparse.Namespace) -> "EdgePrior":
    """The edge prior."""
    from pathflow_bayes.nem import EdgePrior

    if arguments.prior is None and (arguments.scale is not None or arguments.absent):
        raise ValueError("--scale and --absent say how a --prior is held, so they need one.")
    return EdgePrior(
        arguments.prior,
        arguments.scale,
        absent=arguments.absent,
        sparsity=arguments.sparsity,
        required=arguments.require,
        forbidden=arguments.forbid,
        partial=arguments.partial,
    )


def _renamed(table: "pd.DataFrame", path: str) -> "pd.DataFrame":
    """Name columns after their targets. One that is listed with no target is left out."""
    from pathflow_bayes.io.tables import read_table

    sheet = read_table(path)
    if sheet.shape[1] != 2:
        raise ValueError(
            f"{path} needs a header and two columns, a column's name and its target. It has "
            f"{listing(sheet.columns)}."
        )
    targets: dict[str, str] = {}
    for column, target in sheet.astype("string").fillna("").to_numpy():
        if column not in table:
            raise unknown("column", column, table.columns.unique(), path)
        if targets.setdefault(column, target) != target:
            raise ValueError(f"{path} gives {column!r} two targets.")
    table = table.rename(columns=targets)
    return table.loc[:, table.columns != ""]


def _kind_of(
    table: "pd.DataFrame", arguments: argparse.Namespace, has_controls: bool, has_rates: bool
) -> str:
    """Tell what the values are. A few strays do not sway this, so they are reported as such."""
    import pandas as pd

    values = pd.Series(table.to_numpy().ravel()).dropna()
    if has_rates or values.isin([0, 1]).mean() > 0.9:
        return "binary"
    if has_controls:
        return "expression"
    if values.between(0, 1).mean() > 0.9:
        return "pvalues"
    names = [*(Path(path).name for path in arguments.screen), arguments.name or "", *table.columns]
    for name in filter(_FOLD_CHANGE.search, names):
        raise ValueError(
            f"{name!r} suggests fold changes, which do not say how sure an effect is. Give "
            "p-values, or expression values with their --control. If the values are log "
            "likelihood ratios, say --kind log-ratios."
        )
    if (values < 0).any():
        return "log-ratios"
    raise ValueError(
        "Cannot tell what the screen holds: no value is negative, and many exceed 1. For "
        "expression values name the --control columns; otherwise give --kind."
    )
