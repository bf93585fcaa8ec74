"""Lowers a *menu*, the code that lists a state's choices and their transitions, to basic blocks.

Code runs from the entry, an offered action or a random draw until its next draw or its next state.
The search enumerates each draw's outcomes, and merges paths whose live locals are equal.
"""

from typing import NamedTuple, TypeAlias

from mdpc.base.diagnostics import Span
from mdpc.lang.ir.expressions import FALSE, Const, Expr, Local, locals_read
from mdpc.lang.ir.statements import (
    Accumulate,
    Act,
    Arrive,
    Assign,
    Body,
    Cases,
    Change,
    Choose,
    Draw,
    Lookup,
    Reward,
    Shared,
    Switch,
    While,
    count_through,
)
from mdpc.lang.nesting import deep_recursion

_NONE: frozenset[Local] = frozenset()


class Offer(NamedTuple):
    """Adds a choice to the menu; its transition begins at `target`."""

    action: Expr
    target: int
    span: Span


class Branch(NamedTuple):
    """Goes to the target that the selector numbers. With `keys`, goes to the target beside the
    selector's value, or else to the last one."""

    selector: Expr
    targets: tuple[int, ...]
    keys: tuple[int, ...] | None = None


class Fork(NamedTuple):
    """Pauses at a random draw. Each outcome resumes at `target`."""

    draw: Draw
    target: int


class Stop(NamedTuple):
    """The end of the menu."""

    is_terminal: bool = False


Step: TypeAlias = Assign | Reward | Accumulate | Change | Offer
Exit: TypeAlias = Branch | Fork | Arrive | Stop


class Block:
    def __init__(self, steps: list[Step], leave: Exit) -> None:
        self.steps, self.exit = steps, leave
        # The locals that it, or anything after it, reads before setting them.
        self.live = _NONE


@deep_recursion()
def basic_blocks(menu: Body, terminal: Expr = FALSE, *, with_measures: bool = False) -> list[Block]:
    """The control-flow graph of a menu, with live locals. Block 0 is the entry.

    Emitters know no measures, so whoever keeps those steps must rewrite them.
    """
    builder = _BlockBuilder(with_measures)
    targets = builder.begin(menu, Stop()), builder.new([], Stop(is_terminal=True))
    builder.blocks[0].exit = Branch(terminal, targets)
    _find_live(builder.blocks)
    return builder.blocks


def kept_over(fork: Fork, blocks: list[Block]) -> list[Local]:
    """The locals that are live across a draw."""
    return sorted(blocks[fork.target].live - {fork.draw.local})


def _jump(target: int) -> Branch:
    return Branch(FALSE, (target,))


class _BlockBuilder:
    """Lowers a body backwards, so that every jump target already has its block."""

    def __init__(self, with_measures: bool) -> None:
        self.blocks, self._with_measures = [Block([], Stop())], with_measures
        self._shared: dict[int, int] = {}

    def new(self, steps: list[Step], leave: Exit) -> int:
        self.blocks.append(Block(steps, leave))
        return len(self.blocks) - 1

    def begin(self, body: Body, leave: Exit) -> int:
        """A block that runs a body and then leaves."""
        return self._block(*self._lower(body, leave))

    def _block(self, steps: list[Step], leave: Exit) -> int:
        if not steps and isinstance(leave, Branch) and len(leave.targets) == 1:
            return leave.targets[0]
        return self.new(steps, leave)

    def _lower(self, body: Body, leave: Exit) -> tuple[list[Step], Exit]:
        """The steps and the exit of a body's first block."""
        steps: list[Step] = []
        for statement in reversed(body):
            match statement:
                case Assign() | Reward() | Change():
                    steps.append(statement)
                case Accumulate():
                    steps += [statement] * self._with_measures
                case Act(action, inner, span):
                    steps.append(Offer(action, self.new(*self._lower(inner, Stop())), span))
                case Arrive():
                    steps, leave = [], statement
                case Shared(inner):
                    if id(inner) not in self._shared:
                        self._shared[id(inner)] = self.begin(inner, Stop())
                    steps, leave = [], _jump(self._shared[id(inner)])
                case Draw():
                    steps, leave = [], Fork(statement, self.new(steps[::-1], leave))
                case Choose(local, low, high, inner):
                    after = _jump(self._block(steps[::-1], leave))
                    steps, leave = self._lower(count_through(local, low, high, inner), after)
                    steps.reverse()
                case _:
                    steps, leave = [], self._branch(statement, self._block(steps[::-1], leave))
        return steps[::-1], leave

    def _branch(self, statement: Switch | Lookup | Cases | While, after: int) -> Branch:
        leave = going_on = _jump(after)
        match statement:
            case Switch(selector, cases):
                leave = Branch(selector, tuple([self.begin(case, going_on) for case in cases]))
            case Lookup(selector, keyed):
                targets = [self.begin(case, going_on) for case in keyed.values()]
                leave = Branch(selector, (*targets, after), tuple(keyed))
            case While(condition, body):
                leave = _jump(test := self.new([], Stop()))
                self.blocks[test].exit = Branch(condition, (after, self.begin(body, leave)))
            case Cases(arms):
                for condition, body in reversed(arms):
                    if not isinstance(condition, Const):
                        targets = [self._block([], leave), self.begin(body, going_on)]
                        leave = Branch(condition, tuple(targets))
                    elif condition.value:
                        leave = _jump(self.begin(body, going_on))
        return leave


class _Flow(NamedTuple):
    """What a block reads before setting it, and the blocks that it leads to, each with the locals
    that are set on the way."""

    reads: frozenset[Local]
    onward: list[tuple[int, frozenset[Local]]]


def _flow(block: Block) -> _Flow:
    reads: set[Local] = set()
    sets = _NONE
    onward = []

    def read(*expressions: Expr) -> None:
        if varying := [x for x in expressions if type(x) is not Const]:
            reads.update(x for x in locals_read(*varying) if x.number < 0 and x not in sets)

    for step in block.steps:
        match step:
            case Assign(local, value):
                read(value)
                sets |= {local}
            case Reward(amount, noise):
                read(amount, *(noise[1:] if noise else ()))
            case Accumulate(_, amount):
                read(amount)
            case Change(changes):
                read(*[value for _, value in changes])
            case Offer(action, target):
                read(action)
                onward.append((target, sets))
    match block.exit:
        case Branch(selector, targets):
            read(selector)
            onward += [(target, sets) for target in targets]
        case Fork(draw, target):
            read(draw.distribution)
            onward.append((target, sets | {draw.local}))
        case Arrive(changes, ends):
            read(ends, *[value for _, value in changes])
    return _Flow(frozenset(reads) if reads else _NONE, onward)


def _find_live(blocks: list[Block]) -> None:
    """Backward liveness analysis, iterated to a fixed point. Only loops need a second pass."""
    flows = list(zip(blocks, map(_flow, blocks), strict=True))
    has_changed = True
    while has_changed:
        has_changed = False
        for block, (live, onward) in flows:
            for target, sets in onward:
                needed = blocks[target].live
                if not needed <= live and (needed := needed - sets):
                    live = live | needed if live else needed
            has_changed |= live != block.live
            block.live = live
