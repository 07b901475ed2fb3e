"""What a sampler returns, and whether it can be trusted."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Chains:
    """`points` are by chain, draw and coordinate. `log_evidence` is NaN where none comes free."""

    method: str
    points: np.ndarray
    log_density: np.ndarray
    diverging: np.ndarray
    log_evidence: float = np.nan

    def diagnose(self) -> tuple[float, float]:
        """The largest R-hat and the smallest bulk ESS of any coordinate."""
        r_hat, ess = diagnostics(self.points)
        return float(np.nan_to_num(r_hat, nan=np.inf).max()), float(np.nan_to_num(ess).min())


def diagnostics(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """ArviZ's rank-normalised R-hat and bulk ESS, for arrays by chain, draw and quantity."""
    from arviz_stats.base import array_stats

    # One chain is compared with itself, half against half.
    halves = draws if len(draws) > 1 else np.stack(np.split(draws[0, : draws.shape[1] // 2 * 2], 2))
    axes = {"chain_axis": 0, "draw_axis": 1}
    with np.errstate(all="ignore"):
        return array_stats.rhat(halves, **axes), array_stats.ess(draws, **axes)
