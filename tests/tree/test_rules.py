"""Which rows a rule sends left, against the plain definition in `listing`."""

import jax
import numpy as np
import pytest

from bcart_jax._data import MISSING
from bcart_jax._data.limits import MAX_GIVEN_CUTS
from bcart_jax._tree.arrays import take
from bcart_jax._tree.rules import bin_codes, goes_left, make_rule
from tests.listing import Split


@pytest.mark.parametrize("words", [0, 1, 3])
def test_one_rule_or_a_batch_in_numpy_or_jax_sends_the_same_rows_left(words):
    rng, codes = np.random.default_rng(0), bin_codes(max(31, 32 * words - 1))
    cuts, sides = np.array([0, 7, MAX_GIVEN_CUTS, 0] * 2), np.repeat([0, 1], 4)
    subsets = np.zeros((8, words), np.uint32)
    subsets[3::4] = rng.integers(2**32, size=(2, words))
    rules = make_rule(np.arange(8), cuts, sides, subsets)
    splits = [
        Split(0, cut, bool(side), int.from_bytes(subset.tobytes(), "little"))
        for cut, side, subset in zip(cuts, sides, subsets, strict=True)
    ]
    expected = [[split.sends_left(code) for code in codes.tolist()] for split in splits]
    assert codes[-1] == MISSING

    in_numpy = goes_left(rules, codes[None])
    assert type(in_numpy) is np.ndarray
    one_by_one = [goes_left(take(rules, index), codes) for index in range(8)]
    mapped = jax.jit(jax.vmap(goes_left, (0, None)))(rules, codes)
    for found in in_numpy, one_by_one, mapped, jax.jit(goes_left)(rules, codes[None]):
        np.testing.assert_array_equal(found, expected)
