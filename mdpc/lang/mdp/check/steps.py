"""Checks the steps of an action or of `start`, and the distributions that they draw from."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import NoReturn, TypeGuard

from mdpc.base import limits
from mdpc.base.diagnostics import Diagnostic, LimitError, Span, suggest
from mdpc.lang.ir.distributions import CONTINUOUS
from mdpc.lang.ir.expressions import TRUE, Apply, Const, Expr, Local, Within, locals_read
from mdpc.lang.ir.folding import apply, select, total
from mdpc.lang.mdp import checked, syntax
from mdpc.lang.mdp.check.calls import positional_arguments
from mdpc.lang.mdp.check.collections import checked_index, domain, limit_rounds, table_pairs
from mdpc.lang.mdp.check.expressions import expect_arguments, operate, state_variable
from mdpc.lang.mdp.check.measures import check_accumulate
from mdpc.lang.mdp.check.scope import (
    NAMED_STATE,
    AlreadyReported,
    Namespace,
    Scope,
    attempt,
    check_both,
    gather,
)
from mdpc.lang.mdp.check.states import slot_values, split_index
from mdpc.lang.mdp.checked import UNSET, CheckedStep, Steps
from mdpc.lang.mdp.syntax import Expression, StepNode
from mdpc.lang.mdp.types import BOOL, INTEGER, NOTHING, NUMBER, STATE, Type, Typed, join, typed
from mdpc.model.states import Layout

_MOST_UNROLLED = 256
_MOST_PASSES = 100


def check_block(block: syntax.BlockStep, layout: Layout, scope: Scope) -> checked.CheckedBlock:
    """A local takes the widest type that it is ever given, so this iterates to a fixed point."""
    context, checker = scope.context, _StepChecker(block)
    slots = {
        slot: context.fresh(variable.type.is_whole)
        for name, variable in context.variables.items()
        if f"{name}'" in checker.targets or scope.state is None
        for slot in variable.slots
    }
    scope = scope._replace(next_state=_next_state(slots, layout, block.span, scope))
    for _ in range(_MOST_PASSES):
        before, checker.has_moved = dict(checker.widened), False
        steps = checker.block(block, scope)
        context.past_locals.clear()
        if checker.widened == before:
            break
    else:
        context.error("the types of these locals never settle", block.span)
    return checked.CheckedBlock(steps, slots, block.span)


def _next_state(
    slots: Mapping[int, Local], layout: Layout, span: Span, scope: Scope
) -> Mapping[int, Expr]:
    """What `x'` reads for each slot. At the start, reading one that is not yet set is an error."""
    if scope.state is not None:
        return {**dict(enumerate(scope.state)), **slots}
    message = partial(checked.out_of_range, layout, True)
    return {n: Within(x, UNSET + 1, -UNSET, partial(message, n), span) for n, x in slots.items()}


class _Branching(StepNode):
    """Consecutive `P: steps` branches, of which one is drawn. `otherwise` has no probability."""

    probabilities: list[Expression]
    arms: list[list[StepNode]]


class _StepChecker:
    def __init__(self, block: syntax.BlockStep) -> None:
        self._block, self.targets = block, _targets(block)
        # The type of each local that changes, and whether it may come to depend on a parameter.
        self.widened: dict[int, tuple[Type, bool]] = {}
        # Whether the next state may have been set, on the way to the current step.
        self.has_moved = False
        self._declared_at: dict[Expr, int] = {}
        self._loop_variables: set[Expr] = set()

    @cached_property
    def _names_read(self) -> set[str]:
        return {node.text for node in self._block.walk() if isinstance(node, syntax.NameExpr)}

    def block(self, node: syntax.BlockStep, scope: Scope) -> Steps:
        return self._sequence(_group_branches(node, scope), scope)

    def _sequence(self, nodes: Sequence[StepNode], scope: Scope) -> Steps:
        steps: list[CheckedStep] = []
        for node in nodes:
            if isinstance(node, syntax.RewardStep) and self._draws_a_local(node, scope):
                keyword = node.span._replace(end=node.span.start + len(node.keyword))
                node = syntax.DrawStep(node.span, syntax.NameExpr(keyword), node.amount)
            try:
                if isinstance(node, syntax.LetStep):
                    scope = self._declare(node.name, scope.infer(node.value), scope, steps)
                elif isinstance(node, syntax.DrawStep):
                    scope = self._draw(node, scope, steps)
                else:
                    steps += self._step(node, scope)
            except AlreadyReported:
                if isinstance(node, syntax.LetStep | syntax.DrawStep):
                    name = node.name if isinstance(node, syntax.LetStep) else _base(node.target)
                    scope = scope._replace(locals={name.text: (name, None), **scope.locals})
        return tuple(steps)

    def _step(self, node: StepNode, scope: Scope) -> Steps:
        match node:
            case syntax.RewardStep():
                return _reward(node, scope)
            case syntax.AccumulateStep():
                _forbid_at_start("+=", node, scope)
                return (check_accumulate(node, scope),)
            case syntax.GotoStep():
                self.has_moved = True
                return (checked.SetNamedState(scope.expect(node.state, STATE).expr),)
            case syntax.AssignStep():
                return (self._assign(node.target, scope.infer(node.value), node.value, scope),)
            case _Branching():
                arms = self._alternatives(node.arms, scope)
                probabilities = gather(lambda x: _probability(x, scope), node.probabilities)
                return (checked.RandomBranches(probabilities, arms, node.span),)
            case syntax.EndStep():
                _forbid_at_start("end", node, scope)
                return (checked.EndEpisode(),)
            case syntax.StayStep():
                if self.has_moved:
                    message = "`stay` does nothing, so it does not undo an assignment"
                    advice = "the next state keeps what the steps before it have set"
                    scope.context.warn(message, node.span, advice)
                return ()
            case syntax.BlockStep():
                return self.block(node, scope)
            case syntax.IfStep():
                blocks = [*(arm.body for arm in node.arms), node.otherwise]
                arms = self._alternatives([[x] if x else [] for x in blocks], scope)
                tests = gather(lambda arm: scope.condition(arm.condition), node.arms)
                return (checked.IfElse(list(zip([*tests, TRUE], arms, strict=True))),)
            case syntax.WhileStep():
                return (self._while(node, scope),)
            case syntax.ForStep():
                return self._for(node, scope)
        raise TypeError(node)

    def _alternatives(self, arms: Sequence[Sequence[StepNode]], scope: Scope) -> list[Steps]:
        """Sequences of which only one runs."""
        before, results, any_moved = self.has_moved, [], False
        for arm in arms:
            self.has_moved = before
            results.append(self._sequence(arm, scope))
            any_moved |= self.has_moved
        self.has_moved = any_moved
        return results

    # Locals

    def _draws_a_local(self, node: syntax.RewardStep, scope: Scope) -> bool:
        """`cost ~ …` declares a local only if `cost` is used as a name."""
        is_finite = node.is_drawn and not _is_continuous(node.amount, scope)
        return is_finite and node.keyword in self._names_read

    def _draw(self, node: syntax.DrawStep, scope: Scope, steps: list[CheckedStep]) -> Scope:
        draw, value = _sample(node.distribution, scope)
        steps.append(draw)
        name = node.target.text
        is_known = name in scope.context.variables or name in scope.locals
        if isinstance(node.target, syntax.NameExpr) and not is_known:
            return self._declare(node.target, value, scope, steps)
        steps.append(self._assign(node.target, value, node.distribution, scope))
        return scope

    def _declare(
        self, name: syntax.SyntaxNode, value: Typed, scope: Scope, steps: list[CheckedStep]
    ) -> Scope:
        """The scope for the rest of the block. A constant that never changes needs no register."""
        scope.context.past_locals[name.text] = name.span
        if isinstance(value.expr, Const) and name.text not in self.targets:
            return scope.bind(name, value)
        kind, parametric = self.widened.get(name.span.start, (value.type, False))
        kind = join(kind, value.type) or value.type
        local = scope.context.fresh(kind.is_whole)
        self._declared_at[local] = name.span.start
        steps.append(checked.SetLocal(local, value.expr))
        return scope.bind(name, Typed(local, kind, parametric or value.parametric))

    def _assign(
        self, target: Expression, value: Typed, source: Expression, scope: Scope
    ) -> CheckedStep:
        name = target.text
        if not isinstance(target, syntax.NameExpr) or name not in scope.locals:
            self.has_moved = True
            return _set_next_state(target, value, source, scope)
        held = scope.infer(target)
        if not isinstance(held.expr, Local) or held.expr not in self._declared_at:
            scope.fail(f"`{name}` is set by its action or loop, and cannot change", target.span)
        if (kind := join(held.type, value.type)) is None:
            scope.fail(f"`{name}` holds {held.type}, but this is {value.type}", source.span)
        widest, place = (kind, held.parametric or value.parametric), self._declared_at[held.expr]
        if widest != (held.type, held.parametric):
            earlier, parametric = self.widened.get(place, widest)
            self.widened[place] = join(earlier, kind) or kind, parametric or widest[1]
        return checked.SetLocal(held.expr, value.expr)

    # Loops

    def _while(self, node: syntax.WhileStep, scope: Scope) -> CheckedStep:
        body, rounds = self.block(node.body, scope), scope.integer(node.max_rounds)
        if rounds > limits.LOOP_ROUNDS:
            message = f"a loop may have at most {limits.LOOP_ROUNDS:,} rounds"
            raise LimitError(Diagnostic(message, node.max_rounds.span), limit="LOOP_ROUNDS")
        span = node.condition.span.to(node.max_rounds.span)
        return checked.WhileLoop(scope.condition(node.condition), rounds, body, span)

    def _for(self, node: syntax.ForStep, scope: Scope) -> Steps:
        """A short loop is unrolled, so that its variable is a constant in each round."""
        name, over = node.binding.name, node.binding.domain
        if (items := attempt(lambda: domain(over, scope))) is None:
            return self.block(node.body, scope.bind(name, None))
        if not locals_read(items.expr) <= self._loop_variables:
            advice = "go through the widest range, with an `if` inside"
            scope.fail("a loop's range must be constant", over.span, advice)
        members = items.elements()
        items, inner = limit_rounds(items, over.span, scope, "LOOP_ROUNDS")
        if (
            members
            and inner.rounds <= _MOST_UNROLLED
            and scope.context.budget.has_room(len(members) * len(node.body.text))
        ):
            rounds = [self.block(node.body, inner.bind(name, member)) for member in members]
            return tuple(step for steps in rounds for step in steps)
        variable, member = loop_variable(items, over.span, inner)
        self._loop_variables.add(variable.local)
        return (checked.ForLoop(variable, self.block(node.body, inner.bind(name, member))),)


def loop_variable(items: Typed, span: Span, scope: Scope) -> tuple[checked.LoopVariable, Typed]:
    kind = items.type.member or NOTHING
    local = scope.context.fresh(kind.is_whole)
    member = Typed(local, kind, items.parametric and not items.ends())
    return checked.LoopVariable(local, items, span), member


# Branches


def _group_branches(block: syntax.BlockStep, scope: Scope) -> list[StepNode]:
    steps: list[StepNode] = []
    head_above: syntax.BranchHead | None = None
    for line in block.lines:
        arm, first_head = steps, None
        for item in line.items:
            if not isinstance(item, syntax.BranchHead):
                arm.append(item)
                continue
            last, label = steps[-1] if steps else None, item.label
            if not isinstance(last, _Branching) or len(last.arms) > len(last.probabilities):
                steps.append(last := _Branching(label.span, [], []))
                if isinstance(label, syntax.Otherwise):
                    message = "no branch comes just before this `otherwise`, so it always runs"
                    scope.context.warn(message, label.span, "after an `if`, write `else { … }`")
            arm, first_head = [item.step], first_head or item
            last.arms.append(arm)
            if isinstance(label, Expression):
                last.probabilities.append(label)
        is_plain = line.items[0] is not first_head
        if head_above and is_plain and _indentation(line.span) > _indentation(head_above.span):
            scope.context.error(
                "this step is indented under a branch, but it would apply to every branch",
                line.span,
                f"to make it part of that branch, use braces: `{head_above.label.text}: {{ … }}`",
                "to apply it to every branch, indent it no deeper than they are",
            )
        head_above = first_head
    return steps


def _indentation(span: Span) -> int:
    return len(span.source.text[span.start - span.column + 1 : span.start].expandtabs(4))


def _probability(label: Expression, scope: Scope) -> Expr:
    value = scope.infer(label)
    if value.type == BOOL:
        advice = f"to run steps on a condition, write `if {label.text} {{ … }}`"
        scope.fail("a branch needs a probability, but this is a condition", label.span, advice)
    return scope.coerce(value, NUMBER, label.span).expr


# The next state


def _base(target: Expression) -> Expression:
    while isinstance(target, syntax.IndexExpr):
        target = target.collection
    return target


def _targets(block: syntax.BlockStep) -> set[str]:
    """The names that a block's steps may set, those of variables with a prime."""
    names = {"reward", "cost"}  # `reward ~ …` sets a local of that name, if there is one
    nodes: list[syntax.SyntaxNode] = [block]
    for node in nodes:
        if isinstance(node, syntax.AssignStep | syntax.DrawStep):
            base = _base(node.target)
            names.add(f"{base.name.text}'" if isinstance(base, syntax.PrimedExpr) else base.text)
        elif isinstance(node, syntax.GotoStep):
            names.add(f"{NAMED_STATE}'")
        elif not isinstance(node, Expression | syntax.RewardStep):
            nodes += node.children()
    return names


