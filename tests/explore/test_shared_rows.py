"""Shared rows: that they are found, and that nothing but time and memory shows it."""

import pickle
from functools import partial

import numpy as np
import pytest

import mdpc
from mdpc.explore.llvm import shared_search
from mdpc.model import shared_rows
from mdpc.model.dynamics import Policy
from mdpc.model.numbers import Numbers
from mdpc.solvers.solve import solve_model
from tests.lang.model_tables import compile_with
from tests.lang.random_specs import RandomSpec
from tests.lang.test_random_specs import seeds

HEAD = "var x in 0..11\nvar y in 0..5\n"
DRIFT = "y' ~ binomial(5, (y + 1) / 7)"
STEPS = {
    "savings": f"reward sqrt(x + y + 12 - n)\nx' = n\n{DRIFT}",
    "reward last": f"{DRIFT}\nx' = n\nlet c = 0.5 * (x + 12 - n)\nreward -1 / c + y' - 0.1 * n",
    "sum apart": f"""d ~ uniform(0..3)\nx' = min(max(x - d + n, 0), 11)
        reward 3 * min(d, x + n) - (2 + n if n > 0 else 0)\n{DRIFT}""",
    "branching": f"""if n > x {{ cost n - x }}\n{DRIFT}\nx' = n // 2
        0.25: {{ x' = n, reward 2 }}\n0.05: end\notherwise: cost 1""",
    "loop": """x' = 0\ny' = 0\ncost abs(n - x) + y
        for i in 0..2 { hit ~ bernoulli((n + 1) / 13)\nif hit { x' = x' + i + 1 } }""",
}
# The post-decision states: (n, y), or (x + n, y), or n alone.
ROWS = {"savings": 72, "reward last": 72, "sum apart": 138, "branching": 72, "loop": 12}


def spec(name, objective="discount 0.95"):
    return f"{objective}\n{HEAD}action go(n in 0..11) {{\n{STEPS[name]}\n}}"


@pytest.fixture(autouse=True)
def however_small(monkeypatch):
    monkeypatch.setattr(shared_rows, "FEW_BRANCHES", 0)
    monkeypatch.setattr("mdpc.solvers.shared_rows._TERMS_PER_BRANCH", 1e9)


def is_listed(model):
    return "listed" in vars(model.graph.expansion)


def assert_within(bounds, truth):
    """Exact values must lie inside. For an irrational model, tight bounds must meet them."""
    truth = truth.enclosed() if hasattr(truth, "enclosed") else truth
    assert (bounds.lower <= truth.upper).all() and (truth.lower <= bounds.upper).all()
    assert bounds.floats == pytest.approx(
        truth.floats, abs=2e-6 * abs(truth.floats).max(initial=0) + 1e-9
    )


def assert_same(shared, plain):
    assert np.array_equal(shared.states.words, plain.states.words)
    assert np.array_equal(shared.graph.first_choice, plain.graph.first_choice)
    assert np.array_equal(shared.action_of_choice, plain.action_of_choice)
    assert shared.actions == plain.actions
    assert shared.is_rational == plain.is_rational or not plain.actions
    tight = {"mode": "exact"} if plain.is_rational else {"tolerance": 1e-9}
    found, truth = solve_model(shared, mode="numeric"), solve_model(plain, **tight)
    assert_within(found.values, truth.values)
    assert_within(found.action_values, truth.action_values)
    assert not (plain.is_rational and (truth.is_best & ~found.is_best).any())
    policy = found.as_policy()
    attained = solve_model(plain, policy, **tight).values
    assert_within(solve_model(shared, policy, mode="numeric").values, attained)
    assert (
        attained.floats >= found.values.lower - 1e-9 * abs(attained.floats).max(initial=0)
    ).all()


@pytest.mark.parametrize("objective", ["discount 0.95", "horizon 4"])
@pytest.mark.parametrize("name", STEPS)
def test_each_post_decision_state_is_one_row(name, objective):
    shared, plain = (compile_with(how, spec(name, objective)) for how in ("shared", "python"))
    assert len(shared.dynamics.shared.draws.of_rows) == ROWS[name]
    assert_same(shared, plain)
    assert not is_listed(shared)


@pytest.mark.parametrize("seed", seeds(300, quick=4, slow=60))
def test_random_specs(seed):
    objective = ["discount 0.9", "horizon 3", "discount 0.99"][seed % 3]
    text = RandomSpec(seed, objective=objective, irrational=seed % 5 == 0).text
    assert_same(compile_with("shared", text), compile_with("python", text))


def test_rows_with_the_same_probabilities_make_a_matrix_product():
    product, _ = compile_with("shared", spec("savings")).dynamics.shared.draws.stages
    assert (product.successors.shape, product.probabilities.shape) == ((12, 6), (6, 6))


