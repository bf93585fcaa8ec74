"""Finds the mean amount that each choice adds to a measure.

The ordinary search, interpreted or native, takes one step from every state of the model, in a
program that pays the measure as its reward and then ends. So a model pays nothing for measures that
it does not have.
"""

from copy import copy

from mdpc.explore.blocks import Block, Branch, Fork, Step, basic_blocks
from mdpc.explore.emitters import Emitter, with_search
from mdpc.explore.faults import Witnesses
from mdpc.explore.interpreter import Expander
from mdpc.explore.search import Code, Search
from mdpc.lang.ir.expressions import TRUE
from mdpc.lang.ir.statements import Accumulate, Arrive, Program, Reward
from mdpc.model.measures import Measure
from mdpc.model.numbers import Numbers
from mdpc.native.kernels import Array

# The interpreter would unpack all these states before it found that it should give up.
_TOO_MANY_TO_INTERPRET = 20_000


def explore_measures(
    program: Program, words: Array, witnesses: Witnesses, emitter: Emitter | None
) -> dict[str, Measure]:
    """`words` holds the model's packed states. Raises SpecError if an amount fails in one."""
    blocks = basic_blocks(program.menu, program.terminal, with_measures=True)
    if emitter is None and len(words) > _TOO_MANY_TO_INTERPRET:
        emitter = "native"

    def amounts(name: str) -> Numbers:
        code = Code(basic_blocks(()), _paying(blocks, name))

        def step(search: Search) -> Numbers:
            search.run(words)
            replay = Expander(program, code)
            witnesses.raise_faults(
                search.faulty, lambda at: replay.choices(witnesses.state(at)), lambda: replay.action
            )
            return search.result().dynamics.reward

        return with_search(program, code, emitter, False, step)

    return {name: Measure(amounts(name), discount) for name, discount in program.measures.items()}


def _paying(blocks: list[Block], name: str) -> list[Block]:
    """Code whose reward is the measure, and which ends as soon as no draw can change that."""

    def paid(step: Step) -> list[Step]:
        if isinstance(step, Accumulate):
            return [Reward(step.amount)] if step.measure == name else []
        return [] if isinstance(step, Reward) else [step]

    rewritten = list(map(copy, blocks))
    for block in rewritten:
        block.steps = [new for step in block.steps for new in paid(step)]
    may_pay = _leading_to_a_reward(rewritten)
    for block in rewritten:
        leave = block.exit
        if isinstance(leave, Arrive) or (isinstance(leave, Fork) and leave.target not in may_pay):
            block.exit = Arrive((), TRUE)
    return rewritten


def _leading_to_a_reward(blocks: list[Block]) -> set[int]:
    sources: list[list[int]] = [[] for _ in blocks]
    for number, block in enumerate(blocks):
        leave = block.exit
        if isinstance(leave, Branch | Fork):
            for target in leave.targets if isinstance(leave, Branch) else (leave.target,):
                sources[target].append(number)
    waiting = [n for n, x in enumerate(blocks) if any(isinstance(s, Reward) for s in x.steps)]
    found = set(waiting)
    while waiting:
        new = set(sources[waiting.pop()]) - found
        found |= new
        waiting += new
    return found
