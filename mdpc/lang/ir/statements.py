"""IR statements, and the Program that they make up.

A *menu* is a body that lists a state's choices: each `Act` that it reaches is one. The body of an
`Act` is a transition: it makes random draws, adds up rewards, and ends in an `Arrive`.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, NamedTuple, TypeAlias

from mdpc.base.diagnostics import Span
from mdpc.base.numbers.derived import Number
from mdpc.lang.ir.expressions import Apply, Const, Expr, Local
from mdpc.model.measures import Requirement
from mdpc.model.model import Origin
from mdpc.model.objectives import Objective
from mdpc.model.states import Layout


class Assign(NamedTuple):
    local: Local
    value: Expr


class Reward(NamedTuple):
    """`noise`, if any, is a continuous distribution with this mean: its name and its spread."""

    amount: Expr
    noise: tuple[str, Expr] | None = None


class Accumulate(NamedTuple):
    """Adds to a measure, as `Reward` adds to the reward."""

    measure: str
    amount: Expr


class Draw(NamedTuple):
    local: Local
    distribution: Expr
    span: Span


class Switch(NamedTuple):
    selector: Expr
    cases: tuple["Body", ...]


class Lookup(NamedTuple):
    """Runs the case for the selector's value, if there is one."""

    selector: Expr
    cases: Mapping[int, "Body"]


class Cases(NamedTuple):
    """Runs the first arm whose condition holds."""

    arms: tuple[tuple[Expr, "Body"], ...]


class While(NamedTuple):
    condition: Expr
    body: "Body"


class Choose(NamedTuple):
    """The agent picks a value in `low..high`: the menu goes on once for each."""

    local: Local
    low: Expr
    high: Expr
    body: "Body"


class Act(NamedTuple):
    """One choice. An action's value is a tuple that sorts in the order of action numbers."""

    action: Expr
    body: "Body"
    span: Span


class Change(NamedTuple):
    """Sets slots of the next state ahead of the `Arrive`. No draw may come between the two."""

    changes: tuple[tuple[int, Expr], ...]


class Arrive(NamedTuple):
    """Ends a transition: the slots that change, and whether the episode ends."""

    changes: tuple[tuple[int, Expr], ...]
    ends: Expr


class Shared(NamedTuple):
    """A common ending of several transitions, which is compiled once (by the body's identity)."""

    body: "Body"


Statement: TypeAlias = (
    Assign
    | Reward
    | Accumulate
    | Draw
    | Switch
    | Lookup
    | Cases
    | While
    | Choose
    | Act
    | Change
    | Arrive
    | Shared
)
Body: TypeAlias = tuple[Statement, ...]


class NamedPolicy(NamedTuple):
    """A menu with at most one `Act` per state. Its action is a pair: an action, a distribution over
    actions or None for the uniform one; and the span to report if that is not available."""

    menu: Body
    span: Span


class Program(NamedTuple):
    """The start distribution is uniform over the choices of the `start` menu.

    `overlap` says what becomes of a state's choices: an action that is offered twice is refused, or
    numbered as `go`, `go#2`; or all that is offered is mixed evenly into the first choice.
    """

    layout: Layout
    start: Body
    start_span: Span
    terminal: Expr
    menu: Body
    objective: Objective
    action_name: Callable[[Any], str]
    final_reward: Expr | None
    observation: tuple[Expr, ...]
    policies: Mapping[str, NamedPolicy]
    # Where each named state is declared, if there are any.
    state_spans: tuple[Span, ...]
    overlap: Literal["refuse", "number", "mix"] = "refuse"
    origin: Origin | None = None
    # Where the final reward is written, if the user wrote one.
    final_span: Span | None = None
    # Each measure's name, with its own discount if it has one.
    measures: Mapping[str, Number | None] = {}
    requirements: tuple[Requirement, ...] = ()

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle as the text that it was compiled from: the IR is deep, and holds closures."""
        return getattr, (self.origin, "program")


def when(condition: Expr, body: Body) -> Body:
    if isinstance(condition, Const):
        return body if condition.value else ()
    return (Cases(((condition, body),)),)


def count_through(counter: Local, low: Expr, high: Expr, body: Body) -> Body:
    advance = Assign(counter, Apply("add", (counter, Const(1)), whole=True))
    return Assign(counter, low), While(Apply("le", (counter, high), whole=True), (*body, advance))


def rebuilt(
    statement: Statement, expression: Callable[[Expr], Expr], body: Callable[[Body], Body]
) -> Statement:
    """The statement with these functions applied to its own expressions and bodies, in order."""
    match statement:
        case Assign(local, value):
            return Assign(local, expression(value))
        case Reward(amount, noise):
            return Reward(expression(amount), noise and (noise[0], expression(noise[1])))
        case Accumulate(measure, amount):
            return Accumulate(measure, expression(amount))
        case Draw(local, distribution, span):
            return Draw(local, expression(distribution), span)
        case Switch(selector, cases):
            return Switch(expression(selector), tuple(map(body, cases)))
        case Lookup(selector, keyed):
            return Lookup(expression(selector), {key: body(x) for key, x in keyed.items()})
        case Cases(arms):
            return Cases(tuple([(expression(test), body(arm)) for test, arm in arms]))
        case While(condition, inner):
            return While(expression(condition), body(inner))
        case Choose(local, low, high, inner):
            return Choose(local, expression(low), expression(high), body(inner))
        case Act(action, inner, span):
            return Act(expression(action), body(inner), span)
        case Change(changes):
            return Change(tuple([(slot, expression(x)) for slot, x in changes]))
        case Arrive(changes, ends):
            return Arrive(tuple([(slot, expression(x)) for slot, x in changes]), expression(ends))
        case Shared(inner):
            return Shared(body(inner))


def parts_of(statement: Statement) -> tuple[list[Expr], list[Body]]:
    """Its own expressions and bodies."""
    expressions, bodies = list[Expr](), list[Body]()

    def expression(x: Expr) -> Expr:
        expressions.append(x)
        return x

    def body(x: Body) -> Body:
        bodies.append(x)
        return x

    rebuilt(statement, expression, body)
    return expressions, bodies


def walk(body: Body) -> Iterator[Statement]:
    """Every statement at any depth."""
    for statement in body:
        yield statement
        for inner in parts_of(statement)[1]:
            yield from walk(inner)
