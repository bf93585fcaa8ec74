"""Checks a spec's global names: constants, parameters, enums, functions, variables and states.

Declarations come in any order, so a constant is evaluated when it is first needed.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial

from mdpc.base import limits
from mdpc.base.diagnostics import Diagnostic, LimitError, OverLimit, Span, listing, suggest
from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.intervals import Interval
from mdpc.base.numbers.numerals import brief, show
from mdpc.base.numbers.parametric import Parameter
from mdpc.base.numbers.rational_functions import Formula
from mdpc.base.numbers.reals import INFINITY, MINUS_INFINITY
from mdpc.lang.ir.expressions import Const, Local
from mdpc.lang.mdp import syntax
from mdpc.lang.mdp.check.data import data_setting
from mdpc.lang.mdp.check.expressions import is_call
from mdpc.lang.mdp.check.reals import check_real_domain, real_domains
from mdpc.lang.mdp.check.scope import (
    NAMED_STATE,
    AlreadyReported,
    Scope,
    SpecContext,
    StateVariable,
    attempt,
)
from mdpc.lang.mdp.checked import RealDomain
from mdpc.lang.mdp.settings import Given, parse_setting
from mdpc.lang.mdp.types import NUMBER, STATE, Type, Typed, join, typed
from mdpc.model.states import Layout, Variable

_LARGEST_VALUE = 2**61
# The one state of a spec that declares neither states nor variables, such as a bandit.
_ONLY_STATE = "start"


class GlobalNames:
    """Fills the context's tables. `scope` sees only constants, and `in_state` the state too."""

    def __init__(
        self,
        tree: syntax.SyntaxTree,
        settings: Mapping[str, object],
        context: SpecContext,
        horizon: Callable[[Scope], int],
    ) -> None:
        self.context, self._settings, self.scope = context, settings, Scope(context)
        self._parameters: dict[str, tuple[Parameter, Interval]] = {}
        self._evaluated: dict[str, Typed | None] = {}
        self._in_progress: list[str] = []
        for node in tree.find(syntax.NamedDecl):
            if not isinstance(node, syntax.ActionDecl | syntax.PolicyDecl):
                self._declare(node)
        context.real_domains = real_domains(tree, context)
        context.has_step |= context.has_horizon and bool(context.real_domains)
        self.real_slots: dict[int, RealDomain] = {}
        names = context.names_of(syntax.ParamDecl)
        self._formulas = dict(zip(names, Formula.variables(len(names)), strict=True))
        self._check_settings()
        for value in context.values.values():
            attempt(value)
        self.parameters = {x: self._parameters[x] for x in names if x in self._parameters}
        self.layout = self._lay_out(horizon)
        state = [Local(slot) for slot in range(len(self.layout.slots))]
        self.in_state = self.scope._replace(state=state)
        for function in filter(None, map(context.function, context.declarations)):
            with suppress(AlreadyReported):
                self._check_function(function)

    def _declare(self, node: syntax.NamedDecl) -> None:
        context, name = self.context, node.name.text
        if not self._is_first(node.name, node):
            return
        match node:
            case syntax.StateDecl():
                context.state_numbers[name] = len(context.state_numbers)
            case syntax.ConstDecl() | syntax.ParamDecl():
                context.values[name] = partial(self._evaluate, node)
            case syntax.EnumDecl(symbols=symbols):
                kind = Type("enum", name=name, labels=tuple(symbol.text for symbol in symbols))
                members = Const(range(len(symbols)))
                context.values[name] = partial(Typed, members, Type("range", kind))
                for number, symbol in enumerate(symbols):
                    if self._is_first(symbol, symbol):
                        context.values[symbol.text] = partial(Typed, Const(number), kind)

    def _is_first(
        self, name: syntax.Identifier, node: syntax.NamedDecl | syntax.Identifier
    ) -> bool:
        first = self.context.declarations.setdefault(name.text, node)
        if first is not node:
            note = f"it is first declared on line {first.span.line}"
            self.context.error(f"`{name.text}` is declared twice", name.span, note)
        return first is node

    def _check_settings(self) -> None:
        known = self.context.names_of(syntax.ConstDecl, syntax.ParamDecl)
        for name, value in self._settings.items():
            if name not in known:
                allowed = f"those that can be set are {listing(known)}" if known else "it has none"
                message = f"the spec has no constant or parameter `{name}` to set"
                span = value.span if isinstance(value, syntax.Expression) else None
                self.context.error(message, span, *suggest(name, known), allowed)

    # Constants and parameters

    def _evaluate(self, node: syntax.ConstDecl | syntax.ParamDecl) -> Typed:
        name, stack = node.name.text, self._in_progress
        if name in stack:
            cycle = " → ".join([*stack[stack.index(name) :], name])
            self.scope.fail(f"`{name}` is defined in terms of itself", node.name.span, cycle)
        if name not in self._evaluated:
            if len(stack) >= limits.NESTING:
                message = f"over {limits.NESTING:,} constants in a row each use a later one"
                advice = "declare each before its use"
                raise OverLimit(message, advice, limit="NESTING").refusal(node.name.span)
            stack.append(name)
            self._evaluated[name] = None
            with suppress(AlreadyReported):
                self._evaluated[name] = found = (
                    self._parameter(node)
                    if isinstance(node, syntax.ParamDecl)
                    else self._value(node)[0]
                )
                self.context.set_type(node.name, found.type)
            stack.pop()
        if (value := self._evaluated[name]) is None:
            raise AlreadyReported
        return value

    def _value(self, node: syntax.ConstDecl | syntax.ParamDecl) -> tuple[Typed, Span]:
        """The value as set or by default, and where it is written."""
        scope, name, source = self.scope, node.name.text, node.value
        value = scope.infer(source)
        if name in self._settings:
            kind = value.type
            if (data := data_setting(node, self._settings[name], kind, scope)) is not None:
                return data, node.name.span
            source = parse_setting(f"--set {name}", self._settings[name], kind)
            self.context.budget.most += len(source.text)
            value = scope.infer(source)
            if join(kind, value.type) is None:
                scope.fail(f"`{name}` is {kind}, so it cannot be set to {value.type}", source.span)
        return typed(Const(scope.evaluate(value, source.span)), value.type, value), source.span

    def _parameter(self, node: syntax.ParamDecl) -> Typed:
        name = node.name.text
        interval = self._interval(node.interval) if node.interval else Interval()
        given = self._settings.get(name)
        number = given.number if isinstance(given, Given) else self._value_within(node, interval)
        parameter = Parameter(name, number, self._formulas[name])
        self._parameters[name] = parameter, interval
        return Typed(Const(parameter), NUMBER, parametric=True)

    def _value_within(self, node: syntax.ParamDecl, interval: Interval) -> Number:
        scope, (value, span) = self.scope, self._value(node)
        scope.forbid_parameters(value, span, "a parameter's value")
        number = scope.evaluate(scope.coerce(value, NUMBER, span), span)
        if not interval.holds(number):
            scope.fail(f"`{node.name.text}` must lie in {interval}, but is {show(number)}", span)
        return number

    def _interval(self, node: syntax.IntervalNode) -> Interval:
        def end(written: syntax.Expression) -> Number:
            value = with_infinity.expect(written, NUMBER)
            self.scope.forbid_parameters(value, written.span, "the end of an interval")
            return self.scope.evaluate(value, written.span)

        with_infinity = self.scope._replace(oracle=self.context.fresh(whole=False))
        low, high = end(node.low), end(node.high)
        includes_low = node.includes_low and low is not MINUS_INFINITY
        return Interval(low, high, includes_low, node.includes_high and high is not INFINITY)

    # The state

    def _lay_out(self, horizon: Callable[[Scope], int]) -> Layout:
        context, variables = self.context, []
        nodes = [x for x in context.declarations.values() if isinstance(x, syntax.VarDecl)]
        if not nodes and not context.state_numbers:
            context.state_numbers[_ONLY_STATE] = 0
            context.values.setdefault(_ONLY_STATE, partial(Typed, Const(0), STATE))
        if context.has_step:
            variables.append(Variable("step", 0, attempt(partial(horizon, self.scope)) or 1))
        if names := tuple(context.state_numbers):
            slots = range(len(variables), len(variables) + 1)
            variables.append(Variable(NAMED_STATE, 0, len(names) - 1, names))
            context.variables[NAMED_STATE] = StateVariable(STATE, slots, False)
        slots = range(len(variables))
        for node in nodes:
            with suppress(AlreadyReported):
                variable, kind = self._variable(node)
                slots = range(slots.stop, slots.stop + (variable.length or 1))
                if kind == NUMBER:
                    domain = check_real_domain(node.domain, self.scope)
                    self.real_slots |= dict.fromkeys(slots, domain)
                context.variables[variable.name] = StateVariable(kind, slots, bool(variable.length))
                context.set_type(node.name, Type("list", kind) if variable.length else kind)
                variables.append(variable)
        return Layout(variables, context.has_step)

    def _variable(self, node: syntax.VarDecl) -> tuple[Variable, Type]:
        scope, span = self.scope, node.domain.span
        forms = (
            "a range is written `0..5`, with both ends included",
            "symbols need an enum, as in `enum Sky {sun, rain}` and `var sky in Sky`",
        )
        if isinstance(node.domain, syntax.ListExpr | syntax.SetExpr):
            scope.fail("a variable is over a range, an enum or `bool`", span, *forms)
        if node.domain in self.context.real_domains:
            return Variable(node.name.text, 0, 0, None, self._length(node)), NUMBER
        values = scope.infer(node.domain)
        if values.type.kind != "range" or (kind := values.type.item) is None:
            message = f"expected a range, an enum or `bool`, but this is {values.type}"
            scope.fail(message, span, *forms)
        members = scope.evaluate(values, span)
        low, high = members.start, members.stop - 1
        if low > high:
            scope.fail(f"the range {brief(low)}..{brief(high)} is empty", span)
        if max(-low, high) > _LARGEST_VALUE:
            raise LimitError(Diagnostic("a variable may have values up to ±2^61", node.span))
        return Variable(node.name.text, low, high, kind.labels, self._length(node)), kind

    def _length(self, node: syntax.VarDecl) -> int | None:
        if node.length is None:
            return None
        if (length := self.scope.integer(node.length)) < 1:
            message = f"an array needs at least one element, but this has {brief(length)}"
            self.scope.fail(message, node.length.span)
        if length > limits.ARRAY_LENGTH:
            message = f"a variable may be an array up to {limits.ARRAY_LENGTH:,} elements long"
            raise OverLimit(message, limit="ARRAY_LENGTH").refusal(node.span)
        return length

    def _check_function(self, node: syntax.FunctionDecl) -> None:
        """Types are checked at each call. This finds what is wrong whatever the arguments."""
        unknown = {parameter.text: (parameter, None) for parameter in node.parameters}
        if len(unknown) < len(node.parameters):
            span = node.parameters[0].span.to(node.parameters[-1].span)
            self.scope.fail("two parameters have the same name", span)
        oracle = self.context.fresh(whole=False)
        inner = self.in_state._replace(locals=unknown, call_stack=(node.name.text,), oracle=oracle)
        # `Q` and `best` name actions, which are not known yet.
        if not any(is_call(part, "Q", "best") for part in node.body.walk()):
            inner.infer(node.body)
