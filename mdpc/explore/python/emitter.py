"""Blocks as Python closures: exact on every kind of number, and able to say what went wrong."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from mdpc.base.diagnostics import Span
from mdpc.base.numbers.derived import Number
from mdpc.explore.blocks import Block, Branch, Fork, Offer, Step, Stop, kept_over
from mdpc.lang.ir.closures import Registers, closure
from mdpc.lang.ir.expressions import Const, locals_read
from mdpc.lang.ir.statements import Arrive, Assign, Change, Reward

State = tuple[int, ...]


class OutOfFuel(Exception):
    """The model is large enough for native code to pay."""


class Frame(NamedTuple):
    """Where a path goes on, the locals that it needs, and their values."""

    block: int
    numbers: tuple[int, ...]
    values: tuple[Any, ...]


class Offered(NamedTuple):
    action: Any
    frame: Frame
    span: Span


class Paused(NamedTuple):
    """A path at a draw. Equal frames have equal distributions."""

    frame: Frame
    drawn: int
    distribution: Any


class Arrived(NamedTuple):
    state: State
    ends: bool


class PythonMachine:
    """`fuel` is how many more blocks it may run."""

    def __init__(self, blocks: list[Block], fuel: float = math.inf) -> None:
        self.blocks, self.fuel = blocks, fuel
        self.registers: Registers = {}
        self.rewards: list[Number] = []
        self._state: State = ()
        self._next: list[int] = []
        self._offers: list[Offered] = []
        self._compiled: dict[int, tuple[list[Callable[..., None]], Callable[..., Any]]] = {}

    def menu(self, state: State) -> list[Offered] | None:
        """Make a state current, and list its choices; None if it is terminal."""
        self._state, self._offers = state, []
        self.registers.update(enumerate(state))
        return None if self._run(0).is_terminal else self._offers

    def resume(self, frame: Frame) -> Paused | Arrived:
        """Run a path on, adding what it earns to `rewards`."""
        self.registers.update(zip(frame.numbers, frame.values, strict=True))
        self._next = list(self._state)
        result: Paused | Arrived = self._run(frame.block)
        return result

    def _run(self, at: Any) -> Any:
        registers, compiled = self.registers, self._compiled
        while isinstance(at, int):
            self.fuel -= 1
            if self.fuel < 0:
                raise OutOfFuel
            if at not in compiled:
                block = self.blocks[at]
                compiled[at] = [self._step(step) for step in block.steps], self._exit(block)
            steps, leave = compiled[at]
            for step in steps:
                step(registers)
            at = leave(registers)
        return at

    def _step(self, step: Step) -> Callable[[Registers], None]:
        if isinstance(step, Change):
            return self._change(step)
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

    def _exit(self, block: Block) -> Callable[[Registers], Any]:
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


def _saver(target: int, needed: set[int]) -> Callable[[Registers], Frame]:
    numbers = tuple(needed)
    return lambda registers: Frame(target, numbers, tuple([registers[n] for n in numbers]))
