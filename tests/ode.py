"""Cells from the pathway's ODEs, integrated by SciPy. It shares no code with the package."""

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp


def steady_cells(rates, inputs, totals, scatter=None, backgrounds=None, two_sites=()):
    """Integrate every cell from rest until it settles, and return a column per node.

    `rates[node](levels)` gives its on-rate and off-rate. `scatter[node](level)` applies each
    cell's own fixed noise; the result is what is measured and what the node's children feel.
    """
    scatter, backgrounds = scatter or {}, backgrounds or {}
    count = max(np.size(values) for values in inputs.values())

    def measured(state):
        levels = dict(inputs)
        for node, (_, active) in zip(rates, state, strict=True):
            level = backgrounds.get(node, 0.0) + totals[node] * active
            levels[node] = scatter[node](level) if node in scatter else level
        return levels

    def change(_, flat):
        state = flat.reshape(len(rates), 2, count)
        levels = {node: np.maximum(level, 0) for node, level in measured(state).items()}
        slopes = np.zeros_like(state)
        for slope, (half, active), (node, rate) in zip(slopes, state, rates.items(), strict=True):
            on, off = rate(levels)
            if node in two_sites:
                slope[1] = on * half - off * active
                slope[0] = on * (1 - half - active) - off * half - slope[1]
            else:
                slope[1] = on * (1 - active) - off * active
            # Each cell keeps its own clock, so that fast ones do not make the system stiff.
            slope /= on + off
        return slopes.ravel()

    start = np.zeros(2 * len(rates) * count)
    end = solve_ivp(change, (0, 60), start, t_eval=[60], rtol=1e-6, atol=1e-9).y[:, 0]
    levels = measured(end.reshape(len(rates), 2, count))
    return pd.DataFrame({node: np.broadcast_to(level, count) for node, level in levels.items()})


def log_noise(rng, count, sd, nu=None):
    """Multiplicative scatter for `steady_cells`: Gaussian on the log scale, or Student-t."""
    factor = np.exp(sd * (rng.standard_normal(count) if nu is None else rng.standard_t(nu, count)))
    return lambda level: level * factor


def mapk_rates():
    """The published MAPK cascade; its input is E1 = 1 and every total is 100."""
    return {
        "Raf": lambda x: (0.1 * x["E1"], 0.1),
        "Mek": lambda x: (0.1 * x["Raf"], 2.0),
        "Erk": lambda x: (0.1 * x["Mek"], 1.0),
    }


def growth_factor_rates(mek_activity=1.0, akt_activity=1.0):
    """The published growth-factor model; its inputs are EGFR = 37 and IGFR = 5, its totals 100."""
    return {
        "SOS": lambda x: (0.01 * (x["EGFR"] + x["IGFR"]), 0.5),
        "Ras": lambda x: (0.01 * x["SOS"], 0.5),
        "PI3K": lambda x: (0.01 * (x["EGFR"] + x["IGFR"] + x["Ras"]), 0.5),
        "AKT": lambda x: (0.01 * x["PI3K"], 0.5),
        "Raf": lambda x: (0.01 * x["Ras"], 0.3 + 0.01 * akt_activity * x["AKT"]),
        "Mek": lambda x: (0.05 * x["Raf"], 0.5),
        "Erk": lambda x: (0.05 * mek_activity * x["Mek"], 0.5),
    }
