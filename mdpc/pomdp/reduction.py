"""A model with `observe` as a POMDP whose observations lie on its transitions.

States whose rows are identical are merged, so a variable that only carries the observation costs
nothing. A horizon is unrolled, so the solver meets only stationary problems.
"""

from typing import NamedTuple

import numpy as np

from mdpc.base import limits
from mdpc.base.diagnostics import LimitError
from mdpc.model.aliasing import Observations
from mdpc.model.dynamics import Dynamics
from mdpc.model.graph import INDEX, Graph, entries_of_rows, offsets, reduce_rows, row_of_entries
from mdpc.model.model import Model
from mdpc.model.numbers import Numbers, Rounded
from mdpc.model.objectives import Objective
from mdpc.model.states import StateSpace
from mdpc.native.kernels import Array

_MOST_EXACT_BRANCHES = 50_000


class Pomdp(NamedTuple):
    """`mdp` has the merged states, with their choices in the order of their actions, and no
    horizon. Its state `step * period + s` is the merged state `s` at that step.

    Attributes:
        observation: What each branch shows, or -1 if it ends the episode.
        first_observation: The same for the branches of the start.
        merged: The merged state of each of the original model's positions.
    """

    mdp: Model
    observation: Array
    first_observation: Array
    observations: Observations
    merged: Array
    period: int

    @classmethod
    def of(cls, model: Model, merge: bool = True) -> "Pomdp":
        seen, graph = Observations(model), model.graph
        by_action = np.lexsort((model.action_of_choice, graph.owners()))
        representative, is_exact = np.arange(graph.state_count), True
        if merge:
            representative, is_exact = _representatives(model, by_action)
        is_kept = (representative == np.arange(graph.state_count)) & ~graph.is_terminal()
        kept = np.flatnonzero(is_kept)
        merged = np.where(graph.is_terminal(), len(kept), offsets(is_kept)[representative])
        merged = np.append(merged, len(kept))
        first, places = entries_of_rows(graph.first_choice, kept)
        choices, dynamics = by_action[places], model.dynamics
        if not is_exact:
            dynamics = Dynamics(graph, _inexact(dynamics.probability), _inexact(dynamics.reward))
        picked = dynamics.select(first, choices)
        observation = seen.of_state[picked.graph.successor]
        last_reward = _last_reward(model, picked)
        picked = picked._replace(graph=_renamed(picked.graph, merged))
        actions, starts = model.action_of_choice[choices], merged
        if (horizon := model.objective.horizon) is not None:
            picked = _unrolled(picked, last_reward, horizon)
            actions, observation = np.tile(actions, horizon), np.tile(observation, horizon)
            observation[picked.graph.successor == picked.graph.state_count] = -1
            starts = np.where(merged == len(kept), picked.graph.state_count, merged)
        start = model.start._replace(graph=_renamed(model.start.graph, starts))
        mdp = plain_model(model, actions, picked, start, model.objective.with_horizon(None))
        first_observation = seen.of_state[model.start.graph.successor]
        return cls(mdp, observation, first_observation, seen, merged, len(kept))


def plain_model(
    like: Model, actions: Array, dynamics: Dynamics, start: Dynamics, objective: Objective
) -> Model:
    """A model with numbered states. A last, terminal state takes the place of the end."""
    graph = dynamics.graph
    graph = graph._replace(first_choice=np.append(graph.first_choice, graph.first_choice[-1:]))
    states = StateSpace.counted(graph.state_count)
    return Model(states, like.actions, actions, dynamics._replace(graph=graph), start, objective)


def _renamed(graph: Graph, new: Array) -> Graph:
    return graph._replace(successor=new[graph.successor].astype(INDEX))


def _inexact(numbers: Numbers) -> Numbers:
    """The same floats, with errors that cover any number of the vector that has the same float."""
    values, relative, absolute = numbers.rounded
    if absolute is not None:
        distinct, kind = np.unique(values, return_inverse=True)
        np.maximum.at(largest := np.zeros(len(distinct)), kind, absolute)
        absolute = largest[kind]
    return Numbers(numbers.size, numbers.exact_at, Rounded(values, relative, absolute), False)


def _representatives(model: Model, by_action: Array) -> tuple[Array, bool]:
    """For each state, the first one with the same actions, rewards and branches, found by a hash
    and then compared. Also says whether exact numbers were compared, and not only their floats."""
    graph, probability, reward = model.dynamics
    first_branch, branches = entries_of_rows(graph.first_branch, by_action)
    rank = row_of_entries(first_branch).astype(np.int64)
    order = np.argsort(rank * (graph.state_count + 1) + graph.successor[branches], kind="stable")
    branches, choices, first = branches[order], by_action[rank], first_branch[graph.first_choice]
    columns = [
        model.action_of_choice[choices].astype(np.uint64),
        graph.successor[branches].astype(np.uint64),
        probability.rounded.values[branches].view(np.uint64),
        (reward.rounded.values + 0.0)[choices].view(np.uint64),
    ]
    mixed = np.zeros(len(branches), np.uint64)
    for column in columns:
        mixed = (mixed + column + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(29)
    keys = np.column_stack([reduce_rows(np.add, mixed, first, 0), np.diff(first)])
    _, examples, kind = np.unique(keys, True, True, axis=0)
    candidate = examples[kind.reshape(-1)]
    if is_exact := model.is_rational and len(branches) <= _MOST_EXACT_BRANCHES:
        columns += [probability.exact[branches], reward.exact[choices]]
    theirs = entries_of_rows(first, candidate)[1]
    differs = np.any([column != column[theirs] for column in columns], axis=0)
    is_alone = reduce_rows(np.logical_or, differs, first, False)
    return np.where(is_alone, np.arange(graph.state_count), candidate), is_exact


def _last_reward(model: Model, dynamics: Dynamics) -> Numbers:
    """Each choice's reward plus the discounted final reward that it leads to."""
    graph, probability, reward = dynamics
    if model.final_reward is None or model.objective.horizon is None:
        return reward
    final = model.final_reward.followed_by(Numbers.of([0])).take(graph.successor)
    discount = Numbers.repeated(model.objective.discount, final.size)
    later = final.weighted(probability).weighted(discount).row_sums(graph.first_branch)
    pairs = np.arange(2 * reward.size).reshape(2, -1).T.ravel()
    return reward.followed_by(later).take(pairs).row_sums(offsets(np.full(reward.size, 2)))


def _unrolled(dynamics: Dynamics, last_reward: Numbers, horizon: int) -> Dynamics:
    graph, probability, reward = dynamics
    count, branches = graph.state_count, len(graph.successor)
    if horizon * branches > limits.POMDP_BRANCHES:
        message = f"{horizon:,} steps of {branches:,} branches are too many for a hidden state"
        raise LimitError(message, limit="POMDP_BRANCHES")
    later = np.arange(1, horizon + 1)[:, None] * count + graph.successor
    successor = np.where(graph.successor == count, horizon * count, later).clip(0, horizon * count)
    first_choice, first_branch = (offsets(np.tile(np.diff(x), horizon)) for x in graph[:2])
    rewards = np.tile(np.arange(reward.size), horizon)
    rewards[len(rewards) - reward.size :] += reward.size
    return Dynamics(
        Graph(first_choice, first_branch, successor.ravel().astype(INDEX)),
        probability.take(np.tile(np.arange(branches), horizon)),
        reward.followed_by(last_reward).take(rewards),
    )
