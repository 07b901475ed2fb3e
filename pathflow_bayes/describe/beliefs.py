"""Prior beliefs about which edges exist."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from pathflow_bayes.describe.pathway import Pathway
from pathflow_bayes.errors import listing, unknown

NO_OPINION = 0.5

type Pair = tuple[str, str]
type _Statement = tuple[str, str, Any, Any]  # source, target, belief, sign

_EDGE_COLUMNS = (("source", "target"), ("from", "to"))


@dataclass(frozen=True, eq=False)
class EdgeMatrices:
    """An `EdgePrior` laid out over a list of names: from (rows) by to (columns).

    A graph's log prior is the sum of `log_present` over its edges and of `log_absent` over the
    other pairs. Both are finite, and zero on the diagonal; `required` and `forbidden` hold the
    hard constraints. `sign` is 1 or -1 where that is known, else 0.
    """

    names: tuple[str, ...]
    belief: np.ndarray
    log_present: np.ndarray
    log_absent: np.ndarray
    sign: np.ndarray
    required: np.ndarray
    forbidden: np.ndarray

    @property
    def log_odds(self) -> np.ndarray:
        """What each edge adds to the log prior."""
        return self.log_present - self.log_absent

    def log_prior(self, adjacency: np.ndarray) -> float:
        """The log prior of a boolean matrix; minus infinity if it breaks a constraint."""
        present = np.asarray(adjacency, dtype=bool)
        if (self.required & ~present).any() or (self.forbidden & present).any():
            return -math.inf
        return float(np.where(present, self.log_present, self.log_absent).sum())


class EdgePrior:
    """The Laplace prior on edges: P(edge) falls with its distance from a belief in [0, 1].

    Parameters
    ----------
    knowledge
        A Pathway; a DiGraph; a square DataFrame of beliefs, from (rows) by to (columns); an edge
        table with the columns source, target and optionally belief and sign; a list of pairs;
        or the path of a file that holds a network or a square table. A square array has no names
        and follows the order of the signals. An edge with no belief of its own has belief 1.
    scale
        How far the data may pull an edge from its belief: small is firm. None integrates the
        scale out, which gives a fully believed edge odds of 9 to 1.
    absent
        The belief in a pair of named genes that `knowledge` does not join. Use 0.5, no opinion,
        for an incomplete list. Genes that are not named always have 0.5.
    sparsity
        A cost, in nats, on every edge.
    required, forbidden
        Edges that no data can overrule, as pairs or as text such as ``"Raf -> Mek"``.
    partial
        Allow `knowledge` to name genes that the data lack. Paths through them still count.

    Examples
    --------
    >>> prior = EdgePrior(Pathway.parse("Raf -> Mek -> Erk"), forbidden=["Erk -> Raf"])
    >>> float(prior.reaches(["Raf", "Mek", "Erk"]).belief[0, 2])
    1.0
    """

    def __init__(
        self,
        knowledge: Any = None,
        scale: float | None = None,
        *,
        absent: float = 0.0,
        sparsity: float = 0.0,
        required: Iterable[Pair | str] = (),
        forbidden: Iterable[Pair | str] = (),
        partial: bool = False,
    ) -> None:
        if scale is not None and not 0 < scale < math.inf:
            raise ValueError(f"scale must be positive, or None to integrate it out, not {scale}.")
        if not 0 <= absent <= 1:
            raise ValueError(f"absent is a belief between 0 and 1, not {absent}.")
        if not 0 <= sparsity < math.inf:
            raise ValueError(f"sparsity is a cost per edge of 0 nats or more, not {sparsity}.")
        if isinstance(knowledge, str | PathLike):
            from pathflow_bayes.io.knowledge import read_knowledge

            knowledge = read_knowledge(str(knowledge))
        elif isinstance(knowledge, list) and all(map(_is_edge, knowledge)):
            knowledge = nx.DiGraph(list(_pairs(knowledge)))
        self._knowledge, self._scale = knowledge, scale
        self._absent, self._sparsity, self._partial = absent, sparsity, partial
        self._required, self._forbidden = _pairs(required), _pairs(forbidden)
        for source, target in set(self._required) & set(self._forbidden):
            raise ValueError(f"The edge {source} -> {target} is both required and forbidden.")
        self._positional = isinstance(knowledge, np.ndarray | list)
        nodes = knowledge.nodes.values() if isinstance(knowledge, Pathway) else ()
        self._hidden = {node.name for node in nodes if node.hidden}
        self._names, statements = _statements(knowledge)
        self._beliefs, self._signs = _merged(statements)

    @property
    def knowledge(self) -> Any:
        """What the prior was made of; for a file, what was read from it."""
        return self._knowledge

    @property
    def scale(self) -> float | None:
        """The Laplace scale, or None where it is integrated out."""
        return self._scale

    @property
    def names(self) -> tuple[str, ...]:
        """Every gene that the prior mentions."""
        constrained = (name for pair in self._required + self._forbidden for name in pair)
        return tuple(dict.fromkeys((*(() if self._positional else self._names), *constrained)))

    def with_scale(self, scale: float | None) -> "EdgePrior":
        """The same beliefs, held more or less firmly."""
        return EdgePrior(
            self._knowledge,
            scale,
            absent=self._absent,
            sparsity=self._sparsity,
            required=self._required,
            forbidden=self._forbidden,
            partial=self._partial,
        )

    def check_names(self, names: Sequence[str]) -> None:
        """Refuse a prior that names a gene outside `names`, unless it is hidden or `partial`."""
        places: dict[str, Iterable[Sequence[str]]] = {
            "required edge": self._required,
            "forbidden edge": self._forbidden,
        }
        if not self._partial and not self._positional:
            edges = sorted(self._beliefs, key=lambda pair: -self._beliefs[pair])
            places |= {"edge": edges, "node": [(name,) for name in self._names]}
        known = {*names, *self._hidden, *(self._names if self._partial else ())}
        for kind, groups in places.items():
            for group in groups:
                for name in (name for name in group if name not in known):
                    error = unknown("gene", name, names, f"The prior's {kind} {' -> '.join(group)}")
                    hint = " To keep genes that the data lack, use EdgePrior(..., partial=True)."
                    raise ValueError(f"{error}{hint if kind in ('edge', 'node') else ''}")
        if self._names and not self._positional and not set(self._names) & set(names):
            raise ValueError(
                f"The prior names {listing(self._names)}, and none of {listing(names)}."
            )

    def direct(self, names: Sequence[str]) -> EdgeMatrices:
        """The prior on direct edges among any `names`. `check_names` finds misspelt ones."""
        everyone = self._everyone(names)
        stated = self._by_pair(self._beliefs, names, np.nan)
        return self._matrices(
            names,
            np.where(np.isnan(stated), self._unstated(names), stated),
            self._by_pair(self._signs, names, 0),
            _marked(self._required, everyone),
        )

    def reaches(self, names: Sequence[str]) -> EdgeMatrices:
        """The prior on "reaches by some path" among any `names`, as a closed graph needs it.

        A path is believed as much as its weakest edge, and a pair as much as its best path. A
        forbidden pair may not be joined by any path. Paths have no sign.
        """
        stated = self._by_pair(self._beliefs, names, np.nan)
        paths = _widest_paths(np.nan_to_num(stated), len(names))
        stated = stated[: len(names), : len(names)]
        unstated = self._unstated(names)[: len(names), : len(names)]
        # A doubt that is stated outright yields only to a path that is believed.
        believed = np.where(paths > NO_OPINION, np.fmax(paths, stated), stated)
        belief = np.where(np.isnan(stated), np.maximum(paths, unstated), believed)
        required = _widest_paths(_marked(self._required, self._everyone(names)), len(names))
        matrices = self._matrices(names, belief, np.zeros_like(belief), required)
        for source, target in np.argwhere(matrices.required & matrices.forbidden):
            raise ValueError(
                f"{names[source]} -> {names[target]} is forbidden, but the required edges make "
                "a path from one to the other."
            )
        return matrices

    def _everyone(self, names: Sequence[str]) -> dict[str, int]:
        """The position of each gene: `names` first, then the prior's others."""
        return {name: index for index, name in enumerate(dict.fromkeys((*names, *self.names)))}

    def _own_positions(self, names: Sequence[str]) -> dict[str, int]:
        if not self._positional:
            return self._everyone(names)
        if len(self._names) != len(names):
            raise ValueError(
                f"The prior's matrix has {len(self._names)} rows for {len(names)} genes: "
                f"{listing(names)}. Give a DataFrame with names."
            )
        return {name: index for index, name in enumerate(self._names)}

    def _by_pair(self, values: Mapping[Pair, float], names: Sequence[str], fill: float) -> Any:
        position = self._own_positions(names)
        matrix = np.full((len(position),) * 2, float(fill))
        for (source, target), value in values.items():
            matrix[position[source], position[target]] = value
        return matrix

    def _unstated(self, names: Sequence[str]) -> np.ndarray:
        named = np.isin(list(self._own_positions(names)), self._names)
        return np.where(np.outer(named, named), self._absent, NO_OPINION)

    def _matrices(
        self, names: Sequence[str], belief: np.ndarray, sign: np.ndarray, required: np.ndarray
    ) -> EdgeMatrices:
        kept = np.s_[: len(names), : len(names)]
        apart = ~np.eye(len(names), dtype=bool)
        belief = belief[kept] * apart
        return EdgeMatrices(
            tuple(names),
            belief,
            (self._log_density(1 - belief) - self._sparsity) * apart,
            self._log_density(belief) * apart,
            sign[kept].astype(np.int8),
            required[kept] & apart,
            _marked(self._forbidden, self._everyone(names))[kept],
        )

    def _log_density(self, distance: np.ndarray) -> np.ndarray:
        if self._knowledge is None:
            return np.zeros_like(distance)
        if self._scale is None:
            return -2 * np.log1p(2 * distance)  # The scale is InverseGamma(1, 0.5).
        return -distance / self._scale - math.log(2 * self._scale)

    def __repr__(self) -> str:
        believed = sum(belief > NO_OPINION for belief in self._beliefs.values())
        return (
            f"<EdgePrior: {believed} believed edges among {len(self._names)} genes, "
            f"{len(self._required)} required, {len(self._forbidden)} forbidden; "
            f"scale={self._scale}, sparsity={self._sparsity}>"
        )


