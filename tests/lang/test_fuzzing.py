"""Damaged specs give a model or a message, and never a traceback."""

import re
import warnings
from functools import cache
from pathlib import Path
from random import Random

import pytest

import mdpc
from tests.lang.random_specs import RandomSpec

TESTS = Path(__file__).parents[1]
TOKEN = re.compile(r'#[^\n]*|"[^"\n]*"|\d+\.\d+|\w+|\.\.|[<>=!]=|//|\+-|\n|\S')
OPERANDS = [
    *("0", "1", "-1", "0.5", "2^70", "1/0", "sqrt(2)", "inf", "true", "bool", '""', '"ab"'),
    *("[]", "{}", "[[]]", "[1, 0.5]", "{0, 1}", "{0: 1}", "{[]: []}", "(1, 2)", "(1..0)"),
    *("(0..2)", "bernoulli(0.5)", "uniform(0..1)", "[0][1]", "V(start)", "best(start)"),
    *("[i for i in []]", "{i: i for i in []}", "min([])", "[][0]", "start", "uniform"),
]
SIGNS = ["==", "in", "<", "^"]
OTHERS = [
    *"()[]{},:=~'+-*/^%<\n\"\\\0，’",
    *("..", "==", "+-", "if", "else", "for", "in", "not", "and", "otherwise", "let", "end"),
    *("goto", "reward", "cost", "stay", "while", "max", "state", "start", "where", "terminal"),
    *("action", "when", "expect", "under", "with", "all", "def", "const", "param", "observe"),
]


@cache
def samples():
    # The larger worked models are left out: a small slip makes them take seconds.
    small = ("invest", "forest", "recycling_robot", "frozen_lake", "gridworld", "sysadmin")
    paths = [TESTS.parent / "specs" / f"{name}.mdp" for name in small]
    paths += sorted([*TESTS.glob("cases/*.mdp"), *TESTS.glob("lang/bad/*.mdp")])
    texts = [path.read_text(encoding="utf-8") for path in paths]
    return texts + texts[: len(small)] * 8 + [RandomSpec(seed).text for seed in range(30)]


def damaged(seed):
    """Most changes swap like for like, so that the checker is reached and not only the parser."""
    random = Random(seed)
    text = random.choice(samples())
    for _ in range(random.choice([1, 1, 2, 3])):
        tokens = [match for match in TOKEN.finditer(text) if match[0][0] != "#"]
        words = [match for match in tokens if match[0][0].isalnum()]
        operands = [match for match in words if match[0] not in OTHERS]
        if not operands:
            break
        word, token, lines = random.choice(operands), random.choice(tokens), text.split("\n")
        place, new = random.choice(
            [
                (word, random.choice(OPERANDS)),
                (word, random.choice(OPERANDS)),
                (word, random.choice(operands)[0]),
                (word, f"{random.choice(['sum', 'len', 'uniform', 'max', '-', ''])}({word[0]})"),
                (word, f"{word[0]}[{random.choice(OPERANDS)}]"),
                (
                    word,
                    f"({word[0]} {random.choice(SIGNS)} {random.choice(OPERANDS)})",
                ),
                (token, random.choice(OTHERS)),
                (token, f" {random.choice(OTHERS)} {token[0]}"),
                (token, ""),
                (token, f"{token[0]}\n{random.choice(lines)}\n"),
            ]
        )
        text = text[: place.start()] + new + text[place.end() :]
    return text


FRAME = """
enum Sky {sun, rain}
param p in [0, 1] = 0.5
discount 0.5
var x in 0..1
var up[2] in bool
state A
def twice(a) = [a, a]
action go(n in 0..1) { x' = n }
"""
PLACES = [
    *("const C = @", "param r in [@, 9] = @", "var y in @", "terminal @", "observe @"),
    *("start A, x = @, up = @", "start where @", "horizon @", "horizon 2\nfinal reward @"),
    *("def f(a) = @", "policy mine { @: go(0), otherwise: go(1) }", "policy mine { A: @ }"),
    *("action try(m in @) { end }", "action try when @ { end }", "expect @", "expect @ == @ +- @"),
    *("expect @ for all states", "expect Q(start, @) == @ at step @", "expect true with p = @"),
    *(
        f"action try {{ {steps} }}"
        for steps in (
            *("reward @", "reward ~ @", "x' = @", "up' = @", "up'[@] ~ @", "goto @", "d ~ @"),
            *("let d = @, d = @, reward d[x]", "let d = @, if d == d { end }"),
            *("@: end, otherwise: stay", "for d in @ { reward 1 }", "while @ max @ { end }"),
        )
    ),
]
FORMS = [
    *(f"(@ {sign} @)" for sign in ("+", "*", "/", "%", "^", "..", "==", "<", "in")),
    *(f"{name}(@)" for name in ("len", "sum", "max", "any", "uniform", "twice", "floor", "sqrt")),
    *("[@]", "[@, @]", "{@}", "{@: @}", "{@: 1}", "@[@]", "@[x]", "(@ if x == 0 else @)", "-@"),
    *("[@ for i in @]", "[i for i in @]", "{i: @ for i in @}", "sum(@ for i in @)", "V(@)"),
    *("poisson(@, max=@)", "binomial(@, @)", "normal(@, @)", "go(@)", "V(A, x=@, up=@)"),
]
NAMES = ["x", "x", "x'", "up", "p", "A", "sun", "Sky", "go", "go(x)", "twice"]


def ill_typed(seed):
    """Sound syntax, with any expression in any place."""
    random = Random(seed)

    def filled(template, depth):
        deeper = depth > 0 and random.random() < 0.7
        pool = FORMS if deeper else random.choice([OPERANDS, NAMES])
        return re.sub("@", lambda _: filled(random.choice(pool), depth - 1), template)

    return FRAME + filled(random.choice(PLACES), random.choice([0, 1, 1, 2]))


def outcome(text):
    try:
        with warnings.catch_warnings(action="ignore", category=mdpc.SpecWarning):
            model = mdpc.parse(text)
            if not re.search("for all (?!states)", text):  # the symbolic solver is slow to load
                mdpc.check(model)
            return "model"
    except (mdpc.SpecError, mdpc.LimitError) as error:
        return "message" if "error: " in str(error) else str(error)


@pytest.mark.parametrize(
    "seeds",
    [range(400), pytest.param(range(400, 4000), marks=pytest.mark.slow)],
    ids=["quick", "long"],
)
@pytest.mark.parametrize("make", [damaged, ill_typed])
def test_no_traceback(make, seeds):
    assert {outcome(make(seed)) for seed in seeds} == {"model", "message"}


@pytest.mark.parametrize("huge", ["1e5000", "(-1e5000)"])
def test_a_number_too_long_for_python_to_print(huge):
    places = [
        *PLACES,
        *("var y in 1..@", "var y[@] in bool", "expect V(A, x=@, up=[true, true]) == 0"),
        *("action try { reward [1, 2][@ * x] }", "action try { reward ~ poisson(1, max=@) }"),
        *(
            "action try { while x == 0 max @ { } }",
            "action try { p * @ / (@ + 1): end, 1 - p: stay }",
        ),
        "const C = sum(i for i in 0..@)",
    ]
    assert {outcome(FRAME + place.replace("@", huge)) for place in places} == {"model", "message"}
