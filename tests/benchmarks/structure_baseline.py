"""The linear Gaussian search that `infer_structure` is compared with. It needs pgmpy."""

import warnings

with warnings.catch_warnings(action="ignore"):
    from pgmpy.causal_discovery import HillClimbSearch


def linear_gaussian(cells):
    """The edges that hill climbing on the Gaussian BIC finds, with three parents at most."""
    search = HillClimbSearch("bic-g", max_indegree=3, return_type="dag", show_progress=False)
    return set(search.fit(cells).causal_graph_.edges())
