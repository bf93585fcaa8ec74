"""Checks lists, sets, tables, indexing, and the generators that build or reduce them."""

from collections.abc import Callable, Sequence

from mdpc.base import limits
from mdpc.base.diagnostics import OverLimit, Span, listing, suggest
from mdpc.base.numbers.numerals import brief
from mdpc.lang.ir.expressions import FALSE, TRUE, Apply, Const, Expr, Fold, Local
from mdpc.lang.ir.folding import apply, both, fold, select, total, within
from mdpc.lang.ir.operations import out_of_bounds
from mdpc.lang.mdp import syntax
from mdpc.lang.mdp.check.expressions import operate
from mdpc.lang.mdp.check.scope import Scope, check_both, checks, gather
from mdpc.lang.mdp.types import INTEGER, NOTHING, STRING, Type, Typed, typed

_MOST_UNROLLED = 1000
# Native code can index a list literal, but not one whose size is checked at run time.
_DEEPEST_UNCHECKED = 3


@checks(syntax.ListExpr, syntax.SetExpr)
def _literal(node: syntax.ListExpr | syntax.SetExpr, scope: Scope) -> Typed:
    values = scope.infer_each(node.items, scope.namespace)
    kind = Type("list", scope.common_type(values, node.items))
    items = _bounded(operate("pack", kind, node.span, *values), node.span)
    return as_set(items, "in a set", node.span, scope) if type(node) is syntax.SetExpr else items


@checks(syntax.ListComprehension, syntax.SetComprehension)
def _comprehension(node: syntax.ListComprehension | syntax.SetComprehension, scope: Scope) -> Typed:
    source = CheckedGenerator(node.generator, scope, lambda x: x.infer(node.item, scope.namespace))
    items = _bounded(source.as_list(), node.span)
    is_set = isinstance(node, syntax.SetComprehension)
    return as_set(items, "in a set", node.span, scope) if is_set else items


@checks(syntax.TableExpr, syntax.TableComprehension)
def _table(node: syntax.TableExpr | syntax.TableComprehension, scope: Scope) -> Typed:
    pairs = _bounded(table_pairs(node, scope), node.span)
    keys = pairs.type.key or NOTHING
    _check_sortable(keys, "a key", node.span, scope)
    return operate("table", pairs.type, node.span, pairs, Typed(Const(keys.spell), NOTHING))


def table_pairs(node: syntax.TableExpr | syntax.TableComprehension, scope: Scope) -> Typed:
    """The key-value pairs of a table, repeated keys and all, with the table's type."""

    def pair(entry: syntax.TableEntry, inner: Scope) -> Typed:
        key, value = check_both(
            lambda: inner.infer(entry.key, scope.namespace), lambda: inner.infer(entry.value)
        )
        inner.forbid_parameters(key, entry.key.span, "a key")
        return operate("pack", Type("table", value.type, key.type), entry.span, key, value)

    if isinstance(node, syntax.TableExpr):
        entries = gather(lambda entry: pair(entry, scope), node.entries)
        return operate("pack", scope.common_type(entries, node.entries), node.span, *entries)
    pairs = CheckedGenerator(node.generator, scope, lambda x: pair(node.entry, x)).as_list()
    return pairs._replace(type=pairs.type.item or NOTHING)


def _bounded(items: Typed, span: Span) -> Typed:
    """Limit the size of nested collections, which can be exponential in the length of a spec."""
    is_literal = isinstance(items.expr, Apply) and items.expr.operation == "pack"
    if items.type.depth <= (_DEEPEST_UNCHECKED if is_literal else 1):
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


@checks(syntax.IndexExpr)
def _index(node: syntax.IndexExpr, scope: Scope) -> Typed:
    if isinstance(node.index, syntax.ListExpr) and len(node.index.items) > 1:
        items = scope.infer(node.collection)
        if _is_table_of_tables(items.type):
            for index in node.index.items:
                items = _look_up(items, scope.infer(index), index, node, scope)
            return items
        return _look_up(items, scope.infer(node.index), node.index, node, scope)
    items, key = scope.infer_each([node.collection, node.index])
    return _look_up(items, key, node.index, node, scope)


def _is_table_of_tables(kind: Type) -> bool:
    """Then `T[a, b]` is `T[a][b]`, which allows keys of several types."""
    return (kind.key or NOTHING).kind != "list" and kind.kind == (
        kind.item or NOTHING
    ).kind == "table"


