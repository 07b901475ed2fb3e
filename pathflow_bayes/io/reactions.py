"""From a reaction network to a pathway: a node for each conserved pool of a protein's forms."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import networkx as nx

from pathflow_bayes.describe.elements import MAX_SITES, Edge, Node
from pathflow_bayes.describe.pathway import Pathway
from pathflow_bayes.errors import unknown
from pathflow_bayes.io.labels import fold

MAX_REACTIONS = 20_000
MAX_POOLS = 5_000

# These take part in every phosphorylation, and would join all proteins into one pool.
_CURRENCY = {"atp", "adp", "amp", "gtp", "gdp", "pi", "ppi", "phosphate", "h2o", "water"}
_INACTIVE = re.compile(r"[-_ ]*\(?inactive\)?[-_ ]*", re.IGNORECASE)
_ARROW = re.compile(r"(<[-=]+>|[-=]+>|[→⇌↔])")


@dataclass(frozen=True)
class Species:
    """`amount` is the initial amount, in `volume`. A `fixed` species is held constant."""

    name: str
    amount: float | None = None
    volume: float = 1
    fixed: bool = False


@dataclass(frozen=True)
class Reaction:
    """`catalysts` are all needed for it to run; `modifiers` speed (+1) or slow (-1) it."""

    reactants: Mapping[str, int]
    products: Mapping[str, int]
    reversible: bool = False
    catalysts: tuple[str, ...] = ()
    modifiers: Mapping[str, int] = field(default_factory=dict)


def check_count(count: int, where: str) -> None:
    """Refuse a reaction network too large to work with."""
    if count > MAX_REACTIONS:
        raise ValueError(f"{where} is over the limit of {MAX_REACTIONS:,} reactions.")


def _side(text: str, place: str) -> Counter[str]:
    side: Counter[str] = Counter()
    for term in re.split(r"\s\+\s", f" {text} ") if text.strip() not in ("", "0", "∅") else ():
        if not (match := re.fullmatch(r"(?:([1-9]\d*)[ *]+)?([^\s+]+\+*)", term.strip())):
            raise ValueError(f"{place}: cannot read {term.strip()!r}. Write `A + 2 B -> C`.")
        side[match[2]] += int(match[1] or 1)
    return side


def parse(lines: Sequence[str], where: str) -> Pathway:
    """Read lines such as `Raf + Mek -> Raf + pMek`, `A + B <-> AB` and `Mek = 100`."""
    check_count(len(lines), where)
    reactions, amounts = [], {}
    for number, line in enumerate(lines, start=1):
        place = f"{where}, line {number} ({line.strip()[:80]!r})"
        text = line.partition("#")[0].strip()
        parts = _ARROW.split(text)
        for left, arrow, right in zip(parts[:-1:2], parts[1::2], parts[2::2], strict=True):
            reactions.append(Reaction(_side(left, place), _side(right, place), arrow[0] in "<⇌↔"))
        if text and len(parts) == 1:
            name, _, value = (part.strip() for part in text.partition("="))
            if not re.fullmatch(r"\d*\.?\d+([eE][-+]?\d+)?", value):
                raise ValueError(
                    f"{place}: write a reaction, `A + B -> C`, or an amount, `A = 1.5`."
                )
            amounts[name] = (float(value), place)
    names = dict.fromkeys(name for r in reactions for name in (*r.reactants, *r.products))
    for name, (_, place) in amounts.items():
        if name not in names:
            raise unknown("species", name, names, place)
    species = {name: Species(name, amounts.get(name, [0.0])[0]) for name in names}
    return to_pathway(species, reactions, where)


def _conserved(changes: Sequence[Mapping[str, int]], keys: Iterable[str]) -> list[dict[str, int]]:
    """The smallest sums of species that no reaction changes, by Farkas's elimination."""
    sums = {index: {key: 1} for index, key in enumerate(keys)}
    holding = {key: {index} for index, weights in sums.items() for key in weights}
    fresh = len(sums)
    for change in sorted(changes, key=len):
        touched = sorted({index for key in change for index in holding[key]})
        net = {i: sum(sums[i].get(key, 0) * n for key, n in change.items()) for i in touched}
        gaining = [(sums[i], net[i]) for i in touched if net[i] > 0]
        losing = [(sums[i], -net[i]) for i in touched if net[i] < 0]
        if len(gaining) * len(losing) > MAX_POOLS or len(sums) > MAX_POOLS + len(holding):
            raise ValueError(f"it is over the limit of {MAX_POOLS:,} candidate pools")
        for index in filter(net.get, touched):
            for key in sums.pop(index):
                holding[key].remove(index)
        joined = [
            {key: first.get(key, 0) * loss + second.get(key, 0) * gain for key in first | second}
            for first, gain in gaining
            for second, loss in losing
        ]
        for weights in sorted(joined, key=len):
            near = {index for key in weights for index in holding[key]}
            if not any(sums[index].keys() <= weights.keys() for index in near):
                divisor = math.gcd(*weights.values())
                sums[fresh] = {key: weight // divisor for key, weight in weights.items()}
                for key in weights:
                    holding[key].add(fresh)
                fresh += 1
    return list(sums.values())


@dataclass(frozen=True)
class _Conversion:
    """One free form of a pool becomes another. None stands for synthesis or decay."""

    before: str | None
    after: str | None
    needs: tuple[str, ...]
    modifiers: Mapping[str, int]


class _Network:
    """The pools of a reaction network, and the conversions within each."""

    def __init__(self, species: Mapping[str, Species], reactions: Sequence[Reaction]) -> None:
        self.species = {k: s for k, s in species.items() if fold(s.name) not in _CURRENCY}
        changes = [self._change(reaction) for reaction in reactions]
        balanced = [c for c in changes if c and min(c.values()) < 0 < max(c.values())]
        self.open = {
            key for c in changes if c and min(c.values()) * max(c.values()) > 0 for key in c
        }
        self.pools = _conserved(balanced, self.species)
        pooled = {key for pool in self.pools for key in pool}
        self.open |= self.species.keys() - pooled
        self.pools += [{key: 1} for key in self.species if key not in pooled]
        position = {key: index for index, key in enumerate(self.species)}
        self.pools = [dict(sorted(p.items(), key=lambda i: position[i[0]])) for p in self.pools]
        self.pools.sort(key=lambda pool: position[next(iter(pool))])
        self.homes = defaultdict(list)
        for index, pool in enumerate(self.pools):
            for key in pool:
                self.homes[key].append(index)
        # By the species used up: what is made, the partners, the modifiers, and whether as written.
        self.steps: dict[str | None, list[Any]] = defaultdict(list)
        for reaction, change in zip(reactions, changes, strict=True):
            self._add_steps(reaction, change)

    def _change(self, reaction: Reaction) -> dict[str, int]:
        change = Counter(reaction.products)
        change.subtract(reaction.reactants)
        return {
            k: n for k, n in change.items() if n and k in self.species and not self.species[k].fixed
        }

    def _add_steps(self, reaction: Reaction, change: Mapping[str, int]) -> None:
        used = [key for key, n in change.items() if n < 0]
        made = [key for key, n in change.items() if n > 0]
        consumed: list[str | None] = [*used] or [None]
        for before in consumed:
            partners = (*(k for k in reaction.reactants if k != before), *reaction.catalysts)
            self.steps[before].append((made, partners, reaction.modifiers, True))
        for before in made if reaction.reversible and used else ():
            partners = tuple(key for key in reaction.products if key != before)
            self.steps[before].append((used, partners, {}, False))

    def free_forms(self, index: int) -> list[str]:
        """A pool's species that hold no other pool's protein."""
        return [key for key in self.pools[index] if len(self.homes[key]) == 1]

    def conversions(self, index: int) -> Iterator[_Conversion]:
        """Follow each free form through the complexes that it enters, until it is free again."""
        pool, free = self.pools[index], self.free_forms(index)
        for start in [*free, None] if len(free) == 1 else free:
            stack: list[Any] = [(start, (), {}, False)]
            seen = set()
            while stack:
                here, needs, modifiers, forward = stack.pop()
                for made, partners, more, as_written in self.steps[here]:
                    state = (tuple(dict.fromkeys(needs + partners)), modifiers | more)
                    ahead = forward or as_written
                    if not made and len(free) == 1:
                        yield _Conversion(start, None, *state)
                    for after in (key for key in made if key in pool):
                        if after in free:
                            if after != start and ahead:
                                yield _Conversion(start, after, *state)
                        elif (after, ahead) not in seen:
                            seen.add((after, ahead))
                            stack.append((after, *state, ahead))

    def ranks(self, index: int, steps: Sequence[_Conversion], acting: set[str]) -> dict[str, int]:
        """How many conversions each free form is from the inactive one, which comes first.

        The inactive form is the one so named, or the farthest from those that act on other pools.
        Failing that, it is the one whose name the others extend, and then the most plentiful.
        """
        forms = self.free_forms(index) or [next(iter(self.pools[index]))]
        graph = nx.Graph((step.before, step.after) for step in steps if step.before and step.after)
        graph.add_nodes_from(forms)
        active = [key for key in forms if key in acting]
        away = nx.multi_source_dijkstra_path_length(graph, active) if active else {}

        def idleness(key: str) -> tuple[bool, float, int, float]:
            said = _INACTIVE.search(self.species[key].name) is not None
            return said, away.get(key, 0), self._extended(key, forms), self.species[key].amount or 0

        return dict(nx.single_source_shortest_path_length(graph, max(forms, key=idleness)))

    def _extended(self, key: str, forms: Iterable[str]) -> int:
        return sum(self.species[key].name in self.species[other].name for other in forms)

    def name(self, forms: Collection[str]) -> str:
        """The name that a pool's other forms extend, as pMek does Mek, or else the first."""
        plainest = max(forms, key=lambda key: self._extended(key, forms))
        return _INACTIVE.sub("", self.species[plainest].name) or plainest

    def total(self, index: int, base: str) -> float | None:
        """The pool's conserved sum, as a concentration where its inactive form is."""
        pool = self.pools[index]
        amounts = [self.species[key].amount for key in pool]
        if None in amounts or self.open & pool.keys():
            return None
        total = sum(w * (amount or 0) for w, amount in zip(pool.values(), amounts, strict=True))
        return float(f"{total / pool[base] / self.species[base].volume:.12g}") or None


def to_pathway(
    species: Mapping[str, Species], reactions: Sequence[Reaction], where: str
) -> Pathway:
    """A node for each pool, and a signed edge where one pool drives another's conversion."""
    try:
        network = _Network(species, reactions)
    except ValueError as error:
        raise ValueError(f"Cannot map {where}: {error}.") from None
    conversions = [list(network.conversions(index)) for index in range(len(network.pools))]
    acting = {
        key
        for pool, steps in zip(network.pools, conversions, strict=True)
        for step in steps
        for key in (*step.needs, *step.modifiers)
        if key not in pool
    }
    ranks = [network.ranks(index, steps, acting) for index, steps in enumerate(conversions)]
    bases = [next(iter(rank)) for rank in ranks]
    names = [network.name(forms) for forms in ranks]
    for spare in (bases, range(1, len(bases) + 1)):
        counts = Counter(names)
        names = [n if counts[n] == 1 else f"{n} ({s})" for n, s in zip(names, spare, strict=True)]

    def signals(key: str, target: int) -> list[tuple[str, int]]:
        # More of an inactive form means less of its pool's signal.
        return [
            (names[home], -1 if key == bases[home] and len(ranks[home]) > 1 else 1)
            for home in network.homes[key]
            if target not in network.homes[key]
        ]

    edges: dict[tuple[frozenset[str], str, int], Edge] = {}
    for index, steps in enumerate(conversions):
        for step in steps:
            rank = {None: -1} | ranks[index]
            rise = rank.get(step.after, 0) - rank.get(step.before, 0)
            needed = [signal for key in step.needs for signal in signals(key, index)]
            terms = [(tuple(dict.fromkeys(name for name, sign in needed if sign > 0)), 1)]
            terms += [((name,), -1) for name, sign in needed if sign < 0]
            for key, effect in step.modifiers.items():
                terms += [((name,), sign * effect) for name, sign in signals(key, index)]
            for sources, sign in terms:
                if sources and rise:
                    edge = Edge(sources, names[index], sign if rise > 0 else -sign)
                    edges.setdefault((frozenset(sources), edge.target, edge.sign), edge)
    if not edges:
        raise ValueError(f"In {where}, no protein drives the conversion of another.")
    linked = {name for edge in edges.values() for name in (*edge.sources, edge.target)}
    nodes = [
        Node(name, total=network.total(i, bases[i]), sites=min(MAX_SITES, max(1, *rank.values())))
        for i, (name, rank) in enumerate(zip(names, ranks, strict=True))
        if name in linked
    ]
    return Pathway(edges.values(), nodes)
