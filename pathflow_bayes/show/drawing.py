"""Network drawings, laid out by the Graphviz that comes inside pygraphviz."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import pygraphviz

from pathflow_bayes.describe.pathway import Pathway
from pathflow_bayes.errors import unknown
from pathflow_bayes.show import style

# Layered layout takes minutes beyond this, and the result cannot be read.
MAX_DRAWN_EDGES = 2_000

type Attributes = Mapping[str, object]


@dataclass(frozen=True, repr=False)
class Drawing:
    """A network picture. Jupyter shows it; `save` writes SVG, PDF or PNG."""

    dot: str

    @property
    def svg(self) -> str:
        """The picture as an `<svg>` element."""
        document = self._render("svg").decode()
        return document[document.index("<svg") :]

    def save(self, path: str | Path) -> None:
        """Write the picture in the format that the file's ending names."""
        ending = Path(path).suffix.lower().lstrip(".")
        if ending not in ("svg", "pdf", "png"):
            raise unknown("picture format", ending, ("svg", "pdf", "png"), str(path))
        Path(path).write_bytes(self._render(ending))

    def _render(self, ending: str) -> bytes:
        return bytes(pygraphviz.AGraph(string=self.dot).draw(format=ending, prog="dot"))

    def _repr_svg_(self) -> str:
        return self.svg


def draw_network(
    nodes: Mapping[str, Attributes], edges: Iterable[tuple[str, str, Attributes]], caption: str = ""
) -> Drawing:
    """Draw nodes and edges with Graphviz attributes. Names and labels are always plain text."""
    edges = list(edges)
    if len(edges) > MAX_DRAWN_EDGES:
        raise ValueError(f"Cannot draw {len(edges):,} edges; the limit is {MAX_DRAWN_EDGES:,}.")
    font = {"fontname": "Helvetica", "fontcolor": style.INK}
    box = {"shape": "box", "style": "rounded,filled", "fillcolor": "#F3F6F9", "height": 0.35}
    spacing = {"ranksep": 0.5, "nodesep": 0.3, "pad": 0.1, "mclimit": 4}
    lines = [
        f"graph {_listed(font | {'label': caption, 'fontsize': 10, **spacing})}",
        f"node {_listed(font | box | {'fontsize': 13, 'color': style.GREY})}",
        f"edge {_listed(font | {'fontsize': 10, 'color': style.BLUE, 'arrowsize': 0.8})}",
    ]
    index = {name: number for number, name in enumerate(nodes)}
    lines += [f"{index[name]} {_listed({'label': name, **nodes[name]})}" for name in nodes]
    lines += [f"{index[tail]} -> {index[head]} {_listed(look)}" for tail, head, look in edges]
    return Drawing("digraph network {\n" + ";\n".join(lines) + "\n}")


def _listed(attributes: Attributes) -> str:
    # No line may be empty: Graphviz leaves its memory unset, and can crash on freeing it.
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;", "\n": " \\n "})
    pairs = (f'{key}="{str(value).translate(escapes)}"' for key, value in attributes.items())
    return f"[{', '.join(pairs)}]"


def draw_pathway(
    pathway: Pathway, looks: Mapping[str, Attributes] | None = None, caption: str = ""
) -> Drawing:
    """Draw a pathway. `looks` adds Graphviz attributes, such as a label, by edge name."""
    nodes: dict[str, Attributes] = {
        name: {"style": "rounded,dashed"} if node.hidden else {}
        for name, node in pathway.nodes.items()
    }
    links: list[tuple[str, str, Attributes]] = []
    for edge in pathway.edges:
        colour = style.BLUE if edge.sign > 0 else style.VERMILLION
        # A label has its edge's colour, and a bar stands clear of the node's outline.
        head = "normal" if edge.sign > 0 else "nonetee"
        look = {"color": colour, "fontcolor": colour, "arrowhead": head}
        tail = edge.sources[0]
        if len(edge.sources) > 1:
            tail = f"\0{edge.name}"  # No node's name can hold this character.
            nodes[tail] = {"label": "&", "shape": "circle", "width": 0.25, "fixedsize": "true"}
            links += [(s, tail, {"color": colour, "arrowhead": "none"}) for s in edge.sources]
        links.append((tail, edge.target, {**look, **(looks or {}).get(edge.name, {})}))
    return draw_network(nodes, links, caption)
