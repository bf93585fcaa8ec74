"""A model's constants, formulas, labels and variables, and its initial states.

A definition is lowered when it is first used, so a constant that nothing needs may have no value.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from mdpc.base.diagnostics import (
    Diagnostic,
    Fault,
    LimitError,
    OverLimit,
    Span,
    SpecError,
    in_source_order,
    listing,
    suggest,
)
from mdpc.base.numbers.numerals import exact_text, from_python, simplify
from mdpc.base.numbers.parametric import Parameter
from mdpc.lang.ir.expressions import Const, Expr, Local
from mdpc.lang.ir.folding import all_of, apply
from mdpc.lang.ir.guards import start_in_all
from mdpc.lang.ir.statements import Body
from mdpc.lang.mdp.characters import read_source
from mdpc.lang.mdp.settings import Default
from mdpc.lang.parsing import Node
from mdpc.lang.prism.expressions import ModuleScope, PrismType, PrismValue
from mdpc.lang.prism.parser import parse
from mdpc.model.states import BOOL_LABELS, WORD_BITS, Layout, Variable

_MOST_ERRORS = 20
_JAVA_INT = -(2**31), 2**31 - 1
_CONSTANT_TYPES: dict[str, PrismType] = {"const": "int", "int": "int", "bool": "bool"}


class Unset(Fault):
    """A constant is needed that has no value."""


class DeclaredVariable(NamedTuple):
    """A variable's declaration. A global one has no owner."""

    slot: int
    node: Node
    owner: str | None
    scope: ModuleScope

    @property
    def type(self) -> PrismType:
        return "bool" if self.node.children[1].kind == "bool" else "int"


