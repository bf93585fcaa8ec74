"""POMDP values against brute force over histories, Storm, simulation and published figures."""

import json
import pickle
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import mdpc
from mdpc.pomdp.blocks import find_blocks
from mdpc.pomdp.reduction import Pomdp

TIGER = Path(__file__).parents[2] / "specs" / "tiger.mdp"
TIGER_VALUE = Fraction(4063900, 209789)


def random_pomdp(seed, objective, states=3, end=0):
    """A spec with sparse rows, a hidden state, a noisy signal and a first observation."""
    random = np.random.default_rng(seed)

    def rows(*shape):
        weights = random.integers(0, 4, shape) + np.eye(shape[-1], dtype=int)[0]
        return weights * Fraction(1) / weights.sum(axis=-1, keepdims=True)

    T, Z, first = rows(2, states, states), rows(2, states, 2), rows(states)
    R, last = random.integers(-5, 6, (2, states)), random.integers(-5, 6, states)
    text = f"""
        {objective}
        const T = 0
        const Z = 0
        var s in 0..{states - 1}
        var o in 0..1
        start {{ s' ~ {spelled(first)}, o' = s' % 2 if {seed % 2} == 1 else 0 }}
        observe o
        action act(a in 0..1) {{
          reward {spelled(R)}[a][s]
          s' ~ T[a][s]
          o' ~ Z[a][s']
          {f"over ~ bernoulli({end})" if end else "let over = false"}
          if over {{ end }}
        }}
        {f"final reward {spelled(last)}[s]" if "horizon" in objective else ""}
    """.replace("T = 0", f"T = {spelled(T)}").replace("Z = 0", f"Z = {spelled(Z)}")
    starts = [first * (np.arange(states) % 2 == o) for o in (0, 1)] if seed % 2 else [first]
    return mdpc.parse(text), (T, Z, R, last, starts)


def spelled(array):
    return f"[{', '.join(map(spelled, array))}]" if np.ndim(array) else str(array)


def brute_force(parts, discount, steps, has_final=True):
    T, Z, R, last, starts = parts

    def value(weights, left):
        if not left:
            return weights @ last * has_final
        return max(
            weights @ R[a]
            + discount * sum(value(weights @ T[a] * Z[a][:, o], left - 1) for o in (0, 1))
            for a in (0, 1)
        )

    return sum(value(start, steps) for start in starts)


@pytest.mark.parametrize("seed", range(8))
def test_a_horizon_equals_brute_force_over_all_histories(seed):
    steps, discount = 1 + seed % 5, Fraction(9, 10) if seed % 3 else 1
    model, parts = random_pomdp(seed, f"horizon {steps}\ndiscount {discount}")
    expected, solution = brute_force(parts, discount, steps), mdpc.solve(model)
    assert solution.start_value == expected
    lower, upper = mdpc.solve(model, mode="numeric", time_limit=2).start_bounds
    assert lower <= expected <= upper <= lower + 1e-4
    if model.hides_state:
        assert mdpc.evaluate(model, solution.controller).start_value == expected


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("objective", ["discount 1/5", "discount 1"])
def test_bounds_meet_those_of_a_truncated_brute_force(seed, objective):
    model, parts = random_pomdp(
        seed, objective, end=Fraction(4, 5) if objective == "discount 1" else 0
    )
    expected, tail = brute_force(parts, Fraction(1, 5), 5, has_final=False), 5 * 0.2**5 / 0.8
    lower, upper = mdpc.solve(model, time_limit=2).start_bounds
    assert expected - tail <= lower <= upper <= expected + tail


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_simulation_of_the_controller_agrees_with_the_lower_bound(seed):
    model, _ = random_pomdp(seed, "discount 0.9", states=5)
    solution = mdpc.solve(model, mode="numeric", tolerance=1e-3, time_limit=2)
    result = mdpc.simulate(model, solution.controller, episodes=3000)
    low, high = result.interval
    assert abs(result.mean_return - solution.lower) <= high - low + 1e-3
    assert result.expected_return == pytest.approx(solution.lower, abs=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(0, 12, 2))
