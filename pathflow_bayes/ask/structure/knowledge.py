"""Prior knowledge as odds on direct edges, and what the data made of it."""

import math
from collections.abc import Sequence
from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd

from pathflow_bayes.describe.beliefs import NO_OPINION, EdgeMatrices, EdgePrior
from pathflow_bayes.errors import listing

VERDICTS = ("contradicted", "reversed", "opposite sign", "added", "unsettled", "confirmed")
# The data have spoken on a believed edge if they move its odds by this factor.
_SPOKEN = 3.0
_SURE = 0.8


def edge_prior(prior: EdgePrior, names: Sequence[str]) -> EdgeMatrices:
    """The prior among `names`. A believed path through genes outside them counts as an edge.

    At even odds half of all pairs would be joined. So an edge on which there is no opinion has odds
    that give a node about one parent, and that cost fades as the belief rises to 1.
    """
    prior.check_names(names)
    size = len(names)
    whole = prior.direct(list(dict.fromkeys([*names, *prior.names])))
    tables = [whole.belief, whole.log_present, whole.log_absent, whole.sign]
    belief, present, absent, sign = (table.copy() for table in tables)
    for via in range(size, len(belief)):
        for i in np.flatnonzero(belief[:, via] > NO_OPINION):
            for j in np.flatnonzero(belief[via] > NO_OPINION):
                weakest = (i, via) if belief[i, via] < belief[via, j] else (via, j)
                if i != j and belief[weakest] > belief[i, j]:
                    for table in (belief, present, absent):
                        table[i, j] = table[weakest]
                    sign[i, j] = sign[i, via] * sign[via, j]
    present -= math.log(size - 1) * np.minimum(1, 2 * (1 - belief))
    tables = [belief, present, absent, sign, whole.required, whole.forbidden]
    return EdgeMatrices(tuple(names), *(table[:size, :size] for table in tables))


def constrained(edges: EdgeMatrices, inputs: Sequence[str], max_parents: int) -> EdgeMatrices:
    """The prior with no edge into `inputs`. Required edges that no graph can hold are refused."""
    forbidden = (
        edges.forbidden | np.isin(edges.names, inputs) | np.eye(len(edges.names), dtype=bool)
    )
    required = nx.DiGraph((edges.names[i], edges.names[j]) for i, j in np.argwhere(edges.required))
    if not nx.is_directed_acyclic_graph(required):
        cycle = listing(source for source, _ in nx.find_cycle(required))
        raise ValueError(
            f"The required edges make a cycle through {cycle}, and infer_structure considers only "
            "graphs without one. Add the feedback edge to the Pathway afterwards."
        )
    for name, count in required.in_degree:
        if count > max_parents:
            raise ValueError(
                f"{name!r} has {count} required parents, but max_parents={max_parents}."
            )
        if count and name in inputs:
            raise ValueError(
                f"An edge into {name!r} is required, but it has only a few distinct values, as a "
                "dose has, and so has no parents. If they are counts, give it a total."
            )
    return replace(edges, forbidden=forbidden)


def against_prior(edges: EdgeMatrices, present: np.ndarray, activates: np.ndarray) -> pd.DataFrame:
    """A verdict on each edge that was believed or is now probable."""
    believed = (edges.belief > NO_OPINION) | edges.required
    odds = np.exp(np.clip(edges.log_odds, -30, 30))
    rows = []
    for i, j in np.argwhere(believed | (present > 0.5)):
        chance, even = present[i, j], odds[i, j] * (1 - present[i, j])
        agrees = 0.5 + edges.sign[i, j] * (activates[i, j] - 0.5)
        if not believed[i, j]:
            if believed[j, i] and present[j, i] < 1 - _SURE:
                continue  # The believed edge's row says "reversed".
            verdict = "added"
        elif chance < 1 - _SURE:
            verdict = "reversed" if present[j, i] > 0.5 and not believed[j, i] else "contradicted"
        elif chance > _SURE and agrees < 1 - _SURE:
            verdict = "opposite sign"
        elif edges.required[i, j]:
            verdict = "required"
        else:
            # Capped, since no chain can show odds beyond about a hundred to one.
            spoken = chance > 0.99 or (chance > _SURE and chance > _SPOKEN * even)
            verdict = "confirmed" if spoken else "unsettled"
        pair = edges.names[i], edges.names[j]
        rows.append((*pair, verdict, edges.belief[i, j], chance, present[j, i], activates[i, j]))
    columns = ["from", "to", "verdict", "belief", "probability", "reverse", "activates"]
    table = pd.DataFrame(rows, columns=columns).set_index(["from", "to"])
    order = (*VERDICTS, "required").index
    return table.sort_values("verdict", key=lambda column: column.map(order), kind="stable")