def _look_up(
    items: Typed, key: Typed, index: syntax.Expression, node: syntax.IndexExpr, scope: Scope
) -> Typed:
    if (columns := dict(items.type.columns)) and isinstance(key.expr, Const) and key.type == STRING:
        if (title := key.expr.value) not in columns:
            notes = (*suggest(title, columns), f"the columns are {listing(columns)}")
            scope.fail(f"there is no column `{title}`", index.span, *notes)
        return operate("index", columns[title], node.span, items, key)
    is_enum = items.type.kind == "range" and (items.type.item or NOTHING).kind == "enum"
    if not is_enum and items.type.kind not in ("list", "table", "string"):
        scope.fail(f"this is {items.type}, which cannot be indexed", node.collection.span)
    if key.type.kind == "list" and items.type.kind != "table":
        advice = "each index has its own brackets, as in `grid[row][col]`"
        scope.fail(f"{items.type} takes one index at a time", index.span, advice)
    scope.forbid_parameters(key, index.span, "an index")
    return element(items, scope.coerce(key, items.type.key or INTEGER, index.span), node.span)


def element(items: Typed, key: Typed, span: Span) -> Typed:
    kind = items.type.item or STRING
    match items.expr:
        case Apply("pack", options) if options:
            return typed(select(checked_index(key.expr, len(options), span), options), kind, items)
    return operate("index", kind, span, items, key)


def checked_index(index: Expr, size: int, span: Span) -> Expr:
    return within(index, 0, size - 1, lambda value: out_of_bounds(value, size), span)


def domain(node: syntax.Expression, scope: Scope) -> Typed:
    """Check a collection that is to be looped over."""
    items = scope.infer(node)
    if items.type.member is None:
        advice = ["a range is written `0..5`, with both ends included"] * items.type.is_numeric
        scope.fail(
            f"expected a range, a list or an enum, but this is {items.type}", node.span, *advice
        )
    return items


def limit_rounds(items: Typed, span: Span, scope: Scope, limit: str) -> tuple[Typed, Scope]:
    """Hold nested loops to a named limit. Returns the guarded items and the scope in the loop."""
    most = getattr(limits, limit)

    def too_many(count: int) -> str:
        around = ", counting the loops around it" if scope.rounds > 1 else ""
        message = f"this goes through {brief(count * scope.rounds, ',')} values{around}"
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


class CheckedGenerator:
    """The `for` clauses of a generator, and its `item`, which `check_item` checks inside them."""

    def __init__(
        self, node: syntax.ForClauses, scope: Scope, check_item: Callable[[Scope], Typed]
    ) -> None:
        self._node, self._scope, self._check_item = node, scope, check_item
        # Each clause's register, collection and condition.
        self._loops: list[tuple[Local, Expr, Expr]] = []
        for clause in node.clauses:
            over, test = clause.binding.domain, clause.condition
            items, scope = limit_rounds(domain(over, scope), over.span, scope, "COLLECTION_SIZE")
            member = items.type.member or NOTHING
            local = scope.context.fresh(member.is_whole)
            scope = scope.bind(clause.binding.name, Typed(local, member, items.parametric))
            in_order = apply("in_order", items.expr, whole=False, span=over.span)
            self._loops.append((local, in_order, scope.condition(test) if test else TRUE))
        self.item = check_item(scope)

    def reduce(self, operation: str, kind: Type) -> Typed:
        span, item, (*outer, (local, items, keep)) = self._node.span, self.item, self._loops
        if not outer:
            reduced = Fold(operation, local, items, keep, item.expr, kind.is_whole, span)
            return typed(fold(reduced), kind, item)
        values: Expr = Fold("list", local, items, keep, item.expr, False, span)
        for local, items, keep in reversed(outer):
            values = Fold("flatten", local, items, keep, values, False, span)
        return typed(apply(operation, fold(values), whole=kind.is_whole, span=span), kind, item)

    def as_list(self) -> Typed:
        kind = Type("list", self.item.type)
        items = self.reduce("list", kind)
        terms = None if isinstance(items.expr, Const) else self.unroll()
        if terms is None or any(keep != TRUE for keep, _ in terms):
            return items
        return operate("pack", kind, self._node.span, *(term for _, term in terms))

    def unroll(self) -> list[tuple[Expr, Typed]] | None:
        """Each term with its condition, for native code. None if they are unknown or too many."""
        terms: list[tuple[Expr, Typed]] = []

        def visit(clauses: Sequence[syntax.ForClause], scope: Scope, keep: Expr) -> bool:
            if not clauses:
                terms.append((keep, self._check_item(scope)))
                return len(terms) <= _MOST_UNROLLED
            binding, test = clauses[0].binding, clauses[0].condition
            members = domain(binding.domain, scope).elements()
            for member in members or ():
                if not scope.context.budget.has_room():
                    return False
                inner = scope.bind(binding.name, member)
                kept = both(keep, inner.condition(test)) if test else keep
                if kept != FALSE and not visit(clauses[1:], inner, kept):
                    return False
            return members is not None

        return terms if visit(self._node.clauses, self._scope, TRUE) else None
