"""How often `check()` catches a planted fault, and how often it warns of a true model."""

import sys
from collections import Counter
from functools import partial

import pathflow_bayes as pf
from tests.benchmarks.repeats import repeat, short_fit
from tests.mechanisms import LAWS, cells_of, noisy_cascade

THIN_TAILED = ("gamma", pf.StudentT(nu=30))


def _model(rng, count, truth, fitted):
    amounts = rng.random() < 0.5
    cells = cells_of(truth, rng, count, amounts)
    return pf.Model(pf.Pathway.parse(LAWS[fitted]), cells, totals={"Y": 100} if amounts else None)


def true_model(rng, count):
    truth = str(rng.choice(list(LAWS)))
    return _model(rng, count, truth, truth)


def true_cascade_with_noisy_parents(rng, count):
    return pf.Model(*noisy_cascade(rng, count))


def wrong_mechanism(rng, count):
    pairs = [
        ("AND: A & B", "OR: A, B"),
        ("OR: A, B", "AND: A & B"),
        ("deactivation: A against B", "OR: A, B"),
        ("Hill", "first order: A"),
    ]
    return _model(rng, count, *pairs[rng.integers(len(pairs))])


def missing_parent(rng, count):
    truth = str(rng.choice(["AND: A & B", "OR: A, B", "deactivation: A against B"]))
    return _model(rng, count, truth, "first order: A")


def fat_tails(rng, count, likelihoods=THIN_TAILED):
    cells = cells_of("first order: A", rng, count, nu=3)
    likelihood = likelihoods[rng.integers(len(likelihoods))]
    return pf.Model(pf.Pathway.parse("A -> Y"), cells, likelihood=likelihood)


def fat_tails_that_the_default_allows_for(rng, count):
    return fat_tails(rng, count, ["student_t"])


# The check that has to speak, and how.
CASES = {
    true_model: (None, "warning"),
    wrong_mechanism: ("fit", "warning"),
    missing_parent: ("missing edge", "warning"),
    fat_tails: ("tails", "warning"),
    fat_tails_that_the_default_allows_for: ("tails", "note"),
    true_cascade_with_noisy_parents: (None, "warning"),
}


def one_run(case, count, tally, rng):
    wanted, status = CASES[case]
    model = case(rng, count)
    # A false alarm includes one about convergence, so true models get the default draws.
    fit = short_fit(model, rng) if wanted else model.fit(seed=rng.integers(2**31), progress=False)
    table = fit.check().table
    raised = set(table.index[table.status == status].get_level_values("check"))
    tally.update(raised)
    return wanted in raised if wanted else bool(raised)


def main(sizes):
    for count in sizes:
        for case, (wanted, status) in CASES.items():
            tally = Counter()
            runs = repeat(partial(one_run, case, count, tally), 30 if count <= 10_000 else 10)
            target = "at least 90%" if wanted else "at most 10%"
            print(
                f"{count:>7,} cells, {case.__name__.replace('_', ' ')}: {wanted or 'any'} {status} "
                f"in {runs.sum()} of {len(runs)} (target: {target}); all raised: {dict(tally)}",
                flush=True,
            )


if __name__ == "__main__":
    main([int(count) for count in sys.argv[1:]] or [1000, 100_000])
