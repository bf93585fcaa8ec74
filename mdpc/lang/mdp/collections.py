"""Lowers lists, sets, tables, indexing, and the generators that build or reduce them."""

from collections.abc import Callable
from typing import NamedTuple

from mdpc.base import limits
from mdpc.base.diagnostics import OverLimit, Span
from mdpc.lang.ir.expressions import FALSE, TRUE, Apply, Const, Expr, Fold, Local
from mdpc.lang.ir.folding import apply, both, fold, select, total, within
from mdpc.lang.ir.operations import out_of_bounds
from mdpc.lang.mdp.operators import operate
from mdpc.lang.mdp.scope import Scope, gather, lowers
from mdpc.lang.mdp.types import INTEGER, NOTHING, STRING, Type, Typed, typed
from mdpc.lang.parsing import Node

_MOST_UNROLLED = 1000
# Native code can index a list that is spelt out, but not one that is checked.
_DEEPEST_UNCHECKED = 3


class Stream(NamedTuple):
    """A generator as an operation's input and, if its length is known now, as its terms too."""

    reduce: Callable[[str, Type], Typed]
    item: Typed
    terms: Callable[[], list[tuple[Expr, Typed]] | None]


@lowers("list", "set")
def _literal(node: Node, scope: Scope) -> Typed:
    items = scope.each(node.children, scope.naming)
    kind = Type("list", scope.common_type(items, node.children))
    return _as_kind(node.kind, operate("pack", kind, node.span, *items), node, scope)


@lowers("list_over", "set_over")
def _comprehension(node: Node, scope: Scope) -> Typed:
    body, generator = node.children
    items = collect(generator, scope, lambda inner: inner.lower(body, scope.naming))
    return _as_kind(node.kind.removesuffix("_over"), items, node, scope)


@lowers("table", "table_over")
def _table(node: Node, scope: Scope) -> Typed:
    pairs = _bounded(table_pairs(node, scope), node.span)
    keys = pairs.type.key or NOTHING
    _check_sortable(keys, "a key", node.span, scope)
    return operate("table", pairs.type, node.span, pairs, Typed(Const(keys.spell), NOTHING))


def table_pairs(node: Node, scope: Scope) -> Typed:
    """The key-value pairs of a table literal, repeated keys and all, with the table's type."""

    def pair(entry: Node, inner: Scope) -> Typed:
        key, value = gather(
            lambda x: inner.lower(x, scope.naming if x is entry.children[0] else None),
            entry.children,
        )
        inner.forbid_parameters(key, entry.children[0].span, "a key")
        return operate("pack", Type("table", value.type, key.type), entry.span, key, value)

    if node.kind == "table":
        entries = gather(lambda entry: pair(entry, scope), node.children)
        return operate("pack", scope.common_type(entries, node.children), node.span, *entries)
    entry, generator = node.children
    pairs = collect(generator, scope, lambda inner: pair(entry, inner))
    return pairs._replace(type=pairs.type.item or NOTHING)


def _as_kind(kind: str, items: Typed, node: Node, scope: Scope) -> Typed:
    items = _bounded(items, node.span)
    return items if kind == "list" else as_set(items, "in a set", node.span, scope)


def _bounded(items: Typed, span: Span) -> Typed:
    """Lists that share their parts can be short to write and endless to compare."""
    is_spelt_out = isinstance(items.expr, Apply) and items.expr.operation == "pack"
    if items.type.depth <= (_DEEPEST_UNCHECKED if is_spelt_out else 1):
        return items
    return operate("bounded", items.type, span, items)


def as_set(items: Typed, role: str, span: Span, scope: Scope) -> Typed:
    scope.forbid_parameters(items, span, role)
    _check_sortable(items.type.member or NOTHING, role, span, scope)
    return operate("set", Type("set", items.type.member), span, items)


def _check_sortable(kind: Type, role: str, span: Span, scope: Scope) -> None:
    if not kind.is_sortable:
        allowed = "numbers, bools, symbols, strings and lists of those can"
        scope.fail(f"{kind} cannot be {role}", span, allowed)


@lowers("index")
def _index(node: Node, scope: Scope) -> Typed:
    (items, key), (items_node, key_node) = scope.each(node.children), node.children
    is_enum = items.type.kind == "range" and (items.type.item or NOTHING).kind == "enum"
    if not is_enum and items.type.kind not in ("list", "table", "string"):
        scope.fail(f"this is {items.type}, which cannot be indexed", items_node.span)
    if key.type.kind == "list" and items.type.kind != "table":
        advice = "each index has its own brackets, as in `grid[row][col]`"
        scope.fail(f"{items.type} takes one index at a time", key_node.span, advice)
    scope.forbid_parameters(key, key_node.span, "an index")
    return element(items, scope.conform(key, items.type.key or INTEGER, key_node.span), node.span)


