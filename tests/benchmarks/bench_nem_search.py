"""How good the search's graphs are, on the reference screens and on fresh ones."""

import networkx as nx
import numpy as np

from pathflow_bayes import nem
from tests.benchmarks.nem_baseline import plain_greedy
from tests.nem.oracles import BEST_KNOWN, reference_screen, reference_table, wrong_edges

FRESH = {
    "as the reference": {},
    "more noise": {"strength": 1.5},
    "less noise": {"strength": 3.0},
    "denser": {"edges_per_signal": 1.75},
    "uneven effects": {"concentration": 1.0},
    "half unattached": {"unattached": 0.5},
    "binary": {"kind": "binary"},
    "p-values": {"kind": "pvalues"},
}
SCREENS, SEEDS = 5, 10


def reference():
    errors = np.zeros(5, dtype=int)
    for name, best in BEST_KNOWN.items():
        screen = reference_screen(name)
        share = 1 / (len(screen.signals) + 1)
        gaps = [
            nem.search(screen, unattached=share, seed=seed).score - best for seed in range(SEEDS)
        ]
        print(
            f"{name}: {np.sum(np.array(gaps) > -0.006)} of {SEEDS} seeds reach the best known "
            f"score (target: all); {min(gaps):+.2f} to {max(gaps):+.2f} nats"
        )
        truth = reference_table(f"{name}_truth").to_numpy()
        if len(truth) >= 20:
            errors += [np.sum(nem.search(screen, seed=seed).matrix != truth) for seed in range(5)]
    print(f"Wrong edges at 20 and 30 signals, by seed: {errors} (target: at most 4)")


def fresh():
    print(f"\nWrong edges in {SCREENS} fresh screens of 20 signals by 1,000 effects")
    print(f"{'':18}{'edges':>8}{'auto':>8}{'fixed':>8}{'modules':>8}{'plain':>8}{'beaten':>8}")
    for number, (title, options) in enumerate(FRESH.items()):
        totals = np.zeros(6, dtype=int)
        for seed in range(SCREENS):
            truth = nem.simulate(20, 1000, seed=100 * number + seed, **options)
            screen, found = truth.screen, nem.search(truth.screen, seed=1)
            plain = nx.DiGraph(plain_greedy(screen) - np.eye(20))
            rivals = [
                nem.search(screen, unattached=1 / 21, seed=1).graph,
                nem.search(screen, unattached=1 / 21, method="modules").graph,
                nx.relabel_nodes(plain, dict(enumerate(screen.signals))),
            ]
            totals += [
                len(truth.graph.edges),
                *(wrong_edges(graph, truth.graph) for graph in (found.graph, *rivals)),
                max(nem.score(screen, g) for g in (truth.graph, *rivals)) > found.score + 1e-3,
            ]
        print(f"{title:18}" + "".join(f"{total:8}" for total in totals), flush=True)
    print("fixed: auto with unattached = 1 / 21, as modules and plain greedy have it")
    print("beaten: screens in which the truth or a rival scores above auto's graph")


def known_shares():
    errors, number = 0, list(FRESH).index("uneven effects")
    for seed in range(SCREENS):
        truth = nem.simulate(20, 1000, seed=100 * number + seed, **FRESH["uneven effects"])
        counts = truth.attachments.value_counts().reindex(truth.screen.signals, fill_value=0)
        found = nem.search(truth.screen.with_attachment_prior(counts + 0.5), seed=1)
        errors += wrong_edges(found.graph, truth.graph)
    print(f"Uneven effects, given the true shares: {errors} wrong edges")


if __name__ == "__main__":
    reference()
    fresh()
    known_shares()