class Declarations:
    def __init__(self, settings: Mapping[str, object]) -> None:
        self.size, self.scope = 0, ModuleScope(self)
        # Labels are known by their names in quotes.
        self.definitions: dict[str, Node] = {}
        self.variables: dict[str, DeclaredVariable] = {}
        self.built_in_labels: dict[str, Callable[[], Expr]] = {}
        self.warnings: list[Diagnostic] = []
        self._settings = settings
        self._in_progress: list[str] = []
        self._errors: dict[object, Diagnostic] = {}

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Record an error in the block, and go on after it to find more."""
        try:
            yield
        except OverLimit as fault:
            raise LimitError(fault.diagnostic()) from None
        except Fault as fault:
            place = fault.span and (fault.span.source.name, fault.span.start)
            self._errors.setdefault(place, fault.diagnostic())
            if len(self._errors) == _MOST_ERRORS:
                self.raise_errors()

    def warn(self, message: str, span: Span | None, *notes: str) -> None:
        self.warnings.append(Diagnostic(message, span, notes, "warning"))

    def raise_errors(self) -> None:
        if self._errors:
            raise SpecError(*in_source_order(self._errors.values())) from None

    def define(self, node: Node) -> None:
        name = name_of(node)
        with self.recording():
            self._check_is_new(name.text, name.span)
            self.definitions[name.text] = node

    def declare(self, node: Node, owner: str | None, scope: ModuleScope) -> None:
        name = scope.rename(node.children[0].text)
        with self.recording():
            self._check_is_new(name, node.children[0].span)
            self.variables[name] = DeclaredVariable(len(self.variables), node, owner, scope)

    def _check_is_new(self, name: str, span: Span) -> None:
        if name in ('"init"', '"deadlock"'):
            raise Fault(f"the label {name} is built in, so it cannot be defined", span=span)
        first = self.variables[name].node if name in self.variables else self.definitions.get(name)
        if first is not None:
            raise Fault(f"`{name}` is declared twice", f"it is first at {first.span}", span=span)

    def check_settings(self) -> None:
        constants = [name for name, node in self.definitions.items() if node.kind == "const"]
        for name, given in self._settings.items():
            if name not in constants and not isinstance(given, Default):
                known = f"the constants are {listing(constants)}" if constants else "it has none"
                message = f"cannot set `{name}`: the model has no such constant"
                raise SpecError(Diagnostic(message, notes=(*suggest(name, constants), known)))

    def look_up(self, name: str, span: Span, scope: ModuleScope) -> PrismValue:
        """PRISM inlines a formula before a module is renamed, so it is lowered in that scope."""
        name = scope.rename(name)
        if name in self.variables:
            return PrismValue(Local(self.variables[name].slot), self.variables[name].type)
        if name in self.built_in_labels:
            return PrismValue(self.built_in_labels[name](), "bool")
        if name not in self.definitions:
            known = [*self.definitions, *self.variables]
            what = f"the label {name}" if name.startswith('"') else f"`{name}`"
            raise Fault(f"{what} is not declared", *suggest(name, known), span=span)
        if name in self._in_progress:
            cycle = " → ".join([*self._in_progress[self._in_progress.index(name) :], name])
            raise Fault(f"`{name}` is defined in terms of itself: {cycle}", span=span)
        node = self.definitions[name]
        self._in_progress.append(name)
        try:
            if node.kind == "const":
                return self._constant(name, node)
            body = node.children[1]
            return scope.expect(body, "bool") if node.kind == "label" else scope.lower(body)
        finally:
            self._in_progress.pop()

    def _constant(self, name: str, node: Node) -> PrismValue:
        _, head, body = node.children
        kind = constant_type(node)
        given = self._settings.get(name)
        if isinstance(given, Parameter):
            return PrismValue(Const(given), kind)
        if isinstance(given, Default) and body is None and kind == "double":
            return PrismValue(Const(given.number), kind)
        if name in self._settings and not isinstance(given, Default):
            body = setting_node(f"--set {name}", given)
        if body is None:
            advice = f"give it one, as in `--set {name}={'true' if kind == 'bool' else 1}`"
            raise Unset(f"the constant `{name}` has no value", advice, span=head.span)
        return PrismValue(Const(simplify(self.scope.constant(body, kind))), kind)

    def variable(self, name: str) -> Variable:
        _, node, _, scope = self.variables[name]
        domain = node.children[1]
        if domain.kind == "bool":
            return Variable(name, 0, 1, BOOL_LABELS)
        low, high = [scope.integer(end) for end in domain.children] or _JAVA_INT
        if low > high:
            raise Fault(f"the range of `{name}` is empty: {low}..{high}", span=domain.span)
        if max(-low, high).bit_length() >= WORD_BITS:
            raise OverLimit(f"the range of `{name}` goes past ±2^62", span=domain.span)
        return Variable(name, low, high)

    def initial_value(self, variable: Variable) -> int:
        declared = self.variables[variable.name]
        _, domain, given = declared.node.children
        if given is None:
            return 0 if domain.kind == "int" else variable.low
        value = int(declared.scope.constant(given, declared.type))
        if not variable.low <= value <= variable.high:
            raise Fault(outside(variable, value), span=given.span)
        return value


def constant_type(definition: Node) -> PrismType:
    return _CONSTANT_TYPES.get(definition.children[0].children[-1].kind, "double")


def name_of(definition: Node) -> Node:
    name: Node = definition.children[1 if definition.kind == "const" else 0]
    return name


def outside(variable: Variable, value: int) -> str:
    name, low, high = variable[:3]
    return f"`{name}` would be {exact_text(value)}, outside its range {low}..{high}"


def setting_node(label: str, value: object) -> Node:
    """A value from outside the model: a Python value, or the text of an expression."""
    if isinstance(value, bool | np.bool_) or (
        isinstance(value, str) and value in ("True", "False")
    ):
        value = str(value).lower()
    try:
        text = value if isinstance(value, str) else exact_text(from_python(value))
    except (ValueError, TypeError):
        raise SpecError(f"{label}: {value!r} is not a number or a bool") from None
    node: Node = parse(read_source(label, text), "lone_value").children[0]
    return node


class InitialStates:
    """One state from the variables' own `init`s, or all that meet `init … endinit`."""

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
        scope = ModuleScope(_CounterNames(self._names))
        test = all_of(
            [
                *(_equal(counters[slot], value) for slot, value in values.items()),
                *map(scope.condition, [*self._written, *among]),
            ]
        )
        advice = "fix more variables in `init … endinit`, as in `x=0 & …`"
        return start_in_all(test, counters, layout, span, advice)


class _CounterNames:
    """The model's names, with each variable read from its counter."""

    def __init__(self, names: Declarations) -> None:
        self._names, self.size = names, 0

    def look_up(self, name: str, span: Span, scope: ModuleScope) -> PrismValue:
        if name in self._names.built_in_labels:
            raise Fault(f"{name} is not supported in this part of a filter", span=span)
        value = self._names.look_up(name, span, scope)
        if name in self._names.variables:
            return value._replace(expr=Local(~self._names.variables[name].slot))
        return value


def _equal(local: Local, value: int) -> Expr:
    return apply("eq", local, Const(value), whole=True)
