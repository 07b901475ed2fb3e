"""The mechanisms that could drive one node, and the small model that fits each."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import networkx as nx

from pathflow_bayes.compile.plan import Plan
from pathflow_bayes.describe.elements import Edge, Node
from pathflow_bayes.describe.kinetics import RateLaw
from pathflow_bayes.describe.likelihoods import BY_NAME, Binomial, Likelihood
from pathflow_bayes.describe.pathway import Pathway
from pathflow_bayes.describe.settings import Settings
from pathflow_bayes.errors import listing, unknown

WIRINGS = ("as_written", "no_edge", "first_order", "and", "or", "deactivation")
VARIANTS = ("hill", "two_sites", "basal", *BY_NAME)
BASELINE = "log_linear"
# The column of ones that drives a node with no edge. Through it the node varies by replicate and
# by group as freely as its rivals do; otherwise any useless parent would win.
NOTHING = "(no parent)"
MAX_PARENTS = 12


@dataclass(frozen=True)
class Candidate:
    """One law and one likelihood for a node. `written` marks the law that the user gave."""

    name: str
    kind: str
    law: RateLaw
    likelihood: Likelihood
    written: bool = False

    @property
    def shape(self) -> tuple[Any, ...]:
        """What two candidates share if they are one model."""
        node = self.law.node
        edges = frozenset((frozenset(e.sources), e.sign, e.hill or 1) for e in self.law.edges)
        return edges, self.law.has_basal, node.sites, node.response, self.likelihood


def complexity(laws: Iterable[RateLaw]) -> tuple[int, ...]:
    """A sort key: the parents that are claimed, then the parameters, then the sites."""
    parents = parameters = sites = 0
    for law in laws:
        parents, sites = parents + len(law.sources), sites + law.node.sites
        parameters += len(law.edges) + len(law.response_names) + law.node.basal
        parameters += sum(edge.hill == "free" for edge in law.edges)
    return parents, parameters, sites


class Menu:
    """The candidates for one node: `wirings` first, and then `variants` of the best of them.

    A kind that was asked for and does not apply is an error if `strict`, and else is left out.
    """

    def __init__(
        self, plan: Plan, name: str, wanted: Any, parents: Iterable[str], strict: bool
    ) -> None:
        self.plan, self.name, pathway = plan, name, plan.settings.pathway
        law = RateLaw(pathway.nodes[name], pathway.incoming(name))
        self.written = Candidate(
            "as written", "as_written", law, plan.settings.likelihoods[name], written=True
        )
        self.parents = list(dict.fromkeys([*law.sources, *map(self._offered, parents)]))
        if len(self.parents) > MAX_PARENTS:
            raise ValueError(
                f"{name!r} has {len(self.parents)} parents to compare; the limit is {MAX_PARENTS}."
            )
        self.kinds, own = self._read(wanted)
        known = {candidate.shape: candidate for candidate in reversed(list(self._wirings()))}
        self.written = replace(known.get(self.written.shape, self.written), law=law, written=True)
        chosen = [c for c in self._wirings() if c.kind in self.kinds]
        if "as_written" in self.kinds or not (chosen or own):
            chosen.insert(0, self.written)
        distinct: dict[Any, Candidate] = {}
        for candidate in (*own, *chosen):
            same = candidate.shape == self.written.shape and candidate not in own
            distinct.setdefault(candidate.shape, self.written if same else candidate)
        self.wirings = list(distinct.values())
        self.members, self.inputs = self._neighbours()
        for kind in sorted(self.kinds) if strict and wanted is not None else ():
            if reason := self._obstacle(kind):
                raise ValueError(f"candidates: {kind!r} does not apply to {name!r}: {reason}.")
        self.kinds = {kind for kind in self.kinds if not self._obstacle(kind)}

    def _offered(self, parent: str) -> str:
        choices = [name for name in self.plan.cells.values if name != self.name]
        if parent not in (*choices, *self.written.law.sources):
            raise unknown("parent", parent, choices, f"Comparing {self.name!r}")
        return parent

    def _read(self, wanted: Any) -> tuple[set[str], list[Candidate]]:
        everything = (*WIRINGS, *VARIANTS, BASELINE)
        if wanted is None:
            return set(everything) - {"beta_binomial"}, []
        kinds, own = set(), []
        for item in [wanted] if isinstance(wanted, str | Pathway) else wanted:
            kind = str(item).lower().replace(" ", "_").replace("-", "_")
            if kind in everything:
                kinds.add(kind)
            elif isinstance(item, Pathway) or any(mark in str(item) for mark in ">|→⊣"):
                own.append(self._own(item))
            else:
                raise unknown("candidate", item, everything, "candidates")
        if not (kinds or own):
            raise ValueError(f"candidates is empty. Choose from {listing(everything)}.")
        return kinds, own

    def _own(self, given: Pathway | str) -> Candidate:
        pathway = given if isinstance(given, Pathway) else Pathway.parse(given)
        name = "; ".join(" ".join(line.split()) for line in pathway.to_text().splitlines())
        if pathway.children != (self.name,):
            raise ValueError(f"candidates: {name!r} must have edges into {self.name!r} alone.")
        for parent in pathway.parents(self.name):
            self._offered(parent)
        mine = self.written.law.node
        node = replace(pathway.nodes[self.name], column=mine.column, total=mine.total)
        return Candidate(name, "own", RateLaw(node, pathway.edges), self.written.likelihood)

    def _wirings(self) -> Iterator[Candidate]:
        node, parents = replace(self.written.law.node, sites=1, response=None), self.parents

        def made(kind: str, name: str, on: Sequence[Any], off: Sequence[str] = ()) -> Candidate:
            edges = [Edge(s if isinstance(s, tuple) else (s,), self.name) for s in on]
            edges += [Edge((source,), self.name, -1) for source in off]
            own = replace(node, basal=(node.basal and bool(on)) or not edges)
            return Candidate(name, kind, RateLaw(own, tuple(edges)), self.written.likelihood)

        yield made("no_edge", "no edge", [])
        for parent in parents:
            yield made("first_order", f"first order: {parent}", [parent])
            yield made("deactivation", f"deactivation: by {parent}", [], [parent])
        if len(parents) < 2:
            return
        yield made("and", f"AND: {' & '.join(parents)}", [tuple(parents)])
        yield made("or", f"OR: {', '.join(parents)}", parents)
        for parent in parents:
            rest = [other for other in parents if other != parent]
            name = f"deactivation: {', '.join(rest)} against {parent}"
            yield made("deactivation", name, rest, [parent])
            if len(rest) > 1:
                yield made("or", f"OR: {', '.join(rest)}", rest)

    def _neighbours(self) -> tuple[tuple[str, ...], list[str]]:
        """The nodes that share a loop with this one in any candidate, and its measured inputs."""
        pathway = self.plan.settings.pathway
        graph = nx.DiGraph(pathway.to_networkx())
        sources = dict.fromkeys(s for c in (*self.wirings, self.written) for s in c.law.sources)
        graph.add_edges_from((source, self.name) for source in sources)
        loop = (nx.descendants(graph, self.name) & nx.ancestors(graph, self.name)) | {self.name}
        self.in_loop = len(loop) > 1 or self.name in sources
        inputs = [s for s in sources if not pathway.nodes[s].hidden]
        inputs = list(dict.fromkeys([*inputs, *self.plan.wiring.parents[self.name]]))
        return tuple(name for name in self.plan.equations if name in loop), inputs

    def _obstacle(self, kind: str) -> str | None:
        counted = isinstance(BY_NAME.get(kind), Binomial)
        if kind in ("and", "or") and len(self.parents) < 2:
            return "it needs two parents; offer another with parents="
        if (counted or kind == "basal") and self.name not in self.plan.settings.totals:
            return "it needs the node's total"
        if counted and self.plan.readings[self.name].markers[self.name].lowest < 0:
            return "it has negative values"
        if (counted or kind == BASELINE) and self.in_loop:
            return "it has no joint density inside a feedback loop"
        return None

    def variants(self, base: Candidate) -> Iterator[Candidate]:
        """`base` with another curve or another likelihood."""
        node, edges = base.law.node, base.law.edges
        laws = {
            "hill": (node, tuple(replace(e, hill="free", ratio=None) for e in edges), "Hill"),
            "two_sites": (replace(node, sites=2, response=None), edges, "two sites"),
            "basal": (replace(node, basal=True), edges, "basal"),
        }
        for kind, (new_node, new_edges, label) in laws.items():
            if kind in self.kinds and edges:
                law = RateLaw(new_node, new_edges)
                yield Candidate(f"{base.name} + {label}", kind, law, base.likelihood)
        for kind, likelihood in BY_NAME.items():
            if kind in self.kinds:
                yield replace(base, name=f"{base.name} + {kind}", kind=kind, likelihood=likelihood)

    def settings(self, candidate: Candidate) -> Settings:
        """The model of the node, and of its loop, under a candidate."""
        settings, law, name = self.plan.settings, candidate.law, self.name
        if not law.edges:
            law = RateLaw(replace(law.node, basal=False), (Edge((NOTHING,), name),))
        # A prior on a ratio is in the units of the law that it was written for.
        foreign = {name, *(edge.name for edge in self.written.law.edges)}
        same_noise = candidate.likelihood == self.written.likelihood
        priors = {
            key: prior
            for key, prior in settings.priors.items()
            if (
                same_noise if key == ("noise", name) else candidate.written or key[1] not in foreign
            )
        }
        if candidate.kind == "own":
            priors |= Settings.of(Pathway(law.edges)).priors
        changed = replace(
            settings,
            likelihoods={**settings.likelihoods, name: candidate.likelihood},
            priors=priors,
            # Levels inside a loop are taken as measured, also by a candidate that opens it.
            parent_noise={**settings.parent_noise, **dict.fromkeys(self.members, 0.0)},
        )
        return restricted(changed, self.plan.cells.columns, self.members, law)


def restricted(
    settings: Settings,
    columns: Mapping[str, str],
    members: Sequence[str],
    law: RateLaw | None = None,
) -> Settings:
    """The settings of some children alone, with the hidden nodes they read and any new `law`."""
    pathway, waiting = settings.pathway, list(members)
    nodes: dict[str, Node] = {}
    edges: list[Edge] = []
    for name in waiting:
        own = RateLaw(pathway.nodes[name], pathway.incoming(name))
        own = law if law and law.node.name == name else own
        nodes[name] = replace(own.node, column=columns.get(name))
        edges += own.edges
        for source in own.sources:
            if source == NOTHING or not pathway.nodes[source].hidden:
                nodes.setdefault(source, Node(source, columns.get(source)))
            elif source not in waiting:
                waiting.append(source)
    return replace(
        settings,
        pathway=Pathway(edges, nodes.values()),
        likelihoods={name: settings.likelihoods[name] for name in members},
        totals={name: total for name, total in settings.totals.items() if name in waiting},
    )
