"""Wording shared by the package's error messages."""

from collections.abc import Iterable
from difflib import get_close_matches

# More choices than this bury the message.
_MOST_LISTED = 40


def listing(names: Iterable[object]) -> str:
    """Quote and join names, cutting a long list short."""
    quoted = [repr(name if isinstance(name, int | float) else str(name)) for name in names]
    if len(quoted) > _MOST_LISTED:
        quoted[_MOST_LISTED:] = [f"and {len(quoted) - _MOST_LISTED} more"]
    return ", ".join(quoted) or "none"


def unknown(kind: str, value: object, choices: Iterable[object], where: str = "") -> ValueError:
    """Build the error for a name that is not among the valid ones."""
    choices = list(choices)
    folded = {str(choice).casefold(): str(choice) for choice in choices}
    close = get_close_matches(str(value).casefold(), folded, n=1)
    hint = f" Did you mean {folded[close[0]]!r}?" if close else ""
    place = f"{where}: unknown" if where else "Unknown"
    return ValueError(f"{place} {kind} {value!r}.{hint} Valid choices: {listing(choices)}.")