def test_bounds_meet_those_of_storm(seed, tmp_path):
    stormpy = pytest.importorskip("stormpy")
    pytest.importorskip("stormpy.pomdp")

    model, (T, Z, R, _, (first,)) = random_pomdp(seed, "discount 0.8")
    lines = ["pomdp observables o endobservables module m s: [0..2]; o: [0..3] init 2;"]
    lines.append(
        f"[go] o=2 -> {' + '.join(f'1.0*{p}:(s^={s})&(o^=0)' for s, p in enumerate(first) if p)};"
    )
    for a, s in np.ndindex(2, 3):
        moves = [
            f"0.8*{T[a, s, t] * Z[a, t, o]}:(s^={t})&(o^={o})"
            for t, o in np.ndindex(3, 2)
            if T[a, s, t] * Z[a, t, o]
        ]
        lines.append(f"[a{a}] o<2 & s={s} -> {' + '.join(moves)} + 0.2:(s^=0)&(o^=3);")
    lines.append("[go] o=3 -> true; endmodule rewards")
    lines += [f"[a{a}] s={s}: {R[a, s] + 5};" for a, s in np.ndindex(2, 3)]
    (path := tmp_path / "m.prism").write_text("\n".join([*lines, "endrewards"]).replace("^", "'"))
    program = stormpy.parse_prism_program(str(path))
    (formula,) = stormpy.parse_properties("Rmax=? [F o=3]", program)
    theirs = stormpy.build_model(program, [formula])
    below = stormpy.pomdp.verify_with_belief_unfolding(theirs, formula, max_exploration_size=2000)
    above = stormpy.pomdp.verify_with_belief_discretization(theirs, formula, 24)
    # Each of 5 steps, on average, pays 5 more there.
    lower, upper = (x + 25 for x in mdpc.solve(model, time_limit=2).start_bounds)
    assert lower <= float(above.value) + 1e-3
    assert upper >= float(below.value) - 1e-3
    same = mdpc.solve(mdpc.load(path, property="Rmax=? [F o=3]"), time_limit=2)
    assert same.start_value == pytest.approx(lower, abs=1e-3)


@pytest.fixture(scope="module")
def tiger():
    return mdpc.solve(TIGER)


def test_the_tiger_is_exact(tiger):
    assert (tiger.start_value, tiger.fully_observed_value) == (TIGER_VALUE, 200)
    assert len(tiger.controller.nodes) == 5
    assert pickle.loads(pickle.dumps(tiger)).start_value == TIGER_VALUE
    assert mdpc.solve(TIGER, fully_observed=True).start_value == 200
    assert all(mdpc.check(TIGER))


def test_beliefs_follow_bayes_rule_and_have_values(tiger):
    belief = tiger.belief([("listen", "growl_left"), ("listen", "heard=growl_left")])
    assert belief == {"tiger=left": Fraction(289, 298), "tiger=right": Fraction(9, 298)}
    expected = 10 - 110 * Fraction(9, 298) + Fraction(19, 20) * TIGER_VALUE
    assert tiger.value(belief) == (expected, expected)
    assert tiger.value({"tiger=left": 0.5, "tiger=right": 0.5}) == (TIGER_VALUE, TIGER_VALUE)
    with pytest.raises(mdpc.SpecError, match="cannot be observed"):
        tiger.belief([("listen", "silence")])


@pytest.mark.slow
def test_a_controller_has_a_closed_form(tiger):
    import sympy

    form = mdpc.evaluate(TIGER, tiger.controller, symbolic="gamma").start_value
    (gamma,) = form.free_symbols
    assert form.subs(gamma, sympy.Rational(19, 20)) == sympy.Rational(TIGER_VALUE)
    assert form.subs(gamma, sympy.Rational(3, 4)) == sympy.Rational(1220, 631)


