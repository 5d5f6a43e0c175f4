from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from latentzoo import identification as rules

seeds = st.integers(0, 10_000).map(np.random.default_rng)


@given(seeds, st.integers(1, 9))
def test_the_anchor_ignores_order_and_overall_sign(rng, size):
    loadings, names, order = rng.normal(size=size), np.array([f"q{j}" for j in range(size)]), rng.permutation(size)
    assert (
        names[rules.choose_anchor(loadings, names)] == names[order][rules.choose_anchor(-loadings[order], names[order])]
    )


def test_orienting_flips_the_odd_quantities_together():
    draws = {"loading": np.array([[1.0, -2], [-1, 2]]), "slope": np.array([3.0, -3]), "sigma": np.array([1.0, 2])}
    found = rules.orient(draws, rules.signs(draws["loading"][:, 0]), ["loading", "slope"])
    assert [x.tolist() for x in found.values()] == [[[1, -2], [1, -2]], [3, 3], [1, 2]]


@given(seeds, st.integers(2, 6))
def test_the_structural_form_reproduces_the_shared_factors_covariance(rng, size):
    covariance = rng.uniform(0.1, 2) + np.diag(rng.uniform(0.1, 2, size))
    matrix, sd = rules.structural_form(covariance)
    root = np.linalg.inv(np.eye(size) - matrix) * sd
    np.testing.assert_allclose(root @ root.T, covariance)
    np.testing.assert_allclose(np.diag(matrix), 0, atol=1e-12)


@pytest.mark.parametrize(
    ("sets", "expected"), [([{0}, {1}], [1, 1]), ([{0, 1}, {1, 2}, {0, 2}], [1, 1, 1]), ([{0}, {0, 1}], [1, 0])]
)
def test_theorem_one_on_the_papers_patterns(sets, expected):
    assert (
        rules.identified_factors(np.array([[k in own for k in range(len(expected))] for own in sets])).tolist()
        == expected
    )


@given(seeds)
def test_theorem_one_is_the_intersection_rule(rng):
    q = rng.random((5, 3)) < 0.5
    for k, found in enumerate(rules.identified_factors(q)):
        sets = [set(np.flatnonzero(row)) for row in q if row[k]]
        assert found == (bool(sets) and set.intersection(*sets) == {k}) == (rules.support(q)[k] > 0)


@given(seeds, st.integers(1, 4), st.integers(1, 5))
def test_the_kruskal_rank_is_what_its_definition_says(rng, rows, columns):
    matrix = rng.integers(-1, 2, (rows, columns)).astype(float)
    independent = [
        all(np.linalg.matrix_rank(matrix[:, c]) == k for c in combinations(range(columns), k))
        for k in range(1, columns + 1)
    ]
    assert rules.kruskal_rank(matrix) == sum(independent) == rules.signal_rank(matrix)


def test_the_capacity_of_blocks():
    assert [rules.most_factors(widths) for widths in ([1, 1, 1], [2, 2, 2], [4, 4, 4], [9, 1, 1], [2] * 6)] == [
        1,
        2,
        5,
        1,
        5,
    ]
    assert rules.most_factors([4, 4, 4], correlated=True) == 4


@given(seeds, st.integers(1, 5))
def test_alignment_undoes_any_order_and_signs(rng, size):
    reference = rng.normal(size=(8, size))
    mixed = reference[:, rng.permutation(size)] * rng.choice([-1, 1], size)
    order, sign = rules.align(mixed, reference)
    np.testing.assert_allclose(mixed[:, order] * sign, reference)
    assert sorted(rules.align(rng.normal(size=(8, size)), reference)[0]) == list(range(size))
