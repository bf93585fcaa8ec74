"""Moves all that no draw affects out of each transition and into the menu, ahead of its `Act`.

This is a binding-time analysis (Jones, Gomard and Sestoft, 1993). What remains of a transition
reads nothing but a few locals: its *post-decision state*. In

    demand ~ poisson(4, max=20), stock' = max(stock - demand + n, 0), cost 2 * n

that is `stock + n`, and the menu pays the cost. Choices with the same one have the same outcomes.
"""

from collections.abc import Iterator
from itertools import count

from mdpc.lang.ir.expressions import (
    Apply,
    Const,
    Expr,
    Fold,
    Let,
    Local,
    Select,
    Within,
    locals_read,
    subexpressions,
    with_subexpressions,
)
from mdpc.lang.ir.folding import apply, total
from mdpc.lang.ir.inlining import may_fail
from mdpc.lang.ir.statements import (
    Accumulate,
    Act,
    Arrive,
    Assign,
    Body,
    Cases,
    Draw,
    Reward,
    Statement,
    Switch,
    parts_of,
    rebuilt,
    walk,
)

_FIRST_REGISTER = -(1 << 28)


def hoist(menu: Body, slot_count: int) -> Body:
    """For the menu of a spec, whose transitions each end in their only `Arrive`.

    Sums are regrouped, so an integer may outgrow a word where it did not. Measures, the noise of
    rewards and the places of errors are not kept.
    """
    registers = count(_FIRST_REGISTER, -1)

    def in_menu(body: Body) -> Body:
        return tuple([new for statement in body for new in split(statement)])

    def split(statement: Statement) -> Body:
        if not isinstance(statement, Act):
            return (rebuilt(statement, lambda x: x, in_menu),)
        splitter = _Splitter(registers, slot_count)
        for step in _for_rewards_only(statement.body):
            splitter.add(step)
        return *splitter.before, statement._replace(body=tuple(splitter.after))

    return in_menu(menu)


def _for_rewards_only(body: Body) -> Body:
    steps = (Reward(x.amount) if isinstance(x, Reward) else x for x in body)
    kept = (x for x in steps if not isinstance(x, Accumulate))
    return tuple([rebuilt(x, lambda part: part, _for_rewards_only) for x in kept])


