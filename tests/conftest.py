import os
from importlib.metadata import version
from pathlib import Path

# Each worker has one core. Workers, the programs that they start and later runs share what they
# compile. The folder is safe to delete.
CACHE = Path(__file__).parents[1] / ".programs_cache"
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(CACHE))
os.environ.setdefault("BCART_CACHE_DIR", os.environ["JAX_COMPILATION_CACHE_DIR"])
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Most of the tests' time is compiling. These, and the older emitters, take about half as long.
FLAGS = "--xla_cpu_prefer_vector_width=128 --xla_cpu_parallel_codegen_split_count=1"
if version("jaxlib").startswith("0.10."):
    FLAGS += " --xla_cpu_use_fusion_emitters=false"
os.environ.setdefault("XLA_FLAGS", FLAGS)

import jax
import pytest
from hypothesis import settings

from bcart_jax import cache_programs
from bcart_jax._estimators import interrupts

cache_programs()
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes():
    """The day's first import of ArviZ writes a file, and fails if two workers do so at once."""
    import arviz  # noqa: F401


@pytest.fixture(autouse=True)
def no_earlier_ctrl_c(monkeypatch):
    """All the tests of a worker are one program, which a second Ctrl-C would stop."""
    monkeypatch.setattr(interrupts, "_interrupted", [])


@pytest.fixture
def x64():
    """For tests that call the inner layers, which leave 64-bit mode to their caller."""
    with jax.enable_x64():
        yield
