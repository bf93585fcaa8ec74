"""Every operator, in every state of random models, against Storm's exact answers.

Each is asked in both ways: alone, where it is lowered before exploring, and inside a filter, where
it is lowered on the explored model.
"""

import math
import random
from fractions import Fraction
from statistics import mean

import pytest

import mdpc

STATES = 5


def random_model(rng, kind):
    """Its text, and each state's choices as lists of probabilities and successors."""
    commands, choices = [], [[] for _ in range(STATES)]
    for state in range(STATES):
        for label in "ab"[: rng.randint(1, 2)]:
            targets = [rng.randrange(STATES) for _ in range(rng.randint(1, 2))]
            shares = ["1"] if len(targets) == 1 else rng.choice([["0.5", "0.5"], ["0.1", "0.9"]])
            updates = " + ".join(f"{p}:(s'={to})" for p, to in zip(shares, targets, strict=True))
            choices[state].append(list(zip(map(Fraction, shares), targets, strict=True)))
            commands.append(f"[{label}] s={state} -> {updates};")

    def some():
        return " | ".join(f"s={s}" for s in rng.sample(range(STATES), rng.randint(1, 3)))

    text = f"""{kind}
module m s : [0..{STATES - 1}]; {" ".join(commands)} endmodule
init true endinit
label "a" = {some()}; label "b" = {some()};
{" ".join(f'label "is{s}" = s={s};' for s in range(STATES))}
rewards "r" {some()} : 2; [a] {some()} : 0.5; endrewards
rewards "q" {some()} : s; endrewards
"""
    return text, choices


# Each path as `hold U[first,last] goal`, and whether it is the negation of that.
A, B = '"a"', '"b"'
PATHS = {
    f"X {A}": ("true", A, 1, 1, False),
    f"{A} U {B}": (A, B, 0, None, False),
    f"{A} U<=2 {B}": (A, B, 0, 2, False),
    f"{A} U[1,3] {B}": (A, B, 1, 3, False),
    f"{A} U>=2 {B}": (A, B, 2, None, False),
    f"G {A}": ("true", f"!{A}", 0, None, True),
    f"G=1 {A}": ("true", f"!{A}", 1, 1, True),
    f"F P>0.3 [ X {A} ]": ("true", f"P>0.3 [ X {A} ]", 0, None, False),
    f"P<1 [ F {B} ] U {A}": (f"P<1 [ F {B} ]", A, 0, None, False),
    f"{A} W {B}": (f"!{B}", f"!{A} & !{B}", 0, None, True),
    f"{A} W<=2 {B}": (f"!{B}", f"!{A} & !{B}", 0, 2, True),
    f"{A} R {B}": (f"!{A}", f"!{B}", 0, None, True),
    f"{A} R[1,2] {B}": (f"!{A}", f"!{B}", 1, 2, True),
    f"{A} R>=2 {B}": (f"!{A}", f"!{B}", 2, None, True),
    f"!({A} U {B})": (A, B, 0, None, True),
}
REWARDS = ['R{"r"}# [ F "b" ]', 'R{"r"}# [ C<=3 ]', 'R{"q"}# [ I=2 ]', 'R{"q"}# [ I=0 ]']


def by_storm(path, asked):
    import stormpy

    program = stormpy.parse_prism_program(str(path))
    properties = stormpy.parse_properties(asked, program)
    model = stormpy.build_model[stormpy.numbers.Rational](program)
    result = stormpy.model_checking(model, properties[0])
    states = [next(iter(model.labeling.get_states(f"is{s}"))) for s in range(STATES)]
    return [str(getattr(result[state], "value", result[state])) for state in states]


def until(path, choices, best, hold, goal, first, last):
    """Storm takes no lower step bound, so those steps are taken here."""
    bound = "" if last is None else f"<={last - first}"
    values = list(map(Fraction, by_storm(path, f"P{best}=? [ ({hold}) U{bound} ({goal}) ]")))
    holds = by_storm(path, f"P{best}=? [ F<=0 ({hold}) ]") if first else []
    pick = {"max": max, "min": min, "": mean}[best]
    for _ in range(first):
        means = [[sum(p * values[to] for p, to in choice) for choice in own] for own in choices]
        values = [pick(own) * Fraction(x) for own, x in zip(means, holds, strict=True)]
    return values


def cases(path, kind, choices):
    """Each property with its value in each state."""
    for best, other in [("max", "min"), ("min", "max")] if kind == "mdp" else [("", "")]:
        for own, (*parts, is_negated) in PATHS.items():
            values = until(path, choices, other if is_negated else best, *parts)
            yield f"P{best}# [ {own} ]", [1 - x if is_negated else x for x in values]
        for own in REWARDS:
            yield own.replace("#", f"{best}#"), by_storm(path, own.replace("#", f"{best}=?"))


def number(text):
    return math.inf if "inf" in str(text) or Fraction(text) > 10**9 else Fraction(text)


def agrees(answer, value):
    if answer.mode == "exact":
        return answer.start_value == value
    lower, upper = answer.start_bounds
    return lower <= value <= upper and answer.start_value == pytest.approx(value, rel=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "kind"), [(0, "mdp"), (1, "dtmc"), (2, "mdp")])
def test_operators_agree_with_storm(tmp_path, seed, kind):
    pytest.importorskip("stormpy")
    rng = random.Random(f"{seed} {kind}")
    text, choices = random_model(rng, kind)
    (path := tmp_path / "random.prism").write_text(text)
    for asked, values in cases(path, kind, choices):
        values, mode = list(map(number, values)), rng.choice(["exact", "numeric"])
        state, query = rng.randrange(STATES), asked.replace("#", "=?")
        alone = mdpc.parse(text, property=f'filter(state, {query}, "init" & s={state})')
        assert agrees(mdpc.solve(alone, mode=mode), values[state]), (query, state, text)
        each = [f"filter(state, {query}, s={s})" for s in range(STATES)]
        bounds = {0, 1, values[state]} - {math.inf}
        counts = {f">={x}": sum(v >= x for v in values) for x in bounds}
        counts |= {f">{x}": sum(v > x for v in values) for x in bounds}
        each += [f"filter(count, {asked.replace('#', test)})" for test in counts]
        answers = mdpc.check(path, property=";".join(each), mode=mode)
        for answer, value in zip(answers, [*values, *counts.values()], strict=True):
            assert agrees(answer, value), (answer, mode, value, text)
