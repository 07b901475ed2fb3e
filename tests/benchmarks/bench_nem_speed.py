"""The search and the bootstrap against plain greedy hill climbing, in CPU time on one core."""

from threadpoolctl import threadpool_limits

from pathflow_bayes import nem
from tests.benchmarks.nem_baseline import plain_greedy, race, timed
from tests.nem.oracles import BEST_KNOWN, reference_screen, wrong_edges


def main():
    seconds = {name: race(name, reference_screen(name), 10) for name in list(BEST_KNOWN)[3:]}

    allowed = min(seconds[f"n30_s{number}"] for number in (1, 2, 3))
    for seed in range(4):
        truth = nem.simulate(100, 5000, seed=seed)
        taken, found = timed(nem.search, truth.screen, seed=1)
        print(
            f"100 signals by 5,000 effects: {taken:.1f} s (target: at most {allowed:.1f}), "
            f"{found.score - nem.score(truth.screen, truth.graph):+.1f} nats on the true graph "
            f"(target: at least 0), {wrong_edges(found.graph, truth.graph)} wrong edges"
        )

    screen = reference_screen("n10_s1")
    one = min(timed(plain_greedy, screen)[0] for _ in range(5))
    taken = timed(nem.bootstrap, screen, 1000, seed=1, workers=1)[0]
    print(
        f"1,000 bootstrap replicates of n10_s1: {taken:.1f} s, or {taken / one:.0f} baseline "
        "searches (target: at most 200)"
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
