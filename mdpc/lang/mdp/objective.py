"""Lowers what a spec asks for: its discount, horizon or average reward."""

from collections.abc import Mapping

from mdpc.base import limits
from mdpc.base.diagnostics import Diagnostic, LimitError, Span
from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.numerals import show
from mdpc.lang.mdp.scope import Scope, gather
from mdpc.lang.mdp.settings import Settings, setting_node
from mdpc.lang.mdp.types import INTEGER, NUMBER
from mdpc.lang.parsing import Node
from mdpc.model.objectives import Objective, objective_for


def lower_objective(
    single: Mapping[str, Node], settings: Settings, whole_spec: Span, scope: Scope
) -> Objective:
    def value_of(kind: str, override: object) -> Node | None:
        if override is not None:
            return setting_node(f"--{kind}", override)
        return single[kind].children[0] if kind in single else None

    discount = value_of("discount", settings.discount)
    horizon = value_of("horizon", settings.horizon)
    is_overridden = settings.discount is not None or settings.horizon is not None
    average = None if is_overridden else single.get("average_reward")
    if average and (discount or horizon):
        scope.fail("`average reward` stands in place of a discount or a horizon", average.span)
    if not whole_spec.source.text.strip():
        scope.fail("the spec is empty", whole_spec)
    if not (discount or horizon or average):
        advice = "add a line such as `discount 0.9`, `discount 1` or `horizon 10`"
        scope.fail("the spec has no discount", whole_spec, advice)
    if "final_reward" in single and not horizon:
        scope.fail("`final reward` needs a horizon", single["final_reward"].span)
    factor, steps = gather(
        lambda part: part(),
        [
            lambda: _discount(discount, scope) if discount else 1,
            lambda: _horizon(horizon, scope) if horizon else None,
        ],
    )
    return objective_for(factor, steps, minimize="minimize_cost" in single, average=bool(average))


def _discount(node: Node, scope: Scope) -> Number:
    discount = scope.constant(scope.expect(node, NUMBER), node.span)
    if not 0 <= discount <= 1:
        scope.fail(f"the discount must lie in [0, 1], but is {show(discount)}", node.span)
    return discount


def _horizon(node: Node, scope: Scope) -> int:
    horizon: int = scope.constant(scope.expect(node, INTEGER), node.span)
    if horizon < 1:
        scope.fail(f"the horizon must be at least 1, but is {horizon}", node.span)
    if horizon > limits.HORIZON:
        raise LimitError(
            Diagnostic(f"a horizon may be at most {limits.HORIZON:,}", node.span), limit="HORIZON"
        )
    return horizon
