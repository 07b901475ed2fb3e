"""Pathways from the files that databases and other tools give, and back."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from pathflow_bayes.describe import syntax
from pathflow_bayes.describe.pathway import Pathway
from pathflow_bayes.errors import unknown
from pathflow_bayes.io import edge_lists, files, graphml, links, reactions, sbml_import, tables
from pathflow_bayes.io.cutting import cut_down
from pathflow_bayes.io.files import PathLike

_TEXT = (".txt", ".pathway")
_TABLES = tuple(ending for ending in tables.SUFFIXES if ending not in _TEXT)


def read_pathway(
    path: PathLike | pd.DataFrame | Sequence[str],
    measured: Any = None,
    *,
    unsigned: Literal["activate", "inhibit", "skip"] | None = None,
    max_steps: int | None = None,
) -> Pathway:
    """Read a pathway, and cut it down to what was measured.

    Parameters
    ----------
    path
        A file: the text format, SIF, an edge table or an OmniPath table, GraphML, SBML, or a
        `.reactions` list. Or an edge table as a DataFrame, or a list of reactions such as
        ``["Raf + Mek -> Raf + pMek", "pMek -> Mek", "Mek = 100"]``.
    measured
        The cells, a list of markers, or a mapping from node to column. Other nodes are removed,
        and each path through them becomes one edge with the product of its signs.
    unsigned
        What to make of a directed edge with no sign. By default such edges activate if the file
        has no signs at all, and are otherwise left out with a warning.
    max_steps
        With `measured`, the longest path that may become an edge. In a whole database nearly
        everything reaches everything, so 2 or 3 suits those.

    Examples
    --------
    >>> print(read_pathway(["Raf + Mek -> Raf + pMek", "pMek -> Mek", "Mek = 100"]), end="")
    Raf -> Mek
    Mek  [total=100]
    """
    if isinstance(path, pd.DataFrame):
        pathway = edge_lists.from_table(path, "The edge table", unsigned)
    elif isinstance(path, Sequence) and not isinstance(path, str):
        pathway = reactions.parse(path, "the reactions")
    elif isinstance(path, str) and re.search(r"\n|->|-\|", path):
        raise ValueError("read_pathway takes a file's name. For text, call Pathway.parse(text).")
    else:
        pathway = _read_file(files.existing(path, files.MAX_NETWORK_BYTES), unsigned)
    return pathway if measured is None else cut_down(pathway, measured, max_steps)


def _read_file(path: Path, unsigned: str | None) -> Pathway:
    ending, where = files.suffix(path), str(path)
    if ending in _TABLES:
        return edge_lists.from_table(tables.read_table(path), where, unsigned)
    text = files.read_text(path, files.MAX_NETWORK_BYTES)
    if ending in (".graphml", ".sbml", ".xml") or text.lstrip().startswith("<?xml"):
        # The text is decoded already, so the declared encoding no longer holds.
        body = re.sub(r"\A\s*<\?xml.*?\?>", "", text, flags=re.DOTALL)
        if ending == ".graphml" or re.search(r"<graphml\b", body):
            return graphml.parse(body, where, unsigned)
        return sbml_import.parse(body, where)
    if ending == ".sif":
        return edge_lists.parse_sif(text, where, unsigned)
    if ending == ".reactions":
        return reactions.parse(text.splitlines(), where)
    if _is_edge_list(text):
        return edge_lists.from_table(tables.parse_table(text, where), where, unsigned)
    return Pathway(*syntax.parse(text, where))


def _is_edge_list(text: str) -> bool:
    """Whether a `.txt` file has rows of fields, rather than the text format's arrows."""
    lines = [line for line in text[:10_000].splitlines() if line.strip()[:1] not in ("", "#")]
    if re.search(r"->|-\||[→⊣]", "\n".join(lines)):
        return False
    return any(
        len(re.split(r"[\t,;]", line.strip())) > 1
        or (len(fields := line.split()) == 3 and any(map(links.read_sign, fields[1:])))
        or line.lower().split()[:2] in (["source", "target"], ["from", "to"])
        for line in lines[:5]
    )


def write_pathway(pathway: Pathway, path: PathLike) -> None:
    """Write a pathway in the format that the file's ending names.

    The text format (`.txt`) and `.graphml` keep every option. `.sif` keeps edges, signs and AND
    terms. An edge table (`.csv`, `.tsv`, `.xlsx`) keeps those and the beliefs.
    """
    path = Path(path).expanduser()
    ending = path.suffix.lower()
    if ending in _TEXT:
        path.write_text(pathway.to_text(), encoding="utf-8")
    elif ending == ".sif":
        path.write_text(edge_lists.sif_text(pathway), encoding="utf-8")
    elif ending == ".graphml":
        graphml.write(pathway, path)
    elif ending in (".csv", ".tsv", ".xlsx"):
        tables.write_table(edge_lists.to_table(pathway), path)
    else:
        raise unknown(
            "file ending", ending, [*_TEXT, ".sif", ".graphml", ".csv", ".tsv", ".xlsx"], str(path)
        )
