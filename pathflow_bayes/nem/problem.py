"""A screen, a prior and the scoring options, as the arrays that compiled code works on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pathflow_bayes.describe.beliefs import as_edge_prior
from pathflow_bayes.errors import unknown
from pathflow_bayes.nem import kernel
from pathflow_bayes.nem.kernel import SCORE, UNATTACHED, Evidence, State
from pathflow_bayes.nem.moves import Rules
from pathflow_bayes.nem.screen import Screen

ATTACHMENTS = ("marginal", "map")
# Where a learned share of unattached effects starts from.
FIRST_SHARE = 0.2
# The log of a zero weight: finite, for compiled code assumes that, and below any sum of ratios.
_LOG_ZERO = -1e13
_TIE_BREAK = 1e-6


def scorer(
    screen: Screen, unattached: float | None = None, attachment: str = "marginal"
) -> tuple[Evidence, State]:
    """The two arguments that `nem.kernel`'s functions take. Rows follow `screen.signals`."""
    problem = Problem.of(screen, None, unattached, attachment)
    return problem.evidence, problem.state(problem.start)


@dataclass(frozen=True, eq=False)
class Problem:
    """What a search or a sampler works on.

    `start` is the smallest graph that the prior allows, and `empty_prior` the log prior of the
    graph with no edges. `unattached` is None where the share is learned.
    """

    evidence: Evidence
    rules: Rules
    start: np.ndarray
    empty_prior: float
    unattached: float | None

    @classmethod
    def of(
        cls,
        screen: Screen,
        prior: Any = None,
        unattached: float | None = None,
        attachment: str = "marginal",
    ) -> "Problem":
        """Check the arguments that the public calls share, and lay them out."""
        if not isinstance(screen, Screen):
            raise ValueError(
                f"Expected a nem.Screen, not a {type(screen).__name__}. Make one with "
                "Screen.from_log_ratios, from_pvalues, from_binary or from_expression."
            )
        if attachment not in ATTACHMENTS:
            raise unknown("attachment", attachment, ATTACHMENTS)
        if unattached is not None and not 0 <= unattached < 1:
            raise ValueError(
                f"unattached is a share from 0 to below 1, or None to learn it, not {unattached}."
            )
        if attachment == "map":  # The share plays no part, except that 0 rules "none" out.
            unattached = 0.0 if unattached == 0 else FIRST_SHARE
        prior = as_edge_prior(prior)
        prior.check_names(screen.signals)
        edges = prior.reaches(screen.signals)
        return cls(
            _evidence(screen, attachment == "map"),
            Rules(edges.log_odds, edges.required | edges.forbidden),
            (edges.required | np.eye(len(screen.signals), dtype=bool)).astype(np.uint8),
            float(edges.log_absent.sum()),
            None if unattached is None else float(unattached),
        )

    @property
    def size(self) -> int:
        """The number of signals."""
        return len(self.start)

    @property
    def effects(self) -> int:
        """The number of effects."""
        return self.evidence.ratios.shape[1]

    @property
    def first_share(self) -> float:
        """The share of unattached effects, or where learning it starts from."""
        return FIRST_SHARE if self.unattached is None else self.unattached

    def state(self, graph: np.ndarray) -> State:
        """The kernel's state at a graph, with the unattached share fitted if it is learned."""
        state = kernel.new_state(self.evidence, self.first_share)
        kernel.load(self.evidence, state, graph)
        if self.unattached is None:
            kernel.learn_unattached(self.evidence, state)
        return state

    def log_prior(self, graph: np.ndarray) -> float:
        """The log prior of a graph; minus infinity if it breaks a constraint."""
        if (self.rules.fixed & (graph != self.start)).any():
            return -math.inf
        return self.empty_prior + float(self.rules.log_odds[graph > 0].sum())

    def score(self, graph: np.ndarray) -> float:
        """Log likelihood plus log prior."""
        return float(self.state(graph).scalars[SCORE]) + self.log_prior(graph)

    def attachments(self, state: State) -> np.ndarray:
        """Each effect's posterior over the signals and, in the last column, over none."""
        share = state.scalars[UNATTACHED]
        if self.evidence.best_only:
            none = np.full(self.effects, -math.log(self.size) if share else -math.inf)
            logs = np.vstack([state.logs, none])
            weights = logs == logs.max(axis=0)
        else:
            weights = np.vstack([(1 - share) * state.terms, share * state.none])
        return (weights / weights.sum(axis=0)).T

    def shown(self, graph: np.ndarray) -> np.ndarray:
        """Whether each perturbation (rows) shows the effects of each signal (columns)."""
        arrivals = graph[self.evidence.targets]
        return ((arrivals > 0) & (arrivals <= self.evidence.deadlines[:, None, None])).any(axis=1)

    def shown_probabilities(self, graph: np.ndarray) -> np.ndarray:
        """The probability that each effect (rows) truly responds to each perturbation."""
        return self.attachments(self.state(graph))[:, :-1] @ self.shown(graph).T

    def preferring_sparse(self) -> "Problem":
        """The problem with a trace of cost on each edge, so that ties go to the sparser graph."""
        return replace(self, rules=Rules(self.rules.log_odds - _TIE_BREAK, self.rules.fixed))

    def resampled(self, effects: np.ndarray) -> "Problem":
        """The problem with these effects. Its scores are right up to a constant."""
        evidence = self.evidence._replace(
            ratios=self.evidence.ratios.take(effects, axis=1),
            log_weights=self.evidence.log_weights.take(effects, axis=1),
        )
        return replace(self, evidence=evidence)

    def among(self, signals: Sequence[int]) -> "Problem":
        """The problem of some signals alone. The others' effects count as unattached."""
        position = np.full(self.size, -1)
        position[list(signals)] = range(len(signals))
        targets = position[self.evidence.targets]
        inside = (targets >= 0).all(axis=1)
        weights = np.exp(self.evidence.log_weights[list(signals)].clip(-600))
        evidence = self.evidence._replace(
            ratios=self.evidence.ratios[inside],
            targets=targets[inside],
            deadlines=self.evidence.deadlines[inside],
            log_weights=np.log(weights / weights.sum(axis=0)),
        )
        block = np.ix_(signals, signals)
        rules = Rules(self.rules.log_odds[block], self.rules.fixed[block])
        whole = len(signals) == self.size
        share = self.unattached if whole else FIRST_SHARE if evidence.best_only else None
        return Problem(evidence, rules, self.start[block], 0.0, share)


def _evidence(screen: Screen, best_only: bool) -> Evidence:
    position = {signal: index for index, signal in enumerate(screen.signals)}
    slots = max(map(len, screen.perturbations))
    targets = [
        [position[signal] for signal in hit + hit[:1] * (slots - len(hit))]
        for hit in screen.perturbations
    ]
    log_weights = np.full((len(position), len(screen.effects)), -math.log(len(position)))
    if screen.attachment_prior is not None:
        weights = screen.attachment_prior.to_numpy().T
        log_weights[:] = _LOG_ZERO
        np.log(weights, out=log_weights, where=weights > 0)
    return Evidence(
        np.array(screen.log_ratios.to_numpy(float).T, order="C"),
        np.array(targets, dtype=np.int64),
        np.ones(len(targets), dtype=np.int64),
        log_weights,
        float(screen.constants.sum()),
        best_only,
    )
