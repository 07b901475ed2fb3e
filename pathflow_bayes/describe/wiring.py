"""Which laws and measured parents make up each measured node's equation, and its loops."""

from dataclasses import replace

import networkx as nx

from pathflow_bayes.describe.kinetics import RateLaw
from pathflow_bayes.describe.settings import Settings
from pathflow_bayes.errors import listing


class Wiring:
    """`laws`, `parents` and `loops` by measured child. A hidden node's law joins its readers'."""

    def __init__(self, settings: Settings) -> None:
        pathway = settings.pathway
        graph = nx.DiGraph(pathway.to_networkx())
        hidden = [name for name, node in pathway.nodes.items() if node.hidden]
        for name in hidden:
            if not nx.descendants(graph, name) - set(hidden):
                raise ValueError(
                    f"No measured node depends on the hidden node {name!r}. Remove it."
                )
            if not pathway.incoming(name):
                raise ValueError(
                    f"The hidden node {name!r} has no parents, so nothing gives its level. Remove "
                    "it, and mark its children [basal=free]."
                )
        unseen = graph.subgraph(hidden)
        if not nx.is_directed_acyclic_graph(unseen):
            cycle = listing(source for source, _ in nx.find_cycle(unseen))
            raise ValueError(f"The loop through {cycle} needs at least one measured node.")
        order = list(nx.lexicographical_topological_sort(unseen, key=hidden.index))

        self.laws: dict[str, tuple[RateLaw, ...]] = {}
        self.parents: dict[str, tuple[str, ...]] = {}
        for child in settings.likelihoods:
            direct = set(pathway.parents(child)) & set(hidden)
            needed = direct.union(*(nx.ancestors(unseen, name) for name in direct))
            laws = tuple(
                _law(settings, name) for name in (*filter(needed.__contains__, order), child)
            )
            sources = (source for law in laws for source in law.sources if source not in needed)
            self.laws[child], self.parents[child] = laws, tuple(dict.fromkeys(sources))

        self.graph = nx.DiGraph()
        self.graph.add_nodes_from(name for name in pathway.nodes if name not in hidden)
        self.graph.add_edges_from((p, child) for child, ps in self.parents.items() for p in ps)
        condensed = nx.condensation(self.graph)
        # The measured nodes from upstream to downstream, with each loop as one stage.
        self.stages = [
            tuple(name for name in self.graph if name in condensed.nodes[stage]["members"])
            for stage in nx.topological_sort(condensed)
        ]
        self.loops = {
            name: stage
            for stage in self.stages
            for name in stage
            if len(stage) > 1 or self.graph.has_edge(name, name)
        }


def _law(settings: Settings, name: str) -> RateLaw:
    """A node's law without what the density does not use, so that like shapes compare equal."""
    node = settings.pathway.nodes[name]
    total = float(settings.totals[name]) if node.hidden and name in settings.totals else None
    edges = (replace(edge, belief=None, ratio=None) for edge in settings.pathway.incoming(name))
    return RateLaw(replace(node, column=None, total=total), tuple(edges))
