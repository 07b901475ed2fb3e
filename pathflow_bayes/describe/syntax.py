"""The pathway text format, read and written."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields, replace
from itertools import pairwise
from typing import Any

from pathflow_bayes.describe.elements import Edge, Node
from pathflow_bayes.errors import unknown

MAX_LINE_LENGTH = 10_000

_SIGNS = {"->": 1, "-->": 1, "→": 1, "-|": -1, "--|": -1, "⊣": -1}
_TOKEN = re.compile(r'("(?:[^"\\]|\\.)*"|--?[>|]|[→⊣&\[\],=#])')
# Marks of another notation, as in `A + B`, `A => B` or `A <- B`; `Ca2+` and `NF-κB` have none.
_FOREIGN = re.compile(r'[<>|";\t]|(^|\s)([-+–—*]+|and|or)(\s|$)', re.IGNORECASE)
_FORMS = "Write `A -> B`, `A -| B`, `A & B -> C` or `A [option=value]`, one to a line"


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a number") from None


def _range(text: str) -> tuple[float, float]:
    low, dots, high = text.partition("..")
    if not dots:
        raise ValueError(f"ratio={text} must be a range, such as ratio=0.01..1")
    return _number(low), _number(high)


def _whole(text: str) -> int:
    if not _number(text).is_integer():
        raise ValueError(f"{text!r} is not a whole number")
    return int(float(text))


def _switch(text: str) -> bool:
    states = {"true": True, "yes": True, "free": True, "false": False, "no": False}
    if text.lower() not in states:
        raise unknown("value", text, states)
    return states[text.lower()]


_EDGE_OPTIONS: dict[str, Callable[[str], Any]] = {
    "belief": _number,
    "ratio": _range,
    "hill": lambda text: "free" if text.lower() == "free" else _number(text),
}
_NODE_OPTIONS: dict[str, Callable[[str], Any]] = {
    "column": str,
    "total": _number,
    "basal": _switch,
    "sites": _whole,
    "response": str,
    "hidden": _switch,
}


def _tokens(line: str) -> list[str]:
    if len(line) > MAX_LINE_LENGTH:
        raise ValueError(f"a line may have at most {MAX_LINE_LENGTH:,} characters")
    tokens = [token for part in _TOKEN.split(line) if (token := part.strip())]
    return tokens[: tokens.index("#")] if "#" in tokens else tokens


def _split(tokens: Sequence[str], separators: Iterable[str]) -> list[list[str]]:
    parts: list[list[str]] = [[]]
    for token in tokens:
        if token in separators:
            parts.append([])
        else:
            parts[-1].append(token)
    return parts


def _is_quoted(token: str) -> bool:
    return token.startswith('"') and _TOKEN.fullmatch(token) is not None


def _unquote(token: str) -> str:
    return str(json.loads(token, strict=False)) if _is_quoted(token) else token


def _options(tokens: list[str], kind: str, readers: dict[str, Callable[[str], Any]]) -> dict:
    options: dict[str, Any] = {}
    for part in filter(None, _split(tokens, [","])):
        if len(part) == 1 and part[0].lower() in ("hidden", "basal"):
            part = [part[0], "=", "true"]
        if len(part) != 3 or part[1] != "=":
            raise ValueError(
                f"cannot read the option {''.join(part)!r}. Write name=value, with commas "
                "between options and a point in decimals"
            )
        key = part[0].lower()
        if key not in readers:
            raise unknown(f"{kind} option", part[0], readers)
        if key in options:
            raise ValueError(f"{key} is given twice")
        options[key] = readers[key](_unquote(part[2]))
    return options


class _Reader:
    """Collects nodes and edges, one line at a time."""

    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self.edges: dict[tuple[frozenset[str], str, int], Edge] = {}
        self.spellings: dict[str, str] = {}
        self.placed: set[str] = set()
        self.option_lines: dict[str, int] = {}

    def name(self, tokens: list[str]) -> str:
        if not tokens:
            raise ValueError(f"a name is missing. {_FORMS}")
        name = _unquote(tokens[0])
        quoted = _is_quoted(tokens[0])
        if len(tokens) > 1 or (not quoted and (_FOREIGN.search(name) or _TOKEN.search(name))):
            raise ValueError(f"cannot read {' '.join(tokens)!r} as a name. {_FORMS}")
        if not quoted and (first := self.spellings.setdefault(name.casefold(), name)) != name:
            raise ValueError(
                f"{name!r} and {first!r} differ only in letter case. Spell them alike, or put "
                "one in double quotes if they are two nodes"
            )
        self.nodes.setdefault(name, Node(name))
        return name

    def read(self, number: int, tokens: list[str]) -> None:
        bracket: list[str] = []
        if "[" in tokens:
            if tokens[-1] != "]":
                raise ValueError("options go in one pair of brackets at the end of the line")
            start = tokens.index("[")
            tokens, bracket = tokens[:start], tokens[start + 1 : -1]
        signs = [_SIGNS[token] for token in tokens if token in _SIGNS]
        if signs:
            self.read_edges(_split(tokens, _SIGNS), signs, bracket)
        else:
            self.read_node(number, tokens, bracket)

    def read_edges(self, steps: list[list[str]], signs: list[int], bracket: list[str]) -> None:
        options = _options(bracket, "edge", _EDGE_OPTIONS)
        groups = [tuple(self.name(part) for part in _split(step, ["&"])) for step in steps]
        for (sources, targets), sign in zip(pairwise(groups), signs, strict=True):
            if len(targets) > 1:
                raise ValueError("an edge has one target; `&` joins only its sources")
            edge = Edge(sources, targets[0], sign, **options)
            earlier = self.edges.setdefault((frozenset(sources), edge.target, sign), edge)
            if replace(earlier, sources=sources) != edge:
                raise ValueError(f"{edge.name!r} was given before, with other options")
            self.placed.update(sources, targets)

    def read_node(self, number: int, tokens: list[str], bracket: list[str]) -> None:
        name = self.name(tokens)
        if not bracket:
            if " " in name and not _is_quoted(tokens[0]):
                raise ValueError(f"there is no arrow. {_FORMS}; start a comment with #")
            self.placed.add(name)
            return
        options = _options(bracket, "node", _NODE_OPTIONS)
        for key, value in options.items():
            if getattr(self.nodes[name], key) not in (value, getattr(Node(name), key)):
                raise ValueError(f"{key} of {name!r} was given before, with another value")
        self.nodes[name] = replace(self.nodes[name], **options)
        self.option_lines.setdefault(name, number)


def parse(text: str, source: str = "Pathway") -> tuple[list[Edge], list[Node]]:
    """Read the text format. Errors name `source` and the line."""
    reader = _Reader()
    for number, line in enumerate(text.splitlines(), start=1):
        try:
            if tokens := _tokens(line):
                reader.read(number, tokens)
        except ValueError as error:
            cause = str(error).rstrip(".")
            raise ValueError(f"{source}, line {number} ({line.strip()[:80]!r}): {cause}.") from None
    for name, number in reader.option_lines.items():
        if name not in reader.placed:
            raise unknown("node", name, sorted(reader.placed), f"{source}, line {number}")
    if not reader.nodes:
        raise ValueError(f"{source} is empty. {_FORMS}.")
    return list(reader.edges.values()), list(reader.nodes.values())


def _written_options(element: Edge | Node, readers: Iterable[str]) -> str:
    defaults = {field.name: field.default for field in fields(element)}
    written = []
    for key in readers:
        value = getattr(element, key)
        if value == defaults[key]:
            continue
        if key == "hidden":
            written.append(key)
        elif key == "basal" or (key, value) == ("hill", "free"):
            written.append(f"{key}=free")
        elif isinstance(value, str):
            written.append(f"{key}={json.dumps(value, ensure_ascii=False)}")
        else:
            numbers = value if isinstance(value, tuple) else (value,)
            written.append(f"{key}=" + "..".join(str(n).removesuffix(".0") for n in numbers))
    return f"  [{', '.join(written)}]" if written else ""


def write(edges: Sequence[Edge], nodes: Sequence[Node]) -> str:
    """Write the text format, so that `parse` gives the same edges and nodes."""
    first_spelling = {node.name.casefold(): node.name for node in reversed(nodes)}

    def written(name: str) -> str:
        plain = not (_TOKEN.search(name) or _FOREIGN.search(name) or " " in name)
        if plain and first_spelling[name.casefold()] == name:
            return name
        return json.dumps(name, ensure_ascii=False)

    lines = [
        f"{' & '.join(map(written, edge.sources))} {'->' if edge.sign > 0 else '-|'} "
        f"{written(edge.target)}{_written_options(edge, _EDGE_OPTIONS)}"
        for edge in edges
    ]
    linked = {name for edge in edges for name in (*edge.sources, edge.target)}
    for node in nodes:
        if node.name not in linked:
            lines.append(written(node.name))
        if options := _written_options(node, _NODE_OPTIONS):
            lines.append(written(node.name) + options)
    return "\n".join(lines) + "\n"
