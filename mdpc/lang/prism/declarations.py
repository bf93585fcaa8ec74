"""What each name in a model means: constants, formulas, labels and variables.

A definition is lowered when it is first used, so a constant that nothing needs may stay open.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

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
from mdpc.lang.ir.expressions import Const, Expr, Local
from mdpc.lang.mdp.characters import read_source
from mdpc.lang.parsing import Node
from mdpc.lang.prism.expressions import Scope
from mdpc.lang.prism.operators import Type, Typed
from mdpc.lang.prism.parser import parse
from mdpc.model.states import BOOL_LABELS, WORD_BITS, Variable

_MOST_ERRORS = 20
_JAVA_INT = -(2**31), 2**31 - 1
_CONSTANT_TYPES: dict[str, Type] = {"const": "int", "int": "int", "bool": "bool"}


class Unset(Fault):
    """A constant is needed that has no value."""


class Declared(NamedTuple):
    """A variable's declaration. A global one has no owner."""

    slot: int
    node: Node
    owner: str | None
    scope: Scope

    @property
    def type(self) -> Type:
        return "bool" if self.node.children[1].kind == "bool" else "int"


class Declarations:
    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.size, self.scope = 0, Scope(self)
        # Labels are known by their names in quotes.
        self.definitions: dict[str, Node] = {}
        self.variables: dict[str, Declared] = {}
        self.built_in_labels: dict[str, Callable[[], Expr]] = {}
        self.warnings: list[Diagnostic] = []
        self._settings = settings
        self._open: list[str] = []
        self._errors: dict[object, Diagnostic] = {}

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Note an error and go on, to find more."""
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

    def declare(self, node: Node, owner: str | None, scope: Scope) -> None:
        name = scope.rename(node.children[0].text)
        with self.recording():
            self._check_is_new(name, node.children[0].span)
            self.variables[name] = Declared(len(self.variables), node, owner, scope)

    def _check_is_new(self, name: str, span: Span) -> None:
        if name in ('"init"', '"deadlock"'):
            raise Fault(f"the label {name} is built in, so it cannot be defined", span=span)
        first = self.variables[name].node if name in self.variables else self.definitions.get(name)
        if first is not None:
            raise Fault(f"`{name}` is declared twice", f"it is first at {first.span}", span=span)

    def check_settings(self) -> None:
        constants = [name for name, node in self.definitions.items() if node.kind == "const"]
        for name in self._settings:
            if name not in constants:
                known = f"the constants are {listing(constants)}" if constants else "it has none"
                message = f"cannot set `{name}`: the model has no such constant"
                raise SpecError(Diagnostic(message, notes=(*suggest(name, constants), known)))

    def look_up(self, name: str, span: Span, scope: Scope) -> Typed:
        """A formula is written out before a module is renamed, so it is lowered in that scope."""
        name = scope.rename(name)
        if name in self.variables:
            return Typed(Local(self.variables[name].slot), self.variables[name].type)
        if name in self.built_in_labels:
            return Typed(self.built_in_labels[name](), "bool")
        if name not in self.definitions:
            known = [*self.definitions, *self.variables]
            what = f"the label {name}" if name.startswith('"') else f"`{name}`"
            raise Fault(f"{what} is not declared", *suggest(name, known), span=span)
        if name in self._open:
            loop = " → ".join([*self._open[self._open.index(name) :], name])
            raise Fault(f"`{name}` is defined in terms of itself: {loop}", span=span)
        node = self.definitions[name]
        self._open.append(name)
        try:
            if node.kind == "const":
                return self._constant(name, node)
            body = node.children[1]
            return scope.expect(body, "bool") if node.kind == "label" else scope.lower(body)
        finally:
            self._open.pop()

    def _constant(self, name: str, node: Node) -> Typed:
        keywords, head, body = node.children
        kind = _CONSTANT_TYPES.get(keywords.children[-1].kind, "double")
        if name in self._settings:
            body = setting_node(f"--set {name}", self._settings[name])
        if body is None:
            advice = f"give it one, as in `--set {name}={'true' if kind == 'bool' else 1}`"
            raise Unset(f"the constant `{name}` has no value", advice, span=head.span)
        return Typed(Const(simplify(self.scope.constant(body, kind))), kind)

    def variable(self, name: str) -> Variable:
        _, node, _, scope = self.variables[name]
        domain = node.children[1]
        if domain.kind == "bool":
            return Variable(name, 0, 1, BOOL_LABELS)
        low, high = [scope.constant(end, "int") for end in domain.children] or _JAVA_INT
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


def name_of(definition: Node) -> Node:
    name: Node = definition.children[1 if definition.kind == "const" else 0]
    return name


def outside(variable: Variable, value: int) -> str:
    name, low, high = variable[:3]
    return f"`{name}` would be {exact_text(value)}, outside its range {low}..{high}"


def setting_node(label: str, value: Any) -> Node:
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
