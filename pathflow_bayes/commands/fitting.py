"""What `demo` and `fit` share: the sampler's options and the files that they write."""

import argparse
import sys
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


def fit_and_write(model: "Model", arguments: argparse.Namespace, title: str) -> "Fit":
    """Fit, print the result, and fill the output folder."""
    folder = arguments.output.expanduser()
    if arguments.seed < 0:
        raise ValueError(f"--seed {arguments.seed} must be 0 or more.")
    if folder.is_file():
        raise ValueError(f"--output {folder} is a file. Name a folder.")
    # Before the fit, so that a place that cannot be written costs no wait.
    folder.mkdir(parents=True, exist_ok=True)
    fit = model.fit(
        arguments.draws,
        arguments.chains,
        seed=arguments.seed,
        method=arguments.method,
        workers=arguments.workers,
        progress=sys.stderr.isatty(),
    )
    fit.save(folder / "fit.nc")
    print(fit, flush=True)
    checks = fit.check()
    print(
        "\nChecks", *(f"  {node} {verdict}" for node, verdict in checks.verdicts.items()), sep="\n"
    )
    page = fit.report(folder, title=title, checks=checks)
    print(f"\nOpen {page} in a browser. The tables, the figures and fit.nc are beside it.")
    return fit
