"""GraphML, as Cytoscape, yEd, igraph and this package write it."""

import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import networkx as nx

from pathflow_bayes.describe.elements import Node
from pathflow_bayes.describe.pathway import Pathway
from pathflow_bayes.io import links
from pathflow_bayes.io.cutting import keep_only
from pathflow_bayes.io.edge_lists import SIGN_HEADERS
from pathflow_bayes.io.labels import fold
from pathflow_bayes.io.links import UNSIGNED, Link

# Marks a file as ours. In any other, an attribute named `total` may mean something else.
_WRITER = "pathflow_bayes"
_SIGN_KEYS = (*SIGN_HEADERS, "wptype", "type", "subtype", "targetarrowshape", "label")


def _values(data: Mapping[str, Any], keys: Iterable[str]) -> list[str]:
    folded = {fold(key): " ".join(str(value).split()) for key, value in data.items()}
    return [folded[key] for key in keys if folded.get(key)]


def _sign(data: Mapping[str, Any], where: str) -> int:
    signs = [links.read_sign(word) for word in _values(data, _SIGN_KEYS)]
    if signed := [sign for sign in signs if sign == 1 or sign == -1]:
        return signed[0]
    if stated := _values(data, SIGN_HEADERS):
        return links.require_sign(stated[0], where)
    return next((sign for sign in signs if sign is not None), UNSIGNED)


def parse(text: str, where: str, unsigned: str | None) -> Pathway:
    """The pathway in a GraphML file. Paths through anchors and groups become direct edges."""
    try:
        with warnings.catch_warnings(action="ignore"):
            graph = nx.parse_graphml(text.lstrip())
    except (ParseError, nx.NetworkXError, ValueError, LookupError) as error:
        raise ValueError(f"{where} is truncated, or is not GraphML: {error}.") from None
    if not graph.is_directed():
        raise ValueError(f"{where} holds an undirected graph. A pathway needs directed edges.")
    if graph.graph.get("writer") == _WRITER:
        return _restore(graph)
    labels = {
        key: next(iter(_values(data, ["name", "sharedname", "label"])), None)
        for key, data in graph.nodes(data=True)
    }
    labelled = any(labels.values())
    junctions = {
        key: f"junction {key}"
        for key, data in graph.nodes(data=True)
        if (labelled and not labels[key]) or _values(data, ["type"]) in (["Anchor"], ["Group"])
    }
    names = {key: junctions.get(key) or labels[key] or key for key in graph}
    found = []
    for source, target, data in graph.edges(data=True):
        sign = _sign(data, f"{where}, edge {names[source]!r} to {names[target]!r}")
        found.append(Link((names[source],), names[target], sign))
    if any(link.sign in (1, -1) for link in found):
        # A line into a junction, or a group's tie to its member, passes the signal on unchanged.
        passing = set(junctions.values())
        for link in found:
            if link.sign not in (1, -1) and {*link.sources, link.target} & passing:
                link.sign = 1
    nodes = [Node(name) for name in names.values() if not links.is_gate(name)]
    pathway = links.to_pathway(found, where, unsigned, nodes)
    return keep_only(pathway, pathway.nodes.keys() - junctions.values())


def _restore(graph: nx.DiGraph) -> Pathway:
    for *_, data in graph.edges(data=True):
        if "ratio" in data:
            data["ratio"] = tuple(map(float, data["ratio"].split()))
        if data.get("hill", "free") != "free":
            data["hill"] = float(data["hill"])
    return Pathway.from_networkx(graph)


def write(pathway: Pathway, path: Path) -> None:
    """Write a pathway with all its options, and with the attributes that Cytoscape shows."""
    graph = pathway.to_networkx()
    graph.graph["writer"] = _WRITER
    for name, data in graph.nodes(data=True):
        data["name"] = name
        if "total" in data:
            data["total"] = float(data["total"])
    for *_, data in graph.edges(data=True):
        data["interaction"] = "activates" if data["sign"] > 0 else "inhibits"
        # An attribute has one type, and a list is none of them.
        if "ratio" in data:
            data["ratio"] = " ".join(map(str, data["ratio"]))
        if "hill" in data:
            data["hill"] = str(data["hill"])
    if graph.is_multigraph():
        # Keys become the edges' ids, which must differ across the whole file.
        edges = [(a, b, key, data) for key, (a, b, data) in enumerate(graph.edges(data=True))]
        graph.clear_edges()
        graph.add_edges_from(edges)
    nx.write_graphml(graph, path, infer_numeric_types=True)
