"""The search in exact arithmetic, with blocks compiled to Python closures.

It explores small models, replays single states of large ones, and explains every error.
"""

import math
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from flint import fmpq

from mdpc.base import limits, progress
from mdpc.base.diagnostics import Fault, OverLimit, Span
from mdpc.base.numbers.arithmetic import add_few, add_up, include
from mdpc.base.numbers.derived import Derived, Number
from mdpc.explore.blocks import Block, Branch, Fork, Offer, Step, Stop, kept_over
from mdpc.explore.search import MOST_FAULTS, Code, Coded, Explored, check_size
from mdpc.lang.ir.closures import Registers, closure
from mdpc.lang.ir.distributions import Distribution
from mdpc.lang.ir.expressions import Apply, Const, locals_read, may_be_irrational, subexpressions
from mdpc.lang.ir.statements import Accumulate, Arrive, Assign, Change, Program, Reward
from mdpc.model.dynamics import Dynamics
from mdpc.model.graph import INDEX, Graph, offsets
from mdpc.model.numbers import Numbers
from mdpc.native.kernels import Array

State = tuple[int, ...]

_REPORT_EVERY = 1024
_BYTES_PER_ENTRY = 300
_FUEL_PER_DERIVED_PATH, _FUEL_PER_FUNCTION = 15, 20


class OutOfFuel(Exception):
    """The interpreter has run long enough that native code would be faster."""


class Frame(NamedTuple):
    """A continuation: the block where a path resumes, and its live locals with their values."""

    block: int
    numbers: tuple[int, ...]
    values: tuple[object, ...]


class Offered(NamedTuple):
    action: Any
    frame: Frame
    span: Span


class Paused(NamedTuple):
    """A path at a draw. Equal frames have equal distributions."""

    frame: Frame
    drawn: int
    distribution: Distribution


class Arrived(NamedTuple):
    state: State
    ends: bool


# Where a block leads: to another block, by number, or out of the code.
_Next: TypeAlias = int | Paused | Arrived | Stop


class PythonMachine:
    """Runs blocks. `fuel` is how many more it may run before raising OutOfFuel."""

    def __init__(self, blocks: list[Block], fuel: float = math.inf) -> None:
        self.blocks, self.fuel = blocks, fuel
        self.registers: Registers = {}
        self.rewards: list[Number] = []
        self._state: State = ()
        self._next: list[int] = []
        self._offers: list[Offered] = []
        self._compiled: dict[
            int, tuple[list[Callable[..., None]], Callable[[Registers], _Next], int]
        ] = {}

    def menu(self, state: State) -> list[Offered] | None:
        """Make a state current, and list its choices; None if it is terminal."""
        self._state, self._offers = state, []
        self.registers.update(enumerate(state))
        stop = self._run(0)
        return None if isinstance(stop, Stop) and stop.is_terminal else self._offers

    def resume(self, frame: Frame) -> Paused | Arrived:
        """Run a path to its next draw or arrival, appending what it earns to `rewards`."""
        self.registers.update(zip(frame.numbers, frame.values, strict=True))
        self._next = list(self._state)
        result = self._run(frame.block)
        assert not isinstance(result, Stop)
        return result

    def _run(self, at: _Next) -> Paused | Arrived | Stop:
        registers, compiled = self.registers, self._compiled
        while isinstance(at, int):
            if at not in compiled:
                block = self.blocks[at]
                compiled[at] = list(map(self._step, block.steps)), self._exit(block), _cost(block)
            steps, leave, cost = compiled[at]
            self.fuel -= cost
            if self.fuel < 0:
                raise OutOfFuel
            for step in steps:
                step(registers)
            at = leave(registers)
        return at

    def _step(self, step: Step) -> Callable[[Registers], None]:
        if isinstance(step, Change):
            return self._change(step)
        assert not isinstance(step, Accumulate), "a measure is rewritten before it is run"
        compute = closure(step[1] if isinstance(step, Assign) else step[0])
        match step:
            case Assign(local):
                number = local.number
                return lambda registers: registers.__setitem__(number, compute(registers))
            case Reward():
                return lambda registers: self.rewards.append(compute(registers))
            case Offer(_, target, span):
                save = _saver(target, {local.number for local in self.blocks[target].live})
                return lambda r: self._offers.append(Offered(compute(r), save(r), span))

    def _exit(self, block: Block) -> Callable[[Registers], _Next]:
        match block.exit:
            case Branch(_, (target,)):
                return lambda _: target
            case Branch(selector, (*cases, last), tuple(keys)):
                select, by_key = closure(selector), dict(zip(keys, cases, strict=True))
                return lambda registers: by_key.get(select(registers), last)
            case Branch(selector, targets):
                select = closure(selector)
                return lambda registers: targets[select(registers)]
            case Fork(draw, target) as fork:
                needed = {*kept_over(fork, self.blocks), *locals_read(draw.distribution)}
                save = _saver(target, {local.number for local in needed if local.number < 0})
                law, drawn = closure(draw.distribution), draw.local.number
                return lambda registers: Paused(save(registers), drawn, law(registers))
            case Arrive() as arrival:
                return self._arrival(arrival)
            case Stop() as stop:
                return lambda _: stop

    def _change(self, change: Change | Arrive) -> Callable[[Registers], None]:
        fixed = [(slot, x.value) for slot, x in change.changes if isinstance(x, Const)]
        computed = [(slot, closure(x)) for slot, x in change.changes if not isinstance(x, Const)]

        def apply(registers: Registers) -> None:
            state = self._next
            for slot, value in fixed:
                state[slot] = value
            for slot, compute in computed:
                state[slot] = compute(registers)

        return apply

    def _arrival(self, arrival: Arrive) -> Callable[[Registers], Arrived]:
        change, ends = self._change(arrival), closure(arrival.ends)

        def arrive(registers: Registers) -> Arrived:
            change(registers)
            return Arrived(tuple(self._next), ends(registers))

        return arrive


