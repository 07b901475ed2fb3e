"""Drawings of the posterior over networks."""

from collections.abc import Sequence

import pandas as pd

from pathflow_bayes.show import style
from pathflow_bayes.show.drawing import Attributes, Drawing, draw_network

# By verdict: the colour, the line, and the words for them in the caption.
_VERDICTS = {
    "confirmed": (style.GREEN, "solid", "green"),
    "added": (style.BLUE, "solid", "blue"),
    "contradicted": (style.VERMILLION, "dashed", "red, dashed"),
    "reversed": (style.PURPLE, "solid", "purple, drawn as found"),
    "opposite sign": (style.ORANGE, "solid", "orange, drawn as found"),
    "unsettled": (style.GREY, "dotted", "grey, dotted"),
    "required": (style.INK, "solid", "black"),
}


def draw_edges(names: Sequence[str], unmeasured: Sequence[str], edges: pd.DataFrame) -> Drawing:
    """Draw the table of `Structure.edges`."""
    links = []
    for (source, target), row in edges.iterrows():
        colour = {"normal": style.BLUE, "tee": style.VERMILLION}.get(_head(row), style.GREY)
        line = "solid" if row.probability > 0.5 else "dashed"
        links.append((source, target, _look(row.probability, _head(row), colour, line)))
    notes = ["Numbers: probability of the direct edge"]
    notes += ["Open arrowhead: sign not known"] * any(
        _head(r) == "onormal" for _, r in edges.iterrows()
    )
    return _draw(names, unmeasured, links, notes)


def draw_verdicts(names: Sequence[str], unmeasured: Sequence[str], table: pd.DataFrame) -> Drawing:
    """Draw the table of `Structure.against_prior`."""
    links = []
    for (source, target), row in table.iterrows():
        colour, line, _ = _VERDICTS[row.verdict]
        if row.verdict == "reversed":
            links.append((target, source, _look(row.reverse, "onormal", colour, line)))
        else:
            head = "onormal" if row.verdict == "contradicted" else _head(row)
            links.append((source, target, _look(row.probability, head, colour, line)))
    present = set(table["verdict"])
    notes = [f"{name}: {words}" for name, (*_, words) in _VERDICTS.items() if name in present]
    return _draw(names, unmeasured, links, notes)


def _head(row: pd.Series) -> str:
    return "normal" if row.activates > 0.8 else "tee" if row.activates < 0.2 else "onormal"


def _look(probability: float, head: str, colour: str, line: str) -> Attributes:
    width = 0.8 + 1.5 * probability**2
    look = {"arrowhead": head, "color": colour, "style": line, "penwidth": width}
    return {"label": f" {probability:.2f} ", **look}


def _draw(
    names: Sequence[str],
    unmeasured: Sequence[str],
    links: list[tuple[str, str, Attributes]],
    notes: list[str],
) -> Drawing:
    nodes: dict[str, Attributes] = {
        name: {"style": "rounded,dashed"} if name in unmeasured else {} for name in names
    }
    notes = [*notes, "Dashed box: in the screen only"] if unmeasured else notes
    return draw_network(nodes, links, "\n".join(["", *notes]))