def _set_next_state(
    target: Expression, value: Typed, source: Expression, scope: Scope
) -> CheckedStep:
    (primed, index), span = split_index(target), target.span.to(source.span)
    if not isinstance(primed, syntax.PrimedExpr):
        _reject_target(primed, target, span, scope)
    name, variable = primed.name.text, state_variable(primed.name, scope)
    if index is None:
        values = slot_values(name, value, source, scope)
        return checked.SetSlots(dict(zip(variable.slots, values, strict=True)), span)
    if not variable.is_array:
        scope.fail(f"`{name}` is not an array", target.span)
    if variable.type != NUMBER:
        scope.forbid_parameters(value, source.span, "a state's value")
    position = checked_index(scope.expect(index, INTEGER).expr, len(variable.slots), target.span)
    item = scope.coerce(value, variable.type, source.span).expr
    return checked.SetElement(variable.slots, position, item, span)


def _reject_target(base: Expression, target: Expression, step: Span, scope: Scope) -> NoReturn:
    name, context = base.text, scope.context
    if context.resolve(base) and name in context.variables:
        advice = f"type `{name}'{step.text.removeprefix(name)}` to set its next value"
        scope.fail(f"`{name}` is the current value, which cannot change", target.span, advice)
    if type(base) is not syntax.NameExpr or name in context.declarations or name in scope.locals:
        advice = "steps set next values, as in `x' = …`, and whole locals"
        scope.fail("this cannot be assigned to", target.span, advice)
    near = suggest(name, [*scope.locals, *(f"{variable}'" for variable in context.variables)])
    scope.undeclared(f"unknown name `{name}`", base, *near, f"`let {name} = …` makes a local")


