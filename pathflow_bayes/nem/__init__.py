"""Nested Effects Models: who is upstream of whom, from the effects of knock-downs."""

from pathflow_bayes.describe.beliefs import EdgePrior
from pathflow_bayes.nem.dynamic import DynamicPosterior, dynamic_posterior
from pathflow_bayes.nem.inference import Posterior, posterior
from pathflow_bayes.nem.network import Network
from pathflow_bayes.nem.resampling import Bootstrap, PermutationTest, bootstrap, permutation_test
from pathflow_bayes.nem.screen import Screen
from pathflow_bayes.nem.searching import ScalePath, scale_path, score, search, select_effects
from pathflow_bayes.nem.simulation import simulate, simulate_time_course
from pathflow_bayes.nem.time_course import TimeCourse

__all__ = [
    "Bootstrap",
    "DynamicPosterior",
    "EdgePrior",
    "Network",
    "PermutationTest",
    "Posterior",
    "ScalePath",
    "Screen",
    "TimeCourse",
    "bootstrap",
    "dynamic_posterior",
    "permutation_test",
    "posterior",
    "scale_path",
    "score",
    "search",
    "select_effects",
    "simulate",
    "simulate_time_course",
]
