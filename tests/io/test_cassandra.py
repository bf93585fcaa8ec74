"""Cassandra's format, in and out."""

import random
from fractions import Fraction
from pathlib import Path

import pytest

import mdpc

pytestmark = pytest.mark.filterwarnings("ignore::mdpc.SpecWarning")
SPECS = Path(__file__).parents[2] / "specs"
HEAD = "discount: 0.95\nstates: left right\nactions: listen a b\nobservations: l r\n"
MOVES = "T: listen identity\nT: a uniform\nT: b uniform\nO: * uniform\n"
HEARING = "O: listen\n0.85 0.15\n0.15 0.85\n"
PAY = "R: * : * : * : * 10\nR: listen:*:*:* -1\nR: a : left : * : * -100\nR: 2 : 1 : * : * -1e2\n"
TIGER = HEAD + MOVES + HEARING + PAY
THREE_STEPS = Fraction(11549, 5000)


@pytest.fixture
def load(tmp_path):
    def from_text(text, **options):
        (path := tmp_path / "model.POMDP").write_bytes(text.encode())
        return mdpc.load(path, **options)

    return from_text


@pytest.mark.parametrize(
    "text",
    [
        TIGER,
        "\ufeff" + TIGER.replace("\n", " # remark\r\n"),
        TIGER.replace("\n", " ").replace(":", " : "),
        TIGER.replace("T: a uniform", "T: * : * : * 0 T: 0 identity T: a : * reset"),
        TIGER.replace("T: a uniform", "T: a : * : * .5"),
        TIGER.replace(HEARING, "O: 0 : left .85 .15 O: 0 : 1 : l +0.15 O: 0 : 1 : 1 85e-2\n"),
        TIGER.replace("R: a : left : * : * -100", "R: a : left -50 -150 -200 0"),
        TIGER.replace("R: a : left : * : * -100", "R: a : left : * -150 -50"),
        HEAD + "start: 0.499999 0.499999\n" + MOVES + HEARING + PAY,
        HEAD + "start include: left 1\n" + MOVES + HEARING + PAY,
        HEAD + "start: uniform\n" + MOVES + HEARING + PAY,
    ],
)
def test_spellings_of_the_tiger(load, text):
    assert mdpc.solve(load(text, horizon=3)).start_value == THREE_STEPS


@pytest.mark.parametrize("start", ["start: right", "start: 1", "start exclude: left", "start: 0 1"])
def test_a_known_start(load, start):
    model = load(f"{HEAD}{start}\n{MOVES}{HEARING}{PAY}", horizon=1)
    assert model.states.names(model.start.graph.successor) == ["right,observation=none"]


def test_costs_are_minimised(load):
    costs = PAY.replace(" 10", " +-10").replace(" -", " ").replace("+-", "-")
    model = load(f"values: cost\n{HEAD}{MOVES}{HEARING}{costs}", horizon=3)
    assert mdpc.solve(model).start_value == -THREE_STEPS


def test_beliefs_are_over_the_states_of_the_file(load):
    solution = mdpc.solve(load(TIGER, horizon=1))
    assert solution.belief([("listen", "l")]) == {
        "left": Fraction(17, 20),
        "right": Fraction(3, 20),
    }
    assert solution.value({"left": 1}) == (10, 10)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.15 0.85", "0.15 0.86", r":9:1: .*`O: listen : right` sums to 1.01"),
        ("0.15 0.85", "-0.15 1.15", "negative"),
        ("0.15 0.85", "0.15", "expected a number"),
        ("0.15 0.85", "0.15 0.85 0", "too many numbers"),
        ("a : left", "a : lefr", "left"),
        ("T: b uniform", "", "does not give the row `T: b : left`"),
        ("discount: 0.95", "", "no discount"),
        ("discount: 0.95", "discount: 2", "from 0 to 1"),
        ("observations: l r", "", "`observations:` is missing"),
        ("left right", "left right // doors", ":2:20: .*a comment starts with `#`"),
        ("left right", "left, right", "only spaces separate names"),
        ("left right", "2;", "only spaces separate names"),
        ("l r\n", "l r\nstart 0.3 0.7\n", ":5:1: .*a `:` is missing after `start`"),
    ],
)
def test_mistakes_are_named(load, old, new, message):
    with pytest.raises(mdpc.SpecError, match=message):
        load(TIGER.replace(old, new))


def test_a_huge_count_is_refused(load):
    with pytest.raises(mdpc.LimitError):
        load(TIGER.replace("left right", "99999999999"))


def test_short_entries_that_stand_for_too_many_are_refused_at_once(load):
    entries = "".join(f"T: * : * : {x} 0.0001\n" for x in range(10_000))
    with pytest.raises(mdpc.LimitError):
        load(f"states: 10000 actions: 1 observations: 1\n{entries}")


def test_damaged_files_load_or_are_refused(load):
    generator, loaded = random.Random(0), 0
    for _ in range(300):
        words = TIGER.replace(":", " : ").split()
        for _ in range(generator.randint(1, 2)):
            odd = [*words, "", "start", "reset", "1e999999", "²", "0", "7", "values", "include"]
            words[generator.randrange(len(words))] = generator.choice(odd)
        try:
            loaded += load(" ".join(words)).state_count > 0
        except (mdpc.SpecError, mdpc.LimitError):
            continue
    assert 0 < loaded < 300


@pytest.mark.parametrize("name", ["tiger", "invest", "first observation"])
def test_writing_keeps_the_start_value(tmp_path, name):
    if name == "first observation":
        text = (SPECS / "tiger.mdp").read_text()
        model = mdpc.parse(
            text.replace(
                "heard' = silence }", "heard' = growl_left if tiger' == left else silence }"
            )
        )
    else:
        model = mdpc.load(SPECS / f"{name}.mdp")
    mdpc.save(model, path := tmp_path / "out.pomdp")
    assert mdpc.solve(path).start_value == pytest.approx(mdpc.solve(model).start_value)
