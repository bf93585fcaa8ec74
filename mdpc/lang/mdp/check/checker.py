"""Checks a whole spec: its objective, actions, start, terminal states, policies and claims."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import TypeVar

from mdpc.base import limits
from mdpc.base.diagnostics import (
    Diagnostic,
    LimitError,
    MdpcError,
    SpecError,
    in_source_order,
)
from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.numerals import brief, show
from mdpc.lang.ir.expressions import TRUE, Const, Expr
from mdpc.lang.ir.folding import any_of, apply, both, select
from mdpc.lang.mdp import checked, syntax
from mdpc.lang.mdp.check.claims import check_claim, check_term
from mdpc.lang.mdp.check.collections import as_set, domain, limit_rounds
from mdpc.lang.mdp.check.declarations import GlobalNames
from mdpc.lang.mdp.check.measures import check_requirements, declare_measures
from mdpc.lang.mdp.check.reals import check_real_domain
from mdpc.lang.mdp.check.scope import (
    AlreadyReported,
    ReadsStep,
    Scope,
    SpecContext,
    attempt,
    check_both,
    gather,
)
from mdpc.lang.mdp.check.states import given_slots, missing_variables
from mdpc.lang.mdp.check.steps import check_block, check_distribution, loop_variable
from mdpc.lang.mdp.data import DataReader
from mdpc.lang.mdp.settings import Settings, parse_setting
from mdpc.lang.mdp.types import ACTION, NUMBER, Type, Typed, join
from mdpc.lang.nesting import deep_recursion
from mdpc.model.objectives import Objective, objective_for

_D = TypeVar("_D", bound=syntax.Declaration)
_STARTS = syntax.StartAtDecl, syntax.StartStepsDecl, syntax.StartWhereDecl
_AT_MOST_ONCE: dict[str, tuple[type[syntax.Declaration], ...]] = {
    "start": _STARTS,
    "discount": (syntax.DiscountDecl,),
    "horizon": (syntax.HorizonDecl,),
    "entropy": (syntax.EntropyDecl,),
    "final reward": (syntax.FinalRewardDecl,),
    "average reward": (syntax.AverageRewardDecl,),
    "minimize cost": (syntax.MinimizeCostDecl,),
    "observe": (syntax.ObserveDecl,),
}
_T = TypeVar("_T")


class SpecChecker:
    """Checks a syntax tree, which may have syntax errors. Only `result` raises them.

    Attributes:
        diagnostics: All errors and warnings, those of the parser included, in source order.
        types: The type of each expression that could be checked, and of each declared value.
        definitions: For each use of a name, the node of the name in its declaration.

    Example:
        >>> from mdpc.base.diagnostics import Source
        >>> from mdpc.lang.mdp.parser import parse
        >>> text = "const N = 3\\nvar x in 0..N\\ndiscount = 0.9\\naction go { reward y }"
        >>> checker = SpecChecker(parse(Source("typing.mdp", text), recover=True), Settings())
        >>> [diagnostic.message for diagnostic in checker.diagnostics]
        ['unexpected `=`', 'unknown name `y`']
        >>> [(use.span, x.span, str(checker.types[use])) for use, x in checker.definitions.items()]
        [(typing.mdp:2:13, typing.mdp:1:7, 'an integer')]
    """

    def __init__(
        self,
        tree: syntax.SyntaxTree,
        settings: Settings,
        data: DataReader | None = None,
        has_step: bool = False,
    ) -> None:
        """With `has_step`, or if the spec reads `step`, the step is part of the state."""
        self._tree, self._top = tree, tree.span._replace(end=0)
        try:
            self._run(settings, data, has_step)
        except ReadsStep:
            self._run(settings, data, True)

    def _run(self, settings: Settings, data: DataReader | None, has_step: bool) -> None:
        tree, self._context = self._tree, SpecContext(self._tree, data)
        horizon = self._first(syntax.HorizonDecl)
        self._context.has_horizon = horizon is not None or settings.horizon is not None
        self._context.has_step = has_step
        self.types, self.definitions = self._context.types, self._context.definitions
        self._policy_names: dict[str, syntax.Identifier] = {}
        self._action_numbers: dict[str, int] = {}
        self._checked: checked.CheckedSpec | None = None
        self._fatal: MdpcError | None = None
        try:
            with deep_recursion(tree.span.source.name):
                self.settings = self._with_discount_as_parameter(settings)
                self.names = GlobalNames(
                    tree, self.settings.values, self._context, self._step_count
                )
                self._checked = self._check()
        except MdpcError as error:
            self._fatal = error
        found = [*self._context.drain(), *(self._fatal.diagnostics if self._fatal else ())]
        if tree.errors:  # warnings may be due to the text that is skipped
            found = [*tree.errors, *(x for x in found if x.severity != "warning")]
        self.diagnostics = in_source_order(found)

    def result(self) -> checked.CheckedSpec:
        """The spec ready for lowering. Raises a `SpecError` or `LimitError` if it has errors."""
        if self._fatal:
            raise self._fatal
        if self._checked is None or any(x.severity == "error" for x in self.diagnostics):
            raise SpecError(*self.diagnostics)
        return self._checked

    def check_claim(self, node: syntax.ClaimNode) -> checked.Claim:
        """Check any claim against a spec that has no errors. Raises a `SpecError` for its own."""
        return self._or_errors(attempt(lambda: check_claim(node, self.names, self._policy_names)))

    def check_term(self, term: checked.QualifiedTerm) -> checked.LoweredTerm:
        return self._or_errors(attempt(lambda: check_term(term, self.names, self._policy_names)))

    def _or_errors(self, result: _T | None) -> _T:
        found = self._context.drain()
        if result is None or any(x.severity == "error" for x in found):
            raise SpecError(*found)
        return result

    def _check(self) -> checked.CheckedSpec | None:
        tree, context, scope = self._tree, self._context, self.names.in_state
        for keyword, kinds in _AT_MOST_ONCE.items():
            nodes = tree.find(*kinds)
            for node in nodes[1:]:
                note = f"it is first declared on line {nodes[0].span.line}"
                context.error(f"`{keyword}` is declared twice", node.span, note)
        declare_measures(tree, scope)
        measures = dict(self._measures())
        requirements = tuple(check_requirements(tree, self.names.scope))
        objective, actions = attempt(self._objective), list(self._actions())
        if objective and (minimize := self._first(syntax.MinimizeCostDecl)):
            self._check_has_cost(minimize)
        terminal, start_node = attempt(lambda: self._terminal(scope)), self._first(*_STARTS)
        start = attempt(lambda: self._start(start_node))
        final, observe = self._first(syntax.FinalRewardDecl), self._first(syntax.ObserveDecl)
        final_reward = attempt(lambda: scope.expect(final.value, NUMBER).expr) if final else None
        has_last_reward = context.has_step and final_reward is not None and terminal is not None
        last_reward = (
            attempt(lambda: self._last_reward(final)) if final and has_last_reward else None
        )
        features = attempt(lambda: scope.infer_each(observe.features)) if observe else None
        policies = dict(self._policies())
        constants = set(context.names_of(syntax.ConstDecl))
        for expect in tree.find(syntax.ExpectDecl):
            # A claim that sets constants is checked with their new values, when it is decided.
            if constants.isdisjoint(expect.claim.settings):
                with suppress(AlreadyReported):
                    check_claim(expect.claim, self.names, self._policy_names)
            else:
                context.resolve_unchecked(expect.claim, self._policy_names)
        for function in tree.find(syntax.FunctionDecl):
            context.resolve_unchecked(function.body, {}, function.parameters)
        if objective is None or terminal is None or start is None:
            return None
        return checked.CheckedSpec(
            layout=self.names.layout,
            objective=objective,
            start=start,
            start_span=start_node.span if start_node else self._top,
            terminal=terminal,
            actions=actions,
            signatures={name: x for name, x in context.signatures.items() if x},
            final_reward=final_reward,
            last_reward=last_reward,
            final_span=final.span if final else None,
            observation=tuple(feature.expr for feature in features or ()),
            policies=policies,
            state_spans=tuple(node.name.span for node in tree.find(syntax.StateDecl)),
            register_count=context.register_count,
            measures=measures,
            requirements=requirements,
            real_slots=self.names.real_slots,
            real_span=next((node.span for node in context.real_domains), None),
        )

    def _first(self, *kinds: type[_D]) -> _D | None:
        return next(iter(self._tree.find(*kinds)), None)

    # The objective

    def _with_discount_as_parameter(self, settings: Settings) -> Settings:
        """Where the discount is a bare parameter, setting the discount sets that."""
        written = [node.value.text for node in self._tree.find(syntax.DiscountDecl)]
        bare = [x.name.text for x in self._tree.find(syntax.ParamDecl) if x.name.text in written]
        if settings.discount is None or not bare:
            return settings
        if (name := bare[0]) in settings.values:
            raise SpecError(f"the discount is `{name}`, so set it one way or the other, not both")
        return settings._replace(values={**settings.values, name: settings.discount}, discount=None)

    def _step_count(self, scope: Scope) -> int:
        given, nodes = self.settings.horizon, self._tree.find(syntax.HorizonDecl)
        return _horizon(
            nodes[0].value if given is None else parse_setting("--horizon", given), scope
        )

    def _objective(self) -> Objective:
        def value_of(
            node: syntax.DiscountDecl | syntax.HorizonDecl | syntax.EntropyDecl | None,
            option: str,
            given: object,
        ) -> syntax.Expression | None:
            return (
                parse_setting(option, given) if given is not None else node.value if node else None
            )

        scope, settings = self.names.scope, self.settings
        discount = value_of(self._first(syntax.DiscountDecl), "--discount", settings.discount)
        horizon = value_of(self._first(syntax.HorizonDecl), "--horizon", settings.horizon)
        is_overridden = settings.discount is not None or settings.horizon is not None
        average = None if is_overridden else self._first(syntax.AverageRewardDecl)
        if average and (discount or horizon):
            scope.fail("`average reward` stands in place of a discount or a horizon", average.span)
        if not self._tree.text.strip():
            scope.fail("the spec is empty", self._top)
        is_complete = self._context.skipped_words.isdisjoint(["discount", "horizon", "average"])
        if is_complete and not (discount or horizon or average):
            advice = "add a line such as `discount 0.9`, `discount 1` or `horizon 10`"
            scope.fail("the spec has no discount", self._top, advice)
        if is_complete and not horizon and (final := self._first(syntax.FinalRewardDecl)):
            scope.fail("`final reward` needs a horizon", final.span)
        factor, steps = check_both(
            lambda: _discount(discount, scope) if discount else 1,
            lambda: _horizon(horizon, scope) if horizon else None,
        )
        minimize = self._first(syntax.MinimizeCostDecl) is not None
        objective = objective_for(factor, steps, minimize=minimize, average=average is not None)
        entropy = value_of(self._first(syntax.EntropyDecl), "--entropy", settings.entropy)
        return objective.with_entropy(_temperature(entropy, scope)) if entropy else objective

    def _measures(self) -> Iterator[tuple[str, Number | None]]:
        """Each measure, with its own discount if it has one."""
        for node in self._tree.find(syntax.MeasureDecl):
            with suppress(AlreadyReported):
                discount = _discount(node.discount, self.names.scope) if node.discount else None
                yield from ((name.text, discount) for name in node.names)

    def _check_has_cost(self, node: syntax.MinimizeCostDecl) -> None:
        if not any(type(x) is syntax.RewardStep and x.keyword == "cost" for x in self._tree.walk()):
            self._context.warn(
                "`minimize cost` only flips the sign of what is reported, and no step is a `cost`",
                node.span,
                "rewards are still maximised; write `cost …` for what should be kept small",
            )

    # Where episodes start and end

    def _start(
        self, node: syntax.Declaration | None
    ) -> checked.CheckedBlock | checked.StartCondition:
        scope, layout = self.names.scope, self.names.layout
        before = scope._replace(
            no_state_because="there is no current state at the start; `x'` reads what is set so far"
        )
        if isinstance(node, syntax.StartStepsDecl):
            return check_block(node.body, layout, before)
        slots = [self._context.fresh() for _ in layout.slots]
        if isinstance(node, syntax.StartAtDecl):
            values = given_slots(node.state, before)
            if missing := missing_variables(values, scope):
                advice = "set every variable, or write `start where …` to draw the others uniformly"
                scope.fail(f"the start does not set {missing}", node.span, advice)
            steps = (checked.SetSlots(values, node.span),)
            return checked.CheckedBlock(steps, {n: slots[n] for n in sorted(values)}, node.span)
        if self.names.real_slots:
            advice = "give each a value, as in `start x = 1`, or draw it in `start { … }`"
            span = node.span if node else next(iter(self.names.real_slots.values())).span
            scope.fail("real variables have no uniform start", span, advice)
        scope = scope._replace(state=slots)
        if isinstance(node, syntax.StartWhereDecl):
            condition = scope.condition(node.condition)
        else:
            condition = apply("not", self._terminal(scope), whole=True)
        if layout.has_step:
            condition = both(apply("eq", slots[0], Const(0), whole=True), condition)
        return checked.StartCondition(condition, slots)

    def _last_reward(self, node: syntax.FinalRewardDecl) -> checked.LastReward:
        slots = [self._context.fresh() for _ in self.names.layout.slots]
        scope = self.names.scope._replace(state=slots)
        amount = select(self._terminal(scope), (scope.expect(node.value, NUMBER).expr, Const(0)))
        return checked.LastReward(slots, amount)

    def _terminal(self, scope: Scope) -> Expr:
        nodes = self._tree.find(syntax.TerminalDecl)
        conditions = gather(lambda node: scope.condition(node.condition), nodes)
        marks = [Const(node.is_terminal) for node in self._tree.find(syntax.StateDecl)]
        if scope.state and any(mark.value for mark in marks):
            conditions.insert(0, select(scope.state[self._context.has_step], marks))
        return any_of(conditions)

    # Actions

    def _actions(self) -> Iterator[checked.CheckedAction]:
        for node in self._tree.declarations:
            if isinstance(node, syntax.ActionDecl):
                yield from filter(None, [self._action(node, None)])
            elif isinstance(node, syntax.StateDecl):
                if node.is_terminal and node.actions:
                    message = f"`{node.name.text}` is terminal, so it can have no actions"
                    self._context.error(message, node.actions[0].name.span)
                state = self._context.state_numbers.get(node.name.text)
                yield from filter(None, [self._action(action, state) for action in node.actions])

    def _action(self, node: syntax.ActionDecl, state: int | None) -> checked.CheckedAction | None:
        scope, context, name = self.names.in_state, self._context, node.name
        number = self._action_numbers.setdefault(name.text, len(self._action_numbers))
        if (first := context.action_names.setdefault(name.text, name)) is not name:
            context.definitions[name] = first
        variables: list[checked.LoopVariable | checked.RealArgument] = []
        types = []
        for binding in node.parameters:
            member = None
            with suppress(AlreadyReported):
                if binding.domain in context.real_domains:
                    bounds, local = check_real_domain(binding.domain, scope), context.fresh(False)
                    variables.append(checked.RealArgument(local, binding.name.text, bounds))
                    member = Typed(local, NUMBER)
                else:
                    items, scope = _parameter_values(binding.domain, scope)
                    variable, member = loop_variable(items, binding.domain.span, scope)
                    variables.append(variable)
                types.append(member.type)
            scope = scope.bind(binding.name, member)
        scope = scope._replace(rounds=1)
        body = check_block(node.body, self.names.layout, scope)
        with suppress(AlreadyReported):
            if len(types) < len(node.parameters):
                context.signatures[name.text] = None
            else:
                _join_signature(name, checked.ActionSignature(number, tuple(types)), scope)
            guard = scope.condition(node.guard) if node.guard else TRUE
            return checked.CheckedAction(number, state, variables, guard, body, name.span)
        return None

    # Policies

    def _policies(self) -> Iterator[tuple[str, checked.CheckedPolicy]]:
        scope = self.names.in_state
        for node in self._tree.find(syntax.PolicyDecl):
            name = node.name.text
            with suppress(AlreadyReported):
                if name == "uniform" or self._policy_names.setdefault(name, node.name) != node.name:
                    scope.fail(f"there is already a policy called `{name}`", node.name.span)
                for above, line in pairwise(node.lines):
                    if isinstance(above.label, syntax.Otherwise):
                        message = "this line is never used, since it follows `otherwise`"
                        advice = "the first line that matches decides, so put `otherwise` last"
                        self._context.warn(message, line.span, advice)
                rules = gather(lambda line: _policy_rule(line, scope), node.lines)
                yield name, checked.CheckedPolicy(rules, node.name.span)


def _discount(node: syntax.Expression, scope: Scope) -> Number:
    discount = scope.evaluate(scope.expect(node, NUMBER), node.span)
    if not 0 <= discount <= 1:
        scope.fail(f"the discount must lie in [0, 1], but is {show(discount)}", node.span)
    return discount


def _temperature(node: syntax.Expression, scope: Scope) -> Number:
    weight = scope.evaluate(scope.expect(node, NUMBER), node.span)
    if weight < 0:
        scope.fail(f"the weight of entropy cannot be negative, but is {show(weight)}", node.span)
    return weight


def _horizon(node: syntax.Expression, scope: Scope) -> int:
    if (horizon := scope.integer(node)) < 1:
        scope.fail(f"the horizon must be at least 1, but is {brief(horizon)}", node.span)
    if horizon > limits.HORIZON:
        message = f"a horizon may be at most {limits.HORIZON:,}"
        raise LimitError(Diagnostic(message, node.span), limit="HORIZON")
    return horizon


def _parameter_values(node: syntax.Expression, scope: Scope) -> tuple[Typed, Scope]:
    items = domain(node, scope._replace(rounds=1))
    if items.type.kind != "range":
        items = as_set(items, "an action's argument", node.span, scope)
    return limit_rounds(items, node.span, scope, "CHOICES_PER_STATE")


def _join_signature(name: syntax.Identifier, new: checked.ActionSignature, scope: Scope) -> None:
    if (known := scope.context.signatures.setdefault(name.text, new)) is None:
        return
    types = [join(*pair) for pair in zip(known.parameters, new.parameters, strict=False)]
    if len(known.parameters) != len(new.parameters) or None in types:
        advice = "the same name is the same action, wherever it is declared"
        scope.fail(f"`{name.text}` has other parameters elsewhere", name.span, advice)
    known.parameters = tuple(filter(None, types))


def _policy_rule(line: syntax.PolicyLine, scope: Scope) -> checked.PolicyRule:
    label = line.label
    condition, choice = check_both(
        lambda: TRUE if isinstance(label, syntax.Otherwise) else scope.condition(label),
        lambda: _choice(line.choice, scope),
    )
    return checked.PolicyRule(condition, choice, line.choice.span)


def _choice(node: syntax.Expression, scope: Scope) -> Expr:
    if node.text == "uniform" and "uniform" not in scope.context.signatures:
        return Const(None)
    if isinstance(node, syntax.TableExpr | syntax.TableComprehension):
        weights = check_distribution(node, scope, "action")
        return scope.coerce(weights, Type("distribution", ACTION), node.span).expr
    return scope.expect(node, ACTION).expr
