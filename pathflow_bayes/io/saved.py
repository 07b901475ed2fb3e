"""A fit as one netCDF file: ArviZ's groups, the cells that were used, and the settings as JSON."""

import json
import os
import uuid
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pathflow_bayes import __version__
from pathflow_bayes.describe.settings import Settings

FORMAT_VERSION = 1


def write_fit(
    path: str | Path, idata: xr.DataTree, settings: Settings, cells: pd.DataFrame
) -> None:
    """Write to a file beside `path` and then rename it, so that a failure loses nothing."""
    path = Path(path)
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {path.parent}.")
    tree = idata.copy()
    tree["cells"] = _cells_to_dataset(cells)
    tree.attrs |= {
        "pathflow_format": FORMAT_VERSION,
        "pathflow_version": __version__,
        "pathflow_settings": json.dumps(settings.to_record()),
    }
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        tree.to_netcdf(partial, engine="h5netcdf")
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def read_fit(path: str | Path) -> tuple[xr.DataTree, Settings, pd.DataFrame]:
    """The inverse of `write_fit`."""
    if not Path(path).is_file():
        raise FileNotFoundError(f"There is no saved fit at {path}.")
    try:
        with xr.open_datatree(path, engine="h5netcdf") as opened:
            tree = opened.load()
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise ValueError(f"{path} is truncated, damaged or not a netCDF file ({error}).") from None
    version = tree.attrs.pop("pathflow_format", None)
    if version is None:
        raise ValueError(f"{path} is a netCDF file, but not one written by fit.save().")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format {version}, from a later pathflow_bayes. "
            f"This version reads formats up to {FORMAT_VERSION}; upgrade it."
        )
    settings = Settings.from_record(json.loads(tree.attrs.pop("pathflow_settings")))
    return tree.drop_nodes("cells"), settings, _cells_from_dataset(tree["cells"])


def _cells_to_dataset(cells: pd.DataFrame) -> xr.Dataset:
    """Columns go by number, since their names may hold anything. Labels go as codes."""
    dataset = xr.Dataset()
    for number, (name, column) in enumerate(cells.items()):
        attributes: dict[str, Any] = {"column": json.dumps(str(name))}
        values = column.to_numpy()
        if column.dtype != float:
            values, labels = pd.factorize(column, sort=True)
            attributes["labels"] = json.dumps(list(map(str, labels)))
        dataset[f"column_{number}"] = xr.DataArray(values, dims="row", attrs=attributes)
    return dataset


def _cells_from_dataset(dataset: Any) -> pd.DataFrame:
    columns: dict[str, Any] = {}
    for number in range(len(dataset.data_vars)):
        variable = dataset[f"column_{number}"]
        values = np.asarray(variable.values)
        if "labels" in variable.attrs:
            values = pd.Categorical.from_codes(values, json.loads(variable.attrs["labels"]))
        columns[json.loads(variable.attrs["column"])] = values
    return pd.DataFrame(columns)
