"""The next state as steps build it up: one local per slot, range-checked at the end."""

from functools import partial

from mdpc.base.diagnostics import Span, suggest
from mdpc.lang.ir.expressions import FALSE, Const, Expr, Local, Within
from mdpc.lang.ir.statements import Arrive, Assign, Body, Switch
from mdpc.lang.mdp.collections import checked_index
from mdpc.lang.mdp.names import NAMED_STATE, check_is_variable
from mdpc.lang.mdp.queries import slot_values
from mdpc.lang.mdp.scope import Scope
from mdpc.lang.mdp.types import INTEGER, Type, Typed
from mdpc.lang.parsing import Node
from mdpc.model.states import Layout

# What a slot holds until `start` sets it. No variable's range reaches down to it.
_UNSET = 1 - 2**63


def target_name(step: Node) -> str:
    """The name on the left of `=` or `~`, with its prime but not its index."""
    target = step.children[0]
    while target.kind == "index":
        target = target.children[0]
    return f"{target.children[0].text}'" if target.kind == "next" else str(target.text)


def _targets(block: Node) -> set[str]:
    """All that a block's steps set."""
    names, nodes = set(), [block]
    for node in nodes:
        if node.kind in ("assign", "draw"):
            names.add(target_name(node))
        elif node.kind == "goto":
            names.add(f"{NAMED_STATE}'")
        elif node.kind in ("block", "line", "branch", "if", "for", "while"):
            nodes += filter(None, node.children)
    return names


class NextState:
    def __init__(self, block: Node, layout: Layout, scope: Scope) -> None:
        self._layout, self._span, self._current = layout, block.span, scope.state
        self.block, self.targets = block, _targets(block)
        self.locals: dict[int, Local] = {
            slot: scope.declared.fresh()
            for name, variable in scope.declared.variables.items()
            if f"{name}'" in self.targets or scope.state is None
            for slot in variable.slots
        }
        self.ends = scope.declared.fresh()
        self.values: dict[int, Expr] = dict(enumerate(scope.state or ())) | self.locals
        if scope.state is None:
            for slot, local in self.locals.items():
                complaint = partial(self._complaint, slot)
                self.values[slot] = Within(local, _UNSET + 1, -_UNSET, complaint, self._span)

    def begin(self) -> Body:
        copies = [
            Assign(local, Const(_UNSET) if self._current is None else self._current[slot])
            for slot, local in self.locals.items()
        ]
        return (Assign(self.ends, FALSE), *copies)

    def arrive(self) -> Arrive:
        changes = [(slot, self._checked(slot, x, self._span)) for slot, x in self.locals.items()]
        return Arrive(tuple(changes), self.ends)

    def goto(self, state: Node, scope: Scope) -> Body:
        target = scope.expect(state, Type("state"))
        return (Assign(self.locals[0], target.expr),)

    def set(self, slot: int, value: Expr, span: Span) -> Assign:
        return Assign(self.locals[slot], self._checked(slot, value, span, deferred=True))

    def assign(self, target: Node, value: Typed, source: Node, scope: Scope) -> Body:
        primed, index = target.children if target.kind == "index" else (target, None)
        if primed.kind != "next":
            _reject_target(primed, target, source, scope)
        name, span = primed.children[0], target.span.to(source.span)
        check_is_variable(name, scope)
        variable = scope.declared.variables[name.text]
        if index is None:
            values = slot_values(name.text, value, source, scope)
            # All are computed before any is set, since they may read one another's slots.
            held = [Assign(scope.declared.fresh(), value) for value in values]
            slots = zip(variable.slots, held, strict=True)
            return (*held, *(self.set(slot, part.local, span) for slot, part in slots))
        if not variable.is_array:
            scope.fail(f"`{name.text}` is not an array", target.span)
        scope.forbid_parameters(value, source.span, "a state's value")
        at = checked_index(scope.expect(index, INTEGER).expr, len(variable.slots), target.span)
        item = scope.conform(value, variable.type, source.span).expr
        if isinstance(at, Const):
            return (self.set(variable.slots[at.value], item, span),)
        part = Assign(scope.declared.fresh(), item)
        return part, Switch(at, tuple((self.set(s, part.local, span),) for s in variable.slots))

    def _checked(self, slot: int, value: Expr, span: Span, deferred: bool = False) -> Expr:
        variable = self._layout.slots[slot].variable
        if variable.labels is not None and self._current is not None:
            return value
        complaint = partial(self._complaint, slot)
        return Within(value, variable.low, variable.high, complaint, span, deferred)

    def _complaint(self, slot: int, value: int) -> str:
        variable = self._layout.slots[slot].variable
        first = [other.variable for other in self._layout.slots].index(variable)
        index = "" if variable.length is None else f"[{slot - first}]"
        if value == _UNSET:
            what = f"`{variable.name}{index}`" if variable.name else "a named state"
            return f"the start does not set {what}"
        stray = f"{index} = {value} is outside {variable.low}..{variable.high}"
        if self._current is None:
            return variable.name + stray
        return f"{variable.name}'{stray}; keep it inside with `clamp`, `min`, `max` or `when`"


def _reject_target(base: Node, target: Node, source: Node, scope: Scope) -> None:
    name, declared = base.text, scope.declared
    if name in declared.variables:
        written = target.span.to(source.span).text
        advice = f"type `{name}'{written.removeprefix(name)}` to set its next value"
        scope.fail(f"`{name}` is the current value, which cannot change", target.span, advice)
    if base.kind != "name" or name in declared.nodes or name in scope.locals:
        advice = "steps set next values, as in `x' = …`, and whole locals"
        scope.fail("this cannot be assigned to", target.span, advice)
    near = suggest(name, [*scope.locals, *(f"{variable}'" for variable in declared.variables)])
    scope.fail(f"unknown name `{name}`", base.span, *near, f"`let {name} = …` makes a local")
