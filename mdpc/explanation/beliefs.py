"""A belief update and the Bellman equation on beliefs, worked through at the start."""

from collections.abc import Iterator

import numpy as np

from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.numerals import to_float
from mdpc.base.numbers.parametric import current_value
from mdpc.model.model import Model
from mdpc.pomdp.beliefs import BayesFilter, Belief, normalized
from mdpc.pomdp.solve import solve_pomdp
from mdpc.render.blocks import Lines, Remark, Section, Table
from mdpc.render.captions import describe
from mdpc.render.numbers import brief, equation, rounded

_MOST_ROWS, _MOST_ACTIONS, _MOST_SOLVES, _SECONDS = 12, 6, 24, 10


def belief_sections(model: Model, everything: bool) -> Iterator[Section]:
    solution, bayes = solve_pomdp(model, time_limit=_SECONDS / 2), BayesFilter(model)
    best, noun = ("min", "c") if model.objective.minimize else ("max", "r")
    yield Section(
        [
            Lines([describe(model)]),
            "The state is hidden, so a policy acts on a belief b: the probability of each state, "
            "given all that it has done and observed. After an action a and an observation o, "
            "Bayes' rule gives the next belief, and the Bellman equation holds between beliefs.",
            Lines(
                [
                    "P(s′, o | b, a) = Σ_s b(s) P(s′, o | s, a)",
                    "b′(s′) = P(s′, o | b, a) / P(o | b, a)",
                    f"Q(b, a) = Σ_s b(s) {noun}(s, a) + γ Σ_o P(o | b, a) V(b′)",
                    f"V(b) = {best}_a Q(b, a)",
                ]
            ),
        ],
        "Beliefs",
        "beliefs",
    )
    for seen, joint in list(bayes.first().items())[:1]:
        belief, name = normalized(joint), bayes.seen.names[seen]
        action = solution.controller.nodes[solution.controller.start[name]].action
        most = None if everything else _MOST_ROWS
        yield _update(bayes, belief, name, action, most)
        if model.horizon is None:
            yield _backup(bayes, belief, action, everything)


def _update(
    bayes: BayesFilter, belief: Belief, seen: str, action: object, most: int | None
) -> Section:
    rows = [["state", "b"], *_rows(bayes, belief, [belief], most)]
    blocks: list[str | Table] = [f"The first belief, on observing {seen}:", Table(rows)]
    for observation, joint in list(bayes.after(belief, action).items())[: 2 if most else None]:
        chance = equation("P(o | b, a)", brief(sum(joint.values())))
        blocks.append(f"After {action} and {bayes.seen.names[observation]}, {chance}:")
        table = _rows(bayes, joint, [joint, normalized(joint)], most)
        blocks.append(Table([["state", "P(s′, o | b, a)", "b′"], *table]))
    return Section(blocks, "A belief update", "update")


def _rows(
    bayes: BayesFilter, belief: Belief, columns: list[Belief], most: int | None
) -> list[list[str]]:
    states = list(belief)[:most]
    pairs = zip(bayes.hidden_names(states), states, strict=True)
    rows = [[name, *(brief(current_value(x[state]), 6) for x in columns)] for name, state in pairs]
    return rows + [[f"and {len(belief) - len(rows):,} more"]] * (len(belief) > len(rows))


def _backup(bayes: BayesFilter, belief: Belief, chosen: str | int, everything: bool) -> Section:
    model, title = bayes.model, "The Bellman equation at the first belief"
    actions = model.available(next(iter(belief)))
    actions = list(dict.fromkeys([chosen, *actions]))[: None if everything else _MOST_ACTIONS]
    later = {action: list(bayes.after(belief, action).values()) for action in actions}
    count = sum(map(len, later.values()))
    if count > _MOST_SOLVES and not everything:
        return Section(
            [Remark(f"This takes the values of {count:,} beliefs; --all shows it.")], title
        )
    lines, discount = [], brief(current_value(model.objective.discount))
    for action, joints in later.items():
        paid = model.dynamics.reward.exact_at(np.array([model.choice(x, action) for x in belief]))
        reward: Number = model.objective.sign * sum(paid * np.array(list(belief.values()), object))
        terms, total = [], np.full(2, to_float(reward))
        for joint in joints:
            there = solve_pomdp(bayes.starting_from(normalized(joint)), time_limit=_SECONDS / count)
            chance, value = sum(joint.values()), np.array(there.start_bounds, float)
            terms.append(f"{brief(chance)} × {_interval(*value)}")
            total += model.discount * to_float(chance) * value
        future = f" + {discount} × ({' + '.join(terms)})" * bool(terms)
        lines.append(f"Q(b, {action}) = {brief(reward)}{future} ≈ {_interval(*total)}")
    note = Remark(f"The controller begins with {chosen}. Values are rounded; a pair is two bounds.")
    return Section([Lines(lines), note], title, "backup")


def _interval(lower: float, upper: float) -> str:
    low, high = (rounded(x, 6).replace("-", "−") for x in (lower, upper))
    return low if low == high else f"[{low}, {high}]"