class _Splitter:
    """Sorts the statements of a transition into those `before` the decision and those `after`.

    A local is `_random` if its current value is set after. Any other that has been set has its
    value in `_copies`: a constant, or a register that never changes.
    """

    def __init__(self, registers: Iterator[int], slot_count: int) -> None:
        self._registers, self._slots = registers, [Local(n) for n in range(slot_count)]
        self.before: list[Statement] = []
        self.after: list[Statement] = []
        self._random: set[Local] = set()
        self._copies: dict[Local, Expr] = {}
        self._saved: dict[object, tuple[Local, Expr]] = {}

    def add(self, statement: Statement) -> None:
        match statement:
            case Assign(local, value) if self._is_fixed(value):
                self._copies[local] = self._copy(self._current(value), local.whole)
                self._random.discard(local)
            case Reward(amount):
                fixed, random = self._terms(amount)
                self.before += [Reward(self._current(total(fixed)))] if fixed else []
                self.after += [Reward(self._remainder(total(random)))] if random else []
            case Arrive(changes, ends):
                every = {**dict(enumerate(self._slots)), **dict(changes)}
                self.after.append(
                    rebuilt(Arrive(tuple(every.items()), ends), self._remainder, tuple)
                )
            case Assign(local) | Draw(local):
                self.after.append(rebuilt(statement, self._remainder, tuple))
                self._random.add(local)
                self._copies.pop(local, None)
            case _:
                self._add_compound(statement)

    def _add_compound(self, statement: Statement) -> None:
        steps = list(walk((statement,)))
        written = {x.local for x in steps if isinstance(x, Assign | Draw)}
        exposed, surely_written = _flow((statement,))
        needed = exposed | (written - surely_written)
        is_random = bool(needed & self._random) or any(isinstance(x, Draw) for x in steps)
        for local in sorted(written & self._copies.keys()):
            value = self._copies.pop(local)
            if local in needed and is_random:
                self.after.append(Assign(local, self._remainder(value)))
            elif local in needed:
                self.before.append(Assign(local, value))
        if is_random:
            self._random |= written
            self.after.append(self._rewritten(statement, is_random))
            return
        self.before.append(self._rewritten(statement, is_random))
        self._random -= written
        for local in sorted(written):
            self._copies[local] = self._fresh(local, local.whole)

    def _rewritten(self, statement: Statement, is_random: bool) -> Statement:
        def expression(x: Expr) -> Expr:
            return self._remainder(x, is_sure=False) if is_random else self._current(x)

        return rebuilt(
            statement, expression, lambda body: tuple([self._rewritten(x, is_random) for x in body])
        )

    def _is_fixed(self, expression: Expr) -> bool:
        return not locals_read(expression) & self._random

    def _terms(self, expression: Expr) -> tuple[list[Expr], list[Expr]]:
        """The terms of a sum that no draw affects, and the others."""
        match expression:
            case _ if self._is_fixed(expression):
                return [expression], []
            case Apply("add", (left, right)):
                x, y = self._terms(left), self._terms(right)
                return x[0] + y[0], x[1] + y[1]
            case Apply("negate", (operand,)):
                fixed, random = self._terms(operand)
                return [*map(_negated, fixed)], [*map(_negated, random)]
        return [], [expression]

    def _current(self, expression: Expr) -> Expr:
        """The expression, reading copies in place of the locals that have them."""
        if isinstance(expression, Local):
            return self._copies.get(expression, expression)
        if isinstance(expression, Within) and expression.deferred:
            return self._current(expression.value)
        return with_subexpressions(expression, [*map(self._current, subexpressions(expression))])

    def _remainder(self, expression: Expr, is_sure: bool = True) -> Expr:
        """The expression, with its largest fixed integers computed before the decision. One that
        may fail is moved only if it `is_sure` to be evaluated."""
        if self._is_fixed(expression) and (expression.whole or isinstance(expression, Local)):
            value = self._current(expression)
            if is_sure or not may_fail(value):
                is_slot = isinstance(value, Local) and value.number >= 0
                return self._save(value, True) if is_slot else self._copy(value, expression.whole)
        parts = subexpressions(expression)
        match expression:
            case Apply("add") if not self._is_fixed(expression):
                fixed, random = self._terms(expression)
                wholes = [x for x in fixed if x.whole]
                terms = [x for x in fixed if not x.whole] + random + [total(wholes)] * bool(wholes)
                return total([self._remainder(x, is_sure) for x in terms])
            case Let(local) | Fold(_, local):
                first, was_random = self._remainder(parts[0], is_sure), local in self._random
                self._random.add(local)
                rest = [self._remainder(x, is_sure and len(parts) == 2) for x in parts[1:]]
                self._random -= set() if was_random else {local}
                return with_subexpressions(expression, [first, *rest])
        is_lazy = isinstance(expression, Select)
        new = [self._remainder(x, is_sure and not (is_lazy and n)) for n, x in enumerate(parts)]
        return with_subexpressions(expression, new)

    def _copy(self, value: Expr, whole: bool) -> Expr:
        is_plain = isinstance(value, Const | Local) and value.whole == whole
        return value if is_plain else self._save(value, whole)

    def _save(self, value: Expr, whole: bool) -> Local:
        """Equal expressions share a register."""
        if (key := (_shape(value), whole)) not in self._saved:
            self._saved[key] = self._fresh(value, whole), value
        return self._saved[key][0]

    def _fresh(self, value: Expr, whole: bool) -> Local:
        self.before.append(Assign(local := Local(next(self._registers), whole), value))
        return local


def _negated(term: Expr) -> Expr:
    return apply("negate", term, whole=term.whole)


def _shape(expression: Expr) -> object:
    match expression:
        case Apply(operation, operands):
            return operation, *map(_shape, operands)
        case Local(number):
            return "local", number
        case Const(int(value)):
            return "integer", value
    return id(expression)


def _flow(body: Body) -> tuple[set[Local], set[Local]]:
    """The locals that a body may read before it sets them, and those that it surely sets."""
    exposed, written = set[Local](), set[Local]()
    for statement in body:
        expressions, bodies = parts_of(statement)
        flows = list(map(_flow, bodies))
        exposed |= locals_read(*expressions).union(*(reads for reads, _ in flows)) - written
        match statement:
            case Assign(local) | Draw(local):
                written.add(local)
            case Switch() | Cases([*_, (Const(True), _)]):
                written |= set.intersection(*(sets for _, sets in flows))
    return exposed, written
