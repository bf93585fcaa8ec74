"""A continuous spec as functions on floats: to start, to step, to observe and to follow a policy.

A *state* is a row with a number for each slot, of which the first is the step if there is a
horizon. An *action* is a row too: the number of a discrete choice, and then every real argument.
"""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import count, product
from typing import NamedTuple

import numpy as np

from mdpc.base import limits
from mdpc.base.diagnostics import Diagnostic, LimitError, Span, SpecError, listing
from mdpc.base.numbers.numerals import from_python, to_float
from mdpc.control.codegen import Routine
from mdpc.control.floats import Value, in_floats
from mdpc.lang.ir import statements as ir
from mdpc.lang.ir.closures import closure
from mdpc.lang.ir.distributions import uniform
from mdpc.lang.ir.expressions import FALSE, TRUE, Apply, Const, Expr, Local, locals_read
from mdpc.lang.ir.folding import all_of, any_of, apply, either, total, within
from mdpc.lang.mdp import checked
from mdpc.lang.mdp.checked import CheckedAction, RealArgument
from mdpc.lang.mdp.lower import lower_block
from mdpc.lang.mdp.spec import Spec
from mdpc.model.model import Model
from mdpc.native.kernels import Array

# Far below any register that the checker or the lowering uses.
_FIRST_REGISTER = -(10**9)
_ASSIGNMENT = re.compile(r"\s*([^=,]+?)\s*=\s*(\[[^\]]*\]|[^,]*?)\s*(?:,|$)")


class Choice(NamedTuple):
    """An action with its discrete arguments, and None for each real one. Those are at `places`
    among all the real arguments."""

    number: int
    arguments: tuple[Value, ...]
    name: str
    places: range


