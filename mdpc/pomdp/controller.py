"""Finite-state controllers, and the Markov chain that one makes with a POMDP."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mdpc.base import limits
from mdpc.base.diagnostics import Diagnostic, LimitError, SpecError, listing, suggest
from mdpc.model.graph import INDEX, entries_of_rows, offsets, row_of_entries
from mdpc.model.model import Model
from mdpc.model.states import Layout, StateSpace, Variable
from mdpc.native.kernels import Array
from mdpc.pomdp.reduction import Pomdp, plain_model


class Node(NamedTuple):
    """An action, and the node that follows each observation after it."""

    action: str | int
    next: Mapping[str, int]


class Controller(NamedTuple):
    """A policy with a finite memory. The first observation picks a node by `start`."""

    start: Mapping[str, int]
    nodes: Sequence[Node]

    def to_json(self) -> dict[str, object]:
        return {"start": dict(self.start), "nodes": [node._asdict() for node in self.nodes]}

    @classmethod
    def from_json(cls, data: object) -> "Controller":
        """From `to_json`, or from the JSON of a solution that holds it."""
        match data:
            case {"controller": inner}:
                return cls.from_json(inner)
            case {"start": start, "nodes": [*nodes]}:
                read = [_read_node(node, len(nodes)) for node in nodes]
                return cls(_read_edges(start, len(nodes)), read)
        raise SpecError("a controller has a `start` and a list of `nodes`")

    def minimized(self) -> "Controller":
        """With equivalent nodes merged (Moore, 1956), and numbered from the start outwards."""
        names: dict[object, int] = {}
        kind, count = [names.setdefault((x.action, *x.next), len(names)) for x in self.nodes], 0
        while count < len(names):
            count, names = len(names), {}
            rows = zip(kind, self.nodes, strict=True)
            keys = [(own, *[kind[n] for n in node.next.values()]) for own, node in rows]
            kind = [names.setdefault(key, len(names)) for key in keys]
        number: dict[int, int] = {}
        kept: list[Node] = []

        def renumbered(edges: Mapping[str, int]) -> dict[str, int]:
            for node in edges.values():
                if kind[node] not in number:
                    number[kind[node]] = len(kept)
                    kept.append(self.nodes[node])
            return {seen: number[kind[node]] for seen, node in edges.items()}

        start = renumbered(self.start)
        return Controller(start, [Node(node.action, renumbered(node.next)) for node in kept])

    def __repr__(self) -> str:
        return f"<Controller: {len(self.nodes):,} nodes>"


def _read_node(data: object, count: int) -> Node:
    match data:
        case {"action": str() | int() as action, "next": edges}:
            return Node(action, _read_edges(edges, count))
    raise SpecError(f"a controller's node has an `action` and a `next`, unlike {data!r:.60}")


def _read_edges(data: object, count: int) -> dict[str, int]:
    if isinstance(data, Mapping) and all(type(x) is int and 0 <= x < count for x in data.values()):
        return {str(seen): node for seen, node in data.items()}
    raise SpecError(f"expected a node from 0 to {count - 1} for each observation: {data!r:.60}")


class ControllerTables:
    """A controller in the numbers of one model. The start is the node after the last."""

    def __init__(
        self, controller: Controller, actions: Sequence[object], names: Sequence[str]
    ) -> None:
        self._names, self.start = names, len(controller.nodes)
        self.actions = _numbers([x.action for x in controller.nodes], actions, "action")
        edges = [*(node.next for node in controller.nodes), controller.start]
        # An observation that this model never shows may occur at other settings.
        known = {_plain(name): number for number, name in enumerate(names)}
        known |= {name: number for number, name in enumerate(names)}
        pairs = sorted(
            (node * len(names) + number, target)
            for node, row in enumerate(edges)
            for seen, target in row.items()
            if (number := known.get(seen, known.get(_plain(seen)))) is not None
        )
        self._keys, self._targets = np.array([*pairs, (2**62, -1)]).T

    def following(self, nodes: Array, observations: Array) -> Array:
        keys = nodes * len(self._names) + observations
        at = np.searchsorted(self._keys, keys)
        for wrong in np.flatnonzero(self._keys[at] != keys)[:1]:
            where = "its start" if nodes[wrong] == self.start else f"its node {nodes[wrong]}"
            seen = self._names[observations[wrong]]
            raise SpecError(
                f"the controller can observe `{seen}` at {where}, and has no edge for it"
            )
        return np.asarray(self._targets[at])


def _plain(name: object) -> str:
    return "".join(str(name).split())


def _numbers(given: Sequence[object], known: Sequence[object], what: str) -> Array:
    numbers = {_plain(name): number for number, name in enumerate(known)}
    for name in given:
        if _plain(name) not in numbers:
            notes = (*suggest(str(name), numbers), f"the {what}s are {listing(known)}")
            raise SpecError(Diagnostic(f"there is no {what} `{name}`", notes=notes))
    return np.array([numbers[_plain(name)] for name in given], np.int64)


def controlled_chain(pomdp: Pomdp, controller: Controller) -> Model:
    """The Markov chain on the pairs of a node and a state that can be reached from the start."""
    return _product(pomdp, controller)[0]


def named_chain(model: Model, controller: Controller) -> Model:
    """The same with no states merged, since that may hold only at some values of a parameter. Its
    states have the model's variables after `node`, which is one past the last node at the end."""
    pomdp = Pomdp.of(model, merge=False)
    chain, pairs = _product(pomdp, controller)
    nodes, states = np.divmod(pairs, pomdp.mdp.state_count)
    steps, states = np.divmod(states, max(1, pomdp.period))
    positions = np.flatnonzero(~model.graph.is_terminal())[states]
    columns = [nodes, *model.states.layout.columns(model.states.words[positions])]
    variables = [Variable("node", 0, len(controller.nodes)), *model.states.layout.variables]
    if model.objective.horizon:
        columns.insert(1, steps)
        variables.insert(1, Variable("step", 0, model.objective.horizon))
    layout = Layout(variables)
    end = [len(controller.nodes), *(slot.variable.low for slot in layout.slots[1:])]
    words = layout.pack(np.vstack([np.column_stack(columns), end]))
    return chain.replace(states=StateSpace(layout, words), origin=model.origin)


