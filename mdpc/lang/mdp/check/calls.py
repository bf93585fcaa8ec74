"""Checks calls: of a spec's own functions, which are inlined, and of the built-in ones."""

import re
from collections.abc import Callable
from functools import partial
from typing import NoReturn

from mdpc.base import limits
from mdpc.base.diagnostics import OverLimit, Span, listing, suggest
from mdpc.lang.ir.distributions import CONTINUOUS, DISTRIBUTIONS
from mdpc.lang.ir.expressions import TRUE, Apply, Const, Expr, Let, Local
from mdpc.lang.ir.folding import all_of, any_of, apply, balanced, both, fold, select
from mdpc.lang.mdp import syntax
from mdpc.lang.mdp.check.collections import CheckedGenerator, domain, limit_rounds
from mdpc.lang.mdp.check.data import check_data_call
from mdpc.lang.mdp.check.expressions import (
    action_value,
    add_up,
    check_count,
    expect_arguments,
    operate,
    widest,
)
from mdpc.lang.mdp.check.measures import check_total
from mdpc.lang.mdp.check.scope import AlreadyReported, Scope, checks
from mdpc.lang.mdp.check.states import QUERIES, check_query
from mdpc.lang.mdp.data import DATA_FUNCTIONS
from mdpc.lang.mdp.types import BOOL, INTEGER, NOTHING, NUMBER, Type, Typed, typed

_REDUCERS = {"sum": "sum", "count": "sum", "any": "any", "all": "all"}
_REDUCERS |= {"min": "least", "max": "greatest", "prod": "product"}
_TYPES = {"bool": BOOL, "integer": INTEGER, "number": NUMBER}
# The types of a function's parameters, and that of its result, or None for that of the arguments.
_SIGNATURES: dict[str, tuple[list[Type], Type | None]] = {
    "abs": ([NUMBER], None),
    "clamp": ([NUMBER, NUMBER, NUMBER], None),
    "floor": ([NUMBER], INTEGER),
    "ceil": ([NUMBER], INTEGER),
    "exp": ([NUMBER], NUMBER),
    "log": ([NUMBER], NUMBER),
    "sqrt": ([NUMBER], NUMBER),
    **dict.fromkeys(("sin", "cos", "tan", "atan", "tanh"), ([NUMBER], NUMBER)),
    "normal_cdf": ([NUMBER, NUMBER, NUMBER], NUMBER),
    "comb": ([INTEGER, INTEGER], INTEGER),
    "factorial": ([INTEGER], INTEGER),
    **{
        name: ([_TYPES[kind] for kind in parameters.values()], Type("distribution", _TYPES[draws]))
        for name, (_, parameters, draws) in DISTRIBUTIONS.items()
    },
}
PARAMETER_NAMES = CONTINUOUS | {name: tuple(x.parameters) for name, x in DISTRIBUTIONS.items()}
PARAMETER_NAMES["normal_cdf"] = "x", "mean", "sd"
BUILT_IN_FUNCTIONS = (*_REDUCERS, *_SIGNATURES, *QUERIES, *CONTINUOUS, *DATA_FUNCTIONS)
BUILT_IN_FUNCTIONS += "len", "uniform", "normalize"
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


@checks(syntax.CallExpr)
def _call(node: syntax.CallExpr, scope: Scope) -> Typed:
    name = node.function.text
    if scope.namespace == "action":
        return action_value(node.function, positional_arguments(node, scope), scope)
    if function := scope.context.function(name):
        scope.context.resolve(node.function)
        values = scope.infer_each(positional_arguments(node, scope))
        return _inline(function, node.function, values, scope)
    if name == "total":
        return check_total(node, scope)
    if name in QUERIES:
        return check_query(node, scope)
    if name in DATA_FUNCTIONS:
        return check_data_call(node, scope)
    if name not in BUILT_IN_FUNCTIONS:
        _unknown_function(node.function, scope)
    arguments = positional_arguments(node, scope)
    if name in _SIGNATURES:
        return _with_signature(node, arguments, scope)
    if name in ("min", "max") and len(arguments) > 1:
        return _extreme(name, scope.expect_each(arguments, NUMBER), node.span)
    if name in CONTINUOUS:
        if scope.context.real_domains:
            advice = f"write `w ~ {name}(…)`, and then use `w`"
            scope.fail(f"`{name}` may stand only directly after `~`", node.span, advice)
        advice = f"write `reward ~ {name}(…)`"
        scope.fail(f"`{name}` is continuous, so only a reward can follow it", node.span, advice)
    if name == "uniform" and len(arguments) != 1:
        advice = "write `uniform(1..6)` or `uniform([a, b])`; a reward may use `uniform_real`"
        scope.fail("`uniform` takes one range, list or enum", node.span, advice)
    check_count(node.function, 1, len(arguments), scope)
    return _on_collection(name, domain(arguments[0], scope), node.span, scope)


