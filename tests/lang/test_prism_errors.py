"""Bad or unsupported input gets a message that names the cause and points at it."""

import random
import re

import pytest

import mdpc
from tests.lang.test_prism_properties import FILE, GAME, WALK

pytestmark = pytest.mark.filterwarnings("ignore::mdpc.SpecWarning")


def module(body, before="", after=""):
    return f"{before}\nmodule m\nx : [0..2];\n{body}\nendmodule\n{after}"


def refusal(text, asked="Pmax=? [ F false ]", settings=None):
    with pytest.raises(mdpc.SpecError) as raised:
        mdpc.parse(text, settings, property=asked)
    first = raised.value.diagnostics[0]
    return str(first), first.span and first.span.text


@pytest.mark.parametrize(
    ("text", "message", "place"),
    [
        (module("", "ctmc"), "continuous-time Markov chains", "ctmc"),
        (module("", "popta"), "timed automata", "popta"),
        (module("c : clock;"), "timed automata", "clock"),
        (module("[] true -> [0.1,0.2] : true;"), "interval probabilities", "[0.1,0.2]"),
        (module("", "dtmc mdp"), "more than one type", "mdp"),
        ("dtmc", "no module", ""),
        (module("[] x=0 -> (x'=1)"), "`;` is missing", ""),
        (module("[] x==0 -> true;"), "equality is written `=`", "="),
        (module("[] x=0 -> x'=1;"), "its own brackets", "x'"),
        (module("[] x=0 -> (x=1);"), "needs a prime", ";"),
        (module("[] x=0 -> (x’=1);"), "type `'`", "’"),
        (module("[] sqrt(x)=0 -> true;"), "the functions are", "("),
        (module("[] y=0 -> true;"), "`y` is not declared", "y"),
        (module("[] x -> true;"), "a bool is needed", "x"),
        (module("[] true -> (x'=x/1);"), "`/` always gives a double", "x/1"),
        (module("[] true -> (x'=true);"), "an int is needed", "true"),
        (module("[] true -> (x'=1) & (x'=x);"), "sets `x` twice", "(x'=1) & (x'=x)"),
        (module("[] true -> (x'=x+1);"), "would be 3, outside its range 0..2", "(x'=x+1)"),
        (module("[] x=9 -> (x'=3); [] x=0 -> (x'=3);"), ":4:29: error: `x` would be 3", "(x'=3)"),
        (module("[] true -> 0.5 : true;"), "sum to 0.5", "0.5 : true"),
        (module("[] true -> -1 : true + 2 : true;"), "negative", "-1 : true + 2 : true"),
        (module("[] 0/x > 0 -> true;"), "division by 0", "0/x"),
        (module("[] mod(1, x) = 0 -> true;"), "positive modulus", "mod(1, x)"),
        (module("[] pow(2, x-1) = 0 -> true;"), "exponent -1", "pow(2, x-1)"),
        (module("[] 0 < x < 2 -> true;"), "do not chain", "0 < x < 2"),
        (module("[] true => true => true -> true;"), "needs brackets", "true => true => true"),
        (module("[] -2^2 = 4 -> true;"), "needs brackets", "-2^2"),
        (module("y : [0..N];", "const int N;"), "--set N=", "N"),
        (module("y : [0..x];"), "must be a constant", "x"),
        (module("y : [1..0];"), "is empty", "[1..0]"),
        (module("y : [0..1] init 2;"), "outside its range", "2"),
        (module("y : bool init true;", "init true endinit"), "of its own", "true"),
        (module("", "init x=3 endinit"), "no state to start in", "init x=3 endinit"),
        (module("", "const x = 1;"), "declared twice", "x"),
        (module("", "formula f = g; formula g = f;"), "g → f → g", "g"),
        (module("", 'label "init" = true;'), "built in", '"init"'),
        (module("", after="module n [] true -> (x'=1); endmodule"), "belongs to `m`", "x"),
        (module("", after="module n = m [a=b] endmodule"), "rename each of its variables", "n"),
        (module("", after="module n = k [x=y] endmodule"), "no module called", "k"),
        (
            module("[a] true -> (g'=true);", "global g : bool;", "module n = m [x=y] endmodule"),
            "both set the global variable `g`",
            "[a] true -> (g'=true);",
        ),
    ],
    ids=lambda x: x[-20:],
)
def test_models(text, message, place):
    said, pointed_at = refusal(text)
    assert message in said
    assert pointed_at == place


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ('P=? [ F "won" ]', "`Pmin=?` or `Pmax=?`"),
        ('Pmax=? [ F "wan" ]', 'did you mean `"won"`'),
        ("Pmax=? [ F won ]", 'did you mean `"won"`'),
        ('R{"fees"}max=? [ C<=1 ]', 'did you mean `"fee"`'),
        ('P>=2 [ F "won" ]', "between 0 and 1"),
        ('Pmax=? [ F<=-1 "won" ]', "negative"),
        ("soon", "--properties"),
        ('multi(Pmax=? [ F "won" ], Pmax=? [ F s=2 ], Pmin=? [ F s=1 ])', "more than two"),
        ('multi(Pmax=? [ F "won" ], P>0.5 [ F s=2 ])', "strict thresholds"),
        ('multi(Rmax=? [ F "won" ], P>=0.5 [ F s=2 ])', "rewards over `F`"),
        ("multi(Rmax=? [ S ], P>=0.5 [ F s=2 ])", "long-run averages beside"),
        ('1 + multi(Pmax=? [ F "won" ], Pmax=? [ F s=2 ])', "must be the whole property"),
        ('Pmax=? [ (F "won") & (G s<3) ]', "LTL"),
        ('Pmax=? [ (F "won") <=> s=0 ]', "LTL"),
        ('<<1>> Pmax=? [ F "won" ]', "coalitions of players"),
        ('Pmaxmin=? [ F "won" ]', "interval models and games"),
        ('"me": 1 + "me"', "in terms of itself"),
        ('Rmax=? [ G "won" ]', "no finite path"),
        ('Pmax=? [ G F "won" ]', "LTL"),
        ('Pmax=? [ F^{rew{"fee"}<=3} "won" ]', "reward bounds"),
        ('Pmax=? [ s=0 U{"fee"}<=3 "won" ]', "reward bounds"),
        ('Pmax=? [ F "won" || F s>0 ]', "conditional"),
        ('Rmax=? [ F<=3 "won" ]', "step bound"),
        ('filter(print, Pmax=? [ F "won" ], "init")', "`print` is not supported"),
        ('filter(max, P>0 [ F "won" ], "init")', "needs a number"),
    ],
)
def test_properties(asked, message):
    assert message in refusal(GAME, asked)[0]