class System:
    """Get one with `system_of`.

    Attributes:
        slots: The registers of a state. Only those of real variables are not `whole`.
        names: Each slot's name, such as `x` or `x[2]`.
        choices: The discrete part of the action. It is trivial if there is only one.
        arguments: The real part of the action.
    """

    def __init__(self, spec: Spec) -> None:
        self.spec, self.checked = spec, spec.checked
        layout, self.objective = self.checked.layout, self.checked.objective
        self.slots = [Local(n, n not in self.checked.real_slots) for n in range(len(layout.slots))]
        self.names = [
            f"{x.name}[{at}]" if x.length else x.name or "state"
            for x in layout.variables
            for at in range(x.length or 1)
        ]
        self.measures = list(self.checked.measures)
        self._registers = (Local(number, False) for number in count(_FIRST_REGISTER, -1))
        self.arguments: list[RealArgument] = []
        self.choices = list(self._choices())
        if not self.choices:
            raise SpecError(Diagnostic("the spec has no action", self.checked.real_span))
        self.has_choice = len(self.choices) > 1 or not self.arguments
        self._choice = next(self._registers)._replace(whole=True)
        self._action = [self._choice, *(next(self._registers) for _ in self.arguments)]
        domains = [x.domain for x in self.arguments]
        self.low = np.array([to_float(x.low) for x in domains])
        self.high = np.array([to_float(x.high) for x in domains])

    # Actions

    def _choices(self) -> Iterator[Choice]:
        for name, signature in self.checked.signatures.items():
            first, *others = forms = [
                x for x in self.checked.actions if x.number == signature.number
            ]
            for other in others:
                if _real_bounds(other) != _real_bounds(first):
                    message = f"`{name}` has other real parameters elsewhere"
                    raise SpecError(Diagnostic(message, other.span))
            start = len(self.arguments)
            self.arguments += [x for x in first.parameters if isinstance(x, RealArgument)]
            for values in sorted({x for form in forms for x in self._discrete_arguments(form)}):
                parts = zip(first.parameters, signature.parameters, values, strict=True)
                shown = [
                    x.name if isinstance(x, RealArgument) else kind.spell(value)
                    for x, kind, value in parts
                ]
                label = f"{name}({','.join(shown)})" if shown else name
                yield Choice(signature.number, values, label, range(start, len(self.arguments)))

    def _discrete_arguments(self, action: CheckedAction) -> set[tuple[Value, ...]]:
        """Every combination that some state may offer."""
        finite = [x for x in action.parameters if not isinstance(x, RealArgument)]
        read = {x.number for x in locals_read(*(x.items.expr for x in finite))}
        reals = {x.local.number for x in action.parameters if isinstance(x, RealArgument)}
        if read & (reals | set(self.checked.real_slots)):
            advice = "give its widest range, and narrow that with `when`"
            message = "the range of an argument cannot depend on a real number"
            raise SpecError(Diagnostic(message, action.span, (advice,)))
        slots = [slot for slot in read if slot >= 0]
        cases = [dict(zip(slots, x, strict=True)) for x in self._combinations(slots, action.span)]
        for parameter in finite:
            items = closure(apply("in_order", parameter.items.expr, whole=False))
            cases = [{**x, parameter.local.number: item} for x in cases for item in items(x)]
        return {tuple(x.get(each.local.number) for each in action.parameters) for x in cases}

    def _combinations(self, slots: Sequence[int], span: Span) -> Iterator[tuple[int, ...]]:
        variables = [self.checked.layout.slots[slot].variable for slot in slots]
        if math.prod(x.size for x in variables) > limits.COLLECTION_SIZE:
            message = f"this ranges over more than {limits.COLLECTION_SIZE:,} discrete states"
            raise LimitError(Diagnostic(message, span), limit="COLLECTION_SIZE")
        return product(*(range(x.low, x.high + 1) for x in variables))

    def _by_choice(self, values: Sequence[Value]) -> Expr:
        if all(value == values[0] for value in values):
            return Const(values[0])
        return Apply("index", (Const(tuple(values)), self._choice), False)

    def _offer(self, action: CheckedAction, has_reals: bool) -> tuple[ir.Body, Expr]:
        """Steps that set an action's arguments, and whether it is then chosen and available."""
        own = [x for x in self.choices if x.number == action.number]
        if not own:
            return (), FALSE
        tests = [self._by_choice([x.number == action.number for x in self.choices])]
        if action.state is not None:
            named = self.slots[self.checked.layout.has_step]
            tests.append(apply("eq", named, Const(action.state), whole=True))
        places, steps = iter(own[0].places), []
        for at, parameter in enumerate(action.parameters):
            if isinstance(parameter, RealArgument):
                steps += [ir.Assign(parameter.local, self._action[1 + next(places)])] * has_reals
                continue
            given = [(x if x.number == action.number else own[0]) for x in self.choices]
            values = [x.arguments[at] for x in given]
            steps.append(ir.Assign(parameter.local, self._by_choice(values)))
            items = parameter.items.expr
            if not (isinstance(items, Const) and all(x in items.value for x in values)):
                tests.append(apply("contains", parameter.local, items, whole=True))
        reals = {x.local for x in action.parameters if isinstance(x, RealArgument)}
        if has_reals or reals.isdisjoint(locals_read(action.guard)):
            tests.append(action.guard)
        return tuple(steps), all_of(tests)

    @cached_property
    def _availability(self) -> Routine | None:
        offers = [self._offer(action, False) for action in self.checked.actions]
        is_offered = any_of([test for _, test in offers])
        if not locals_read(is_offered) - {self._choice}:
            return None
        body = tuple(step for steps, _ in offers for step in steps)
        return Routine([*self.slots, self._choice], body, [is_offered])

    def masks(self, states: Array) -> Array:
        """Which choices each state offers, (states, choices). A `when` that reads a real argument
        counts as true."""
        shape = len(states), len(self.choices)
        if self._availability is None:
            return np.ones(shape, np.int8)
        numbers = np.tile(np.arange(shape[1]), shape[0])
        rows = np.column_stack([np.repeat(states, shape[1], axis=0), numbers])
        return self._availability.on_rows(_NO_DRAWS, rows).reshape(shape).astype(np.int8)

    # Transitions

    def _flattened(self, body: ir.Body, totals: Mapping[str, Local], ends: Local) -> ir.Body:
        """A transition in assignments and draws alone. It leaves the next state in the slots."""
        steps: list[ir.Statement] = []
        for step in body:
            if isinstance(step, ir.Reward | ir.Accumulate):
                target = totals[step.measure if isinstance(step, ir.Accumulate) else ""]
                steps.append(ir.Assign(target, total([target, step.amount])))
            elif isinstance(step, ir.Arrive):
                steps += [ir.Assign(self.slots[slot], x) for slot, x in step.changes]
                steps.append(ir.Assign(ends, step.ends))
            else:
                steps.append(
                    ir.rebuilt(step, lambda x: x, lambda x: self._flattened(x, totals, ends))
                )
        return tuple(steps)

    @cached_property
    def step(self) -> Routine:
        """From a state and an action to the next state, the reward, whether the episode has ended,
        each measure's amount, and the observation."""
        totals = {name: next(self._registers) for name in ["", *self.measures]}
        ends, is_over = next(self._registers), self.checked.terminal
        setup: list[ir.Statement] = []
        arms: list[tuple[Expr, ir.Body]] = []
        for action in self.checked.actions:
            steps, test = self._offer(action, True)
            if test != TRUE:
                steps += (ir.Assign(flag := next(self._registers), test),)
                test = flag
            setup += steps
            body = self._flattened(lower_block(self.checked, action.body), totals, ends)
            arms.append((test, body))
        offered = total([Const(0), *(test for test, _ in arms)])
        checking = within(offered, 1, 1, _not_offered, self.checked.actions[0].span)
        setup.append(ir.Assign(next(self._registers), checking))
        acting = (*setup, *(step for test, body in arms for step in ir.when(test, body)))
        # An episode that begins in a terminal state ends with its first step.
        body = (
            *(ir.Assign(x, Const(0.0)) for x in totals.values()),
            ir.Assign(ends, TRUE),
            *ir.when(apply("not", is_over, whole=True), acting),
        )
        if (horizon := self.objective.horizon) is not None:
            is_over = either(apply("eq", self.slots[0], Const(horizon), whole=True), is_over)
        reward, *amounts = totals.values()
        ended = ends if is_over == FALSE else either(ends, is_over)
        outputs = [*self.slots, reward, ended, *amounts, *self.features]
        return Routine([*self.slots, *self._action], body, outputs)

    @cached_property
    def start(self) -> Routine:
        """From nothing to a first state."""
        start, span, ends = self.checked.start, self.checked.start_span, next(self._registers)
        body: ir.Body = tuple(ir.Assign(slot, Const(0)) for slot in self.slots)
        if isinstance(start, checked.CheckedBlock):
            body += self._flattened(lower_block(self.checked, start), {}, ends)
            return Routine([], body, self.slots)
        holds, has_step = closure(start.condition), self.checked.layout.has_step
        rests = self._combinations(range(has_step, len(self.slots)), span)
        numbers, states = [x.number for x in start.slots], [(0,) * has_step + x for x in rests]
        states = [x for x in states if holds(dict(zip(numbers, x, strict=True)))]
        if not states:
            raise SpecError(Diagnostic("no state can be the start", span))
        parts = [Apply("index", (ends, Const(x.number)), True) for x in self.slots]
        return Routine([], (ir.Draw(ends, Const(uniform(states)), span),), parts)

    def begin(self, copies: int, generator: np.random.Generator) -> Array:
        return self.start.on_rows(generator, np.empty((copies, 0)))

    # Observations

    @cached_property
    def features(self) -> list[Expr]:
        """The step if there is a horizon, and then what `observe` lists, or else the state."""
        if not self.checked.observation:
            return list(self.slots)
        features: list[Expr] = list(self.slots[: self.checked.layout.has_step])
        for each, (node, kind) in zip(
            self.checked.observation, self.spec.observed_types(), strict=True
        ):
            is_list = kind.kind == "list"
            parts, item = (_items(each), kind.item) if is_list else ([each], kind)
            if parts is None or not (item and (item.is_numeric or item.is_whole)):
                message = (
                    "with real variables, only numbers and lists of a fixed length are observed"
                )
                raise SpecError(Diagnostic(message, node.span))
            features += parts
        return features

    @cached_property
    def observe(self) -> Routine:
        return Routine(self.slots, (), self.features)

    def bounds(self, feature: Expr) -> tuple[float, float]:
        """Of a feature, as far as they are evident."""
        match feature:
            case Local(slot) if domain := self.checked.real_slots.get(slot):
                return to_float(domain.low), to_float(domain.high)
            case Local(slot):
                variable = self.checked.layout.slots[slot].variable
                return variable.low, max(variable.high, variable.low + 1)
            case Apply("sin" | "cos" | "tanh"):
                return -1, 1
        return -math.inf, math.inf

    # States and actions from users

    def state_name(self, state: Sequence[float]) -> str:
        layout = self.checked.layout
        texts = (
            slot.variable.label(int(x)) if local.whole else f"{x + 0.0:.6g}"
            for slot, local, x in zip(layout.slots, self.slots, state, strict=True)
        )
        return ",".join(x.pattern for x in layout.variables).format(*texts)

    def read_state(self, given: object, step: int = 0) -> list[Value]:
        """From "x=1,v=[0,2]", a mapping by name, or the numbers in order; without the step."""
        layout, has_step = self.checked.layout, self.checked.layout.has_step
        variables, slots = layout.variables[has_step:], self.slots[has_step:]
        names = [x.name or "state" for x in variables]
        if isinstance(given, str):
            head, _, rest = given.partition(",")
            given = given if "=" in head else f"state={head},{rest}"
            pairs = _ASSIGNMENT.findall(given)
            given = {name: [x.strip() for x in text.strip("[]").split(",")] for name, text in pairs}
        if isinstance(given, Mapping):
            if not given and variables[0].labels == ("start",):
                given = {"state": 0}
            if set(given) != set(names):
                raise SpecError(f"a state gives {listing(names)}, but this gives {listing(given)}")
            parts = [np.ravel(np.array(given[name], object)) for name in names]
            if [len(x) for x in parts] != [x.length or 1 for x in variables]:
                raise SpecError(f"a state has the numbers {listing(self.names[has_step:])}")
            given = np.concatenate(parts)
        values = np.ravel(np.array(given, object)).tolist()
        if len(values) != len(slots):
            raise SpecError(f"a state has the numbers {listing(self.names[has_step:])}")
        return [step] * has_step + [self._read(*x) for x in zip(slots, values, strict=True)]

    def _read(self, slot: Local, given: object) -> Value:
        labels = self.checked.layout.slots[slot.number].variable.labels or ()
        text = str(given).lower() if isinstance(given, bool | np.bool_) else str(given)
        number = labels.index(text) if text in labels else read_number(given)
        variable = self.checked.layout.slots[slot.number].variable
        low, high = (variable.low, variable.high) if slot.whole else self.bounds(slot)
        if not low <= to_float(number) <= high or (slot.whole and not isinstance(number, int)):
            raise SpecError(f"`{self.names[slot.number]}` cannot be {given}")
        return number

    def action_rows(self, actions: Value, copies: int) -> Array:
        """From an environment's actions. Real arguments are clipped to their bounds."""
        rows = np.zeros((copies, 1 + len(self.arguments)))
        with suppress(TypeError, ValueError):
            choices, reals = (actions, ()) if self.has_choice else ([0] * copies, actions)
            if self.has_choice and self.arguments:
                choices, reals = actions
            rows[:, 0] = np.reshape(choices, copies)
            rows[:, 1:] = np.clip(np.reshape(reals, rows[:, 1:].shape), self.low, self.high)
            if np.isfinite(rows).all() and np.isin(choices, range(len(self.choices))).all():
                return rows
        parts = [f"a choice from 0 to {len(self.choices) - 1}"] * self.has_choice
        parts += [f"finite numbers for [{listing(x.name for x in self.arguments)}]"] * bool(
            self.arguments
        )
        each = "" if copies == 1 else f", for each of {copies} environments"
        raise SpecError(f"expected as the action {' and '.join(parts)}{each}, not {actions!r}")

    def action_row(self, action: tuple[Value, ...]) -> list[float]:
        """From an action as the language has it: its number, and then all its arguments."""
        for at, choice in enumerate(self.choices):
            pairs = list(zip(in_floats(choice.arguments), action[1:], strict=False))
            if choice.number == action[0] and all(x is None or x == y for x, y in pairs):
                reals = iter(given for known, given in pairs if known is None)
                return [
                    at,
                    *(next(reals) if n in choice.places else 0 for n in range(len(self.low))),
                ]
        raise SpecError(f"the policy picks {action[1:]}, which its action never takes")


def read_number(given: object) -> Value:
    try:
        return from_python(given)
    except (ValueError, TypeError, ZeroDivisionError):
        raise SpecError(f"expected a finite number, not {given!r}") from None


_NO_DRAWS = np.random.default_rng(0)


def system_of(model: Model) -> System:
    assert isinstance(model.origin, Spec)
    return _system(model.origin)


_system = lru_cache(32)(System)


def _real_bounds(action: CheckedAction) -> list[tuple[Value, Value] | None]:
    return [x.domain[:2] if isinstance(x, RealArgument) else None for x in action.parameters]


def _not_offered(definitions: int) -> str:
    if definitions:
        return "two definitions of the action that was taken apply in this state"
    return "the action that was taken is not available in this state"


def _items(feature: Expr) -> list[Expr] | None:
    """Those of a list, if its length is evident."""
    match feature:
        case Apply("pack", parts):
            return list(parts)
        case Const(items):
            return list(map(Const, items))
    return None
