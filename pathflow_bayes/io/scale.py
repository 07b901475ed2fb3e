"""Telling linear intensities from arcsinh-transformed ones, and undoing the transform."""

import math
from collections.abc import Iterable, Mapping
from numbers import Real

import numpy as np
import pandas as pd
from pandas.api.types import is_float_dtype, is_numeric_dtype

from pathflow_bayes.errors import listing
from pathflow_bayes.io.labels import has_tag, is_technical

# arcsinh(x / 150) at the top of a 24-bit cytometer's range is 12.3.
CEILING = 12.5
# With any cofactor, this is beyond the range of every instrument.
_IMPOSSIBLE = 25
_USUAL_COFACTORS = (5, 150, 1, 2, 3, 15, 25, 250, 6000)
_SAMPLED_CELLS = 20_000
_FEWEST_LEVELS = 20

# Keys of `frame.attrs`.
_DECLARED = "linear"
_PEAKS = "linear_peaks"


def declare_linear(frame: pd.DataFrame) -> None:
    """Record the user's word that the values are linear."""
    frame.attrs[_DECLARED] = True


def record_linear(frame: pd.DataFrame, columns: Iterable[str]) -> None:
    """Record that columns are known to be linear, even those dim enough to raise doubt.

    `attrs` outlive a transform that the user applies later, so each column's peak is kept with
    the record, which holds only while the peak is unchanged.
    """
    dim = [name for name in columns if not frame[name].to_numpy()[:1000].max() > CEILING]
    peaks = {name: float(frame[name].max()) for name in dim}
    frame.attrs[_PEAKS] = {name: peak for name, peak in peaks.items() if peak <= CEILING}


