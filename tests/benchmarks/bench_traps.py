"""How often the 95% interval holds the truth under each trap, beside the naive model's."""

import os
from functools import partial

import numpy as np

from tests import experiments
from tests.benchmarks.repeats import repeat, short_fit

TRAPS = [
    "declared_noise",
    "zeros_below_a_limit",
    "zeros_at_random",
    "negatives",
    "randomised_zeros",
    "donors",
    "inhibitor",
    "size_factor",
    "hidden_node",
    "feedback",
    "undeclared_noise",
    "undeclared_samples",
    "clean",
]


def outcome(model, edge, truth, rng):
    fit = short_fit(model, rng)
    # The draws' own quantiles: the summary opens an end that the data do not support.
    (effect,) = (effect for effect in fit._effects if effect.name == edge)
    low, middle, high = np.quantile(effect.ratio, [0.025, 0.5, 0.975])
    holds, identified = low <= truth <= high, effect.support.identified
    return holds, identified, identified and not holds, high / low, middle / truth


def both(make, rng):
    made = make(rng)
    return (
        outcome(made.model, made.edge, made.truth, rng),
        outcome(made.naive, made.naive_edge or made.edge, made.truth, rng),
    )


def edge_shown(rng):
    made = experiments.unrelated_but_for_size(rng)
    return [short_fit(model, rng).summary().detected.item() for model in (made.model, made.naive)]


def main():
    print("Each cell: ours (naive). Wanted: holds >= 90%; identified and wrong <= 10%.")
    print("trap | holds truth | identified | identified and wrong | upper / lower | median / truth")
    for name in os.environ.get("TRAPS", " ".join(TRAPS)).split():
        found = repeat(partial(both, getattr(experiments, name)), 100)
        shares = [f"{a:.0%} ({b:.0%})" for a, b in found[..., :3].mean(axis=0).T]
        folds = [f"{a:.2f} ({b:.2f})" for a, b in np.median(found[..., 3:], axis=0).T]
        print(" | ".join([name, *shares, *folds]), flush=True)
    if "TRAPS" in os.environ and "size_factor" not in os.environ["TRAPS"]:
        return
    ours, naive = repeat(edge_shown, 100).mean(axis=0)
    print(f"Unrelated markers show an edge in {ours:.0%} ({naive:.0%}); wanted <= 10%.")


if __name__ == "__main__":
    main()
