"""The initial states: one from the variables' own `init`s, or all that meet `init … endinit`."""

from collections.abc import Sequence

from mdpc.base.diagnostics import Fault, Span
from mdpc.lang.ir.expressions import Const, Expr, Local
from mdpc.lang.ir.folding import all_of, apply
from mdpc.lang.ir.guards import start_in_all
from mdpc.lang.ir.statements import Body
from mdpc.lang.parsing import Node
from mdpc.lang.prism.declarations import Declarations
from mdpc.lang.prism.expressions import Scope
from mdpc.lang.prism.operators import Typed
from mdpc.model.states import Layout, Variable


class Start:
    def __init__(
        self, node: Node | None, names: Declarations, variables: Sequence[Variable]
    ) -> None:
        self._names, self._written = names, node.children if node else []
        self.span: Span | None = node.span if node else None
        self._values: dict[int, int] = {}
        self.condition: Expr = Const(True)
        for slot, variable in enumerate(variables):
            with names.recording():
                if node is None:
                    self._values[slot] = names.initial_value(variable)
                elif given := names.variables[variable.name].node.children[2]:
                    message = "a model with `init … endinit` gives no variable an `init` of its own"
                    raise Fault(message, span=given.span)
        with names.recording():
            pins = [_equal(Local(slot), value) for slot, value in self._values.items()]
            self.condition = all_of([*pins, *map(names.scope.condition, self._written)])

    def menu(self, among: Sequence[Node], layout: Layout, span: Span) -> Body:
        """Slots past the model's own variables begin at 0."""
        counters = [Local(~slot) for slot in range(len(layout.slots))]
        values = self._values | dict.fromkeys(range(len(self._names.variables), len(counters)), 0)
        scope = Scope(_InCounters(self._names))
        test = all_of(
            [
                *(_equal(counters[slot], value) for slot, value in values.items()),
                *map(scope.condition, [*self._written, *among]),
            ]
        )
        advice = "fix more variables in `init … endinit`, as in `x=0 & …`"
        return start_in_all(test, counters, layout, span, advice)


class _InCounters:
    """The model's names, with each variable read from its counter."""

    def __init__(self, names: Declarations) -> None:
        self._names, self.size = names, 0

    def look_up(self, name: str, span: Span, scope: Scope) -> Typed:
        if name in self._names.built_in_labels:
            raise Fault(f"{name} is not supported in this part of a filter", span=span)
        value = self._names.look_up(name, span, scope)
        if name in self._names.variables:
            return value._replace(expr=Local(~self._names.variables[name].slot))
        return value


def _equal(local: Local, value: int) -> Expr:
    return apply("eq", local, Const(value), whole=True)
