"""The sampler against enumeration, the calibration of edge probabilities, and time courses."""

import networkx as nx
import numpy as np
import pandas as pd
from scipy.special import softmax

from pathflow_bayes import nem
from pathflow_bayes.nem.enumeration import closed_graphs
from tests.benchmarks.nem_baseline import timed
from tests.conftest import DATA
from tests.nem.oracles import random_lag_graph, reference_screen

BINS = [0, 0.1, 0.3, 0.5, 0.7, 0.9, 1]


def gap_to_exact(screen, prior=None):
    exact = nem.posterior(screen, prior, workers=1)
    sampled = nem.posterior(screen, prior, method="mcmc", seed=1, workers=1)
    return (sampled.edge_probabilities - exact.edge_probabilities).abs().max(axis=None)


def against_enumeration():
    empty = nem.Screen.from_log_ratios(np.full((1, 6), np.nan))
    chain = nx.DiGraph([("S1", "S2"), ("S2", "S3")])
    print(f"No data, 6 signals: {gap_to_exact(empty):.3f} from the uniform prior, ", end="")
    print(f"{gap_to_exact(empty, chain):.3f} from a Laplace prior")
    for size in (5, 6, 7):
        screens = [nem.simulate(size, 50, strength=1, seed=seed).screen for seed in range(3)]
        gaps = np.round([gap_to_exact(screen) for screen in screens], 3)
        print(f"Weak data, {size} signals: largest errors {gaps} (target: 0.02)", flush=True)


def twenty_signals():
    screens = {name: reference_screen(name) for name in ("n20_s1", "n20_s2", "n20_s3")}
    screens["300 effects"] = nem.simulate(20, 300, seed=0).screen
    screens["400 effects of 1.5 sd"] = nem.simulate(20, 400, strength=1.5, seed=1).screen
    for name, screen in screens.items():
        taken, found = timed(nem.posterior, screen, seed=1, workers=1)
        unsure = found.edge_probabilities.stack().between(0.05, 0.95).sum()
        print(
            f"20 signals, {name}: chains within {found.disagreement:.3f} (target: 0.05) after "
            f"{found.samples.sweeps:,} sweeps and {taken:.0f} s; "
            f"{unsure} edges between 0.05 and 0.95",
            flush=True,
        )


def calibration(title, prior, screens, size=5):
    """Graphs and unattached shares are drawn from the prior that the posterior then uses."""
    rng, names = np.random.default_rng(0), [f"S{number + 1}" for number in range(size)]
    graphs, apart = closed_graphs(size), ~np.eye(size, dtype=bool)
    weights = softmax((graphs * prior.reaches(names).log_odds).sum(axis=(1, 2)))
    parts = []
    for seed, graph in enumerate(rng.choice(graphs, screens, p=weights)):
        table = pd.DataFrame(graph, names, names)
        screen = nem.simulate(table, 30, strength=1.2, unattached=rng.random(), seed=seed).screen
        given = nem.posterior(screen, prior, workers=1).edge_probabilities.to_numpy()
        parts.append(pd.DataFrame({"screen": seed, "given": given[apart], "true": graph[apart]}))
    print(f"Calibration, {title}, {screens} screens (target: within 0.05)")
    edges = pd.concat(parts, ignore_index=True)
    for band, part in edges.groupby(pd.cut(edges["given"], BINS, include_lowest=True)):
        # The edges of one screen are not independent.
        misses = (part["true"] - part["given"]).groupby(part["screen"]).sum()
        print(
            f"  {max(band.left, 0):.1f} to {band.right:.1f}: {len(part):5} edges, given "
            f"{part['given'].mean():.3f}, true {part['true'].mean():.3f}, "
            f"standard error {np.linalg.norm(misses) / len(part):.3f}"
        )


def time_courses(strength, courses=10):
    true = recovered = timely = false = agreed = 0
    for seed in range(courses):
        truth = random_lag_graph(np.random.default_rng(seed))
        course = nem.simulate_time_course(truth, range(1, 9), 120, strength=strength, seed=seed)
        found = nem.dynamic_posterior(course.course, seed=1, workers=1)
        graph = found.graph
        shared = truth.edges & graph.edges
        true, recovered = true + len(truth.edges), recovered + len(shared)
        timely += sum(abs(graph.edges[e]["lag"] - truth.edges[e]["lag"]) <= 1 for e in shared)
        false, agreed = false + len(graph.edges - truth.edges), agreed + found.converged
    print(
        f"Time courses, effects of {strength} sd: {recovered} of {true} edges, {timely} with the "
        f"lag within one step (target: 90%); {false} false; chains agree in {agreed} of {courses}",
        flush=True,
    )


if __name__ == "__main__":
    believed = nem.EdgePrior(nx.DiGraph([("S1", "S2"), ("S2", "S3"), ("S1", "S4")]))
    for screens in (200, 2000):
        calibration("uniform prior", nem.EdgePrior(), screens)
        calibration("Laplace prior", believed, screens)
    against_enumeration()
    twenty_signals()
    time_courses(2.0)
    if DATA.is_dir():
        calls = pd.read_csv(DATA / "screens" / "ivanova_time_course.csv")
        course = nem.TimeCourse.from_binary(calls)
        taken, found = timed(nem.dynamic_posterior, course, seed=1, workers=1)
        print(f"Ivanova, in {taken:.0f} s: {found}")
