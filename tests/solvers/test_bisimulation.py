"""States with the same equation share their exact work, and no others do."""

import random
from fractions import Fraction
from functools import cache, partial

import numpy as np
import pytest
from flint import fmpq

from mdpc.base.numbers.numerals import from_python, to_python
from mdpc.model.graph import INDEX, Graph, offsets
from mdpc.model.numbers import objects
from mdpc.native import interning as numbering
from mdpc.solvers.bellman_operator import BellmanOperator
from mdpc.solvers.exact import bisimulation
from mdpc.solvers.exact.backward_induction import induct
from mdpc.solvers.exact.policy_iteration import iterate_policy, policy_values
from mdpc.solvers.exact.state_elimination import Budget
from tests.solvers import brute_force as brute

shared = cache(from_python)


@pytest.fixture(autouse=True)
def even_in_small_models(monkeypatch):
    for module in (numbering, bisimulation):
        monkeypatch.setattr(module, "FEW", 0)


def relatives(seed):
    """Copies of a model, and some that differ from it in one reward or one successor."""
    rng = random.Random(seed)
    mdp = brute.random_mdp(rng, most_states=4, rewards=(0, 0, 0, 1, -2))
    family = [[list(choices) for choices in mdp] for _ in range(8)]
    for is_reward, relative in enumerate(family[-2:]):
        choices = rng.choice([choices for choices in relative if choices])
        reward, law = choices[0]
        *kept, (last, chance) = law.items()
        moved = dict([*kept, (last if None in law else None, chance)])
        choices[0] = (reward + 1, law) if is_reward else (reward, moved)
    return family


def side_by_side(family, discount):
    size = len(family[0])
    choices = [(n * size, *x) for n, mdp in enumerate(family) for state in mdp for x in state]
    end = size * len(family)
    successors = [end if to is None else base + to for base, _, law in choices for to in law]
    graph = Graph(
        offsets([len(state) for mdp in family for state in mdp]),
        offsets([len(law) for _, _, law in choices]),
        np.array(successors, INDEX),
    )
    chances = objects(shared(chance) for _, _, law in choices for chance in law.values())
    return BellmanOperator(
        graph, chances, objects(shared(x) for _, x, _ in choices), shared(discount)
    )


def first_choices(graph):
    return np.where(graph.is_terminal(), -1, graph.first_choice[:-1].astype(int))


def test_the_optimum_and_all_best_choices():
    discount = Fraction(9, 10)
    for seed in range(25):
        family = relatives(seed)
        terms = side_by_side(family, discount)
        values, _, best = iterate_policy(terms, first_choices(terms.graph), Budget())
        expected, ties = [], []
        for mdp in family:
            optimum, _ = brute.optimum(mdp, partial(brute.values_of, discount=discount))
            expected += optimum
            for value, choices in zip(optimum, mdp, strict=True):
                ties += [brute.q_value(x, optimum, discount) == value for x in choices]
        assert list(map(to_python, values)) == expected, seed
        assert best.tolist() == ties, seed


def test_totals_without_a_discount():
    ending = 0
    for seed in range(100):
        family = relatives(seed)
        terms = side_by_side(family, 1)
        policy = first_choices(terms.graph)
        chains = [brute.chain_of(mdp, [0 if x else None for x in mdp]) for mdp in family]
        values = policy_values(terms, policy, Budget())
        paid = [[(int(bool(law)), law) for _, law in chain] for chain in chains]
        if any(float("inf") in brute.total(chain) for chain in paid):
            assert values is None, seed
            continue
        ending += 1
        assert list(map(to_python, values)) == [x for c in chains for x in brute.total(c)], seed
        merged = bisimulation.chain_quotient(terms.following(policy))
        assert merged.terms.graph.state_count <= 3 * len(family[0])
    assert ending > 20


@pytest.mark.parametrize("discount", [1, Fraction(9, 10)])
def test_a_horizon(discount):
    for seed in range(25):
        family, expected = relatives(seed), []
        for mdp in family:
            values = [Fraction(1, 3) * bool(choices) for choices in mdp]
            for _ in range(5):
                q = [[brute.q_value(x, values, discount) for x in choices] for choices in mdp]
                values = [max(row, default=0) for row in q]
            expected += values
        last = objects(shared(Fraction(1, 3) * bool(x)) for mdp in family for x in mdp)
        found = induct(side_by_side(family, discount), last, 5)
        assert list(map(to_python, found)) == expected, seed


@pytest.mark.parametrize("few", [0, 10**6])
@pytest.mark.parametrize("size", [0, 50, 30_000])
def test_equal_rows_are_numbered_as_first_seen(size, few, monkeypatch):
    monkeypatch.setattr(numbering, "FEW", few)
    rng = np.random.default_rng(size)
    floats, picks = rng.integers(size // 10 + 1, size=size) / 4, rng.integers(3, size=size)
    leaders, place = numbering.equal_rows(floats, objects([fmpq(1, 2), fmpq(1, 3), 0])[picks])
    known = {}
    assert place.tolist() == [
        known.setdefault(x, len(known)) for x in zip(floats, picks, strict=True)
    ]
    assert leaders.tolist() == np.unique(place, return_index=True)[1].tolist()
