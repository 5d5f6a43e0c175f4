import numpy as np
import pytest
from scipy.special import ndtr

from latentzoo.compiler.jit import kernel
from latentzoo.numerics import batched, lanes, lapack, special


@kernel
def functions(x):
    out = np.empty((3, len(x)))
    for i in range(0, len(x), lanes.WIDTH):
        z = lanes.load(x, i)
        lanes.store(out, i, special.exp(z))
        lanes.store(out, len(x) + i, special.log(abs(z)))
        lanes.store(out, 2 * len(x) + i, special.normal_tail(z)[0])
    return out


@kernel
def inverses(matrices, large):
    log_determinant = np.zeros(matrices.shape[2])
    batched.invert(matrices, log_determinant)
    return log_determinant, lapack.cholesky(large), lapack.inverse(large)


def test_special_functions_match_scipy():
    x = np.linspace(-35, 35, 800)
    np.testing.assert_allclose(functions(x), [np.exp(x), np.log(abs(x)), ndtr(-abs(x))], rtol=1e-12)


@pytest.mark.parametrize("size", [1, 37, lapack.SMALL + 1])
def test_inverses_match_numpy(size):
    rng = np.random.default_rng(1)
    small, large = (root @ root.mT for root in (rng.normal(size=(16, 5, 9)), rng.normal(size=(size, 2 * size))))
    matrices = np.ascontiguousarray(small.T)
    each, whole, inverse = inverses(matrices, large.copy())
    np.testing.assert_allclose(matrices.T, np.linalg.inv(small))
    np.testing.assert_allclose([*each, whole], [*np.linalg.slogdet(small)[1], np.linalg.slogdet(large)[1]])
    np.testing.assert_allclose(inverse[:, :size], np.linalg.inv(large), atol=1e-12)
