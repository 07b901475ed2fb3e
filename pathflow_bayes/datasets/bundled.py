"""The data and pathways that come with the package."""

from pathlib import Path

import numpy as np
import pandas as pd

from pathflow_bayes.describe.pathway import Pathway
from pathflow_bayes.describe.perturbations import Abundance, Activate, Inhibit, Perturbation
from pathflow_bayes.errors import unknown

_HERE = Path(__file__).parent

# In the file's order: the cells of each condition, and its reagent's target.
_SACHS: dict[str, tuple[int, Perturbation | None]] = {
    "cd3cd28": (853, None),
    "cd3cd28_icam2": (902, None),
    "cd3cd28_aktinhib": (911, Inhibit("Akt")),
    "cd3cd28_g0076": (723, Inhibit("PKC")),
    "cd3cd28_psitect": (810, Abundance("PIP2")),
    "cd3cd28_u0126": (799, Inhibit("Mek")),
    "cd3cd28_ly": (848, Inhibit("Akt")),
    "pma": (913, Activate("PKC")),
    "b2camp": (707, Activate("PKA")),
}


def sachs() -> pd.DataFrame:
    """Phospho-flow of human T cells: 7,466 cells, 11 markers, and a `condition` column.

    From Sachs, Perez, Pe'er, Lauffenburger and Nolan (2005), Science 308:523, as shipped in the
    Causal Discovery Toolbox 0.6.0 (MIT). Values are linear intensities with a floor at 1.
    """
    codes = np.repeat(np.arange(len(_SACHS)), [count for count, _ in _SACHS.values()])
    conditions = pd.Categorical.from_codes(codes, list(_SACHS))
    return pd.read_csv(_HERE / "sachs.csv.gz").assign(condition=conditions)


def sachs_perturbations() -> dict[str, Perturbation]:
    """The perturbation of each treated Sachs condition, with its strength left to be estimated.

    The targets are model-labelled, and were not checked against the paper.
    """
    return {condition: given for condition, (_, given) in _SACHS.items() if given}


def pathway(name: str) -> Pathway:
    """A ready pathway: first_order, and_gate, or_gate, mapk, growth_factors or sachs."""
    # A wheel holds the folder inside the package, and a checkout beside it.
    files = {path.stem: path for root in _HERE.parents[:2] for path in root.glob("models/*.txt")}
    if name not in files:
        raise unknown("pathway", name, sorted(files))
    return Pathway.parse(files[name].read_text(encoding="utf-8"))