# Rewards and draws


def _forbid_at_start(keyword: str, node: StepNode, scope: Scope) -> None:
    if scope.state is None:
        scope.fail(f"`{keyword}` has no meaning before the episode starts", node.span)


def _reward(node: syntax.RewardStep, scope: Scope) -> Steps:
    _forbid_at_start(node.keyword, node, scope)
    source, is_cost = node.amount, node.keyword == "cost"
    if not node.is_drawn:
        return (checked.AddReward(scope.expect(source, NUMBER).expr, is_cost, None),)
    if _is_continuous(source, scope) and not scope.context.real_domains:
        mean, spread = _mean_and_spread(source, scope)
        return (checked.AddReward(mean, is_cost, (source.function.text, spread)),)
    draw, drawn = _sample(source, scope)
    return draw, checked.AddReward(scope.coerce(drawn, NUMBER, source.span).expr, is_cost, None)


def _is_continuous(node: Expression, scope: Scope) -> TypeGuard[syntax.CallExpr]:
    name = node.function.text if isinstance(node, syntax.CallExpr) else ""
    return name in CONTINUOUS and not scope.context.function(name)


def _mean_and_spread(call: syntax.CallExpr, scope: Scope) -> tuple[Expr, Expr]:
    """The spread is the standard deviation of `normal`, or the width of `uniform_real`."""
    values = expect_arguments(call.function, positional_arguments(call, scope), [NUMBER] * 2, scope)
    mean, spread = first, second = [value.expr for value in values]
    if call.function.text == "uniform_real":
        mean = apply("divide", total([first, second]), Const(2), whole=False)
        spread = apply("subtract", second, first, whole=False)
    return total([mean, apply("check_spread", spread, whole=True, span=call.span)]), spread


