"""Whether an observation is Markov."""

from collections import Counter
from itertools import combinations
from random import Random

import pytest

import mdpc
from mdpc.testing import assert_markov
from mdpc.verification.markov import find_aliasing

RING = "discount 0.9\nvar x in 0..3\nobserve x % 2\n"
CORRIDOR = "var x in 0..3\nstart x = 0\nobserve 0\naction a { x' = (x + 1) % 4, reward x }\n"
FORK = "var x in 0..3\nstart x = 0\nobserve 0\naction a { x' ~ uniform({(x + 1) % 4, NEXT}) }\n"


@pytest.mark.parametrize(
    ("spec", "difference"),
    [
        (RING + "action a { x' = (x + 1) % 4, reward x % 2 }", None),
        (RING + "action a { x' = (x + 1) % 4, reward x }", "reward 0 and then (1) with chance 1"),
        (RING + "action a { stay }\naction b when x == 2 { stay }", "and the second a, b"),
        (RING + "action a { if x == 2 { end } }", "chance 1 in the first, and 0 in the second"),
        (RING + "action a { x' = x // 2, end }", None),
        (RING + "action a { reward ~ normal(0, 1 + x // 2) }", "noise of deviation 1"),
        (RING + "action a { k ~ uniform({-x // 2, x // 2}), reward k }", "reward"),
        (RING + "action a { 1/2 + x / 10^30: reward 1\n otherwise: stay }", "in the second"),
        (RING + "action a { k ~ poisson(1, max=3), x' = (x + k) % 4, reward sqrt(2) }", None),
        (CORRIDOR + "discount 0.9", "reward"),
        (CORRIDOR + "horizon 1000000", None),
        (FORK.replace("NEXT", "x") + "horizon 2", None),
        (FORK.replace("NEXT", "x") + "horizon 1\nfinal reward x", None),
        (FORK.replace("NEXT", "x") + "horizon 900\nfinal reward x", "at the last step"),
    ],
)
def test_designed_cases(spec, difference):
    verdict = mdpc.verify(mdpc.parse(spec), markov=True)
    assert verdict.passed == (difference is None)
    assert difference is None or difference in verdict.evidence[1]


def test_two_confused_states_are_named():
    with pytest.raises(AssertionError, match=r"x=0 and x=2 both look like \(0\)") as caught:
        assert_markov(mdpc.parse(RING + "action a { reward x }"))
    assert caught.value.verdict.diagnoses[0].id == "not-markov"


def test_random_models_agree_with_comparing_every_pair():
    random, results = Random(0), Counter()
    for _ in range(80):
        looks, pays = ([random.randrange(k) for _ in range(4)] for k in (3, random.choice([1, 2])))
        first, second = ([random.randrange(4) for _ in range(4)] for _ in range(2))
        model = mdpc.parse(
            f"discount 0.9\nvar x in 0..3\nobserve {looks}[x]\naction a {{\n"
            f"1/2: x' = {first}[x]\n1/2: x' = {second}[x], reward {pays}[x] }}"
        )
        laws = [sorted([(looks[first[x]], 0), (looks[second[x]], pays[x])]) for x in range(4)]
        pairs = combinations(range(4), 2)
        confused = [(x, y) for x, y in pairs if looks[x] == looks[y] and laws[x] != laws[y]]
        found = find_aliasing(model)
        results[found is None] += 1
        if found is None:
            assert not confused
        else:
            assert tuple(sorted(x for (x,) in model.states.values(list(found[:2])))) in confused
    assert min(results[True], results[False]) > 5
