import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bcart_jax._data import learn_schema
from tests.small_fits import as_saved

pytestmark = pytest.mark.filterwarnings("error")
HUGE = sys.float_info.max


def learn(values, **options):
    return learn_schema(np.asarray(values)[:, None], **options)


def codes(schema, values):
    return schema.encode(np.asarray(values)[:, None])[0].tolist()


@pytest.mark.parametrize(
    ("values", "printed"),
    [
        ([6.3, 6.9], "6.6"),
        (np.float32([6.3, 6.9]), "6.6"),
        ([-6.3, 6.4], "0.05"),
        ([0, 1e-9], "5e-10"),
        ([20180131, 20180132], "20180131.5"),
        ([1e308, 1.2e308], "1.1e+308"),
        (np.uint64([2**64 - 3, 2**64 - 1]), str(2**64 - 2)),
        (np.array([10**30, 10**30 + 1]), str(10**30)),
        (np.array([1700000000 * 10**9 + i for i in (1, 2)], "M8[ns]"), "22:13:20.000000001"),
    ],
)
def test_close_and_extreme_values_are_separated_by_a_short_cut(values, printed):
    schema = learn(values)
    assert codes(schema, values) == [0, 1]
    assert schema.columns[0].cut_text(0).split()[-1] == printed


def test_infinities_are_values_and_survive_a_file():
    for values in [-np.inf, -HUGE, 0, HUGE, np.inf], [-np.inf, 1, np.inf], [-np.inf, np.inf]:
        assert codes(as_saved(learn(values)), values) == list(range(len(values)))


COLUMNS = st.one_of(
    st.lists(elements, min_size=2, max_size=8, unique=True).map(lambda v, t=dtype: np.array(v, t))
    for elements, dtype in [
        (st.floats(allow_nan=False), "f8"),
        (st.floats(allow_nan=False, width=32), "f4"),
        (st.integers(-(2**63), 2**63 - 1), "i8"),
        (st.integers(0, 2**64 - 1), "u8"),
    ]
)


@pytest.mark.slow
@settings(derandomize=True, max_examples=300, deadline=None)
@given(COLUMNS, COLUMNS)
def test_codes_agree_with_the_printed_cuts_in_any_dtype(trained, new):
    if trained.dtype.kind == "f":
        with np.errstate(over="ignore"):
            trained = np.append(trained, np.nextafter(trained[0], trained.dtype.type(np.inf)))
    trained = np.unique(trained)
    schema = learn(trained)
    (column,) = schema.columns
    assert codes(schema, trained) == codes(schema, trained.tolist()) == list(range(len(trained)))
    assert [float(column.cut_text(c)) for c in range(column.n_bins - 1)] == [
        float(cut) for cut in column.cuts
    ]
    assert codes(schema, np.array(column.cuts, object)) == list(range(column.n_bins - 1))
    if new.dtype != np.float32:
        assert codes(schema, new) == [sum(cut < x for cut in column.cuts) for x in new.tolist()]


def test_a_value_that_prints_as_the_cut_goes_left():
    schema = learn([0.0, 0.2])
    assert codes(schema, [0.1, np.nextafter(0.1, 1)]) == [0, 1]
    assert codes(schema, np.float32([0.1, 0.10000001, np.inf])) == [0, 1, 1]


def test_without_wide_gaps_only_ranks_decide():
    x = np.random.default_rng(0).uniform(1, 2, 2560)
    found = codes(learn(x), x)
    sizes = np.bincount(found)
    assert len(sizes) == 256 and sizes.max() <= 12 and sizes[:4].sum() == sizes[-4:].sum() == 4
    assert codes(learn(np.log(x)), np.log(x)) == found
    assert learn(np.arange(256)).columns[0].cuts == tuple(np.arange(255) + 0.5)


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "u8", "M8[s]"])
@pytest.mark.parametrize(
    "rare",
    [(9000, 9900, 20), (3000, 900_000, 137), (0, 3, 45), (1490, 1510, 23), (2600, 2601, 1000)],
)
def test_a_rare_group_beyond_a_gap_has_bins_of_its_own(rare, dtype):
    rng = np.random.default_rng(0)
    common = np.r_[rng.uniform(500, 1000, 7001), rng.uniform(2000, 2500, 12_999)]
    x = (np.r_[common, rng.uniform(*rare)] * 1000).astype("i8").astype(dtype)
    found = codes(learn(x), x)
    assert max(found) <= 255 and not set(found[:20_000]) & set(found[20_000:])


