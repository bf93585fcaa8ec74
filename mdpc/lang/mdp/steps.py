"""Lowers the steps of an action or of `start`."""

from functools import cached_property

from mdpc.base import limits
from mdpc.base.diagnostics import Diagnostic, LimitError, Span
from mdpc.lang.ir.expressions import TRUE, Const, Expr, Local, locals_read
from mdpc.lang.ir.folding import apply, within
from mdpc.lang.ir.statements import (
    Assign,
    Body,
    Cases,
    Draw,
    Reward,
    Statement,
    Switch,
    While,
    count_through,
)
from mdpc.lang.mdp.branchings import Branching, group_branches
from mdpc.lang.mdp.collections import domain, repeating
from mdpc.lang.mdp.draws import continuous_reward, is_continuous, lower_draw
from mdpc.lang.mdp.loops import indexed
from mdpc.lang.mdp.next_state import NextState, target_name
from mdpc.lang.mdp.scope import Abandoned, Scope, gather
from mdpc.lang.mdp.types import BOOL, INTEGER, NUMBER, Type, Typed, join
from mdpc.lang.parsing import Node

_MOST_UNROLLED = 256
_MOST_PASSES = 100


def lower_steps(block: Node, scope: Scope, next_state: NextState) -> Body:
    """A local takes the widest type that it is ever given, so this repeats until types settle."""
    steps = _Steps(next_state)
    for _ in range(_MOST_PASSES):
        before = dict(steps.widened)
        steps.has_moved = False
        body = steps.block(block, scope._replace(next_values=next_state.values))
        scope.declared.made_locals.clear()
        if steps.widened == before:
            return (*next_state.begin(), *body, next_state.arrive())
    scope.declared.record(Diagnostic("the types of these locals never settle", block.span))
    return ()


