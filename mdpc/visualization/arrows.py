"""A choice's outcomes as a few labelled arrows."""

from typing import NamedTuple

import numpy as np

from mdpc.base.numbers.derived import Number
from mdpc.model.model import Model
from mdpc.model.outcomes import Outcome
from mdpc.visualization.wording import brief, equation, figure

# Where an arrow leads that ends the episode, and one that stands for the outcomes left out.
END, OTHERS = -1, -2
_MOST_LISTED = 40


class Arrow(NamedTuple):
    """`outcomes` is how many next states it stands for. A reward of 0 has no text."""

    successor: int
    chance: str
    reward: str
    outcomes: int = 1


class Fan(NamedTuple):
    """`reward` is set, in place of the arrows' own, if every outcome pays the same."""

    reward: str
    arrows: tuple[Arrow, ...]


def fan_of(model: Model, choice: int, most: int) -> Fan:
    """The likeliest outcomes come first, and any beyond `most` share one arrow."""
    rows = model.law.rows(np.array([choice]))
    if len(rows.successor) <= _MOST_LISTED:
        outcomes = sorted(model.law.of(choice), key=lambda x: -float(x.probability))
        paid = [_paid(model, outcome) for outcome in outcomes]
        is_even = len(set(paid)) == 1 and all(x.reward == outcomes[0].reward for x in outcomes)
        if is_even or len(outcomes) <= most:
            arrows = [
                Arrow(END if x.ended else x.successor, _chance(x.probability), "" if is_even else r)
                for x, r in zip(outcomes, paid, strict=True)
            ]
            if len(arrows) > most:
                rest = outcomes[most - 1 :]
                chance = _chance(sum(outcome.probability for outcome in rest))
                arrows[most - 1 :] = [Arrow(OTHERS, chance, "", len(rest))]
            return Fan(paid[0] if is_even else "", tuple(arrows))
    successors, place = np.unique(
        np.where(rows.ended, END, rows.successor.astype(np.int64)), return_inverse=True
    )
    chances = np.bincount(place, rows.probability)
    order = np.argsort(-chances, kind="stable")
    shown, others = (order, order[:0]) if len(order) <= most else np.split(order, [most - 1])
    arrows = [Arrow(int(successors[at]), _chance(float(chances[at])), "") for at in shown]
    if len(others):
        arrows.append(Arrow(OTHERS, _chance(float(chances[others].sum())), "", len(others)))
    mean = float(model.dynamics.reward.rounded.values[choice])
    letter, amount = _in_users_sign(model, mean)
    return Fan(equation(f"mean {letter}", brief(amount)) if mean else "", tuple(arrows))


def _chance(probability: Number) -> str:
    return "" if probability == 1 else brief(probability, 3)


def _in_users_sign(model: Model, reward: Number) -> tuple[str, Number]:
    return "cost" if model.is_in_costs else "r", -reward if model.objective.minimize else reward


def _paid(model: Model, outcome: Outcome) -> str:
    letter, amount = _in_users_sign(model, outcome.reward)
    variance = float(outcome.noise.variance) + sum(float(w) ** 2 / 12 for w in outcome.noise.widths)
    if not variance:
        return "" if amount == 0 else equation(letter, brief(amount))
    return f"{equation(letter, brief(amount))}, sd {figure(variance**0.5, 3)}"
