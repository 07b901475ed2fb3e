"""Wall time of each public call on cells, small and large, and of Ctrl-C."""

import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

import pathflow_bayes as pf
from tests.benchmarks import cases

SHAPE = {"B": ["A"], "C": ["A", "B"], "D": ["C"]}
DRUG = pf.Inhibit("B", 0.8)
LONG_FIT = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
import pathflow_bayes as pf
from tests.benchmarks import cases
model = pf.Model(*cases.network(300_000))
print(flush=True)
model.fit(progress=False)
"""


def calls(count, folder):
    seconds = {}

    def timed(name, call):
        start = time.perf_counter()
        result = call()
        seconds[name] = time.perf_counter() - start
        return result

    pathway, cells = cases.network(count, seed=count, shape=SHAPE, zeros=0.03, parent_noise=0.1)
    cells.to_csv(folder / "cells.csv", index=False)
    cells = timed("read_cells, CSV", lambda: pf.read_cells(folder / "cells.csv"))
    timed("simulate", lambda: pf.simulate(pathway, count, seed=1))
    model = timed("Model", lambda: pf.Model(pathway, cells))
    fit = timed("fit", lambda: model.fit(seed=1, progress=False))
    timed("summary", fit.summary)
    timed("summary, Wald", lambda: fit.summary(wald=True))
    timed("predict", lambda: fit.predict(DRUG, seed=1))
    timed("counterfactual", lambda: fit.counterfactual(DRUG, seed=1))
    timed("effect", lambda: fit.effect(DRUG))
    timed("dose_response", lambda: fit.dose_response(pf.Inhibit("B")))
    timed("time_course", lambda: fit.time_course(DRUG, 1.0))
    timed("log_density", fit.log_density)
    checks = timed("check", fit.check)
    timed("compare, one node", lambda: fit.compare("D", progress=False))
    timed("plot_edges", lambda: fit.plot_edges().canvas.draw())
    timed("plot_forest", lambda: fit.plot_forest().canvas.draw())
    timed("plot_pathway", fit.plot_pathway)
    timed("report", lambda: fit.report(folder / "report.html", checks=checks))
    timed("save", lambda: fit.save(folder / "fit.nc"))
    timed("load and summary", lambda: pf.load(folder / "fit.nc").summary())
    timed("to_sbml", lambda: fit.to_sbml(folder / "fit.xml"))
    timed("add_log_likelihood", fit.add_log_likelihood)
    timed("add_posterior_predictive", fit.add_posterior_predictive)
    plt.close("all")
    return seconds


def process_seconds(*arguments):
    start = time.perf_counter()
    subprocess.run(arguments, check=True, capture_output=True)
    return time.perf_counter() - start


def seconds_to_stop(after):
    with subprocess.Popen(
        [sys.executable, "-c", LONG_FIT], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as fitting:
        fitting.stdout.readline()
        time.sleep(after)
        start = time.perf_counter()
        fitting.send_signal(signal.SIGINT)
        fitting.wait()
        return time.perf_counter() - start


def main():
    with tempfile.TemporaryDirectory() as folder:
        for name in ("__version__", "Model", "nem"):
            code = f"from pathflow_bayes import {name}"
            print(f"{code}: {process_seconds(sys.executable, '-c', code):.2f} s")
        command = Path(sys.executable).with_name("pathflow-bayes")
        print(f"demo: {process_seconds(command, 'demo', '-o', folder):.0f} s", flush=True)
        table = {count: calls(count, Path(folder)) for count in (2000, 200_000)}
    print(pd.DataFrame(table).round(2))
    print("Ctrl-C to exit:", ", ".join(f"{seconds_to_stop(n):.2f} s" for n in (1, 4, 7, 12)))


if __name__ == "__main__":
    main()
