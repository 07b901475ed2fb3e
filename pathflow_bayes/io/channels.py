"""Naming and choosing channels, so that every file of an experiment gives the same columns."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from pathflow_bayes.errors import listing
from pathflow_bayes.io.columns import candidates, find_column
from pathflow_bayes.io.labels import aliases, fold, is_phospho

type Label = tuple[str, str]


class Channels:
    """Takes each file's labels (detector, marker) in turn, and says which to read as what.

    `wanted` names the channels to return, or is None for all. `needed` names further ones, for
    gates. A name may instead be one of the sheet's columns, given in `elsewhere`.
    """

    def __init__(
        self,
        panel: Mapping[str, str],
        wanted: Sequence[str] | None,
        needed: Sequence[str],
        elsewhere: Collection[str],
    ) -> None:
        self._panel, self._wanted, self._needed = panel, wanted, needed
        self._elsewhere = elsewhere
        # The first file settles how each column is spelt, and which names are the files' own.
        self._first: str | None = None
        self._own_samples = False
        self._spelling: dict[str, str] = {}
        self.columns: dict[str, str] = {}
        self.available: list[str] = []

    def _names(self, labels: Sequence[Label], where: str) -> list[str]:
        markers = [marker or detector for detector, marker in labels]
        renamed = 0
        for channel, marker in self._panel.items():
            found = [i for i, label in enumerate(labels) if channel == label[0]] or [
                i for i, label in enumerate(labels) if fold(channel) in _answers(label)
            ]
            if len(found) > 1:
                choices = listing(labels[i][0] for i in found)
                raise ValueError(f"{where}: the panel's {channel!r} could be any of {choices}.")
            for position in found:
                markers[position] = marker
                renamed += 1
        if self._panel and not renamed:
            raise ValueError(
                f"{where}: the panel names none of its channels, {listing(d for d, _ in labels)}."
            )
        for tags in ([label[0] for label in labels], range(1, len(labels) + 1)):
            counts = Counter(markers)
            markers = [
                marker if counts[marker] == 1 or tag == marker else f"{marker} ({tag})"
                for marker, tag in zip(markers, tags, strict=True)
            ]
        return markers

    def _find(self, name: str, names: list[str], labels: Sequence[Label], where: str) -> int | None:
        if name in self._elsewhere:
            return (
                names.index(name)
                if name == "sample" and self._own_samples and name in names
                else None
            )
        if (settled := self.columns.get(name)) is not None:
            alike = [i for i, other in enumerate(names) if fold(other) == fold(settled)]
            if len(alike) == 1:
                return alike[0]
        if name not in names:
            detectors = [i for i, label in enumerate(labels) if fold(label[0]) == fold(name)]
            by_marker = candidates(names, name)
            if len(detectors) == 1 and not by_marker:
                return detectors[0]
            if not by_marker and name not in self.columns and candidates(self._elsewhere, name):
                return None
        column = find_column(names, name, where)
        if settled is not None and is_phospho(settled, name) != is_phospho(column, name):
            raise ValueError(
                f"{name!r} is {settled!r} in {self._first} but {column!r} in {where}. If they "
                "are one marker, name them alike with panel=."
            )
        return names.index(column)

    def choose(self, labels: Sequence[Label], where: str) -> dict[int, str]:
        """The positions to read from one file, in the file's order, each with its column's name."""
        names = self.available = self._names(labels, where)
        chosen = {} if self._wanted is not None else self._align(names, where)
        if self._first is None:
            self._first, self._own_samples = where, "sample" in names
        for name in [*(self._wanted or ()), *self._needed]:
            if (position := self._find(name, names, labels, where)) is not None:
                column = self.columns.setdefault(name, chosen.get(position, names[position]))
                chosen.setdefault(position, column)
        if self._own_samples:
            chosen.setdefault(names.index(find_column(names, "sample", where)), "sample")
        return dict(sorted(chosen.items()))

    def _align(self, names: list[str], where: str) -> dict[int, str]:
        counts = Counter(map(fold, names))
        keys = [fold(name) if counts[fold(name)] == 1 else name for name in names]
        here = dict(zip(keys, names, strict=True))
        if self._first is None:
            self._spelling = here
        sides = (self._spelling, self._first or where), (here, where)
        faults = [
            f"{lacking} lacks {listing(extra)}, which {having} has."
            for (held, having), (other, lacking) in (sides, sides[::-1])
            if (extra := [name for key, name in held.items() if key not in other])
        ]
        if faults:
            remedy = "Choose the shared ones with channels=, or name them alike with panel=."
            raise ValueError(" ".join([*faults, remedy]))
        return {position: self._spelling[key] for position, key in enumerate(keys)}


def _answers(label: Label) -> frozenset[str]:
    return aliases(label[0]) | {fold(label[1])}
