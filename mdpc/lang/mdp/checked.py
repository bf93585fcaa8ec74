"""What the checker hands to lowering: a spec with names resolved and nothing left to go wrong.

Expressions are already those of the IR. A type here can depend on a value (`N / 2` is an integer if
it is whole), so the checker has to inline functions and fold constants to find it.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from mdpc.base.diagnostics import Span
from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.numerals import brief
from mdpc.lang.ir.expressions import Expr, Local
from mdpc.lang.mdp.syntax import ClaimNode, Record, SyntaxNode
from mdpc.lang.mdp.types import Type, Typed
from mdpc.model.measures import Requirement
from mdpc.model.objectives import Objective
from mdpc.model.states import Layout

# What a slot holds until `start` sets it. No variable's range reaches down to it.
UNSET = 1 - 2**63


class CheckedStep(Record): ...


Steps = tuple[CheckedStep, ...]


class SetLocal(CheckedStep):
    local: Local
    value: Expr


class DrawLocal(CheckedStep):
    local: Local
    distribution: Expr
    span: Span


class SetSlots(CheckedStep):
    """Sets slots of the next state, all at once."""

    values: Mapping[int, Expr]
    span: Span


class SetElement(CheckedStep):
    """Sets one element of an array of the next state."""

    slots: range
    position: Expr
    value: Expr
    span: Span


class SetNamedState(CheckedStep):
    state: Expr


class EndEpisode(CheckedStep): ...


class AddReward(CheckedStep):
    """`noise` is a continuous distribution with the mean `amount`: its name and its spread."""

    amount: Expr
    is_cost: bool
    noise: tuple[str, Expr] | None


class AddToMeasure(CheckedStep):
    measure: str
    amount: Expr


class RandomBranches(CheckedStep):
    """With `otherwise`, there is one more arm than there are probabilities."""

    probabilities: Sequence[Expr]
    arms: Sequence[Steps]
    span: Span


class IfElse(CheckedStep):
    arms: Sequence[tuple[Expr, Steps]]


class WhileLoop(CheckedStep):
    condition: Expr
    max_rounds: int
    body: Steps
    span: Span


class RealDomain(NamedTuple):
    """The reals from `low` to `high`, which may be infinite."""

    low: Number
    high: Number
    span: Span


class RealArgument(Record):
    """A register that holds a real argument of an action."""

    local: Local
    name: str
    domain: RealDomain


class LoopVariable(Record):
    """A register that takes each member of a collection in turn."""

    local: Local
    items: Typed
    span: Span


class ForLoop(CheckedStep):
    variable: LoopVariable
    body: Steps


class CheckedBlock(Record):
    """The steps of an action or of `start`, with a register for each slot that they may set."""

    steps: Steps
    next_slots: Mapping[int, Local]
    span: Span


class CheckedAction(Record):
    """`state` is the named state in which it is declared, if any."""

    number: int
    state: int | None
    parameters: Sequence[LoopVariable | RealArgument]
    guard: Expr
    body: CheckedBlock
    span: Span


class ActionSignature(Record):
    """What all the actions of one name have in common."""

    number: int
    parameters: tuple[Type, ...]


class StartCondition(Record):
    """A start that is uniform over the states that meet a condition, which reads `slots`."""

    condition: Expr
    slots: Sequence[Local]


class LastReward(Record):
    """The final reward of the state in `slots`, which is 0 if that is terminal."""

    slots: Sequence[Local]
    amount: Expr


class PolicyRule(Record):
    """`choice` is an action, a distribution over actions, or None for the uniform one."""

    condition: Expr
    choice: Expr
    span: Span


class CheckedPolicy(Record):
    rules: Sequence[PolicyRule]
    span: Span


class CheckedSpec(Record):
    """The checker has used the registers from -1 down to `-register_count`.

    A continuous spec has a `real_span`, where it first says `real`. The layout gives the names of
    its `real_slots`, but not their ranges.
    """

    layout: Layout
    objective: Objective
    start: CheckedBlock | StartCondition
    start_span: Span
    terminal: Expr
    actions: Sequence[CheckedAction]
    signatures: Mapping[str, ActionSignature]
    final_reward: Expr | None
    last_reward: LastReward | None
    final_span: Span | None
    observation: tuple[Expr, ...]
    policies: Mapping[str, CheckedPolicy]
    state_spans: tuple[Span, ...]
    register_count: int
    measures: Mapping[str, Number | None]
    requirements: tuple[Requirement, ...]
    real_slots: Mapping[int, RealDomain]
    real_span: Span | None


class Claim(NamedTuple):
    """A condition that gets V, Q and best actions from the object in the register `oracle`.

    `sides` are the operands of a comparison, with their text. `where` is None unless the claim is
    for all states. `is_quantified_query` says that the condition mentions V, Q or `best`, and
    ranges over states or over a `for`; `test` cannot show that, as empty ranges are folded away.
    """

    span: Span
    oracle: Local
    test: Expr
    sides: tuple[tuple[str, Typed], ...]
    policy: str | None
    step: int
    parameters: tuple[str, ...]
    where: Expr | None
    is_quantified_query: bool


class QualifiedTerm:
    """A term with clauses of its own. It is checked again in the spec that its `with` gives.

    `node` holds it in the form of a claim. `outer` are the locals around it, whose values are
    passed in that order, as is the state if it `has_state`.
    """

    def __init__(
        self, node: ClaimNode, outer: Mapping[str, tuple[SyntaxNode, Typed]], has_state: bool
    ) -> None:
        self.node, self.outer, self.has_state = node, outer, has_state


class LoweredTerm(NamedTuple):
    """`registers` are those of the oracle, of the step, and then of each outer local."""

    value: Expr
    policy: str | None
    registers: tuple[int, ...]


def out_of_range(layout: Layout, is_start: bool, slot: int, value: int) -> str:
    """The message for a value that a slot of the next state cannot hold."""
    variable = layout.slots[slot].variable
    first = [other.variable for other in layout.slots].index(variable)
    index = "" if variable.length is None else f"[{slot - first}]"
    if value == UNSET:
        what = f"`{variable.name}{index}`" if variable.name else "a named state"
        return f"the start does not set {what}"
    outside = f"{index} = {brief(value)} is outside {variable.low}..{variable.high}"
    if is_start:
        return variable.name + outside
    return f"{variable.name}'{outside}; keep it inside with `clamp`, `min`, `max` or `when`"
