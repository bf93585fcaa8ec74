"""Checks a claim, as written after `expect`."""

from collections.abc import Collection, Mapping
from typing import TypeVar

from mdpc.base.diagnostics import suggest
from mdpc.lang.ir.expressions import TRUE, Const, Expr
from mdpc.lang.ir.folding import all_of, apply
from mdpc.lang.mdp import syntax
from mdpc.lang.mdp.check.declarations import GlobalNames
from mdpc.lang.mdp.check.expressions import compare, comparison_sides, operate
from mdpc.lang.mdp.check.scope import Scope
from mdpc.lang.mdp.check.states import QUERIES
from mdpc.lang.mdp.checked import Claim
from mdpc.lang.mdp.types import NUMBER, Typed

_C = TypeVar("_C", bound=syntax.ClaimClause)


def check_claim(
    node: syntax.ClaimNode, names: GlobalNames, policies: Mapping[str, syntax.Identifier]
) -> Claim:
    def clause(kind: type[_C]) -> _C | None:
        return next((x for x in node.clauses if isinstance(x, kind)), None)

    def one_of(name: syntax.SyntaxNode, what: str, known: Collection[str]) -> str:
        if name.text not in known:
            scope.undeclared(f"there is no {what} `{name.text}`", name, *suggest(name.text, known))
        if what != "policy":
            context.resolve(name)
        elif name.text in policies:
            context.definitions[name] = policies[name.text]
        return name.text

    context, condition, states = names.context, node.condition, clause(syntax.ForAllStatesClause)
    oracle, at = context.fresh(whole=False), clause(syntax.AtStepClause)
    step = names.scope.integer(at.step) if at else 0
    scope = (names.in_state if states else names.scope)._replace(
        oracle=oracle,
        step=Const(step),
        no_state_because="a claim can read it only under `for all states`",
    )
    for each in node.clauses:
        if clause(type(each)) is not each:
            scope.fail("this claim already has such a clause", each.span)
    if with_clause := clause(syntax.WithClause):
        settable = context.names_of(syntax.ConstDecl, syntax.ParamDecl)
        for setting in with_clause.settings:
            one_of(setting.target, "constant or parameter", settable)
    sides: tuple[tuple[str, Typed], ...] = ()
    if isinstance(condition, syntax.ComparisonExpr):
        texts = [side.text for side in condition.operands]
        sides = tuple(zip(texts, comparison_sides(condition, scope), strict=True))
    margin, under = clause(syntax.MarginClause), clause(syntax.UnderClause)
    for_all = clause(syntax.ForAllClause)
    parts = condition.walk()
    asks = any(isinstance(x, syntax.CallExpr) and x.function.text in QUERIES for x in parts)
    return Claim(
        node.span,
        oracle,
        _with_margin(condition, margin, scope) if margin else scope.condition(condition),
        sides,
        one_of(under.policy, "policy", ["uniform", *policies]) if under else None,
        step,
        tuple(
            one_of(name, "parameter", context.names_of(syntax.ParamDecl))
            for name in (for_all.parameters if for_all else ())
        ),
        (scope.condition(states.where) if states.where else TRUE) if states else None,
        asks and (states is not None or any(isinstance(x, syntax.ForClause) for x in parts)),
    )


def _with_margin(node: syntax.Expression, clause: syntax.MarginClause, scope: Scope) -> Expr:
    """The margin widens the right side in the claim's favour, and narrows it for `!=`."""
    match node:
        case syntax.ComparisonExpr(operators=[operator]) if not operator.sign.endswith("in"):
            sign, span = operator.sign, node.span
        case _:
            scope.fail("a margin needs a comparison of two numbers", clause.span)
    left, right, margin = scope.expect_each([*node.operands, clause.margin], NUMBER)
    if isinstance(margin.expr, Const) and margin.expr.value < 0:
        scope.fail("a margin cannot be negative", clause.span)
    least = operate("subtract", NUMBER, span, right, margin)
    most = operate("add", NUMBER, span, right, margin)
    if sign in ("<", "<=", ">", ">="):
        return compare(sign, left, most if "<" in sign else least, span, scope)
    near = all_of([compare(">=", left, least, span, scope), compare("<=", left, most, span, scope)])
    return near if sign == "==" else apply("not", near, whole=True)
