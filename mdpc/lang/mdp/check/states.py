"""Checks a state that is written out, as in `start x = 0` and in `V(…)`, `Q(…)` and `best(…)`."""

from collections.abc import Sequence

from mdpc.lang.ir.expressions import Apply, Const, Expr
from mdpc.lang.ir.folding import apply, select, within
from mdpc.lang.mdp import syntax
from mdpc.lang.mdp.check.collections import element
from mdpc.lang.mdp.check.expressions import state_variable
from mdpc.lang.mdp.check.scope import NAMED_STATE, Scope, gather
from mdpc.lang.mdp.types import ACTION, INTEGER, NUMBER, POWER, STATE, Type, Typed

# Each function of a claim, and the method of the oracle that answers it.
QUERIES = {"V": "value", "Q": "action_value", "best": "best", "visits": "visits"}
# The statistics of the return, and an example of the number that each takes after the state.
STATISTICS = {"variance": None, "cdf": "0", "quantile": "0.5", "cvar": "0.05"}
QUERIES |= dict.fromkeys(STATISTICS, "statistic")


def check_query(call: syntax.CallExpr, scope: Scope) -> Typed:
    name, arguments = call.function.text, list(call.arguments)
    if scope.oracle is None:
        scope.fail(f"`{name}(…)` may stand only in a claim", call.span)
    about: list[Expr] = []
    if name in STATISTICS:
        about = [Const(name)]
        if example := STATISTICS[name]:
            number = arguments.pop() if len(arguments) > (scope.state is None) else None
            if not isinstance(number, syntax.Expression):
                advice = f"as in `{name}(start, {example})`"
                scope.fail(f"`{name}` takes a state and then a number", call.span, advice)
            about.append(scope.expect(number, NUMBER).expr)
    elif name == "Q" or (name == "visits" and _ends_in_action(arguments, scope)):
        action = arguments.pop() if arguments else None
        if not isinstance(action, syntax.Expression):
            scope.fail("`Q` takes a state and then an action", call.span, "as in `Q(x=1, left)`")
        about = [scope.expect(action, ACTION).expr]
    question = QUERIES[name]
    if [x.text for x in arguments] == ["start"] and "start" not in scope.context.state_numbers:
        about.insert(0, Const(None))
    else:
        about.insert(0, apply("pack", *_state(call, arguments, scope), whole=False))
    asked = Apply("ask", (scope.oracle, Const(question), *about), False, call.span)
    return Typed(asked, Type("set", ACTION) if name == "best" else NUMBER)


def _ends_in_action(arguments: list[syntax.Argument], scope: Scope) -> bool:
    """Whether the last argument of `visits` is an action. A state has one bare argument at most."""
    if not arguments or not isinstance(last := arguments[-1], syntax.Expression):
        return False
    if sum(isinstance(x, syntax.Expression) for x in arguments) > 1:
        return True
    if last.text in scope.context.state_numbers or last.text in ("start", "state"):
        return False
    needs_name = NAMED_STATE in scope.context.variables
    return scope.state is not None or (len(arguments) > 1 and not needs_name)


def _state(call: syntax.CallExpr, arguments: list[syntax.Argument], scope: Scope) -> list[Expr]:
    """Under `for all states`, what is not given is taken from the current state."""
    slots = given_slots(arguments, scope)
    if scope.context.has_step:
        slots[0] = scope.step or Const(0)
    if scope.state is not None:
        return [slots.get(slot, value) for slot, value in enumerate(scope.state)]
    if missing := missing_variables(slots, scope):
        scope.fail(f"this does not give {missing}", call.span, "a state needs all its variables")
    return [slots[slot] for slot in sorted(slots)]


def given_slots(arguments: Sequence[syntax.Argument], scope: Scope) -> dict[int, Expr]:
    """The slots that `A, x = 1, up = [true, false]` fills."""
    slots: dict[int, Expr] = {}

    def give(argument: syntax.Argument) -> None:
        for slot, value in _argument_slots(argument, scope):
            if slot in slots:
                scope.fail("this part of the state is given twice", argument.span)
            slots[slot] = value

    gather(give, arguments)
    return slots


def missing_variables(slots: dict[int, Expr], scope: Scope) -> str:
    variables = scope.context.variables.items()
    missing = [name for name, variable in variables if not slots.keys() >= set(variable.slots)]
    return ", ".join(f"`{name}`" if name else "the named state" for name in missing)


def _argument_slots(argument: syntax.Argument, scope: Scope) -> list[tuple[int, Expr]]:
    if isinstance(argument, syntax.Expression):
        is_current = argument.text == "state" and "state" not in scope.context.state_numbers
        if is_current and scope.state is not None:
            return []
        if NAMED_STATE not in scope.context.variables:
            example = ", ".join(f"{name}=…" for name in scope.context.variables)
            advice = f"write `{example}`" + " with a single `=`" * ("==" in argument.text)
            message = "a state is given by the values of its variables"
            scope.fail(message, argument.span, advice)
        return [(scope.context.variables[NAMED_STATE].slots[0], scope.expect(argument, STATE).expr)]
    value, (name, index) = argument.value, split_index(argument.target)
    variable = state_variable(name, scope)
    if index is not None and variable.is_array:
        at = scope.integer(index)
        if at not in range(len(variable.slots)):
            scope.fail(f"`{name.text}` has no element {at}", index.span)
        return [(variable.slots[at], scope.expect(value, variable.type).expr)]
    if index is not None:
        scope.fail(f"`{name.text}` is not an array", argument.target.span)
    values = slot_values(name.text, scope.infer(value), value, scope)
    return list(zip(variable.slots, values, strict=True))


def split_index(target: syntax.Expression) -> tuple[syntax.Expression, syntax.Expression | None]:
    if isinstance(target, syntax.IndexExpr):
        return target.collection, target.index
    return target, None


def slot_values(name: str, value: Typed, node: syntax.Expression, scope: Scope) -> list[Expr]:
    """What each slot of a variable gets when the whole variable is given a value."""
    variable = scope.context.variables[name]
    if variable.type != NUMBER:
        scope.forbid_parameters(value, node.span, "a state's value")
    if not variable.is_array:
        return [scope.coerce(value, variable.type, node.span).expr]
    size = len(variable.slots)
    holds_powers = variable.type == INTEGER and value.type == Type("list", POWER)
    items = value if holds_powers else scope.coerce(value, Type("list", variable.type), node.span)

    def coerced(item: Typed) -> Expr:
        return scope.coerce(item, variable.type, node.span).expr

    def complaint(count: int) -> str:
        return f"`{name}` has {size} elements, but this list has {count}"

    if (known := items.elements()) is not None:
        if len(known) != size:
            scope.fail(complaint(len(known)), node.span)
        return list(map(coerced, known))
    count = within(apply("len", items.expr, whole=True), size, size, complaint, node.span)
    parts = [coerced(element(items, Typed(Const(at), INTEGER), node.span)) for at in range(size)]
    return [select(apply("subtract", count, Const(size), whole=True), parts[:1]), *parts[1:]]
