"""The law of the return, against enumeration and closed forms."""

import math
import pickle
import random
from collections import Counter
from fractions import Fraction
from statistics import NormalDist

import pytest

import mdpc

SHARES = Fraction(1, 20), Fraction(3, 7), Fraction(9, 10)


@pytest.fixture(autouse=True)
def _little_work():
    with mdpc.set_limits(RETURN_LAW_WORK=3e6):
        yield


def returns_of(text, **options):
    return mdpc.solve(mdpc.parse(text), **options).returns


def random_process(rng):
    """Each state's actions, each a list of (probability, reward, next state or None)."""

    def action():
        weights = [rng.randint(1, 4) for _ in range(rng.randint(1, 3))]
        targets = [0, 1, 2, 0, 1, 2, None]
        return [
            (Fraction(w, sum(weights)), rng.randint(-3, 5), rng.choice(targets)) for w in weights
        ]

    return [[action() for _ in range(2)] for _ in range(3)]


def as_spec(process, discount, is_cost):
    lines = [f"discount {discount}", "horizon 4", "var x in 0..2", "start where x < 2"]
    lines += ["minimize cost", "final reward -x"] if is_cost else ["final reward x"]
    for state, actions in enumerate(process):
        for number, outcomes in enumerate(actions):
            lines.append(f"action a{number} when x == {state} {{")
            for chance, reward, target in outcomes:
                move = "end" if target is None else f"x' = {target}"
                lines.append(f"{chance}: {'cost' if is_cost else 'reward'} {reward}, {move}")
            lines.append("}")
    return "\n".join(lines)


def enumerated(process, solution, discount):
    law, steps = Counter(), solution.every_step()

    def walk(state, step, chance, total):
        if state is None or step == 4:
            law[total + discount**step * (state or 0)] += chance
            return
        decision = steps[step].policy[f"x={state}"]
        for action, weight in ({decision: 1} if isinstance(decision, str) else decision).items():
            for p, reward, target in process[state][int(action[1])]:
                walk(target, step + 1, chance * weight * p, total + discount**step * reward)

    for start in (0, 1):
        walk(start, 0, Fraction(1, 2), 0)
    return law


def tail_mean(law, share, is_cost):
    total, left = 0, share
    for value in sorted(law, reverse=is_cost):
        total, left = total + value * min(left, law[value]), max(left - law[value], 0)
    return total / share


@pytest.mark.parametrize("seed", range(12))
def test_random_models_agree_with_enumeration(seed):
    rng = random.Random(seed)
    process, discount, is_cost = random_process(rng), Fraction(2 + seed % 2, 3), seed % 3 == 0
    model = mdpc.parse(as_spec(process, discount, is_cost))
    for mode in ("exact", "numeric"):
        solution = (
            mdpc.evaluate(model, "uniform", mode=mode) if seed > 7 else mdpc.solve(model, mode=mode)
        )
        law = enumerated(process, solution, discount)
        mean = sum(x * p for x, p in law.items())
        cdf = {x: sum(p for y, p in law.items() if y <= x) for x in law}
        wanted = {
            ("mean", 0): mean,
            ("variance", 0): sum((x - mean) ** 2 * p for x, p in law.items()),
        }
        for share in SHARES:
            quantile = min(x for x in law if cdf[x] >= share)
            wanted |= {("quantile", share): quantile, ("cdf", quantile): cdf[quantile]}
            wanted["cvar", share] = tail_mean(law, share, is_cost)
        for (name, argument), value in wanted.items():
            lower, upper = solution.returns.bounds(name, argument)
            assert lower <= value <= upper, (mode, name, argument)
            if mode == "exact":
                assert lower == upper
            elif name not in ("cdf", "quantile") or (name == "cdf" and discount == 1):
                assert upper - lower < 1e-3


def test_fair_coins_at_discount_one_half_are_uniform():
    returns = returns_of("discount 0.5\naction flip { reward ~ {0: 1/2, 1: 1/2} }")
    assert returns.variance == Fraction(1, 3)
    for found, value in [
        (returns.cdf(0.7), 0.35),
        (returns.quantile(0.3), 0.6),
        (returns.cvar(0.1), 0.1),
    ]:
        assert found.lower <= value <= found.upper < found.lower + 1e-3


