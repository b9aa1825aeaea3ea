"""Every install has the C++ kernel. Without the CUDA one, a GPU runs on XLA and says so."""

import warnings

import jax
import pytest

import bcart_jax
from bcart_jax._native import back_end_name, devices, library, load_rows
from tests.problems import tiny


@pytest.fixture
def loading_anew(monkeypatch):
    monkeypatch.setattr(library, "_load", library._load.__wrapped__)
    return monkeypatch


def test_the_kernel_was_built_and_loads():
    assert back_end_name(load_rows(tiny(), back_end="kernel")).startswith("C++ kernel")


def test_a_missing_cuda_kernel_warns_each_time_unless_xla_was_chosen(loading_anew):
    loading_anew.setattr(library, "_find", lambda name: None)
    for _ in range(2):
        with pytest.warns(
            UserWarning, match="was not built, so a slower back end.*nvcc on the PATH"
        ):
            assert back_end_name(load_rows(tiny(), "gpu")) == "XLA"
    with pytest.raises(ValueError, match="was not built"):
        load_rows(tiny(), "gpu", "kernel")
    with warnings.catch_warnings(action="error"):
        load_rows(tiny(), "gpu", "xla")


def test_the_warning_points_to_the_log_of_a_failed_build(loading_anew):
    loading_anew.setattr(library, "_find", {"_cuda_kernel.log": "here/_cuda_kernel.log"}.get)
    with pytest.warns(UserWarning, match="what nvcc printed in here/_cuda_kernel.log"):
        load_rows(tiny(), "gpu")


def test_a_missing_kernel_is_an_error_with_its_remedy(loading_anew):
    loading_anew.setattr(library, "_find", lambda name: None)
    with pytest.raises(OSError, match=r"was not built\. Reinstall"):
        load_rows(tiny())


def test_a_kernel_of_another_version_is_refused(loading_anew):
    loading_anew.setattr(library, "_version_of", lambda functions: "0.0.1")
    with pytest.raises(OSError, match=f"version 0.0.1 .* not {bcart_jax.__version__}"):
        load_rows(tiny())


def test_a_damaged_kernel_is_refused(loading_anew, tmp_path):
    (tmp_path / "kernel.so").write_text("damaged")
    loading_anew.setattr(library, "_find", lambda name: tmp_path / "kernel.so")
    with pytest.raises(OSError, match="does not load here"):
        load_rows(tiny())


@pytest.mark.skipif(jax.default_backend() == "gpu", reason="JAX sees a GPU")
@pytest.mark.parametrize(
    ("plugin", "advice"), [(None, r"\[cuda13\]"), ("jax_cuda13_plugin", "plugin is installed")]
)
def test_the_advice_for_an_unseen_gpu_suits_what_is_installed(plugin, advice, monkeypatch):
    monkeypatch.setattr(devices, "find_spec", lambda name: name == plugin)
    with pytest.raises(ValueError, match=advice):
        devices.find_devices("gpu")
