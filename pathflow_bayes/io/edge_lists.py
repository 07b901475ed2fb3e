"""Networks with a line for each edge: SIF, OmniPath tables and plain edge tables."""

import math
from typing import Any

import pandas as pd
from pandas.api.types import is_numeric_dtype

from pathflow_bayes.describe.elements import Node
from pathflow_bayes.describe.pathway import Pathway
from pathflow_bayes.errors import listing
from pathflow_bayes.io import links
from pathflow_bayes.io.labels import fold
from pathflow_bayes.io.links import UNDIRECTED, UNSIGNED, Link
from pathflow_bayes.io.sheets import header_among
from pathflow_bayes.io.tables import to_numbers

_ENDS = (
    ("sourcegenesymbol", "targetgenesymbol"),
    ("enzymegenesymbol", "substrategenesymbol"),
    ("source", "target"),
    ("from", "to"),
    ("parent", "child"),
    ("regulator", "target"),
    ("tf", "target"),
    ("kinase", "substrate"),
    ("upstream", "downstream"),
    ("entitya", "entityb"),
    ("participanta", "participantb"),
    ("node1", "node2"),
    ("sourcenode", "targetnode"),
)
SIGN_HEADERS = ("sign", "effect", "interaction", "interactiontype", "relation", "mor")


def _sif_fields(line: str, tabbed: bool) -> list[str]:
    # As in Cytoscape, names may hold spaces only where tabs part the fields.
    fields = line.split("\t") if "\t" in line.strip() else [line]
    if len(fields) == 1:
        words = line.split()
        spaced = len(words) > 2 and links.read_sign(words[1]) is not None
        fields = words if spaced or not tabbed else fields
    return [name for field in fields if (name := field.strip().strip('"').strip())]


def parse_sif(text: str, where: str, unsigned: str | None) -> Pathway:
    """Read lines of `source sign target ...`, or of one node's name."""
    links.check_count(text.count("\n"), where)
    found: list[Link] = []
    alone: list[Node] = []
    tabbed = "\t" in text
    for number, line in enumerate(text.splitlines(), start=1):
        fields = _sif_fields(line, tabbed)
        place = f"{where}, line {number} ({line.strip()[:80]!r})"
        if not fields or fields[0].startswith("#"):
            continue
        if not found and len(fields) > 2 and (fold(fields[0]), fold(fields[2])) in _ENDS:
            continue
        if len(fields) == 2:
            raise ValueError(f"{place}: a field is missing. Write source, sign and target.")
        if len(fields) == 1:
            # A phrase above the first edge is a title; further down it is a node.
            alone += [] if " " in fields[0] and not found else [Node(fields[0])]
            continue
        sign = links.require_sign(fields[1], place)
        found += [Link((fields[0],), target, sign) for target in fields[2:]]
    return links.to_pathway(found, where, unsigned, alone)


def sif_text(pathway: Pathway) -> str:
    """A pathway as SIF, with CellNOpt's nodes for AND terms."""
    lines, gates = [], 0
    for edge in pathway.edges:
        source = edge.sources[0]
        if len(edge.sources) > 1:
            source = f"and{(gates := gates + 1)}"
            lines += [f"{name}\t1\t{source}" for name in edge.sources]
        lines.append(f"{source}\t{edge.sign}\t{edge.target}")
    linked = {name for edge in pathway.edges for name in (*edge.sources, edge.target)}
    return "\n".join([*lines, *(f"{name}\t" for name in pathway.nodes if name not in linked), ""])


def _words(column: pd.Series) -> list[str]:
    codes, values = pd.factorize(column)
    words = [f"{v:.15g}" if isinstance(v, float) else str(v).strip() for v in values.tolist()]
    words.append("")
    return [words[code] for code in codes.tolist()]


def _holds_signs(column: pd.Series) -> bool:
    words = set(_words(column.drop_duplicates()))
    signs = {links.read_sign(word) for word in words}
    if is_numeric_dtype(column):
        return -1 in signs or words == {"1"}
    return None not in signs and bool(signs & {1, -1})


