"""A simulated screen that needs no download."""

from typing import TYPE_CHECKING

from pathflow_bayes.describe.pathway import Pathway

if TYPE_CHECKING:
    from pathflow_bayes.nem.simulation import Simulation

_TRUTH = """
    EGFR -> Ras -> Raf -> Mek -> Erk
    EGFR -> PI3K -> Akt -> mTOR
    Ras -> PI3K
"""


def simulated_screen() -> "Simulation":
    """Knock-downs of eight growth-factor signals, as log ratios of 400 simulated effects.

    The result holds the `table`, the `screen` made of it, and the true `graph` and `attachments`.
    """
    from pathflow_bayes.nem.simulation import simulate

    return simulate(Pathway.parse(_TRUTH), effects=400, seed=0)
