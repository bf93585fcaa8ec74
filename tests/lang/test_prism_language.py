"""What PRISM's manual says that a model means."""

from fractions import Fraction
from itertools import pairwise

import pytest

import mdpc

STEP = "Rmax=? [ C<=1 ]"


def value_of(expression, declarations="", settings=None):
    text = f"{declarations} module m x : [0..9] init 7; [] true -> true; endmodule"
    model = mdpc.parse(f"{text} rewards true : {expression}; endrewards", settings, property=STEP)
    return mdpc.solve(model).start_value


def explored(text):
    return mdpc.parse(text, property="Pmax=? [ F false ]")


def states_of(text):
    model = explored(text)
    return set(model.states.names(range(model.state_count)))


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("22/x", Fraction(22, 7)),
        ("1 + 2 * 3 - 4 / 2 / 2", 6),
        ("10 - 3 - x", 0),
        ("- -x", 7),
        ("1e-2 + .5 + 1.5E+1", Fraction("15.51")),
        ("min(9, x, 8) + max(1, 2.5)", Fraction("9.5")),
        ("floor(-x/2) + 10 * ceil(-x/2)", -34),
        ("round(-1.5) + 10 * round(x/2) + 100 * round(0.49)", 39),
        ("pow(2, x) + pow(9.0, 0.5) + pow(2.0, -1)", Fraction("131.5")),
        ("2^x + (-2)^3", 120),
        ("mod(-x, 3)", 2),
        ("floor(log(8, 2)) + log(2, 4) + log(x * x, x)", Fraction("5.5")),
        ("floor(log(x, 2))", 2),
        ("func(min, x, 3) + func(floor, 0.5)", 3),
        ("x > 8 ? 1 : x > 7 ? 2 : x > 6 ? 3 : 4", 3),
        ("!x = 7 ? 1 : 0", 0),
        ("true | false & false ? 1 : 0", 1),
        ("false => false <=> false ? 1 : 0", 1),
        ("x < 8 = true ? 1 : 0", 1),
        ("x * 0.1 = 0.7 ? 1 : 0", 1),
        ("x = 7 ? 1 : 1 / (x - 7)", 1),
        ("".join(f"x + 90 = {n} ? {n} : " for n in range(2000)) + "-1", 97),
        ("(" * 2000 + "x = 0" + "".join(f" | x = {n + 7})" for n in range(2000)) + " ? 1 : 0", 1),
    ],
    ids=lambda x: str(x)[:30],
)
def test_expressions(expression, expected):
    assert value_of(expression) == expected


def test_declarations_come_in_any_order_and_old_spellings():
    declarations = "formula f = a + p; const a = b + 1; const int b = 2; prob p = 0.5; rate r = 1;"
    assert value_of("f + r", f"nondeterministic {declarations}") == Fraction("4.5")


@pytest.mark.parametrize(
    "settings", [(3, 0.1, True), ("1+2", "1/10", "true"), ("3", "0.1", "True")]
)
def test_open_constants_are_set_and_unused_ones_may_stay_open(settings):
    declarations = "const int n; const double p; const bool b; const int unused;"
    assert value_of(
        "b ? n + p : 0", declarations, dict(zip("npb", settings, strict=True))
    ) == Fraction("3.1")


def test_a_copy_renames_inside_formulas_and_swaps_names():
    text = """formula is_behind = x <= y; const a = 1; const b = 2;
    module first x : [0..3]; [] is_behind & x < a -> (x'=x+1); [] true -> true; endmodule
    module second = first [x=y, y=x, a=b] endmodule"""
    assert states_of(text) == {"x=0,y=0", "x=1,y=0", "x=0,y=1", "x=1,y=1", "x=1,y=2"}


def test_states_wider_than_a_word():
    copies = "".join(f"module m{n} = m0 [x0=x{n}] endmodule " for n in range(1, 8))
    text = f"module m0 x0 : [-5..1000000]; [go] x0 < 20000 -> (x0'=x0+1); endmodule {copies}"
    model = mdpc.parse(text, property="Tmin=? [ F x7 = 20000 ]")
    assert model.states.words.shape == (20_006, 3)
    assert float(mdpc.solve(model).start_value) == pytest.approx(20_005)