def _sample(node: Expression, scope: Scope) -> tuple[checked.DrawLocal, Typed]:
    """The step that draws from a distribution, and the value drawn.

    Where it can, this draws a position and computes the value from it. The distribution is then
    the same in many states, and a value that has probability 0 is never computed.
    """
    if scope.context.real_domains and _is_continuous(node, scope):
        given = positional_arguments(node, scope)
        values = expect_arguments(node.function, given, [NUMBER] * 2, scope)
        noise = Apply(node.function.text, tuple(x.expr for x in values), False, node.span)
        drawn = scope.context.fresh(whole=False)
        return checked.DrawLocal(drawn, noise, node.span), typed(drawn, NUMBER, *values)
    span, position = node.span, scope.context.fresh()
    if isinstance(node, syntax.TableExpr):
        keys = [entry.key for entry in node.entries]
        values, weights = check_both(
            lambda: scope.infer_each(keys),
            lambda: scope.expect_each([entry.value for entry in node.entries], NUMBER),
        )
        table = apply("branching", *(weight.expr for weight in weights), whole=False, span=span)
        value, kind = select(position, [x.expr for x in values]), scope.common_type(values, keys)
        return checked.DrawLocal(position, table, span), typed(value, kind, *values)
    distribution = check_distribution(node, scope)
    kind = distribution.type.item or NOTHING
    match distribution.expr:
        case Apply("uniform", (Apply("range", (low, high)),)):
            last, value = apply("subtract", high, low, whole=True), total([low, position])
        case Apply("uniform", (Apply("in_order", (Apply("pack", options),)),)):
            last, value = Const(len(options) - 1), select(position, options)
        case _:
            drawn = scope.context.fresh(kind.is_whole)
            return checked.DrawLocal(drawn, distribution.expr, span), Typed(drawn, kind)
    uniform = apply("uniform", apply("range", Const(0), last, whole=False), whole=False, span=span)
    return checked.DrawLocal(position, uniform, span), Typed(value, kind)


