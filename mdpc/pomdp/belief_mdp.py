"""The exact optimum, where the actions that may be optimal lead to finitely many beliefs.

Those beliefs, in fractions, are the states of an ordinary MDP, which is solved exactly. An optimal
policy takes no action that is proved worse than another, so that MDP has the POMDP's value.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from time import thread_time

import numpy as np
from flint import fmpq

from mdpc.base.diagnostics import LimitError
from mdpc.base.numbers.numerals import to_float
from mdpc.model.dynamics import Dynamics
from mdpc.model.graph import INDEX, Graph, offsets
from mdpc.model.numbers import Numbers
from mdpc.native.kernels import Array
from mdpc.pomdp.controller import Controller, Node
from mdpc.pomdp.reduction import Pomdp, plain_model
from mdpc.solvers.solve import solve_model
from mdpc.solvers.vectors import Vector

Belief = tuple[tuple[int, fmpq], ...]
# Each observation with its probability and the next belief's number; -1 for both at the end.
Edges = list[tuple[int, fmpq, int]]


def solve_exactly(
    pomdp: Pomdp,
    useful_actions: Callable[[Array, Array], list[int]] | None,
    most_beliefs: float,
    most_products: float,
    end: float,
) -> tuple[Vector, Controller] | None:
    """The start value and an optimal controller, or None if that is past a budget.

    `useful_actions` takes a belief's states and weights, and gives the ranks of those to keep.
    """
    mdp, (graph, probability, reward) = pomdp.mdp, pomdp.mdp.dynamics
    beliefs: list[Belief] = []
    # By text, since hashing a fraction is slow.
    number: dict[str, int] = {}

    def split(arrivals: Iterable[tuple[int, int, fmpq]]) -> Edges:
        joint: dict[int, dict[int, fmpq]] = defaultdict(lambda: defaultdict(fmpq))
        for seen, state, weight in arrivals:
            joint[seen][state] += weight
        edges = []
        for seen, weights in sorted(joint.items()):
            mass = sum(weights.values(), fmpq(0))
            belief = tuple((state, weight / mass) for state, weight in sorted(weights.items()))
            at = number.setdefault(str(belief), len(beliefs)) if seen >= 0 else -1
            if at == len(beliefs):
                beliefs.append(belief)
            edges.append((seen, mass, at))
        return edges

    starts = pomdp.first_observation.tolist(), mdp.start.graph.successor.tolist()
    start = split(zip(*starts, mdp.start.probability.exact, strict=True))
    rows, rewards, actions, counts = list[Edges](), list[fmpq](), list[int](), list[int]()
    for belief in beliefs:
        states = np.array([state for state, _ in belief])
        ranks: Iterable[int] = range(len(graph.choices(states[0])))
        if useful_actions is not None:
            ranks = useful_actions(states, np.array([to_float(weight) for _, weight in belief]))
        counts.append(len(ranks := list(ranks)))
        for rank in ranks:
            choices, arrivals = graph.first_choice[states] + rank, list[tuple[int, int, fmpq]]()
            for choice, (_, weight) in zip(choices.tolist(), belief, strict=True):
                at = np.arange(graph.first_branch[choice], graph.first_branch[choice + 1])
                later = pomdp.observation[at].tolist(), graph.successor[at].tolist()
                arrivals += zip(*later, probability.exact_at(at) * weight, strict=True)
            most_products -= len(arrivals) * (1 + belief[0][1].q.bit_length() // 256)
            if most_products < 0 or len(beliefs) > most_beliefs or thread_time() > end:
                return None
            rows.append(split(arrivals))
            paid = zip(reward.exact_at(choices), belief, strict=True)
            rewards.append(sum((x * weight for x, (_, weight) in paid), fmpq(0)))
            actions.append(int(mdp.action_of_choice[choices[0]]))

    def dynamics(counts: list[int], rows: list[Edges], rewards: list[fmpq]) -> Dynamics:
        edges = [edge for row in rows for edge in row]
        successor = np.array([x % (len(beliefs) + 1) for _, _, x in edges], INDEX)
        graph = Graph(offsets(counts), offsets(list(map(len, rows))), successor)
        return Dynamics(graph, Numbers.of(mass for _, mass, _ in edges), Numbers.of(rewards))

    parts = dynamics(counts, rows, rewards), dynamics([1], [start], [fmpq(0)])
    try:
        model = plain_model(mdp, np.array(actions, INDEX), *parts, mdp.objective)
        solution = solve_model(model, mode="exact", thrifty=most_beliefs < np.inf)
    except LimitError:
        return None
    names = pomdp.observations.names

    def named(edges: Edges) -> dict[str, int]:
        return {names[seen]: belief for seen, _, belief in edges if seen >= 0}

    nodes = [Node(model.action(x), named(rows[x])) for x in solution.choices[:-1].tolist()]
    return solution.start, Controller(named(start), nodes).minimized()
