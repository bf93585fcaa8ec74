"""Every solver against all deterministic policies of small random models."""

import math
import os
import random
from fractions import Fraction
from functools import partial

import pytest

import mdpc
from tests.solvers import brute_force as brute

pytestmark = pytest.mark.filterwarnings("ignore::mdpc.SpecWarning")

SEEDS = range(int(os.environ.get("MDPC_RANDOM_MODELS", "60")))
REWARDS = {"both": (-2, -1, 0, 0, 1, 3), "gains": (0, 0, 0, 1, 2), "costs": (0, 0, -1, -2)}


def policy_of(solution, mdp):
    return [int(solution.policy[f"s{n}"][1:]) if choices else None for n, choices in enumerate(mdp)]


def assert_matches(solution, mdp, values, following, discount):
    largest = max((abs(x) for x in values if abs(x) != math.inf), default=0)
    for number, choices in enumerate(mdp):
        state = f"s{number}"
        q = {f"a{n}": brute.q_value(x, following, discount) for n, x in enumerate(choices)}
        best = {action for action in q if q[action] == max(q.values())}
        lower, upper = solution.V.bounds(state)
        assert lower <= values[number] <= upper
        assert lower == upper or upper - lower <= max(1e-6 * largest, 1e-279)
        for action, value in q.items():
            lower, upper = solution.Q.bounds(state, action)
            assert lower <= value <= upper
            lower, upper = solution.advantage.bounds(state, action)
            assert lower <= (0 if value == values[number] else value - values[number]) <= upper
        assert solution.best[state] >= best
        if solution.mode == "exact":
            assert solution.V[state] == values[number]
            assert solution.best[state] == best


def has_undefined_q(mdp, values):
    ends = [{values[t] for t in law if t is not None} for state in mdp for _, law in state]
    return any({math.inf, -math.inf} <= successors for successors in ends)


@pytest.mark.parametrize("rewards", REWARDS)
@pytest.mark.parametrize("discount", ["0", "0.9", "0.99999", "1"])
def test_optimum(discount, rewards):
    gamma = Fraction(discount)
    evaluate = partial(brute.values_of, discount=gamma)
    for seed in SEEDS if gamma == 1 else SEEDS[::4]:
        mdp = brute.random_mdp(random.Random(seed), rewards=REWARDS[rewards])
        model = mdpc.parse(brute.as_spec(mdp, f"discount {discount}"))
        values, any_undefined = brute.optimum(mdp, evaluate)
        for mode in ("exact", "numeric"):
            try:
                solution = mdpc.solve(model, mode=mode)
            except mdpc.SpecError:
                assert any_undefined or has_undefined_q(mdp, values), seed
                continue
            assert solution.mode == mode
            assert_matches(solution, mdp, values, values, gamma)
            attained = evaluate(brute.chain_of(mdp, policy_of(solution, mdp)))
            for number, value in enumerate(attained):
                if values[number] != -math.inf:
                    assert value >= solution.V.bounds(f"s{number}")[0], seed
            assert any("inf" in note for note in solution.notes) == (math.inf in map(abs, values))


@pytest.mark.parametrize("discount", ["0.9", "1"])
def test_uniform_policy(discount):
    gamma = Fraction(discount)
    for seed in SEEDS[::2]:
        mdp = brute.random_mdp(random.Random(seed))
        chain = []
        for choices in mdp:
            targets = {t for _, law in choices for t in law}
            law = {t: sum(x.get(t, 0) for _, x in choices) / len(choices) for t in targets}
            chain.append((sum(r / len(choices) for r, _ in choices), law))
        values = brute.values_of(chain, gamma)
        model = mdpc.parse(brute.as_spec(mdp, f"discount {discount}"))
        for mode in ("exact", "numeric"):
            if brute.UNDEFINED in values or has_undefined_q(mdp, values):
                with pytest.raises(mdpc.SpecError, match="undefined"):
                    mdpc.evaluate(model, "uniform", mode=mode)
            else:
                solution = mdpc.evaluate(model, "uniform", mode=mode)
                assert_matches(solution, mdp, values, values, gamma)


@pytest.mark.parametrize("discount", ["0.9", "1"])
def test_every_step_of_a_horizon(discount):
    gamma, horizon = Fraction(discount), 4
    for seed in SEEDS[::4]:
        mdp = brute.random_mdp(random.Random(seed))
        steps = [[7 * bool(choices) for choices in mdp]]
        for _ in range(horizon):
            q = [[brute.q_value(x, steps[0], gamma) for x in choices] for choices in mdp]
            steps.insert(0, [max(row, default=0) for row in q])
        objective = f"discount {discount}\nhorizon {horizon}\nfinal reward 7"
        model = mdpc.parse(brute.as_spec(mdp, objective))
        for mode in ("exact", "numeric"):
            first = mdpc.solve(model, mode=mode)
            for step, solution in enumerate(first.every_step()):
                assert_matches(solution, mdp, steps[step], steps[step + 1], gamma)
                assert_matches(first.at_step(step), mdp, steps[step], steps[step + 1], gamma)
            assert first.at_step(horizon).V["s0"] == pytest.approx(7)


def bias_of(chain, gain):
    """The limit of V - g / (1 - γ), from a discount so close to 1 that the rest is negligible."""
    leak = Fraction(1, 10**40)
    values = brute.discounted(chain, 1 - leak)
    return [(v - g / leak).limit_denominator(10**15) for v, g in zip(values, gain, strict=True)]


@pytest.mark.parametrize("rewards", REWARDS)
@pytest.mark.parametrize("ending", [0, 0.1])
def test_average_reward(ending, rewards, monkeypatch):
    if ending:
        monkeypatch.setattr("mdpc.solvers.exact.average_reward._PLAIN_GAIN_ROUNDS", 0)
    for seed in SEEDS[::4]:
        mdp = brute.random_mdp(random.Random(seed), rewards=REWARDS[rewards], ending=ending)
        model = mdpc.parse(brute.as_spec(mdp, "average reward"))
        gain, _ = brute.optimum(mdp, brute.average)
        chains = [brute.chain_of(mdp, policy) for policy in brute.policies(mdp)]
        biases = [bias_of(chain, gain) for chain in chains if brute.average(chain) == gain]
        best_bias = [max(column) for column in zip(*biases, strict=True)]
        for mode in ("exact", "numeric"):
            solution = mdpc.solve(model, mode=mode)
            chain = brute.chain_of(mdp, policy_of(solution, mdp))
            assert brute.average(chain) == gain, seed
            for number, bias in enumerate(bias_of(chain, gain)):
                lower, upper = solution.V.bounds(f"s{number}")
                assert lower <= gain[number] <= upper <= lower + 1e-5
                lower, upper = solution.bias.bounds(f"s{number}")
                assert lower <= bias <= upper <= lower + 1e-3, seed
                assert mode == "numeric" or bias == best_bias[number]
