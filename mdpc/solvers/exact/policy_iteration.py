"""Policy evaluation in any field, and Howard's policy iteration in the rationals (Puterman, section
6.4)."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mdpc.base import progress
from mdpc.base.numbers.derived import Number
from mdpc.model.graph import INDEX, Graph, entries_of_rows, first_marked, offsets, reduce_rows
from mdpc.model.numbers import objects
from mdpc.native.interning import equal_rows
from mdpc.native.kernels import Array
from mdpc.solvers.bellman_operator import BellmanOperator, plus
from mdpc.solvers.exact.bisimulation import SignatureClasses, chain_quotient
from mdpc.solvers.exact.state_elimination import Budget, Eliminator, Row, typical
from mdpc.solvers.graph.structure import Structure


class Optimum(NamedTuple):
    """The result of policy iteration. `best` marks the choices that are as good as the policy's.
    `values` is None if improvement led to an improper `policy`, which then has positive gain."""

    values: Array | None
    policy: Array
    best: Array


def iterate_policy(terms: BellmanOperator, policy: Array, budget: Budget) -> Optimum:
    """Improve a policy until no choice beats it. Without a discount the first one must be
    proper."""
    graph = terms.graph
    while (values := policy_values(terms, policy, budget)) is not None:
        is_rival = ~Structure(graph).marking(policy)
        rivals = np.flatnonzero(is_rival)
        owners = graph.owners()[rivals]
        budget.spend(len(graph.successor), typical(values))
        q = _action_values(terms, rivals, values)
        ties, beats = _compared(q, values[owners])
        if not beats.any():
            best = ~is_rival
            best[rivals] = ties
            return Optimum(values, policy, best)
        states, choices = _first_largest(q[beats], owners[beats])
        policy = policy.copy()
        policy[states] = rivals[beats][choices]
    return Optimum(None, policy, np.zeros(graph.choice_count, bool))


def _action_values(terms: BellmanOperator, choices: Array, values: Array) -> Array:
    one_each = terms.select(np.arange(len(choices) + 1, dtype=INDEX), choices)
    if (merged := SignatureClasses(one_each).given(values)) is None:
        return one_each.backup(values)
    return np.asarray(merged.terms.backup(values)[merged.place])


def _compared(these: Array, those: Array) -> tuple[Array, Array]:
    """Where these are equal to those, and where they are larger."""
    leaders, place = equal_rows(these, those)
    these, those = these[leaders], those[leaders]
    ties = these == those
    beats = np.greater(these, those, out=np.zeros(len(ties), bool), where=~ties)
    return ties[place], beats[place]


def _first_largest(q: Array, owners: Array) -> tuple[Array, Array]:
    """Each of the sorted owners, and the first place of its largest q."""
    states, counts = np.unique(owners, return_counts=True)
    first = offsets(counts)
    return states, first_marked(q == reduce_rows(np.maximum, q, first, 0).repeat(counts), first)


def policy_values(terms: BellmanOperator, policy: Array, budget: Budget) -> Array | None:
    """Solve V = r + γPV for one choice per state (-1 if terminal); None if that is singular."""
    progress.report("solving exactly")
    chain = terms.following(policy)
    solve = _skipping_sure_steps if terms.discount == 1 else chain_values
    if (merged := chain_quotient(chain)) is None:
        return solve(chain, budget)
    values = solve(merged.terms, budget)
    return None if values is None else np.append(values, 0)[merged.place]


def _skipping_sure_steps(chain: BellmanOperator, budget: Budget) -> Array | None:
    """Undiscounted values, after contracting deterministic steps: a state with one successor is
    worth that one's value plus a reward, and needs no equation."""
    graph, size = chain.graph, chain.graph.state_count
    first = graph.first_branch[graph.first_choice]
    is_kept, structure = np.diff(first) != 1, Structure(graph)
    reached, via, order = structure.attract(is_kept, structure.every_choice(), or_end=True)
    if not reached.all():
        return None
    sure = order[~is_kept[order]]
    target, extra = list(range(size + 1)), [0] * (size + 1)
    steps = sure.tolist(), graph.successor[first[sure]].tolist(), chain.reward[via[sure]]
    for state, successor, reward in zip(*steps, strict=True):
        target[state], extra[state] = target[successor], reward + extra[successor]
    place, extras = offsets(is_kept)[target], objects(extra)
    choices = np.flatnonzero(structure.choices_of(is_kept))
    first_branch, branches = entries_of_rows(graph.first_branch, choices)
    successor, probability = graph.successor[branches], chain.probability[branches]
    paid = reduce_rows(np.add, probability * extras[successor], first_branch, 0)
    short = Graph(offsets(~graph.is_terminal()[is_kept]), first_branch, place[successor])
    values = chain_values(
        BellmanOperator(short, probability, chain.reward[choices] + paid, 1), budget
    )
    return None if values is None else plus(np.append(values, 0)[place], extras)[:-1]


def chain_values(chain: BellmanOperator, budget: Budget) -> Array | None:
    """Solve one SCC at a time, in reverse topological order."""
    graph = chain.graph
    component, order, _ = Structure(graph).components()
    first_member = offsets(np.bincount(component))
    scaled = chain.probability if chain.discount == 1 else chain.probability * chain.discount
    weights, successors = scaled.tolist(), graph.successor.tolist()
    first = graph.first_branch[graph.first_choice].tolist()
    rewards = np.zeros(graph.state_count + 1, object)
    rewards[:-1][~graph.is_terminal()] = chain.reward
    # Each entry holds a reward until its component's turn, and then a value.
    values: list[Number] = rewards.tolist()
    members, eliminator = order.tolist(), Eliminator(budget)
    for low, high in pairwise(first_member.tolist()):
        place = {state: at for at, state in enumerate(members[low:high])}
        rows: list[Row] = []
        for state in place:
            row: Row = {}
            for branch in range(first[state], first[state + 1]):
                successor = successors[branch]
                if successor in place:
                    row[place[successor]] = row.get(place[successor], 0) + weights[branch]
                else:
                    values[state] += weights[branch] * values[successor]
            rows.append(row)
        if rows[0]:
            solution = eliminator.solve(rows, [values[state] for state in place])
            if solution is None:
                return None
            for state, value in zip(place, solution, strict=True):
                values[state] = value
    return objects(values[:-1])
