"""Lowers a checked spec to a Program. It looks up no name and reports no error in the spec."""

import sys
from collections.abc import Mapping
from functools import partial
from itertools import count

from mdpc.base.diagnostics import Span
from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.numerals import brief, to_float
from mdpc.lang.ir import statements as ir
from mdpc.lang.ir.expressions import FALSE, TRUE, Apply, Const, Expr, Local, Within
from mdpc.lang.ir.folding import apply, both, either, select, within
from mdpc.lang.ir.statements import Assign, Body
from mdpc.lang.mdp import checked
from mdpc.model.states import Layout

_STEP = Local(0)


def lower(spec: checked.CheckedSpec) -> ir.Program:
    lowering = _SpecLowering(spec)
    program = ir.Program(
        layout=spec.layout,
        start=lowering.start(),
        start_span=spec.start_span,
        terminal=spec.terminal,
        menu=() if spec.real_span else lowering.menu(),
        objective=spec.objective,
        action_name=partial(_action_name, {x.number: (n, x) for n, x in spec.signatures.items()}),
        final_reward=spec.final_reward,
        final_span=spec.final_span,
        observation=spec.observation,
        policies={name: lowering.policy(policy) for name, policy in spec.policies.items()},
        state_spans=spec.state_spans,
        measures=spec.measures,
        requirements=spec.requirements,
    )
    return _time_expanded(program) if spec.layout.has_step and not spec.real_span else program


def lower_block(spec: checked.CheckedSpec, block: checked.CheckedBlock) -> Body:
    """One action or the start, of a continuous spec, whose actions no menu can list."""
    return _BlockLowering(_SpecLowering(spec), block, block is spec.start).transition()


def _time_expanded(program: ir.Program) -> ir.Program:
    """The horizon makes states terminal, and `final_reward` is what those are worth. Agents see the
    step, as they do under any horizon."""
    is_over = apply("eq", _STEP, Const(program.objective.horizon), whole=True)
    final, seen = program.final_reward, program.observation
    return program._replace(
        terminal=either(is_over, program.terminal),
        objective=program.objective.with_horizon(None),
        final_reward=final and select(select(is_over, (TRUE, program.terminal)), (final, Const(0))),
        observation=seen and (_STEP, *seen),
    )


def _action_name(
    by_number: Mapping[object, tuple[str, checked.ActionSignature]], action: tuple[object, ...]
) -> str:
    name, signature = by_number[action[0]]
    shown = [kind.spell(x) for kind, x in zip(signature.parameters, action[1:], strict=True)]
    return f"{name}({','.join(shown)})" if shown else name


def _outside_domain(layout: Layout, slot: int, domain: checked.RealDomain, value: float) -> str:
    if value == checked.UNSET:
        return checked.out_of_range(layout, True, slot, checked.UNSET)
    name = layout.slots[slot].variable.name
    if not abs(value) <= sys.float_info.max:
        return f"`{name}` has diverged to {value}"
    outside = f"{name}' = {to_float(value):g} is outside {domain.span.text}"
    return f"{outside}; keep it inside with `clamp`"


class _SpecLowering:
    def __init__(self, spec: checked.CheckedSpec) -> None:
        self.spec = spec
        self.registers = map(Local, count(~spec.register_count, -1))
        self.named_state = Local(int(spec.layout.has_step))

    def start(self) -> Body:
        start, span = self.spec.start, self.spec.start_span
        if isinstance(start, checked.CheckedBlock):
            return (ir.Act(Const(0), _BlockLowering(self, start, True).transition(), span),)
        from mdpc.lang.ir.guards import start_in_all

        advice = "name one, as in `start x = 0`, or draw one in `start { … }`"
        return start_in_all(start.condition, start.slots, self.spec.layout, span, advice)

    def menu(self) -> Body:
        shared: list[ir.Statement] = []
        by_state: list[list[ir.Statement]] = [[] for _ in self.spec.state_spans]
        for action in self.spec.actions:
            (shared if action.state is None else by_state[action.state]).extend(self.action(action))
        own = (ir.Switch(self.named_state, tuple(map(tuple, by_state))),) if any(by_state) else ()
        return (*own, *shared)

    def action(self, action: checked.CheckedAction) -> Body:
        arguments = [parameter.local for parameter in action.parameters]
        value = apply("pack", Const(action.number), *arguments, whole=False)
        transition = _BlockLowering(self, action.body, False).transition()
        menu = ir.when(action.guard, (ir.Act(value, transition, action.span),))
        for parameter in reversed(action.parameters):
            assert isinstance(parameter, checked.LoopVariable)
            menu = (ir.Choose(*self.counted(parameter, menu)),)
        return menu

    def counted(self, loop: checked.LoopVariable, body: Body) -> tuple[Local, Expr, Expr, Body]:
        """A loop over a collection as one over integers: its counter, its two ends and its body."""
        if ends := loop.items.ends():
            return loop.local, *ends, body
        counter = next(self.registers)
        ordered = apply("in_order", loop.items.expr, whole=False, span=loop.span)
        last = apply("subtract", apply("len", ordered, whole=True), Const(1), whole=True)
        member = apply("index", ordered, counter, whole=loop.local.whole, span=loop.span)
        return counter, Const(0), last, (Assign(loop.local, member), *body)

    def policy(self, policy: checked.CheckedPolicy) -> ir.NamedPolicy:
        """The first rule that matches decides. Leading ones that name a state become a lookup."""
        arms: list[tuple[Expr, Body]] = [
            (
                x.condition,
                (ir.Act(apply("pack", x.choice, Const(x.span), whole=False), (), x.span),),
            )
            for x in policy.rules
        ]
        state_count, named = len(self.spec.state_spans), 0
        by_state: dict[int, Body] = {}
        for condition, body in arms:
            match condition:
                case Apply("eq", (self.named_state, Const(int(state)))) if state_count:
                    by_state.setdefault(state, body)
                    named += 1
                case _:
                    break
        if by_state:
            is_named = Const(tuple(state in by_state for state in range(state_count)))
            test = apply("index", is_named, self.named_state, whole=True)
            arms[:named] = [(test, (ir.Lookup(self.named_state, by_state),))]
        return ir.NamedPolicy((ir.Cases(tuple(arms)),), policy.span)


