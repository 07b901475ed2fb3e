"""Cutting a network down to the measured markers, keeping its paths and their signs."""

import math
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import pandas as pd

from pathflow_bayes.describe.elements import Edge, Node
from pathflow_bayes.describe.pathway import Pathway
from pathflow_bayes.errors import listing, unknown
from pathflow_bayes.io.annotated import is_anndata
from pathflow_bayes.io.files import warn
from pathflow_bayes.io.labels import aliases, fold

# An AND whose inputs have more combinations than this is kept as separate edges.
_MOST_COMBINATIONS = 4


@dataclass(frozen=True, slots=True)
class _Path:
    """A path that starts at `node` and carries `sign` to its end, by way of `rest`."""

    node: str
    sign: int = 1
    belief: float | None = None
    steps: int = 0
    rest: "_Path | None" = None

    def extended(self, source: str, edge: Edge) -> "_Path":
        beliefs = [belief for belief in (self.belief, edge.belief) if belief is not None]
        belief = math.prod(beliefs) if beliefs else None
        return _Path(source, self.sign * edge.sign, belief, self.steps + 1, self)

    def nodes(self) -> Iterator[str]:
        path: _Path | None = self
        while path:
            yield path.node
            path = path.rest


@dataclass(frozen=True)
class _Cutter:
    pathway: Pathway
    kept: Collection[str]
    max_steps: float
    has_gates: bool

    def upstream(self, start: _Path, gates: bool) -> Iterator[tuple[tuple[str, ...], _Path]]:
        """The kept nodes, or with `gates` the ANDs of them, that act on `start` through others.

        A node is passed at most once with each sign, and never twice on one path: going round a
        negative loop would invent the opposite effect.
        """
        blocked = set(start.nodes())
        seen: set[tuple[str, int]] = set()
        queue = deque([start])
        undecided = 2 * sum(name not in blocked for name in self.kept)
        while queue and (undecided or self.has_gates):
            path = queue.popleft()
            for edge in self.pathway.incoming(path.node) if path.steps < self.max_steps else ():
                if gates and len(edge.sources) > 1 and (terms := self.gate(edge, path)) is not None:
                    yield from terms
                    continue
                sign = path.sign * edge.sign
                for source in edge.sources:
                    if source in blocked or (source, sign) in seen:
                        continue
                    if (source, -sign) in seen and source in path.nodes():
                        continue
                    seen.add((source, sign))
                    if source in self.kept:
                        undecided -= 1
                        yield (source,), path.extended(source, edge)
                    else:
                        queue.append(path.extended(source, edge))

    def gate(self, edge: Edge, path: _Path) -> list[tuple[tuple[str, ...], _Path]] | None:
        """An AND in terms of kept nodes, or None if it has too many ways to be met."""
        passed = set(path.nodes())
        inputs = deque(path.extended(source, edge) for source in edge.sources)
        whole = inputs[0]
        choices, opposed = [], []
        while inputs:
            step = inputs.popleft()
            if step.node in passed:
                continue
            passed.add(step.node)
            into = self.pathway.incoming(step.node)
            if step.node in self.kept:
                choices.append([step.node])
            elif len(into) == 1 and into[0].sign > 0 and step.steps < self.max_steps:
                inputs.extend(step.extended(source, into[0]) for source in into[0].sources)
            else:
                found = list(self.upstream(step, gates=False))
                opposed += [term for term in found if term[1].sign != whole.sign]
                if needed := [other.node for _, other in found if other.sign == whole.sign]:
                    choices.append(needed)
        if math.prod(map(len, choices)) > _MOST_COMBINATIONS:
            return None
        terms = [tuple(dict.fromkeys(names)) for names in product(*choices) if names]
        return [(sources, whole) for sources in terms] + opposed


def keep_only(pathway: Pathway, kept: Collection[str], max_steps: int | None = None) -> Pathway:
    """Replace each path through other nodes by one edge, with the product of the path's signs."""
    if len(kept) == len(pathway.nodes):
        return pathway
    has_gates = any(len(edge.sources) > 1 for edge in pathway.edges)
    cutter = _Cutter(pathway, kept, math.inf if max_steps is None else max_steps, has_gates)
    edges = [e for e in pathway.edges if all(name in kept for name in (*e.sources, e.target))]
    nodes = [node for name, node in pathway.nodes.items() if name in kept]
    for node in nodes:
        for sources, path in cutter.upstream(_Path(node.name), gates=True):
            edges.append(Edge(sources, node.name, path.sign, path.belief))
    return Pathway(_distinct(edges), nodes)


def _distinct(edges: Iterable[Edge]) -> Iterable[Edge]:
    first: dict[tuple[frozenset[str], str, int], Edge] = {}
    for edge in edges:
        first.setdefault((frozenset(edge.sources), edge.target, edge.sign), edge)
    return first.values()


def _with_columns(pathway: Pathway, columns: Mapping[str, str]) -> tuple[Pathway, set[str]]:
    """Give nodes their columns. Nodes that one antibody cannot tell apart become one."""
    spelling = {fold(name): name for name in pathway.nodes}
    for name in columns:
        if name not in pathway.nodes and fold(name) not in spelling:
            raise unknown("node", name, pathway.nodes, "measured")
    columns = {n if n in pathway.nodes else spelling[fold(n)]: c for n, c in columns.items()}
    shared = Counter(columns.values())
    merged = {name: column for name, column in columns.items() if shared[column] > 1}
    edges = []
    for edge in pathway.edges:
        sources = tuple(dict.fromkeys(merged.get(name, name) for name in edge.sources))
        target = merged.get(edge.target, edge.target)
        if edge.target not in merged or sources != (target,):
            edges.append(replace(edge, sources=sources, target=target))
    nodes = [
        Node(merged[name])
        if name in merged
        else replace(node, column=columns[name], hidden=False)
        if columns.get(name, name) != name
        else node
        for name, node in pathway.nodes.items()
    ]
    return Pathway(_distinct(edges), nodes), {merged.get(name, name) for name in columns}


def cut_down(pathway: Pathway, measured: Any, max_steps: int | None = None) -> Pathway:
    """Keep the nodes that `measured` names, and those declared hidden.

    `measured` is the cells, their columns, a list of markers, or a mapping from node to column.
    """
    if max_steps is not None and max_steps < 1:
        raise ValueError(f"max_steps={max_steps} must be 1 or more.")
    if is_anndata(measured):
        measured = measured.var_names.append(measured.obs.columns)
    names = [measured] if isinstance(measured, str) else [str(name) for name in measured]
    if isinstance(measured, Mapping):
        pathway, kept = _with_columns(pathway, measured)
    else:
        keys = {name: fold(node.column or name) for name, node in pathway.nodes.items()}
        answers = {alias for name in names for alias in aliases(name)}
        kept = {name for name, key in keys.items() if key in answers or name in names}
        known = {*keys.values(), *map(fold, keys)}
        spare = [name for name in names if not aliases(name) & known]
        # A table has columns that are no proteins; in a typed list, such a name may be a slip.
        if spare and len(kept) > 1 and not isinstance(measured, pd.DataFrame | pd.Index):
            warn(f"measured: the network has no node for {listing(spare)}.")
    hidden = {name for name, node in pathway.nodes.items() if node.hidden}
    result = keep_only(pathway, kept | hidden, max_steps)
    if not result.edges:
        raise ValueError(
            f"measured: no path joins two of {listing(names)}. The network's nodes are "
            f"{listing(pathway.nodes)}. Where names differ, give measured={{'MAPK1': 'pERK', ...}}."
        )
    return result
