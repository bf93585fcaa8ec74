"""Random models against brute force through both emitters, and their properties against Storm."""

from fractions import Fraction
from math import inf

import pytest

import mdpc
from mdpc.explore.build import build_model
from tests.lang.random_prism import RandomModel

pytestmark = pytest.mark.filterwarnings("ignore::mdpc.SpecWarning")


def table_of(model):
    graph, probability, reward = model.dynamics
    names = model.states.names(range(model.state_count))
    chances, rewards = ([Fraction(str(x)) for x in part.exact] for part in (probability, reward))
    assert probability.rounded.values == pytest.approx(chances, rel=1e-12)
    assert reward.rounded.values == pytest.approx(rewards, rel=1e-12)
    return {
        name: sorted(
            (rewards[c], sorted((names[graph.successor[b]], chances[b]) for b in graph.branches(c)))
            for c in graph.choices(state)
        )
        for state, name in enumerate(names)
    }


@pytest.mark.parametrize("seed", range(18))
def test_both_emitters_build_what_the_manual_defines(seed):
    random_model = RandomModel(seed)
    program = mdpc.parse(random_model.text, property="Rmax=? [ C<=1 ]").origin.program
    in_python, native = (build_model(program, emitter) for emitter in ("python", "native"))
    assert table_of(in_python) == table_of(native) == random_model.table()
    assert in_python.actions == native.actions
    assert in_python.action_of_choice.tolist() == native.action_of_choice.tolist()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(100, 112))
def test_properties_agree_with_storm(seed, tmp_path):
    stormpy = pytest.importorskip("stormpy")
    random_model, path = RandomModel(seed), tmp_path / "random.prism"
    path.write_text(random_model.text)
    program = stormpy.parse_prism_program(path, simplify=False)
    for text in random_model.properties():
        model = mdpc.load(path, property=text)
        if text[0] in "RT" and model.warnings:
            continue  # unlike PRISM, Storm pays no state reward in a deadlock
        asked = stormpy.parse_properties(text, program)
        peer = stormpy.build_model[stormpy.numbers.Rational](program, asked)
        expected = stormpy.model_checking(peer, asked[0])[peer.initial_states[0]]
        if not isinstance(expected, bool):
            is_infinite = stormpy.numbers.is_infinity(expected.value)
            expected = inf if is_infinite else Fraction(str(expected.value))
        assert mdpc.solve(model, mode="exact").start_value == expected, text
        numeric = mdpc.solve(model, mode="numeric")
        if isinstance(expected, bool):
            assert numeric.start_value is expected, text
        else:
            assert numeric.start_bounds[0] <= expected <= numeric.start_bounds[1], text