def check_distribution(node: Expression, scope: Scope, namespace: Namespace = None) -> Typed:
    """A distribution, or a table or list of probabilities as one."""
    if isinstance(node, syntax.TableExpr | syntax.TableComprehension):
        pairs = table_pairs(node, scope._replace(namespace=namespace))
    else:
        value = scope.infer(node)
        if value.type.kind == "distribution":
            return value
        if value.type.kind == "list":
            return _over_positions(value, node.span, scope)
        if value.type.kind != "table":
            advice = "for example `uniform(1..6)`, `bernoulli(0.3)` or `{0: 0.4, 1: 0.6}`"
            scope.fail(f"expected a distribution, but this is {value.type}", node.span, advice)
        pairs = operate("pairs", value.type, node.span, value)
    if not (pairs.type.item or NOTHING).is_numeric:
        scope.fail(f"a probability must be a number, but is {pairs.type.item} here", node.span)
    return operate("weighted", Type("distribution", pairs.type.key), node.span, pairs)


def _over_positions(chances: Typed, span: Span, scope: Scope) -> Typed:
    if not (chances.type.item or NOTHING).is_numeric:
        advice = "to draw one of its items, write `uniform(…)`"
        scope.fail(f"expected a distribution, but this is {chances.type}", span, advice)
    return operate("over_positions", Type("distribution", INTEGER), span, chances)