def _cost(block: Block) -> int:
    """The fuel that it takes. A function with an irrational value is as slow as many blocks."""
    nodes = [x.amount for x in block.steps if isinstance(x, Reward)]
    nodes += [x.value for x in block.steps if isinstance(x, Assign)]
    nodes += [block.exit.selector] if isinstance(block.exit, Branch) else []
    cost = 1
    for node in nodes:
        nodes += subexpressions(node)
        if isinstance(node, Apply) and may_be_irrational(node):
            cost += _FUEL_PER_FUNCTION
    return cost


def _saver(target: int, needed: set[int]) -> Callable[[Registers], Frame]:
    numbers = tuple(needed)
    return lambda registers: Frame(target, numbers, tuple([registers[n] for n in numbers]))


class Choice(NamedTuple):
    """An action, each successor's probability, and the mean reward. None ends the episode."""

    action: Any
    successors: dict[State | None, Number]
    reward: Number


class Expander:
    """Works out one state's choices. After a fault, `action` is the one that failed, if any."""

    def __init__(
        self,
        program: Program,
        code: Code | None = None,
        with_dormant: bool = False,
        fuel: float = math.inf,
    ) -> None:
        self.program, self._with_dormant = program, with_dormant
        code = code or Code.of(program)
        self._start, self._step = PythonMachine(code.start, fuel), PythonMachine(code.step, fuel)
        self.has_dormant = False
        self.action: Hashable = None
        self._last_menu: tuple[State | None, list[Offered]] = None, []

    def __reduce__(self) -> tuple[object, ...]:
        return Expander, (self.program, None, self._with_dormant)

    def start(self) -> list[Choice]:
        self.action = None
        offers = self._start.menu((0,) * len(self.program.layout.slots))
        if not offers:
            raise Fault("there is no state to start in", span=self.program.start_span)
        return [self._follow(self._start, offer) for offer in offers]

    def choices(self, state: State) -> list[Choice]:
        self.action, self._last_menu = None, (None, [])
        offers = self._step.menu(state)
        if offers is None:
            return []
        self._check_menu(state, offers)
        if self.program.overlap == "mix":
            return [self._follow(self._step, *offers)]
        choices = []
        for offer in offers:
            self.action = offer.action
            choices.append(self._follow(self._step, offer))
        return choices

    def choice(self, state: State, number: int) -> Choice:
        """One choice of a state in which the program is known not to fail."""
        if self.program.overlap == "mix":
            return self.choices(state)[number]
        if state != self._last_menu[0]:
            self._last_menu = state, self._step.menu(state) or []
        return self._follow(self._step, self._last_menu[1][number])

    def _check_menu(self, state: State, offers: list[Offered]) -> None:
        program = self.program
        if not offers:
            steps = (step for block in self._step.blocks for step in block.steps)
            spans = (step.span for step in steps if isinstance(step, Offer))
            raise Fault(
                "a state that is not terminal has no action",
                "give it an action, or make it terminal; no self-loop is added for it",
                span=program.state_spans[state[program.layout.has_step]]
                if program.state_spans
                else min(spans, key=lambda span: span.start, default=program.start_span),
            )
        seen: dict[Hashable, Offered] = {}
        for offer in offers if program.overlap == "refuse" else ():
            if (first := seen.setdefault(offer.action, offer)) is not offer:
                raise Fault(
                    f"two definitions of `{program.action_name(offer.action)}` apply in one state",
                    f"the other is on line {first.span.line}",
                    span=offer.span,
                )

    def _follow(self, machine: PythonMachine, *offers: Offered) -> Choice:
        """Follow all paths one draw at a time, merging those that have reached the same frame.
        Several offers are equally likely."""
        successors: dict[State | None, list[Number]] = {}
        waiting: dict[Frame, tuple[Paused, list[Number]]] = {}
        earned, registers = machine.rewards, machine.registers
        earned.clear()
        terms: list[Number] = []

        def go_on(frame: Frame, mass: Number) -> None:
            result = machine.resume(frame)
            if earned:
                include(terms, mass * (earned[0] if len(earned) == 1 else add_up(earned)))
                earned.clear()
            if isinstance(result, Arrived):
                include(successors.setdefault(None if result.ends else result.state, []), mass)
            elif (path := waiting.get(result.frame)) is None:
                waiting[result.frame] = result, [mass]
            else:
                include(path[1], mass)

        for offer in offers:
            go_on(offer.frame, 1 if len(offers) == 1 else fmpq(1, len(offers)))
        while waiting:
            paths = list(waiting.values())
            waiting.clear()
            for (frame, drawn, (outcomes, dormant)), masses in paths:
                mass = add_few(masses)
                self.has_dormant |= bool(dormant)
                if isinstance(mass, Derived):
                    machine.fuel -= _FUEL_PER_DERIVED_PATH * len(outcomes)
                for registers[drawn], chance in outcomes + dormant * self._with_dormant:
                    go_on(frame, chance if type(mass) is int and mass == 1 else mass * chance)
                if len(waiting) + len(successors) > limits.OPEN_PATHS:
                    raise too_many_paths(limits.OPEN_PATHS)
        chances = {successor: add_few(masses) for successor, masses in successors.items()}
        return Choice(offers[0].action, chances, add_few(terms) if terms else 0)


