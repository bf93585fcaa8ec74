"""Closed forms against the ordinary exact solver, and against brute force in sympy."""

import random
from contextlib import suppress
from fractions import Fraction
from functools import cache, lru_cache
from itertools import pairwise, product

import pytest
import sympy

import mdpc
from mdpc.base.diagnostics import Fault
from tests.symbolic.random_specs import as_sympy, random_spec, solved

pytestmark = [
    pytest.mark.usefixtures("in_repository"),
    pytest.mark.filterwarnings("ignore::mdpc.SpecWarning"),
]
P, Q = sympy.symbols("p q")


def seeds(quick: int, slow: int) -> list:
    return [range(quick), pytest.param(range(quick, quick + slow), marks=pytest.mark.slow)]


@lru_cache(maxsize=4)
def entries(solution) -> dict:
    start = {}
    # Episodes may begin both at ∞ and at -∞.
    with suppress(Fault, mdpc.SpecError):
        start = {None: solution.start_value}
    return start | dict(solution.V.items()) | dict(solution.Q.items())


def at(form, values: dict):
    """As `subs`, but much quicker."""
    if isinstance(form, sympy.Piecewise):
        form = next(piece for piece, where in form.args if holds(where, *values.values()))
    return form.xreplace(values)


@cache
def holds(where, value) -> bool:
    return bool(where.subs(P, value))


def assert_same_values(symbolic, exact, values: dict) -> None:
    known = entries(exact)
    for key, form in entries(symbolic).items():
        if key in known:
            assert at(form, values) == as_sympy(known[key]), key


def points_of(region) -> list[Fraction]:
    """Its closed rational ends, and points inside that are near each end."""
    ends = [(region.low, region.includes_low), (region.high, region.includes_high)]
    points = [Fraction(str(end)) for end, is_in in ends if is_in and end.is_Rational]
    low, high = map(Fraction, region.bounds)
    inside = (low + (high - low) * Fraction(share) for share in ("1/1000000", "3/7", "0.999999"))
    return [*points, *(() if region.is_point else inside)]


def check_at_a_square_root(region, text: str, policy: str | None) -> None:
    """The ordinary solver works in floats there, and may not manage."""
    with suppress(mdpc.LimitError):
        numeric = solved(text, {"p": str(region.low)}, policy)
        assert (numeric is None) == bool(region.problem)
        for state in set(numeric.V) & set(region.V) if numeric else ():
            ours = float(region.V[state].xreplace({P: region.low}))
            assert ours == pytest.approx(numeric.V[state], rel=1e-4, abs=1e-4)
            assert region.best[state] <= numeric.best[state]


def check_one_parameter(seed: int) -> None:
    text, policy = random_spec(seed), "mix" if seed % 3 == 0 else None
    if solved(text, {}, policy) is None:
        return
    solution = solved(text, {}, policy, symbolic="p")
    regions = solution.regions
    assert (regions[0].low, regions[-1].high) == (0, 1)
    for left, right in pairwise(regions):
        assert left.high == right.low and left.includes_high != right.includes_low
    for region in regions:
        if region.is_point and "sqrt" in str(region.low):
            check_at_a_square_root(region, text, policy)
        for point in points_of(region):
            assert point in region
            exact = solved(text, {"p": point}, policy, mode="exact")
            assert (exact is None) == bool(region.problem), (point, region.problem)
            if exact is None:
                continue
            assert_same_values(region, exact, {P: sympy.Rational(point)})
            assert_same_values(solution, exact, {P: sympy.Rational(point)})
            shared = set(exact.V) & set(solution.V)
            if policy is None:
                assert {x: region.best[x] for x in shared} == {x: exact.best[x] for x in shared}
            if policy is None and exact.step is None and shared == set(exact.V):
                taken = solved(text, {"p": point}, {x: region.policy[x] for x in shared})
                assert taken is None or taken.V == exact.V


@pytest.mark.parametrize("seeds", seeds(6, 60))
def test_one_parameter_equals_exact_solves_at_ends_breakpoints_and_between(seeds):
    for seed in seeds:
        check_one_parameter(seed)


def check_two_parameters(seed: int) -> None:
    text, policy = random_spec(seed), "mix" if seed % 3 == 0 else None
    if (current := solved(text, {}, policy)) is None:
        return
    solution, chance = solved(text, {}, policy, symbolic="p,q"), random.Random(seed)
    here = dict(zip((P, Q), (sympy.Rational(str(x)) for x in solution.point), strict=True))
    assert_same_values(solution, current, here)
    for _ in range(12):
        point = {x: sympy.Rational(chance.randint(0, 6), 6) for x in (P, Q)}
        if all(condition.subs(point) for condition in solution.conditions):
            exact = solved(text, {str(x): str(value) for x, value in point.items()}, policy)
            if exact is not None:
                assert_same_values(solution, exact, point)


def test_closed_forms_at_discount_1_are_not_those_of_a_smaller_discount():
    text = "param p in [0, 1] = 0.5\nparam g in [0, 1] = 1\ndiscount g\naction a { reward p }"
    assert mdpc.solve(mdpc.parse(text), symbolic="p,g").start_value == sympy.oo


@pytest.mark.parametrize("seeds", seeds(15, 120))
def test_several_parameters_equal_exact_solves_wherever_the_conditions_hold(seeds):
    for seed in seeds:
        check_two_parameters(seed)


@pytest.mark.parametrize("name", ["fire", "gamma"])
def test_irrational_breakpoints_against_every_policy(name):
    fire, gamma = sympy.symbols("fire gamma")
    other = {gamma: sympy.Rational(9, 10)} if name == "fire" else {fire: sympy.Rational(1, 10)}
    rows = {
        "wait": ([[fire, 1 - fire, 0], [fire, 0, 1 - fire], [fire, 0, 1 - fire]], [0, 0, 4]),
        "cut": ([[1, 0, 0]] * 3, [0, 1, 2]),
    }
    solution = mdpc.solve(mdpc.load("specs/forest.mdp"), symbolic=name)
    (point,) = solution.breakpoints
    (region,) = (x for x in solution.regions if x.is_point and x.low == point)
    at, values = {**other, sympy.Symbol(name): point}, {}
    for policy in product(rows, repeat=3):
        matrix = sympy.Matrix([rows[action][0][age] for age, action in enumerate(policy)])
        rewards = sympy.Matrix([rows[action][1][age] for age, action in enumerate(policy)])
        values[policy] = (sympy.eye(3) - gamma * matrix).subs(at).evalf(50).LUsolve(rewards)
    ours = sympy.Matrix([solution.V[age].subs(at).evalf(50) for age in range(3)])
    assert all(max(v - ours) < 1e-40 for v in values.values())
    optimal = {policy for policy, v in values.items() if (v - ours).norm() < 1e-40}
    assert len(optimal) == 2 and optimal == set(product(*region.best.values()))
