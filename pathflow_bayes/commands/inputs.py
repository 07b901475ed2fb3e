"""The command line's options for reading a pathway and its cells."""

import argparse
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

    from pathflow_bayes.describe.pathway import Pathway


def _gate(text: str) -> tuple[str, Any]:
    name, equals, rule = (part.strip() for part in text.rpartition("="))
    low, dots, high = rule.partition("..")
    try:
        if not (name and equals and rule):
            raise ValueError
        if dots:
            return name, tuple(float(bound) if bound.strip() else None for bound in (low, high))
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"cannot read {text!r}. Write CD3=100..5000, CD3=100.. or condition=Ref,BCRXL"
        ) from None
    return name, {value.strip() for value in rule.split(",")}


def _cofactor(text: str) -> tuple[str, float]:
    name, _, number = text.rpartition("=")
    try:
        return name.strip(), float(number)
    except ValueError:
        raise argparse.ArgumentTypeError(f"cannot read {text!r}. Write 5, or pErk=5") from None


def add_cell_options(parser: argparse.ArgumentParser) -> None:
    """Add an option for each thing that `read_cells` takes, save the files and the channels."""
    group = parser.add_argument_group("reading cells")
    add = group.add_argument
    add("--samples", metavar="SHEET", help="sample sheet, with a row for each file")
    add("--panel", metavar="TABLE", help="table of each channel's marker")
    add(
        "--gate",
        type=_gate,
        action="append",
        metavar="NAME=RULE",
        help="keep cells in a range (CD3=100..) or with a label (condition=Ref); may be repeated",
    )
    add("--subsample", type=int, metavar="N", help="keep at most N cells of each sample")
    add("--layer", help="layer of an h5ad file (default: X)")
    add("--sheet", metavar="NAME", help="worksheet of a workbook")
    scale = group.add_mutually_exclusive_group()
    scale.add_argument(
        "--arcsinh",
        type=_cofactor,
        action="append",
        metavar="[NAME=]COFACTOR",
        help="the values, or one marker's, are arcsinh(x / COFACTOR): invert that",
    )
    scale.add_argument("--linear", action="store_true", help="the values are on the linear scale")
    spill = group.add_mutually_exclusive_group()
    spill.add_argument("--spillover", metavar="TABLE", help="matrix in place of the FCS files' own")
    spill.add_argument("--no-compensation", action="store_true", help="apply no spillover matrix")


def cell_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """The keywords of `read_cells` that the options set. A command's `--seed` seeds subsampling."""
    cofactors = dict(arguments.arcsinh or ())
    if "" in cofactors and len(arguments.arcsinh) > 1:
        raise ValueError("Give --arcsinh once for all markers, or with a name each time.")
    gates = dict(arguments.gate or ())
    if len(gates) < len(arguments.gate or ()):
        raise ValueError("Two --gate options name the same column. Write one range: CD3=10..500.")
    options = {
        "samples": arguments.samples,
        "panel": arguments.panel,
        "gates": gates or None,
        "subsample": arguments.subsample,
        "seed": getattr(arguments, "seed", None) if arguments.subsample else None,
        "layer": arguments.layer,
        "sheet": arguments.sheet,
        "arcsinh": False if arguments.linear else cofactors.get("", cofactors or None),
        "compensate": False if arguments.no_compensation else arguments.spillover,
    }
    return {key: value for key, value in options.items() if value is not None}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add PATHWAY, CELLS... and the options for reading them."""
    parser.add_argument(
        "pathway", metavar="PATHWAY", help="text, SIF, edge table, GraphML, SBML or .reactions file"
    )
    parser.add_argument(
        "cells", metavar="CELLS", nargs="+", help="FCS, table or h5ad files, or a folder of them"
    )
    add = parser.add_argument_group("reading the pathway").add_argument
    add(
        "--cut", action="store_true", help="cut the network down to the markers that the cells have"
    )
    add(
        "--measured",
        action="append",
        metavar="NODE[=COLUMN],...",
        help="cut the network down to these nodes, each with its column if that differs",
    )
    add("--max-steps", type=int, metavar="N", help="longest path that cutting turns into an edge")
    add(
        "--unsigned",
        choices=["activate", "inhibit", "skip"],
        help="what to make of edges with no sign",
    )
    add_cell_options(parser)


def load(
    arguments: argparse.Namespace, extra: Iterable[str | None] = ()
) -> tuple["Pathway", "pd.DataFrame"]:
    """The pathway, and of the cells only its markers and the columns named in `extra`."""
    from pathflow_bayes.io.cells import column_names, read_cells
    from pathflow_bayes.io.networks import read_pathway

    options = cell_options(arguments)
    measured: Any = None
    if arguments.measured:
        items = [item for text in arguments.measured for item in text.split(",") if item.strip()]
        pairs = [[part.strip() for part in item.split("=", 1)] for item in items]
        measured = {pair[0]: pair[-1] for pair in pairs}
    elif arguments.cut:
        naming = {key: options[key] for key in options.keys() & {"samples", "panel", "sheet"}}
        measured = column_names(arguments.cells, **naming)
    pathway = read_pathway(
        arguments.pathway, measured, unsigned=arguments.unsigned, max_steps=arguments.max_steps
    )
    channels = [node.column or node.name for node in pathway.nodes.values() if not node.hidden]
    return pathway, read_cells(
        arguments.cells, channels=[*channels, *filter(None, extra)], **options
    )
