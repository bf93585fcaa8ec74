"""Lowers the composed commands and a reward structure to the menu of choices.

Synchronised modules each pick a command and then draw, so the code grows with the sum of their
commands and not with the product.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import accumulate, count
from typing import NamedTuple

from mdpc.base.diagnostics import Fault, Span, listing, suggest
from mdpc.lang.ir.expressions import FALSE, Apply, Const, Expr, Local, Select
from mdpc.lang.ir.folding import all_of, any_of
from mdpc.lang.ir.guards import Guard, Guarded, are_exclusive, dispatch
from mdpc.lang.ir.statements import (
    Act,
    Arrive,
    Assign,
    Body,
    Change,
    Draw,
    Lookup,
    Shared,
    Statement,
    Switch,
    While,
    when,
)
from mdpc.lang.parsing import Node
from mdpc.lang.prism.expressions import ModuleScope
from mdpc.lang.prism.modules import Changes, Command, Move


class UnknownLabel(Fault):
    """An action reward that can never be paid."""


class Rewards(NamedTuple):
    """State rewards, paid on leaving a state, and action rewards by label."""

    in_state: Body = ()
    by_label: Mapping[str | None, Body] = {}

    def joined(self, other: "Rewards") -> "Rewards":
        both = {x: self.by_label.get(x, ()) + body for x, body in other.by_label.items()}
        return Rewards(self.in_state + other.in_state, {**self.by_label, **both})


def lower_rewards(
    node: Node, scope: ModuleScope, labels: Collection[str], pay: Callable[[Expr], Statement]
) -> Rewards:
    """Every item of the structure whose guard holds is paid."""
    in_state: list[Guarded] = []
    by_label: dict[str | None, list[Guarded]] = {}
    for item in node.children[1:]:
        guard, written = item.children[-2:]
        items = in_state
        if item.kind == "action_reward":
            label = item.children[0] and item.children[0].text
            if label is not None and label not in labels:
                message = f"no command has the label `{label}`"
                raise UnknownLabel(message, *suggest(label, labels), span=item.children[0].span)
            items = by_label.setdefault(label, [])
        condition, amount = scope.condition(guard), scope.expect(written, "double").expr
        items.append((Guard.of(condition), (pay(amount),)))
    return Rewards(dispatch(in_state), {label: dispatch(x) for label, x in by_label.items()})


def find_structure(
    structures: Sequence[Node], wanted: Node | None, asker: Node, scope: ModuleScope
) -> int:
    """The place of the one with this name or number, or else of the first."""
    if not structures:
        raise Fault("the model has no `rewards`", span=asker.span)
    if wanted is None:
        return 0
    if wanted.kind != "STRING":
        if not 1 <= (number := scope.integer(wanted)) <= len(structures):
            raise Fault(f"reward structures are numbered 1..{len(structures)}", span=wanted.span)
        return number - 1
    named = {x.children[0].text: at for at, x in enumerate(structures) if x.children[0]}
    if wanted.text not in named:
        known = f"the model has {listing(named)}" if named else "the model's have no names"
        message = f"there is no reward structure {wanted.text}"
        raise Fault(message, *suggest(wanted.text, named), known, span=wanted.span)
    return named[wanted.text]


class _ModuleRegisters(NamedTuple):
    """Those of one module in a move. `update` numbers the updates of all its commands.

    While its enabled commands are listed, `enabled` counts them and `wanted` is the one to pick.
    """

    update: Local
    enabled: Local
    wanted: Local


class _GuardedTransition(NamedTuple):
    """A transition with its guard. `around` wraps it in loops over each module's commands."""

    label: str | None
    name: str
    body: Body
    span: Span
    guard: Guard
    around: Callable[[Body], Body] = lambda offer: offer


def is_deadlocked(moves: Sequence[Move]) -> Expr:
    enabled = [all_of([any_of([x.guard for x in part]) for part in move.parts]) for move in moves]
    return Apply("not", (any_of(enabled),), True)


