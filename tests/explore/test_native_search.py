"""The native search: that it means what the Python one does, and that it can be stopped."""

import _thread
from fractions import Fraction
from threading import Thread

import pytest

import mdpc
from mdpc.explore import interpreter as python_search
from mdpc.explore.build import build_model
from mdpc.explore.llvm import memos, tiered_compilation
from tests.lang.test_random_prism import table_of

COUNTER = "dtmc module m x : int; y : [0..999]; [] true -> (x'=x+1); endmodule"


def program_of(command, reward="1"):
    text = f"""dtmc module m x : [-6..6]; y : [-6..6]; z : [0..2]; {command} endmodule
    init z=0 endinit rewards true : {reward}; endrewards"""
    return mdpc.parse(text, horizon=1).origin.program


def by_chance(chance):
    return f"[] true -> {chance} : (z'=1) + 0 * x : (z'=0) + 1 - ({chance}) : (z'=2);"


def by_test(test):
    return f"[] true -> (z'={test} ? 1 : 2);"


@pytest.mark.parametrize(
    "command",
    [
        by_chance("(x + 6) / 12"),
        by_chance("0.3 * x * x / (1 + x * x + y * y)"),
        by_chance("x * y > 0 ? x / (x + y) : 0.5"),
        by_chance("min(1, max(0, x / 4 + 0.1 * y))"),
        by_chance("1 / (1 / (x + 7) + 2)"),
        by_chance("(x + 6) * (y + 6) * 1e-9 / (x + 999999) / (y + 999999)"),
        by_test("x / 10 + 0.2 = y * 0.1"),
        by_test("y != 0 & x / y < 0.5"),
        by_test("y != 0 & floor(0.5 * x / y) = ceil(x / -3)"),
        by_test("round(x / 4) <= y / 1e-18"),
    ],
)
def test_fractions_in_integers_are_exact(command):
    program = program_of(command, "x / 3 + 0.25 * y / 7 + 1 / (y + 7)")
    assert table_of(build_model(program, "native")) == table_of(build_model(program, "python"))


def test_a_large_model_gives_exact_numbers_without_asking_python(monkeypatch):
    text = """dtmc const N = 40000; module m x : [0..N];
    [] x / N < 1 -> x / N : (x'=N) + 1 - x / N : (x'=x+1); endmodule
    rewards true : x / 7; endrewards"""
    model = mdpc.parse(text, property="R=? [ F x=N ]")
    monkeypatch.setattr(python_search.Expander, "choices", None)
    choices = model.graph.first_choice[[model.states.locate("x=123")]]
    chance = model.dynamics.probability.exact[model.graph.first_branch[choices[0]]]
    assert Fraction(str(chance)) == Fraction(123, 40000)
    assert Fraction(str(model.dynamics.reward.exact[choices[0]])) == Fraction(123, 7)


@pytest.mark.parametrize("is_at_once", [True, False])
def test_optimised_code_takes_over_midway(monkeypatch, is_at_once):
    threads = []

    class Optimiser(Thread):
        def start(self):
            threads.append(self)
            super().start()
            if is_at_once:
                self.join()

    monkeypatch.setattr(tiered_compilation, "Thread", Optimiser)
    monkeypatch.setattr(tiered_compilation, "_optimisation_delay", lambda _: 0)
    model = mdpc.parse(COUNTER, property="T=? [ F x=100000 ]")
    assert model.graph.successor.tolist() == list(range(1, 100_001))
    assert [thread.is_alive() for thread in threads] == [False]


def test_a_model_that_outgrows_memory_stops_with_a_message():
    with mdpc.set_limits(MEMORY=1e8), pytest.raises(mdpc.LimitError, match=r"0\.1 GB of memory"):
        mdpc.parse(COUNTER, horizon=1)


@pytest.mark.slow
def test_ctrl_c_is_heard_inside_one_long_menu(monkeypatch):
    text = "module m x : [0..999]; y : [0..999]; z : [0..999]; [] true -> true; endmodule"
    poll_interrupt, calls = memos.Memos._miss, []

    def press_at_third_call(self, number, row):
        calls.append(number)
        if len(calls) == 3:
            _thread.interrupt_main()
        return poll_interrupt(self, number, row)

    monkeypatch.setattr(memos.Memos, "_miss", press_at_third_call)
    with pytest.raises(KeyboardInterrupt):
        mdpc.parse(f"{text} init x + y + z = 2997 endinit", horizon=1)
    assert len(calls) <= 4
