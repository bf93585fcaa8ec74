"""Lowers calls: of a spec's own functions, which are inlined, and of the built-in ones."""

import re
from collections.abc import Callable
from functools import partial
from typing import NoReturn

from mdpc.base import limits
from mdpc.base.diagnostics import OverLimit, suggest
from mdpc.lang.ir.expressions import TRUE, Apply, Const, Expr, Let, Local
from mdpc.lang.ir.folding import all_of, any_of, apply, balanced, both, fold, select
from mdpc.lang.mdp.arguments import arguments_of, parameters_of, positional_arguments
from mdpc.lang.mdp.collections import domain, repeating, stream
from mdpc.lang.mdp.names import action_value, wrong_count
from mdpc.lang.mdp.operators import add_up, operate, widest
from mdpc.lang.mdp.queries import QUERIES, lower_query
from mdpc.lang.mdp.scope import Scope, gather, lowers
from mdpc.lang.mdp.types import BOOL, INTEGER, NOTHING, NUMBER, Type, Typed, typed
from mdpc.lang.parsing import Node

CONTINUOUS = ("normal", "uniform_real")
_REDUCERS = {"sum": "sum", "count": "sum", "any": "any", "all": "all"}
_REDUCERS |= {"min": "least", "max": "greatest"}
# Name: the parameters' types, and the result's, or None for that of the arguments.
_SIGNATURES: dict[str, tuple[tuple[Type, ...], Type | None]] = {
    "abs": ((NUMBER,), None),
    "clamp": ((NUMBER, NUMBER, NUMBER), None),
    "floor": ((NUMBER,), INTEGER),
    "ceil": ((NUMBER,), INTEGER),
    "exp": ((NUMBER,), NUMBER),
    "log": ((NUMBER,), NUMBER),
    "sqrt": ((NUMBER,), NUMBER),
    "bernoulli": ((NUMBER,), Type("distribution", BOOL)),
    "binomial": ((INTEGER, NUMBER), Type("distribution", INTEGER)),
    "poisson": ((NUMBER, INTEGER), Type("distribution", INTEGER)),
    "geometric": ((NUMBER, INTEGER), Type("distribution", INTEGER)),
}
_FROM_PYTHON = {
    "range": "a range is written `0..5`, with both ends included",
    "round": "write `floor(x + 1/2)`",
    "int": "write `floor(x)` for a number, or `1 if x else 0` for a bool",
    "float": "every number is exact, so none needs converting",
    "pow": "a power is written `x^n`",
    "ln": "`log` is the natural logarithm",
    **dict.fromkeys(("random", "rand"), "draw with `hit ~ bernoulli(0.3)`, or write branches"),
    **dict.fromkeys(("randint", "choice"), "draw with `n ~ uniform(1..6)` or `uniform([a, b])`"),
}


@lowers("call")
def _call(node: Node, scope: Scope) -> Typed:
    name, declared = node.children[0], scope.declared
    if scope.naming == "action":
        return action_value(name, positional_arguments(node, scope), scope)
    if declared.is_function(name.text):
        values = scope.each(positional_arguments(node, scope))
        return _inline(declared.nodes[name.text], name, values, scope)
    if name.text in QUERIES:
        return lower_query(node, arguments_of(node), scope)
    arguments = positional_arguments(node, scope)
    if name.text in _SIGNATURES:
        return _fixed(node, arguments, scope)
    if name.text in ("min", "max") and len(arguments) > 1:
        return _extreme(name.text, scope.expect_each(arguments, NUMBER), node)
    if name.text in CONTINUOUS:
        advice = f"write `reward ~ {name.text}(…)`"
        scope.fail(
            f"`{name.text}` is continuous, so only a reward can follow it", node.span, advice
        )
    if name.text not in (*_REDUCERS, "len", "uniform"):
        _unknown_function(name, scope)
    if len(arguments) != 1:
        if name.text == "uniform":
            advice = "write `uniform(1..6)` or `uniform([a, b])`; a reward may use `uniform_real`"
            scope.fail("`uniform` takes one range, list or enum", node.span, advice)
        wrong_count(name, 1, len(arguments), scope)
    return _on_collection(node, domain(arguments[0], scope), scope)


def _unknown_function(name: Node, scope: Scope) -> NoReturn:
    word, declared = name.text, scope.declared
    if word in declared.nodes or word in scope.locals:
        advice = f"index it with `{word}[…]`, or multiply with `{word} * (…)`"
        scope.fail(f"`{word}` is not a function", name.span, advice)
    own = filter(declared.is_function, declared.nodes)
    known = [*own, *_REDUCERS, *_SIGNATURES, *QUERIES, *CONTINUOUS, "len", "uniform"]
    notes = [_FROM_PYTHON[word]] if word in _FROM_PYTHON else suggest(word, known)
    scope.fail(f"unknown function `{word}`", name.span, *notes)


