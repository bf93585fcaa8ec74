"""Parallel composition: which commands of which modules move together."""

from collections.abc import Collection, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

from mdpc.base.diagnostics import Fault, listing
from mdpc.lang.parsing import Node
from mdpc.lang.prism.modules import Command, no_such_module
from mdpc.model.states import Layout


class Move(NamedTuple):
    """Each way to pick an enabled command from every part is one choice."""

    label: str | None
    parts: tuple[Sequence[Command], ...]


def compose(
    modules: Mapping[str, list[Command]], system: Node | None, layout: Layout
) -> list[Move]:
    """Without a `system`, modules synchronise on the labels that they share."""
    if system is None:
        moves = reduce(_on_shared_labels, map(_alone, modules.values()))
    else:
        unused = dict(modules)
        moves = _process(system.children[0], unused, list(modules))
        if unused:
            raise Fault(f"the system leaves out {listing(unused)}", span=system.span)
    for move in moves:
        _check_writers(move, layout)
    return moves


def _alone(commands: list[Command]) -> list[Move]:
    by_label: dict[str | None, list[Command]] = {}
    for command in commands:
        by_label.setdefault(command.label, []).append(command)
    return [Move(label, (part,)) for label, part in by_label.items()]


def _on_shared_labels(left: list[Move], right: list[Move]) -> list[Move]:
    shared = {move.label for move in left} & {move.label for move in right}
    return _synchronised(left, right, shared - {None})


def _synchronised(
    left: list[Move], right: list[Move], labels: Collection[str | None]
) -> list[Move]:
    partners: dict[str | None, list[Move]] = {}
    for move in right:
        partners.setdefault(move.label, []).append(move)
    moves = []
    for move in left:
        if move.label in labels:
            # A part with no command blocks the move, and keeps its label in the alphabet.
            others = partners.get(move.label) or [Move(move.label, ((),))]
            moves += [Move(move.label, move.parts + other.parts) for other in others]
        else:
            moves.append(move)
    met = {move.label for move in left}
    for move in right:
        if move.label not in labels:
            moves.append(move)
        elif move.label not in met:
            moves.append(Move(move.label, ((),)))
    return moves


def _process(node: Node, unused: dict[str, list[Command]], known: list[str]) -> list[Move]:
    if node.kind == "NAME":
        if node.text not in known:
            raise no_such_module(node, known)
        if node.text not in unused:
            raise Fault(f"the system names `{node.text}` twice", span=node.span)
        return _alone(unused.pop(node.text))
    first, rest = _process(node.children[0], unused, known), node.children[1:]
    match node.kind:
        case "parallel":
            return reduce(_on_shared_labels, (_process(x, unused, known) for x in rest), first)
        case "interleaved":
            return first + [move for x in rest for move in _process(x, unused, known)]
        case "parallel_over":
            labels = {name.text for name in rest[0].children}
            return _synchronised(first, _process(rest[1], unused, known), labels)
    renamed: dict[str | None, str | None]
    if node.kind == "hide":
        renamed = {name.text: None for name in rest[0].children}
    else:
        renamed = {pair.children[0].text: pair.children[1].text for pair in rest}
    return [Move(renamed.get(label, label), parts) for label, parts in first]


def _check_writers(move: Move, layout: Layout) -> None:
    if len(move.parts) == 1:
        return
    earlier: set[int] = set()
    for part in move.parts:
        writers = {slot: x for x in part for update in x.updates for slot, _ in update}
        for slot in earlier & writers.keys():
            name = layout.variables[slot].name
            message = f"two modules that move together both set the global variable `{name}`"
            raise Fault(message, span=writers[slot].span)
        earlier |= writers.keys()
