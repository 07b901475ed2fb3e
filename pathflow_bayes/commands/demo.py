"""`pathflow-bayes demo`."""

import argparse

from pathflow_bayes.commands import fitting


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's options."""
    fitting.add_arguments(parser, output="demo")


def run(arguments: argparse.Namespace) -> None:
    """Fit the Sachs consensus network with the defaults."""
    from pathflow_bayes.datasets.bundled import pathway, sachs
    from pathflow_bayes.model import Model

    title = "T-cell signalling in the cells of Sachs et al. (2005)"
    fitting.fit_and_write(Model(pathway("sachs"), sachs()), arguments, title)
    print("The demo pools nine conditions and declares none of them, which the checks find.")