class _BlockLowering:
    """Steps build the next state in registers. Its ranges are checked only at the end, so a step
    may go outside them, but the error points at the step that did."""

    def __init__(self, outer: _SpecLowering, block: checked.CheckedBlock, is_start: bool) -> None:
        self._block, self._is_start, self._layout = block, is_start, outer.spec.layout
        self._registers, self._counted = outer.registers, outer.counted
        self._ends, self._spec = next(self._registers), outer.spec

    def transition(self) -> Body:
        block, slots = self._block, self._block.next_slots.items()
        copies = [Assign(x, Const(checked.UNSET) if self._is_start else Local(n)) for n, x in slots]
        changes = tuple([(slot, self._in_range(slot, local, block.span)) for slot, local in slots])
        body = self._steps(block.steps)
        if self._layout.has_step and not self._is_start:
            changes = ((0, apply("add", _STEP, Const(1), whole=True)), *changes)
            body += self._pay_final_reward(dict(changes))
        return (Assign(self._ends, FALSE), *copies, *body, ir.Arrive(changes, self._ends))

    def _pay_final_reward(self, changes: Mapping[int, Expr]) -> Body:
        """The last transition pays it, discounted, as it does in the simulator."""
        last, objective = self._spec.last_reward, self._spec.objective
        if last is None:
            return ()
        is_last = apply("eq", changes[0], Const(objective.horizon), whole=True)
        arrival = [Assign(x, changes.get(slot, Local(slot))) for slot, x in enumerate(last.slots)]
        amount = apply("multiply", Const(objective.discount), last.amount, whole=False)
        is_due = both(is_last, apply("not", self._ends, whole=True))
        return ir.when(is_due, (*arrival, ir.Reward(amount)))

    def _steps(self, steps: checked.Steps) -> Body:
        return tuple([statement for step in steps for statement in self._step(step)])

    def _step(self, step: checked.CheckedStep) -> Body:
        match step:
            case checked.AddReward(amount=amount):
                amount = apply("negate", amount, whole=amount.whole) if step.is_cost else amount
                return (ir.Reward(amount, step.noise),)
            case checked.AddToMeasure():
                return (ir.Accumulate(step.measure, step.amount),)
            case checked.SetNamedState():
                return (Assign(self._block.next_slots[self._layout.has_step], step.state),)
            case checked.SetSlots():
                # All are computed before any is set, since they may read one another's slots.
                held = {slot: Assign(next(self._registers), x) for slot, x in step.values.items()}
                return (
                    *held.values(),
                    *(self._set(n, x.local, step.span) for n, x in held.items()),
                )
            case checked.SetElement(position=Const(position)):
                return (self._set(step.slots[position], step.value, step.span),)
            case checked.SetElement():
                value = next(self._registers)
                cases = tuple((self._set(slot, value, step.span),) for slot in step.slots)
                return Assign(value, step.value), ir.Switch(step.position, cases)
            case checked.SetLocal():
                return (Assign(step.local, step.value),)
            case checked.DrawLocal():
                return (ir.Draw(step.local, step.distribution, step.span),)
            case checked.EndEpisode():
                return (Assign(self._ends, TRUE),)
            case checked.RandomBranches():
                has_rest = len(step.probabilities) < len(step.arms)
                operation = "branching_with_rest" if has_rest else "branching"
                distribution = apply(operation, *step.probabilities, whole=False, span=step.span)
                arm, arms = next(self._registers), [self._steps(steps) for steps in step.arms]
                return ir.Draw(arm, distribution, step.span), ir.Switch(arm, tuple(arms))
            case checked.IfElse():
                return (ir.Cases(tuple([(test, self._steps(x)) for test, x in step.arms])),)
            case checked.ForLoop():
                return ir.count_through(*self._counted(step.variable, self._steps(step.body)))
            case checked.WhileLoop():
                return self._while(step)
        raise TypeError(step)

    def _while(self, loop: checked.WhileLoop) -> Body:
        rounds = next(self._registers)
        message = f"this loop needs more than its max of {brief(loop.max_rounds)} rounds"
        one_more = apply("add", rounds, Const(1), whole=True)
        advance = Assign(rounds, within(one_more, 0, loop.max_rounds, message.format, loop.span))
        return Assign(rounds, Const(0)), ir.While(
            loop.condition, (advance, *self._steps(loop.body))
        )

    def _set(self, slot: int, value: Expr, span: Span) -> Assign:
        return Assign(self._block.next_slots[slot], self._in_range(slot, value, span, True))

    def _in_range(self, slot: int, value: Expr, span: Span, deferred: bool = False) -> Expr:
        variable = self._layout.slots[slot].variable
        if domain := self._spec.real_slots.get(slot):
            lowest = checked.UNSET / 2 if self._is_start else -sys.float_info.max
            low: Number = max(to_float(domain.low), lowest)
            high: Number = min(to_float(domain.high), sys.float_info.max)
            say = partial(_outside_domain, self._layout, slot, domain)
            return value if deferred else Within(value, low, high, say, span)
        if variable.labels is not None and not self._is_start:
            return value
        complaint = partial(checked.out_of_range, self._layout, self._is_start, slot)
        return Within(value, variable.low, variable.high, complaint, span, deferred)