def positional_arguments(call: syntax.CallExpr, scope: Scope) -> list[syntax.Expression]:
    """The arguments in order. Those of a distribution or of a spec's function may be named."""
    name = call.function.text
    function = scope.context.function(name)
    own = function.parameters if function else ()
    parameters = [x.text for x in own] if function else list(PARAMETER_NAMES.get(name, ()))
    if scope.namespace == "action":
        parameters = []
    elif not function and "max" in parameters and len(call.arguments) == 1:
        needed = f"write `{name}(…, max=m)`; the whole tail then falls on m"
        scope.fail(f"`{name}` needs a largest value", call.span, needed)
    given: list[syntax.Expression] = []
    named: dict[str, syntax.Expression] = {}
    for argument in call.arguments:
        if isinstance(argument, syntax.Expression):
            if named:
                scope.fail("an argument without a name cannot follow a named one", argument.span)
            given.append(argument)
            continue
        word = argument.target.text
        if not parameters and name in scope.context.skipped_words:
            raise AlreadyReported
        if word not in parameters[len(given) :] or word in named:
            advice = f"its parameters are {listing(parameters)}" if parameters else ""
            message = f"`{name}` takes no argument named `{word}` here"
            scope.fail(
                message, argument.span, advice or "give the value alone", "to compare, type `==`"
            )
        if own:
            scope.context.definitions[argument.target] = own[parameters.index(word)]
        named[word] = argument.value
    return given + [named[word] for word in parameters[len(given) :] if word in named]


def _unknown_function(name: syntax.Identifier, scope: Scope) -> NoReturn:
    word, context = name.text, scope.context
    if word in context.declarations or word in scope.locals:
        advice = f"index it with `{word}[…]`, or multiply with `{word} * (…)`"
        scope.fail(f"`{word}` is not a function", name.span, advice)
    own = context.names_of(syntax.FunctionDecl)
    notes = (
        [_FROM_PYTHON[word]] if word in _FROM_PYTHON else suggest(word, [*own, *BUILT_IN_FUNCTIONS])
    )
    scope.undeclared(f"unknown function `{word}`", name, *notes)


def _inline(
    function: syntax.FunctionDecl, name: syntax.Identifier, values: list[Typed], scope: Scope
) -> Typed:
    """A function's body is checked anew at each call, with the types of its arguments."""
    check_count(name, len(function.parameters), len(values), scope)
    calls = (*scope.call_stack, name.text)
    if name.text in scope.call_stack:
        cycle = " → ".join(calls[calls.index(name.text) :])
        scope.fail(f"`{name.text}` calls itself, and recursion is not allowed", name.span, cycle)
    if len(calls) > limits.NESTING:
        message = f"functions call one another more than {limits.NESTING:,} deep"
        raise OverLimit(message, span=name.span, limit="NESTING")
    bound: dict[str, tuple[syntax.SyntaxNode, Typed | None]] = {}
    lets: list[tuple[Local, Expr]] = []
    for parameter, value in zip(function.parameters, values, strict=True):
        if not isinstance(value.expr, Const | Local) and value.type.member is None:
            lets.append((scope.context.fresh(value.expr.whole), value.expr))
            value = value._replace(expr=lets[-1][0])
        bound[parameter.text] = parameter, value
    inner = scope._replace(locals=bound, next_state=None, call_stack=calls)
    result = inner.infer(function.body, scope.namespace)
    body = result.expr
    for local, argument in reversed(lets):
        body = fold(Let(local, argument, body, body.whole))
    return result._replace(expr=body)


