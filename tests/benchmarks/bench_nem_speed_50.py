"""The search against plain greedy hill climbing at 50 signals, where that takes minutes."""

from threadpoolctl import threadpool_limits

from pathflow_bayes import nem
from tests.benchmarks.nem_baseline import race

if __name__ == "__main__":
    with threadpool_limits(1):
        race("50 signals by 2,500 effects", nem.simulate(50, 2500, seed=0).screen, 30)
