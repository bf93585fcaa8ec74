"""Small random MDPs, and their values by trying every policy. Shares no code with mdpc.

An MDP is a list of states, each a list of (reward, {successor: probability}); None is the end.
"""

import math
from fractions import Fraction
from itertools import product

UNDEFINED = "undefined"


def random_mdp(rng, most_states=5, rewards=(-2, -1, 0, 0, 1, 3), ending=0.3):
    size = rng.randint(1, most_states)

    def choice():
        targets = rng.sample(range(size), rng.randint(1, min(size, rng.choice([1, 2, 3]))))
        if rng.random() < ending:
            targets[0] = None
        weights = [rng.randint(1, 4) for _ in targets]
        law = {t: Fraction(w, sum(weights)) for t, w in zip(targets, weights, strict=True)}
        return Fraction(rng.choice(rewards), rng.choice([1, 1, 3])), law

    def state(number):
        is_terminal = number and rng.random() < ending / 3
        return [] if is_terminal else [choice() for _ in range(rng.randint(1, 3))]

    return [state(number) for number in range(size)]


def as_spec(mdp, objective):
    lines = [objective, "start s0"]
    for number, choices in enumerate(mdp):
        if not choices:
            lines.append(f"terminal state s{number}")
            continue
        lines.append(f"state s{number} {{")
        for action, (reward, law) in enumerate(choices):
            lines.append(f"action a{action} {{\nreward {reward}")
            lines += [f"{p}: {'end' if t is None else f'goto s{t}'}" for t, p in law.items()]
            lines.append("}")
        lines.append("}")
    return "\n".join(lines)


def policies(mdp):
    return product(*(range(len(choices)) if choices else [None] for choices in mdp))


def chain_of(mdp, policy):
    return [(0, {}) if a is None else choices[a] for choices, a in zip(mdp, policy, strict=True)]


def gauss(rows):
    """Solves a square system given as augmented rows."""
    for k in range(len(rows)):
        swap = next(i for i in range(k, len(rows)) if rows[i][k])
        rows[k], rows[swap] = rows[swap], rows[k]
        rows[k] = [Fraction(x) / rows[k][k] for x in rows[k]]
        for i in set(range(len(rows))) - {k}:
            rows[i] = [x - rows[i][k] * y for x, y in zip(rows[i], rows[k], strict=True)]
    return [row[-1] for row in rows]


def discounted(chain, discount):
    size = range(len(chain))
    return gauss(
        [
            [*((i == j) - discount * law.get(j, 0) for j in size), reward]
            for i, (reward, law) in enumerate(chain)
        ]
    )


def reachable(chain, state):
    seen, stack = set(), [state]
    while stack:
        if (at := stack.pop()) not in seen:
            seen.add(at)
            stack += [] if at is None else chain[at][1] or [None]
    return seen


def recurrent_gains(chain):
    """The long-run reward per step of each state that recurs."""
    reach, gains = [reachable(chain, state) for state in range(len(chain))], {}
    for state, members in enumerate(reach):
        if None not in members and all(state in reach[other] for other in members):
            members = sorted(members)
            rows = [[*((i == j) - chain[i][1].get(j, 0) for i in members), 0] for j in members]
            shares = gauss([[1] * (len(members) + 1), *rows[1:]])
            gains[state] = sum(x * chain[i][0] for x, i in zip(shares, members, strict=True))
    return gains


def total(chain):
    gains = recurrent_gains(chain)
    finite = discounted([(0, {}) if s in gains else step for s, step in enumerate(chain)], 1)
    values = []
    for state, value in enumerate(finite):
        loops = reachable(chain, state) & gains.keys()
        signs = {(gains[s] > 0) - (gains[s] < 0) for s in loops if chain[s][0]}
        if signs == {0} or {1, -1} <= signs:
            values.append(UNDEFINED)
        else:
            values.append(math.inf * sum(signs) if signs else value)
    return values


def average(chain):
    gains = recurrent_gains(chain)
    pinned = [(gains[s], {}) if s in gains else (0, law) for s, (_, law) in enumerate(chain)]
    return discounted(pinned, 1)


def values_of(chain, discount):
    return total(chain) if discount == 1 else discounted(chain, discount)


def optimum(mdp, evaluate):
    """The best defined value of each state, and whether any policy's is undefined."""
    table = [evaluate(chain_of(mdp, policy)) for policy in policies(mdp)]
    columns = [[x for x in column if x != UNDEFINED] for column in zip(*table, strict=True)]
    best = [max(column, default=UNDEFINED) for column in columns]
    return best, any(UNDEFINED in row for row in table)


def q_value(choice, values, discount):
    reward, law = choice
    return reward + discount * sum(p * values[t] for t, p in law.items() if t is not None)
