"""Many guarded bodies as a decision tree, so that a state meets few guards that it fails."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from mdpc.lang.ir.expressions import FALSE, TRUE, Apply, Const, Expr, Local, Select
from mdpc.lang.ir.folding import all_of
from mdpc.lang.ir.statements import Body, Lookup, when


class Guard(NamedTuple):
    """A conjunction: the values that it `pins` registers to, and the rest of it.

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
    """Runs every body whose guard holds, in some fixed order."""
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
    """Whether their pins alone show that no two hold at once."""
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
