"""Whether `compare` finds the true mechanism of a child with two candidate parents."""

from collections import Counter
from functools import partial

import pathflow_bayes as pf
from tests.benchmarks.repeats import repeat
from tests.mechanisms import OR, cells_of

KINDS = ["no_edge", "first_order", "and", "or", "deactivation"]
RUNS = {
    "no edge": 20,
    "first order: A": 10,
    "AND: A & B": 10,
    "OR: A, B": 10,
    "deactivation: A against B": 10,
}


def one_run(truth, tally, rng):
    amounts = rng.random() < 0.5
    model = pf.Model(
        OR, cells_of(truth, rng, 2000, amounts), totals={"Y": 100} if amounts else None
    )
    found = pf.compare(model, "Y", KINDS, seed=int(rng.integers(2**31)), progress=False)
    tally[found.best] += 1
    return found.best == truth, found.table.index[0] == truth, (~found.table.converged).sum()


def main():
    for truth, count in RUNS.items():
        tally = Counter()
        runs = repeat(partial(one_run, truth, tally), count)
        chosen, first, failed = runs.sum(axis=0)
        target = "95%" if truth == "no edge" else "90%"
        print(
            f"{truth}: chosen in {chosen} of {len(runs)} (target: at least {target}), first by "
            f"elpd in {first}; {failed} of {9 * len(runs)} fits did not converge; {dict(tally)}",
            flush=True,
        )


if __name__ == "__main__":
    main()
