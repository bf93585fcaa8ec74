"""Checks a PRISM model and one property, and lowers them to a Program."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Never

from mdpc.base import limits
from mdpc.base.diagnostics import Diagnostic, Fault, OverLimit, Source, Span, SpecError
from mdpc.base.numbers.numerals import show
from mdpc.lang.ir.expressions import TRUE, Const, Expr, Local
from mdpc.lang.ir.folding import apply
from mdpc.lang.ir.statements import Act, Arrive, Body, Cases, Program, Reward
from mdpc.lang.parsing import Node, building_trees
from mdpc.lang.prism.declarations import Declarations, InitialStates, Unset, name_of, setting_node
from mdpc.lang.prism.menu import (
    MenuWriter,
    Rewards,
    UnknownLabel,
    find_structure,
    is_deadlocked,
    lower_rewards,
)
from mdpc.lang.prism.modules import (
    Changes,
    CommandReader,
    Move,
    UpdateDistributions,
    compose,
    find_modules,
)
from mdpc.lang.prism.parser import parse
from mdpc.lang.prism.properties import Properties, parse_property
from mdpc.lang.prism.queries import EpisodeGoal, Query
from mdpc.model.objectives import TotalReward
from mdpc.model.states import Layout, Variable


class PrismSpec:
    """With no property, the objective is the first reward structure's discounted total.

    `deadlock` and `reached` name the actions of a state with no enabled command, and of one where
    the path formula of a `P` property has become true.
    """

    def __init__(
        self,
        source: Source,
        file: Source | None,
        asked: Source | None,
        settings: Mapping[str, object],
        discount: object = None,
        horizon: object = None,
    ) -> None:
        """`asked` is a property's text, or its name or number in the properties `file`."""
        self._arguments = source, file, asked, dict(settings), discount, horizon
        with building_trees():
            self._compile(parse(source), Properties(file, asked), settings, discount, horizon)

    def __reduce__(self) -> tuple[object, ...]:
        return PrismSpec, self._arguments

    @property
    def parameters(self) -> dict[str, Never]:
        return {}

    def _compile(
        self,
        tree: Node,
        properties: Properties,
        settings: Mapping[str, object],
        discount: object,
        horizon: object,
    ) -> None:
        self.tree, self.source = tree, tree.span.source
        self._top = Span(self.source, 0, 0)
        self._names = names = Declarations(settings)
        self._distributions, self._actions = UpdateDistributions(), dict[str, int]()
        self._moves: list[Move] = []
        self._structure: Node | None = None
        self.query: Query | None = None
        self._read_model(properties)
        with names.recording():
            if properties.chosen:
                node = parse_property(properties.chosen, {*names.definitions, *names.variables})
                self.query = Query(node, names.scope, self._is_mdp)
            self.program = self._lower(discount, horizon)._replace(origin=self)
        self._check_unused()
        names.raise_errors()
        # Free the tree, which takes a hundred times the size of the file.
        self.tree, self._structure = tree._replace(children=[]), None

    @property
    def warnings(self) -> list[Diagnostic]:
        return self._names.warnings + self._distributions.warnings

    def _all(self, *kinds: str) -> list[Node]:
        return [node for node in self.tree.children if node.kind in kinds]

    def _single(self, kind: str, what: str) -> Node | None:
        nodes = self._all(kind)
        if len(nodes) > 1:
            with self._names.recording():
                note = f"the first is on line {nodes[0].span.line}"
                raise Fault(f"the model has more than one {what}", note, span=nodes[1].span)
        return nodes[0] if nodes else None

    def _read_model(self, properties: Properties) -> None:
        names, kind = self._names, self._single("model_type", "type")
        if not self._all("module"):
            raise SpecError(Diagnostic("the model has no module", self._top))
        self._is_mdp = kind is None or kind.text in ("mdp", "nondeterministic")
        for node in (*self._all("const", "formula", "label"), *properties.definitions):
            names.define(node)
        names.check_settings()
        for node in self._all("global"):
            names.declare(node.children[0], None, names.scope)
        modules = find_modules(self._all("module", "copy"), names)
        names.raise_errors()
        self._variables: list[Variable] = []
        for name in names.variables:
            with names.recording():
                self._variables.append(names.variable(name))
        self._check_constants()
        names.raise_errors()
        layout = Layout(self._variables)
        self._start = InitialStates(
            self._single("init", "`init … endinit`"), names, self._variables
        )
        commands = {
            name: list(CommandReader(module, names, layout, self._distributions).commands())
            for name, module in modules.items()
        }
        system = self._single("system", "`system`")
        names.raise_errors()
        with names.recording():
            self._moves = compose(commands, system, layout)
        written = {command.label for own in commands.values() for command in own}
        self._labels = {x for x in written | {move.label for move in self._moves} if x}
        self.deadlock = _unused("deadlock", self._labels)
        self.reached = _unused("reached", self._labels)
        names.built_in_labels['"init"'] = lambda: self._start.condition
        names.built_in_labels['"deadlock"'] = lambda: is_deadlocked(self._moves)

    def _check_constants(self) -> None:
        """In order, so that a long chain of them needs no deep recursion."""
        for node in self._names.definitions.values():
            if node.kind == "const":
                with self._names.recording(), suppress(Unset):
                    self._names.scope.atom(name_of(node))

    def _check_unused(self) -> None:
        names, titles = self._names, set()
        for node in self._all("formula", "label"):
            with names.recording(), suppress(Unset):
                names.scope.atom(name_of(node))
        for node in self._all("rewards"):
            with names.recording(), suppress(Unset):
                if (title := node.children[0]) and title.text in titles:
                    raise Fault(f"two reward structures are called {title.text}", span=title.span)
                titles.add(title and title.text)
                if node is not self._structure:
                    self._check_rewards(node)

    def _check_rewards(self, node: Node) -> None:
        try:
            lower_rewards(node, self._names.scope, self._labels, False)
        except UnknownLabel as fault:
            self._names.warn(str(fault), fault.span, *fault.notes)

    def _lower(self, discount: object, horizon: object) -> Program:
        query, variables = self.query, list(self._variables)
        is_in_bounds: Expr = TRUE
        always: Changes = ()
        if query and query.first_step:
            steps, first = Local(len(variables)), Const(query.first_step)
            variables.append(Variable(_unused("steps", self._names.variables), 0, first.value))
            later = apply("add", steps, Const(1), whole=True)
            always = ((steps.number, apply("min", later, first, whole=True)),)
            is_in_bounds = apply("eq", steps, first, whole=True)
        layout = Layout(variables or [Variable("state", 0, 0)])
        goal = self._with_options(
            query.goal(is_in_bounds) if query else EpisodeGoal(TotalReward()), discount, horizon
        )
        sign = Const(goal.objective.sign)
        writer = MenuWriter(self._rewards(sign), always, self._action)
        menu = writer.menu(self._moves, self._number(self.deadlock), self._top)
        win: Body = (Act(self._number(self.reached), (Reward(sign), Arrive((), TRUE)), self._top),)
        among = query.among if query else []
        start_span = among[0].span if among else self._start.span or self._top
        return Program(
            layout=layout,
            start=self._start.menu(among, layout, start_span),
            start_span=start_span,
            terminal=goal.stops,
            menu=(Cases(((goal.wins, win), (TRUE, menu))),),
            objective=goal.objective,
            action_name=list(self._actions).__getitem__,
            final_reward=sign if goal.survival_wins and goal.objective.horizon else None,
            observation=(),
            policies={},
            state_spans=(),
            overlap="number" if self._is_mdp else "mix",
        )

    def _number(self, action: str) -> Expr:
        return Const(self._actions.setdefault(action, len(self._actions)))

    def _action(self, name: str) -> Expr:
        return self._number(name if self._is_mdp else "step")

    def _rewards(self, sign: Const) -> Rewards:
        query, scope, structures = self.query, self._names.scope, self._all("rewards")
        if query and query.letter != "R":
            return Rewards((Reward(sign),) if query.letter == "T" else ())
        if query:
            wanted = query.structure and query.structure.children[0]
            self._structure = find_structure(structures, wanted, query.operator, scope)
        elif structures:
            self._structure = structures[0]
        else:
            return Rewards()
        return lower_rewards(self._structure, scope, self._labels, sign.value < 0)

    def _with_options(self, goal: EpisodeGoal, discount: object, horizon: object) -> EpisodeGoal:
        """With a discount below 1 or a horizon, an episode that never ends has a finite value."""
        query, objective, scope = self.query, goal.objective, self._names.scope
        if discount is not None:
            node = setting_node("--discount", discount)
            if not 0 <= (factor := scope.constant(node, "double")) <= 1:
                raise Fault(
                    f"the discount must lie in [0, 1], but is {show(factor)}", span=node.span
                )
            if query and factor != 1 and (query.question.threshold or goal.survival_wins):
                raise Fault("a threshold or a `G` cannot be discounted", span=query.node.span)
            objective = objective.with_discount(factor)
        if horizon is not None:
            node = setting_node("--horizon", horizon)
            if query and (query.letter == "P" or objective.horizon):
                note = "the bound goes in the property, as in `F<=10` or `C<=10`"
                raise Fault("this property cannot be given a horizon", note, span=query.node.span)
            if (steps := scope.integer(node)) < 1:
                raise Fault(f"the horizon must be at least 1, but is {steps}", span=node.span)
            if steps > limits.HORIZON:
                raise OverLimit(
                    f"a horizon may be at most {limits.HORIZON:,}", span=node.span, limit="HORIZON"
                )
            objective = objective.with_horizon(steps)
        return goal._replace(objective=objective)


def _unused(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "_"
    return name
