"""From perturbed single cells to a screen. Cells of one dish are not independent evidence."""

from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype
from scipy import sparse
from scipy.special import stdtr

from pathflow_bayes.errors import listing, unknown
from pathflow_bayes.io import annotated
from pathflow_bayes.io.columns import find_column
from pathflow_bayes.io.files import warn
from pathflow_bayes.io.labels import fold, is_technical
from pathflow_bayes.io.scale import CEILING

_CONTROLS = {"control", "ctrl", "nt", "ntc", "nontargeting", "dmso", "vehicle", "untreated", "ref"}
_REPLICATES = (
    "replicate",
    "rep",
    "donor",
    "donorid",
    "patient",
    "patientid",
    "sample",
    "sampleid",
    "batch",
)
# No antibody panel is this wide, so whole numbers in more columns are sequencing counts.
_FEWEST_GENES = 200
# With no more rows than this for each perturbation, the rows are bulk samples, not cells.
_MOST_BULK_ROWS = 8


def _matrix(cells: Any, layer: str | None, design: list[str]) -> tuple[Any, list[str]]:
    """The measurements as a dense or a sparse matrix, and their names."""
    if annotated.is_anndata(cells):
        return annotated.matrix_of(cells, layer)[:], list(map(str, cells.var_names))
    names = [
        name
        for name, column in cells.items()
        if is_numeric_dtype(column) and name not in design and not is_technical(str(name))
    ]
    # What a sample sheet adds, such as a dose, is constant within each sample.
    groups = cells.groupby("sample" if "sample" in cells else design, observed=True)[names]
    if groups.ngroups * 2 <= len(cells):
        varies = (groups.max() > groups.min()).any()
        names = [name for name in names if varies[name]]
    if not names:
        raise ValueError(f"The cells have no measurements, only {listing(cells.columns)}.")
    return cells[names].to_numpy(float, na_value=np.nan), list(map(str, names))


def _on_log_scale(matrix: Any) -> Any:
    """Counts as log(1 + counts per 10,000), intensities as arcsinh(x / 5), logs as they are."""
    matrix = (
        sparse.csr_array(matrix, dtype=float)
        if sparse.issparse(matrix)
        else np.asarray(matrix, float)
    )
    values = matrix.data if sparse.issparse(matrix) else matrix
    if matrix.shape[1] >= _FEWEST_GENES and (values >= 0).all() and not (values % 1).any():
        return np.log1p(sparse.diags_array(1e4 / np.maximum(matrix.sum(axis=1), 1)) @ matrix)
    # Microarrays reach 16 on their log2 scale.
    return np.arcsinh(matrix / 5) if np.nanmax(values, initial=0) > 2 * CEILING else matrix


def _moments(matrix: Any, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each group's count, mean and mean square. Rows of group -1 are left out."""
    rows = np.flatnonzero(groups >= 0)
    shape = (groups.max() + 1, len(groups))
    member = sparse.csr_array((np.ones(len(rows)), (groups[rows], rows)), shape=shape)
    if sparse.issparse(matrix):
        counts = np.broadcast_to(member.sum(axis=1)[:, None], (shape[0], matrix.shape[1]))
        sums, squares = (member @ matrix).toarray(), (member @ matrix.power(2)).toarray()
    else:
        counts, matrix = member @ np.isfinite(matrix), np.where(np.isfinite(matrix), matrix, 0)
        sums, squares = member @ matrix, member @ matrix**2
    with np.errstate(invalid="ignore"):
        return counts, sums / counts, squares / counts


def _welch(counts: np.ndarray, means: np.ndarray, squares: np.ndarray, control: int) -> np.ndarray:
    with np.errstate(invalid="ignore", divide="ignore"):
        errors = np.maximum(squares - means**2, 0) / (counts - 1)
        both = errors + errors[control]
        parts = errors**2 / (counts - 1)
        freedom = both**2 / (parts + parts[control])
        return 2 * stdtr(freedom, -np.abs(means - means[control]) / np.sqrt(both))


def _control_label(labels: pd.Series, control: str | None) -> str:
    present = list(labels.dropna().unique())
    keys = _CONTROLS if control is None else {fold(control)}
    found = [str(control)] if str(control) in present else [x for x in present if fold(x) in keys]
    if len(found) != 1:
        if control is None:
            raise ValueError(f"Say with control= which of {listing(present)} is unperturbed.")
        raise unknown("control", control, present, f"The column {labels.name!r}")
    if len(present) < 2:
        raise ValueError(f"The column {labels.name!r} has no perturbation beside the control.")
    return found[0]


def _replicate_column(notes: pd.DataFrame, labels: pd.Series) -> str | None:
    """The first likely column by which some perturbation, or the control, was repeated."""
    named = {fold(name): name for name in notes.columns}
    for name in (named[key] for key in _REPLICATES if key in named):
        if notes[name].groupby(labels.to_numpy()).nunique().max() > 1:
            return name
    return None


def pool(
    cells: Any, perturbation: str, control: str | None, replicate: str | None, layer: str | None
) -> tuple[pd.DataFrame, Literal["expression", "pvalues"], str | None]:
    """Each replicate's mean on a log scale; with no replicates, Welch's test across cells."""
    notes = cells.obs if annotated.is_anndata(cells) else cells
    perturbation = find_column(notes.columns, perturbation, "perturbation")
    labels = notes[perturbation].astype(object).map(str, na_action="ignore")
    control = _control_label(labels, control)
    if replicate is None:
        replicate = _replicate_column(notes, labels)
    else:
        replicate = find_column(notes.columns, replicate, "replicate")
    design = list(dict.fromkeys([perturbation, replicate or perturbation]))
    matrix, effects = _matrix(cells, layer, design)
    matrix = _on_log_scale(matrix)
    keys = pd.DataFrame({"label": labels.to_numpy(), "unit": 0})
    if replicate is not None:
        if notes[replicate][labels.notna()].hasnans:
            raise ValueError(f"Some cells have no value in the replicate column {replicate!r}.")
        keys["unit"] = notes[replicate].to_numpy()
    elif labels.value_counts().median() <= _MOST_BULK_ROWS:
        keys["unit"] = range(len(keys))
    groups = keys.groupby(["label", "unit"], sort=False).ngroup().fillna(-1).to_numpy(int)
    names = keys["label"][groups >= 0].groupby(groups[groups >= 0]).first().tolist()
    counts, means, squares = _moments(matrix, groups)
    if len(set(names)) < len(names):
        return pd.DataFrame(means.T, effects, names), "expression", control
    warn(
        "The screen has no replicates, so effects are judged across cells, and a difference "
        "between dishes will pass for an effect. If there are replicates, give replicate=."
    )
    pvalues = _welch(counts, means, squares, names.index(control))
    return pd.DataFrame(pvalues.T, effects, names).drop(columns=control), "pvalues", None