def _with_signature(
    node: syntax.CallExpr, arguments: list[syntax.Expression], scope: Scope
) -> Typed:
    name, span = node.function, node.span
    parameters, result = _SIGNATURES[name.text]
    if name.text == "normal_cdf" and len(arguments) == 1:
        parameters = parameters[:1]
    if len(arguments) != len(parameters):
        commas = re.findall(r"\b(\d+),(\d+)\b", node.text)
        advice = [f"a decimal is written with a point: type `{a}.{b}`" for a, b in commas[-1:]]
        check_count(name, len(parameters), len(arguments), scope, *advice)
    values = expect_arguments(name, arguments, parameters, scope)
    if name.text == "clamp":
        value, low, high = values
        return _extreme("min", [_extreme("max", [value, low], span), high], span)
    return operate(name.text, result or widest(*values), span, *values)


# Functions of collections


@checks(syntax.ReductionExpr)
def _reduction(node: syntax.ReductionExpr, scope: Scope) -> Typed:
    name = node.function.text
    if name not in BUILT_IN_FUNCTIONS and not scope.context.function(name):
        _unknown_function(node.function, scope)
    if name not in _REDUCERS or scope.context.function(name):
        advice = f"those that do are {', '.join(_REDUCERS)}; `[… for …]` makes a list"
        scope.fail(f"`{name}` does not take a generator", node.function.span, advice)
    wanted = _item_type(name)
    source = CheckedGenerator(node.generator, scope, lambda inner: inner.expect(node.item, wanted))
    result = source.reduce(_REDUCERS[name], _result_type(name, source.item))
    terms = None if isinstance(result.expr, Const) else source.unroll()
    return (terms and _reduce_unrolled(name, terms, node.span)) or result


def _on_collection(name: str, items: Typed, span: Span, scope: Scope) -> Typed:
    member = items.type.member or NOTHING
    if name == "len":
        if isinstance(items.expr, Apply) and items.expr.operation == "pack":
            return Typed(Const(len(items.expr.operands)), INTEGER)
        return Typed(apply("len", items.expr, whole=True), INTEGER)
    if name == "normalize":
        if items.type.kind not in ("list", "table"):
            scope.fail(f"expected a list or a table of weights, but this is {items.type}", span)
        scope.coerce(items._replace(type=items.type.item or NOTHING), NUMBER, span)
        return operate("normalize", Type(items.type.kind, NUMBER, items.type.key), span, items)
    if name == "uniform":
        scope.forbid_parameters(items, span, "drawn")
        if items.type.kind != "range":
            items = operate("in_order", items.type, span, items)
        return operate("uniform", Type("distribution", member), span, items)
    item = scope.coerce(items._replace(type=member), _item_type(name), span)
    known = None if isinstance(items.expr, Const) else items.elements()
    unrolled = known and _reduce_unrolled(name, [(TRUE, term) for term in known], span)
    if scope.rounds > 1 and not (unrolled or isinstance(items.expr, Const)):
        items, _ = limit_rounds(items, span, scope, "COLLECTION_SIZE")
    in_order = operate("in_order", items.type, span, items)
    return unrolled or operate(_REDUCERS[name], _result_type(name, item), span, in_order)


def _item_type(reducer: str) -> Type:
    return BOOL if reducer in ("count", "any", "all") else NUMBER


def _result_type(reducer: str, item: Typed) -> Type:
    return {"count": INTEGER, "any": BOOL, "all": BOOL}.get(reducer) or widest(item)


def _reduce_unrolled(reducer: str, terms: list[tuple[Expr, Typed]], span: Span) -> Typed | None:
    """Reduce the terms of an unrolled loop, each with the condition on which it counts."""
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
        return add_up(kept if len(kept) > 1 else [*kept, Typed(Const(0), INTEGER)], span)
    if reducer == "prod":
        kind = widest(*(term for _, term in terms))
        factors = [select(keep, (Const(1), term.expr)) for keep, term in terms]
        times = partial(apply, "multiply", whole=kind.is_whole, span=span)
        return typed(balanced(times, factors, Const(1)), kind, *(term for _, term in terms))
    if all(keep == TRUE for keep, _ in terms):
        return _extreme(reducer, [term for _, term in terms], span)
    return None


def _extreme(name: str, values: list[Typed], span: Span) -> Typed:
    kind = widest(*values)
    pick: Callable[[Expr, Expr], Expr] = partial(apply, name, whole=kind.is_whole, span=span)
    return typed(balanced(pick, [value.expr for value in values], TRUE), kind, *values)
