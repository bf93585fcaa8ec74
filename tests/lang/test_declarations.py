"""Declarations, numbering and settings, against results in closed form."""

import math
from fractions import Fraction

import pytest

import mdpc
from tests.lang.model_tables import END, compile_with, tables, tables_of

F = Fraction
HALF, THIRD = F(1, 2), F(1, 3)


def test_keywords_are_names_where_no_keyword_fits():
    text = """
    action stay { cost cost, state' = 1 - state, end' = true, goto goal }
    var state in 0..1
    var cost in 2..2
    var end in bool
    state start
    state goal
    start start, state = 0, cost = 2, end = false
    terminal state == 1
    """
    after = "goal,state=1,cost=2,end=true"
    assert tables(text).choices == {
        "start,state=0,cost=2,end=false": {"stay": ({after: 1}, -2)},
        after: {},
    }


def test_names_are_unicode_and_actions_have_their_own():
    text = "const γ = 2\nstate 等 { action 等 { reward γ } }\n"
    text += "const a = 1\nconst A = 3\naction a { reward A }"
    assert tables(text).choices == {"等": {"等": ({"等": 1}, 2), "a": ({"等": 1}, 3)}}


def test_a_spec_without_states_has_one_called_start():
    assert tables("action pull { reward 1 }").choices == {"start": {"pull": ({"start": 1}, 1)}}


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        ("", {"x=0": HALF, "x=1": HALF}),
        ("start x = 2", {"x=2": 1}),
        ("start where x > 0", {"x=1": HALF, "x=2": HALF}),
        ("start { x' ~ {0: 0.25, 1: 0.75}, x' = 2 * x' }", {"x=0": F(1, 4), "x=2": F(3, 4)}),
    ],
)
def test_starts(start, expected):
    found = tables(f"var x in 0..2\nterminal x == 2\naction wait {{ stay }}\n{start}")
    assert (found.start, set(found.choices)) == (expected, set(expected))


def test_terminal_lines_are_joined_by_or_and_stop_every_action():
    text = "var x in 0..2\nstart where true\nterminal x == 0\nterminal x == 2\naction go { end }"
    assert tables(text).choices == {"x=0": {}, "x=1": {"go": ({END: 1}, 0)}, "x=2": {}}


def test_a_state_left_by_an_end_is_not_expanded():
    text = "var x in 0..1\nstart x = 0\naction go { reward 1 / (1 - x), x' = 1, end }"
    assert tables(text).choices == {"x=0": {"go": ({END: 1}, 1)}}


def test_all_named_states_are_held_when_there_are_no_variables():
    with pytest.warns(mdpc.SpecWarning, match="`B` cannot be reached"):
        found = tables("start A\nstate A\nstate B\naction go { reward 1 if B else 0, goto A }")
    assert found.choices["B"] == {"go": ({"A": 1}, 1)}


def test_arrays_are_set_whole_or_by_element():
    text = """
    var pile[2] in 0..4
    start pile[0] = 1, pile[1] = 2
    action swap { pile' = [pile'[1], pile'[0]] }
    action grow { pile' = [2^n for n in pile], end }
    action empty(i in 0..1) { pile'[i] = 0, reward sum(pile') }
    """
    assert tables(text).choices["pile=[1,2]"] == {
        "swap": ({"pile=[2,1]": 1}, 0),
        "grow": ({END: 1}, 0),
        "empty(0)": ({"pile=[0,2]": 1}, 2),
        "empty(1)": ({"pile=[1,0]": 1}, 1),
    }


def test_actions_are_numbered_by_declaration_and_then_by_argument():
    text = """
    discount 1
    enum Side {right, left}
    var x in 1..2
    action zig(n in [10, x, -1]) when n != 1 { end }
    action never when x > 2 { end }
    action add(side in Side, fast in bool) when fast or side == left { end }
    action zig(n in 0..0) { end }
    action pay(price in {0.5, 1/3}) { end }
    """
    assert mdpc.parse(text).actions == (
        *("zig(-1)", "zig(0)", "zig(2)", "zig(10)"),
        *("add(right,true)", "add(left,false)", "add(left,true)", "pay(1/3)", "pay(0.5)"),
    )


def indices(text, settings=None):
    states = mdpc.parse(f"discount 1\n{text}", settings).states
    return dict(zip(states.names(states.order), states.indices[states.order], strict=True))


def test_an_index_is_a_mixed_radix_number_with_the_named_state_first():
    text = "var x in 2..4\nvar up[2] in bool\nstate A\nstate B\naction go { end }\n"
    assert indices(text + "start B, x = 3, up = [true, false]") == {"B,x=3,up=[true,false]": 18}


