"""A signalling pathway: who switches whom on or off, and what is known about it."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, fields
from types import MappingProxyType
from typing import Any

import networkx as nx

from pathflow_bayes.describe import syntax
from pathflow_bayes.describe.elements import Edge, Node
from pathflow_bayes.errors import unknown


class Pathway:
    """An immutable set of nodes and signed edges. Build one with `parse` or `from_networkx`.

    Examples
    --------
    >>> Pathway.parse("Raf -> Mek -> Erk").parents("Erk")
    ('Mek',)
    """

    def __init__(self, edges: Iterable[Edge], nodes: Iterable[Node] = ()) -> None:
        self._edges = tuple(edges)
        self._nodes = {
            name: Node(name) for edge in self._edges for name in (*edge.sources, edge.target)
        } | {node.name: node for node in nodes}
        self._incoming: dict[str, list[Edge]] = {name: [] for name in self._nodes}
        seen = set()
        for edge in self._edges:
            key = (frozenset(edge.sources), edge.target, edge.sign)
            if key in seen:
                raise ValueError(f"The edge {edge.name!r} is given twice.")
            seen.add(key)
            self._incoming[edge.target].append(edge)

    @classmethod
    def parse(cls, text: str) -> "Pathway":
        """Read the text format: `A -> B`, `A -| B`, `A & B -> C`, and options in brackets."""
        return cls(*syntax.parse(text))

    @classmethod
    def from_networkx(cls, graph: nx.DiGraph) -> "Pathway":
        """Build a pathway from a directed graph, with the attributes that `to_networkx` writes.

        An edge with no `sign` activates. Edges into one node that share a `gate` are an AND.
        """
        if not graph.is_directed():
            raise ValueError("A pathway needs a directed graph, such as networkx.DiGraph.")
        terms: dict[tuple[Any, ...], tuple[list[str], dict[str, Any]]] = {}
        for index, (source, target, data) in enumerate(graph.edges(data=True)):
            key = (str(target), data.get("gate"), None if "gate" in data else index)
            terms.setdefault(key, ([], _attributes(Edge, data)))[0].append(str(source))
        try:
            edges = [
                Edge(_in_gate_order(sources, gate), target, **options)
                for (target, gate, _), (sources, options) in terms.items()
            ]
            nodes = [Node(str(name), **_attributes(Node, data)) for name, data in graph.nodes(True)]
        except (TypeError, ValueError) as error:
            raise ValueError(f"Cannot make a pathway of this graph: {error}.") from None
        return cls(edges, nodes)

    def to_networkx(self) -> nx.DiGraph:
        """The pathway as a DiGraph, or a MultiDiGraph if two terms join the same pair of nodes.

        Options become attributes. The edges of an AND share its name as their `gate`.
        """
        links = [
            (source, edge.target, _attributes(Edge, asdict(edge)) | _gate(edge))
            for edge in self._edges
            for source in edge.sources
        ]
        parallel = len({link[:2] for link in links}) < len(links)
        graph = nx.MultiDiGraph() if parallel else nx.DiGraph()
        graph.add_nodes_from((name, _attributes(Node, asdict(n))) for name, n in self.nodes.items())
        graph.add_edges_from(links)
        return graph

    def to_text(self) -> str:
        """The pathway in the format that `parse` reads."""
        return syntax.write(self._edges, list(self._nodes.values()))

    @property
    def nodes(self) -> Mapping[str, Node]:
        """The nodes by name."""
        return MappingProxyType(self._nodes)

    @property
    def edges(self) -> tuple[Edge, ...]:
        """The edges, in the order given."""
        return self._edges

    @property
    def children(self) -> tuple[str, ...]:
        """The nodes that have a rate law. The others are inputs."""
        return tuple(n for n, node in self._nodes.items() if self._incoming[n] or node.basal)

    def node(self, name: str, where: str = "") -> Node:
        """Look a node up; `where` says in the error which argument held a wrong name."""
        if name not in self._nodes:
            raise unknown("node", name, self._nodes, where)
        return self._nodes[name]

    def edge(self, name: str, where: str = "") -> Edge:
        """Look an edge up by its name, whatever the spaces in it."""
        for edge in self._edges:
            if edge.name.split() == str(name).split() or edge.name.replace(" ", "") == name:
                return edge
        raise unknown("edge", name, (edge.name for edge in self._edges), where)

    def incoming(self, name: str) -> tuple[Edge, ...]:
        """The edges into a node."""
        return tuple(self._incoming[self.node(name).name])

    def parents(self, name: str) -> tuple[str, ...]:
        """The nodes that appear in a node's rate law."""
        return tuple(dict.fromkeys(s for edge in self.incoming(name) for s in edge.sources))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Pathway):
            return NotImplemented
        return set(self._edges) == set(other._edges) and self._nodes == other._nodes

    def __hash__(self) -> int:
        return hash((frozenset(self._edges), frozenset(self._nodes.values())))

    def __str__(self) -> str:
        return self.to_text()

    def __repr__(self) -> str:
        return f'Pathway.parse("""\n{self.to_text()}""")'

    def _repr_svg_(self) -> str:
        from pathflow_bayes.show.drawing import draw_pathway

        return draw_pathway(self).svg


def _attributes(kind: type[Edge] | type[Node], data: Mapping[str, Any]) -> dict[str, Any]:
    """The options of an edge or a node that `data` sets. An edge always states its sign."""
    return {
        field.name: tuple(value) if isinstance(value, list) else value
        for field in fields(kind)
        if field.name not in ("name", "sources", "target") and field.name in data
        if (value := data[field.name]) != field.default or field.name == "sign"
    }


def _gate(edge: Edge) -> dict[str, str]:
    return {"gate": edge.name} if len(edge.sources) > 1 else {}


def _in_gate_order(sources: list[str], gate: object) -> tuple[str, ...]:
    # The order of an AND's sources is part of its name, and a graph does not keep it.
    written = str(gate).replace(" -| ", " -> ").rpartition(" -> ")[0].split(" & ")
    return tuple(written if sorted(written) == sorted(sources) else sources)
