"""The tests need the C++ kernel. An install without it runs on XLA, and says so."""

import importlib
import os
import warnings

import joblib
import pytest

import bcart_jax
from bcart_jax._native import back_end_name, library, load_rows
from bcart_jax.methods import CARTRegressor
from tests.problems import tiny, tiny_table


@pytest.fixture
def loading_anew(monkeypatch):
    monkeypatch.setattr(library, "_load", library._load.__wrapped__)
    return monkeypatch


def test_the_kernel_was_built_and_loads():
    assert back_end_name(load_rows(tiny(), back_end="kernel")).startswith("C++ kernel")


@pytest.mark.parametrize("platform", ["cpu", "gpu"])
def test_a_missing_kernel_warns_each_time_unless_xla_was_chosen(platform, loading_anew):
    loading_anew.setattr(library, "_find", lambda name: None)
    for _ in range(2):
        with pytest.warns(UserWarning, match="was not built, so the slower XLA"):
            assert back_end_name(load_rows(tiny(), platform)) == "XLA"
    with pytest.raises(ValueError, match="was not built"):
        load_rows(tiny(), platform, "kernel")
    with warnings.catch_warnings(action="error"):
        load_rows(tiny(), platform, "xla")


def test_a_classic_method_warns_too(loading_anew):
    loading_anew.setattr(library, "_find", lambda name: None)
    with warnings.catch_warnings(action="error"), pytest.raises(UserWarning, match="not built"):
        CARTRegressor().fit(*tiny_table())


def test_a_kernel_of_another_version_is_refused(loading_anew):
    loading_anew.setattr(library, "_version_of", lambda functions: "0.0.1")
    with pytest.warns(UserWarning, match=f"version 0.0.1 .* not {bcart_jax.__version__}"):
        assert back_end_name(load_rows(tiny())) == "XLA"


def test_a_damaged_kernel_is_refused(loading_anew, tmp_path):
    (tmp_path / "kernel.so").write_text("damaged")
    loading_anew.setattr(library, "_find", lambda name: tmp_path / "kernel.so")
    with pytest.warns(UserWarning, match="does not load here"):
        assert back_end_name(load_rows(tiny())) == "XLA"


def test_workers_take_a_card_only_as_they_need_it():
    def setting():
        importlib.import_module("bcart_jax")
        return os.environ.get("XLA_PYTHON_CLIENT_PREALLOCATE")

    assert joblib.Parallel(2)([joblib.delayed(setting)()]) == ["false"]
