"""Every back end gives exactly the oracle's sums, along random sequences of edits."""

import dataclasses

import jax
import numpy as np
import pytest

from bcart_jax import _native as row_pass
from bcart_jax._search.greedy import fine_cells
from tests import listing
from tests.problems import mixed

pytestmark = pytest.mark.usefixtures("x64")

N_CHAINS, N_EDITS, PADDING = 4, 12, 32
# On both sides of each vector, word and bucket boundary.
ROW_COUNTS = [
    count + offset for count in (8, 16, 32, 64, 128, 256, 512, 1024, 2048) for offset in (-1, 0, 1)
] + [4097]


def every_form(problem):
    yield row_pass.load_rows(problem, back_end="xla")
    best = row_pass.load_rows(problem, back_end="kernel")
    for instruction_set in range(best.instruction_set + 1):
        rows = dataclasses.replace(best, instruction_set=instruction_set)
        yield dataclasses.replace(rows, form="grouped", bitsets=())
        if rows.form == "bitset":
            yield rows


def random_split(problem, rng):
    columns = problem.data.schema.columns
    index = int(rng.choice([i for i, c in enumerate(columns) if listing.count_rules(c)]))
    column = columns[index]
    number = int.from_bytes(rng.bytes(16)) % listing.count_rules(column)
    if column.categorical:
        levels = 2 * number + 1
        return listing.Split(index, 0, bool(levels >> column.n_bins), levels)
    cut, missing_left = divmod(number, 1 + column.has_missing)
    return listing.Split(index, cut, bool(missing_left), 0)


def is_under(position, node):
    return position >> max(position.bit_length() - node.bit_length(), 0) == node


def random_edit(problem, tree, rng):
    """Either one new rule or a new subtree at some node. Most, but not all, are allowed."""
    for _ in range(4):
        node = int(rng.choice([*tree, *listing.leaf_rows(problem, tree)]))
        if node in tree and rng.random() < 0.5:
            edited = tree | {node: random_split(problem, rng)}
        else:
            edited, leaves = {at: s for at, s in tree.items() if not is_under(at, node)}, [node]
            for _ in range(min(rng.integers(6), PADDING - 1 - len(edited))):
                leaf = leaves.pop(rng.integers(len(leaves)))
                edited[leaf] = random_split(problem, rng)
                leaves += [2 * leaf, 2 * leaf + 1]
        if listing.is_allowed(problem, edited):
            break
    return edited, node


def random_history(problem, rng):
    """One chain's first tree; then for each edit the tree, its node, its fate and its sums."""
    tree = {}
    for _ in range(4):
        edited, _ = random_edit(problem, tree, rng)
        tree = edited if listing.is_allowed(problem, edited) else tree
    start, edits = listing.pack(problem, [tree], PADDING), []
    for _ in range(N_EDITS):
        edited, node = random_edit(problem, tree, rng)
        node *= rng.random() < 0.9
        allowed = node > 0 and listing.is_allowed(problem, edited)
        accepted = allowed and rng.random() < 0.7
        edits.append((edited, node, accepted, allowed))
        tree = edited if accepted else tree
    listed, nodes, accepted, allowed = zip(*edits, strict=True)
    trees = listing.pack(problem, listed, PADDING)
    sums = listing.leaf_sums(problem, trees) * np.array(allowed)[:, None, None]
    last_sums = listing.leaf_sums(problem, listing.pack(problem, [tree], PADDING))[0]
    first = jax.tree.map(lambda array: array[0], start)
    return (first, (trees, np.array(nodes, np.uint32), np.array(accepted))), (sums, last_sums)


@jax.jit
def replay(rows, histories):
    def step(state, edit):
        tree, node, accepted = edit
        sums = row_pass.propose(rows, state, tree, node)
        return row_pass.commit(rows, state, tree, node * accepted, sums), sums

    def chain(first, edits):
        state, sums = jax.lax.scan(step, row_pass.start(rows, first), edits)
        return sums, state.sums

    return jax.vmap(chain)(*histories)


def check_back_ends(problem, forms=None):
    rng = np.random.default_rng(problem.data.n_rows)
    chains = [random_history(problem, rng) for _ in range(N_CHAINS)]
    histories, expected = jax.tree.map(lambda *parts: np.stack(parts), *chains)
    assert expected[0].any()
    for rows in forms or every_form(problem):
        for found, right in zip(replay(rows, histories), expected, strict=True):
            np.testing.assert_array_equal(found, right, f"{rows.form} {rows.instruction_set}")


@pytest.mark.slow
@pytest.mark.parametrize("n_rows", ROW_COUNTS)
def test_back_ends_agree_at_each_boundary(n_rows):
    check_back_ends(mixed(n_rows, seed=n_rows, min_samples_leaf=1 + n_rows // 200))


@pytest.mark.parametrize(
    "settings",
    [
        {"n_classes": 2},
        {"n_classes": 7},
        {"leaf": {"variance": "leaf"}},
        {"weights": np.resize([1, 4, 2], 300)},
        {"weights": np.resize([0.3, 2.6, 1.1], 300), "n_classes": 4},
        {"weights": np.resize([1, 4, 2], 300), "n_classes": 11},
    ],
    ids=["2 classes", "7 classes", "squares", "weights", "fractions", "11 weighted classes"],
)
def test_back_ends_agree_on_any_statistics(settings):
    check_back_ends(mixed(300, min_samples_leaf=3.05, **settings))


def test_sorted_rows_give_the_same_sums_though_most_blocks_are_left_out():
    problem = mixed(5000, min_samples_leaf=2)
    rows = row_pass.load_rows(problem, cells=fine_cells(problem))
    assert rows.form == "bitset"
    check_back_ends(problem, [rows])


def test_remembered_sums_belong_to_their_own_table():
    """Each form meets the leaves that the one before it remembered, and then the other table's."""
    for weight in 1, 3:
        check_back_ends(mixed(2049, weights=np.resize([1, weight], 2049), min_samples_leaf=6))
