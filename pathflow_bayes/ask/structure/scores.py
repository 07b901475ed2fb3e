"""A score for every set of parents: fitted where the set carries weight, else estimated."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

import numpy as np
from scipy import special

from pathflow_bayes.ask.structure.evidence import Evidence, weigh
from pathflow_bayes.ask.structure.mechanisms import Mechanism, mechanisms
from pathflow_bayes.ask.structure.panel import Panel
from pathflow_bayes.ask.structure.regression import Regression
from pathflow_bayes.parallel import Workers, map_tasks

# Finite, since compiled code assumes that.
IMPOSSIBLE = -1e12
# A sign is tried unless the regression's t value is further than this the other way.
_SURE_SIGN = 2.0
# While sets are being chosen for fitting, each added parent is granted this much more than its
# regression suggests: a share of the gain, and nats.
_HOPE = (0.3, 1.0)
# Most fits only show that a set is poor, and get this share of the effort at first.
_ROUGH = 1 / 8
# Of a set that carries weight, mechanisms with less than this share keep their rough evidence.
_NEGLIGIBLE = 0.02

# A child, and the bit mask of its parents among the measured nodes.
type Family = tuple[int, int]
# A mechanism, and other nodes for which its cells must have values.
type Task = tuple[Mechanism, tuple[str, ...]]


@dataclass(frozen=True)
class Fitted:
    """One set of parents: its log evidence, and the posterior over its mechanisms.

    `links` are the correlations of the best mechanism's `count` residuals with every node.
    """

    log_evidence: float
    chances: dict[Mechanism, float]
    cooperativity: dict[Mechanism, dict[str, float]]
    links: np.ndarray
    count: int


def members(mask: int) -> list[int]:
    """The positions of the bits in a mask."""
    return [place for place in range(int(mask).bit_length()) if mask >> place & 1]


class Scores:
    """`masks` lists the sets by size and then by value, which is the order of `table`'s columns.

    A set that has not been fitted gets the evidence of its best fitted subset, plus what a
    regression of that subset's residuals gains from the other parents, less their price.
    """

    def __init__(
        self, panel: Panel, max_parents: int, entropy: int, workers: Workers, progress: bool = False
    ) -> None:
        self.panel, self.max_parents = panel, max_parents
        self.entropy, self.workers = entropy, workers
        self._label = "Fitting parent sets" if progress else None
        size = len(panel.names)
        sets = [
            (*parents, *[size] * (max_parents - count))
            for count in range(max_parents + 1)
            for parents in sorted(combinations(range(size), count), key=lambda s: s[::-1])
        ]
        self._sets = np.array(sets)
        self.masks = np.sum((self._sets < size) << self._sets, axis=1)
        self.signs = np.zeros((size, size), int)
        self.fitted: dict[Family, Fitted] = {}
        self._regression = Regression(panel)
        self._evidence: dict[Task, tuple[Evidence, np.ndarray, int]] = {}
        self._sharp: set[Task] = set()
        self._rows: dict[int, np.ndarray] = {}
        self._children = [panel.names.index(name) for name in panel.children]
        self.fit([(child, 0) for child in self._children])

    def use_signs(self, signs: np.ndarray) -> None:
        """Weigh the mechanisms by the signs that prior knowledge states, from by to."""
        self.signs = signs
        self.fit(list(self.fitted))

    def fit(self, families: Iterable[Family]) -> None:
        """Work out the evidence for each plausible mechanism of each family."""
        plausible = {family: self._plausible(family) for family in families}
        needed = self._tasks(mechanism for found in plausible.values() for mechanism in found)
        self._weigh([task for task in needed if task not in self._evidence], _ROUGH)
        for family, priors in plausible.items():
            self._rows.pop(family[0], None)
            if not priors:
                self.fitted[family] = replace(self.fitted[family[0], 0], log_evidence=IMPOSSIBLE)
                continue
            found = [self._evidence[mechanism, ()] for mechanism in priors]
            yardstick = self._evidence[self._yardstick(next(iter(priors)))][0].total
            logs = np.log(list(priors.values())) + [one[0].total - yardstick for one in found]
            logs = np.fmax(logs, IMPOSSIBLE)
            self.fitted[family] = Fitted(
                float(special.logsumexp(logs)),
                dict(zip(priors, special.softmax(logs).tolist(), strict=True)),
                {m: one[0].cooperativity for m, one in zip(priors, found, strict=True)},
                *found[int(logs.argmax())][1:],
            )

    def sharpen(self, families: Iterable[Family]) -> bool:
        """Give the full effort to these families' likely mechanisms. False if they had it."""
        chances = (self.fitted[family].chances for family in families if family in self.fitted)
        likely = (m for found in chances for m, chance in found.items() if chance > _NEGLIGIBLE)
        tasks = [task for task in self._tasks(likely) if task not in self._sharp]
        self._weigh(tasks, 1.0)
        self._sharp.update(tasks)
        children = {self.panel.names.index(mechanism.child) for mechanism, _ in tasks}
        self.fit([family for family in self.fitted if family[0] in children])
        return bool(tasks)

    def _tasks(self, wanted: Iterable[Mechanism]) -> list[Task]:
        return list(dict.fromkeys(task for m in wanted for task in ((m, ()), self._yardstick(m))))

    def _weigh(self, tasks: list[Task], effort: float) -> None:
        weighed = partial(_weighed, self.panel, self._regression, self.entropy, effort)
        done = map_tasks(weighed, tasks, self.workers, self._label if tasks else None)
        self._evidence |= zip(tasks, done, strict=True)

    def _yardstick(self, mechanism: Mechanism) -> Task:
        """The child with no parents, on the same cells: a missing marker then costs nothing."""
        gapped = self.panel.gapped.intersection(mechanism.parents)
        return Mechanism(mechanism.child), tuple(sorted(gapped))

    def _plausible(self, family: Family) -> dict[Mechanism, float]:
        """The mechanisms whose signs the regression leaves open, with their prior probabilities."""
        child, parents, names = family[0], members(family[1]), self.panel.names
        every = mechanisms(names[child], {names[p]: self.signs[p, child] for p in parents})
        if not parents:
            return every
        if self.panel.gapped:
            root = self.panel.plan(Mechanism(names[child])).readings[names[child]]
            if not self.panel.complete(names[p] for p in parents)[root.rows(root.cells)].any():
                return {}
        t_values = self._t_values(family)
        return {
            mechanism: chance
            for mechanism, chance in every.items()
            if all(_signed(mechanism, name) * t > -_SURE_SIGN for name, t in t_values.items())
        }

    def _t_values(self, family: Family) -> dict[str, float]:
        root, parents = self.fitted[family[0], 0], members(family[1])
        found = self._regression.t_values(root.links, root.count, np.array(parents))
        return {self.panel.names[p]: t for p, t in zip(parents, found, strict=True)}

    def chances(self, family: Family) -> dict[Mechanism, float]:
        """The posterior over a family's mechanisms. If none was fitted, regression gives signs."""
        if family in self.fitted:
            return self.fitted[family].chances
        if not family[1]:
            return {Mechanism(self.panel.names[family[0]]): 1.0}
        t_values = self._t_values(family)
        weights = {
            mechanism: chance
            * special.ndtr([_signed(mechanism, name) * t for name, t in t_values.items()]).prod()
            for mechanism, chance in self._plausible(family).items()
        }
        return {mechanism: weight / sum(weights.values()) for mechanism, weight in weights.items()}

    def first_step(self, family: Family) -> Family:
        """The set to fit on the way to this one: one more parent than its best fitted subset."""
        child, mask = family
        base = next(base for base in self._bases(child) if base & mask == base)
        steps = [base | 1 << parent for parent in members(mask & ~base)]
        steps = [step for step in steps if (child, step) not in self.fitted]
        row = self._row(child)[1]
        return child, max(steps, key=lambda step: row[self.masks == step][0], default=mask)

    def table(self, hopeful: bool) -> np.ndarray:
        """Log Bayes factors against no parents, by measured node and set."""
        table = np.full((len(self.panel.names), len(self.masks)), IMPOSSIBLE)
        table[:, 0] = 0.0
        for child in self._children:
            table[child] = self._row(child)[int(hopeful)]
        return table

    def _bases(self, child: int) -> list[int]:
        masks = [mask for owner, mask in self.fitted if owner == child]
        return sorted(masks, key=lambda mask: -self.fitted[child, mask].log_evidence)

    def _row(self, child: int) -> np.ndarray:
        if child not in self._rows:
            rows = np.full((2, len(self.masks)), IMPOSSIBLE)
            open_ = self.masks >> child & 1 == 0
            for base in self._bases(child):
                fitted, own = self.fitted[child, base], self.masks == base
                wider = open_ & (self.masks & base == base)
                gains = partial(self._regression.gains, fitted.links, fitted.count)
                gain = gains(self._sets[wider]) - gains(self._sets[own])
                added = np.bitwise_count(self.masks[wider] & ~base)
                estimate = fitted.log_evidence + gain - added * np.log(fitted.count) / 2
                rows[:, wider] = estimate, estimate + _HOPE[0] * gain + _HOPE[1] * added
                rows[:, own] = fitted.log_evidence
                open_ &= ~wider
            self._rows[child] = rows
        return self._rows[child]


def _signed(mechanism: Mechanism, parent: str) -> int:
    return -1 if parent in mechanism.deactivators else 1


def _weighed(
    panel: Panel, regression: Regression, entropy: int, effort: float, task: Task
) -> tuple[Evidence, np.ndarray, int]:
    mechanism, alongside = task
    # Seeded by what is fitted, so that the order of fitting cannot matter.
    rng = np.random.default_rng([entropy, *repr(task).encode()])
    evidence = weigh(panel, mechanism, rng, alongside, effort)
    count = int(np.sum(~np.isnan(evidence.residuals)))
    return replace(evidence, residuals=np.empty(0)), regression.links(evidence.residuals), count