def as_edge_prior(prior: Any) -> EdgePrior:
    """Let a `prior=` argument be an EdgePrior, None, or anything that makes one."""
    return prior if isinstance(prior, EdgePrior) else EdgePrior(prior)


def _marked(pairs: Iterable[Pair], position: Mapping[str, int]) -> np.ndarray:
    matrix = np.zeros((len(position),) * 2, dtype=bool)
    for source, target in pairs:
        matrix[position[source], position[target]] = True
    return matrix


def _widest_paths(weights: np.ndarray, kept: int) -> np.ndarray:
    """The best weakest link between each two of the first `kept` nodes, through any node."""
    weights = weights.copy()
    for via in range(len(weights)):
        block = np.ix_(np.flatnonzero(weights[:, via]), np.flatnonzero(weights[via]))
        through = np.minimum(weights[block[0], via], weights[via, block[1]])
        weights[block] = np.maximum(weights[block], through)
    return weights[:kept, :kept]


def _is_edge(item: Any) -> bool:
    return isinstance(item, str) or (
        isinstance(item, tuple | list) and all(isinstance(end, str) for end in item)
    )


def _pairs(edges: Iterable[Pair | str]) -> tuple[Pair, ...]:
    pairs = []
    for edge in [edges] if isinstance(edges, str) else edges:
        ends = edge.replace("-|", "->").split("->") if isinstance(edge, str) else list(edge)
        ends = [str(end).strip() for end in ends]
        if len(ends) != 2 or ends[0] == ends[1]:
            raise ValueError(f"{edge!r} is not an edge. Write ('A', 'B') or 'A -> B'.")
        pairs.append((ends[0], ends[1]))
    return tuple(pairs)