def _with_header(table: pd.DataFrame, where: str) -> pd.DataFrame:
    """Name the columns of a list whose first row, read as a header, is an edge like the rest."""
    first = [str(name) for name in table.columns]
    signed = [i for i, word in enumerate(first) if i and links.read_sign(word) in (1, -1)]
    rows = pd.DataFrame({i: [word, *_words(table.iloc[:, i])] for i, word in enumerate(first)})
    signed = [i for i in signed if _holds_signs(rows[i])]
    recurs = rows.iloc[1:].isin(first).any(axis=None)
    if len(first) == 3 and signed:
        return rows.set_axis(
            ["source", *["sign", "target"][:: 1 if signed[-1] == 1 else -1]], axis=1
        )
    if len(first) == 2 and recurs:
        return rows.set_axis(["source", "target"], axis=1)
    raise ValueError(
        f"{where}: an edge table needs the columns 'source' and 'target' (or 'from' and 'to'), "
        f"and may have 'sign'. This one has {listing(first)}."
    )


def _flags(table: pd.DataFrame, header: str) -> pd.Series:
    name = header_among(table, [header])
    words = [""] * len(table) if name is None else _words(table[name])
    return pd.Series(words, dtype=str).str.lower().isin(["1", "true"])


def _omnipath_signs(table: pd.DataFrame) -> list[list[int]]:
    """Where the resources disagree, their consensus decides. A tie gives both signs."""
    up, down = _flags(table, "isstimulation"), _flags(table, "isinhibition")
    most_up, most_down = _flags(table, "consensusstimulation"), _flags(table, "consensusinhibition")
    settled = up & down & (most_up ^ most_down)
    up, down = up.mask(settled, most_up), down.mask(settled, most_down)
    directed = _flags(table, "isdirected") | (header_among(table, ["isdirected"]) is None)
    return [
        [1] * activates + [-1] * inhibits or [UNSIGNED if has_direction else UNDIRECTED]
        for activates, inhibits, has_direction in zip(up, down, directed, strict=True)
    ]


def _signs(table: pd.DataFrame, ends: list[Any], where: str) -> list[list[int]]:
    if header_among(table, ["isstimulation", "isinhibition"]):
        return _omnipath_signs(table)
    name = header_among(table, SIGN_HEADERS)
    if name is None:
        others = [other for other in table.columns if other not in ends]
        # Other numbers, such as fold changes, may be negative without being the edge's sign.
        plausible = [
            o
            for o in others
            if not is_numeric_dtype(table[o]) or len(others) == 1 or fold(o) == "weight"
        ]
        name = next((other for other in plausible if _holds_signs(table[other])), None)
    if name is None:
        return [[UNSIGNED]] * len(table)
    words = _words(table[name])
    if set(words) == {"0", "1"} or set(words) == {"True", "False"}:
        raise ValueError(f"{where}: 0 in the column {name!r} is ambiguous. Write -1 to inhibit.")
    return [[links.require_sign(word, f"{where}, row {row}")] for row, word in enumerate(words, 1)]


def from_table(table: pd.DataFrame, where: str, unsigned: str | None) -> Pathway:
    """The pathway in a table with a row for each edge."""
    links.check_count(len(table), where)
    pairs = ([header_among(table, [header]) for header in pair] for pair in _ENDS)
    ends = next((pair for pair in pairs if None not in pair), None)
    if ends is None:
        table, ends = _with_header(table, where), ["source", "target"]
    table = table.loc[:, ~table.columns.duplicated()].dropna(how="all")
    sources, targets = (_names(table, name, where) for name in ends)
    beliefs = [math.nan] * len(table)
    if name := header_among(table, ["belief", "probability"]):
        beliefs = to_numbers(table[name], where).tolist()
        ends.append(name)
    found = [
        Link(tuple(source.split(" & ")), target, sign, {} if math.isnan(p) else {"belief": p})
        for source, target, signs, p in zip(
            sources, targets, _signs(table, ends, where), beliefs, strict=True
        )
        for sign in signs
    ]
    return links.to_pathway(found, where, unsigned)


def _names(table: pd.DataFrame, header: Any, where: str) -> list[str]:
    names = _words(table[header])
    # OmniPath has no gene symbol for some molecules.
    if spare := header_among(table, [fold(header).removesuffix("genesymbol")]):
        names = [name or other for name, other in zip(names, _words(table[spare]), strict=True)]
    if "" in names:
        raise ValueError(f"{where}, row {names.index('') + 1}: the {header!r} is missing.")
    return names


def to_table(pathway: Pathway) -> pd.DataFrame:
    """A pathway's edges as `from_table` reads them."""
    rows = [(" & ".join(e.sources), e.target, e.sign, e.belief) for e in pathway.edges]
    table = pd.DataFrame(rows, columns=["source", "target", "sign", "belief"])
    return table if table["belief"].notna().any() else table.drop(columns="belief")