@pytest.mark.slow
def test_sweeps_are_by_observation():
    over = {"gamma": [0.75, 0.95]}
    assert [x.start_value for x in mdpc.sweep(TIGER, over, workers=1)] == [
        Fraction(1220, 631),
        TIGER_VALUE,
    ]
    seen = mdpc.sweep(TIGER, over, workers=1, fully_observed=True)
    assert [x.start_value for x in seen] == [40, 200]


@pytest.mark.parametrize(
    "words",
    [
        "solve --occupancy",
        "solve --risk",
        "solve --rules",
        "solve --symbolic gamma",
        "solve --entropy 1",
        "solve --horizon 3 --step 1",
        "solve --policy optimal",
        "simulate --policy epsilon-greedy=0.1",
        "simulate --policy soft=1",
        "explain --algorithm value-iteration",
        "explain --algorithm policy-iteration",
        "explain --state 0",
        "check --claim V(tiger=left,heard=silence)>0",
        "check --claim V(start)>-1000_for_all_gamma",
    ],
)
def test_what_needs_the_state_is_refused_or_asked_for(command, words):
    name, *options = (x.replace("_", " ") for x in words.split())
    ran = command(name, TIGER, *options)
    assert ran.code == 2
    assert "observed" in ran.err
    assert command(name, TIGER, *options, "--fully-observed").code == 0


def test_closed_forms_do_not_rest_on_a_coincidence():
    text = TIGER.read_text().replace("reward -100 if", "reward worst if")
    text = text.replace("0.85:", "0.5:").replace("0.15:", "0.5:") + "param worst = 10"
    model = mdpc.parse(text)
    assert mdpc.solve(model).V["tiger=left,heard=silence"] == 200
    with pytest.raises(mdpc.SpecError, match="hides"):
        mdpc.solve(model, symbolic="worst")


@pytest.mark.parametrize(
    ("pay", "chance", "is_hidden"),
    [("x", "0.5", False), ("y", "0.5", True), ("x", "(y + 1) / 9", True)],
)
def test_a_large_model_hides_only_what_matters(pay, chance, is_hidden):
    model = mdpc.parse(f"""
        discount 0.9
        var x in 0..299
        var y in 0..3
        observe x
        action go(d in 0..1) {{
          reward {pay}
          far ~ bernoulli({chance})
          x' = (x + d + (2 if far else 0)) % 300, y' ~ uniform(0..3)
        }}
    """)
    assert model.hides_state == is_hidden


@pytest.mark.parametrize("head", ["discount 0.5", "horizon 2", "horizon 2\nfinal reward 0 * step"])
def test_a_requirement_cannot_use_what_only_its_measure_tells_apart(head):
    text = f"""
        {head}
        measure risk, bets
        var coin in 0..1
        observe 0
        action bet {{ reward 1, risk += coin, bets += 1, end }}
        action fold {{ end }}
    """
    # Unseen, the coin makes every bet a risk, so the true optimum is 0.
    risky = mdpc.parse(text + "require total(risk) <= 0")
    with pytest.raises(mdpc.SpecError, match="`require` does not go with a state that `observe`"):
        mdpc.solve(risky)
    with pytest.raises(mdpc.SpecError, match="hides"):
        mdpc.solve(mdpc.parse(text), frontier="risk")
    assert mdpc.solve(risky, fully_observed=True).start_value == Fraction(1, 2)
    assert mdpc.solve(mdpc.parse(text + "require total(bets) <= 0.25")).start_value == 0.25
    assert mdpc.solve(mdpc.parse(text), frontier="bets").vertices == [(0, 0), (1, 1)]


