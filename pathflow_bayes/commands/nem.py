"""Find the network behind a knock-down screen."""

import argparse
import json
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pathflow_bayes.commands import nem_inputs
from pathflow_bayes.errors import listing

if TYPE_CHECKING:
    from pathflow_bayes.nem import EdgePrior, Screen, TimeCourse

# Results by file name. Text, tables, figures and drawings are told apart by the name's ending.
type Outputs = dict[str, Any]

_OUTPUTS = (
    *("network.svg", "pathway.txt", "edges.csv", "attachments.csv", "effects.png", "lags.csv"),
    *("edge_probabilities.csv", "edge_probabilities.png", "pvalue_fit.png", "disagreements.csv"),
)
# The library's messages name Python arguments.
_AS_OPTIONS = {
    r"EdgePrior\(\.\.\., partial=True\)": "--partial",
    r"\b(name|perturbation|control|targets|step|method)=(?=\W)": r"--\1 ",
    r"(--\w+) (?=[., ]|$)": r"\1",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's options."""
    add = parser.add_argument
    add(
        "screen",
        metavar="SCREEN",
        nargs="+",
        help="a table or R file of effects by perturbations, with a column 'time' for a time "
        "course; limma or DESeq2 results, one file for each perturbation; or single cells, with "
        "--perturbation",
    )
    add("-o", "--output", metavar="DIR", required=True, help="folder for the results")
    add("--seed", type=int, default=0, help="random seed (default: 0)")
    add("--workers", type=int, metavar="N", help="cores to use (default: all)")
    nem_inputs.add_arguments(parser)

    group = parser.add_argument_group("searching")
    add = group.add_argument
    add(
        "--method",
        default="auto",
        help="auto, exhaustive, greedy, pairwise, triples, modules, annealing or alternating",
    )
    add("--unattached", type=float, metavar="SHARE", help="of the effects (default: learned)")
    add("--attachment", choices=["marginal", "map"], default="marginal")
    add("--select", action="store_true", help="keep only the effects that the graph explains")
    add("--permutations", type=int, default=9999, metavar="N", help="for the test; 0 for none")
    add("--max-sweeps", type=int, default=32_000, metavar="N", help="of each sampled chain")
    add = group.add_mutually_exclusive_group().add_argument
    add("--bootstrap", type=int, metavar="N", help="edge probabilities from N replicates")
    add("--posterior", action="store_true", help="edge probabilities from the posterior")


def run(arguments: argparse.Namespace) -> None:
    """Infer the network, and write tables, pictures and a pathway."""
    from pathflow_bayes.commands.compiling import announcing_compilation

    folder = Path(arguments.output)
    try:
        with announcing_compilation():
            summary, outputs = _infer(arguments)
    except ValueError as error:
        message = str(error)
        for pattern, option in _AS_OPTIONS.items():
            message = re.sub(pattern, option, message)
        raise ValueError(message) from None
    for name, value in summary.items():
        print(f"{name}: {value:.6g}" if isinstance(value, float) else f"{name}: {value}")
    _write(folder, summary, outputs)
    print(f"Wrote the results to {folder}.")


def _infer(arguments: argparse.Namespace) -> tuple[dict[str, Any], Outputs]:
    from pathflow_bayes.nem import Screen

    prior = nem_inputs.prior(arguments)
    data, kind = nem_inputs.screen(arguments)
    if len(data.signals) < 2:
        raise ValueError(f"A network needs two or more signals, not {listing(data.signals)}.")
    print(f"Read {len(data.effects):,} effects of {len(data.signals)} signals as {kind}.")
    Path(arguments.output).mkdir(parents=True, exist_ok=True)  # Fail before the work, not after.
    if isinstance(data, Screen):
        return _of_screen(data, prior, arguments)
    return _of_time_course(data, prior, arguments)


def _shared(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in ("unattached", "seed", "workers")}


def _of_screen(
    screen: "Screen", prior: "EdgePrior", arguments: argparse.Namespace
) -> tuple[dict[str, Any], Outputs]:
    import networkx as nx

    from pathflow_bayes import nem
    from pathflow_bayes.nem.graphs import describe

    if arguments.posterior and arguments.attachment == "map":
        raise ValueError("--posterior integrates attachments out; leave out --attachment map.")
    shared = _shared(arguments)
    searching = shared | {"method": arguments.method, "attachment": arguments.attachment}
    find: Any = nem.select_effects if arguments.select else nem.search
    found = find(screen, prior, **searching)
    screen, edges = found.screen, nx.to_pandas_edgelist(found.graph)
    summary: dict[str, Any] = {
        "network": describe(found.matrix, screen.signals),
        "score": found.score,
        "log_likelihood": found.log_likelihood,
        "unattached": round(found.unattached, 6),
        "effects": len(screen.effects),
        **(screen.error_rates._asdict() if screen.error_rates else {}),
    }
    outputs: Outputs = {
        "edges.csv": edges,
        "pathway.txt": found.to_pathway().to_text(),
        "attachments.csv": found.attachments.rename_axis("effect"),
        "effects.png": found.plot_effects(),
    }
    if screen.pvalues is not None:
        outputs["pvalue_fit.png"] = screen.plot_fit()
    if arguments.permutations:
        test = nem.permutation_test(screen, found, arguments.permutations, **shared)
        summary |= {"p_value": test.p_value, "p_value_is_exact": test.exact}
    support: Any = None
    if arguments.posterior:
        support = nem.posterior(screen, prior, max_sweeps=arguments.max_sweeps, **shared)
        _add_agreement(support, summary, outputs)
    elif arguments.bootstrap is not None:
        progress = sys.stderr.isatty()
        support = nem.bootstrap(screen, arguments.bootstrap, prior, progress=progress, **searching)
    if support is not None:
        edges["probability"] = [support.edge_probabilities.loc[e] for e in found.graph.edges]
    return summary, outputs | (_edge_outputs(support) if support else {"network.svg": found.draw()})


def _of_time_course(
    course: "TimeCourse", prior: "EdgePrior", arguments: argparse.Namespace
) -> tuple[dict[str, Any], Outputs]:
    import networkx as nx

    from pathflow_bayes import nem

    searching = (arguments.method, arguments.attachment) != ("auto", "marginal")
    if searching or arguments.select or arguments.bootstrap:
        raise ValueError(
            "A time course is sampled, not searched: leave out --method, --attachment, --select "
            "and --bootstrap."
        )
    sweeps = arguments.max_sweeps
    found = nem.dynamic_posterior(course, prior, max_sweeps=sweeps, **_shared(arguments))
    summary = {"network": found.describe(), "effects": len(course.effects)}
    outputs: Outputs = {
        "edges.csv": nx.to_pandas_edgelist(found.graph).reindex(
            columns=["source", "target", "lag", "probability"]
        ),
        "pathway.txt": found.to_pathway().to_text(),
        "attachments.csv": found.attachment_probabilities.rename_axis("effect"),
        "lags.csv": found.lag_probabilities,
    }
    _add_agreement(found, summary, outputs)
    return summary, outputs | _edge_outputs(found)


def _add_agreement(posterior: Any, summary: dict[str, Any], outputs: Outputs) -> None:
    if posterior.samples:
        summary |= {"chains_agree": posterior.converged, "disagreement": posterior.disagreement}
    if not posterior.converged:
        outputs["disagreements.csv"] = posterior.disagreements


def _edge_outputs(support: Any) -> Outputs:
    return {
        "edge_probabilities.csv": support.edge_probabilities,
        "edge_probabilities.png": support.plot(),
        "network.svg": support.draw(),
    }


def _write(folder: Path, summary: dict[str, Any], outputs: Outputs) -> None:
    import matplotlib.pyplot as plt

    from pathflow_bayes.io.tables import write_table

    if (folder / "summary.json").exists():  # An earlier run's files must not pass for this one's.
        for name in _OUTPUTS:
            (folder / name).unlink(missing_ok=True)
    text = json.dumps(summary, indent=2, ensure_ascii=False) + "\n"
    for name, output in {"summary.json": text, **outputs}.items():
        path = folder / name
        if path.suffix == ".csv":
            write_table(output, path)
        elif path.suffix == ".png":
            output.savefig(path, dpi=150)
            plt.close(output)
        elif path.suffix == ".svg":
            output.save(path)
        else:
            path.write_text(output, encoding="utf-8")
