"""Which columns are nodes, what they are called, and which of them the screen shares."""

import warnings
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pathflow_bayes.compile.cells import is_design
from pathflow_bayes.describe.elements import Node
from pathflow_bayes.describe.pathway import Pathway
from pathflow_bayes.errors import listing
from pathflow_bayes.io.columns import candidates, find_column
from pathflow_bayes.io.labels import is_technical
from pathflow_bayes.nem.screen import Screen


def choose_nodes(
    frame: pd.DataFrame, nodes: Any, knowledge: Any, names: Iterable[str], reserved: Collection[Any]
) -> dict[str, Node]:
    """The measured nodes, each with its column.

    A column takes the first of `names` that finds it. With no `nodes`, every marker is a node but
    the `reserved` ones, and a Pathway given as `knowledge` says which column is which.
    """
    if nodes is None:
        described = _measured(knowledge) if isinstance(knowledge, Pathway) else []
        fixed = [node for node in described if candidates(frame.columns, node.column or node.name)]
        free = [column for column in frame.columns if column not in reserved]
    elif isinstance(nodes, Pathway):
        fixed, free = _measured(nodes), []
    elif isinstance(nodes, Mapping):
        fixed, free = [Node(str(name), str(column)) for name, column in nodes.items()], []
    elif isinstance(nodes, Iterable) and not isinstance(nodes, str):
        listed = list(dict.fromkeys(nodes))
        fixed = [Node(str(name)) for name in listed if name not in frame.columns]
        free = [name for name in listed if name in frame.columns]
    else:
        raise ValueError(
            f"nodes={nodes!r} must be a list of markers, a dictionary from names to columns, or "
            "a Pathway."
        )

    owners: dict[Any, Node] = {}
    for node in fixed:
        column = find_column(frame.columns, node.column or node.name, f"Node {node.name!r}")
        if owners.setdefault(column, node) is not node:
            raise ValueError(
                f"Nodes {owners[column].name!r} and {node.name!r} both read column {column!r}."
            )
    wanted = [name for name in dict.fromkeys(names) if name not in {node.name for node in fixed}]
    for name in sorted(wanted, key=lambda name: name not in frame.columns):
        if candidates(free, name):
            owners.setdefault(find_column(free, name), Node(name))
    for column in free:
        if nodes is not None or _is_marker(frame[find_column(frame.columns, str(column))]):
            owners.setdefault(column, Node(str(column)))
    chosen = {
        node.name: replace(node, column=None if str(column) == node.name else str(column))
        for column in frame.columns
        if (node := owners.get(column))  # type: ignore[assignment]
    }
    if len(chosen) < 2:
        raise ValueError(
            f"A network needs two measured nodes or more, and found {listing(chosen)} among the "
            f"columns {listing(frame.columns)}. Name the markers with nodes=[...]."
        )
    return chosen


def _measured(pathway: Pathway) -> list[Node]:
    return [node for node in pathway.nodes.values() if not node.hidden]


def as_numbers(column: pd.Series) -> np.ndarray:
    """A column's values, with NaN for any that is not a number."""
    labels = column if pd.api.types.is_numeric_dtype(column) else column.astype(object)
    return pd.to_numeric(labels, errors="coerce").to_numpy(float, na_value=np.nan)


def _is_marker(column: pd.Series) -> bool:
    """Whether a column is measured: not labels, doses, scatter, time or row numbers.

    A marker with a stray word in it still counts, so that the word gets its error.
    """
    if is_technical(str(column.name)) or column.dtype.kind in "Mm":
        return False
    values = as_numbers(column)
    if 2 * np.isfinite(values).sum() <= column.notna().sum():
        return False
    return not is_design(values) and np.mean(np.diff(values) == 1) < 0.9


def screen_genes(screen: Screen, nodes: Mapping[str, Node]) -> list[str]:
    """The name in the network of each of the screen's signals."""
    by_column = {node.column or name: name for name, node in nodes.items()}
    genes: list[str] = []
    for signal in screen.signals:
        found = [by_column[column] for column in candidates(by_column, signal)]
        taken = not found or signal in nodes or found[0] in (*screen.signals, *genes)
        genes.append(signal if taken else found[0])
    if not set(genes) & set(nodes):
        raise ValueError(
            f"The screen and the cells have no gene in common. The screen perturbs "
            f"{listing(screen.signals)}; the cells measure {listing(nodes)}. Say which column "
            "measures which gene: nodes={'gene': 'column', ...}."
        )
    return genes


def without_shared_effects(screen: Screen, nodes: Mapping[str, Node]) -> Screen | None:
    """The screen without the effects that are nodes, whose evidence the cells hold already."""
    labels = {*nodes, *(node.column for node in nodes.values())}
    shared = np.asarray(screen.effects.astype(str).isin(labels))
    if not shared.any():
        return screen
    warnings.warn(
        f"The screen's effects {listing(screen.effects[shared])} are markers of the cells, so they "
        "are left out of the screen, lest the same cells count twice. The cells' own knock-downs "
        "count through condition= and perturbations=. If the screen is a separate experiment, "
        "pass screen_from_cells=False.",
        stacklevel=3,
    )
    return None if shared.all() else screen.select(~shared)
