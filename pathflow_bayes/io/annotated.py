"""AnnData objects and h5ad files as plain tables."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pathflow_bayes.errors import listing, unknown
from pathflow_bayes.io import files
from pathflow_bayes.io.tables import Chooser


def is_anndata(value: object) -> bool:
    """Whether `value` is an AnnData, told without importing that library."""
    return any(kind.__name__ == "AnnData" for kind in type(value).__mro__)


def matrix_of(data: Any, layer: str | None) -> Any:
    """`X`, or a layer."""
    layers = [name for name in data.layers if name is not None]
    if layer is not None and layer not in layers:
        raise unknown("layer", layer, layers)
    matrix = data.X if layer is None else data.layers[layer]
    if matrix is None:
        raise ValueError(f"This AnnData has no X. Choose one of {listing(layers)} with layer=.")
    return matrix


def to_frame(data: Any, layer: str | None = None, choose: Chooser | None = None) -> pd.DataFrame:
    """The values of `X` or of a layer, then the `obs` columns; `choose` picks among all those."""
    matrix = matrix_of(data, layer)
    names = [*map(str, data.var_names), *map(str, data.obs.columns)]
    wanted = sorted(choose(names)) if choose else list(range(len(names)))
    variables = [position for position in wanted if position < data.n_vars]
    files.check_values(data.n_obs, len(variables), "AnnData")
    picked = slice(None) if len(variables) == data.n_vars else variables
    values = matrix[:, picked] if variables else np.empty((data.n_obs, 0))
    values = values.toarray() if hasattr(values, "toarray") else np.asarray(values)
    frame = pd.DataFrame(values, index=data.obs_names, columns=[names[i] for i in variables])
    notes = data.obs.iloc[:, [position - data.n_vars for position in wanted[len(variables) :]]]
    return pd.concat([frame, notes], axis=1)


def load(path: Path, backed: str | None = None) -> Any:
    """The AnnData in an h5ad file."""
    anndata = files.optional("anndata", f"Reading {path.name}")
    try:
        return anndata.read_h5ad(path, backed=backed)
    except (OSError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is truncated, or is not an h5ad file: {error}") from None


def read_h5ad(path: Path, layer: str | None = None, choose: Chooser | None = None) -> pd.DataFrame:
    """An h5ad file as `to_frame` gives it. What is not chosen of `X` stays on disk."""
    data = load(path, backed="r")
    try:
        return to_frame(data, layer, choose)
    finally:
        data.file.close()