class MenuWriter:
    """`always` is a change that every transition makes, and `action` numbers an action's name."""

    def __init__(self, rewards: Rewards, always: Changes, action: Callable[[str], Expr]) -> None:
        self._rewards, self._always, self._action = rewards, always, action
        self._fresh: Iterator[Local] = map(Local, count(-1, -1))
        self._drawn, self._offered, self._by_label, self._by_state = (
            next(self._fresh) for _ in range(4)
        )
        self._registers: list[_ModuleRegisters] = []

    def menu(self, moves: Sequence[Move], deadlock: Expr, span: Span) -> Body:
        """A state with no enabled command loops, by the action `deadlock`."""
        options = [option for move in moves if all(move.parts) for option in self._options(move)]
        by_label: dict[str | None, list[int]] = {}
        for number, option in enumerate(options):
            by_label.setdefault(option.label, []).append(number)
        bodies = [option.body for option in options]
        for label, numbers in by_label.items():
            pay = self._rewards.by_label.get(label, ())
            paid = _with_prefix(pay, [bodies[number] for number in numbers], self._by_label)
            for number, body in zip(numbers, paid, strict=True):
                bodies[number] = body
        loop = (Arrive(self._always, FALSE),)
        *bodies, stuck = _with_prefix(self._rewards.in_state, [*bodies, loop], self._by_state)
        mark = Assign(self._offered, Const(1))
        items: list[Guarded] = [
            (option.guard, option.around((mark, Act(self._action(option.name), body, option.span))))
            for option, body in zip(options, bodies, strict=True)
        ]
        # Shared code may read registers that some paths to it have not set.
        held = [self._offered, self._by_label, *(registers.update for registers in self._registers)]
        return (
            *(Assign(local, Const(0)) for local in held),
            *dispatch(items),
            *when(Apply("not", (self._offered,), True), (Act(deadlock, stuck, span),)),
        )

    def _options(self, move: Move) -> Iterator[_GuardedTransition]:
        if len(move.parts) > 1:
            yield self._synchronised(move)
            return
        for command in move.parts[0]:
            name, guard = move.label or command.name, Guard.of(command.guard)
            yield _GuardedTransition(move.label, name, self._alone(command), command.span, guard)

    def _alone(self, command: Command) -> Body:
        arrivals = tuple([(Arrive(changes + self._always, FALSE),) for changes in command.updates])
        if command.law is None:
            return arrivals[0]
        return Draw(self._drawn, command.law, command.span), Switch(self._drawn, arrivals)

    def _synchronised(self, move: Move) -> _GuardedTransition:
        while len(self._registers) < len(move.parts):
            self._registers.append(
                _ModuleRegisters(*(next(self._fresh) for _ in _ModuleRegisters._fields))
            )
        parts = list(zip(move.parts, self._registers, strict=False))
        guards = [[Guard.of(command.guard) for command in part] for part in move.parts]
        guard = Guard.of(all_of([_common_guard(own).condition for own in guards]))

        def around(offer: Body) -> Body:
            for (part, registers), own in reversed(list(zip(parts, guards, strict=True))):
                if len(part) > 1:
                    offer = _for_each_enabled(
                        part, [x.without(_common_guard(own).pins) for x in own], registers, offer
                    )
            return offer

        body = (
            *(step for part, registers in parts for step in self._draw(part, registers.update)),
            *(_apply(part, registers.update) for part, registers in parts),
            Arrive(self._always, FALSE),
        )
        first = move.parts[0][0]
        return _GuardedTransition(
            move.label, move.label or first.name, body, first.span, guard, around
        )

    def _draw(self, part: Sequence[Command], update: Local) -> Body:
        """Move `update` on from the first of the picked command's updates to the one drawn."""
        if len(part) == 1:
            law = part[0].law
            return () if law is None else (Draw(update, law, part[0].span),)
        cases: dict[int, Body] = {
            first: (Draw(self._drawn, x.law, x.span), Assign(update, _plus(self._drawn, first)))
            for first, x in zip(_first_updates(part), part, strict=False)
            if x.law is not None
        }
        return (Lookup(update, cases),) if cases else ()


def _with_prefix(prefix: Body, bodies: list[Body], which: Local) -> list[Body]:
    """Each body with a prefix, of which there is one copy unless it is a single step."""
    if len(bodies) == 1 or (len(prefix) < 2 and not any(isinstance(x, Lookup) for x in prefix)):
        return [prefix + body for body in bodies]
    shared = Shared((*prefix, Switch(which, tuple(bodies))))
    return [(Assign(which, Const(number)), shared) for number in range(len(bodies))]


def _common_guard(guards: Sequence[Guard]) -> Guard:
    if len(guards) == 1:
        return guards[0]
    pins = guards[0].pins.items()
    return Guard({x: value for x, value in pins if all(g.pins.get(x) == value for g in guards)})


def _for_each_enabled(
    part: Sequence[Command], guards: Sequence[Guard], registers: _ModuleRegisters, body: Body
) -> Body:
    update, enabled, wanted = registers
    firsts = list(zip(guards, map(Const, _first_updates(part)), strict=False))
    if are_exclusive(guards):
        pick = dispatch([(guard, (Assign(update, first),)) for guard, first in firsts])
        return Assign(update, Const(-1)), *pick, *when(Apply("ge", (update, Const(0)), True), body)
    # Each pass over the guards counts those that hold, and picks the next of them.
    is_wanted, tally = Apply("eq", (enabled, wanted), True), Assign(enabled, _plus(enabled, 1))
    pick = dispatch(
        [
            (guard, (Assign(update, Select(is_wanted, (update, first), True)), tally))
            for guard, first in firsts
        ]
    )
    one_pass = (
        Assign(enabled, Const(0)),
        *pick,
        *when(Apply("gt", (enabled, Const(0)), True), body),
        Assign(wanted, _plus(wanted, 1)),
    )
    remains = Apply("lt", (wanted, enabled), True)
    return Assign(wanted, Const(0)), Assign(enabled, Const(1)), While(remains, one_pass)


def _apply(part: Sequence[Command], update: Local) -> Change | Switch:
    changes = [Change(changes) for command in part for changes in command.updates]
    return changes[0] if len(changes) == 1 else Switch(update, tuple([(x,) for x in changes]))


def _first_updates(part: Sequence[Command]) -> Iterator[int]:
    return accumulate((len(command.updates) for command in part), initial=0)


def _plus(local: Local, amount: int) -> Expr:
    return Apply("add", (local, Const(amount)), True)
