"""Going through a collection with an integer counter, as loops and action parameters both do."""

from typing import NamedTuple

from mdpc.base.diagnostics import Span
from mdpc.lang.ir.expressions import Const, Expr, Local
from mdpc.lang.ir.folding import apply
from mdpc.lang.ir.statements import Assign, Body
from mdpc.lang.mdp.scope import Scope
from mdpc.lang.mdp.types import NOTHING, Typed


class Indexed(NamedTuple):
    """`counter` runs from `low` to `high`, and `fetch` sets each `member`."""

    counter: Local
    low: Expr
    high: Expr
    fetch: Body
    member: Typed


def indexed(items: Typed, span: Span, scope: Scope) -> Indexed:
    kind, counter = items.type.member or NOTHING, scope.declared.fresh()
    if ends := items.ends():
        return Indexed(counter, *ends, (), Typed(counter, kind))
    ordered = apply("in_order", items.expr, whole=False, span=span)
    high = apply("subtract", apply("len", ordered, whole=True), Const(1), whole=True)
    member = scope.declared.fresh(kind.is_whole)
    fetch = Assign(member, apply("index", ordered, counter, whole=kind.is_whole, span=span))
    return Indexed(counter, Const(0), high, (fetch,), Typed(member, kind, items.parametric))
