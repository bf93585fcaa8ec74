"""Whatever decides a claim has been proved, and a claim about nothing is not."""

import os
import random
from fractions import Fraction
from functools import partial

import pytest

import mdpc
from mdpc.claims.checker import Checker, parse_claim
from tests.solvers.random_models import OBJECTIVES, ill_conditioned_spec

pytestmark = pytest.mark.filterwarnings("ignore::mdpc.SpecWarning")

SEEDS = range(int(os.environ.get("MDPC_RANDOM_MODELS", "6")))

FAR_REWARD = """
const N = 2000
average reward
var x in 0..N
start x = 0
action stay  { reward 1 if x == 0 else (1 + 1e-9 if x == N else 0) }
action right when x < N { x' = x + 1 }
action left  when x > 0 { x' = x - 1 }
expect best(x=0) == {stay}
expect right not in best(x=0)
"""

EVEN_STEPS = """
param p in [0, 1] = 0.5
discount 0.9
var x in 0..9
start x = 0
action up { x' = min(x + 2, 8), reward p }
"""


def verdict(spec, claim):
    (outcome,) = mdpc.check(mdpc.parse(spec), claim)
    return outcome.verdict


def test_the_bias_of_a_nearly_optimal_policy_decides_nothing():
    model = mdpc.parse(FAR_REWARD)
    assert "right" in mdpc.solve(model, mode="numeric").best[0]
    assert [outcome.verdict for outcome in mdpc.check(model)] == ["fails", "fails"]


def test_the_bias_does_not_outweigh_a_tiny_gap_in_a_policys_gain():
    spec = """
    average reward
    start fork
    state fork {
      action quick { reward 100, goto low }
      action slow { goto high }
    }
    state low { action stay { reward 1 } }
    state high { action stay { reward 1 + 1e-17 } }
    """
    assert "slow" in mdpc.evaluate(mdpc.parse(spec), "uniform", mode="numeric").best["fork"]


def test_the_optimal_bias_still_tells_actions_apart_numerically():
    spec = FAR_REWARD.replace("1 + 1e-9", "2").replace("2000", "300")
    exact, numeric = (mdpc.solve(mdpc.parse(spec), mode=mode) for mode in ("exact", "numeric"))
    assert dict(numeric.best) == dict(exact.best)


@pytest.mark.parametrize(
    "claim",
    [
        "V(state) < 0 for all states where x == 9",
        "x < 0 for all states where V(state) > 100",
        "x != 9 or V(state) < 0 for all states",
        "x != 9 or V(state) < 0 for all states where V(state) > 0",
        "V(state) < 0 for all states where false",
        "all(V(x=i) < 0 for i in 5..3)",
        "not any(V(x=i) > 0 for i in 0..8 if i > 8)",
        "all(V(x=i) < 0 for i in 0..8 if i > x + 8) for all states",
        "V(state) < 0 for all states where x == 9 for all p",
        "x < 0 for all states where V(state) > 100 for all p",
    ],
)
def test_a_vacuous_claim_is_inconclusive(claim):
    (outcome,) = mdpc.check(mdpc.parse(EVEN_STEPS), claim)
    assert outcome.verdict == "inconclusive" and "says nothing" in outcome.reason


def test_a_claim_may_be_vacuous_in_part():
    assert (
        verdict(EVEN_STEPS, "V(state) > 8 for all states where V(state) > 9 for all p") == "holds"
    )
    assert (
        verdict(EVEN_STEPS, "V(state) > 10 for all states where V(state) > 9 for all p") == "fails"
    )
    assert verdict(EVEN_STEPS, "x != 8 or V(state) == 5 for all states") == "holds"
    assert verdict(EVEN_STEPS, "x % 2 == 0 for all states") == "holds"


def assert_keeps_the_best(numeric, exact, seed):
    for state, best in exact.best.items():
        assert numeric.best[state] >= best, (seed, state)
        assert exact.evaluated or not best or numeric.policy[state] in numeric.best[state], seed


def test_the_best_actions_for_the_average_reward_are_never_ruled_out():
    for seed in range(100, 100 + 5 * len(SEEDS)):
        model = mdpc.parse(ill_conditioned_spec(random.Random(seed), "average reward"))
        for solve in (partial(mdpc.solve, model), partial(mdpc.evaluate, model, "uniform")):
            assert_keeps_the_best(solve(mode="numeric"), solve(mode="exact"), seed)


def claims_about(state, exact):
    """True and false claims that lie as close to the exact answer as they can."""
    actions = [action for at, action in exact.Q if at == state]
    for action in actions:
        yield f"{action} in best({state})"
        yield f"best({state}) == {{{action}}}"
        yield f"Q({state}, {action}) >= V({state})"
    if actions:
        yield f"len(best({state})) == 1"
        yield f"best({state}) <= best(s0)"
    if isinstance(value := exact.V[state], Fraction):
        yield f"{value} in {{V({state})}}"
        for gap in (0, Fraction(1, 10**17), Fraction(-1, 10**9), 1):
            yield f"V({state}) <= {value + gap * (abs(value) or 1)}"
    else:
        yield f"V({state}) == inf"


@pytest.mark.parametrize("policy", [None, "uniform"])
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_bounds_never_contradict_the_exact_answer(objective, policy):
    decided = 0
    for seed in SEEDS:
        model = mdpc.parse(ill_conditioned_spec(random.Random(seed), objective))
        solve = partial(mdpc.evaluate, model, policy) if policy else partial(mdpc.solve, model)
        try:
            exact = solve(mode="exact")
        except mdpc.SpecError:
            continue
        checker = Checker(model)
        texts = [text for state in exact.V for text in claims_about(state, exact)]
        claims = [checker.spec.lower_claim(parse_claim(text)) for text in texts]
        truths = [checker.judge(claim, exact).verdict for claim in claims]
        assert "inconclusive" not in truths
        for tolerance in (1e-2, 1e-6):
            numeric = solve(mode="numeric", tolerance=tolerance)
            assert_keeps_the_best(numeric, exact, seed)
            for text, claim, truth in zip(texts, claims, truths, strict=True):
                found = checker.judge(claim, numeric).verdict
                assert found in (truth, "inconclusive"), (seed, text)
                decided += found == truth
    assert decided > 10 * len(SEEDS)


@pytest.mark.parametrize("path", ["F x=3", "F<=4 x=3", "G x!=3"])
@pytest.mark.parametrize("optimum", ["min", "max"])
def test_a_prism_threshold_is_decided_as_exactly(tmp_path, optimum, path):
    rng, file = random.Random(path + optimum), tmp_path / "model.prism"
    for _ in SEEDS[::3]:
        commands = []
        for state in (0, 0, 1, 1, 2):
            p, (first, second) = rng.choice(["0.3", "0.5", "1e-18"]), rng.sample(range(5), 2)
            commands.append(f"[] x={state} -> {p}:(x'={first}) + 1-{p}:(x'={second});")
        commands.append("[] x>2 -> true;")
        file.write_text("\n".join(["mdp", "module m", "x:[0..4];", *commands, "endmodule"]))

        def answer(bound, mode):
            model = mdpc.load(file, property=f"P{optimum}{bound} [{path}]")
            return mdpc.solve(model, mode=mode).start_value

        value = answer("=?", "exact")
        for bound in {0, 1, value, max(value - Fraction(1, 10**20), 0)}:
            written = f"{bound.numerator}.0/{bound.denominator}.0"
            assert answer(f">{written}", "numeric") == (value > bound)
            assert answer(f"<={written}", "numeric") == (value <= bound)
