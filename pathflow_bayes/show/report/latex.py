"""The table of edges as LaTeX, for pdfLaTeX with booktabs and longtable."""

import re
import unicodedata

import pandas as pd

from pathflow_bayes.show.text import ratio_text, slope_text

_SPECIAL = {
    **{mark: rf"\{mark}" for mark in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": "$<$", ">": "$>$", "|": "$|$", "[": "{[}", "]": "{]}", "*": "{*}", "µ": r"$\mu$"},
    **{" -> ": r" $\rightarrow$ ", " -| ": r" $\dashv$ "},
}
_MARKS = re.compile("|".join(map(re.escape, sorted(_SPECIAL, key=len, reverse=True))) + "|[α-ωΑ-Ω]")
# The other capitals look like Latin ones, and have no command.
_CAPITALS = dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo", strict=True))


def escaped(text: str) -> str:
    """Text that LaTeX prints as it stands, with arrows and Greek letters."""

    def written(found: re.Match[str]) -> str:
        if (mark := found.group()) in _SPECIAL | _CAPITALS:
            return (_SPECIAL | _CAPITALS)[mark]
        name = unicodedata.name(mark, "?").split()[-1].replace("LAMDA", "LAMBDA")
        return f"$\\{name.lower() if mark.islower() else name.title()}$"

    return _MARKS.sub(written, text)


def _numbers(text: str) -> str:
    def written(found: re.Match[str]) -> str:
        digits, power = found.groups()
        return f"${digits}$" if power is None else rf"${digits}\times10^{{{int(power)}}}$"

    return re.sub(r"(-?\d+\.?\d*)(?:e([-+]\d+))?", written, escaped(text))


def edge_table(table: pd.DataFrame, prob: float) -> str:
    """A `longtable`, which breaks across pages."""
    interval = rf"({100 * prob:g}\% interval)"
    rows = [
        f"{escaped(str(name))} & {_numbers(ratio_text(row))} & {_numbers(slope_text(row))} \\\\"
        for name, row in table.iterrows()
    ]
    lines = [
        r"% Needs \usepackage{booktabs, longtable}",
        r"\begin{longtable}{lll}",
        r"\toprule",
        rf"Edge & Ratio $\alpha/\gamma$ {interval} & Slope {interval} \\",
        r"\midrule",
        r"\endhead",
        *rows,
        r"\bottomrule",
        r"\end{longtable}",
    ]
    return "\n".join(lines) + "\n"
