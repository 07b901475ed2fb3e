"""nutpie's NUTS on a block's full-data density."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from pathflow_bayes.compile.native.density import Density
from pathflow_bayes.infer.chains import Chains
from pathflow_bayes.infer.modes import Mode
from pathflow_bayes.parallel import stop_if_cancelled


def sample_nuts(
    density: Density, modes: list[Mode], chains: int, draws: int, rng: np.random.Generator
) -> Chains:
    """NUTS in coordinates whitened at the best mode. The chains take turns on one core."""
    import nutpie
    from nutpie.compiled_pyfunc import from_pyfunc

    centre, root = modes[0].point, np.linalg.cholesky(modes[0].covariance)
    in_use = threading.Lock()

    def log_density(white: np.ndarray) -> tuple[float, np.ndarray]:
        with in_use:
            height, slope = density.with_gradient((centre + root @ white)[None])
        return height[0], slope[0] @ root

    def expander(*_: Any) -> Callable[[np.ndarray], dict[str, np.ndarray]]:
        return lambda white: {"point": centre + root @ white}

    def first_point(seed: int) -> np.ndarray:
        own = np.random.default_rng(seed)
        home = np.linalg.solve(root, modes[own.integers(len(modes))].point - centre)
        return np.asarray(home + own.uniform(-0.5, 0.5, len(centre)))

    model = from_pyfunc(
        len(centre),
        lambda: log_density,
        expander,
        [np.dtype(float)],
        [centre.shape],
        ["point"],
        make_initial_point_fn=first_point,
    )
    running = nutpie.sample(
        model,
        draws=draws,
        tune=600,
        chains=chains,
        cores=1,
        seed=int(rng.integers(2**31)),
        target_accept=0.95,
        save_warmup=False,
        progress_bar=False,
        blocking=False,
    )
    trace = None
    try:
        while trace is None:
            stop_if_cancelled()
            with suppress(TimeoutError):
                trace = running.wait(timeout=0.2)
    except BaseException:
        running.cancel()
        raise
    stats = trace["sample_stats"]
    return Chains(
        "NUTS", trace["posterior"]["point"].values, stats["logp"].values, stats["diverging"].values
    )
