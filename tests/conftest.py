import jax
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def x64():
    """For tests that call the inner layers, which leave 64-bit mode to their caller."""
    with jax.enable_x64():
        yield
