"""A prior under which every parent matters.

The default prior lets a ratio be so small that its edge does nothing, and no number of cells could
then speak against the edge. Such ratios are weighed down, and the prior is renormalised. The weight
is compiled into the density, so that the search for peaks and the integration both feel it.
"""

import threading
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from pathflow_bayes.ask.structure.integration import integrate
from pathflow_bayes.compile.native.density import Density
from pathflow_bayes.compile.native.expression import PARAMETER, Expression, Term, ordered
from pathflow_bayes.compile.native.program import Program
from pathflow_bayes.compile.plan import renamed
from pathflow_bayes.compile.programs import Compiled
from pathflow_bayes.describe.equation import Equation

# From a third of its typical level to three times it, a parent that matters moves the log of its
# child by more than about this.
LEAST_EFFECT = 0.15
_REACH = 3.0
_NORMALISING_EFFORT = 16

_WEIGHTED: dict[Program, Program] = {}
_LOCK = threading.Lock()


def with_relevant_parents(compiled: Compiled, equation: Equation) -> Density:
    """A child's density, with the prior weighed towards parents that matter."""
    density, plain = compiled.density, compiled.density.program
    if not equation.parents:
        return density
    with _LOCK:
        if plain not in _WEIGHTED:
            weight = _log_relevance(compiled, equation)
            log_prior = plain.log_prior + weight - _log_prior_mean(plain, weight)
            terms = [cell_sum.term for cell_sum in plain.sums]
            parts = (plain.tape, plain.parameters, log_prior, terms, plain.reports, plain.pooled)
            _WEIGHTED[plain] = Program(*parts)
    return Density(_WEIGHTED[plain], density.constants, density.strata)


def _log_relevance(compiled: Compiled, equation: Equation) -> Term:
    """A smooth step from minus infinity, where some parent does nothing, to 0 where all matter."""
    import pytensor.tensor as pt

    from pathflow_bayes.compile.native.trace import boxed, trace

    program, inputs = compiled.density.program, {}
    aliases = {name: alias for alias, name in compiled.names.items()}

    def variable(terms: np.ndarray) -> Any:
        inputs[found := pt.dscalar()] = terms
        return found

    def value(*key: str) -> Any:
        return variable(program.reports[renamed(key, aliases)])

    typical = {}
    for parent in equation.parents:
        key = renamed((equation.name, "cells", "typical", parent.name), aliases)
        typical[parent.name] = variable(boxed(program.tape.input(key, 0)))
    untreated, found = replace(equation, treatments=()), pt.zeros(())
    for name, level in typical.items():
        low, high = (
            untreated.steady_state(typical | {name: level * fold}, value, {("total",): 1.0}, pt)
            for fold in (1 / _REACH, _REACH)
        )
        found = found - pt.log1p(LEAST_EFFECT**4 / (pt.log(high / low) ** 4 + 1e-40))
    return trace([found], inputs)[0].item()


def _log_prior_mean(program: Program, weight: Term) -> float:
    """The log of the weight's prior mean, over the parameters that the weight depends on."""
    own = _parameters(weight)
    priors = [term for term in _summands(program.log_prior) if _parameters(term) <= own]
    parameters = [parameter for parameter in program.parameters if parameter in own]
    part = Program(program.tape, parameters, sum(priors), [], {"weight": np.array(weight)}, [])
    # The weight has no units, so any typical levels will do, and these are the same for all data.
    inputs = (step for step in ordered([weight, *priors]) if step.operation == "input")
    density = Density(part, {step: 1.0 for step in inputs if step not in own}, [])
    draws = integrate(density, np.random.default_rng(0), _NORMALISING_EFFORT)
    return float(np.log(draws.weights @ np.exp(density.report(draws.points)["weight"])))


def _parameters(term: Term) -> set[Expression]:
    return {s for s in ordered([term]) if s.operation == "input" and s.varies == PARAMETER}


def _summands(term: Term) -> Iterator[Term]:
    if isinstance(term, Expression) and term.operation == "add":
        for argument in term.arguments:
            yield from _summands(argument)
    else:
        yield term
