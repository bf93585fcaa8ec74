"""Beliefs over only what is hidden, as in a mixed-observability MDP (Ong et al., 2010).

A *block* is a set of states that holds the support of a belief, and a belief is a dense vector over
its block. Blocks are found from the transitions, so a variable that is observed, or that follows
from the actions, splits them without being declared. A *move* is a block with an action, and an
*edge* is a move with an observation, which leads to one block.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from mdpc.model.graph import entries_of_rows, row_of_entries
from mdpc.native.kernels import Array
from mdpc.pomdp.reduction import Pomdp


class Blocks(NamedTuple):
    """Nested compressed rows: blocks own states and moves, moves own edges, and edges own entries.

    An entry carries belief from place `source` of its block to place `sink` of the edge's `target`,
    and its `weight` is the discount times the probability. `reward[first_reward[move] + place]` is
    a move's reward in each state.
    """

    first_state: Array
    state: Array
    first_move: Array
    first_reward: Array
    reward: Array
    first_edge: Array
    target: Array
    observation: Array
    first_entry: Array
    source: Array
    sink: Array
    weight: Array

    def states(self, block: int) -> Array:
        return self.state[self.first_state[block] : self.first_state[block + 1]]

    def edges(self, move: int) -> slice:
        return slice(self.first_edge[move], self.first_edge[move + 1])


class Root(NamedTuple):
    """The belief after a first observation, which has the probability `mass`."""

    observation: int
    mass: float
    block: int
    belief: Array


def find_blocks(pomdp: Pomdp) -> tuple[Blocks, list[Root], Array]:
    """Also gives the start's beliefs, and the branch of the POMDP behind each entry."""
    mdp, (graph, probability, reward) = pomdp.mdp, pomdp.mdp.dynamics
    count, starts = graph.state_count - 1, mdp.start.graph.successor.astype(np.int64)
    firsts = np.unique(pomdp.first_observation[pomdp.first_observation >= 0]).tolist()
    supports = [np.unique(starts[pomdp.first_observation == x]) for x in firsts]
    label = _partition(pomdp, supports)
    # A start that spans several blocks gets one of its own, so that it does not join them.
    wide = [x for x in supports if np.ptp(label[x])]
    state = np.concatenate([np.argsort(label, kind="stable"), *wide])
    sizes = np.concatenate([np.bincount(label), list(map(len, wide))]).astype(np.int64)
    first_state = _offsets(sizes)
    block = np.repeat(np.arange(len(sizes)), sizes)
    place = np.arange(len(state)) - first_state[block]
    place_of = place[np.argsort(state[:count])]

    first_move = _offsets(np.diff(graph.first_choice)[state[first_state[:-1]]])
    first_reward = _offsets(np.repeat(sizes, np.diff(first_move)))
    member, rank, choices = _choices(pomdp, state)
    move = first_move[block[member]] + rank
    rewards = np.zeros(first_reward[-1])
    rewards[first_reward[move] + place[member]] = reward.rounded.values[choices]
    row, branches = _continuing(pomdp, choices)
    keys = move[row] * len(pomdp.observations) + pomdp.observation[branches]
    order = np.argsort(keys, kind="stable")
    row, branches = row[order], branches[order]
    heads, successor = np.unique(keys[order], return_index=True)[1], graph.successor[branches]
    blocks = Blocks(
        *(first_state, state, first_move, first_reward, rewards),
        first_edge=_offsets(np.bincount(move[row[heads]], minlength=first_move[-1])),
        target=label[successor[heads]],
        observation=pomdp.observation[branches[heads]],
        first_entry=np.append(heads, len(row)),
        source=place[member[row]].astype(np.uint32),
        sink=place_of[successor].astype(np.uint32),
        weight=probability.rounded.values[branches] * mdp.discount,
    )
    roots, extra = [], iter(range(len(sizes) - len(wide), len(sizes)))
    for first, support in zip(firsts, supports, strict=True):
        home = next(extra) if np.ptp(label[support]) else int(label[support[0]])
        is_seen = pomdp.first_observation == first
        at = np.searchsorted(blocks.states(home), starts[is_seen])
        belief = np.bincount(at, mdp.start.probability.rounded.values[is_seen], sizes[home])
        roots.append(Root(first, float(belief.sum()), home, belief / belief.sum()))
    return blocks, roots, branches


def _offsets(counts: Array) -> Array:
    return np.append(0, np.cumsum(counts, dtype=np.int64))


def _choices(pomdp: Pomdp, states: Array) -> tuple[Array, Array, Array]:
    """The choices of these states, after each one's index in `states` and its rank in its state."""
    first, choices = entries_of_rows(pomdp.mdp.graph.first_choice, states)
    member = row_of_entries(first).astype(np.int64)
    return member, np.arange(len(choices)) - first[member], choices


def _continuing(pomdp: Pomdp, choices: Array) -> tuple[Array, Array]:
    """The branches that do not end the episode, after each one's index in `choices`."""
    first, branches = entries_of_rows(pomdp.mdp.graph.first_branch, choices)
    goes_on = pomdp.observation[branches] >= 0
    return row_of_entries(first)[goes_on], branches[goes_on]


def _partition(pomdp: Pomdp, supports: list[Array]) -> Array:
    """Each state's block: the finest partition in which an action and an observation lead from a
    block, or from one of `supports`, into a single block. All steps of a horizon share it."""
    graph, period = pomdp.mdp.graph, pomdp.period
    extra = np.repeat(np.arange(len(supports)), list(map(len, supports))) + period
    member, rank, choices = _choices(pomdp, np.concatenate([np.arange(period), *supports]))
    row, branches = _continuing(pomdp, choices)
    events = rank[row] * len(pomdp.observations) + pomdp.observation[branches]
    member, successor = member[row], graph.successor[branches].astype(np.int64) % period
    label, count = np.arange(period), period
    while True:
        keys = np.append(label, extra)[member] * (events.max(initial=0) + 1) + events
        _, heads, group = np.unique(keys, True, True)
        ends = label[successor], label[successor[heads]][group]
        links = coo_array((np.ones(len(keys), bool), ends), shape=(count, count))
        fewer, joined = connected_components(links, directed=False)
        if fewer == count:
            steps = np.arange((graph.state_count - 1) // period)
            return np.ravel(steps[:, None] * count + label)
        label, count = joined[label].astype(np.int64), fewer
