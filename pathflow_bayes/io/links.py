"""Links between two nodes, as SIF files, edge tables and GraphML give them, made into a pathway."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from pathflow_bayes.describe.elements import Edge, Node
from pathflow_bayes.describe.pathway import Pathway
from pathflow_bayes.errors import listing, unknown
from pathflow_bayes.io.files import warn

MAX_LINKS = 5_000_000

# Beside 1 and -1: a link with a direction but no sign, and one with neither.
UNSIGNED, UNDIRECTED = 0, 2
UNSIGNED_CHOICES = {"activate": 1, "inhibit": -1, "skip": 0}

_WORDS = {
    1: r"\+|-*>|→|pos(itive.*)?|activ.*|stimul.*|up( ?regul.*)?|induc.*|promot.*|increas.*"
    r"|catalys.*|necessary stimulation|arrow|delta|expression|transcription translation",
    -1: r"-|-*\||⊣|neg(ative.*)?|inhib.*|(re|sup)press.*|down( ?regul.*)?|(de|in)activ.*|block.*"
    r"|decreas.*|degrad.*|t ?bar|tee|t",
    UNSIGNED: r"|\?|unknown|unsigned|none|pd|regulat.*|modulat.*|control.*|(de)?phosphorylat.*"
    r"|ubiquitinat.*|conversion|state change|indirect effect|chemical affects|used to produce"
    r"|consumption controlled by",
    UNDIRECTED: r"pp|ppi|bind.*|interact.*|in complex with|form complex|complex|associat.*"
    r"|neighbor of|reacts with|undirected|line|catalysis precedes",
}


@dataclass(slots=True)
class Link:
    """`sources` act on `target`. `options` are those of an Edge."""

    sources: tuple[str, ...]
    target: str
    sign: int
    options: dict[str, Any] = field(default_factory=dict)


@lru_cache(maxsize=4096)
def read_sign(word: str) -> int | None:
    """What a word or a number says of a link, or None if it is not known."""
    text = word.strip().strip("()").casefold().replace("−", "-").replace("–", "-")
    if re.fullmatch(r"[-+]?\d*[.,]?\d+(e[-+]?\d+)?", text):
        number = float(text.replace(",", "."))
        return (number > 0) - (number < 0)
    text = re.sub(r"(?<=\w)[-_ ]+(?=\w)", " ", text).removeprefix("mim ")
    # In reverse, so that `catalysis precedes` is not taken for catalysis.
    return next((sign for sign in reversed(_WORDS) if re.fullmatch(_WORDS[sign], text)), None)


def require_sign(word: str, where: str) -> int:
    """As `read_sign`, but a word that is not known is an error."""
    if (sign := read_sign(word)) is None:
        raise unknown("sign", word, [1, -1, "+", "-", "activates", "inhibits"], where)
    return sign


def is_gate(name: str) -> bool:
    """Whether a node is named as CellNOpt names its AND gates."""
    return re.fullmatch(r"and\d+", name, re.IGNORECASE) is not None


def check_count(count: int, where: str) -> None:
    """Refuse a network too large to work with."""
    if count > MAX_LINKS:
        raise ValueError(f"{where} is over the limit of {MAX_LINKS:,} edges.")


def _with_signs(links: Sequence[Link], unsigned: str | None, where: str) -> list[Link]:
    if unsigned is None:
        # Where some links have signs, the lack of one is no reason to assume activation.
        assumed = 0 if any(link.sign in (1, -1) for link in links) else 1
    elif unsigned in UNSIGNED_CHOICES:
        assumed = UNSIGNED_CHOICES[unsigned]
    else:
        raise unknown("value", unsigned, UNSIGNED_CHOICES, "unsigned")
    kept: list[Link] = []
    skipped: list[Link] = []
    for link in links:
        if link.sign == UNSIGNED and assumed:
            link.sign = assumed
        (kept if link.sign in (1, -1) else skipped).append(link)
    if not kept:
        raise ValueError(
            f"{where} has no edge with a direction and a sign. Mark each with 1 or -1, or with "
            "'activates' or 'inhibits'."
        )
    if skipped and unsigned is None:
        examples = listing(f"{link.sources[0]} to {link.target}" for link in skipped[:3])
        warn(
            f"{where}: {len(skipped)} of {len(links)} edges have no sign or no direction and were "
            f"left out, such as {examples}. Pass unsigned='activate' to keep the directed ones."
        )
    return kept


def _through_gates(links: Sequence[Link], where: str) -> Iterator[Link]:
    """Replace CellNOpt's `and1` nodes by AND terms. A negated input becomes an edge of its own."""
    inputs = defaultdict(list)
    for link in links:
        if is_gate(link.target):
            inputs[link.target].append(link)
    for link in links:
        gate = inputs.get(link.sources[0])
        if link.target in inputs:
            if gate:
                raise ValueError(f"{where}: the gate {link.sources[0]!r} feeds another gate.")
        elif not gate:
            yield link
        else:
            if needed := [source for into in gate if into.sign > 0 for source in into.sources]:
                yield Link(tuple(needed), link.target, link.sign)
            yield from (Link(i.sources, link.target, -link.sign) for i in gate if i.sign < 0)
    if idle := inputs.keys() - {link.sources[0] for link in links}:
        raise ValueError(f"{where}: the gate {listing(sorted(idle))} has inputs but no target.")


def to_pathway(
    links: Sequence[Link], where: str, unsigned: str | None, nodes: Iterable[Node] = ()
) -> Pathway:
    """The pathway of some links. Names that differ only in letter case are one node."""
    counts = Counter(name for link in links for name in (*link.sources, link.target))
    usual = {name.casefold(): name for name, _ in reversed(counts.most_common())}
    for link in links:
        link.sources = tuple(usual[source.casefold()] for source in link.sources)
        link.target = usual[link.target.casefold()]
    nodes = [
        node for node in nodes if usual.setdefault(node.name.casefold(), node.name) == node.name
    ]
    signed = _with_signs(links, unsigned, where) if links or not nodes else []
    edges: dict[tuple[frozenset[str], str, int], Edge] = {}
    for link in _through_gates(signed, where):
        sources = tuple(dict.fromkeys(link.sources))
        try:
            edge = Edge(sources, link.target, link.sign, **link.options)
        except ValueError as error:
            raise ValueError(f"{where}: {error}.") from None
        edges.setdefault((frozenset(sources), link.target, link.sign), edge)
    try:
        return Pathway(edges.values(), nodes)
    except ValueError as error:
        raise ValueError(f"{where}: {error}.") from None