def test_every_job_reads_a_policy_by_observation_alike(tmp_path):
    (spec := tmp_path / "ring.mdp").write_text("""
        discount 0.5
        var x in 0..3
        start x = 0
        observe 1 - x // 2
        action a when x < 2 { reward 1, x' = (x + 1) % 4 }
        action b { reward 2 * x, x' = (x + 1) % 4 }
    """)
    # Read as indices of states, these keys would give another policy.
    (policy := tmp_path / "policy.json").write_text('{"0": "b", "1": "a"}')
    worth = Fraction(1 + 1 / 2 + 4 / 4 + 6 / 8) * 16 / 15
    assert mdpc.evaluate(spec, policy).start_value == worth
    assert mdpc.sweep(spec, {"discount": [0.5]}, policy=policy, workers=1)[0].start_value == worth
    assert mdpc.policy_evaluation(spec, policy).V["x=0"] == pytest.approx(float(worth), 1e-5)
    assert list(mdpc.matrix_form(spec, policy).r) == [1, 1, 4, 6]


@pytest.mark.parametrize("job", [mdpc.equations, mdpc.policy_evaluation])
def test_a_saved_controller_is_refused_by_name(job, command, tmp_path):
    (saved := tmp_path / "best.json").write_text(command("solve", TIGER, "--format", "json").out)
    with pytest.raises(mdpc.SpecError, match="a controller has memory"):
        job(TIGER, saved)


@pytest.mark.parametrize("prize", ["10", "9 + step"])
def test_an_observation_needs_no_step(prize):
    model = mdpc.parse(f"""
        horizon 2
        var coin in 0..1
        var seen in 0..2
        start where seen == 2
        observe seen
        action peek {{ cost 1, seen' = coin }}
        action guess(g in 0..1) {{ reward {prize} if g == coin else 0, end }}
    """)
    policy = {"seen=0": "guess(0)", "seen=1": "guess(1)", "seen=2": "peek"}
    assert mdpc.evaluate(model, policy).start_value == 9
    solution = mdpc.solve(model)
    assert solution.belief([("peek", 1)]) == solution.belief([("peek", "seen=1")]) == {"coin=1": 1}


def test_a_prism_model_is_written_only_as_fully_observed(command, tmp_path):
    refused = command("convert", TIGER, "-o", path := tmp_path / "tiger.prism")
    assert refused.code == 2
    assert "--fully-observed" in refused.err
    assert command("convert", TIGER, "-o", path, "--fully-observed").code == 0
    assert mdpc.solve(mdpc.load(path, property="Rmax=? [ C ]")).start_value == 200
    assert command("convert", TIGER, "-o", tmp_path / "tiger.mdp", "--fully-observed").code == 2


def test_a_markov_observation_changes_nothing(command, tmp_path):
    text = TIGER.read_text().replace("observe heard", "observe tiger")
    (path := tmp_path / "seen.mdp").write_text(text.replace("heard' = growl", "heard' = silence #"))
    assert command("solve", path).out == command("solve", path, "--fully-observed").out
    assert mdpc.solve(path).V["tiger=left,heard=silence"] == 200


@pytest.mark.slow
def test_verdicts_are_by_exact_value(command, tmp_path, tiger):
    (saved := tmp_path / "best.json").write_text(command("solve", TIGER, "--format", "json").out)
    assert json.loads(saved.read_text())["fully_observed_value"]["exact"] == "200"
    assert command("verify", TIGER, "--policy", saved).code == 0
    listening = dict.fromkeys(["heard=silence", "heard=growl_left", "heard=growl_right"], "listen")
    verdict = mdpc.verify(TIGER, policy=listening)
    assert (verdict.verdict, verdict.regret) == ("fail", pytest.approx(float(TIGER_VALUE + 20)))
    assert mdpc.verify(TIGER, policy=np.zeros(3, int), tolerance=40)
    with pytest.raises(mdpc.SpecError, match="look alike"):
        mdpc.verify(TIGER, policy=mdpc.solve(TIGER, fully_observed=True).policy)
    with pytest.raises(mdpc.SpecError, match="no edge"):
        mdpc.evaluate(
            TIGER, {"start": {"heard=silence": 0}, "nodes": [{"action": "listen", "next": {}}]}
        )


