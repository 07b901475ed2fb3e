"""What a check found, and the checks of a whole fit as one result."""

import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from pathflow_bayes.errors import unknown

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_WIDTH = 100
_MOST_SHOWN = 3


@dataclass(frozen=True)
class Finding:
    """A "warning" says that the model is wrong; a "note", what a right model's result rests on.

    `size` is that of a pattern in the residuals, in their standard deviations. It orders warnings.
    """

    check: str
    status: Literal["ok", "note", "warning"] = "ok"
    finding: str = ""
    advice: str = ""
    size: float = 0.0


@dataclass(frozen=True, repr=False)
class Checks:
    """The `findings` by node, and the `quantiles` of each node's residuals against the normal's."""

    findings: Mapping[str, tuple[Finding, ...]]
    quantiles: Mapping[str, np.ndarray]
    scope: str

    @property
    def table(self) -> pd.DataFrame:
        """A row per node and check: its status, what was found, and what to try."""
        rows = [{"node": n, **asdict(f)} for n, found in self.findings.items() for f in found]
        return pd.DataFrame(rows).set_index(["node", "check"])

    @property
    def failing(self) -> list[str]:
        """The nodes with a warning."""
        return [node for node in self.findings if self.raised(node, "warning")]

    @property
    def ok(self) -> bool:
        """Whether there is no warning."""
        return not self.failing

    def raised(self, node: str, status: str) -> list[Finding]:
        """A node's findings of one status, the gravest first."""
        found = (finding for finding in self.findings[node] if finding.status == status)
        return sorted(found, key=lambda finding: (finding.check != "convergence", -finding.size))

    @property
    def verdicts(self) -> dict[str, str]:
        """By node, one line."""
        verdicts = {}
        for node in self.findings:
            warnings, notes = (
                ", ".join(f.check for f in self.raised(node, kind)) for kind in ("warning", "note")
            )
            verdicts[node] = f"fails on {warnings}" if warnings else "passes"
            verdicts[node] += f" (notes on {notes})" if notes else ""
        return verdicts

    def plot(self, nodes: str | Iterable[str] | None = None) -> "Figure":
        """A QQ plot of each node's residuals (default: all nodes)."""
        from pathflow_bayes.show.residuals import plot_quantiles

        names = [nodes] if isinstance(nodes, str) else list(nodes or self.findings)
        for name in names:
            if name not in self.findings:
                raise unknown("measured child", name, self.findings, "nodes")
        return plot_quantiles({name: self.quantiles[name] for name in names})

    def __repr__(self) -> str:
        lines, left_out = [f"Checks on {self.scope}"], 0
        for node, verdict in self.verdicts.items():
            lines += ["", f"{node} {verdict}"]
            raised = self.raised(node, "warning") + self.raised(node, "note")
            left_out += len(raised[_MOST_SHOWN:])
            for found in raised[:_MOST_SHOWN]:
                mark = "  ! " if found.status == "warning" else "  - "
                text = f"{found.finding} {found.advice}"
                lines += textwrap.wrap(text, _WIDTH, initial_indent=mark, subsequent_indent="    ")
        return "\n".join(
            lines + ["", f"{left_out} lesser findings are in .table."] * (left_out > 0)
        )
