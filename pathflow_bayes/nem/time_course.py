"""A screen measured at several times after the perturbations."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from pathflow_bayes.errors import listing, unknown
from pathflow_bayes.nem.screen import Screen

# The kernel holds times in a byte.
MAX_STEPS = 250


class TimeCourse:
    """Screens by the time since perturbation.

    The `from_` methods take one long table, with a row for each time and effect. `time` names its
    column of times and `effect` its column of effects; by default the one column of text, or else
    the index. Other options are those of the `Screen` method of the same name.

    Parameters
    ----------
    screens
        A `Screen` for each time. Effects are matched by name, and may be absent at some times.
    step
        Lags are whole multiples of this. By default, the shortest gap between times, from 0 on.
    """

    def __init__(self, screens: Mapping[float, Screen], step: float | None = None) -> None:
        times = pd.to_numeric(pd.Series(list(screens)), errors="coerce").to_numpy(float)
        if len(times) < 2 or not (np.isfinite(times) & (times >= 0)).all():
            raise ValueError(
                f"A time course needs two or more times, as numbers from 0 up: {listing(screens)}."
            )
        self.screens = dict(sorted(zip(times.tolist(), screens.values(), strict=True)))
        self.step = float(np.diff(np.union1d(times, [0])).min() if step is None else step)
        if not 0 < self.step <= times.max() <= self.step * MAX_STEPS:
            raise ValueError(
                f"The last time, {times.max():g}, must be 1 to {MAX_STEPS} steps of {self.step:g}. "
                "Choose another step=."
            )
        for time, screen in self.screens.items():
            if not isinstance(screen, Screen):
                raise ValueError(
                    f"Time {time:g} needs a nem.Screen, not a {type(screen).__name__}."
                )
            for effect in screen.effects[screen.effects.duplicated()]:
                raise ValueError(f"Effect {effect!r} has several rows at time {time:g}.")

    @classmethod
    def from_binary(
        cls,
        table: pd.DataFrame,
        false_positive: float | None = None,
        false_negative: float | None = None,
        **options: Any,
    ) -> "TimeCourse":
        """From calls of 0 and 1. Rates that are not given are estimated at the last time."""
        rates = [false_positive, false_negative]

        def build(part: pd.DataFrame, **options: Any) -> Screen:
            screen = Screen.from_binary(part, *rates, **options)
            rates[:] = screen.error_rates or rates
            return screen

        return cls._from_long(table, build, **options)

    @classmethod
    def from_log_ratios(cls, table: pd.DataFrame, **options: Any) -> "TimeCourse":
        """From log likelihood ratios."""
        return cls._from_long(table, Screen.from_log_ratios, **options)

    @classmethod
    def from_densities(cls, table: pd.DataFrame, **options: Any) -> "TimeCourse":
        """From likelihood ratios that are not logged."""
        return cls._from_long(table, Screen.from_densities, **options)

    @classmethod
    def from_expression(cls, table: pd.DataFrame, **options: Any) -> "TimeCourse":
        """From replicate expression values, with controls at every time."""
        return cls._from_long(table, Screen.from_expression, **options)

    @classmethod
    def from_pvalues(cls, table: pd.DataFrame, **options: Any) -> "TimeCourse":
        """From raw p-values."""
        return cls._from_long(table, Screen.from_pvalues, **options)

    @classmethod
    def _from_long(
        cls,
        table: pd.DataFrame,
        build: Callable[..., Screen],
        time: str = "time",
        effect: str | None = None,
        step: float | None = None,
        **options: Any,
    ) -> "TimeCourse":
        if time in table.index.names:
            table = table.reset_index(time)
        if effect is None:
            text = [
                n for n, kind in table.dtypes.items() if n != time and not is_numeric_dtype(kind)
            ]
            effect = text[0] if text else None
        for argument, name in (("time", time), ("effect", effect)):
            if name is not None and name not in table:
                raise unknown("column", name, table.columns.unique(), argument)
        table = table if effect is None else table.set_index(effect)
        parts = list(table.groupby(time, dropna=False))
        screens = {}
        for moment, part in reversed(parts):
            try:
                screens[moment] = build(part.drop(columns=time), **options)
            except ValueError as error:
                raise ValueError(f"At time {moment}: {error}") from None
        course = cls(screens, step)
        if len(course.effects) == len(table):
            raise ValueError("No effect appears at two times. Name their column with effect=.")
        return course

    @property
    def signals(self) -> tuple[str, ...]:
        """The genes that are perturbed at any time."""
        return self.stacked()[0].signals

    @property
    def effects(self) -> pd.Index:
        """The effects that are measured at any time."""
        return self.stacked()[0].effects

    def stacked(self) -> tuple[Screen, np.ndarray]:
        """One screen with a column for each time and perturbation, and each one's time in steps."""
        screens = list(self.screens.values())
        ratios = pd.concat([screen.log_ratios for screen in screens], axis=1, sort=False)
        constants = sum(
            pd.Series(screen.constants, screen.effects).reindex(ratios.index, fill_value=0.0)
            for screen in screens
        )
        hits = tuple(hit for screen in screens for hit in screen.perturbations)
        stacked = Screen(ratios.fillna(0.0), hits, np.asarray(constants))
        if (weights := screens[-1].attachment_prior) is not None:
            stacked = stacked.with_attachment_prior(weights)
        steps = np.floor(np.array(list(self.screens)) / self.step + 1e-9).astype(np.int64)
        return stacked, steps.repeat([len(screen.perturbations) for screen in screens])

    def __repr__(self) -> str:
        return (
            f"<TimeCourse: {len(self.effects):,} effects at times {listing(self.screens)}; "
            f"signals {listing(self.signals)}>"
        )