def element(items: Typed, key: Typed, span: Span) -> Typed:
    kind = items.type.item or STRING
    match items.expr:
        case Apply("pack", options) if options:
            return typed(select(checked_index(key.expr, len(options), span), options), kind, items)
    return operate("index", kind, span, items, key)


def checked_index(index: Expr, size: int, span: Span) -> Expr:
    return within(index, 0, size - 1, lambda value: out_of_bounds(value, size), span)


def domain(node: Node, scope: Scope) -> Typed:
    """Something to go through, with `type.member` set."""
    items = scope.lower(node)
    if items.type.member is None:
        advice = ["a range is written `0..5`, with both ends included"] * items.type.is_numeric
        scope.fail(
            f"expected a range, a list or an enum, but this is {items.type}", node.span, *advice
        )
    return items


def repeating(items: Typed, span: Span, scope: Scope, limit: str) -> tuple[Typed, Scope]:
    """The items, checked for their number, and the scope inside a loop over them."""
    most = getattr(limits, limit)

    def too_many(count: int) -> str:
        around = ", counting the loops around it" if scope.rounds > 1 else ""
        message = f"this goes through {count * scope.rounds:,} values{around}"
        raise OverLimit(f"{message}; the limit is {most:,}", span=span, limit=limit)

    if ends := items.ends():
        count = total([apply("subtract", ends[1], ends[0], whole=True), Const(1)])
    elif isinstance(items.expr, Apply) and items.expr.operation == "pack":
        count = Const(len(items.expr.operands))
    else:
        count = apply("len", items.expr, whole=True)
    if isinstance(count, Const):
        with scope.reporting_faults(span):
            if count.value * scope.rounds > most:
                too_many(count.value)
        return items, scope._replace(rounds=scope.rounds * max(1, count.value))
    if ends is None:
        return items, scope
    checked = within(
        apply("max", count, Const(0), whole=True), 0, most // scope.rounds, too_many, span
    )
    high = total([ends[0], checked, Const(-1)])
    return items._replace(expr=apply("range", ends[0], high, whole=False)), scope


def collect(generator: Node, scope: Scope, body: Callable[[Scope], Typed]) -> Typed:
    """The list that a generator makes."""
    source = stream(generator, scope, body)
    kind = Type("list", source.item.type)
    items = source.reduce("list", kind)
    terms = None if isinstance(items.expr, Const) else source.terms()
    if terms is None or any(keep != TRUE for keep, _ in terms):
        return items
    return operate("pack", kind, generator.span, *(term for _, term in terms))


def stream(generator: Node, scope: Scope, body: Callable[[Scope], Typed]) -> Stream:
    loops: list[tuple[Local, Expr, Expr]] = []
    inner = scope
    for clause in generator.children:
        (name, over), test = clause.children[0].children, clause.children[1]
        items, inner = repeating(domain(over, inner), over.span, inner, "COLLECTION_SIZE")
        member = items.type.member or NOTHING
        local = scope.declared.fresh(member.is_whole)
        inner = inner.bind(name, Typed(local, member, items.parametric))
        in_order = apply("in_order", items.expr, whole=False, span=over.span)
        loops.append((local, in_order, inner.condition(test) if test else TRUE))
    item = body(inner)

    def reduce(operation: str, kind: Type) -> Typed:
        span, (*outer, (local, items, keep)) = generator.span, loops
        if not outer:
            reduced = Fold(operation, local, items, keep, item.expr, kind.is_whole, span)
            return typed(fold(reduced), kind, item)
        values: Expr = Fold("list", local, items, keep, item.expr, False, span)
        for local, items, keep in reversed(outer):
            values = Fold("flatten", local, items, keep, values, False, span)
        return typed(apply(operation, fold(values), whole=kind.is_whole, span=span), kind, item)

    def terms() -> list[tuple[Expr, Typed]] | None:
        found: list[tuple[Expr, Typed]] = []
        return found if _unroll(generator.children, scope, TRUE, body, found) else None

    return Stream(reduce, item, terms)


def _unroll(
    clauses: list[Node],
    scope: Scope,
    keep: Expr,
    body: Callable[[Scope], Typed],
    found: list[tuple[Expr, Typed]],
) -> bool:
    """Write out a generator's terms, so that native code can compute them. False if it cannot."""
    if not clauses:
        found.append((keep, body(scope)))
        return len(found) <= _MOST_UNROLLED
    (name, over), test = clauses[0].children[0].children, clauses[0].children[1]
    members = domain(over, scope).elements()
    for member in members or ():
        if not scope.declared.expansion.has_room():
            return False
        inner = scope.bind(name, member)
        kept = both(keep, inner.condition(test)) if test else keep
        if kept != FALSE and not _unroll(clauses[1:], inner, kept, body, found):
            return False
    return members is not None
