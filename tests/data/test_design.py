"""What counts as independent: kinds of weight, copies, groups and strata."""

import numpy as np
import pandas as pd
import pytest

from bcart_jax import datasets
from bcart_jax._data import Sampling, prepare

RNG = np.random.default_rng(0)
NOISE, OUTCOME = RNG.normal(size=(400, 3)), RNG.normal(size=400)
SURVEY_WEIGHTS = RNG.lognormal(8, 0.8, 400)
STRATA, GROUPS = np.arange(400) % 8, np.arange(400) // 8 % 3


def read(X, y, weights=None, kind="auto", **labels):
    task = "regression" if np.asarray(y).dtype.kind == "f" else "classification"
    return prepare(X, y, task, weights, sampling=Sampling(kind, **labels))


def counts_table():
    cells = pd.MultiIndex.from_product([["young", "mid", "old"], ["f", "m"], [0, 1]])
    table = cells.to_frame(index=False, name=["age", "sex", "ill"])
    return table[["age", "sex"]], table["ill"], np.arange(12) * 100 + 450


def test_sampling_weights_sum_to_kishs_size_whatever_their_scale():
    data = read(NOISE, OUTCOME, SURVEY_WEIGHTS)
    assert data.design.kind == "sampling"
    assert data.total_weight == pytest.approx(
        SURVEY_WEIGHTS.sum() ** 2 / (SURVEY_WEIGHTS**2).sum(), rel=1e-3
    )
    for scale in 1e-7, 3.0:
        scaled = read(NOISE, OUTCOME, SURVEY_WEIGHTS * scale)
        np.testing.assert_array_equal(scaled.weights, data.weights)


def test_class_weights_add_no_evidence():
    data = read(NOISE, np.arange(400) < 20).with_decision({"class_weight": "balanced"})
    assert data.total_weight == pytest.approx(4 / (1 / 20 + 1 / 380), rel=1e-3)
    np.testing.assert_allclose(data.repeats, 1)


def test_large_whole_weights_are_counts_only_in_a_table_of_counts():
    X, y, counts = counts_table()
    assert read(X, y, counts).design.is_plain
    assert read(X, y, counts / 7.3 * 7.3).design.is_plain
    whole = SURVEY_WEIGHTS.round()
    for table, target in (NOISE, OUTCOME), (NOISE > 0, OUTCOME > 0):
        with pytest.raises(ValueError, match=r'weight_kind="sampling".*weight_kind="repeats"'):
            read(table, target, whole)
    assert read(NOISE, OUTCOME, whole, "repeats").total_weight == whole.sum()


@pytest.mark.parametrize("digits", [2, 12])
@pytest.mark.parametrize("target", [OUTCOME, OUTCOME > 1], ids=["amount", "class"])
@pytest.mark.parametrize(
    "times",
    [np.full(400, 2), np.r_[3000, np.ones(399, int)], np.where(OUTCOME > 1, 6, 1)],
    ids=["doubled", "one heavy row", "oversampled"],
)
def test_copies_are_one_observation_by_weight_or_by_copying(times, target, digits):
    X, rows = (
        NOISE.round(digits),
        np.random.default_rng(0).permutation(np.arange(400).repeat(times)),
    )
    by_weight, by_copying = read(X, target, times), read(X[rows], target[rows])
    assert by_weight.design.n_units == by_copying.design.n_units == 400
    np.testing.assert_array_equal(np.bincount(rows, by_copying.weights), by_weight.weights)
    assert by_weight.total_weight == pytest.approx(times.sum() ** 2 / (times**2).sum(), rel=1e-3)


def honest_tables():
    rng = np.random.default_rng(1)
    X, y, counts = counts_table()
    yield X.loc[X.index.repeat(counts)], y.repeat(counts)
    biopsy = datasets.load("biopsy")
    yield biopsy.drop(columns="class"), biopsy["class"]
    flags = rng.integers(2, size=(400, 2))
    yield flags, flags @ [1.0, 2.5]  # no noise at all
    for width in 2, 3, 4, 5:  # from many coincidences to hardly any
        yield rng.normal(size=(3000, width)).round(1), rng.random(3000) < 0.1
    school = np.arange(3000) % 60
    yield rng.normal(size=(60, 3))[school], rng.random(3000) < 0.01
    is_active = rng.random((3000, 1)) < 0.4
    yield is_active * rng.lognormal(size=(3000, 3)), rng.random(3000) < 0.02
    yield rng.integers(3, size=(3000, 3)), is_active[:, 0] * rng.lognormal(size=3000)


@pytest.mark.parametrize(("X", "y"), list(honest_tables()))
def test_rows_that_could_coincide_are_all_evidence(X, y):
    assert read(X, y).design.is_plain


def survey_design():
    return read(NOISE, OUTCOME, SURVEY_WEIGHTS, groups=GROUPS, strata=STRATA).design


def test_the_variance_of_a_parts_total_is_the_textbooks():
    scores, part = SURVEY_WEIGHTS * OUTCOME, (NOISE[:, 0] > 1).astype(int)
    found = survey_design().variance(scores, part)
    for label in 0, 1:
        totals = pd.Series(scores * (part == label)).groupby([STRATA, GROUPS]).sum()
        assert found.value[label] == pytest.approx(3 * totals.groupby(level=0).var().sum())
    assert found.degrees[0] == 24 - 8


def test_a_row_of_repeats_varies_as_its_expanded_rows_do():
    X, y, counts = counts_table()
    expanded = y.repeat(counts)
    assert read(X, y, counts).design.mean(y.to_numpy()) == pytest.approx(
        (expanded.mean(), expanded.sem())
    )


def test_resamples_of_whole_groups_have_the_designs_variance():
    design, rng = survey_design(), np.random.default_rng(0)
    draws = np.array([design.resample(rng) for _ in range(2000)])
    assert (pd.Series(draws[0]).groupby(design.groups).nunique() == 1).all()
    assert (draws @ OUTCOME).var() == pytest.approx(design.variance(OUTCOME).value, rel=0.1)


def test_folds_hold_out_each_group_once_and_spread_each_stratum():
    design = survey_design()
    held = np.array(list(design.folds(5, np.random.default_rng(0))))
    assert (held.sum(axis=0) == 1).all()
    by_row = pd.Series(held.argmax(axis=0))
    assert (by_row.groupby(design.groups).nunique() == 1).all()
    assert (by_row.groupby(STRATA).nunique() == 3).all()


def test_a_stratum_of_one_group_is_pooled_with_another():
    strata = np.where(np.arange(400) < 10, 9, STRATA)
    design = read(NOISE, OUTCOME, groups=np.where(strata == 9, 0, GROUPS), strata=strata).design
    assert design.degrees == 25 - 8
    assert np.isfinite(design.variance(OUTCOME).value)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kind": "samples"}, "Did you mean 'sampling'"),
        ({"groups": "school"}, "groups is 'school', but X has 400 rows"),
        ({"strata": [None, *STRATA[1:]]}, "strata is missing in 1 row"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(ValueError, match=message):
        read(NOISE, OUTCOME, **settings)
