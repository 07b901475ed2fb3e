"""Whether two sets of chains give the same quantiles, in Monte Carlo standard errors."""

import arviz as az
import numpy as np


def quantile_errors(ours, theirs):
    """For draws by chain, draw and quantity: at 2.5%, 50% and 97.5%, the z-score of the gap."""
    errors = []
    for both in zip(np.moveaxis(ours, 2, 0), np.moveaxis(theirs, 2, 0), strict=True):
        for level in (0.025, 0.5, 0.975):
            cut = np.quantile(np.concatenate(both, axis=None), level)
            below = [(draws < cut) * 1.0 for draws in both]
            variance = sum(level * (1 - level) / az.ess(each, method="mean") for each in below)
            errors.append(abs(below[0].mean() - below[1].mean()) / np.sqrt(variance))
    return np.array(errors)


def verdict(ours, theirs):
    errors = quantile_errors(np.asarray(ours), np.asarray(theirs))
    rms = np.sqrt(np.mean(errors**2))
    return (
        f"{len(errors)} quantiles, largest gap {errors.max():.1f} s.e., root mean square {rms:.2f}"
    )
