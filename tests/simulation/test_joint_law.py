"""The joint law against worked examples, and against the model's own means."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from flint import fmpq
from scipy import stats

import mdpc
from mdpc.explore import joint_law as program_law
from mdpc.model.outcomes import Law, ListedLaw, Noise
from tests.conftest import SMALL_SPECS

REPO = Path(__file__).parents[2]
SMALL = [*SMALL_SPECS, *sorted(REPO.glob("tests/cases/*.mdp"))]
DICE = """
discount 0.5
var x in 0..9
start x = 0
action roll {
  a ~ uniform(1..2), reward a / 10
  b ~ uniform(1..2), reward b / 10
  if a + b == 4 { x' = 9, end, reward ~ uniform_real(0, 6), cost ~ normal(3, 2) }
}
"""
# 2^40 different rewards: far too many to list.
BITS = """
discount 0.5
state A { action flip { for i in 0..39 { b ~ bernoulli(1/4), reward 2^i if b else 0 } } }
"""


@pytest.mark.parametrize("path", SMALL, ids=lambda path: path.stem)
def test_marginals_are_the_dynamics(path):
    model = mdpc.load(path)
    graph, probability, reward = model.dynamics
    for choice in range(0, graph.choice_count, 1 + graph.choice_count // 20):
        outcomes, chances = model.law.of(choice), Counter()
        for outcome in outcomes:
            chances[model.state_count if outcome.ended else outcome.successor] += outcome[0]
        assert chances == {graph.successor[b]: probability.exact[b] for b in graph.branches(choice)}
        assert sum(x.probability * x.reward for x in outcomes) == reward.exact[choice]
    table = model.law.table
    assert table.mean(table.reward) == pytest.approx(reward.rounded.values)


def test_paths_merge_only_when_they_pay_alike():
    model = mdpc.parse(DICE)
    assert model.state_count == 1
    assert model.states.layout.unpack(model.law.left) == [(9,)]
    assert sorted(model.law.of(0), key=lambda outcome: outcome.reward) == [
        (fmpq(1, 4), 0, fmpq(2, 10), False, Noise()),
        (fmpq(1, 2), 0, fmpq(3, 10), False, Noise()),
        (fmpq(1, 4), 1, fmpq(4, 10), True, Noise(4, (6,))),
    ]


def test_variance_of_reward_and_target():
    law, noise = mdpc.parse(DICE).law, (4 + 6**2 / 12) / 4
    assert law.target_variance() == pytest.approx([np.var([0.2, 0.3, 0.3, 0.4]) + noise])
    expected = np.var([5.2, 5.3, 5.3, 0.4]) + noise
    assert law.target_variance(np.array([5.0])) == pytest.approx([expected])


def test_a_sure_target_has_no_variance_at_all():
    law = mdpc.load(REPO / "specs/tandem_queue.mdp").law
    assert not law.target_variance().any()


@pytest.mark.parametrize("walk", [program_law.ProgramLaw.walk, Law.walk], ids=["native", "listed"])
def test_walking_follows_the_law(walk):
    law = mdpc.parse(DICE).law
    successor, reward, ended = walk(law, np.zeros(40_000, int), np.random.default_rng(0))
    assert (successor == ended).all()
    counts = [np.sum(np.isclose(reward, x) & ~ended) for x in (0.2, 0.3)] + [ended.sum()]
    assert stats.chisquare(counts, [10_000, 20_000, 10_000]).pvalue > 0.001
    generator = np.random.default_rng(1)
    independent = 0.4 + generator.uniform(0, 6, 10_000) - generator.normal(3, 2, 10_000)
    assert stats.ks_2samp(reward[ended], independent).pvalue > 0.001


@pytest.mark.slow
def test_a_law_too_large_to_list_is_still_sampled():
    model = mdpc.parse(BITS)
    assert model.law.table is None
    rewards = model.law.walk(np.zeros(2000, int), np.random.default_rng(0)).reward.astype(int)
    bits = (rewards[:, None] >> np.arange(40)) & 1
    assert np.abs(bits.mean(axis=0) - 0.25).max() < 0.045


def test_states_of_several_words_are_found():
    model = mdpc.parse("""
        discount 0.5
        var big[3] in 0..2^40
        start big = [0, 0, 0]
        action a {
          i ~ uniform(0..2)
          big'[i] = 2^40 - big[i], reward i
          if i == 2 { end }
        }""")
    words = np.concatenate([model.states.words, model.law.left])
    states, table = model.states.layout.unpack(words), model.law.table
    assert len(model.law.left) == model.state_count == 4
    for source in range(4):
        for at in range(table.first[source], table.first[source + 1]):
            changed = np.flatnonzero(np.subtract(states[table.successor[at]], states[source]))
            assert changed.tolist() == [table.reward[at]]


def test_a_model_with_only_means_pays_them():
    model = mdpc.load(REPO / "tests/cases/two_rewards_one_successor.mdp")
    law = ListedLaw.from_dynamics(model.states, model.dynamics)
    assert {(x.successor, x.reward, x.ended) for x in law.of(0)} == {
        (0, -34, False),
        (0, -34, True),
    }


def test_native_listing_agrees_with_exact_listing():
    model = mdpc.load(REPO / "specs/inventory.mdp", {"CAPACITY": 120})
    table = model.law.table
    for choice in range(0, model.graph.choice_count, 401):
        row = table.rows(np.array([choice]))
        exact = [(x.successor, float(x.reward), float(x.probability)) for x in model.law.of(choice)]
        assert sorted(zip(row.successor, row.reward, row.probability, strict=True)) == sorted(exact)


def test_a_fault_in_an_observation_names_the_state():
    model = mdpc.parse("discount 0.5\nvar x in 0..2\nobserve 1 / (x - 1)\naction a { stay }")
    with pytest.raises(mdpc.SpecError, match="in state x=1"):
        mdpc.make_env(model)


@pytest.mark.slow
def test_car_rental_is_walked_with_the_listed_moments():
    law, choice = mdpc.load(REPO / "specs/car_rental.mdp").law, np.array([2000])
    assert law.table is None
    row, drawn = law.rows(choice), law.walk(choice.repeat(200_000), np.random.default_rng(0))
    for listed, sampled in (row.reward, drawn.reward), (row.successor * 1.0, drawn.successor):
        error = np.sqrt(row.variance(listed)[0] / len(sampled))
        assert abs(sampled.mean() - row.mean(listed)[0]) < 4 * error