@pytest.mark.parametrize("spread", [1.02, 4])
def test_a_rare_group_just_past_a_long_tail_has_bins_of_its_own(spread):
    rng = np.random.default_rng(0)
    common = rng.lognormal(size=20_000)
    x = np.r_[common, 1.2 * common.max() * np.linspace(1, spread, 21), np.inf]
    found = codes(learn(x), x)
    assert max(found[:20_000]) < min(found[20_000:])


@pytest.mark.parametrize("rank", [1, 5, 20, 77, 400])
def test_both_tails_are_cut_near_any_rank(rank):
    x = np.random.default_rng(0).random(100_000)
    sizes = np.bincount(codes(learn(x), x))
    for counts in sizes.cumsum(), sizes[::-1].cumsum():
        assert np.abs(counts / rank - 1).min() <= 0.2


def test_a_common_value_leaves_the_cuts_to_the_others():
    assert len(learn(np.r_[np.zeros(19_000), np.arange(1000.0)]).columns[0].cuts) > 200


def test_a_heavy_value_is_cut_on_both_sides():
    cuts = learn(np.r_[np.arange(1000), np.full(5000, 500)]).columns[0].cuts
    assert {499.5, 500.5} <= set(cuts)


def test_weights_are_repeats_in_any_order():
    rng = np.random.default_rng(1)
    x, weights = rng.normal(size=900), rng.integers(0, 4, 900)
    repeated = learn(rng.permutation(np.repeat(x, weights)))
    assert learn(x, weights=weights) == learn(x, weights=weights / 10) == repeated
    assert learn(["a", "b"], weights=[2, 1]) == learn(["a", "a", "b"])


def test_given_cuts():
    X = pd.DataFrame(
        {
            "n": [1, 2, 3],
            "day": pd.date_range("2024-01-01", periods=3),
            "size": pd.Categorical(list("SML"), list("SML"), ordered=True),
        }
    )
    schema = learn_schema(X, cuts={"n": [9, 2, -1.5, 2], "day": ["2024-01-02"], "size": ["M"]})
    assert schema.columns[0].cuts == (-1.5, 2, 9)
    assert schema.encode(X).tolist() == [[1, 1, 2], [0, 0, 1], [0, 0, 1]]
    assert codes(learn([0, 1], cuts={"x0": range(65_000)}), [10**6]) == [65_000]


@pytest.mark.parametrize(
    ("cuts", "message"),
    [
        ({"agee": [1]}, "Did you mean 'age'"),
        ({"age": [np.nan]}, "finite"),
        ({"age": ["one"]}, "must be number"),
        ({"age": 1}, "must be a list"),
        ({"age": range(65_001)}, "65,000"),
        ({"sex": ["f"]}, "categorical"),
    ],
)
def test_bad_cuts(cuts, message):
    with pytest.raises(ValueError, match=message):
        learn_schema(pd.DataFrame({"age": [1, 2, 3], "sex": list("ffm")}), cuts=cuts)


@pytest.mark.parametrize(
    "change",
    [
        lambda z: z.astype(np.float32),
        lambda z: np.where(abs(z) > 3, np.copysign(np.inf, z), z * 1e307),
        lambda z: np.copysign(np.maximum(z, 0), np.roll(z, 1)),  # with both zeros
        lambda z: (z * 1e3).astype(np.int64) + 2**60,
        lambda z: np.where(z > 1, np.nan, np.exp(9 * z) * 1e-300),
    ],
)
def test_a_long_column_is_binned_as_its_short_pieces_are(change):
    x = change(np.random.default_rng(0).normal(size=70_000))[:, None]
    schema = learn_schema(x)
    pieces = [schema.encode(piece) for piece in np.split(x, 10)]
    np.testing.assert_array_equal(schema.encode(x), np.hstack(pieces))


@pytest.mark.parametrize("place", [16_383, 16_384, 16_385, 32_768])
def test_a_wide_gap_is_cut_anywhere_in_a_long_column(place):
    x = np.arange(50_000.0)
    x[place:] += 100
    assert place + 49.5 in learn_schema(x[:, None]).columns[0].cuts
