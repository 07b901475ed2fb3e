"""`pathflow-bayes fit PATHWAY CELLS... -o DIR`."""

import argparse
import re
from pathlib import Path
from typing import Any

from pathflow_bayes.commands import fitting, inputs
from pathflow_bayes.describe.perturbations import KINDS, Perturbation


def _number_or_word(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _setting(text: str) -> tuple[str, float | str]:
    name, _, value = text.rpartition("=")
    return name.strip(), _number_or_word(value.strip())


def _perturbation(text: str) -> tuple[str, Perturbation]:
    kinds = {name.lower(): kind for name, kind in KINDS.items()}
    found = re.fullmatch(rf"(.+)=({'|'.join(kinds)}):(.+?)(?::([-+.\de]+))?", text, re.IGNORECASE)
    try:
        if not found:
            raise ValueError(
                f"write U0126=inhibit:Mek or U0126=inhibit:Mek:0.9, with {', '.join(kinds)}"
            )
        condition, kind, node, strength = found.groups()
        return condition, kinds[kind.lower()](node, float(strength) if strength else None)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"cannot read {text!r}: {error}") from None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's options."""
    inputs.add_arguments(parser)
    fitting.add_arguments(parser)
    add = parser.add_argument_group("the model (options with NODE may be repeated)").add_argument
    by_node: dict[str, Any] = {"type": _setting, "action": "append", "default": []}
    add(
        "--likelihood",
        **by_node,
        metavar="[NODE=]NAME",
        help="student_t, gamma, binomial or beta_binomial",
    )
    add(
        "--total", **by_node, metavar="NODE=TOTAL", help="a number or a column (default: estimated)"
    )
    add(
        "--parent-noise",
        **by_node,
        metavar="[NODE=]SD",
        help="sd on the log scale (default: estimated)",
    )
    add(
        "--replicate",
        metavar="COLUMN",
        help="donor or batch (default: each file); 'none' pools all",
    )
    add("--group", metavar="COLUMN", help="let the ratios vary by this column")
    add("--condition", metavar="COLUMN", help="the column that --perturb refers to")
    add(
        "--perturb",
        type=_perturbation,
        action="append",
        default=[],
        metavar="CONDITION=KIND:NODE[:STRENGTH]",
        help="such as U0126=inhibit:Mek; kinds are inhibit, activate, abundance and clamp",
    )
    add(
        "--size",
        action="append",
        metavar="COLUMN",
        help="size factor, or one of several size markers",
    )
    add("--sbml", action="store_true", help="also write the fitted model as model.xml")


def _for_all_or_by_node(pairs: list[tuple[str, Any]], option: str, default: Any) -> Any:
    given = dict(pairs)
    if "" in given and len(given) > 1:
        raise ValueError(f"Give {option} once for all nodes, or with a node's name each time.")
    return given.get("", given or default)


def run(arguments: argparse.Namespace) -> None:
    """Read, fit and write."""
    from pathflow_bayes.model import Model

    totals = dict(arguments.total)
    if "" in totals:
        raise ValueError("Write --total NODE=TOTAL, such as --total Erk=100.")
    pooled = str(arguments.replicate).lower() == "none" and arguments.replicate is not None
    replicate = None if pooled else arguments.replicate
    extra = [replicate, arguments.group, arguments.condition, *(arguments.size or ())]
    pathway, cells = inputs.load(
        arguments, extra + [t for t in totals.values() if isinstance(t, str)]
    )
    perturbations: dict[str, list[Perturbation]] = {}
    for condition, perturbation in arguments.perturb:
        perturbations.setdefault(condition, []).append(perturbation)
    model = Model(
        pathway,
        cells,
        likelihood=_for_all_or_by_node(arguments.likelihood, "--likelihood", "student_t"),
        totals=totals,
        replicate=False if pooled else replicate,
        group=arguments.group,
        condition=arguments.condition,
        perturbations=perturbations,
        parent_noise=_for_all_or_by_node(arguments.parent_noise, "--parent-noise", None),
        size=arguments.size,
    )
    fit = fitting.fit_and_write(model, arguments, f"Fit of {Path(arguments.pathway).name}")
    if arguments.sbml:
        fit.to_sbml(arguments.output.expanduser() / "model.xml")
