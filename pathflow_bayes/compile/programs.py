"""The machine-code form of a block's PyMC model, made once for each shape of block."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pathflow_bayes.compile.native.density import Density
from pathflow_bayes.compile.native.expression import CELL, PARAMETER, Tape
from pathflow_bayes.compile.native.program import Program
from pathflow_bayes.compile.plan import Block, renamed
from pathflow_bayes.describe.equation import Data
from pathflow_bayes.describe.kinetics import Key
from pathflow_bayes.parallel import stop_if_cancelled

_PROGRAMS: dict[Any, Program] = {}
_PYMC_IS_NOT_THREAD_SAFE = threading.Lock()


@dataclass(frozen=True)
class Compiled:
    """A block's log density, and the way from its points back to named quantities."""

    density: Density
    names: Mapping[str, str]

    def quantities(self, points: np.ndarray) -> dict[Key, np.ndarray]:
        """Each quantity at each point, with ("log_prior", part, node) for each submodel."""
        return {renamed(key, self.names): x for key, x in self.density.report(points).items()}


def compile_block(block: Block, data: Data) -> Compiled:
    """Bind a block's data to the program of its shape, tracing that if it is new."""
    aliases = block.aliases()
    columns = frozenset(renamed(key, aliases) for key, x in data.items() if np.ndim(x))
    shape = (renamed(block, aliases), columns)
    with _PYMC_IS_NOT_THREAD_SAFE:
        if shape not in _PROGRAMS:
            _PROGRAMS[shape] = _trace_block(block, data, aliases)
    inputs: dict[Any, Any] = {}
    for key, values in data.items():
        if key[1] == "replicates":
            inputs |= {(renamed(key, aliases), row): x for row, x in enumerate(values)}
        else:
            inputs[renamed(key, aliases)] = values
    density = Density.bind(_PROGRAMS[shape], inputs)
    return Compiled(density, {alias: name for name, alias in aliases.items()})


def _trace_block(block: Block, data: Data, aliases: Mapping[str, str]) -> Program:
    from pathflow_bayes.compile.native.trace import boxed, trace
    from pathflow_bayes.compile.submodels import Builder

    stop_if_cancelled()
    builder = Builder()
    builder.add(block, data)
    model, tape = builder.model, Tape()

    inputs: dict[Any, np.ndarray] = {}
    parameters: list[Any] = []
    for variable in model.value_vars:
        size = variable.type.shape
        own = [tape.input(len(parameters) + n, PARAMETER) for n in range(int(np.prod(size)))]
        parameters += own
        inputs[variable] = boxed(own).reshape(size)
    for key, shared in builder.data.items():
        alias = renamed(key, aliases)
        if key[1] == "replicates":
            inputs[shared] = boxed([tape.input((alias, row), 0) for row in range(len(data[key]))])
        else:
            inputs[shared] = boxed(
                [tape.input(alias, CELL)] if shared.ndim else tape.input(alias, 0)
            )

    def by_variable(variables: list[Any], **options: bool) -> dict[Any, np.ndarray]:
        stop_if_cancelled()
        graphs = model.logp(variables, sum=False, **options)
        return dict(zip(variables, trace(graphs, inputs), strict=True))

    terms = by_variable(model.free_RVs + model.observed_RVs + model.potentials)
    log_prior = sum(terms[variable].sum() for variable in model.free_RVs)
    cell_terms = [terms[variable].item() for variable in model.observed_RVs + model.potentials]

    def positions(variable: Any) -> list[int]:
        return [term.key for term in inputs[model.rvs_to_values[variable]].flat]

    pooled = [
        (positions(variance)[0], [place for table in tables for place in positions(table)])
        for variance, tables in builder.pooled
    ]

    transformed = [rv for rv in model.free_RVs if model.rvs_to_transforms[rv] is not None]
    terms |= by_variable(transformed, jacobian=False) if transformed else {}
    for variable in model.free_RVs:
        value = model.rvs_to_values[variable]
        if variable in transformed:
            value = model.rvs_to_transforms[variable].backward(value, *variable.owner.inputs)
        (inputs[variable],) = trace([value], inputs)
    reports = dict(
        zip(builder.quantities, trace(list(builder.quantities.values()), inputs), strict=True)
    )
    for key, variables in builder.priors_of.items():
        reports["log_prior", *key] = boxed(sum(terms[variable].sum() for variable in variables))
    reports = {renamed(key, aliases): terms for key, terms in reports.items()}
    return Program(tape, parameters, log_prior, cell_terms, reports, pooled)
