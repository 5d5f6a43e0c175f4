import numpy as np
import pymc as pm
import pytest
from scipy import stats

import latentzoo as lz
from latentzoo.priors import Parameter, transforms
from latentzoo.priors.correlation import correlation_factor, free_numbers
from latentzoo.priors.covariance import from_entries, to_entries
from latentzoo.priors.links import Basis
from latentzoo.priors.neighbours import lags, precision_root
from latentzoo.priors.prior import FAMILIES
from latentzoo.priors.sources import law


@pytest.mark.parametrize("name", [name for name, (support, *_) in FAMILIES.items() if support != "correlation"])
def test_each_prior_is_pymcs(name):
    _, needed, optional = FAMILIES[name]
    arguments = dict(zip(needed + optional, (2.5, 0.7, 1.3)))
    expected = pm.logp(getattr(pm, name).dist(**arguments), 0.4).eval(mode="FAST_COMPILE")
    assert lz.Prior(name, **arguments).frozen({}).logpdf(0.4) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("Norml", {}, "Did you mean 'Normal'"),
        ("Normal", {"sd": 1}, "argument 'sd'"),
        ("Normal", {"sigma": 0}, "positive"),
        ("Gamma", {"alpha": 1}, "needs 'beta'"),
    ],
)
def test_a_bad_prior_is_named(name, arguments, message):
    with pytest.raises(lz.InputError, match=message):
        lz.Prior(name, **arguments)


def test_the_neighbour_process_is_close_to_the_matern_within_series_and_independent_between():
    time = np.tile(np.cumsum(np.random.default_rng(1).uniform(0.5, 2, 30)), 2)
    root = precision_root(lags(time, np.repeat([0, 1], 30)), 4.0, 0.0).toarray()
    scaled = np.sqrt(3) * abs(time[:30, None] - time[:30]) / 4
    np.testing.assert_allclose(
        np.linalg.inv(root.T @ root), np.kron(np.eye(2), (1 + scaled) * np.exp(-scaled)), atol=0.01
    )


@pytest.mark.parametrize("inputs", [1, 2])
def test_the_link_basis_reproduces_its_kernel_and_its_slopes(inputs):
    basis, x = Basis(inputs, 5.0, 6.0), np.random.default_rng(1).uniform(-2, 2, (inputs, 12))
    scaled = basis.values(list(x)) * basis.prior_sd(np.array([1.5]), np.array([0.9]))
    squared = np.sum((x[:, :, None] - x[:, None]) ** 2, axis=0)
    np.testing.assert_allclose(scaled @ scaled.T, 1 + x.T @ x + 1.5**2 * np.exp(-squared / (2 * 0.81)), atol=1e-4)
    moved = basis.values([x[0] + 1e-7, *x[1:]])
    np.testing.assert_allclose(basis.values(list(x), 0), (moved - basis.values(list(x))) / 1e-7, atol=1e-4)


def test_a_source_has_mean_zero_and_variance_one():
    own, x = law(np.array([[1.0, 0, -2]]), np.array([[2.0, 4]]), 3), np.linspace(-10, 14, 2001)
    moments = [np.trapezoid(own.density(x)[0] * x**k, x) for k in range(4)]
    np.testing.assert_allclose(moments, [1, 0, 1, own.skew()[0]], atol=1e-8)


def test_the_free_numbers_density_is_lkj():
    # Each row's density is Student's, and under LKJ(eta) every correlation is Beta(eta + size / 2 - 1).
    rng, size, eta = np.random.default_rng(1), 4, 2
    rows = [rng.normal(size=(4000, i)) / np.sqrt(rng.chisquare(size + 2 * eta - 1 - i, (4000, 1))) for i in range(size)]
    factor = correlation_factor(np.hstack(rows), size)
    np.testing.assert_allclose(free_numbers(factor @ factor.mT), np.hstack(rows), atol=1e-8)
    for correlation in (factor @ factor.mT)[:, *np.triu_indices(size, 1)].T:
        assert stats.kstest(correlation, stats.beta(3, 3, -1, 2).cdf).pvalue > 0.001


@pytest.mark.parametrize("name", [name for name, (support, *_) in FAMILIES.items() if support != "correlation"])
def test_the_density_that_is_sampled_is_scipys_with_its_jacobian(name):
    _, needed, optional = FAMILIES[name]
    parameter = Parameter("x", lz.Prior(name, **dict(zip(needed + optional, (2.5, 0.7, 1.3)))), {"k": range(2)})

    def gap(free):
        x = parameter.constrain(free)
        expected = parameter.prior.frozen({}).logpdf(x).sum() + parameter.positive * free.sum()
        return parameter.log_density(free, {"x": x}) - expected

    assert gap(np.array([0.3, -1.0])) == pytest.approx(gap(np.array([1.5, 0.2])))


@pytest.mark.parametrize(
    ("prior", "transform"),
    [
        (lz.Prior("Cauchy", alpha=0, beta=1), transforms.HEAVY_TAILED),
        (lz.Prior("HalfNormal", sigma=0.3), transforms.SMALL_SD),
    ],
)
def test_a_transform_leaves_the_prior_as_it_is(prior, transform):
    parameter, free = Parameter("x", prior, transform=transform), np.linspace(-12, 12, 4001)
    values = parameter.constrain(free)
    mass = np.exp([parameter.log_density(u, {"x": x}) for u, x in zip(free, values)])
    np.testing.assert_allclose((np.cumsum(mass) - mass / 2) / mass.sum(), prior.frozen({}).cdf(values), atol=1e-4)
    np.testing.assert_allclose(parameter.unconstrain(values[1500:2500]), free[1500:2500], atol=1e-9)


def test_covariance_entries_map_back_with_their_jacobian():
    def mapped(entries):
        *parts, log_jacobian = from_entries(entries[:5], entries[5:], [3, 2])
        return np.concatenate(parts), log_jacobian

    def gap(entries):
        slopes = [(mapped(entries + step)[0] - mapped(entries - step)[0]) / 2e-7 for step in 1e-7 * np.eye(9)]
        np.testing.assert_allclose(np.concatenate(to_entries(*np.split(mapped(entries)[0], [5]), [3, 2])), entries)
        return np.linalg.slogdet(slopes)[1] - mapped(entries)[1]

    roomy, tight = (
        np.array([0.5, 0.4, 0.6, 1, 1, 0.1, -0.2, 0.1, 0.3]),
        np.array([0.02, 0.01, 0.2, 0.1, 0.1, 0.015, 0, 0.01, 0.09]),
    )
    assert gap(roomy) == pytest.approx(gap(tight), abs=1e-5)