@pytest.mark.parametrize("words", [1, 200, 1000])
@pytest.mark.parametrize("name", ["sum apart", "branching"])
def test_the_size_of_a_batch_does_not_show(monkeypatch, name, words):
    monkeypatch.setattr(shared_search, "_BATCH_WORDS", words)
    monkeypatch.setattr("mdpc.native.threads._LEAST_WORK_PER_THREAD", 0.1)
    text = "start x = 3, y = 1\n" + spec(name)
    shared, plain = (compile_with(how, text) for how in ("shared", "python"))
    assert np.array_equal(shared.states.words, plain.states.words)
    for own, other in zip(shared.dynamics.shared[:4], whole_batch(text, monkeypatch), strict=True):
        assert np.array_equal(own, other)


def whole_batch(text, monkeypatch):
    monkeypatch.setattr(shared_search, "_BATCH_WORDS", 1 << 20)
    return compile_with("shared", text).dynamics.shared[:4]


def test_local_search_does_not_hide_a_better_action_far_away():
    # Moving pays so little more that it shows only once the values have nearly converged.
    text = """discount 0.99\nvar x in 0..1\nstart x = 0
    action go(n in 0..199) { reward 1 - n / 199 + 0.0102 * x, x' = max(x, n // 199) }"""
    solution = mdpc.solve(compile_with("shared", text), mode="numeric")
    assert solution.policy["x=0"] == "go(199)" and not is_listed(solution.model)
    assert solution.start_value == pytest.approx(0.99 * 101.02, abs=2e-4)


def test_arrays_grow_as_they_fill(monkeypatch):
    monkeypatch.setattr(shared_search, "_FIRST_CHOICES", 16)
    monkeypatch.setattr(shared_search, "_FIRST_CAPACITY", 4)
    text = """discount 0.5\nvar x in 0..5999\nstart x = 0
    action jump(n in 0..(5999 if x == 7 else 7)) {
    reward n / 999, x' ~ uniform([n, (n + x) // 2]) }"""
    shared, plain = compile_with("shared", text), compile_with("native", text)
    assert np.array_equal(shared.states.words, plain.states.words)
    assert_within(solve_model(shared).values, solve_model(plain, tolerance=1e-9).values)


def test_whatever_reads_a_branch_gets_those_of_a_plain_search():
    shared, plain = (compile_with(how, spec("branching")) for how in ("shared", "native"))
    shared = pickle.loads(pickle.dumps(shared))
    assert shared.dynamics.shared is not None and not is_listed(shared)
    assert [part.tolist() for part in shared.graph] == [part.tolist() for part in plain.graph]
    for own, other in zip(shared.dynamics[1:], plain.dynamics[1:], strict=True):
        assert own.rounded.values.tolist() == other.rounded.values.tolist()
        assert own.exact.tolist() == other.exact.tolist()
    uniform = partial(solve_model, policy=Policy.uniform(plain.graph), mode="numeric")
    assert_within(uniform(shared).values, uniform(plain).values)
    runs = [mdpc.simulate(model, "uniform", episodes=9, seed=0) for model in (shared, plain)]
    assert runs[0].returns.tolist() == runs[1].returns.tolist()


def test_other_rewards_are_not_solved_as_the_shared_ones():
    model = compile_with("shared", spec("loop"))
    free = model.dynamics._replace(reward=Numbers.repeated(1, model.graph.choice_count))
    assert mdpc.solve(model.replace(dynamics=free), mode="numeric").start_value == pytest.approx(20)


@pytest.mark.parametrize("steps", ["x' = x + n", "x' ~ uniform(n..x)", "reward 1 / (n - 3)"])
def test_a_fault_is_reported_as_ever(steps):
    errors = []
    for emitter in ("python", "shared"):
        with pytest.raises(mdpc.SpecError) as refusal:
            compile_with(emitter, f"discount 0.9\n{HEAD}action go(n in 0..11) {{ {steps} }}")
        errors.append(str(refusal.value))
    assert errors[0] == errors[1]


def test_savings_is_solved_and_printed_without_listing_its_branches():
    solution = mdpc.solve("specs/savings.mdp")
    assert solution.start_value == pytest.approx(-0.1301357, abs=1e-5)
    assert "save(" in solution.document().text() and not is_listed(solution.model)


def test_a_costly_start_state_sends_the_search_to_shared_rows_at_once(monkeypatch):
    monkeypatch.setattr("mdpc.explore.interpreter.PythonSearch.run", None)
    assert mdpc.load("specs/savings.mdp").dynamics.shared is not None


def test_a_vast_model_is_simulated_but_not_listed(monkeypatch, tmp_path):
    monkeypatch.setattr(shared_rows, "VAST_BRANCHES", 0)
    model = compile_with("shared", spec("savings", "horizon 5"))
    run = mdpc.simulate(model, episodes=4000, seed=0)
    assert run.returns.mean() == pytest.approx(mdpc.solve(model).start_value, abs=0.05)
    with mdpc.set_limits(BRANCHES=5000), pytest.raises(mdpc.LimitError, match="about 5,184"):
        mdpc.save(model, tmp_path / "model.npz")
    assert not is_listed(model)
