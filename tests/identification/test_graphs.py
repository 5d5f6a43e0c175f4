"""The theory's claims, on random models with exact mixing matrices."""

from itertools import permutations

import numpy as np
import pytest

from latentzoo.identification import Graph, equivalent_models, without_errors
from latentzoo.identification.equivalence import Choice, blocks
from latentzoo.identification.graphs import ZERO


def random_model(seed, most=6):
    rng = np.random.default_rng(seed)
    columns = rng.integers(2, most + 1)
    size = columns + rng.integers(0, 4 if most > 4 else 3)
    rank = rng.permutation(size) - size * (np.arange(size) >= columns) * rng.integers(0, 2)
    edges = (rank[:, None] > rank) & (rng.random((size, size)) < rng.uniform(0.3, 0.9))
    return Graph(
        edges * rng.uniform(0.5, 1.5, edges.shape) * rng.choice([-1, 1], edges.shape), rng.random(columns) < 0.5
    )


def faithful(seed, most=6):
    """Canonical, with weights drawn afresh: those that the reduction makes are proportional."""
    model = random_model(seed, most).canonical()[0]
    return Graph(model.weights * np.random.default_rng(seed).uniform(0.5, 1.5, model.weights.shape), model.measured)


MODELS = [faithful(seed) for seed in range(600)]
MINIMAL = [model for model in MODELS if model.is_minimal()]


def directions(mixing):
    """The columns, up to order and scale."""
    mixing = mixing[:, abs(mixing).max(axis=0, initial=0) > ZERO]
    leading = mixing[np.argmax(abs(mixing) > ZERO, axis=0), range(mixing.shape[1])]
    return sorted(map(tuple, (mixing / leading).T.round(6) + 0.0))


def members(model, direct):
    return equivalent_models(model.reduced_mixing(), model.measured, direct)


def pairs(choice):
    return frozenset(zip(choice.centers, choice.noises))


def test_the_random_models_cover_the_hard_cases():
    assert len(MODELS) - len(MINIMAL) > 20
    assert sum(len(members(model, True)) > 1 for model in MINIMAL) > 50
    assert sum(len(members(model, False)) > len(members(model, True)) for model in MINIMAL) > 50


def test_the_canonical_form_keeps_the_total_effects_between_columns():
    for model in map(random_model, range(200)):
        totals = [
            np.linalg.inv(np.eye(len(g.weights)) - g.weights)[: model.columns, : model.columns]
            for g in (model, model.canonical()[0])
        ]
        np.testing.assert_allclose(*totals, atol=1e-9)


def test_measurement_errors_can_be_told_from_the_other_sources():
    for model in MODELS:
        assert directions(without_errors(model.mixing(), model.measured)) == directions(model.reduced_mixing())


def test_every_returned_model_is_acyclic_and_reproduces_the_mixing_matrix():
    for model in MODELS:
        assert members(model, False)
        for _, member in members(model, False):
            assert not member.ancestors.trace()
            assert directions(member.mixing()) == directions(model.mixing())


@pytest.mark.parametrize("direct", [False, True])
def test_a_minimal_truth_is_in_both_classes(direct):
    for model in MINIMAL:
        assert any(np.allclose(member.weights, model.weights) for _, member in members(model, direct))


def test_a_model_is_minimal_just_if_no_equivalent_has_fewer_hidden_variables():
    for model in MODELS:
        assert model.is_minimal() == (len(members(model, False)[0][1].weights) == len(model.weights))


@pytest.mark.parametrize("direct", [False, True])
def test_graphical_and_algebraic_groups_coincide(direct):
    for model in MINIMAL:
        column = {variable: place for place, variable in enumerate(model.sources)}
        graphical = {
            (row, column[source])
            for group in model.groups(direct)
            for row in group
            for source in group
            if row < model.columns and source in column
        }
        found = members(model, direct)
        assert graphical == set().union(*(pairs(choice) for choice, _ in found))
        assert len(found) == np.prod(
            [sum(row < model.columns for row in g) * sum(v in column for v in g) for g in model.groups(direct)]
        )


def test_the_ancestral_class_equals_a_brute_force_search():
    for model in (faithful(seed, most=4) for seed in range(150)):
        reduced, found = model.reduced_mixing(), set()
        for mask in range(2**model.columns):
            centers = [i for i in range(model.columns) if mask >> i & 1]
            if not set(np.flatnonzero(~model.measured)) <= set(centers):
                continue
            for noises in permutations(range(reduced.shape[1]), len(centers)):
                if (abs(reduced[centers, noises]) < ZERO).any() or abs(
                    np.linalg.det(reduced[np.ix_(centers, noises)])
                ) < ZERO:
                    continue
                member = Graph(Choice(tuple(centers), noises).weights(reduced), model.measured)
                if member.ancestors.trace() or np.flatnonzero(~member.mleaf).tolist() != centers:
                    continue
                reach = (member.ancestors | np.eye(len(member.weights), dtype=bool))[: model.columns, member.sources]
                if np.array_equal(abs(member.reduced_mixing()) > ZERO, reach):
                    found.add(frozenset(zip(centers, noises)))
        most = max(map(len, found))
        assert {each for each in found if len(each) == most} == {pairs(choice) for choice, _ in members(model, False)}


def test_a_support_that_no_model_has_is_rejected():
    assert blocks(np.ones((2, 2)) + np.eye(2), np.array([False, False])) is None
