"""Reading 1 million cells by 50 channels from FCS, against FlowIO, in time and in memory."""

import tempfile
import time
import tracemalloc
from pathlib import Path

import flowio
import numpy as np

from pathflow_bayes.io.cells import read_cells
from tests.io.fcs_writer import write_fcs

CELLS, CHANNELS = 1_000_000, 50


def best_time(work):
    times = []
    for _ in range(5):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def peak_over_result(path):
    tracemalloc.start()
    cells = read_cells(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / cells.memory_usage().sum()


def with_flowio(paths):
    arrays = [flowio.FlowData(path).as_array() for path in paths]
    return np.concatenate(arrays) if len(arrays) > 1 else arrays[0]


def report(title, folder):
    paths = sorted(folder.iterdir())
    ours = best_time(lambda: read_cells(folder))
    scaled = best_time(lambda: with_flowio(paths))
    unscaled = best_time(lambda: [flowio.FlowData(path) for path in paths])
    three = best_time(lambda: read_cells(folder, channels=["M1", "M2", "M3"]))
    print(f"{title}: {ours:.2f} s, or {three:.2f} s for three channels")
    print(f"  {ours / scaled:.2f} times FlowIO's {scaled:.2f} s to one array (target: at most 1.5)")
    print(f"  {ours / unscaled:.2f} times FlowIO's {unscaled:.2f} s to an unscaled flat buffer")
    print(f"  peak memory {peak_over_result(folder):.2f} times the result (target: at most 2)")


def main():
    values = np.random.default_rng(0).lognormal(4, 1, (CELLS, CHANNELS)).astype("f4")
    names = [f"M{number}" for number in range(CHANNELS)]
    matrix = np.eye(30) + 0.01 * (1 - np.eye(30))
    spill = {"$SPILLOVER": ",".join(map(str, [30, *names[:30], *matrix.ravel()]))}
    for title, count, keywords in [
        ("One file", 1, {}),
        ("One file, 30 channels compensated (FlowIO does not compensate)", 1, spill),
        ("Ten files", 10, {}),
    ]:
        with tempfile.TemporaryDirectory() as folder:
            for number, part in enumerate(np.split(values, count)):
                write_fcs(Path(folder) / f"{number}.fcs", part, names, keywords=keywords)
            report(title, Path(folder))


if __name__ == "__main__":
    main()