@lowers("call_over")
def _call_over(node: Node, scope: Scope) -> Typed:
    name, body, generator = node.children
    if name.text not in _REDUCERS or scope.declared.is_function(name.text):
        advice = f"those that do are {', '.join(_REDUCERS)}; `[… for …]` makes a list"
        scope.fail(f"`{name.text}` does not take a generator", name.span, advice)
    wanted = _item_type(name.text)
    source = stream(generator, scope, lambda inner: inner.expect(body, wanted))
    result = source.reduce(_REDUCERS[name.text], _result_type(name.text, source.item))
    terms = None if isinstance(result.expr, Const) else source.terms()
    return (terms and _combine(name.text, terms, node)) or result


def _fixed(node: Node, arguments: list[Node], scope: Scope) -> Typed:
    name = node.children[0]
    parameters, result = _SIGNATURES[name.text]
    if len(arguments) != len(parameters):
        commas = re.findall(r"\b(\d+),(\d+)\b", node.text)
        advice = [f"a decimal is written with a point: type `{a}.{b}`" for a, b in commas[-1:]]
        wrong_count(name, len(parameters), len(arguments), scope, *advice)
    values = gather(lambda x: scope.expect(*x), zip(arguments, parameters, strict=True))
    if name.text == "clamp":
        value, low, high = values
        return _extreme("min", [_extreme("max", [value, low], node), high], node)
    return operate(name.text, result or widest(*values), node.span, *values)


def _on_collection(node: Node, items: Typed, scope: Scope) -> Typed:
    name, member = node.children[0].text, items.type.member or NOTHING
    if name == "len":
        if isinstance(items.expr, Apply) and items.expr.operation == "pack":
            return Typed(Const(len(items.expr.operands)), INTEGER)
        return Typed(apply("len", items.expr, whole=True), INTEGER)
    if name == "uniform":
        scope.forbid_parameters(items, node.span, "drawn")
        if items.type.kind != "range":
            items = operate("in_order", items.type, node.span, items)
        return operate("uniform", Type("distribution", member), node.span, items)
    item = scope.conform(items._replace(type=member), _item_type(name), node.span)
    known = None if isinstance(items.expr, Const) else items.elements()
    combined = known and _combine(name, [(TRUE, term) for term in known], node)
    if scope.rounds > 1 and not (combined or isinstance(items.expr, Const)):
        items, _ = repeating(items, node.span, scope, "COLLECTION_SIZE")
    in_order = operate("in_order", items.type, node.span, items)
    return combined or operate(_REDUCERS[name], _result_type(name, item), node.span, in_order)


def _item_type(reducer: str) -> Type:
    return BOOL if reducer in ("count", "any", "all") else NUMBER


def _result_type(reducer: str, item: Typed) -> Type:
    return {"count": INTEGER, "any": BOOL, "all": BOOL}.get(reducer) or widest(item)


def _combine(reducer: str, terms: list[tuple[Expr, Typed]], node: Node) -> Typed | None:
    """Reduce terms that are written out, each with the condition on which it counts."""
    if reducer == "any":
        return Typed(any_of([both(keep, term.expr) for keep, term in terms]), BOOL)
    if reducer == "all":
        return Typed(all_of([select(keep, (TRUE, term.expr)) for keep, term in terms]), BOOL)
    if reducer in ("sum", "count"):
        kept = [
            typed(select(keep, (Const(0), term.expr)), _result_type(reducer, term), term)
            for keep, term in terms
        ]
        # Adding 0 makes a lone bool an integer.
        return add_up(kept if len(kept) > 1 else [*kept, Typed(Const(0), INTEGER)], node.span)
    if all(keep == TRUE for keep, _ in terms):
        return _extreme(reducer, [term for _, term in terms], node)
    return None


def _extreme(name: str, values: list[Typed], node: Node) -> Typed:
    kind = widest(*values)
    pick: Callable[[Expr, Expr], Expr] = partial(apply, name, whole=kind.is_whole, span=node.span)
    return typed(balanced(pick, [value.expr for value in values], TRUE), kind, *values)


def _inline(function: Node, name: Node, values: list[Typed], scope: Scope) -> Typed:
    parameters = parameters_of(function)
    if len(values) != len(parameters):
        wrong_count(name, len(parameters), len(values), scope)
    if name.text in scope.calls:
        cycle = " → ".join([*scope.calls[scope.calls.index(name.text) :], name.text])
        scope.fail(f"`{name.text}` calls itself, and recursion is not allowed", name.span, cycle)
    if len(scope.calls) >= limits.NESTING:
        message = f"functions call one another more than {limits.NESTING:,} deep"
        raise OverLimit(message, span=name.span, limit="NESTING")
    bound: dict[str, Typed | None] = {}
    lets: list[tuple[Local, Expr]] = []
    for parameter, value in zip(parameters, values, strict=True):
        bound[parameter] = value
        if not isinstance(value.expr, Const | Local) and value.type.member is None:
            lets.append((scope.declared.fresh(value.expr.whole), value.expr))
            bound[parameter] = value._replace(expr=lets[-1][0])
    inner = scope._replace(locals=bound, next_values=None, calls=(*scope.calls, name.text))
    result = inner.lower(function.children[2], scope.naming)
    body = result.expr
    for local, argument in reversed(lets):
        body = fold(Let(local, argument, body, body.whole))
    return result._replace(expr=body)