def test_a_geometric_number_of_steps_is_exact():
    returns = returns_of("discount 1\nminimize cost\naction try { cost 1\n1/2: end\n1/2: stay }")
    assert (returns.variance, returns.cdf(3), returns.quantile(0.8)) == (2, Fraction(7, 8), 3)
    assert returns.cvar(1 / 8) == 5


def test_gamblers_ruin_is_exact_in_spite_of_its_cycles():
    step = "x' ~ {x + 1: 1/2, x - 1: 1/2}\nreward 1 if x' == 9 else 0"
    text = (
        f"discount 1\nvar x in 0..9\nstart x = 3\nterminal x in {{0, 9}}\naction bet {{ {step} }}"
    )
    assert (returns_of(text).cdf(0), returns_of(text).variance) == (Fraction(2, 3), Fraction(2, 9))
    lower, upper = returns_of(text, mode="numeric").bounds("cdf", 0)
    assert lower <= 2 / 3 <= upper < lower + 1e-5


@pytest.mark.parametrize(("horizon", "width"), [("horizon 3", 1e-12), ("", 0.2)])
def test_normal_rewards(horizon, width):
    returns = returns_of(f"discount 0.5\n{horizon}\naction pull {{ reward ~ normal(1, 2) }}")
    steps = range(3 if horizon else 60)
    variance = sum(4 * 0.25**t for t in steps)
    law, unit = NormalDist(sum(0.5**t for t in steps), math.sqrt(variance)), NormalDist()
    cvar = law.mean - law.stdev * unit.pdf(unit.inv_cdf(0.05)) / 0.05
    assert returns.variance == pytest.approx(variance)
    for found, value in [
        (returns.cdf(0), law.cdf(0)),
        (returns.quantile(0.2), law.inv_cdf(0.2)),
        (returns.cvar(0.05), cvar),
    ]:
        assert found.lower - 1e-14 <= value <= found.upper + 1e-14 < found.lower + width
        assert found == pytest.approx(value, abs=width / 20)


def test_uniform_rewards_have_the_irwin_hall_law():
    text = "horizon 3\naction pull { reward ~ uniform_real(0, 1) }"
    returns = returns_of(text)
    assert (returns.variance, returns.cdf(1), returns.quantile(1)) == (
        Fraction(1, 4),
        Fraction(1, 6),
        3,
    )
    assert returns.cvar(Fraction(1, 6)) == pytest.approx(0.75, abs=1e-12)
    lower, upper = returns_of(text, mode="numeric").bounds("cvar", Fraction(1, 6))
    assert lower <= 0.75 <= upper < lower + 1e-3


def test_the_bounded_variance_holds_the_exact_one():
    model = mdpc.load("specs/tandem_queue.mdp", {"SIZE": 4})
    exact = mdpc.evaluate(model, "uniform", mode="exact").returns.variance
    numeric = mdpc.evaluate(model, "uniform", mode="numeric")
    found = pickle.loads(pickle.dumps(numeric.returns)).variance
    assert found.lower <= exact <= found.upper < found.lower * (1 + 1e-6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("average reward\naction a { reward 1 }", "average reward"),
        ("discount 1\naction a { reward ~ {-1: 1/2, 1: 1/2} }", "go on for ever"),
    ],
)
def test_a_return_without_a_law_is_refused(text, message):
    with pytest.raises(mdpc.SpecError, match=message):
        returns_of(text)


def test_an_atom_is_counted_with_irrational_probabilities():
    returns = returns_of("discount 0.9\naction a { n ~ poisson(2, max=9)\nreward n, end }")
    lower, upper = returns.bounds("cdf", 1)
    assert lower <= 3 * math.exp(-2) <= upper < lower + 1e-9


def test_only_the_first_step_counts_at_discount_0():
    assert returns_of("discount 0\naction a { reward ~ uniform_real(0, 4) }").cdf(1) == 0.25


@pytest.mark.parametrize("mode", ["exact", "numeric"])
@pytest.mark.parametrize("paid", ["1", "step"])
def test_the_return_at_the_horizon_is_the_final_reward(paid, mode):
    model = mdpc.parse(
        f"horizon 2\nvar x in 0..1\nfinal reward 6 * x\naction a {{ reward {paid} }}"
    )
    returns = mdpc.solve(model, mode=mode, step=2).returns
    found = returns.mean, returns.variance, returns.cdf(1), returns.quantile(0.9)
    assert found == pytest.approx((3, 9, 0.5, 6))
    assert mdpc.check(model, "cvar(x=1, 0.5) == 6 at step 2")[0].verdict == "holds"