def _sample(column: pd.Series) -> np.ndarray:
    values = column.iloc[:: 1 + len(column) // _SAMPLED_CELLS].to_numpy(float, na_value=np.nan)
    return values[np.isfinite(values)]


def _is_continuous(values: np.ndarray) -> bool:
    """Whether values are measurements, rather than doses, counts or labels."""
    lit = np.abs(values[values != 0])
    levels = np.unique(lit)
    if not (levels % 1).any():
        return False
    return len(levels) > min(_FEWEST_LEVELS, len(lit) / 2) or _share_round(levels) < 0.2


def marker_columns(frame: pd.DataFrame) -> list[str]:
    """The columns that hold stained intensities: not scatter, time, doses or labels."""
    return [
        name
        for name, column in frame.items()
        if is_float_dtype(column) and not is_technical(str(name))
        if _is_continuous(_sample(column))
    ]


def invert_arcsinh(
    frame: pd.DataFrame, cofactor: float | Mapping[str, float], columns: Iterable[str] | None = None
) -> pd.DataFrame:
    """A copy of `frame` with y = arcsinh(x / cofactor) turned back into x.

    A mapping gives each column its own cofactor. One number applies to `columns`, or without
    those to every marker, save a few that are too large to have been transformed.
    """
    if not isinstance(cofactor, Mapping):
        if columns is None:
            columns = marker_columns(frame)
            small = [name for name in columns if frame[name].max() <= _IMPOSSIBLE]
            columns = small if 2 * len(small) > len(columns) else columns
        cofactor = dict.fromkeys(columns, cofactor)
    result = frame.copy(deep=False)
    for name, number in cofactor.items():
        if isinstance(number, bool) or not isinstance(number, Real) or not 0 < number < math.inf:
            raise ValueError(
                f"arcsinh={number!r} must be the cofactor, a positive number (often 5 for mass "
                "cytometry and 150 for flow), or False for values that are linear."
            )
        if not is_numeric_dtype(frame[name]):
            raise ValueError(f"arcsinh: the column {name!r} holds text.")
        if (peak := frame[name].abs().max()) > _IMPOSSIBLE:
            raise ValueError(
                f"arcsinh={number}, but {name!r} reaches {peak:.4g}, which no arcsinh gives. "
                "Leave arcsinh out if the values are linear already, or name the transformed "
                "columns, as in arcsinh={'pErk': 5}."
            )
        result[name] = np.sinh(frame[name].astype(float)) * float(number)
    return result


def require_linear(frame: pd.DataFrame, columns: Iterable[str]) -> None:
    """Raise if the named intensity columns look arcsinh-transformed and were not declared."""
    if frame.attrs.get(_DECLARED):
        return
    used = {name: _sample(frame[name]) for name in columns if is_numeric_dtype(frame[name])}
    used = {name: values for name, values in used.items() if len(set(values)) > _FEWEST_LEVELS}
    peaks = {name: float(frame[name].max()) for name in used}
    if not used or max(peaks.values()) > CEILING:
        return
    if any(frame.attrs.get(_PEAKS, {}).get(name) == peak for name, peak in peaks.items()):
        return
    if evidence := _round_when_inverted(used) or _shaped_like_arcsinh(frame, used):
        raise ValueError(
            f"The values of {listing(used)} look arcsinh-transformed: none is above "
            f"{max(peaks.values()):.3g}, and {evidence}. Rate laws need the linear scale. To "
            "invert the transform, give its cofactor (often 5 for mass cytometry, 150 for flow): "
            "read_cells(..., arcsinh=5) or pf.Model(..., arcsinh=5). If the values are linear, "
            "pass arcsinh=False to either. On the command line: --arcsinh 5, or --linear."
        )


def _share_round(values: np.ndarray) -> float:
    """The share of values that have at most four significant digits, to single precision."""
    digits = values / 10 ** (np.floor(np.log10(values)) - 3)
    return float(np.mean(np.abs(digits - np.round(digits)) < 0.01))


def _share_even(levels: np.ndarray) -> float:
    steps = np.diff(levels)
    return float(np.mean(np.abs(steps / np.median(steps) - 1) < 0.002))


def _round_when_inverted(used: Mapping[str, np.ndarray]) -> str | None:
    """Counts and exported intensities are round numbers, and the right cofactor restores them."""
    for values in used.values():
        # Close to zero sinh changes nothing, so round numbers would stay round.
        levels = np.unique(values[values > 0.1])
        if len(levels) > _FEWEST_LEVELS and _share_round(levels) < 0.5:
            for cofactor in _USUAL_COFACTORS:
                if _share_round(np.sinh(levels) * cofactor) > 0.9:
                    return "inverting it gives round numbers"
            # A designed series of doses is evenly spaced too, but on a plainer scale.
            plain = max(_share_even(levels), _share_even(np.log(levels)))
            if _share_even(np.log(np.sinh(levels))) > plain + 0.4:
                return "inverting it gives the even steps of a logarithmic amplifier"
    return None


def _reaches_zero(values: np.ndarray) -> bool:
    return int(np.sum(values <= 0)) > max(1, len(values) / 2000)


def _shaped_like_arcsinh(frame: pd.DataFrame, used: Mapping[str, np.ndarray]) -> str | None:
    """A cytometer's linear values have a long upper tail. Small values without one are suspect.

    Amounts of protein are also small and short-tailed, so there must be a sign of a cytometer
    too: its labels, or values at zero and below in every channel.
    """
    others = marker_columns(frame.loc[:, ~frame.columns.duplicated()])
    panel = [_sample(frame[name]) for name in others if name not in used]
    dim = [values for values in panel if values.max() <= CEILING]
    # Beside bright channels, dim ones show nothing about how the table was treated.
    dim = dim if 2 * len(dim) >= len(panel) else []
    floored = list(map(_reaches_zero, dim))
    if not (
        all(map(_reaches_zero, used.values()))
        or all(has_tag(str(name)) for name in used)
        or (sum(floored) >= 4 and 3 * sum(floored) >= 2 * len(floored))
    ):
        return None
    # On the linear scale, the brightest cells are several times as bright as a typical lit one.
    for values in [*used.values(), *dim]:
        lit = values[values > 0]
        # Among a handful of cells a tail may be absent by chance.
        if len(lit) < 80:
            continue
        typical, bright = np.quantile(lit, [0.75, 0.995])
        if bright < 2.5 * typical:
            return "they lack the long upper tail of a cytometer's intensities"
    return None
