"""Occupancy measures, against dense linear algebra."""

import pickle
import random
from fractions import Fraction

import numpy as np
import pytest

import mdpc
from tests.solvers import brute_force as brute

OBJECTIVES = ("discount 0.9", "discount 1", "discount 0.5\nhorizon 4", "average reward")


def transitions(mdp, solution, is_absorbing):
    """The policy's matrix, and its probability of each action in each state."""
    matrix, shares = np.zeros((len(mdp),) * 2), {}
    for state, choices in enumerate(mdp):
        decision = solution.policy[f"s{state}"]
        matrix[state, state] = is_absorbing and not choices
        mix = {decision: 1} if isinstance(decision, str) else decision or {}
        for action, share in mix.items():
            shares[state, action] = float(share)
            for successor, chance in choices[int(action[1:])][1].items():
                if successor is not None:
                    matrix[state, successor] += share * chance
    return matrix, shares


def dense(mdp, solution):
    objective, size = solution.model.objective, len(mdp)
    mass, discount = np.eye(size)[0], solution.model.discount
    if objective.horizon:
        states, pairs = np.zeros(size), {}
        for step in solution.each_step():
            matrix, shares = transitions(mdp, step, False)
            for key, share in shares.items():
                pairs[key] = pairs.get(key, 0) + mass[key[0]] * share
            states, mass = states + mass, discount * mass @ matrix
        return states, pairs
    matrix, shares = transitions(mdp, solution, objective.is_per_step)
    if objective.is_per_step:
        states = mass @ np.linalg.matrix_power((matrix + np.eye(size)) / 2, 2**16)
    else:
        states = np.linalg.solve(np.eye(size) - (discount - 1e-12) * matrix.T, mass)
        states[states > 1e7] = np.inf
    return states, {key: states[key[0]] * share for key, share in shares.items()}


@pytest.mark.filterwarnings("ignore::mdpc.SpecWarning")
@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("policy", [None, "uniform"])
def test_random_models(objective, policy):
    rng = random.Random(1)
    for _ in range(15):
        mdp = brute.random_mdp(rng, 6, rewards=(-1, 0), ending=rng.choice([0, 0.3]))
        model = mdpc.parse(brute.as_spec(mdp, objective))
        for mode in ("exact", "numeric"):
            solution = (
                mdpc.evaluate(model, policy, mode=mode) if policy else mdpc.solve(model, mode=mode)
            )
            states, pairs = dense(mdp, solution)
            wanted = {f"s{state}": visits for state, visits in enumerate(states)}
            for state, action in solution.Q:
                wanted[state, action] = pairs.get((int(state[1:]), action), 0)
            for key, visits in wanted.items():
                lower, upper = solution.occupancy.bounds(key)
                assert solution.occupancy[key] == pytest.approx(visits, abs=1e-6)
                assert lower - 1e-7 <= visits <= upper + 1e-7
                assert isinstance(lower, Fraction) == (mode == "exact" and visits < np.inf)


QUEUE = """
average reward
var n in 0..2000
start n = 0
action wait {
  reward n
  0.3: n' = min(n + 1, 2000)
  0.4: n' = max(n - 1, 0)
  otherwise: stay
}
"""


def test_a_long_queue_has_its_geometric_stationary_distribution():
    occupancy = mdpc.solve(mdpc.parse(QUEUE)).occupancy
    for n in (0, 1, 10, 50):
        lower, upper = occupancy.bounds(f"n={n}")
        assert lower <= 0.25 * 0.75**n <= upper <= lower + 1e-6 * 0.25


def test_visits_weigh_the_rewards_to_the_start_value():
    solution = mdpc.solve(mdpc.load("specs/tandem_queue.mdp", {"SIZE": 39}))
    occupancy = pickle.loads(pickle.dumps(solution.occupancy))
    paid = occupancy.actions.vector.floats @ solution.model.dynamics.reward.rounded.values
    assert -paid == pytest.approx(solution.start_value, rel=1e-6)
    assert occupancy[0, 1] == occupancy["front=0,back=1"] > 0
    assert occupancy[0, 1, solution.policy[0, 1]] == pytest.approx(occupancy[0, 1])
