"""A start menu with one choice for each state that meets a condition."""

import math
from collections.abc import Sequence

from mdpc.base import limits
from mdpc.base.diagnostics import Diagnostic, LimitError, Span
from mdpc.lang.ir.dispatch import conjuncts
from mdpc.lang.ir.expressions import FALSE, TRUE, Apply, Const, Expr, Local, Select, locals_read
from mdpc.lang.ir.folding import all_of
from mdpc.lang.ir.statements import Act, Arrive, Assign, Body, Choose, when
from mdpc.model.variables import Layout

_Bounds = dict[Expr, tuple[float, float]]
_ANY = -math.inf, math.inf


def start_in_all(
    test: Expr, counters: Sequence[Local], layout: Layout, span: Span, advice: str
) -> Body:
    """`test` reads each slot from its counter. Each of its parts is tried as soon as it can be."""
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
        # No part moves ahead of an earlier one, which may be what gives it a value.
        depth = max([depth, *(depths.get(local, 0) for local in locals_read(part))])
        stages[depth].append(part)
    offer = Act(Const(0), (Arrive(tuple(enumerate(counters)), FALSE),), span)
    menu = when(all_of(stages.pop()), (offer,))
    for counter in reversed(free):
        low, high = ranges.pop(counter)
        menu = when(all_of(stages.pop()), (Choose(counter, Const(low), Const(high), menu),))
    return (*(Assign(counter, Const(low)) for counter, (low, _) in ranges.items()), *menu)


def _bounds(test: Expr) -> _Bounds:
    """Ranges that a condition sets outright, which need no search."""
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
