"""Reading listed states in bulk gives the same model, and the same errors, as the compiler does."""

import pickle
import random

import pytest

import mdpc
from mdpc.base.diagnostics import MdpcError
from mdpc.explore.build import build_model
from mdpc.lang.mdp import spec
from mdpc.lang.mdp.listed_states import ListedStates

pytestmark = pytest.mark.filterwarnings("ignore::mdpc.SpecWarning")

SPLITS = [[""], ["1: "], ["0.25: ", "3/4: "], ["1/3: ", "0: ", "2 / 3: "], ["5e-1: ", "0.5: "]]
EDITS = [
    ("goto s3", "goto nowhere"),
    ("goto s3", "goto s3, stay"),
    ("goto s3", "goto s3, goto s4"),
    ("goto s3", "goto s3 # a comment }"),
    ("3/4", "3/5"),
    ("3/4", "3/0"),
    ("3/4", "otherwise"),
    ("1: ", ": "),
    ("action b", "action a"),
    ("action b", "action b(k in 0..1)"),
    ("action b", "action end"),
    ("state s9", "state s8"),
    ("state s9", "terminal state s9"),
    ("\n}\n", "\n} {}\n"),
    ("reward 7", "reward 7, reward 1"),
    ("reward 7", "reward 7 / 2 / 2"),
    ("reward 7", "reward -7^2"),
    ("reward 7", "reward 007"),
    ("start s0", "start s0\naction a { stay }"),
    ("start s0", "start s0\naction extra { reward 1 }"),
    ("start s0", "start s0\naction c when false { stay }"),
    ("start s0", "start s0\nterminal s5"),
    ("start s0", "start s0\nhorizon 3\naction extra { reward step }"),
    ("start s0", "start s0\nminimize cost\nmeasure m"),
    ("start s0", ""),
]


def random_flat_spec(seed):
    pick = random.Random(seed).choice
    lines = ["discount 0.9", "start s0", "terminal state s10"]
    for state in range(10):
        lines.append(f"state s{state} {{")
        for name in pick(["ab", "ba", "abc", "c"]):
            outcomes = []
            for label in pick(SPLITS):
                paid = pick([[], ["reward 7"], ["cost 1.5"], ["reward -2/3"], ["cost -1e-2"]])
                moved = pick([[], [f"goto s{pick(range(11))}"], ["goto s3"]])
                steps = pick([paid + moved, moved + paid]) + pick([[], [], ["end"]])
                outcomes.append(label + (", ".join(steps) or "stay"))
            lines.append(f"  action {name} {{ " + "\n    ".join(outcomes) + " }")
        lines.append("}")
    return "\n".join([*lines, ""])


def contents(model):
    names = [model.states.name(at) for at in range(model.state_count)]
    choices = [(model.action(c), model.law.of(c)) for c in range(model.graph.choice_count)]
    return names, model.actions, choices, [*model.dynamics.reward.exact], model.warnings


def both_ways(text, monkeypatch):
    for length in 0, len(text):
        monkeypatch.setattr(spec, "_LONG_TEXT", length)
        try:
            model = mdpc.parse(text)
            yield contents(model), model.is_in_costs
        except MdpcError as error:
            yield str(error)


@pytest.mark.parametrize("seed", range(5))
def test_the_model_is_the_compilers(seed, monkeypatch):
    text = random_flat_spec(seed)
    assert ListedStates(text).text.count("{") < text.count("{") * 0.7
    in_bulk, compiled = both_ways(text, monkeypatch)
    assert in_bulk == compiled and not isinstance(compiled, str)


@pytest.mark.parametrize(("old", "new"), EDITS)
def test_anything_unusual_means_what_the_compiler_says(old, new, monkeypatch):
    before, found, after = random_flat_spec(1).rpartition(old)
    assert found
    in_bulk, compiled = both_ways(before + new + after, monkeypatch)
    assert in_bulk == compiled


def test_the_tables_serve_native_code_pickling_and_claims(monkeypatch):
    text = "param g in [0, 1) = 0.9\n" + random_flat_spec(2).replace("discount 0.9", "discount g")
    value = mdpc.solve(mdpc.parse(text, {"g": 0.5})).start_value
    monkeypatch.setattr(spec, "_LONG_TEXT", 0)
    model = pickle.loads(pickle.dumps(mdpc.parse(text)))
    assert contents(build_model(model.origin.program, "native"))[:4] == contents(model)[:4]
    assert all(mdpc.check(model, f"V(start) == {value} with g = 0.5"))
    assert all(mdpc.check(model, "V(start) * (1 - g) <= 7 for all g"))
