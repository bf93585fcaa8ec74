"""Dense symmetric chains are solved exactly by merging states that behave alike."""

from fractions import Fraction

import mdpc
from mdpc.solvers.exact.bisimulation import lump


def coins(count, reward):
    """All coins are thrown together, again and again, until none shows heads."""
    copies = "".join(f"module m{n} = m0 [x0=x{n}] endmodule " for n in range(1, count))
    heads = " + ".join(f"x{n}" for n in range(count))
    text = f"""dtmc formula heads = {heads};
    module m0 x0 : [0..1] init 1; [throw] true -> 1/3 : (x0'=1) + 2/3 : (x0'=0); endmodule {copies}
    rewards true : {reward}; endrewards"""
    return mdpc.parse(text, property="R=? [ F heads=0 ]")


def test_states_with_as_many_heads_are_merged():
    model = coins(8, "heads")
    assert lump(model.dynamics).dynamics.graph.state_count == 9
    expected = 8 + Fraction(8, 3) * Fraction(3, 2) ** 8
    assert mdpc.solve(model, mode="exact").start_value == expected


def test_states_that_pay_differently_are_kept_apart():
    assert lump(coins(8, " + ".join(f"x{n} * {2**n}" for n in range(8))).dynamics) is None
