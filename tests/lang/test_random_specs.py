"""Random specs against brute force, through both emitters and both solvers."""

import re
from fractions import Fraction
from functools import partial

import pytest

import mdpc
from tests.lang.model_tables import as_floats, compile_with, flattened, tables_of
from tests.lang.random_specs import RandomSpec
from tests.lang.random_terms import Invalid

OBJECTIVES = ["discount 0.9", "horizon 3", "discount 0.999", "discount 1"]


def seeds(first, quick, slow):
    marks = [()] * quick + [pytest.mark.slow] * slow
    return [pytest.param(seed, marks=mark) for seed, mark in enumerate(marks, first)]


def spec_for(seed):
    return RandomSpec(
        seed,
        objective=OBJECTIVES[seed % 4],
        irrational=seed % 5 == 0,
        risk=0.08 if seed % 3 == 0 else 0,
    )


def check_meaning(spec, emitter):
    """The error's text, if the spec is invalid."""
    try:
        expected = flattened(spec.tables())
    except Invalid:
        with pytest.raises(mdpc.SpecError, match=r"in state|the start") as refusal:
            tables_of(compile_with(emitter, spec.text))
        return str(refusal.value)
    model = compile_with(emitter, spec.text)
    close = pytest.approx({key: float(x) for key, x in expected.items()}, rel=1e-9, abs=1e-9)
    assert flattened(tables_of(model, as_floats)) == close
    is_exact = not any(isinstance(x, float) for x in expected.values())
    assert flattened(tables_of(model)) == (expected if is_exact else close)
    if model.is_rational:
        check_rounding(model.dynamics.probability)
        check_rounding(model.dynamics.reward)
    return model.actions, model.states.names(model.states.order)


def check_rounding(numbers):
    rounded = numbers.rounded
    for value, error, exact in zip(rounded.values, rounded.errors(), numbers.exact, strict=True):
        assert abs(Fraction(value) - Fraction(str(exact))) <= error


def check_emitters(seed):
    spec = spec_for(seed)
    assert check_meaning(spec, "python") == check_meaning(spec, "native")


def check_bounds(seed):
    """Numeric bounds on the native model contain the exact values of the Python one."""
    text = RandomSpec(seed, objective=OBJECTIVES[seed % 4]).text
    slow, fast = compile_with("python", text), compile_with("native", text)
    for solve in (mdpc.solve, partial(mdpc.evaluate, policy="mine")):
        try:
            exact = solve(slow, mode="exact")
        except mdpc.SpecError as undefined:
            with pytest.raises(mdpc.SpecError, match=re.escape(str(undefined)[:30])):
                solve(fast, mode="numeric")
            continue
        numeric = solve(fast, mode="numeric")
        for state, value in exact.V.items():
            lower, upper = numeric.V.bounds(state)
            assert lower <= value <= upper
            assert exact.best[state] <= numeric.best[state]


@pytest.mark.parametrize("seed", range(40))
def test_a_random_spec_means_what_brute_force_says(seed):
    check_meaning(spec_for(seed), "python")


@pytest.mark.parametrize("seed", seeds(100, quick=4, slow=40))
def test_the_emitters_agree(seed):
    check_emitters(seed)


@pytest.mark.parametrize("seed", seeds(200, quick=4, slow=24))
def test_numeric_bounds_contain_exact_values(seed):
    check_bounds(seed)