def _statements(knowledge: Any) -> tuple[tuple[str, ...], list[_Statement]]:
    """The genes that `knowledge` names and what it says of each pair."""
    if knowledge is None:
        return (), []
    if isinstance(knowledge, Pathway):
        knowledge = knowledge.to_networkx()
    if isinstance(knowledge, nx.DiGraph):
        return tuple(map(str, knowledge)), [
            (str(source), str(target), data.get("belief"), data.get("sign"))
            for source, target, data in knowledge.edges(data=True)
        ]
    if isinstance(knowledge, np.ndarray | list):
        if np.ndim(knowledge) != 2 or len(knowledge) != len(knowledge[0]):
            raise ValueError(f"A matrix of beliefs must be square, not {np.shape(knowledge)}.")
        knowledge = pd.DataFrame(knowledge)
    if not isinstance(knowledge, pd.DataFrame):
        raise ValueError(
            f"Cannot make an edge prior of a {type(knowledge).__name__}. Give a Pathway, a "
            "networkx.DiGraph, a square matrix, an edge table or the path of a network file."
        )
    return _table_statements(knowledge)


def _table_statements(table: pd.DataFrame) -> tuple[tuple[str, ...], list[_Statement]]:
    lower = table.rename(columns=lambda name: str(name).strip().lower())
    for source, target in _EDGE_COLUMNS:
        if source in lower and target in lower:
            for row in lower.index[lower[[source, target]].isna().any(axis=1)]:
                raise ValueError(f"Row {row!r} of the prior's edge table lacks a gene.")
            rows = lower.reindex(columns=[source, target, "belief", "sign"]).to_numpy(object)
            said = [(str(a).strip(), str(b).strip(), belief, sign) for a, b, belief, sign in rows]
            return tuple(dict.fromkeys(name for row in said for name in row[:2])), said
    sources, targets = list(map(str, table.index)), list(map(str, table.columns))
    if sorted(sources) != sorted(set(targets)):
        raise ValueError(
            "A prior table needs the columns 'source' and 'target', or the same genes once each "
            f"as rows and as columns. Rows: {listing(sources)}. Columns: {listing(targets)}."
        )
    return tuple(sources), [
        (source, target, NO_OPINION if pd.isna(belief) else belief, None)
        for source, row in zip(sources, table.to_numpy(object), strict=True)
        for target, belief in zip(targets, row, strict=True)
    ]


def _merged(statements: list[_Statement]) -> tuple[dict[Pair, float], dict[Pair, float]]:
    """Each pair's strongest belief, and its sign where all statements agree on one."""
    beliefs: dict[Pair, float] = {}
    signs: dict[Pair, float] = {}
    for source, target, given, sign in statements:
        place = f"The prior's edge {source} -> {target} has"
        try:
            belief = 1.0 if pd.isna(given) else float(given)
        except ValueError:
            belief = math.nan
        if not 0 <= belief <= 1:
            raise ValueError(f"{place} belief {given!r}; it must lie between 0 and 1.")
        sign = 0 if pd.isna(sign) else sign
        if sign not in (1, -1, 0):
            raise ValueError(f"{place} sign {sign!r}; it must be 1, -1, or 0 for unknown.")
        if source != target:
            pair = (source, target)
            beliefs[pair] = max(belief, beliefs.get(pair, 0.0))
            signs[pair] = sign if signs.get(pair, sign) == sign else 0
    return beliefs, signs
