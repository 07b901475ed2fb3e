"""Sample each block with the cheapest method that converges on it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from importlib import import_module

import numpy as np
from threadpoolctl import threadpool_limits

from pathflow_bayes.compile.native.density import Density
from pathflow_bayes.compile.plan import Block, Plan
from pathflow_bayes.compile.programs import compile_block
from pathflow_bayes.describe.kinetics import Key
from pathflow_bayes.errors import listing, unknown
from pathflow_bayes.infer.chains import Chains
from pathflow_bayes.infer.hamiltonian import HamiltonianSampler
from pathflow_bayes.infer.independence import IndependenceSampler
from pathflow_bayes.infer.modes import climb_to_modes, find_modes, worthwhile
from pathflow_bayes.infer.nuts import sample_nuts
from pathflow_bayes.parallel import Workers, map_tasks

METHODS = ("auto", "nuts")
MAX_DRAWS = 1_000_000
# Beyond this many parameters, independent proposals are almost never accepted.
_INDEPENDENCE_DIMENSIONS = 32
# The same, where replicates add a funnel between their effects and their variance.
_POOLED_DIMENSIONS = 16
# Cells times parameters beyond which NUTS would take many minutes, so it is only run on request.
_SLOW_FOR_NUTS = 1_000_000


@dataclass(frozen=True)
class Request:
    """How much to sample, and how."""

    draws: int = 1000
    chains: int = 4
    method: str = "auto"

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise unknown("method", self.method, METHODS)
        for name, count, least in (("draws", self.draws, 10), ("chains", self.chains, 1)):
            if not isinstance(count, int | np.integer) or count < least:
                raise ValueError(f"{name}={count!r} must be a whole number, at least {least}.")
        if self.draws * self.chains > MAX_DRAWS:
            raise ValueError(f"draws times chains may be at most {MAX_DRAWS:,}.")


@dataclass(frozen=True)
class Sampled:
    """One block's draws of each quantity, by chain and draw, and how they were got."""

    nodes: tuple[str, ...]
    quantities: dict[Key, np.ndarray]
    log_density: np.ndarray
    diverging: np.ndarray
    method: str
    r_hat: float
    ess_bulk: float


def sample_blocks(
    plan: Plan, request: Request, seed: int | None, workers: Workers = None, progress: bool = False
) -> list[Sampled]:
    """Sample every block of a plan, each from its own stream of random numbers."""
    tasks = list(
        zip(plan.blocks, np.random.SeedSequence(seed).spawn(len(plan.blocks)), strict=True)
    )
    # The slowest go first, so that no core is left waiting at the end.
    tasks.sort(key=lambda task: -sum(len(equation.parents) + 1 for equation in task[0].equations))
    # PyMC takes seconds to load, and Ctrl-C could not interrupt that on a worker.
    import_module("pathflow_bayes.compile.submodels")
    label = "Sampling blocks" if progress else None
    # The matrices are tiny, and BLAS threads would only fight the workers for cores.
    with threadpool_limits(1):
        return map_tasks(partial(_sample_block, plan, request), tasks, workers, label)


def _sample_block(
    plan: Plan, request: Request, task: tuple[Block, np.random.SeedSequence]
) -> Sampled:
    block, seed = task
    compiled = compile_block(block, plan.data(block))
    try:
        chains, r_hat, ess = sample_density(compiled.density, request, np.random.default_rng(seed))
    except FloatingPointError as error:
        raise ValueError(
            f"Cannot sample {listing(block.nodes)}: {error}. Check any response formula and priors."
        ) from None
    shape = chains.points.shape
    flat = compiled.quantities(chains.points.reshape(-1, shape[2]))
    quantities = {key: x.reshape(*shape[:2], *x.shape[1:]) for key, x in flat.items()}
    return Sampled(
        block.nodes, quantities, chains.log_density, chains.diverging, chains.method, r_hat, ess
    )


def sample_density(
    density: Density, request: Request, rng: np.random.Generator
) -> tuple[Chains, float, float]:
    """The first run that converges, or else the best, with its R-hat and bulk ESS."""
    total = request.draws * request.chains
    # Short runs miss 1.01 by chance, so they get one more try and no dearer method.
    by_chance = 1 + max(0.009, 9 / request.draws)
    runs = []
    for chains in _attempts(density, request, rng):
        r_hat, ess = chains.diagnose()
        runs.append((chains, r_hat, ess))
        wanted = by_chance if len(runs) > 1 else 1.009
        if r_hat < wanted and ess > total / 7 and not chains.diverging.any():
            break
    return min(runs, key=lambda run: (max(run[1], 1.01), run[0].diverging.sum(), -run[2]))


def _attempts(density: Density, request: Request, rng: np.random.Generator) -> Iterator[Chains]:
    """Runs of rising cost. Each is a fresh chain with its tuning fixed."""
    size = (request.chains, request.draws)
    modes = find_modes(density, rng)
    if request.method == "auto":
        most = _POOLED_DIMENSIONS if density.program.pooled else _INDEPENDENCE_DIMENSIONS
        if density.dimension <= most:
            sampler = IndependenceSampler(density, modes, rng)
            # Longer chains meet rarer points, so their proposal is learnt for longer.
            first = int(np.clip(5 + request.draws * request.chains // 600, 6, 16))
            for rounds, effort in ((first, 4), (4, 8), (4, 16)):
                sampler.adapt(rounds, enough=0.6)
                if sampler.efficiency < 0.005:
                    break
                sampler.reinforce()
                yield sampler.run(*size, effort)
                sampler.review()
            # It may have failed because it met a peak that the search had missed.
            starts = np.vstack([*(mode.point for mode in modes), sampler.core.strongest(6).means])
            modes = worthwhile(climb_to_modes(density, starts))
        hamiltonian = HamiltonianSampler(density, modes, rng)
        hamiltonian.adapt(acceptance=0.9)
        yield hamiltonian.run(*size)
        large = density.cells * density.dimension > _SLOW_FOR_NUTS
        for acceptance, effort in ((0.96, 2), (0.985, 4))[: 1 if density.dimension > 150 else 2]:
            hamiltonian.adapt((60,), acceptance)
            yield hamiltonian.run(*size, effort)
        if large:
            return
    yield sample_nuts(density, modes, *size, rng)
