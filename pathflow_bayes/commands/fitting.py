"""What `demo` and `fit` share: the sampler's options and the files that they write."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathflow_bayes.fit import Fit
    from pathflow_bayes.model import Model


def add_arguments(parser: argparse.ArgumentParser, output: str | None = None) -> None:
    """Add the output folder and the sampler's options."""
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="DIR",
        default=output,
        required=output is None,
        help="folder for the results",
    )
    add = parser.add_argument_group("sampling").add_argument
    add("--draws", type=int, default=1000, help="draws in each chain (default: 1000)")
    add("--chains", type=int, default=4, help="chains (default: 4)")
    add("--seed", type=int, default=1, help="random seed (default: 1)")
    add("--method", choices=["auto", "nuts"], default="auto", help="sampler (default: auto)")
    add("--workers", type=int, metavar="N", help="threads (default: every core)")


def fit_and_write(model: "Model", arguments: argparse.Namespace) -> "Fit":
    """Fit, print the result, and fill the output folder."""
    from pathflow_bayes.io.tables import write_table

    folder = arguments.output
    folder.mkdir(parents=True, exist_ok=True)
    fit = model.fit(
        arguments.draws,
        arguments.chains,
        seed=arguments.seed,
        method=arguments.method,
        workers=arguments.workers,
    )
    fit.save(folder / "fit.nc")
    print(fit)
    write_table(fit.summary(), folder / "summary.csv")
    write_table(fit.parameters().reset_index(), folder / "parameters.csv")
    if model.plan.settings.group:
        write_table(fit.groups().reset_index(), folder / "groups.csv")
    fit.plot_pathway().save(folder / "pathway.svg")
    fit.plot_forest().savefig(folder / "forest.svg")
    fit.plot_edges().savefig(folder / "edges.svg")
    print(f"\nResults are in {folder}")
    return fit
