import collections
import functools

import numpy as np
import pytest
from scipy.stats import chisquare

from bcart_jax._sampler.run import Settings
from bcart_jax._sampler.run.runner import Runner
from bcart_jax._tree.arrays import concatenate, take
from scripts.benchmark.cases import total_variation
from tests import listing
from tests.problems import fit_posterior, reference, tiny


def twigs(tree):
    return [at for at in tree if 2 * at not in tree and 2 * at + 1 not in tree]


def move_chances(problem):
    """`{leaves: (birth, death)}`, as the paper defines them."""
    most, rate = problem.max_leaves, problem.prior["rate"]
    ratio = {k: rate / (k + 1) * (k < most) for k in range(1, most + 1)}
    raw = {k: (2 * min(1, ratio[k]), min(1, 1 / ratio[k - 1])) for k in range(2, most + 1)}
    c = 0.75 / max(map(sum, raw.values()))
    return {1: (1.0, 0.0)} | {k: (c * birth, c * death) for k, (birth, death) in raw.items()}


def proposals(problem, tree, rules):
    """Each as (the new tree, its chance, its factor). `rules` are listed by column."""
    k = len(tree) + 1
    birth, death = move_chances(problem)[k]
    from_prior = [(rule, 1 / len(rules) / len(own)) for own in rules.values() for rule in own]
    for leaf in listing.leaf_rows(problem, tree):
        for rule, chance in from_prior:
            yield tree | {leaf: rule}, birth / k * chance, (len(twigs(tree)) + 1) / k
    for twig in twigs(tree):
        smaller = {at: rule for at, rule in tree.items() if at != twig}
        yield smaller, death / len(twigs(tree)), (k - 1) / (len(twigs(smaller)) + 1)
    for at, old in tree.items():
        on_column = [(rule, 1 / len(rules[old.column])) for rule in rules[old.column]]
        for rule, chance in from_prior + on_column:
            yield tree | {at: rule}, (1 - birth - death) / 2 / (k - 1) * chance, 1


def transition_law(problem, trees):
    listed, likelihood = listing.unpack(trees), np.exp(listing.log_likelihoods(problem, trees))
    place = {frozenset(tree.items()): index for index, tree in enumerate(listed)}
    rules = collections.defaultdict(list)
    for rule in listing.all_rules(problem):
        rules[rule.column].append(rule)
    law = np.zeros((len(listed), len(listed)))
    for old, tree in enumerate(listed):
        for proposal, chance, factor in proposals(problem, tree, rules):
            if (new := place.get(frozenset(proposal.items()))) is not None:
                law[old, new] += chance * min(1, factor * likelihood[new] / likelihood[old])
        law[old, old] += 1 - law[old].sum()
    return law


def chains(problem, settings):
    """The last trees alone, to spare the pooling."""
    runner = Runner(problem, settings)
    run = runner.advance_to(runner.start(), settings.steps)
    return concatenate([group.trees for group in run.groups])


@pytest.mark.slow
@pytest.mark.parametrize(("steps", "power"), [(8, 8), (256, 256), (2048, 1 << 20)])
def test_chains_follow_the_printed_law_to_a_limit_that_is_not_the_posterior(steps, power):
    limits, restarts = {"max_leaves": 5, "min_samples_leaf": 4}, 2048
    problem = tiny("classification", leaf={"plug_in": True}, **limits)
    trees = listing.all_trees(problem)
    # The plug-in likelihood drives the search, whatever leaves were asked for.
    ends = chains(tiny("classification", **limits), Settings("dms1998", restarts, steps))
    last = listing.unpack(take(ends, np.s_[:, 0]))
    found = collections.Counter(frozenset(tree.items()) for tree in last)
    counts = np.array([found[frozenset(tree.items())] for tree in listing.unpack(trees)])

    def p_value(law, cells):
        sides = (np.bincount(cells, side)[np.unique(cells)] for side in (counts, restarts * law))
        return chisquare(*sides).pvalue

    law = np.linalg.matrix_power(transition_law(problem, trees), power)[0]
    by_tree = np.where(restarts * law >= 10, 1 + np.arange(len(law)), 0)
    posterior = listing.probabilities(listing.log_weights(problem, trees))
    assert min(p_value(law, by_tree), p_value(law, trees.n_leaves)) > 1e-3
    assert min(p_value(posterior, by_tree), p_value(posterior, trees.n_leaves)) < 1e-6


@functools.cache
def searched(name):
    """The posterior, and the largest tree in hand after each chunk."""
    largest = {}

    def note(progress):
        largest[progress.run.step] = max(own.trees.n_leaves.max() for own in progress.run.groups)

    settings = Settings("dms1998", restarts=32)
    return fit_posterior(reference(name)[0], settings, on_progress=note), largest


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "peak", "distance"), [("kyphosis_1998", 6, 0.02), ("ozone_1998", 7, 0.05)]
)
def test_pooled_searches_land_near_the_exact_leaf_counts(name, peak, distance):
    leaves = searched(name)[0].leaves["probability"]
    assert abs(leaves.idxmax() - peak) <= 1
    assert total_variation(leaves, reference(name)[1]["leaves"]) < distance + 0.03


def test_trees_have_six_leaves_at_most_in_the_first_half_of_burn_in():
    largest = searched("ozone_1998")[1]
    assert max(size for step, size in largest.items() if step < 5000) == 6
    assert min(size for step, size in largest.items() if step > 6000) > 6


def test_the_output_is_labelled_as_a_search_and_never_converged():
    posterior = searched("kyphosis_1998")[0]
    summary = posterior.summary()
    assert summary["converged"] is False
    assert summary["steps"] == 32 * 50_000
    assert "log_evidence" not in summary
    assert "search" in posterior.verdict.headline
    assert "search" in str(posterior)


def test_a_model_outside_the_paper_is_refused():
    with pytest.raises(ValueError, match=r"needs the poisson prior.*not the depth prior"):
        fit_posterior(tiny(prior="depth"), Settings("dms1998"))