class _Steps:
    def __init__(self, next_state: NextState) -> None:
        self.next_state = next_state
        # `reward ~ …` and `cost ~ …` may change a local of that name too.
        self.changed = {"reward", "cost", *next_state.targets}
        self.widened: dict[int, tuple[Type, bool]] = {}
        self.made_at: dict[Expr, int] = {}
        self.counters: set[Expr] = set()
        self.has_moved = False

    @cached_property
    def mentioned(self) -> set[str]:
        return {node.text for node in self.next_state.block.walk() if node.kind == "name"}

    def block(self, node: Node, scope: Scope) -> Body:
        return self.sequence(group_branches(node, scope), scope)

    def sequence(self, steps: list[Node | Branching] | list[Node], scope: Scope) -> Body:
        body: list[Statement] = []
        for step in steps:
            try:
                if isinstance(step, Branching):
                    body += self.branching(step, scope)
                elif step.kind in ("let", "draw") or self.draws_a_name(step, scope):
                    scope = self.introduce(step, scope, body)
                else:
                    body += getattr(self, f"step_{step.kind}")(step, scope)
            except Abandoned:
                if isinstance(step, Node) and step.kind in ("let", "draw"):
                    scope = scope._replace(locals={target_name(step): None, **scope.locals})
        return tuple(body)

    def alternatives(self, arms: list[list[Node]], scope: Scope) -> list[Body]:
        """Bodies of which only one runs."""
        before, bodies, any_moved = self.has_moved, [], False
        for arm in arms:
            self.has_moved = before
            bodies.append(self.sequence(arm, scope))
            any_moved |= self.has_moved
        self.has_moved = any_moved
        return bodies

    def branching(self, branching: Branching, scope: Scope) -> Body:
        bodies = self.alternatives(branching.arms, scope)
        chances = gather(lambda label: _chance(label, scope), branching.probabilities)
        operation = "branching_with_rest" if len(chances) < len(bodies) else "branching"
        which, span = scope.declared.fresh(), branching.span
        law = apply(operation, *chances, whole=False, span=span)
        return Draw(which, law, span), Switch(which, tuple(bodies))

    # Locals

    def draws_a_name(self, step: Node, scope: Scope) -> bool:
        """`cost ~ …` makes a local only if `cost` is used as a name."""
        is_drawn = step.kind in ("reward", "cost") and step.children[0] is not None
        if not is_drawn or is_continuous(step.children[1], scope):
            return False
        return step.kind in self.mentioned

    def introduce(self, step: Node, scope: Scope, body: list[Statement]) -> Scope:
        """A `let` or a draw, which may make a name for the rest of the block."""
        target, source = step.children
        if step.kind == "let":
            value = scope.lower(source)
        else:
            if step.kind != "draw":
                word = Span(step.span.source, step.span.start, step.span.start + len(step.kind))
                target = Node("name", [], word)
            statements, value = lower_draw(source, scope)
            body += statements
            is_variable = target.text in scope.declared.variables
            if target.kind != "name" or is_variable or target.text in scope.locals:
                body += self.store(target, value, source, scope)
                return scope
        scope.declared.made_locals[target.text] = target.span
        if isinstance(value.expr, Const) and target.text not in self.changed:
            return scope.bind(target, value)
        made_at = target.span.start
        kind, parametric = self.widened.get(made_at, (value.type, False))
        kind = join(kind, value.type) or value.type
        local = scope.declared.fresh(kind.is_whole)
        self.made_at[local] = made_at
        body.append(Assign(local, value.expr))
        return scope.bind(target, Typed(local, kind, parametric or value.parametric))

    def step_assign(self, step: Node, scope: Scope) -> Body:
        target, source = step.children
        return self.store(target, scope.lower(source), source, scope)

    def store(self, target: Node, value: Typed, source: Node, scope: Scope) -> Body:
        if target.kind != "name" or target.text not in scope.locals:
            self.has_moved = True
            return self.next_state.assign(target, value, source, scope)
        held = scope.lower(target)
        if not isinstance(held.expr, Local) or held.expr not in self.made_at:
            scope.fail(
                f"`{target.text}` is set by its action or loop, and cannot change", target.span
            )
        kind = join(held.type, value.type)
        if kind is None:
            scope.fail(f"`{target.text}` holds {held.type}, but this is {value.type}", source.span)
        widest = kind, held.parametric or value.parametric
        if widest != (held.type, held.parametric):
            earlier, parametric = self.widened.get(self.made_at[held.expr], widest)
            widest = join(earlier, kind) or kind, parametric or widest[1]
            self.widened[self.made_at[held.expr]] = widest
        return (Assign(held.expr, value.expr),)

    # Effects

    def step_goto(self, step: Node, scope: Scope) -> Body:
        self.has_moved = True
        return self.next_state.goto(step.children[0], scope)

    def step_end(self, step: Node, scope: Scope) -> Body:
        self.forbid_at_start(step, scope)
        return (Assign(self.next_state.ends, TRUE),)

    def step_stay(self, step: Node, scope: Scope) -> Body:
        if self.has_moved:
            advice = "the next state keeps what the steps before it have set"
            scope.warn("`stay` does nothing, so it does not undo an assignment", step.span, advice)
        return ()

    def step_reward(self, step: Node, scope: Scope) -> Body:
        self.forbid_at_start(step, scope)
        tilde, source = step.children
        before: Body = ()
        noise = None
        if tilde is None:
            amount = scope.expect(source, NUMBER).expr
        elif is_continuous(source, scope):
            amount, noise = continuous_reward(source, scope)
        else:
            before, drawn = lower_draw(source, scope)
            amount = scope.conform(drawn, NUMBER, source.span).expr
        if step.kind == "cost":
            amount = apply("negate", amount, whole=amount.whole)
        return (*before, Reward(amount, noise))

    step_cost = step_reward

    def forbid_at_start(self, step: Node, scope: Scope) -> None:
        if scope.state is None:
            scope.fail(f"`{step.kind}` has no meaning before the episode starts", step.span)

    # Control

    def step_block(self, step: Node, scope: Scope) -> Body:
        return self.block(step, scope)

    def step_if(self, step: Node, scope: Scope) -> Body:
        *arms, otherwise = step.children
        blocks = [[block] for block in arms[1::2]] + [[otherwise] if otherwise else []]
        bodies = self.alternatives(blocks, scope)
        conditions = [*gather(scope.condition, arms[::2]), TRUE]
        return (Cases(tuple(zip(conditions, bodies, strict=True))),)

    def step_while(self, step: Node, scope: Scope) -> Body:
        test, most, block = step.children
        body = self.block(block, scope)
        rounds = scope.constant(scope.expect(most, INTEGER), most.span)
        _check_rounds(rounds, most.span)
        counter = scope.declared.fresh()
        counted = within(
            apply("add", counter, Const(1), whole=True),
            0,
            rounds,
            lambda _: f"this loop needs more than its max of {rounds} rounds",
            test.span.to(most.span),
        )
        loop = While(scope.condition(test), (Assign(counter, counted), *body))
        return Assign(counter, Const(0)), loop

    def step_for(self, step: Node, scope: Scope) -> Body:
        (name, over), block = step.children[0].children, step.children[1]
        items = domain(over, scope)
        if not locals_read(items.expr) <= self.counters:
            advice = "go through the widest range, with an `if` inside"
            scope.fail("a loop's range must be constant", over.span, advice)
        members = items.elements()
        items, scope = repeating(items, over.span, scope, "LOOP_ROUNDS")
        if (
            members
            and scope.rounds <= _MOST_UNROLLED
            and scope.declared.expansion.has_room(len(members) * len(block.text))
        ):
            bodies = [self.block(block, scope.bind(name, member)) for member in members]
            return tuple(statement for body in bodies for statement in body)
        loop = indexed(items, over.span, scope)
        self.counters |= {loop.counter, *locals_read(loop.member.expr)}
        body = (*loop.fetch, *self.block(block, scope.bind(name, loop.member)))
        return count_through(loop.counter, loop.low, loop.high, body)


def _chance(label: Node, scope: Scope) -> Expr:
    value = scope.lower(label)
    if value.type == BOOL:
        advice = f"to run steps on a condition, write `if {label.text} {{ … }}`"
        scope.fail("a branch needs a probability, but this is a condition", label.span, advice)
    return scope.conform(value, NUMBER, label.span).expr


def _check_rounds(rounds: int, span: Span) -> None:
    if rounds > limits.LOOP_ROUNDS:
        raise LimitError(
            Diagnostic(f"a loop may have at most {limits.LOOP_ROUNDS:,} rounds", span),
            limit="LOOP_ROUNDS",
        )