def _product(pomdp: Pomdp, controller: Controller) -> tuple[Model, Array]:
    """The chain, and `node * states + state` for each of its states but the terminal one."""
    mdp, graph = pomdp.mdp, pomdp.mdp.graph
    tables = ControllerTables(controller, mdp.actions, pomdp.observations.names)
    count, end = graph.state_count, np.iinfo(np.int64).max

    def arrivals(nodes: Array, observations: Array, states: Array) -> Array:
        pairs, goes_on = np.full(len(states), end), observations >= 0
        pairs[goes_on] = tables.following(nodes[goes_on], observations[goes_on]) * count
        pairs[goes_on] += states[goes_on]
        return pairs

    starts = mdp.start.graph.successor
    arrived = [arrivals(np.full(len(starts), tables.start), pomdp.first_observation, starts)]
    number, taken, size = {end: -1}, [np.zeros(0, np.int64)], 0
    offered = graph.owners().astype(np.int64) * len(mdp.actions) + mdp.action_of_choice
    while new := [x for x in np.unique(arrived[-1]).tolist() if x not in number]:
        number.update(zip(new, range(len(number) - 1, end), strict=False))
        nodes, states = np.divmod(np.array(new), count)
        wanted = states * len(mdp.actions) + tables.actions[nodes]
        choices = np.searchsorted(offered, wanted).clip(0, len(offered) - 1)
        for node in nodes[offered[choices] != wanted][:1]:
            action = controller.nodes[node].action
            raise SpecError(
                f"the controller's node {node} takes `{action}` where it is not on offer"
            )
        first, branches = entries_of_rows(graph.first_branch, choices)
        if (size := size + len(branches)) > limits.POMDP_BRANCHES:
            raise LimitError("the controller is too large to evaluate", limit="POMDP_BRANCHES")
        later = pomdp.observation[branches], graph.successor[branches]
        arrived.append(arrivals(nodes[row_of_entries(first)], *later))
        taken.append(choices)
    choices = np.concatenate(taken)
    number[end] = len(choices)
    keys, places = np.array(sorted(number.items())).T
    successor = places[np.searchsorted(keys, np.concatenate(arrived))].astype(INDEX)
    chain = mdp.dynamics.select(offsets(np.ones(len(choices), INDEX)), choices)
    chain = chain._replace(graph=chain.graph._replace(successor=successor[len(starts) :]))
    start = mdp.start._replace(graph=mdp.start.graph._replace(successor=successor[: len(starts)]))
    model = plain_model(mdp, mdp.action_of_choice[choices], chain, start, mdp.objective)
    return model, np.array(list(number)[1:], np.int64)