def test_an_index_is_a_rank_where_the_domains_are_vast():
    text = "var x in 0..2^24\nstart x = 500\naction go { x' = 7 }"
    assert indices(text) == {"x=7": 0, "x=500": 1}


def test_no_numbering_depends_on_a_parameter():
    text = """
    param p = 0
    var x in 0..2^24
    start x = 9
    action low when x == 3 { end }
    action go { p: x' = 3, otherwise: end }
    """
    assert indices(text) == {"x=9": 1}
    assert indices(text, {"p": 0.5}) == {"x=3": 0, "x=9": 1}
    assert mdpc.parse(f"discount 1\n{text}").actions == ("low", "go")


def test_the_first_matching_line_of_a_policy_decides():
    text = """
    state A
    state B
    state C
    state D
    start where true
    action a { end }
    action b(n in 0..1) when not D { end }
    policy mine {
      B: uniform
      B: a
      A: {a: 0.5, b(0): 0.25, a: 0.25, b(7): 0}
      not D: b(1)
    }
    """
    assert tables(text).policies["mine"] == {
        "A": {"a": F(3, 4), "b(0)": F(1, 4)},
        "B": {"a": THIRD, "b(0)": THIRD, "b(1)": THIRD},
        "C": {"b(1)": 1},
        "D": {"a": 1},
    }


SETTABLE = """
enum Sky {sun, rain}
const N = 1
const TWICE = 2 * N
const ROW = [1, 2]
const WORD = "a"
const PAY = {sun: 0, rain: 0}
param p in (0, 1] = 0.5
action go { reward TWICE + sum(ROW) + len(WORD) + PAY[rain] + p }
"""


@pytest.mark.parametrize(
    ("settings", "more"),
    [
        ({}, 0),
        ({"N": 3}, 4),
        ({"N": "1/4"}, F(-3, 2)),
        ({"p": 0.1}, F(-2, 5)),
        ({"p": F(1)}, HALF),
        ({"ROW": [0.5] * 8}, 1),
        ({"ROW": "[3, 4]"}, 4),
        ({"WORD": 'a "b" #'}, 6),
        ({"PAY": {"rain": 5}}, 5),
    ],
)
def test_settings_override_constants_and_parameters(settings, more):
    assert tables(SETTABLE, settings).choices["start"]["go"][1] == F(13, 2) + more


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n": 1}, r"no constant or parameter `n` to set\n.*`N`\?\n.*N, TWICE, ROW, WORD, PAY, p"),
        ({"p": 0}, r"`p` must lie in \(0, 1\], but is 0"),
        ({"p": "0,8"}, r"type `0\.8`"),
        ({"p": ""}, "expected an expression"),
        ({"p": math.nan}, "nan is not a value"),
        ({"ROW": 3}, "`ROW` is a list of integers, so it cannot be set to an integer"),
    ],
)
def test_a_wrong_setting_is_told_what_is_allowed(settings, message):
    with pytest.raises(mdpc.SpecError, match=message):
        tables(SETTABLE, settings)


def test_setting_the_discount_sets_a_bare_parameter():
    model = mdpc.parse("param g = 0.9\ndiscount g\naction go { reward g }", discount="1/4")
    assert mdpc.solve(model).start_value == F(1, 4) / (1 - F(1, 4))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("horizon 3\naction go { reward 1 }", 3),
        ("horizon 2\ndiscount 0.5\nfinal reward 8\naction go { reward 1 }", F(7, 2)),
        ("horizon 2\nfinal reward 8\naction go { reward 1, end }", 1),
        (
            "horizon 2\nvar x in 0..2\nstart x = 0\nfinal reward 5 * x\n"
            "action go { x' = min(x + 1, 2) }",
            10,
        ),
        ("discount 0.5\nminimize cost\naction a { cost 1 }\naction b { cost 2 }", 2),
        ("discount 0.5\nvar x in 0..1\nobserve 0\naction go(n in 0..1) { reward n * x }", 1),
        ("discount 1\naction idle { stay }\naction quit { cost 1, end }", 0),
        ("discount 1\naction earn { reward 1 }", math.inf),
    ],
)
@pytest.mark.filterwarnings("ignore::mdpc.SpecWarning")
def test_objectives(text, expected):
    assert mdpc.solve(mdpc.parse(text)).start_value == expected


@pytest.mark.parametrize("emitter", ["python", "native"])
def test_integers_never_wrap(emitter):
    text = """
    discount 0.5
    var x in -2^61..2^61
    start x = 2^61
    action go { x' = -x if x * x * x > 0 else x, reward x * x // 2^120 }
    """
    found = tables_of(compile_with(emitter, text))
    assert found.choices[f"x={2**61}"] == {"go": ({f"x={-(2**61)}": 1}, 4)}
