"""A perturbation screen, reduced to one log likelihood ratio for each effect and perturbation."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from pathflow_bayes.errors import listing, unknown
from pathflow_bayes.nem import columns, expression
from pathflow_bayes.nem.columns import Columns, Targets
from pathflow_bayes.nem.mixture import Mixture

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_SIGNALS = 500
# Beyond this, sums of ratios no longer resolve the gains that a search compares.
MAX_LOG_RATIO = 1e9

type Groups = Mapping[tuple[str, ...], list[int]]


class ErrorRates(NamedTuple):
    """P(1 | no effect) and P(0 | effect)."""

    false_positive: float
    false_negative: float


@dataclass(frozen=True, eq=False, repr=False)
class Screen:
    """The evidence for "effect" against "no effect". Build one with a `from_` method.

    Each takes a DataFrame of effects (rows) by perturbations (columns). Columns with the same name
    are replicates, and missing entries carry no evidence. ``"A+B"`` is a combined knock-down;
    `separator` changes the ``+``, and None turns this off. `targets` maps a column to the signal
    or signals that it perturbs, or to None to leave it out.

    Attributes
    ----------
    log_ratios
        Effects by distinct perturbations, summed over replicates.
    perturbations
        The signals that each column of `log_ratios` perturbs.
    constants
        Each effect's log likelihood if it never responds. It is 0 except for binary data.
    error_rates, calls
        For binary data, the rates in use and the 0s and 1s.
    pvalues, mixtures
        For p-values, the values and each column's fitted mixture.
    attachment_prior
        Effects by signals, or None for equal weights. See `with_attachment_prior`.
    """

    log_ratios: pd.DataFrame
    perturbations: tuple[tuple[str, ...], ...]
    constants: np.ndarray
    error_rates: ErrorRates | None = None
    calls: pd.DataFrame | None = None
    pvalues: pd.DataFrame | None = None
    mixtures: tuple[Mixture, ...] = field(default=())
    attachment_prior: pd.DataFrame | None = None

    @classmethod
    def from_log_ratios(
        cls, table: pd.DataFrame, *, targets: Targets | None = None, separator: str | None = "+"
    ) -> "Screen":
        """From natural logs of P(data | effect) / P(data | no effect), or log p-value densities."""
        rule = f"a log ratio is a number within {MAX_LOG_RATIO:g} of zero"
        table = columns.numbers(table, lambda values: np.abs(values) <= MAX_LOG_RATIO, rule)
        groups = columns.perturbations(table, targets, separator)
        return cls._of(columns.summed(table.to_numpy(), groups), table.index, groups)

    @classmethod
    def from_densities(
        cls, table: pd.DataFrame, *, targets: Targets | None = None, separator: str | None = "+"
    ) -> "Screen":
        """From likelihood ratios or p-value densities that are not logged."""
        rule = "a density is a positive number; for logs use from_log_ratios"
        table = columns.numbers(table, lambda values: (values > 0) & np.isfinite(values), rule)
        return cls.from_log_ratios(np.log(table), targets=targets, separator=separator)

    @classmethod
    def from_pvalues(
        cls, table: pd.DataFrame, *, targets: Targets | None = None, separator: str | None = "+"
    ) -> "Screen":
        """From raw, unadjusted p-values. `plot_fit` shows each column's fitted mixture."""
        rule = "a p-value lies between 0 and 1"
        table = columns.numbers(table, lambda values: (values >= 0) & (values <= 1), rule)
        return cls._of_pvalues(table, columns.perturbations(table, targets, separator))

    @classmethod
    def from_binary(
        cls,
        table: pd.DataFrame,
        false_positive: float | None = None,
        false_negative: float | None = None,
        *,
        control: Columns = None,
        stimulated: Columns = None,
        unstimulated: Columns = None,
        targets: Targets | None = None,
        separator: str | None = "+",
    ) -> "Screen":
        """From calls of effect (1) and no effect (0).

        A rate that is not given is fitted together with the graph. Where `control` or `stimulated`
        names unperturbed columns, their 1s give the false positives. `unstimulated` columns are
        set aside: they would understate false negatives, since no knock-down is complete.
        """
        rule = "a binary call is 0, 1 or missing"
        table = columns.numbers(table, lambda values: (values == 0) | (values == 1), rule)
        quiet = columns.chosen(table, control, "control")
        quiet |= columns.chosen(table, stimulated, "stimulated")
        loud = columns.chosen(table, unstimulated, "unstimulated")
        groups = columns.perturbations(table, targets, separator, quiet | loud)
        values = table.to_numpy()
        if false_positive is None and quiet.any():
            false_positive = _rate(np.sum(values[:, quiet] == 1), np.sum(values[:, quiet] == 0))
        counts = (columns.summed(values == 1, groups), columns.summed(values == 0, groups))
        screen = replace(cls._of(np.zeros(counts[0].shape), table.index, groups), calls=table)
        if false_positive is None or false_negative is None:
            return _with_fitted_rates(screen, counts, false_positive, false_negative)
        return _with_rates(screen, counts, ErrorRates(false_positive, false_negative))

    @classmethod
    def from_expression(
        cls,
        table: pd.DataFrame,
        control: Columns = None,
        *,
        stimulated: Columns = None,
        unstimulated: Columns = None,
        min_change: float = math.log(2),
        cutoff: float = 0.7,
        direction: str = "up",
        targets: Targets | None = None,
        separator: str | None = "+",
    ) -> "Screen":
        """From replicate expression values on a log scale, and the names of control columns.

        With `control`, each perturbation gets a moderated t test against it, and the p-values go
        the way of `from_pvalues`.

        With `stimulated` and `unstimulated`, an effect is a lost response. Genes that the stimulus
        moves by over `min_change`, in `direction` "up", "down" or "both", are kept. A sample with
        at most `cutoff` of that response is called 1, and the calls go the way of `from_binary`.
        """
        table = columns.numbers(table, np.isfinite, "an expression value is a finite number")
        plain = columns.chosen(table, control, "control")
        high = columns.chosen(table, stimulated, "stimulated")
        low = columns.chosen(table, unstimulated, "unstimulated")
        if high.any() and low.any() and not plain.any():
            return cls.from_binary(
                expression.calls(table, high, low, min_change, cutoff, direction),
                stimulated=table.columns[high],
                unstimulated=table.columns[low],
                targets=targets,
                separator=separator,
            )
        if not plain.any() or high.any() or low.any():
            raise ValueError(
                "Name the control columns: either control, or both stimulated and unstimulated. "
                f"The columns are {listing(table.columns.unique())}."
            )
        groups = columns.perturbations(table, targets, separator, plain)
        pvalues = expression.moderated_pvalues(table.to_numpy(), plain, groups.values())
        tested = pd.DataFrame(pvalues, table.index, ["+".join(hit) for hit in groups])
        return cls._of_pvalues(tested, {hit: [index] for index, hit in enumerate(groups)})

    @classmethod
    def _of(cls, ratios: np.ndarray, effects: pd.Index, groups: Groups) -> "Screen":
        table = pd.DataFrame(ratios, effects, ["+".join(hit) for hit in groups])
        screen = cls(table, tuple(groups), np.zeros(len(effects)))
        if len(screen.signals) > MAX_SIGNALS:
            raise ValueError(
                f"The screen perturbs {len(screen.signals):,} signals; the limit is {MAX_SIGNALS}. "
                "Effects belong in rows and perturbations in columns."
            )
        return screen

    @classmethod
    def _of_pvalues(cls, table: pd.DataFrame, groups: Groups) -> "Screen":
        screen = cls._of(np.zeros((len(table), len(groups))), table.index, groups)
        values = table.to_numpy()
        used = sorted(position for group in groups.values() for position in group)
        mixtures = tuple(Mixture.fit(values[:, position]) for position in used)
        ratios = np.zeros(values.shape)
        for position, mixture in zip(used, mixtures, strict=True):
            ratios[:, position] = mixture.log_ratios(values[:, position])
        summed = screen.log_ratios + columns.summed(ratios, groups)
        return replace(screen, log_ratios=summed, pvalues=table.iloc[:, used], mixtures=mixtures)

    @cached_property
    def signals(self) -> tuple[str, ...]:
        """The perturbed genes, in the order of the columns."""
        return tuple(dict.fromkeys(signal for hit in self.perturbations for signal in hit))

    @property
    def effects(self) -> pd.Index:
        """The names of the measured effects."""
        return self.log_ratios.index

    def with_attachment_prior(self, weights: pd.DataFrame | pd.Series | Mapping) -> "Screen":
        """Say where effects are likely to hang, if they are attached.

        `weights` is a table of effects by signals, or one weight for each signal. They are
        relative, 0 rules an attachment out, and whatever is not given has weight 1.
        """
        shared = not isinstance(weights, pd.DataFrame)
        table = columns.numbers(
            pd.Series(weights).to_frame("all").T if shared else weights,
            lambda values: (values >= 0) & np.isfinite(values),
            "an attachment weight is 0 or more",
        )
        for signal in table.columns.difference(self.signals):
            raise unknown("signal", signal, self.signals, "The attachment prior")
        for effect in () if shared else table.index.difference(self.effects):
            raise unknown("effect", effect, self.effects, "The attachment prior")
        rows = ["all"] * len(self.effects) if shared else self.effects
        table = table.reindex(index=rows, columns=self.signals).fillna(1.0).set_axis(self.effects)
        totals = table.sum(axis=1).to_numpy()
        for effect in self.effects[totals == 0]:
            raise ValueError(f"The attachment prior gives effect {effect!r} no signal to hang on.")
        return replace(self, attachment_prior=table / totals[:, None])

    def select(self, keep: Any) -> "Screen":
        """The screen of some effects: their names, or a boolean for each."""
        keep = np.asarray(keep)
        if keep.dtype != bool:
            for effect in pd.Index(keep).difference(self.effects):
                raise unknown("effect", effect, self.effects)
            keep = self.effects.isin(keep)
        if keep.shape != (len(self.effects),) or not keep.any():
            raise ValueError(f"Select at least one of the {len(self.effects):,} effects.")
        by_effect = ("log_ratios", "constants", "calls", "pvalues", "attachment_prior")
        tables = {name: getattr(self, name) for name in by_effect}
        return replace(self, **{name: t[keep] for name, t in tables.items() if t is not None})

    def plot_fit(self) -> "Figure":
        """Each column's p-values beside its fitted mixture."""
        from pathflow_bayes.show.nem_plots import plot_mixtures

        return plot_mixtures(self)

    def __repr__(self) -> str:
        rates = ""
        if self.error_rates:
            rates = "; false positives {:.3g}, false negatives {:.3g}".format(*self.error_rates)
        return (
            f"<Screen: {len(self.effects):,} effects, {len(self.perturbations)} perturbations of "
            f"{listing(self.signals)}{rates}>"
        )


