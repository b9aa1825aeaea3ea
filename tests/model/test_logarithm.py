import jax
import numpy as np
from scipy.special import gammaln

from bcart_jax._model.logarithm import vector_log, vector_log_gamma


def test_the_vector_log_is_as_good_as_the_c_library(x64):
    x = np.concatenate([np.geomspace(1e-300, 1e300, 5_000), np.linspace(0.5, 2, 5_000)])
    np.testing.assert_allclose(jax.jit(vector_log)(x), np.log(x), rtol=1e-15)


def test_the_vector_log_gamma_matches_scipy(x64):
    x = np.concatenate([np.geomspace(1e-30, 1e30, 5_000), np.linspace(0.1, 20, 5_000)])
    np.testing.assert_allclose(jax.jit(vector_log_gamma)(x), gammaln(x), rtol=1e-14, atol=1e-13)
