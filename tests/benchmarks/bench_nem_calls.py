"""Wall-clock time of every public NEM call, warm and with its defaults, on two inputs.

`--cpu` gives CPU time on one core instead, for a busy machine. `--no-chains` skips the posteriors.
"""

import sys
import tempfile
import time
import warnings
from contextlib import redirect_stdout
from io import BytesIO, StringIO
from pathlib import Path

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pandas as pd

from pathflow_bayes import cli, nem, read_screen_table
from pathflow_bayes.nem.strategies import STRATEGIES
from tests.nem.oracles import random_lag_graph

# Signals and effects of the screen, then of the time course.
SMALL, LARGE = (6, 200, 4, 60), (25, 8000, 8, 300)
CPU = "--cpu" in sys.argv
RUN = {"seed": 1, "workers": 1 if CPU else None}


def render(figure):
    figure.savefig(BytesIO(), dpi=100)
    plt.close(figure)


def command(*words):
    with redirect_stdout(StringIO()):
        assert cli.main(["nem", *map(str, words)]) == 0


def calls(signals, effects, course_signals, course_effects, folder):
    """Each call by name. Later calls use the results of earlier ones, which are sent back in."""
    options = {"edges_per_signal": 1.2, "concentration": 5, "unattached": 0.5, "seed": 7}
    truth = yield "simulate", lambda: nem.simulate(signals, effects, **options)
    binary = nem.simulate(signals, effects, kind="binary", replicates=3, **options).table
    pvalues = nem.simulate(signals, effects, kind="pvalues", **options).table
    levels = pd.concat([truth.table.assign(mock=-2.0)] * 3, axis=1)
    levels += np.random.default_rng(0).normal(0, 2, levels.shape)
    truth.table.to_csv(path := folder / "screen.csv")

    yield "read_screen_table", lambda: read_screen_table(path)
    screen = yield "Screen.from_log_ratios", lambda: nem.Screen.from_log_ratios(truth.table)
    yield "Screen.from_densities", lambda: nem.Screen.from_densities(np.exp(truth.table))
    tested = yield "Screen.from_pvalues", lambda: nem.Screen.from_pvalues(pvalues)
    yield "Screen.from_binary, rates given", lambda: nem.Screen.from_binary(binary, 0.05, 0.15)
    yield "Screen.from_binary, rates fitted", lambda: nem.Screen.from_binary(binary)
    yield "Screen.from_expression", lambda: nem.Screen.from_expression(levels, "mock")
    yield "Screen.with_attachment_prior", lambda: screen.with_attachment_prior(pvalues)
    yield "Screen.select", lambda: screen.select(screen.effects[::2])
    yield "Screen.plot_fit", lambda: render(tested.plot_fit())
    prior = yield "EdgePrior", lambda: nem.EdgePrior(nx.reverse(truth.graph))
    yield "score", lambda: nem.score(screen, truth.graph, prior=prior)
    found = yield "search", lambda: nem.search(screen, **RUN)
    yield "search, map", lambda: nem.search(screen, attachment="map", **RUN)
    for method in list(STRATEGIES)[1 if signals <= 7 else 2 :]:
        yield f"search, {method}", lambda method=method: nem.search(screen, method=method, **RUN)
    yield "Network tables", lambda: (found.graph, found.attachments, found.to_pathway())
    yield "Network.draw", lambda: found.draw().svg
    yield "Network.plot_effects", lambda: render(found.plot_effects())
    yield "select_effects", lambda: nem.select_effects(screen, **RUN)
    scales = yield "scale_path", lambda: nem.scale_path(screen, prior, **RUN)
    yield "ScalePath.plot", lambda: render(scales.plot())
    support = yield "bootstrap, n=100", lambda: nem.bootstrap(screen, 100, **RUN)
    yield "Bootstrap.plot", lambda: render(support.plot())
    yield "permutation_test", lambda: nem.permutation_test(screen, found, **RUN)
    yield "command", lambda: command(path, "-o", folder, *(["--workers=1"] * CPU))

    lags = random_lag_graph(np.random.default_rng(7), course_signals)
    simulate = nem.simulate_time_course
    long = yield "simulate_time_course", lambda: simulate(lags, range(1, 7), course_effects, seed=7)
    course = yield "TimeCourse.from_log_ratios", lambda: nem.TimeCourse.from_log_ratios(long.table)
    if "--no-chains" not in sys.argv and effects > 50:
        yield "posterior", lambda: nem.posterior(screen, **RUN)
        yield "dynamic_posterior", lambda: nem.dynamic_posterior(course, **RUN)


def time_all(sizes):
    clock, result = time.process_time if CPU else time.perf_counter, None
    with tempfile.TemporaryDirectory() as folder:
        steps = calls(*sizes, Path(folder))
        while True:
            try:
                name, call = steps.send(result)
            except StopIteration:
                return
            start, result = clock(), call()
            yield name, clock() - start


if __name__ == "__main__":
    plt.switch_backend("Agg")
    with warnings.catch_warnings(action="ignore"):  # Loads the libraries and the compiled code.
        list(time_all((5, 50, 3, 20)))
        nem.search(nem.simulate(9, 50, seed=0).screen)
        nem.posterior(nem.simulate(3, 50, seed=0).screen)
    for sizes in (SMALL, LARGE):
        print("{} signals by {:,} effects; time course of {} by {}".format(*sizes))
        for name, seconds in time_all(sizes):
            print(f"  {name:36}{seconds:8.3f} s", flush=True)
