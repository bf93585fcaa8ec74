"""Lowers a claim to a condition that asks an oracle for values."""

from collections.abc import Callable
from typing import Any, NamedTuple

from mdpc.base.diagnostics import Span, suggest
from mdpc.lang.ir.expressions import TRUE, Const, Expr, Local
from mdpc.lang.ir.folding import all_of, apply
from mdpc.lang.mdp.declarations import Globals
from mdpc.lang.mdp.operators import comparator, compare, comparison_sides, operate
from mdpc.lang.mdp.scope import Scope
from mdpc.lang.mdp.types import INTEGER, NUMBER, Typed
from mdpc.lang.parsing import Node


class Claim(NamedTuple):
    """`where` is None unless the claim is for all states."""

    span: Span
    oracle: Local
    test: Expr
    sides: tuple[tuple[str, Typed], ...]
    policy: str | None
    step: int
    parameters: tuple[str, ...]
    where: Expr | None


def settings_of(claim: Node) -> dict[str, Node]:
    """What its `with` clause sets."""
    clauses = [clause for clause in claim.children[1:] if clause.kind == "with"]
    pairs = [pair.children for clause in clauses for pair in clause.children]
    return {name.text: value for name, value in pairs}


def lower_claim(node: Node, names: Globals, policies: list[str]) -> Claim:
    statement, *rest = node.children
    oracle = names.declared.fresh(whole=False)
    clauses: dict[str, Node] = {}
    for clause in rest:
        if clauses.setdefault(clause.kind, clause) is not clause:
            names.scope.fail("this claim already has such a clause", clause.span)
    over_states = clauses.get("for_all_states")
    scope = (names.in_state if over_states else names.scope)._replace(
        oracle=oracle, no_state_because="a claim can read it only under `for all states`"
    )

    def read(kind: str, lower: Callable[[list[Node]], Any], default: Any) -> Any:
        return lower(clauses[kind].children) if kind in clauses else default

    def among(name: Node, what: str, known: list[str]) -> str:
        if name.text not in known:
            scope.fail(f"there is no {what} `{name.text}`", name.span, *suggest(name.text, known))
        return name.text

    def parameters(found: list[Node]) -> tuple[str, ...]:
        known = [name for name, x in names.declared.nodes.items() if x.kind == "param"]
        return tuple(among(name, "parameter", known) for name in found)

    settable = [name for name, x in names.declared.nodes.items() if x.kind in ("const", "param")]
    for pair in read("with", list, []):
        among(pair.children[0], "constant or parameter", settable)
    sides: tuple[tuple[str, Typed], ...] = ()
    if statement.kind == "comparison":
        texts = [side.text for side in statement.children[::2]]
        sides = tuple(zip(texts, comparison_sides(statement, scope), strict=True))
    margin = clauses.get("margin")
    return Claim(
        node.span,
        oracle,
        _with_margin(statement, margin, scope) if margin else scope.condition(statement),
        sides,
        read("under", lambda x: among(x[0], "policy", ["uniform", *policies]), None),
        read("at_step", lambda x: scope.constant(scope.expect(x[0], INTEGER), x[0].span), 0),
        read("for_all", parameters, ()),
        read("for_all_states", lambda x: scope.condition(x[0]) if x[0] else TRUE, None),
    )


def _with_margin(statement: Node, clause: Node, scope: Scope) -> Expr:
    """The margin widens the right side in the claim's favour, and narrows it for `!=`."""
    is_simple = statement.kind == "comparison" and len(statement.children) == 3
    if not is_simple or (sign := comparator(statement.children[1])).endswith("in"):
        scope.fail("a margin needs a comparison of two numbers", clause.span)
    span = statement.span
    left, right, margin = scope.expect_each([*statement.children[::2], *clause.children], NUMBER)
    if isinstance(margin.expr, Const) and margin.expr.value < 0:
        scope.fail("a margin cannot be negative", clause.span)
    least = operate("subtract", NUMBER, span, right, margin)
    most = operate("add", NUMBER, span, right, margin)
    if sign in ("<", "<=", ">", ">="):
        return compare(sign, left, most if "<" in sign else least, span, scope)
    near = all_of([compare(">=", left, least, span, scope), compare("<=", left, most, span, scope)])
    return near if sign == "==" else apply("not", near, whole=True)
