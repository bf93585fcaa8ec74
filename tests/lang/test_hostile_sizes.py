"""Short specs that would take for ever are refused with the cause, and long ones cost no more than
their length."""

import sys

import pytest

import mdpc

DEEP = 50_000


def steps(text, declarations=""):
    return f"discount 0.9\nvar x in 0..3\n{declarations}\naction go {{ {text} }}\n"


def lines(template, count):
    return "".join(template.format(n=n, after=n + 1) + "\n" for n in range(count))


def doubling(argument):
    calls = f"f{{n}}({argument}) + f{{n}}({argument})"
    return steps("reward f60(x)", "def f0(a) = a\n" + lines(f"def f{{after}}(a) = {calls}", 60))


REFUSED = {
    "tower": (steps("reward 9^9^9^9"), "power has more than 1,048,576 bits"),
    "tower in a state": (steps("reward 9^9^9^x"), "power has more than 1,048,576 bits"),
    "exponent": (steps("reward 1e999999999999"), "number has more than 1,048,576 bits"),
    "digits": (steps("reward " + "9" * 400_000), "number has more than 1,048,576 bits"),
    "squaring": (steps("let a = 3, for i in 1..99 { a = a * a }"), "product has more than"),
    "quotients": (steps("let a = 3, for i in 1..99 { a = a / (1 / a) }"), "quotient has more"),
    "exp": (steps("reward exp(exp(exp(100)))"), "too far from 1 to compute"),
    "irrational power": (steps("reward sqrt(2)^(10^30)"), "exponent is beyond"),
    "power of a parameter": (steps("(1 + p)^(10^9): end", "param p = 0"), "exponent is beyond"),
    "round brackets": (steps(f"reward {'(' * DEEP}1{')' * DEEP}"), "nested more than 250 deep"),
    "square brackets": (steps(f"reward {'[' * DEEP}1{']' * DEEP}"), "nested more than 250 deep"),
    "blocks": (steps(f"{'{' * DEEP}end{'}' * DEEP}"), "nested more than 250 deep"),
    "signs": (steps(f"reward {'-' * DEEP}x"), "nested too deeply"),
    "factors": (steps(f"reward x{' * x' * 5000}"), "nested too deeply"),
    "constants": (lines("const c{n} = c{after}", 2000), "each use a later one"),
    "squares": (steps(f"reward {'(' * 60}x{')^2' * 60}"), "adds over 400,000 terms"),
    "shared lists": (
        steps(f"reward {'f(' * 60}[x]{')' * 60}[0]", "def f(a) = [a[0] + a[0]]"),
        "adds over 400,000 terms",
    ),
    "free variables": (steps("end", lines("var v{n} in bool", 200)), "candidate states"),
    "array": (steps("end", "var up[10^9] in bool"), "array up to 10,000"),
    "draw": (steps("n ~ uniform(1..10^15)"), "1,000,000,000,000,000 outcomes"),
    "draw in a state": (steps("n ~ uniform(x..10^15)"), "outcomes, over the limit"),
    "trials": (steps("n ~ binomial(10^15, 0.5)"), "outcomes, over the limit"),
    "sum": (steps("reward sum(1..10^30)"), "too many to go through"),
    "generators": (
        steps("reward sum(i * j for i in 1..10^6 for j in 1..10^6)"),
        "1,000,000,000,000 values, counting the loops around it",
    ),
    "triangle": (steps("reward sum(j for i in 1..10^6 for j in 1..i)"), "counting the loops"),
    "loops": (steps("for i in 1..10^6 { for j in 1..10^6 { reward 1 } }"), "counting the loops"),
    "while": (steps("while true max 10^9 { stay }"), "at most 1,000,000 rounds"),
    "arguments": ("discount 1\naction go(i in 1..10^6, j in 1..10^6) { end }", "the limit is"),
    "arguments in a state": (steps("end", "action bid(n in x..10^15) { end }"), "the limit is"),
    "horizon": ("horizon 10^20\naction go { end }", "a horizon may be at most"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refused_with_the_cause(name):
    text, cause = REFUSED[name]
    with pytest.raises(mdpc.LimitError, match=cause):
        mdpc.parse(text)


@pytest.mark.slow
@pytest.mark.parametrize("argument", ["a", "1"])
def test_functions_that_double_sixty_times_are_refused(argument):
    with pytest.raises(mdpc.LimitError, match="adds over 400,000 terms"):
        mdpc.parse(doubling(argument))


@pytest.mark.slow
def test_two_hundred_variables_drawn_at_once_are_refused():
    text = steps("for i in 0..199 { up'[i] ~ bernoulli(0.5) }", "var up[200] in bool")
    with pytest.raises(mdpc.LimitError, match="outcomes that do not merge"):
        mdpc.parse(text + "start where x == 0 and all(up)")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('"\\' * 100_000 + "é", "unexpected"),
        ("discount 0.9 " + "é☃" * 50_000, "not part of the language"),
        (steps("let a = [], a = [a]"), "never settle"),
    ],
    ids=["quotes", "symbols", "types"],
)
def test_endless_nonsense_is_an_error(text, cause):
    with pytest.raises(mdpc.SpecError, match=cause):
        mdpc.parse(text)


def test_a_long_sum_is_not_deep():
    model = mdpc.parse(steps(f"reward x{' + x' * 2999}"))
    assert sorted(model.dynamics.reward.exact) == [0, 3000, 6000, 9000]


def test_a_long_chain_of_conditions_is_not_deep():
    chain = lines("{n} if 300 * x <= {n} else", 700)
    model = mdpc.parse(steps(f"reward ({chain} -1)"))
    assert sorted(model.dynamics.reward.exact) == [-1, 0, 300, 600]


def test_constants_that_each_use_an_earlier_one_are_not_deep():
    constants = "const c0 = 0\n" + lines("const c{after} = c{n} + 1", 500)
    assert mdpc.parse(steps("end", f"{constants}var y in c499..c500")).state_count == 8


def ring(count):
    """Eight lines a state."""
    state = """state s{n} {{
      action go {{
        0.8: goto s{after}, reward {n}
        0.2: goto s0
      }}
      action quit {{ reward 1.5, end }}
    }}"""
    states, policy = lines(state, count), lines("s{n}: go", count)
    return f"discount 0.9\nstart s0\n{states}terminal state s{count}\npolicy on {{\n{policy}}}"


def calls_to_compile(text):
    """A count of work that, unlike time, is the same on every run."""
    count = 0

    def tally(*_):
        nonlocal count
        count += 1

    sys.setprofile(tally)
    try:
        mdpc.parse(text)
    finally:
        sys.setprofile(None)
    return count


def test_work_grows_with_the_length_of_a_spec():
    mdpc.parse(ring(1))
    assert calls_to_compile(ring(400)) < 4.2 * calls_to_compile(ring(100))


@pytest.mark.slow
def test_a_hundred_thousand_lines():
    model = mdpc.parse(ring(12_500))
    assert (model.state_count, len(model.graph.successor)) == (12_501, 37_500)
