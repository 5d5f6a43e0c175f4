"""Both integrators of a row's latents, against a fine grid."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from latentzoo.likelihoods import factors, propagation, quadrature
from latentzoo.likelihoods.responses import Response, Responses

RNG = np.random.default_rng(1)
COLUMNS = [
    Response("binary", [0, 1], ["0", "1"]),
    Response("ordinal", [1, 2, 3, 4], list("1234")),
    Response("censored", below=-0.3, above=1.0),
    Response("also binary", [0, 1], ["0", "1"]),
    Response("normal"),
]
AT = factors.Factors(
    RNG.normal(0, 0.7, (2, 5, 2)),
    RNG.normal(0, 0.4, (2, 5, 2)),
    np.array([1.0, 0.8, 0.7, 1.0, 0.9]),
    np.array([0.0, -0.8, 0.1, 0.7, 0.0]),
    RNG.normal(0, 0.3, (2, 1, 2)),
)
GIVEN = factors.Regressors(RNG.normal(size=(40, 2)), np.arange(40) % 2, RNG.normal(size=(40, 1)))
RESPONSES = Responses(COLUMNS)
TABLE = RESPONSES.draw(GIVEN.means(AT, RNG.normal(size=(40, 2))), AT.sd, AT.cuts, RNG)
DATA = pd.DataFrame(TABLE, columns=RESPONSES.names).mask(RNG.random((40, 5)) < 0.1)
CELLS = RESPONSES.encode(DATA)
ROWS, PLACE = factors.pack(RESPONSES, DATA, GIVEN, RNG.uniform(0.5, 1.5, 40))
NODES = quadrature.place(AT, ROWS, RNG)


def on_a_grid():
    """Each row's log-likelihood, and the posterior mean of its latents."""
    z = np.stack(np.meshgrid(*[np.linspace(-6, 6, 61)] * 2), -1).reshape(-1, 2)
    means = np.array([GIVEN.means(AT, np.tile(node, (40, 1))) for node in z])
    mass = np.tile(stats.norm.pdf(z).prod(axis=1)[:, None] * 0.2**2, 40)
    for i, j in np.argwhere(~np.isnan(CELLS)):
        law, cell = stats.norm(means[:, i, j], AT.sd[j]), CELLS[i, j]
        if COLUMNS[j].is_graded:
            edges = [-np.inf, *AT.cuts[RESPONSES.cut_edges[j] : RESPONSES.cut_edges[j + 1]], np.inf]
            mass[:, i] *= law.cdf(edges[int(cell) + 1]) - law.cdf(edges[int(cell)])
        else:
            mass[:, i] *= (
                law.cdf(cell)
                if cell == COLUMNS[j].below
                else law.sf(cell)
                if cell == COLUMNS[j].above
                else law.pdf(cell)
            )
    return np.log(mass.sum(axis=0)), mass.T @ z / mass.sum(axis=0)[:, None]


def test_nodes_are_exact_and_propagation_is_close():
    expected, mean = on_a_grid()
    np.testing.assert_allclose(quadrature.likelihood(AT, NODES, False)[2][PLACE], expected, atol=2e-4)
    np.testing.assert_allclose(
        np.sum(NODES.latents() * quadrature.node_weights(AT, NODES)[:, None], axis=2)[PLACE], mean, atol=1e-3
    )
    np.testing.assert_allclose(propagation.pointwise(AT, ROWS)[PLACE], expected, atol=0.02)
    np.testing.assert_allclose(propagation.posterior(AT, ROWS).mean[PLACE], mean, atol=0.02)


@pytest.mark.parametrize(
    ("kernel", "data", "tolerance"), [(quadrature.likelihood, NODES, 1e-6), (propagation.likelihood, ROWS, 5e-3)]
)
def test_the_gradient_matches_finite_differences(kernel, data, tolerance):
    for name, slopes in kernel(AT, data, False)[1]._asdict().items():
        steps = 1e-5 * np.eye(slopes.size).reshape(-1, *slopes.shape)
        values = [
            [kernel(AT._replace(**{name: getattr(AT, name) + side * step}), data, False)[0] for step in steps]
            for side in (1, -1)
        ]
        np.testing.assert_allclose(slopes.ravel(), np.subtract(*values) / 2e-5, atol=tolerance, err_msg=name)
