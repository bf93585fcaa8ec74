"""The MEC quotient: each maximal end component becomes one state with all of its exits (de Alfaro,
1997)."""

from typing import NamedTuple

import numpy as np

from mdpc.model.dynamics import Dynamics
from mdpc.model.graph import INDEX, offsets
from mdpc.native.kernels import Array
from mdpc.solvers.graph.structure import EndComponents, Structure

_LARGE = 10_000


class MecQuotient(NamedTuple):
    """State `s` has become `node[s]`. `origin` is the old number of each choice, or -1 for staying
    in a MEC for ever. A MEC with no exit may have become a terminal state."""

    dynamics: Dynamics
    node: Array
    origin: Array


def collapse_mecs(
    dynamics: Dynamics, structure: Structure, mecs: EndComponents, may_stay: bool
) -> MecQuotient:
    """The quotient. With `may_stay`, a MEC also gets a choice that is worth 0, for never
    leaving."""
    graph = dynamics.graph
    size, count = graph.state_count, graph.choice_count
    node = np.arange(size + 1, dtype=INDEX)
    if not mecs.inside.any():
        return MecQuotient(dynamics, node, np.arange(count, dtype=np.int32))
    members, mec, leaders = structure.classes(mecs)
    node[members] = leaders[mec]
    node = offsets(node == np.arange(size + 1))[node]
    choices = np.flatnonzero(~mecs.inside)
    owners = node[graph.owners()[choices]]
    counts = np.bincount(owners, minlength=node[-1])
    staying = node[leaders][counts[node[leaders]] > 0] if may_stay else node[:0]
    if len(staying):
        dynamics = dynamics.with_choices(np.array([size]), 0)
        choices = np.append(choices, np.full(len(staying), count))
        owners = np.append(owners, staying)
        counts[staying] += 1
    if (owners[1:] < owners[:-1]).any():
        choices = choices[np.argsort(owners, kind="stable")]
    merged = dynamics.select(offsets(counts), choices, node)
    return MecQuotient(merged, node, np.where(choices == count, -1, choices).astype(np.int32))


def can_end_instead(structure: Structure, mecs: EndComponents) -> bool:
    """Whether zero-reward MECs may simply end the episode, which is worth what staying is and needs
    no copy of a large model's numbers. That holds if each is one state, or has no exit."""
    if structure.graph.state_count <= _LARGE:
        return False
    longer = structure.owning(mecs.inside & ~structure.self_loops(mecs.inside))
    return not (longer.any() and (structure.choices_of(longer) & ~mecs.inside).any())
