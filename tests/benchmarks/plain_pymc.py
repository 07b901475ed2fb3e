"""The simulated network as one would write it by hand in PyMC, with our default priors."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt


def plain_model(shape, cells):
    """Student-t intensities with totals and backgrounds estimated, and parents as measured."""
    typical = cells.median()
    with pm.Model() as model:
        ratios = []
        for child, parents in shape.items():
            count, y = len(parents), cells[child].to_numpy()
            covariance = 3.5**2 * (np.eye(count) + 1) / 2
            saturation = pt.exp(pm.MvNormal(f"{child}_saturation", -np.ones(count), covariance))
            ratios.append(saturation / typical[parents].to_numpy())
            level = typical[child] * pt.exp(pm.Normal(f"{child}_level", 0, 1.5))
            signal = pt.sigmoid(pm.Normal(f"{child}_signal", 0.5, 3))
            total = level * signal * (1 + 1 / saturation.sum())
            u = sum(ratios[-1][n] * cells[parent].to_numpy() for n, parent in enumerate(parents))
            steady = level * (1 - signal) + total * u / (1 + u)

            relative = pt.exp(pm.Normal(f"{child}_cofactor", -2.5, 2))
            cofactor = relative * typical[child]
            noise = pt.exp(pm.Normal(f"{child}_noise", -1.5, 1.5)) / pt.sqrt(1 + relative**2)
            nu = 2 + pt.exp(pm.Normal(f"{child}_nu", 2.3, 1.2))
            lean = -pt.tanh(pm.Normal(f"{child}_asymmetry", 0, 0.5) / 2)
            residual = (pt.arcsinh(y / cofactor) - pt.arcsinh(steady / cofactor)) / noise
            size = pt.sqrt(1 + residual**2)
            density = pm.logp(pm.StudentT.dist(nu), residual + lean * (size - 1))
            slope = (1 + lean * residual / size) / (noise * pt.sqrt(y**2 + cofactor**2))
            pm.Potential(child, density + pt.log(slope))
        pm.Deterministic("rate_ratio", pt.concatenate(ratios))
    return model