def too_many_paths(most: int) -> OverLimit:
    return OverLimit(f"an action has over {most:,} outcomes that do not merge", limit="OPEN_PATHS")


class PythonSearch:
    """The `Search` that the interpreter runs."""

    def __init__(self, expander: Expander) -> None:
        self._expander, self._layout = expander, expander.program.layout
        self._states: list[State] = []
        self._positions: dict[State | None, int] = {None: -1}
        self._start: list[Choice] = []
        self._menus: list[list[Choice]] = []
        self._branch_count = 0
        self.faulty: list[int] = []

    @property
    def has_dormant(self) -> bool:
        return self._expander.has_dormant

    @property
    def expanded(self) -> int:
        return len(self._menus)

    def run(self, also: Array | None = None) -> int:
        if also is None:
            self._start = self._expand(-1)
        else:
            self._discover(self._layout.unpack(also))
        while (position := len(self._menus)) < len(self._states):
            self._menus.append(self._expand(position) if len(self.faulty) < MOST_FAULTS else [])
            if position % _REPORT_EVERY == _REPORT_EVERY - 1:
                progress.report(f"exploring: {position:,} states", position / len(self._states))
                self._check_size()
        self._check_size()
        return len(self._states)

    def _check_size(self) -> None:
        states, branches = len(self._states), self._branch_count
        check_size(states, branches, _BYTES_PER_ENTRY * (2 * states + branches))

    def _expand(self, position: int) -> list[Choice]:
        expander = self._expander
        try:
            choices = expander.start() if position < 0 else expander.choices(self._states[position])
        except Fault:
            self.faulty.append(position)
            return []
        for choice in choices:
            self._discover(choice.successors)
            self._branch_count += len(choice.successors)
        return choices

    def _discover(self, states: Iterable[State | None]) -> None:
        for state in states:
            if state is not None and state not in self._positions:
                self._positions[state] = len(self._states)
                self._states.append(state)

    def result(self) -> Explored:
        self._positions[None] = len(self._states)
        actions = code_values([choice.action for menu in self._menus for choice in menu])
        start, dynamics = self._dynamics([self._start]), self._dynamics(self._menus)
        return Explored(self._layout.pack(self._states), start, dynamics, actions)

    def _dynamics(self, menus: list[list[Choice]]) -> Dynamics:
        choices = [choice for menu in menus for choice in menu]
        graph = Graph(
            offsets([len(menu) for menu in menus]),
            offsets([len(choice.successors) for choice in choices]),
            np.array([self._positions[s] for choice in choices for s in choice.successors], INDEX),
        )
        probability = Numbers.of(p for choice in choices for p in choice.successors.values())
        return Dynamics(graph, probability, Numbers.of(choice.reward for choice in choices))

    def first_offers(self, menu: list[Block], words: Array) -> tuple[Coded, list[int]]:
        machine, values, faulty = PythonMachine(menu), [], []
        for position, state in enumerate(self._layout.unpack(words)):
            try:
                offers = machine.menu(state)
            except Fault:
                offers = None
                faulty.append(position)
            values.append(offers[0].action if offers else None)
        return code_values(values), faulty


def code_values(values: list[Hashable]) -> Coded:
    codes: dict[Hashable, int] = {}
    return Coded(np.array([codes.setdefault(x, len(codes)) for x in values], INDEX), list(codes))
