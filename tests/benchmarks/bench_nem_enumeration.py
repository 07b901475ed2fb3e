"""The exact posterior of 7 signals by 300 effects, against scoring graphs singly in NumPy."""

import resource
import sys

import numpy as np
from threadpoolctl import threadpool_limits

from pathflow_bayes import nem
from tests.benchmarks.nem_baseline import plain_score, timed


def main():
    nem.posterior(nem.simulate(4, 50, seed=0).screen)  # Loads the compiled code.
    for strength in (2.0, 1.0, 0.5):
        screen = nem.simulate(7, 300, strength=strength, seed=0).screen
        ratios, graph = screen.log_ratios.to_numpy(), np.triu(np.ones((7, 7)))
        plain = (
            20_000
            / timed(lambda r=ratios, g=graph: [plain_score(r, g, 0.2) for _ in range(20_000)])[0]
        )
        print(
            f"Effects of {strength} standard deviations; NumPy scores {plain:,.0f} graphs a second"
        )
        for unattached in (0.2, None):
            taken, found = timed(nem.posterior, screen, unattached=unattached, workers=1)
            print(
                f"  unattached={unattached}: {found.n_graphs:,} graphs in "
                f"{taken:.2f} s, {found.n_graphs / taken / plain:.0f} times NumPy (target: 100)"
            )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / (1e6 if sys.platform == "darwin" else 1e3)
    print(f"Peak memory of the process: {megabytes:.0f} MB (target: under 500)")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
