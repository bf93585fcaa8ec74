"""Checks a claim, as written after `expect`."""

from collections.abc import Collection, Mapping
from typing import TypeVar

from mdpc.base.diagnostics import suggest
from mdpc.lang.ir.expressions import TRUE, Apply, Const, Expr
from mdpc.lang.ir.folding import all_of, apply
from mdpc.lang.mdp import syntax
from mdpc.lang.mdp.check.declarations import GlobalNames
from mdpc.lang.mdp.check.expressions import compare, comparison_sides, operate
from mdpc.lang.mdp.check.scope import Scope, checks
from mdpc.lang.mdp.check.states import QUERIES
from mdpc.lang.mdp.checked import Claim, LoweredTerm, QualifiedTerm
from mdpc.lang.mdp.types import INTEGER, NUMBER, Typed

_C = TypeVar("_C", bound=syntax.ClaimClause)


def check_claim(
    node: syntax.ClaimNode, names: GlobalNames, policies: Mapping[str, syntax.Identifier]
) -> Claim:
    context, condition, states = (
        names.context,
        node.condition,
        _clause(node, syntax.ForAllStatesClause),
    )
    oracle, at = context.fresh(whole=False), _clause(node, syntax.AtStepClause)
    step = names.scope.integer(at.step) if at else 0
    scope = (names.in_state if states else names.scope)._replace(
        oracle=oracle,
        step=Const(step),
        no_state_because="a claim can read it only under `for all states`",
    )
    _check_clauses(node, scope)
    sides: tuple[tuple[str, Typed], ...] = ()
    if isinstance(condition, syntax.ComparisonExpr):
        texts = [side.text for side in condition.operands]
        sides = tuple(zip(texts, comparison_sides(condition, scope), strict=True))
    margin = _clause(node, syntax.MarginClause)
    for_all = _clause(node, syntax.ForAllClause)
    parts = condition.walk()
    asks = any(isinstance(x, syntax.CallExpr) and x.function.text in QUERIES for x in parts)
    return Claim(
        node.span,
        oracle,
        _with_margin(condition, margin, scope) if margin else scope.condition(condition),
        sides,
        _policy_of(node, scope, policies),
        step,
        tuple(
            _one_of(name, "parameter", context.names_of(syntax.ParamDecl), scope)
            for name in (for_all.parameters if for_all else ())
        ),
        (scope.condition(states.where) if states.where else TRUE) if states else None,
        asks and (states is not None or any(isinstance(x, syntax.ForClause) for x in parts)),
    )


def _clause(node: syntax.ClaimNode, kind: type[_C]) -> _C | None:
    return next((x for x in node.clauses if isinstance(x, kind)), None)


def _one_of(name: syntax.SyntaxNode, what: str, known: Collection[str], scope: Scope) -> str:
    if name.text not in known:
        scope.undeclared(f"there is no {what} `{name.text}`", name, *suggest(name.text, known))
    if what != "policy":
        scope.context.resolve(name)
    return name.text


def _check_clauses(node: syntax.ClaimNode, scope: Scope) -> None:
    for each in node.clauses:
        if _clause(node, type(each)) is not each:
            scope.fail("this claim already has such a clause", each.span)
    if with_clause := _clause(node, syntax.WithClause):
        settable = scope.context.names_of(syntax.ConstDecl, syntax.ParamDecl)
        for setting in with_clause.settings:
            _one_of(setting.target, "constant or parameter", settable, scope)


def _policy_of(
    node: syntax.ClaimNode, scope: Scope, policies: Mapping[str, syntax.Identifier]
) -> str | None:
    if (under := _clause(node, syntax.UnderClause)) is None:
        return None
    if under.policy.text in policies:
        scope.context.definitions[under.policy] = policies[under.policy.text]
    return _one_of(under.policy, "policy", ["uniform", *policies], scope)


@checks(syntax.QualifiedExpr)
def _qualified(node: syntax.QualifiedExpr, scope: Scope) -> Typed:
    if scope.oracle is None:
        scope.fail("`under`, `with` and `at step` may stand only in a claim", node.clauses[0].span)
    as_claim = syntax.ClaimNode(node.span, node.body, node.clauses)
    for setting in as_claim.settings.values():
        for part in setting.walk():
            if isinstance(part, syntax.NameExpr) and part.text in scope.locals:
                scope.fail(f"a setting is a constant, so it cannot read `{part.text}`", part.span)
    at = _clause(as_claim, syntax.AtStepClause)
    step = scope.expect(at.step, INTEGER).expr if at else scope.step or Const(0)
    kind = scope._replace(step=step).infer(node.body, scope.namespace).type
    outer = {name: (x, value) for name, (x, value) in scope.locals.items() if value is not None}
    about = (
        Const(QualifiedTerm(as_claim, outer, scope.state is not None)),
        step,
        apply("pack", *(value.expr for _, value in outer.values()), whole=False),
        apply("pack", *scope.state or (), whole=False),
    )
    return Typed(Apply("ask", (scope.oracle, Const("term"), *about), False, node.span), kind)


def check_term(
    term: QualifiedTerm, names: GlobalNames, policies: Mapping[str, syntax.Identifier]
) -> LoweredTerm:
    scope, oracle = names.in_state if term.has_state else names.scope, names.context.fresh(False)
    step = names.context.fresh()
    bound, numbers = {}, [oracle.number, step.number]
    for name, (node, value) in term.outer.items():
        register = names.context.fresh(value.type == INTEGER)
        bound[name] = node, value if isinstance(value.expr, Const) else Typed(register, value.type)
        numbers.append(register.number)
    scope = scope._replace(oracle=oracle, step=step, locals=bound)
    _check_clauses(term.node, scope)
    policy = _policy_of(term.node, scope, policies)
    return LoweredTerm(scope.infer(term.node.condition).expr, policy, tuple(numbers))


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
