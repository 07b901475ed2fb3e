"""Public data sets, downloaded from fixed commits, checked and cached."""

import warnings
from os import PathLike
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd

from pathflow_bayes.errors import unknown

HOST = "https://raw.githubusercontent.com"

_BOUTROS_FOLDER = "bioc/nem/fcaf885e03d5ecf93c68545cda43c9255710cb70/data"
_BOUTROS_FILES = {
    "BoutrosRNAi2002.RData": "6bc524309cfb895ac9c8782bfb5e7b7485ef8a35c1d22322302758a713dc336a"
}
_BOUTROS_TABLES = {
    "expression": "BoutrosRNAiExpression",
    "discrete": "BoutrosRNAiDiscrete",
    "log_density": "BoutrosRNAiDens",
    "log_odds": "BoutrosRNAiLods",
    "log_fold_change": "BoutrosRNAiLogFC",
}

_LUN_FOLDER = (
    "BodenmillerGroup/Adnet/5960a829aecc51892188361205c6d04eb5a4cc6f/"
    "example/data/experiment_main/20150422/gated"
)
# By the plate's row: the construct as the file's name has it, and what the cells really got.
_LUN_CONSTRUCTS = {"D": ("MAPK1-GFP", "MAPK1-GFP"), "G": ("FLAG-GFP", "untransfected")}
# By well and minutes of EGF.
_LUN_HASHES = {
    ("D3", 0): "7f4637654a59d8be51a6da70c6edce6b3e9ae729a4b332719aa230ad81f17f1e",
    ("D5", 5): "6beb1b851271000e0f640cd97eda5dad08643b233f0e957e68ebcbc095e88519",
    ("D7", 15): "6fb2cf845657ab362482c6caa47ceca2d9116ce722b031422c7a56c3090287a8",
    ("D9", 30): "69140348c31d8108dae492a5e8fc75e1d5621e0872c09d91c7cf5e9088e8f47b",
    ("D11", 60): "825cb20e577be018ccc3f95f245029302706ebb0c9e048d9052f1ddd657d5474",
    ("G3", 0): "e0093e71ca543b3a016bd3baf3e2f92aa5ee390daa97b0369faaa647c74d09fe",
    ("G5", 5): "502c9ef7f5c2b774afcd037c2b879dd5e469cfd14cdb4293848bb87f97b22c14",
    ("G7", 15): "b066dbdd98980dcc1b5732f4b758a1ed67bce975173bc69db25262c3fbe268aa",
    ("G9", 30): "78516d34a17308d5e0a05a312fdf1da1d55ae8ac9b6b05c646a5e712805f5a1e",
    ("G11", 60): "5a4781891e78e856a316258fc0ace52b9cda9a0bacb42397f0cf321977b117ff",
}

type Folder = str | PathLike[str] | None


def boutros(folder: Folder = None, *, table: str = "expression") -> pd.DataFrame:
    """The RNAi screen of Boutros, Agaisse and Perrimon (2002), Dev Cell 3:711, as genes by arrays.

    The data are those of Bioconductor's nem, under GPL (>= 2). Columns named "control" are
    unstimulated, "LPS" stimulated, and the rest stimulated after a knock-down.

    Parameters
    ----------
    folder
        A folder that holds `BoutrosRNAi2002.RData`, itself or under `screens`. None downloads it.
    table
        "expression" for all 14,010 genes; or, for the 68 that respond to LPS, "discrete",
        "log_density", "log_odds" or "log_fold_change".
    """
    from pathflow_bayes.io.screens import read_screen_table

    if table not in _BOUTROS_TABLES:
        raise unknown("table", table, _BOUTROS_TABLES)
    [path] = fetch(_BOUTROS_FOLDER, _BOUTROS_FILES, "screens", folder)
    return read_screen_table(path, name=_BOUTROS_TABLES[table]).values


def lun(folder: Folder = None, **options: Any) -> pd.DataFrame:
    """The EGF time course of Lun et al. (2017), Nature Biotechnology 35:164, with a row per cell.

    HEK293T cells by mass cytometry, from BodenmillerGroup/Adnet, under the MIT licence. The
    column `construct` is "MAPK1-GFP" or "untransfected", and `egf_min` the minutes of EGF.

    Parameters
    ----------
    folder
        A folder that holds the ten FCS files, itself or under `lun2017`. None downloads them.
    **options
        Passed to `read_cells`, such as `channels` or `subsample`.
    """
    from pathflow_bayes.io.cells import read_cells

    rows = [
        (f"BaseFileName_{well}_cell_{named} EGF {minutes}min.fcs", construct, minutes)
        for well, minutes in _LUN_HASHES
        for named, construct in [_LUN_CONSTRUCTS[well[0]]]
    ]
    samples = pd.DataFrame(rows, columns=["file", "construct", "egf_min"])
    hashes = dict(zip(samples["file"], _LUN_HASHES.values(), strict=True))
    return read_cells(fetch(_LUN_FOLDER, hashes, "lun2017", folder), samples=samples, **options)


def fetch(source: str, hashes: dict[str, str], subfolder: str, folder: Folder) -> list[Path]:
    """The paths of files with these SHA-256 hashes: in `folder`, or else in the download cache."""
    with warnings.catch_warnings(action="ignore"):  # In Jupyter it asks for unneeded widgets.
        import pooch

    if folder is None:
        urls = {name: f"{HOST}/{source}/{quote(name)}" for name in hashes}
        cache = pooch.create(pooch.os_cache("pathflow_bayes"), "", env="PATHFLOW_CACHE", urls=urls)
        cache.path, cache.registry = cache.abspath / subfolder, hashes
        try:
            return [Path(cache.fetch(name)) for name in hashes]
        except OSError as error:
            raise OSError(
                f"Cannot download from {HOST}/{source}: {error}. Get the files another way and "
                "pass the folder that holds them."
            ) from None
    root, paths = Path(folder).expanduser(), []
    for name, expected in hashes.items():
        path = next(
            (path for path in (root / subfolder / name, root / name) if path.is_file()), None
        )
        if path is None:
            raise FileNotFoundError(f"{name!r} is neither in {root} nor in {root / subfolder}.")
        if pooch.file_hash(str(path)) != expected:
            raise ValueError(f"{path} is not the published file: its SHA-256 should be {expected}.")
        paths.append(path)
    return paths
