"""How a table of cells becomes the data of one equation."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from pathflow_bayes.compile.cells import Cells
from pathflow_bayes.compile.markers import Limit, Marker
from pathflow_bayes.compile.spread import Spread
from pathflow_bayes.describe.equation import Equation, Parent, Treatment
from pathflow_bayes.describe.kinetics import Key
from pathflow_bayes.describe.likelihoods import Binomial, Gamma
from pathflow_bayes.describe.perturbations import Abundance, Clamp
from pathflow_bayes.describe.wiring import Wiring
from pathflow_bayes.errors import listing

# With fewer cells at a limit than this, a rough guess at their level does no harm.
_ESTIMATED_PILE = 0.02


class Reading:
    """A measured child's `equation`, and what its training cells fix: scales, limits, spread."""

    def __init__(
        self, name: str, wiring: Wiring, cells: Cells, markers: Mapping[str, Marker]
    ) -> None:
        self.name, self.wiring, self.cells, self.markers = name, wiring, cells, markers
        settings, laws = cells.settings, wiring.laws[name]
        self.likelihood, self.total_given = settings.likelihoods[name], name in settings.totals
        self.loop = wiring.loops.get(name, ())
        self._check_values()
        self.limits = self._limits()
        self.equation = Equation(
            laws,
            tuple(map(self._parent, wiring.parents[name])),
            self.likelihood,
            self.total_given,
            tuple(self.limits),
            tuple(filter(self._feels, cells.treatments)),
            replicates=len(cells.levels.get("replicate", ())),
            groups=len(cells.levels.get("group", ())),
            loop=self.loop,
        )
        self.noisy = [parent.name for parent in self.equation.parents if parent.noise != "none"]
        if not len(self.rows(cells)):
            needed = listing(cells.columns[node] for node in (name, *wiring.parents[name]))
            raise ValueError(f"No unclamped cell has values in all of {needed}, as {name!r} needs.")
        self._check_declared_noise()

    def _check_values(self) -> None:
        cells, name = self.cells, self.name
        if isinstance(self.likelihood, Binomial) and self.loop:
            raise ValueError(
                f"{name!r} is in the feedback loop {listing(self.loop)}, where counts have no "
                "joint density. Use the 'student_t' or 'gamma' likelihood."
            )
        signless = [parent for parent in self.wiring.parents[name] if self.markers[parent].designed]
        for node in signless + [name] * isinstance(self.likelihood, Binomial):
            if self.markers[node].lowest < 0:
                row = int(np.nanargmin(cells.values[node]))
                raise ValueError(
                    f"{cells.place(node, row)}: {self.markers[node].lowest:g} is negative, which "
                    "a dose or a count cannot be. Give it on the linear scale."
                )
        for node in (name, *self.wiring.parents[name]):
            if not np.nanmax(cells.values[node]) > 0:
                raise ValueError(f"Column {cells.columns[node]!r} has no positive value.")
        if np.nanmin(cells.values[name]) == np.nanmax(cells.values[name]):
            raise ValueError(f"Column {cells.columns[name]!r} has one value in every cell.")

    def _limits(self) -> dict[str, Limit]:
        marker = self.markers[self.name]
        if isinstance(self.likelihood, Binomial):
            return {}
        limits = dict(marker.limits)
        cannot_be_negative = isinstance(self.likelihood, Gamma) and self.total_given
        if (
            marker.lowest <= 0
            and cannot_be_negative
            and limits.get("floor", Limit(-1, 0, 0)).reading
        ):
            limits["floor"] = Limit(0.0, marker.smallest_positive / 2, 0.0)
        values = self.cells.values[self.name]
        if self.total_given and np.any(values == self.cells.totals[self.name]):
            limits["ceiling"] = Limit(np.inf, np.inf, 0.0)  # At each cell's own total.
        return limits

    def _parent(self, name: str) -> Parent:
        marker, given = self.markers[name], self.cells.settings.parent_noise.get(name)
        if name in self.loop and given not in (None, 0, "estimate"):
            raise ValueError(
                f"parent_noise: {name!r} feeds {self.name!r} inside a feedback loop, where the "
                "joint density takes levels as measured. Leave it out."
            )
        noise: Any = "declared" if isinstance(given, float) else "estimated"
        if given == 0 or name in self.loop or (marker.designed and noise == "estimated"):
            noise = "none"
        piles = [end for end, limit in marker.limits.items() if limit.share > _ESTIMATED_PILE]
        return Parent(name, noise, marker.blurred, () if marker.designed else tuple(piles))

    def _check_declared_noise(self) -> None:
        for parent in self.equation.parents:
            marker, values = self.markers[parent.name], self.cells.values[parent.name]
            if parent.noise == "declared" and not marker.designed:
                sd = float(self.cells.settings.parent_noise[parent.name])
                if sd > 1.25 * (seen := np.log(values[values > 0]).std()):
                    raise ValueError(
                        f"parent_noise: {sd:g} for {parent.name!r} is more than the whole spread "
                        f"of its log, {seen:.2g}. It is an sd on the natural-log scale."
                    )

    def _feels(self, treatment: Treatment) -> bool:
        node, laws = treatment.perturbation.node, self.wiring.laws[self.name]
        if isinstance(treatment.perturbation, Clamp):
            return any(law.node.name == node for law in laws[:-1])
        if isinstance(treatment.perturbation, Abundance):
            return any(law.node.name == node for law in laws)
        return any(node in law.sources for law in laws)

    def complete(self, cells: Cells) -> np.ndarray:
        """Which cells have every value that the node needs. A loop needs all of its members'."""
        missing = np.zeros(cells.count, bool)
        for member in self.loop or (self.name,):
            for node in (member, *self.wiring.parents[member]):
                missing |= np.isnan(cells.values[node])
            missing |= np.isnan(cells.totals.get(member, 0.0))
        return ~missing

    def follows(self, cells: Cells) -> np.ndarray:
        """Which cells obey the node's rate law, not being clamped."""
        free = np.ones(cells.count, bool)
        for treatment in cells.treatments:
            if (
                isinstance(treatment.perturbation, Clamp)
                and treatment.perturbation.node == self.name
            ):
                free &= ~cells.treated[treatment.label]
        return free

    def rows(self, cells: Cells) -> np.ndarray:
        """The positions of the cells that have a term in the node's likelihood."""
        return np.flatnonzero(self.complete(cells) & self.follows(cells))

    def data(self, cells: Cells | None = None, rows: np.ndarray | None = None) -> dict[Key, Any]:
        """The equation's columns for some rows of some cells, and its constants."""
        cells = cells or self.cells
        rows = self.rows(cells) if rows is None else rows
        data = self.constants | self._levels(cells, rows)
        data["observed",] = cells.values[self.name][rows]
        if self.total_given:
            total = cells.totals[self.name]
            data["total",] = total[rows] if isinstance(total, np.ndarray) else total
            if data.get(("ceiling",)) == np.inf:
                data["ceiling",] = data["ceiling_reading",] = data["total",]
        for role in ("replicate", "group"):
            if role in cells.codes:
                data[role,] = cells.codes[role][rows]
        for treatment in self.equation.treatments:
            data["treated", treatment.label] = cells.treated[treatment.label][rows].astype(float)
        if self.noisy:
            spread, centres = self._spread
            points = self._centred(data, cells, rows, dict(centres))
            columns = (*spread.derivatives(points), spread.slope_errors(points))
            for name, *found in zip(self.noisy, *columns, strict=True):
                # A cell at a limit has no reading to correct, nor has a dose.
                read = np.full(len(rows), float(not self.markers[name].designed))
                for end in self.markers[name].limits:
                    read[self.markers[name].at(end, cells.values[name][rows])] = 0.0
                for kind, column in zip(("score", "curvature", "score_error"), found, strict=True):
                    data[kind, name] = column * read
        return data

    @cached_property
    def constants(self) -> dict[Key, Any]:
        """The numbers that are the same for every cell."""
        own = self.markers[self.name]
        found: dict[Key, Any] = {("typical", self.name): own.typical}
        if not self.total_given:
            found["offset",] = 1.5 * max(-own.lowest, 0.0)
        for end, limit in self.limits.items():
            found[end,], found[f"{end}_reading",] = limit.threshold, limit.reading
        for parent in self.equation.parents:
            marker = self.markers[parent.name]
            found["typical", parent.name] = marker.typical
            found |= {(f"guess_at_{end}", parent.name): marker.guess(end) for end in parent.piles}
            if parent.noise == "declared":
                found["parent_noise", parent.name] = self.cells.settings.parent_noise[parent.name]
        if self.noisy:
            limits = self._spread[0].noise_limits
            found |= {("noise_limit", n): float(x) for n, x in zip(self.noisy, limits, strict=True)}
        return found

    def _levels(self, cells: Cells, rows: np.ndarray) -> dict[Key, Any]:
        data: dict[Key, Any] = {}
        for parent in self.equation.parents:
            marker, values = self.markers[parent.name], cells.values[parent.name][rows]
            data["level", parent.name], blur = marker.level(values)
            for end in parent.piles:
                piled = marker.at(end, values)
                data[f"at_{end}", parent.name], blur[piled] = piled.astype(float), 0.0
            if parent.blurred:
                data["blur", parent.name] = blur
        if cells.log_size is not None:
            data["size",] = np.exp(self._log_size(cells, rows))
            data |= {("level", name): data["level", name] / data["size",] for name in self._stained}
        return data

    @property
    def _stained(self) -> list[str]:
        return [p.name for p in self.equation.parents if not self.markers[p.name].designed]

    def _log_size(self, cells: Cells, rows: np.ndarray) -> np.ndarray:
        """The expected log size, given its markers' mean and the log parents.

        An error in the markers' mean would divide parent and child alike and pass for an edge.
        What is left of it here is unrelated to the parents.
        """
        logs, error = self._size_evidence(cells, rows), self.cells.size_error
        return logs[:, 0] + (error * self._size_spread.derivatives(logs)[0][0] if error else 0.0)

    def _size_evidence(self, cells: Cells, rows: np.ndarray) -> np.ndarray:
        levels = (self.markers[name].level(cells.values[name][rows])[0] for name in self._stained)
        return np.column_stack([np.asarray(cells.log_size)[rows], *map(np.log, levels)])

    @cached_property
    def _size_spread(self) -> Spread:
        logs = self._size_evidence(self.cells, self.rows(self.cells))
        return Spread.fit(logs, np.eye(logs.shape[1])[0] * self.cells.size_error**0.5)

    @cached_property
    def _spread(self) -> tuple[Spread, dict[tuple[int, ...], np.ndarray]]:
        rows = self.rows(self.cells)
        data = self._levels(self.cells, rows)
        centres: dict[tuple[int, ...], np.ndarray] = {}
        points = self._centred(data, self.cells, rows, centres)
        # Uncertain levels are scattered by their uncertainty, lest they form a false narrow peak.
        blur = np.stack([data.get(("blur", name), np.zeros(len(rows))) for name in self.noisy], 1)
        for parent in self.equation.parents:
            for end in parent.piles if parent.name in self.noisy else ():
                blur[:, self.noisy.index(parent.name)] += 0.5 * data[f"at_{end}", parent.name]
        points += np.sqrt(blur) * np.random.default_rng(0).standard_normal(points.shape)
        noise = self.cells.settings.parent_noise
        declared = [sd if isinstance(sd := noise.get(name), float) else 0.0 for name in self.noisy]
        return Spread.fit(points, np.array(declared)), centres

    def _centred(
        self, data: Mapping[Key, Any], cells: Cells, rows: np.ndarray, centres: dict
    ) -> np.ndarray:
        """Log parents about the mean of their own sample; `centres` gains any that are new."""
        logs = np.stack([np.log(data["level", n] / self.markers[n].typical) for n in self.noisy], 1)
        logs[:, [self.markers[name].designed for name in self.noisy]] = 0.0
        if not cells.codes:
            return logs
        sizes = [len(cells.levels[role]) for role in cells.codes]
        combined = np.ravel_multi_index([codes[rows] for codes in cells.codes.values()], sizes)
        samples, sample_of, counts = np.unique(combined, return_inverse=True, return_counts=True)
        sums = np.stack([np.bincount(sample_of, column) for column in logs.T], axis=1)
        means = sums / (counts[:, None] + 1)
        keys = zip(*np.unravel_index(samples, sizes), strict=True)
        found = [centres.setdefault(key, mean) for key, mean in zip(keys, means, strict=True)]
        return np.asarray(logs - np.array(found)[sample_of])
