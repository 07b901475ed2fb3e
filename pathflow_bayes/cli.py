"""The `pathflow-bayes` command."""

import argparse
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from pathflow_bayes import __version__

_COMMANDS = {
    "demo": "fit the Sachs T-cell pathway to the cells that come with the package",
    "fit": "fit a pathway to cells",
    "nem": "infer a network from a knock-down screen",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. Bad input gives a message and the status 2, not a traceback."""
    parser = argparse.ArgumentParser(prog="pathflow-bayes")
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, purpose in _COMMANDS.items():
        module = import_module(f"pathflow_bayes.commands.{name}")
        command = commands.add_parser(name, help=purpose, description=purpose)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    arguments = parser.parse_args(argv)
    os.environ.setdefault("MPLBACKEND", "Agg")
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: print(f"warning: {message}", file=sys.stderr)
        try:
            arguments.run(arguments)
        except (ValueError, OSError, ImportError) as error:
            print(f"error: {error}", file=sys.stderr)
            return 2
        except KeyboardInterrupt:
            return 130
    return 0
