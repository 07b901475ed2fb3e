"""A word of explanation for the wait on a first run."""

import sys
from typing import Any

from numba.core import event


class _Notice(event.Listener):
    given = False

    def on_start(self, event: Any) -> None:
        if not self.given:
            self.given = True
            print("Compiling, for up to half a minute. Later runs skip this.", file=sys.stderr)

    def on_end(self, event: Any) -> None:
        pass


def announcing_compilation() -> Any:
    """A context that says so, once, if code is compiled and not found in the cache."""
    return event.install_listener("numba:compile", _Notice())