@pytest.mark.slow
def test_learning_counts_regret_from_the_best_policy_by_observation():
    final = mdpc.learn(TIGER, "q-learning", steps=2000, seeds=1).final
    assert final.regret == pytest.approx(float(TIGER_VALUE) - final.greedy_return)


@pytest.mark.slow
def test_pictures(tiger, tmp_path):
    assert mdpc.show(tiger, kind="graph").dot.count("listen") == 3
    envelope = mdpc.show(tiger, kind="curves").axes[0].lines[5:]
    assert np.nanmin([x.get_ydata() for x in envelope]) == pytest.approx(float(TIGER_VALUE))


def test_the_actions_on_offer_are_observed():
    model = mdpc.parse("""
        discount 1/2
        var s in 0..2
        start { s' ~ uniform(0..2) }
        observe 0
        action guess(x in 0..2) when x != 2 or s == 2 { reward 1 if x == s else 0, end }
    """)
    assert mdpc.solve(model).start_value == Fraction(2, 3)


def test_costs_that_can_add_up_for_ever():
    text = TIGER.read_text().split("expect")[0].replace("discount gamma", "discount 1")
    text = text.replace("reward -100 if door == tiger else 10", "cost 10 if door == tiger else 0")
    model = mdpc.parse(text.replace("tiger' ~ uniform(Side), heard' = silence\n}", "end\n}"))
    lower, upper = mdpc.solve(model, time_limit=2).start_bounds
    assert lower <= -2.5 <= upper <= lower + 1e-3


def test_beliefs_leave_out_what_is_observed_or_known():
    model = mdpc.parse("""
        discount 0.9
        var x in 0..9
        var good in bool
        var signal in bool
        start { x' = 0, good' ~ bernoulli(0.5), signal' = false }
        observe signal
        action move(d in {-1, 1}) { x' = clamp(x + d, 0, 9), signal' = false }
        action look { signal' ~ bernoulli(0.9 - x / 40 if good else 0.2) }
        action dig when x == 9 { reward 5 if good else -5, end }
    """)
    blocks, _, _ = find_blocks(Pomdp.of(model))
    assert np.diff(blocks.first_state).tolist() == [2] * 10


def test_a_missed_tolerance_is_an_exit_code_only_if_it_was_given(command, tmp_path):
    mdpc.save(random_pomdp(2, "discount 0.99", states=12)[0], path := tmp_path / "hard.mdp")
    ran = command("solve", path, "--time-limit", 0.01)
    assert (ran.code, "wider than the tolerance" in ran.out) == (0, True)
    assert command("solve", path, "--time-limit", 0.01, "--tolerance", 1e-6).code == 3


# Each pair of states looks alike, and the first of a pair pays for `a`.
PAIRS = """discount 0.5\nvar x in 0..3\nstart x = 0\nobserve 0 + x // 2
action a { reward 1 - x % 2, x' = (x + 1) % 4 }
action b { reward x % 2, x' = (x + 1) % 4 }"""


def test_a_function_of_obs_gets_the_observation():
    # a, a, b, b earns 1, 0, 0, 1.
    model, value = mdpc.parse(PAIRS), Fraction(9, 8) / Fraction(15, 16)
    assert mdpc.evaluate(model, lambda obs: int(obs > 0)).start_value == value
    assert mdpc.evaluate(model, lambda index: int(index > 1)).start_value == value


def test_the_policy_that_values_are_of_may_go_by_observation():
    model, by_state = mdpc.parse(PAIRS), {"x=0": "a", "x=1": "a", "x=2": "b", "x=3": "b"}
    values = dict(mdpc.evaluate(model, by_state).V)
    assert mdpc.verify(model, v=values, of={0: "a", 1: "b"}).passed
