"""One node's residuals, and the bar that a pattern in them must clear."""

from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from pathflow_bayes.ask.residuals import normal_scores
from pathflow_bayes.compile.reading import Reading
from pathflow_bayes.describe.likelihoods import NUMPY
from pathflow_bayes.infer.draws import Draws
from pathflow_bayes.parallel import stop_if_cancelled

# A pattern must be beyond chance and large enough to matter, for no model is exact and many cells
# show it. This is the least size, in residual standard deviations: 1% of their variance.
MATTERS = 0.1
_NUDGE = 0.05


def ranked(values: np.ndarray) -> np.ndarray:
    """Normal scores of the ranks, and zero where a value is missing."""
    known, found = ~np.isnan(values), np.zeros(len(values))
    found[known] = special.ndtri(stats.rankdata(values[known]) / (known.sum() + 1))
    return found


@dataclass(frozen=True)
class Residuals:
    """`scores` are standard normal if the model is right, whatever its likelihood.

    `parents` are the measured levels of those outside the node's loop, which alone are independent
    of its noise. `pulls` is how far the scores fall for a unit rise in each one's log.
    """

    reading: Reading
    rows: np.ndarray
    scores: np.ndarray
    fitted: np.ndarray
    parents: dict[str, np.ndarray]
    pulls: dict[str, float]

    @classmethod
    def of(
        cls, reading: Reading, draws: Draws, rows: np.ndarray, rng: np.random.Generator
    ) -> "Residuals":
        """Average the scores over a few draws. Many cells leave the draws little to differ in."""
        equation, data, luck = reading.equation, reading.data(rows=rows), rng.random(len(rows))

        def at(draw: int, columns: dict) -> tuple[np.ndarray, np.ndarray]:
            stop_if_cancelled()
            value = draws.along(draw)
            centre, noise = equation.expectation(value, columns, NUMPY), equation.noise(value, data)
            scores = normal_scores(equation, data["observed",], *centre, noise, luck)
            return scores, np.broadcast_to(centre[0], scores.shape)

        chosen = draws.spaced(int(np.clip(100_000 // len(rows), 4, 24)))
        each = [at(draw, data) for draw in chosen]
        scores, fitted = np.mean(each, axis=0)
        names = [parent.name for parent in equation.parents if parent.name not in equation.loop]
        parents, pulls = {name: data["level", name] for name in names}, {}
        for name, level in parents.items():
            moved = at(chosen[0], data | {("level", name): level * np.exp(_NUDGE)})[0]
            pulls[name] = float(np.mean(each[0][0] - moved) / _NUDGE)
        return cls(reading, rows, scores, fitted, parents, pulls)

    @property
    def name(self) -> str:
        """The node."""
        return self.reading.name

    def quantiles(self) -> np.ndarray:
        """Rows for a QQ plot: the normal's quantiles, the scores', and the band of chance."""
        count = len(self.scores)
        reach = -special.ndtri(0.5 / count)
        places = np.unique((count * special.ndtr(np.linspace(-reach, reach, 80))).astype(int))
        band = [special.betaincinv(places + 1, count - places, end) for end in (0.005, 0.995)]
        expected, low, high = special.ndtri([(places + 0.5) / count, *band])
        return np.stack([expected, np.sort(self.scores)[places], low, high])


@dataclass(frozen=True)
class Contrast:
    """How a quantity of unit variance and mean zero differs between bins of cells.

    `size` is the root mean square of the bins' means, less what chance gives.
    """

    means: np.ndarray
    counts: np.ndarray
    size: float
    p_value: float

    @classmethod
    def of(cls, quantity: np.ndarray, bins: np.ndarray) -> "Contrast":
        """Compare the mean of each bin with zero."""
        counts = np.bincount(bins)
        means = np.bincount(bins, quantity) / np.maximum(counts, 1)
        statistic, freedom = float(counts @ means**2), int(np.count_nonzero(counts))
        size = np.sqrt(max(statistic - freedom, 0) / len(bins))
        return cls(means, counts, float(size), float(special.chdtrc(freedom, statistic)))

    @property
    def worst(self) -> int:
        """The bin that is surest to be off."""
        return int(np.argmax(self.counts * self.means**2))
