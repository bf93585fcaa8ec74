"""Moves as a menu. Synchronised modules each pick a command and then draw, so the code grows with
the sum of their commands and not with the product."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, count
from typing import NamedTuple

from mdpc.base.diagnostics import Span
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
    Switch,
    While,
    when,
)
from mdpc.lang.prism.modules import Changes, Command
from mdpc.lang.prism.rewards import Rewards
from mdpc.lang.prism.system import Move


class _Picker(NamedTuple):
    """The registers of one part of a move. `update` numbers the updates of all its commands."""

    update: Local
    enabled: Local
    wanted: Local


class _Option(NamedTuple):
    """A transition, and what it takes to offer it: a guard, and code around the offer."""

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
    """`always` is what every transition changes besides, and `action` numbers an action's name."""

    def __init__(self, rewards: Rewards, always: Changes, action: Callable[[str], Expr]) -> None:
        self._rewards, self._always, self._action = rewards, always, action
        self._fresh: Iterator[Local] = map(Local, count(-1, -1))
        self._drawn, self._offered, self._by_label, self._by_state = (
            next(self._fresh) for _ in range(4)
        )
        self._pickers: list[_Picker] = []

    def menu(self, moves: Sequence[Move], deadlock: Expr, span: Span) -> Body:
        """A state with no enabled command loops, by the action `deadlock`."""
        options = [option for move in moves if all(move.parts) for option in self._options(move)]
        by_label: dict[str | None, list[int]] = {}
        for number, option in enumerate(options):
            by_label.setdefault(option.label, []).append(number)
        bodies = [option.body for option in options]
        for label, numbers in by_label.items():
            pay = self._rewards.by_label.get(label, ())
            paid = _after(pay, [bodies[number] for number in numbers], self._by_label)
            for number, body in zip(numbers, paid, strict=True):
                bodies[number] = body
        loop = (Arrive(self._always, FALSE),)
        *bodies, stuck = _after(self._rewards.in_state, [*bodies, loop], self._by_state)
        mark = Assign(self._offered, Const(1))
        items: list[Guarded] = [
            (option.guard, option.around((mark, Act(self._action(option.name), body, option.span))))
            for option, body in zip(options, bodies, strict=True)
        ]
        # Shared code may hold registers that the way to it has not set.
        held = [self._offered, self._by_label, *(picker.update for picker in self._pickers)]
        return (
            *(Assign(local, Const(0)) for local in held),
            *dispatch(items),
            *when(Apply("not", (self._offered,), True), (Act(deadlock, stuck, span),)),
        )

    def _options(self, move: Move) -> Iterator[_Option]:
        if len(move.parts) > 1:
            yield self._synchronised(move)
            return
        for command in move.parts[0]:
            name, guard = move.label or command.name, Guard.of(command.guard)
            yield _Option(move.label, name, self._alone(command), command.span, guard)

    def _alone(self, command: Command) -> Body:
        arrivals = tuple([(Arrive(changes + self._always, FALSE),) for changes in command.updates])
        if command.law is None:
            return arrivals[0]
        return Draw(self._drawn, command.law, command.span), Switch(self._drawn, arrivals)

    def _synchronised(self, move: Move) -> _Option:
        while len(self._pickers) < len(move.parts):
            self._pickers.append(_Picker(*(next(self._fresh) for _ in _Picker._fields)))
        parts = list(zip(move.parts, self._pickers, strict=False))
        guards = [[Guard.of(command.guard) for command in part] for part in move.parts]
        guard = Guard.of(all_of([_in_common(own).condition for own in guards]))

        def around(offer: Body) -> Body:
            for (part, picker), own in reversed(list(zip(parts, guards, strict=True))):
                if len(part) > 1:
                    offer = _for_each_enabled(
                        part, [x.without(_in_common(own).pins) for x in own], picker, offer
                    )
            return offer

        body = (
            *(step for part, picker in parts for step in self._draw(part, picker.update)),
            *(_apply(part, picker.update) for part, picker in parts),
            Arrive(self._always, FALSE),
        )
        first = move.parts[0][0]
        return _Option(move.label, move.label or first.name, body, first.span, guard, around)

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


def _after(prefix: Body, bodies: list[Body], which: Local) -> list[Body]:
    """Each body with a prefix, of which there is one copy unless it is a single step."""
    if len(bodies) == 1 or (len(prefix) < 2 and not any(isinstance(x, Lookup) for x in prefix)):
        return [prefix + body for body in bodies]
    shared = Shared((*prefix, Switch(which, tuple(bodies))))
    return [(Assign(which, Const(number)), shared) for number in range(len(bodies))]


def _in_common(guards: Sequence[Guard]) -> Guard:
    if len(guards) == 1:
        return guards[0]
    pins = guards[0].pins.items()
    return Guard({x: value for x, value in pins if all(g.pins.get(x) == value for g in guards)})


def _for_each_enabled(
    part: Sequence[Command], guards: Sequence[Guard], picker: _Picker, body: Body
) -> Body:
    update, enabled, wanted = picker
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
