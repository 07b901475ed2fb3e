"""Which cells are held out together, and how the folds' scores are put back together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pathflow_bayes.ask.comparison.scoring import Fold, Score
from pathflow_bayes.compile.cells import Cells
from pathflow_bayes.errors import unknown

_ROLES = ("replicate", "condition")
# Two levels leave one to fit on, and no standard error.
_FEWEST_LEVELS = 3
_MOST_FOLDS = 5


@dataclass(frozen=True)
class Folds:
    """`role` is what is held out, None for single cells; `unit` is each scored cell's level."""

    folds: list[Fold]
    role: str | None
    unit: np.ndarray | None
    description: str

    @classmethod
    def of(cls, tables: Sequence[Cells], counted: Mapping[str, np.ndarray], by: str) -> "Folds":
        """Hold out what `by` names: "auto", "cells", a role, or the column that has that role."""
        whole = Fold(counted)
        rows = whole.rows
        if not len(rows):
            raise ValueError("No cell has values for all the nodes that the candidates need.")
        found = {role: cells for role in _ROLES for cells in tables[::-1] if role in cells.codes}
        names = {getattr(cells.settings, role): role for role, cells in found.items()}
        names |= {role: role for role in found}
        if by not in ("auto", "cells", *names):
            raise unknown("way to hold out", by, ("auto", "cells", *names), "by")
        for role in found if by == "auto" else [] if by == "cells" else [names[by]]:
            codes, column = found[role].codes[role], getattr(found[role].settings, role)
            levels, unit = np.unique(codes[rows], return_inverse=True)
            if len(levels) >= _FEWEST_LEVELS:
                count = min(len(levels), _MOST_FOLDS)
                folds = [Fold(counted, np.isin(codes, levels[n::count])) for n in range(count)]
                held = f"{len(levels)} {role}s ({column}) held out in {count} folds"
                return cls(folds, role, unit, f"{held}, {len(rows):,} cells")
            if by != "auto":
                raise ValueError(
                    f"by={by!r} needs at least {_FEWEST_LEVELS} {role}s, and there are "
                    f"{len(levels)}. Use by='cells'."
                )
        return cls([whole], None, None, f"PSIS-LOO on {len(rows):,} cells")

    @property
    def cells(self) -> int:
        """The length of the table, with the cells that are not scored."""
        return len(next(iter(self.folds[0].counted.values())))

    def joined(self, scores: Sequence[Score]) -> Score:
        """One score from a score for each fold."""
        if self.role is None:
            return scores[0]
        order = np.argsort(np.concatenate([fold.rows for fold in self.folds]))
        elpd = np.concatenate([score.elpd for score in scores])[order]
        return Score(elpd, all(score.converged for score in scores))
