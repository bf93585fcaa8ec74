"""Gives meaning to a spec's global names. Declarations come in any order, so each is worked out
when first needed."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from mdpc.base import limits
from mdpc.base.diagnostics import Diagnostic, LimitError, OverLimit, listing, suggest
from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.intervals import Interval
from mdpc.base.numbers.numerals import show
from mdpc.base.numbers.parametric import Parameter
from mdpc.base.numbers.rational_functions import Formula
from mdpc.base.numbers.reals import INFINITY, MINUS_INFINITY
from mdpc.lang.ir.expressions import Const, Local
from mdpc.lang.mdp.arguments import parameters_of
from mdpc.lang.mdp.names import NAMED_STATE
from mdpc.lang.mdp.scope import Abandoned, Declared, Scope, StateVariable
from mdpc.lang.mdp.settings import Given, setting_node
from mdpc.lang.mdp.types import INTEGER, NUMBER, Type, Typed, join, typed
from mdpc.lang.parsing import Node
from mdpc.model.states import Layout, Variable

_NAMING = ("const", "param", "enum", "function", "variable", "state")
_LARGEST_VALUE = 2**61
# The one state of a spec that declares neither states nor variables, such as a bandit.
_ONLY_STATE = "start"


class Globals:
    def __init__(self, spec: Node, settings: Mapping[str, Any]) -> None:
        self.declared, self._settings = Declared(len(spec.span.source.text)), settings
        self.scope = Scope(self.declared)
        self.parameters: dict[str, tuple[Parameter, Interval]] = {}
        self._resolved: dict[str, Typed | None] = {}
        self._pending: list[str] = []
        for node in spec.children:
            if node.kind in _NAMING:
                self._declare(node)
        names = [name for name, node in self.declared.nodes.items() if node.kind == "param"]
        self._formulas = dict(zip(names, Formula.variables(len(names)), strict=True))
        self._check_settings()
        for value in self.declared.values.values():
            with suppress(Abandoned):
                value()
        self.layout = self._lay_out()
        self.in_state = self.scope._replace(
            state=[Local(slot) for slot in range(len(self.layout.slots))]
        )
        for name, node in self.declared.nodes.items():
            if node.kind == "function":
                with suppress(Abandoned):
                    self._check_function(name, node)

    def _declare(self, node: Node) -> None:
        declared, name = self.declared, node.children[1 if node.kind == "state" else 0]
        if not self._claim_name(name, node):
            return
        if node.kind == "state":
            declared.state_numbers[name.text] = len(declared.state_numbers)
        elif node.kind in ("const", "param"):
            define = self._constant if node.kind == "const" else self._parameter
            declared.values[name.text] = partial(self._resolve, name, partial(define, node))
        elif node.kind == "enum":
            symbols = node.children[1].children
            kind = Type("enum", name=name.text, labels=tuple(symbol.text for symbol in symbols))
            whole = Const(range(len(symbols))), Type("range", kind)
            declared.values[name.text] = partial(Typed, *whole)
            for number, symbol in enumerate(symbols):
                if self._claim_name(symbol, symbol):
                    declared.values[symbol.text] = partial(Typed, Const(number), kind)

    def _claim_name(self, name: Node, node: Node) -> bool:
        first = self.declared.nodes.setdefault(name.text, node)
        if first is not node:
            note = f"it is first declared on line {first.span.line}"
            self.declared.record(Diagnostic(f"`{name.text}` is declared twice", name.span, (note,)))
        return first is node

    def _check_settings(self) -> None:
        known = [name for name, x in self.declared.nodes.items() if x.kind in ("const", "param")]
        for name, value in self._settings.items():
            if name not in known:
                allowed = f"those that can be set are {listing(known)}" if known else "it has none"
                message = f"the spec has no constant or parameter `{name}` to set"
                span = value.span if isinstance(value, Node) else None
                self.declared.record(Diagnostic(message, span, (*suggest(name, known), allowed)))

    def _resolve(self, name: Node, define: Callable[[], Typed]) -> Typed:
        if name.text in self._pending:
            cycle = " → ".join([*self._pending[self._pending.index(name.text) :], name.text])
            self.scope.fail(f"`{name.text}` is defined in terms of itself", name.span, cycle)
        if name.text not in self._resolved:
            if len(self._pending) >= limits.NESTING:
                message = f"over {limits.NESTING:,} constants in a row each use a later one"
                advice = "declare each before its use"
                raise OverLimit(message, advice, limit="NESTING").refusal(name.span)
            self._pending.append(name.text)
            self._resolved[name.text] = None
            with suppress(Abandoned):
                self._resolved[name.text] = define()
            self._pending.pop()
        if (value := self._resolved[name.text]) is None:
            raise Abandoned
        return value

    def _value(self, name: str, default: Node) -> tuple[Typed, Node]:
        """A constant's or parameter's value, as set or by default, and where it comes from."""
        value, node = self.scope.lower(default), default
        if name in self._settings:
            kind = value.type
            node = setting_node(f"--set {name}", self._settings[name], kind)
            self.declared.expansion.allow(len(node.text))
            value = self.scope.lower(node)
            if join(kind, value.type) is None:
                self.scope.fail(
                    f"`{name}` is {kind}, so it cannot be set to {value.type}", node.span
                )
        return typed(Const(self.scope.constant(value, node.span)), value.type, value), node

    def _constant(self, node: Node) -> Typed:
        return self._value(node.children[0].text, node.children[1])[0]

    def _parameter(self, node: Node) -> Typed:
        name, limits_node, default = node.children[0].text, *node.children[1:]
        interval = self._interval(limits_node) if limits_node else Interval()
        given = self._settings.get(name)
        number = given.number if isinstance(given, Given) else self._within(interval, name, default)
        parameter = Parameter(name, number, self._formulas[name])
        self.parameters[name] = parameter, interval
        return Typed(Const(parameter), NUMBER, parametric=True)

    def _within(self, interval: Interval, name: str, default: Node) -> Number:
        value, source = self._value(name, default)
        self.scope.forbid_parameters(value, source.span, "a parameter's value")
        number = self.scope.constant(self.scope.conform(value, NUMBER, source.span), source.span)
        if not interval.holds(number):
            self.scope.fail(f"`{name}` must lie in {interval}, but is {show(number)}", source.span)
        return number

    def _interval(self, node: Node) -> Interval:
        left, low, _, high, right = node.children
        with_infinity = self.scope._replace(oracle=self.declared.fresh(whole=False))
        ends = []
        for end in (low, high):
            value = with_infinity.expect(end, NUMBER)
            self.scope.forbid_parameters(value, end.span, "the end of an interval")
            ends.append(self.scope.constant(value, end.span))
        has_low = left.kind == "[" and ends[0] is not MINUS_INFINITY
        return Interval(ends[0], ends[1], has_low, right.kind == "]" and ends[1] is not INFINITY)

    def _lay_out(self) -> Layout:
        declared, variables = self.declared, []
        nodes = [node for node in declared.nodes.values() if node.kind == "variable"]
        if not nodes and not declared.state_numbers:
            declared.state_numbers[_ONLY_STATE] = 0
            declared.values.setdefault(_ONLY_STATE, partial(Typed, Const(0), Type("state")))
        if names := tuple(declared.state_numbers):
            variables.append(Variable(NAMED_STATE, 0, len(names) - 1, names))
            declared.variables[NAMED_STATE] = StateVariable(Type("state"), range(1), False)
        slots = range(len(variables))
        for node in nodes:
            with suppress(Abandoned):
                variable, kind = self._variable(node)
                slots = range(slots.stop, slots.stop + (variable.length or 1))
                declared.variables[variable.name] = StateVariable(
                    kind, slots, bool(variable.length)
                )
                variables.append(variable)
        return Layout(variables)

    def _variable(self, node: Node) -> tuple[Variable, Type]:
        scope, (name, count, over) = self.scope, node.children
        forms = (
            "a range is written `0..5`, with both ends included",
            "symbols need an enum, as in `enum Sky {sun, rain}` and `var sky in Sky`",
        )
        if over.kind in ("list", "set"):
            scope.fail("a variable is over a range, an enum or `bool`", over.span, *forms)
        values = scope.lower(over)
        if values.type.kind != "range" or values.type.item is None:
            message = f"expected a range, an enum or `bool`, but this is {values.type}"
            scope.fail(message, over.span, *forms)
        members = scope.constant(values, over.span)
        low, high = members.start, members.stop - 1
        if low > high:
            scope.fail(f"the range {low}..{high} is empty", over.span)
        length = count and scope.constant(scope.expect(count, INTEGER), count.span)
        if count and length < 1:
            scope.fail(f"an array needs at least one element, but this has {length}", count.span)
        if max(-low, high) > _LARGEST_VALUE:
            raise LimitError(Diagnostic("a variable may have values up to ±2^61", node.span))
        if (length or 1) > limits.ARRAY_LENGTH:
            message = f"a variable may be an array up to {limits.ARRAY_LENGTH:,} elements long"
            raise OverLimit(message, limit="ARRAY_LENGTH").refusal(node.span)
        kind = values.type.item
        return Variable(name.text, low, high, kind.labels, length), kind

    def _check_function(self, name: str, node: Node) -> None:
        """Types are checked at each call; this finds what is wrong whatever the arguments."""
        names = parameters_of(node)
        if len(set(names)) < len(names):
            self.scope.fail("two parameters have the same name", node.children[1].span)
        oracle = self.declared.fresh(whole=False)
        inner = self.in_state._replace(locals=dict.fromkeys(names), calls=(name,), oracle=oracle)
        if not any(
            part.kind == "call" and part.children[0].text in ("Q", "best") for part in node.walk()
        ):
            inner.lower(node.children[2])
