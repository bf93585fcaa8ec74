"""Compiles conditions: guards to decision trees, and a start condition to a search."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from mdpc.base import limits
from mdpc.base.diagnostics import Diagnostic, LimitError, Span
from mdpc.lang.ir.expressions import FALSE, TRUE, Apply, Const, Expr, Local, Select, locals_read
from mdpc.lang.ir.folding import all_of
from mdpc.lang.ir.statements import Act, Arrive, Assign, Body, Choose, Lookup, when
from mdpc.model.states import Layout


class Guard(NamedTuple):
    """A conjunction, split into its tests `register == constant` (`pins`) and the `rest`.

    `rest` may fail to have a value, as `1/x > 2` may. It is evaluated only where the conjunction,
    read from left to right, would evaluate it too.
    """

    pins: dict[Local, int]
    rest: tuple[Expr, ...] = ()

    @classmethod
    def of(cls, condition: Expr) -> "Guard":
        pins: dict[Local, int] = {}
        rest = []
        for part in conjuncts(condition):
            match part:
                case Apply("eq", (Local() as local, Const(int(value)))) if abs(value) < 2**62:
                    pass
                case Apply("not", (Local() as local,)):
                    value = 0
                case Local() as local:
                    value = 1
                case _:
                    rest.append(part)
                    continue
            if pins.setdefault(local, int(value)) != value:
                return cls({}, (FALSE,))
        return cls(pins, tuple(rest))

    def without(self, known: Iterable[Local]) -> "Guard":
        pins = self.pins.copy()
        for local in known:
            pins.pop(local, None)
        return Guard(pins, self.rest)

    @property
    def condition(self) -> Expr:
        tests = [Apply("eq", (local, Const(value)), True) for local, value in self.pins.items()]
        return all_of([*tests, *self.rest])


Guarded = tuple[Guard, Body]


def conjuncts(condition: Expr) -> list[Expr]:
    parts, waiting = [], [condition]
    while waiting:
        part = waiting.pop()
        if type(part) is Select and len(part.options) == 2 and part.options[0] is FALSE:
            waiting += part.options[1], part.selector
        elif part is not TRUE:
            parts.append(part)
    return parts


def dispatch(items: Sequence[Guarded]) -> Body:
    """A decision tree that runs every body whose guard holds, in some fixed order.

    It branches on the register that most guards test, so a state meets few guards that it fails.
    """
    body: Body = ()
    while (pivot := _most_pinned([guard for guard, _ in items])) is not None:
        cases: dict[int, list[Guarded]] = {}
        for guard, steps in items:
            if pivot in guard.pins:
                cases.setdefault(guard.pins[pivot], []).append((guard.without([pivot]), steps))
        body += (Lookup(pivot, {value: dispatch(case) for value, case in cases.items()}),)
        items = [item for item in items if pivot not in item[0].pins]
    return (*body, *(step for guard, steps in items for step in when(guard.condition, steps)))


def are_exclusive(guards: Sequence[Guard]) -> bool:
    """Whether their equality tests alone show that no two hold at once."""
    if len(guards) < 2:
        return True
    pivot = _most_pinned(guards)
    if pivot is None or not all(pivot in guard.pins for guard in guards):
        return False
    cases: dict[int, list[Guard]] = {}
    for guard in guards:
        cases.setdefault(guard.pins[pivot], []).append(guard.without([pivot]))
    return all(map(are_exclusive, cases.values()))


def _most_pinned(guards: Sequence[Guard]) -> Local | None:
    if len(guards) < 2:
        return None
    counts = Counter([local for guard in guards for local in guard.pins])
    best = max(counts, key=counts.__getitem__, default=None)
    return best if best is not None and counts[best] > 1 else None


_Bounds = dict[Expr, tuple[float, float]]
_ANY = -math.inf, math.inf


def start_in_all(
    test: Expr, counters: Sequence[Local], layout: Layout, span: Span, advice: str
) -> Body:
    """A start menu with one choice for each state that meets `test`, by backtracking search.

    `test` reads each slot from its counter. A conjunct is tested once its counters have values.
    """
    bounds, ranges = _bounds(test), {}
    for counter, slot in zip(counters, layout.slots, strict=True):
        low, high = bounds.get(counter, _ANY)
        ranges[counter] = int(max(slot.variable.low, low)), int(min(slot.variable.high, high))
    if math.prod(max(0, high - low + 1) for low, high in ranges.values()) > limits.START_CANDIDATES:
        message = f"the start has over {limits.START_CANDIDATES:,} candidate states to go through"
        raise LimitError(Diagnostic(message, span, (advice,)), limit="START_CANDIDATES")
    free = [counter for counter, (low, high) in ranges.items() if low != high]
    depths = {counter: depth for depth, counter in enumerate(free, 1)}
    stages: list[list[Expr]] = [[] for _ in range(len(free) + 1)]
    depth = 0
    for part in conjuncts(test):
        # No part moves ahead of an earlier one, which may guard it against an error.
        depth = max([depth, *(depths.get(local, 0) for local in locals_read(part))])
        stages[depth].append(part)
    offer = Act(Const(0), (Arrive(tuple(enumerate(counters)), FALSE),), span)
    menu = when(all_of(stages.pop()), (offer,))
    for counter in reversed(free):
        low, high = ranges.pop(counter)
        menu = when(all_of(stages.pop()), (Choose(counter, Const(low), Const(high), menu),))
    return (*(Assign(counter, Const(low)) for counter, (low, _) in ranges.items()), *menu)


def _bounds(test: Expr) -> _Bounds:
    """The interval that a condition implies for each register that it compares with a constant."""
    match test:
        case Select(first, (no, second)) if no is FALSE:
            left, right = _bounds(first), _bounds(second)
            pairs = {x: (left.get(x, _ANY), right.get(x, _ANY)) for x in left | right}
            return {x: (max(a[0], b[0]), min(a[1], b[1])) for x, (a, b) in pairs.items()}
        case Select(first, (second, yes)) if yes is TRUE:
            left, right = _bounds(first), _bounds(second)
            pairs = {x: (left[x], right[x]) for x in left if x in right}
            return {x: (min(a[0], b[0]), max(a[1], b[1])) for x, (a, b) in pairs.items()}
        case Apply(order, (Local() as local, Const(int(value)))):
            low = {"eq": value, "ge": value, "gt": value + 1}.get(order, -math.inf)
            high = {"eq": value, "le": value, "lt": value - 1}.get(order, math.inf)
            return {local: (low, high)}
        case Apply("not", (Local() as local,)):
            return {local: (0, 0)}
        case Local():
            return {test: (1, 1)}
    return {}
