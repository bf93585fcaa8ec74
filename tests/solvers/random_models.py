"""Small random MDPs that are hard on floats: rewards of very different sizes, and near ties.

They have the form that `brute_force` solves, and `brute_force.as_spec` writes them as specs.
"""

from fractions import Fraction

from tests.solvers import brute_force as brute

OBJECTIVES = (
    "discount 0.9",
    "discount 0.99999",
    "discount 1",
    "discount 1\nhorizon 5",
    "discount 0.9\nhorizon 3\nfinal reward 1e9",
    "average reward",
)
SCALES = (1, 1, 1, Fraction(1, 10**9), 10**6, 10**13)
GAPS = (0, *(sign * Fraction(1, 10**digits) for sign in (1, -1) for digits in (7, 11, 18)))


def ill_conditioned_mdp(rng, ending=0.3):
    """Each state gains a near twin of one action, or of its reward with other successors."""
    mdp = brute.random_mdp(rng, most_states=4, ending=ending)
    scales = rng.choice([[1], SCALES])
    mdp = [[(reward * rng.choice(scales), law) for reward, law in state] for state in mdp]
    laws = [law for state in mdp for _, law in state]
    for state in filter(None, mdp):
        reward, law = rng.choice(state)
        twin = reward + rng.choice(GAPS) * (abs(reward) or 1), rng.choice([law, rng.choice(laws)])
        state.insert(rng.randint(0, len(state)), twin)
    return mdp


def ill_conditioned_spec(rng, objective):
    """The text of a spec with states s0, s1, … and actions a0, a1, …"""
    ending = rng.choice([0, 0.1]) if objective == "average reward" else 0.3
    return brute.as_spec(ill_conditioned_mdp(rng, ending), objective)