def test_an_unbounded_int_starts_at_zero():
    assert states_of("module m x : int; [] true -> (x'=-1); endmodule") == {"x=0", "x=-1"}


def test_initial_states_are_found_without_trying_every_state():
    variables = "".join(f"x{n} : [0..99];" for n in range(12))
    fixed = " & ".join(f"x{n} = {n}" for n in range(3, 12))
    text = f"""module m {variables} [] true -> true; endmodule
    init x0 < 3 & x1 = x0 + 1 & (x2 = 5 | x2 = 7) & {fixed} endinit"""
    model = mdpc.parse(text, property='filter(count, P>=1 [ F x2 = 5 ], "init")')
    assert (model.state_count, mdpc.solve(model).start_value) == (6, 3)


def test_choices_are_named_by_label_or_by_command():
    model = explored("""module a x : bool; [go] true -> true; [go] true -> true; [] true -> true;
    endmodule module b [go] true -> true; [go] !x -> true; [go] x -> true; endmodule""")
    assert sorted(model.available(0)) == ["a.3", "go", "go#2", "go#3", "go#4"]


def test_a_deadlock_loops_with_its_state_reward_and_a_warning():
    text = """dtmc module m x : [0..1]; [] x=0 -> (x'=1); endmodule
    rewards true : 1; [] true : 10; endrewards"""
    with pytest.warns(mdpc.SpecWarning, match=r"1 state has no enabled command(?s:.*)x=1"):
        assert mdpc.solve(mdpc.parse(text, property="R=? [ C<=3 ]")).start_value == 13
        assert mdpc.solve(mdpc.parse(text, property='T=? [ F "deadlock" ]')).start_value == 1


def test_rounded_probabilities_are_rescaled_with_a_warning():
    text = """dtmc module m x : [0..3];
    [] x=0 -> 0.333333 : (x'=1) + 0.333333 : (x'=2) + 0.333333 : (x'=3);
    [] x>0 -> true; endmodule"""
    with pytest.warns(mdpc.SpecWarning, match="sum to 0.999999"):
        assert mdpc.solve(mdpc.parse(text, property="P=? [ F x=1 ]")).start_value == Fraction(1, 3)


@pytest.mark.filterwarnings("ignore::mdpc.SpecWarning")
@pytest.mark.parametrize(
    ("system", "expected"),
    [
        ("a || b || c", {"000", "111"}),
        ("a ||| b ||| c", {f"{n:03b}" for n in range(8)}),
        ("(a ||| b) |[go]| c", {"000", "101", "011"}),
        ("(a || b) / {go} || c", {"000", "110", "001", "111"}),
        ("a {go <- other} || b || c", {"000", "100", "011", "111"}),
        ("(a |[go]| b {go <- other}) || c", {"000", "010"}),
    ],
)
def test_system(system, expected):
    text = f"""module a x : [0..1]; [go] x=0 -> (x'=1); endmodule
    module b = a [x=y] endmodule module c = a [x=z] endmodule system {system} endsystem"""
    assert {name[2::4] for name in states_of(text)} == expected


def test_thousands_of_commands_and_rewards():
    size = 1000
    steps = list(pairwise(range(size + 1)))
    commands = "".join(f"[go] s={n} -> 0.5:(s'={m}) + 0.5:(s'={n});\n" for n, m in steps)
    rewards = "".join(f"[go] s={n} : {n};\ns={n} : 0.5;\n" for n in range(size))
    text = f"dtmc module m s : [0..{size}];\n{commands} endmodule rewards {rewards} endrewards"
    model = mdpc.parse(text, property=f"R=? [ F s={size} ]")
    assert mdpc.solve(model, mode="exact").start_value == size * size


def test_files_as_editors_save_them(tmp_path):
    lines = [
        "// café",
        "dtmc",
        "module m",
        "\tx\xa0: [0..1];",
        "[] true -> (x ' = 1);",
        "endmodule",
    ]
    for ending in ("\r\n", "\r"):
        (tmp_path / "m.PM").write_bytes(ending.join(lines).encode("utf-8-sig"))
        assert mdpc.load(tmp_path / "m.PM", horizon=1).state_count == 2
