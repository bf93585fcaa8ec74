"""Controllers and policies by observation, from files."""

import random
from fractions import Fraction
from pathlib import Path

import pytest

import mdpc
from tests.io.test_reader_fuzzing import damaged_text

pytestmark = pytest.mark.filterwarnings("ignore::mdpc.SpecWarning")
TIGER = Path(__file__).parents[2] / "specs" / "tiger.mdp"
ROWS = "heard=silence,listen\nheard=growl_left,open(right)\nheard=growl_right,open(left)\n"
BY_OBSERVATION = f"observation,action\n{ROWS}"
EDGES = """node,action,observation,next_node
start,,heard=silence,0
0,listen,heard=growl_left,1
0,listen,heard=growl_right,2
1,open(right),heard=silence,0
2,open(left),heard=silence,0
"""
# Listen for -1, and then open a door for 0.85 * 10 - 0.15 * 100.
ONE_GROWL = (-1 + Fraction("0.95") * Fraction("-6.5")) / (1 - Fraction("0.95") ** 2)


@pytest.fixture(scope="module")
def tiger():
    return mdpc.load(TIGER)


@pytest.fixture
def value_of(tiger, tmp_path):
    def value(text):
        (path := tmp_path / ("p.json" if text[:1] == "{" else "p.csv")).write_bytes(text.encode())
        return mdpc.evaluate(tiger, path).start_value

    return value


@pytest.mark.parametrize(
    "text",
    [
        EDGES,
        "\ufeffTiger\r\n\r\n" + EDGES.replace(",", ";").replace("next_node", "Next Node"),
        BY_OBSERVATION,
        "Obs\tAction\n\n" + ROWS.replace(",", "\t").replace("=", " = "),
        "observation,action,probability\n" + ROWS.replace("\n", ",1\n"),
    ],
)
def test_spellings_of_one_policy(value_of, text):
    assert value_of(text) == ONE_GROWL


def test_the_csv_of_a_solution_can_be_given_back(tiger, value_of):
    solution = mdpc.solve(tiger)
    assert value_of("".join(solution.document().render("csv"))) == solution.start_value


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"heard=silence": "listen", "heard=silence": "open(left)"}', "appears twice"),
        (BY_OBSERVATION.replace("growl_left", "growl"), "p.csv:3: `heard=growl` is not an obs"),
        (BY_OBSERVATION.replace("listen", "wait"), "p.csv:2: `wait` is not an action"),
        (EDGES + "0,open(left),heard=silence,0", "p.csv:7: .* is a second action for node 0"),
        (EDGES + "0,listen,heard=growl_left,2", "p.csv:7: .* leads to another node"),
        (EDGES.replace("right,2", "right,3"), "p.csv:4: `3` is not one of the 3 nodes"),
        (EDGES.replace("start,,heard=silence,0\n", ""), "no row whose node is `start`"),
    ],
)
def test_mistakes_are_named(value_of, text, message):
    with pytest.raises(mdpc.SpecError, match=message):
        value_of(text)


def test_damaged_files_are_read_or_refused(value_of):
    chance, refused = random.Random(0), 0
    for _ in range(150):
        try:
            value_of(damaged_text(chance.choice([EDGES, BY_OBSERVATION]), chance))
        except mdpc.SpecError:
            refused += 1
    assert 0 < refused < 150
