"""Checks `real` and `real(low, high)`, the domains of continuous variables and action arguments."""

from mdpc.base.numbers.reals import INFINITY, MINUS_INFINITY
from mdpc.lang.mdp import syntax
from mdpc.lang.mdp.check.expressions import is_call
from mdpc.lang.mdp.check.scope import Scope, SpecContext
from mdpc.lang.mdp.checked import RealDomain
from mdpc.lang.mdp.types import NUMBER


def real_domains(tree: syntax.SyntaxTree, context: SpecContext) -> list[syntax.Expression]:
    """The domains that are real. There are none if the spec has its own use for the word."""
    if "real" in context.declarations or "real" not in tree.text:
        return []
    domains = [node.domain for node in tree.find(syntax.VarDecl)]
    nested = [action for node in tree.find(syntax.StateDecl) for action in node.actions]
    for action in [*tree.find(syntax.ActionDecl), *nested]:
        for binding in action.parameters:
            domains.append(binding.domain)
            if binding.name.text == "real":
                break
    return [x for x in domains if x.text == "real" or is_call(x, "real")]


def check_real_domain(node: syntax.Expression, scope: Scope) -> RealDomain:
    if not isinstance(node, syntax.CallExpr):
        return RealDomain(MINUS_INFINITY, INFINITY, node.span)
    written = [x for x in node.arguments if isinstance(x, syntax.Expression)]
    if len(written) != 2 or len(node.arguments) != 2:
        advice = "write `real`, `real(-2, 2)` or `real(0, inf)`"
        scope.fail("`real` takes two bounds, or none", node.span, advice)
    values = scope._replace(oracle=scope.context.fresh(whole=False)).expect_each(written, NUMBER)
    for value in values:
        scope.forbid_parameters(value, node.span, "a bound")
    low, high = (scope.evaluate(value, node.span) for value in values)
    if not low < high:
        scope.fail("the lower bound must be below the upper one", node.span)
    return RealDomain(low, high, node.span)
