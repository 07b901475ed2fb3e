"""Which knock-down would settle most."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pathflow_bayes.ask.structure.sampling import adjacency, through

_NAMED_EDGES = 3


def rank_knockdowns(graphs: np.ndarray, names: Sequence[str]) -> pd.DataFrame:
    """Rank the genes by what it would tell to see exactly which others respond to each.

    The draws are grouped by that outcome. An edge's doubt is 2p(1 - p), the chance that two draws
    differ on it, and what the grouping takes from that is what the experiment is expected to.
    """
    edges = adjacency(graphs).reshape(len(graphs), -1)
    open_ = np.flatnonzero(edges.any(axis=0) & ~edges.all(axis=0))
    edges, reach = edges[:, open_].astype(np.float32), adjacency(through(graphs))
    overall, rows = edges.mean(axis=0), {}
    for gene, name in enumerate(names):
        outcomes = reach[:, gene] @ (1 << np.arange(len(names)))
        order = np.argsort(outcomes, kind="stable")
        _, starts, counts = np.unique(outcomes[order], return_index=True, return_counts=True)
        shares = counts / len(graphs)
        means = np.add.reduceat(edges[order], starts) / counts[:, None]
        settled = 2 * shares @ (means - overall) ** 2
        most = [edge for edge in np.argsort(-settled)[:_NAMED_EDGES] if settled[edge] > 0.05]
        pairs = (divmod(int(open_[edge]), len(names)) for edge in most)
        rows[name] = {
            "edges_settled": float(settled.sum()),
            "bits": float(shares @ np.log2(1 / shares)),
            "decides": ", ".join(f"{names[i]} -> {names[j]}" for i, j in pairs),
        }
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("knock_down")
    return table.sort_values("edges_settled", ascending=False, kind="stable")