def test_several_initial_states_need_a_filter():
    assert "3 initial states" in refusal(WALK, "P=? [ F x=0 ]")[0]


def test_a_minimum_refuses_a_loop_that_gains():
    text = module(
        "[] x=0 -> (x'=1); [loop] x=0 -> true;", after="rewards [loop] true : -1; endrewards"
    )
    assert "`loop` has one in state x=0" in refusal(text, "Rmin=? [ F x=1 ]")[0]
    model = mdpc.parse(text.replace("[loop] true", "[] true"), property="Rmin=? [ F x=1 ]")
    assert mdpc.solve(model).start_value == -1


def test_a_reward_for_no_label_is_an_error_only_where_it_counts():
    text = module("[go] true -> true;", "rewards [og] true : 1; endrewards")
    assert refusal(text, "Rmax=? [ C<=1 ]")[1] == "og"
    with pytest.warns(mdpc.SpecWarning, match="no command has the label `og`"):
        mdpc.parse(text, property="Tmax=? [ C<=1 ]")


def test_renaming_a_formula_is_pointed_out():
    formulas, copy = "formula f = x=0; formula g = false;", "module n = m [x=y, f=g] endmodule"
    with pytest.warns(mdpc.SpecWarning, match="renaming the formula `f` has no effect"):
        model = mdpc.parse(module("[] true -> (x'=f ? 1 : 0);", formulas, copy), horizon=1)
    assert model.state_count == 4


def test_settings():
    assert "did you mean `T`" in refusal(WALK, settings={"t": 1})[0]
    assert "an int is needed" in refusal(WALK, settings={"T": 0.5})[0]


def test_formulas_that_double_are_refused_at_once():
    formulas = "".join(f"formula f{n + 1} = f{n} + f{n};" for n in range(60))
    with pytest.raises(mdpc.LimitError, match="formulas written out"):
        mdpc.parse(
            module("[] f60 > 0 -> true;", f"formula f0 = x; {formulas}"), property="T>0 [C<=1]"
        )


def mutated(text, rng):
    pieces = re.findall(r"\s+|\w+|.", text)
    odd = [*"()[]{};:'\"-!^?/*\n", "0", "1e999", "9" * 30, "init", "true", "min(", "T", "é", "\0"]
    for _ in range(rng.choice([1, 1, 2, 4])):
        at = rng.randrange(len(pieces))
        pieces[at : at + rng.choice([0, 1, 1, 3])] = [
            rng.choice(["", *rng.choices(pieces, k=2), rng.choice(odd)])
        ]
    return "".join(pieces)


def check_mutation(seed, folder):
    rng = random.Random(seed)
    texts = rng.choice(
        [[GAME, FILE, "soon"], [WALK, "", 'filter(max, P=? [ x>0 U<=3 x=T ], "init")']]
    )
    part = rng.choice([0, 0, 1 if texts[1] else 2, 2])
    text, file, asked = (mutated(x, rng) if at == part else x for at, x in enumerate(texts))
    (folder / "fuzz.props").write_text(file, encoding="utf-8")
    try:
        return mdpc.parse(text, property=asked, properties=folder / "fuzz.props").state_count > 0
    except (mdpc.SpecError, mdpc.LimitError) as error:
        return "error: " in str(error)


def test_mutated_input_gives_a_model_or_a_message(tmp_path):
    assert all(check_mutation(seed, tmp_path) for seed in range(350))
