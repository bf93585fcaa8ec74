"""The warning that a final reward is never paid comes exactly when it is true."""

from random import Random

import pytest

import mdpc

pytestmark = pytest.mark.filterwarnings("ignore::mdpc.SpecWarning")


def warning_of(text, **options):
    found = [x for x in mdpc.parse(text, **options).warnings if "never be paid" in x.message]
    return found[0].notes[0] if found else None


def walk(final, last=3, step="t' = t + 1"):
    return f"""
    param bonus = 0
    horizon 3
    var t in 0..{last}
    start t = 0
    terminal t == {last}
    final reward {final}
    action go {{ {step} }}
    """


def test_the_cause_is_named():
    assert "has ended by step 3" in warning_of(walk(100))
    assert "has ended by step 3" in warning_of(walk(100, step="end"))
    assert "has ended by step 3" in warning_of(walk("100 if t == 3 else 0"))
    assert "is 0 in every state" in warning_of(walk("100 if t == 5 else 0", last=5))


def test_no_warning_if_it_can_be_paid_or_is_switched_off():
    assert warning_of(walk(100), horizon=2) is None
    assert warning_of(walk("0 * t")) is None
    assert warning_of(walk("bonus", last=4)) is None
    assert warning_of(walk("sqrt(2)^2 - t", last=4), horizon=2) is None
    assert warning_of(walk(100, step="1e-30: stay, otherwise: t' = t + 1")) is None
    assert warning_of(walk(100, step="bonus: stay, otherwise: t' = t + 1")) is None


def test_a_long_horizon_is_decided_by_the_period():
    ring = walk("1 if t == 0 else 0", last=9, step="t' = (t + 1) % 7")
    assert warning_of(ring, horizon=7 * 10**8) is None
    assert warning_of(ring, horizon=7 * 10**8 + 1) is not None


def test_random_graphs_against_enumeration():
    verdicts = set()
    for seed in range(80):
        random = Random(seed)
        size, horizon = random.randint(2, 12), random.randint(1, 30)
        # The state `size` is terminal.
        edges = [[random.randint(0, size) for _ in range(2)] for _ in range(size)]
        edges = [[first, random.choice([first, second])] for first, second in edges]
        paying, states = {size, random.randrange(size)}, {0}
        for _ in range(horizon):
            states = {target for state in states for target in edges[state]} - {size}
        reached = {0}
        for _ in range(size):
            reached |= {target for state in reached - {size} for target in edges[state]}
        text = f"""
        horizon {horizon}
        const NEXT = {edges}
        var s in 0..{size}
        start s = 0
        terminal s == {size}
        final reward 1 if s in {paying} else 0
        action go(a in 0..1) {{ s' = NEXT[s][a] }}
        """
        is_unpaid = bool(reached & paying) and not states & paying
        assert (warning_of(text) is not None) == is_unpaid, seed
        verdicts.add(is_unpaid)
    assert verdicts == {True, False}