def _rate(wrong: float, right: float) -> float:
    # Half a count on each side keeps a rate off zero.
    return float((wrong + 0.5) / (wrong + right + 1))


def _with_rates(screen: Screen, counts: tuple[np.ndarray, np.ndarray], rates: ErrorRates) -> Screen:
    positive, negative = rates
    if not (positive > 0 and negative > 0 and positive + negative < 1):
        raise ValueError(
            f"false_positive={positive:.3g} and false_negative={negative:.3g} must be above 0 and "
            "add up to less than 1. If they come from controls, check which control is which."
        )
    ones, zeros = counts
    quiet = ones * math.log(positive) + zeros * math.log1p(-positive)
    ratios = ones * math.log1p(-negative) + zeros * math.log(negative) - quiet
    table = pd.DataFrame(ratios, screen.effects, screen.log_ratios.columns)
    return replace(screen, log_ratios=table, constants=quiet.sum(axis=1), error_rates=rates)


def _with_fitted_rates(
    screen: Screen,
    counts: tuple[np.ndarray, np.ndarray],
    positive: float | None,
    negative: float | None,
) -> Screen:
    """Fit the rates that are None by EM, searching for the graph between rounds."""
    from pathflow_bayes.nem.climber import iterated_climb
    from pathflow_bayes.nem.problem import Problem

    ones, zeros = counts
    rates = ErrorRates(*(0.1 if rate is None else rate for rate in (positive, negative)))
    graph, rng = None, np.random.default_rng(0)
    for round_ in range(60):
        screen = _with_rates(screen, counts, rates)
        problem = Problem.of(screen)
        if graph is None or round_ in (2, 5, 10, 20):
            graph = iterated_climb(problem, rng, graph, patience=int(round_ == 2))
        shown = problem.shown_probabilities(graph)
        fitted = ErrorRates(
            positive or min(_rate(np.sum(ones * (1 - shown)), np.sum(zeros * (1 - shown))), 0.49),
            negative or min(_rate(np.sum(zeros * shown), np.sum(ones * shown)), 0.49),
        )
        if round_ > 5 and np.allclose(fitted, rates, atol=1e-5):
            break
        rates = fitted
    return screen
