"""Checks a PRISM model and its properties, and lowers them to Programs."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial

from mdpc.base import limits
from mdpc.base.diagnostics import Diagnostic, Fault, MdpcError, OverLimit, Source, Span, SpecError
from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.intervals import Interval
from mdpc.base.numbers.numerals import show
from mdpc.base.numbers.parametric import Parameter, current_value
from mdpc.lang.ir.expressions import FALSE, TRUE, Const, Expr, Local
from mdpc.lang.ir.folding import all_of, any_of, apply, both, select
from mdpc.lang.ir.statements import (
    Accumulate,
    Act,
    Arrive,
    Body,
    Cases,
    Program,
    Reward,
    Statement,
    when,
)
from mdpc.lang.parsing import Node, building_trees
from mdpc.lang.prism.declarations import (
    Declarations,
    InitialStates,
    Unset,
    constant_type,
    name_of,
    setting_node,
)
from mdpc.lang.prism.expressions import PrismValue
from mdpc.lang.prism.formulas import Multi, Property, PropertyReader
from mdpc.lang.prism.menu import (
    MenuWriter,
    Rewards,
    UnknownLabel,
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
from mdpc.lang.prism.properties import Entry, Properties
from mdpc.lang.prism.queries import EpisodeGoal, Query, RewardPath, Until, negation
from mdpc.model.measures import Order, Requirement
from mdpc.model.objectives import AverageReward, Question, TotalReward
from mdpc.model.states import BOOL_LABELS, Layout, Variable


class PrismSpec:
    """A model, with the `properties` that are asked of it.

    One that is a single P, R, T or S operator is the `query`, and `program` is the MDP whose
    optimal value it is. With no property, that maximises the first reward structure. All others
    `are_compound`: they are evaluated on the model that `shared_program` gives.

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
        every: bool = False,
    ) -> None:
        """`asked` is a property's text, or its name or number in the properties `file`. With
        `every`, there may be several, and the errors of each are kept with it."""
        self._arguments = source, file, asked, dict(settings), discount, horizon, every
        self.parameters = {
            name: (x, Interval()) for name, x in settings.items() if isinstance(x, Parameter)
        }
        with building_trees():
            self._compile(parse(source), Properties(file, asked, every), *self._arguments[3:])

    def __reduce__(self) -> tuple[object, ...]:
        return PrismSpec, self._arguments

    def variant(self, more: Mapping[str, object]) -> "PrismSpec":
        """The same text under further settings."""
        source, file, asked, settings, discount, horizon, every = self._arguments
        return PrismSpec(source, file, asked, {**settings, **more}, discount, horizon, every)

    def real_constants(self, wanted: Collection[str] | None) -> dict[str, Number]:
        """The values of those `double` constants that are wanted, or for None of the open ones."""
        names, values = self._names, {}
        for name, node in names.definitions.items():
            is_real = node.kind == "const" and constant_type(node) == "double"
            if is_real and (node.children[2] is None if wanted is None else name in wanted):
                with names.recording():
                    values[name] = current_value(names.scope.constant(name_of(node), "double"))
        names.raise_errors()
        return values

    def _compile(
        self,
        tree: Node,
        properties: Properties,
        settings: Mapping[str, object],
        discount: object,
        horizon: object,
        every: bool,
    ) -> None:
        self.tree, self.source = tree, tree.span.source
        self._top = Span(self.source, 0, 0)
        self._names = names = Declarations(settings)
        self._distributions, self._actions = UpdateDistributions(), dict[str, int]()
        self._moves: list[Move] = []
        self._paid: set[int] = set()
        self.query: Query | None = None
        self.question: Question | None = None
        self._read_model(properties)
        self._structures = self._all("rewards")
        self.reader = reader = PropertyReader(names, properties, self._structures, self._is_mdp)
        self.properties: list[Property] = []
        self.are_compound = False
        with names.recording():
            self.properties = [
                self._read_apart(x, properties.label(x)) if every else reader.read(x)
                for x in properties.chosen
            ]
            single = reader.as_single(self.properties[0]) if self.properties and not every else None
            self.are_compound = bool(self.properties) and single is None
            is_survival = single and single[0].is_negated
            if self.is_pomdp and (self.are_compound or is_survival):
                message = "a `pomdp` is solved for one P or R over `F`, `U` or `C` at a time"
                note = "ask for one with `solve --property`; as an `mdp`, policies see the state"
                raise Fault(message, note, span=self.properties[0].span)
            if self.are_compound and (discount, horizon) != (None, None):
                message = "--discount and --horizon go only with solving a single P, R or T"
                raise Fault(message, span=self.properties[0].span)
            if self.are_compound and not every:
                self._check_structures(self.properties[0])
            if not self.are_compound:
                self.query, self.question, among = single or (None, None, [])
                self.program = self._lower(among, discount, horizon)._replace(origin=self)
        self._check_unused()
        names.raise_errors()
        # Free the tree, which takes a hundred times the size of the file.
        self.tree = tree._replace(children=[])
        self._structures = self._structures if self.are_compound else []
        reader.structures = self._structures

    def _read_apart(self, entry: Entry, label: str) -> Property:
        """One property of several, whose error must not stand in the way of the others."""
        error: MdpcError
        try:
            self._check_structures(found := self.reader.read(entry))
            return found
        except OverLimit as fault:
            error = fault.refusal()
        except Fault as fault:
            error = SpecError(fault.diagnostic())
        except MdpcError as raised:
            error = raised
        return Property(label, entry.span, PrismValue(FALSE, "bool"), error)

    def _check_structures(self, asked: Property) -> None:
        for number in self.reader.structures_in(asked.value.expr):
            if number not in self._paid:
                self._structure(number, Reward)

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
        self._is_mdp = kind is None or kind.text in ("mdp", "nondeterministic", "pomdp")
        self.is_pomdp = kind is not None and kind.text == "pomdp"
        for node in (*self._all("const", "formula", "label"), *properties.definitions):
            names.define(node)
        for node in self._all("observable"):
            if name_of(node).text not in names.definitions:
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
        if self.is_pomdp:
            # A command's number would tell a policy which guard holds.
            unlabelled = _unused("step", {x.label or "" for own in commands.values() for x in own})
            commands = {
                name: [command._replace(name=unlabelled) for command in own]
                for name, own in commands.items()
            }
        self._observation: tuple[Expr, ...] = ()
        with names.recording():
            self._observation = self._observed()
        system = self._single("system", "`system`")
        names.raise_errors()
        with names.recording():
            self._moves = compose(commands, system, layout)
        written = {command.label for own in commands.values() for command in own}
        self._labels = {x for x in written | {move.label for move in self._moves} if x}
        self.deadlock = _unused("deadlock", self._labels)
        self.reached = _unused("reached", self._labels)
        self.failed = _unused("failed", self._labels)
        names.built_in_labels['"init"'] = lambda: self._start.condition
        names.built_in_labels['"deadlock"'] = lambda: is_deadlocked(self._moves)

    def _observed(self) -> tuple[Expr, ...]:
        """What a policy sees in a `pomdp`, which is a constant if nothing is observable."""
        declared, scope = self._all("observables", "observable"), self._names.scope
        if declared and not self.is_pomdp:
            raise Fault("only a `pomdp` has observables", span=declared[0].span)
        parts = [x for node in declared for x in node.children[node.kind == "observable" :]]
        return tuple(scope.lower(x).expr for x in parts) or (Const(0),) * self.is_pomdp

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
        for number, node in enumerate(self._structures):
            with names.recording(), suppress(Unset):
                if (title := node.children[0]) and title.text in titles:
                    raise Fault(f"two reward structures are called {title.text}", span=title.span)
                titles.add(title and title.text)
                if number not in self._paid:
                    self._check_rewards(node)

    def _check_rewards(self, node: Node) -> None:
        try:
            lower_rewards(node, self._names.scope, self._labels, Reward)
        except UnknownLabel as fault:
            self._names.warn(str(fault), fault.span, *fault.notes)

    def _lower(self, among: Sequence[Node], discount: object, horizon: object) -> Program:
        query, memory = self.query, _Memory(self._variables)
        goal = EpisodeGoal(TotalReward())
        if query:
            first = query.path.first
            goal = query.goal(_at_least(memory.steps(first), first))
        goal = self._with_options(goal, discount, horizon)
        pay = partial(_reward, goal.objective.sign)
        if query:
            rewards = self._rewards(query, pay)
        else:
            rewards = self._structure(0, pay) if self._structures else Rewards()
        return self._program(goal, rewards, memory, among)

    def shared_program(self, stops: Expr, structures: Sequence[int]) -> Program:
        """The model itself, up to the states where `stops` holds. It pays the first of these reward
        structures, and each of the others is a measure whose name is its number."""
        rewards = Rewards()
        for at, number in enumerate(structures):
            pay = partial(Accumulate, str(number)) if at else Reward
            rewards = rewards.joined(self._structure(number, pay))
        goal = EpisodeGoal(TotalReward(), stops=stops)
        program = self._program(goal, rewards, _Memory(self._variables))
        return program._replace(measures=dict.fromkeys(map(str, structures[1:])))

    def product_program(self, multi: Multi) -> Program:
        """The constrained MDP of a `multi`. It pays the first objective, and each other part is a
        measure whose name is its place in `multi.parts`.

        Its states also hold the number of steps, and whether each path formula is decided, so that
        a probability is a total (Forejt, Kwiatkowska, Norman, Parker and Qu, TACAS 2011). That of a
        negated formula is 1 minus the total.
        """
        memory, parts = _Memory(self._variables), multi.parts
        steps = memory.steps(max(part.path.counted_steps for part in parts))
        rewards, over, requirements = Rewards(), [], []
        sign = multi.direction(0) if multi.objective_count else 1
        for at, part in enumerate(parts):
            is_own = at == 0 and multi.objective_count > 0
            pay = partial(_reward, sign) if is_own else partial(Accumulate, str(at))
            path = part.path
            if isinstance(path, Until):
                reached = both(_at_least(steps, path.first), path.goal)
                is_late = FALSE if path.last is None else _at_least(steps, path.last)
                over.append(memory.latch(any_of([reached, negation(path.hold), is_late])))
                own = Rewards(when(both(negation(over[-1]), reached), (pay(Const(1)),)))
            else:
                over.append(FALSE if path.steps is None else _at_least(steps, path.steps))
                own = self._rewards(part, partial(_unless, over[-1], pay))
            rewards = rewards.joined(own)
            if part.threshold:
                bound = 1 - part.threshold.bound if part.is_negated else part.threshold.bound
                order: Order = ">=" if multi.direction(at) > 0 else "<="
                requirements.append(Requirement(str(at), order, bound, part.node.span))
        objective = (AverageReward if multi.is_long_run else TotalReward)(minimize=sign < 0)
        program = self._program(EpisodeGoal(objective, stops=all_of(over)), rewards, memory)
        names = map(str, range(min(multi.objective_count, 1), len(parts)))
        return program._replace(measures=dict.fromkeys(names), requirements=tuple(requirements))

    def _program(
        self, goal: EpisodeGoal, rewards: Rewards, memory: "_Memory", among: Sequence[Node] = ()
    ) -> Program:
        layout = Layout(memory.variables or [Variable("state", 0, 0)])
        prize = _reward(goal.objective.sign, goal.prize)
        writer = MenuWriter(rewards, memory.changes, self._action)
        menu = writer.menu(self._moves, self._number(self.deadlock), self._top)
        win: Body = (Act(self._number(self.reached), (prize, Arrive((), TRUE)), self._top),)
        loop: Body = (Act(self._number(self.failed), (Arrive((), FALSE),), self._top),)
        start_span = among[0].span if among else self._start.span or self._top
        return Program(
            layout=layout,
            start=self._start.menu(among, layout, start_span),
            start_span=start_span,
            terminal=goal.stops,
            menu=(
                Cases(
                    ((goal.wins, win), *[(goal.fails, loop)] * (goal.fails != FALSE), (TRUE, menu))
                ),
            ),
            objective=goal.objective,
            action_name=list(self._actions).__getitem__,
            final_reward=prize.amount if goal.survival_wins and goal.objective.horizon else None,
            observation=self._observation,
            policies={},
            state_spans=(),
            overlap="number" if self._is_mdp else "mix",
        )

    def _number(self, action: str) -> Expr:
        return Const(self._actions.setdefault(action, len(self._actions)))

    def _action(self, name: str) -> Expr:
        return self._number(name if self._is_mdp else "step")

    def _rewards(self, query: Query, pay: Callable[[Expr], Statement]) -> Rewards:
        path = query.path
        if not isinstance(path, RewardPath):
            return Rewards()
        if path.structure is None:
            return Rewards(when(path.counted, (pay(Const(1)),)))
        return self._structure(path.structure, pay)

    def _structure(self, number: int, pay: Callable[[Expr], Statement]) -> Rewards:
        rewards = lower_rewards(self._structures[number], self._names.scope, self._labels, pay)
        self._paid.add(number)
        return rewards

    def _with_options(self, goal: EpisodeGoal, discount: object, horizon: object) -> EpisodeGoal:
        """With a discount below 1 or a horizon, an episode that never ends has a finite value."""
        query, objective, scope = self.query, goal.objective, self._names.scope
        if query and goal.fails != FALSE and (discount, horizon) != (None, None):
            message = "--discount and --horizon go with a reward over `F`, but not over `U` or `X`"
            raise Fault(message, span=query.node.span)
        if discount is not None:
            node = setting_node("--discount", discount)
            if not 0 <= (factor := scope.constant(node, "double")) <= 1:
                raise Fault(
                    f"the discount must lie in [0, 1], but is {show(factor)}", span=node.span
                )
            is_average = objective.is_per_step
            if query and factor != 1 and (query.threshold or goal.survival_wins or is_average):
                message = "a threshold, `G`, `W`, release, `I` or `S` cannot be discounted"
                raise Fault(message, span=query.node.span)
            objective = objective if is_average else objective.with_discount(factor)
        if horizon is not None:
            node = setting_node("--horizon", horizon)
            if query and (query.letter == "P" or objective.horizon or objective.is_per_step):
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


class _Memory:
    """The model's variables, then those that a property adds, with what each step does to them."""

    def __init__(self, variables: Sequence[Variable]) -> None:
        self.variables = list(variables)
        self.changes: Changes = ()

    def steps(self, most: int) -> Expr:
        """The number of steps so far, which stays at `most` once it is there."""
        if most == 0:
            return Const(0)
        steps = self._declare(Variable("steps", 0, most))
        later = apply("add", steps, Const(1), whole=True)
        self.changes += ((steps.number, apply("min", later, Const(most), whole=True)),)
        return steps

    def latch(self, condition: Expr) -> Expr:
        """Whether the condition has held in an earlier state."""
        flag = self._declare(Variable("decided", 0, 1, BOOL_LABELS))
        self.changes += ((flag.number, any_of([flag, condition])),)
        return flag

    def _declare(self, variable: Variable) -> Local:
        name = _unused(variable.name, [x.name for x in self.variables])
        self.variables.append(variable._replace(name=name))
        return Local(len(self.variables) - 1)


def _at_least(steps: Expr, least: int) -> Expr:
    return apply("ge", steps, Const(least), whole=True) if least else TRUE


def _reward(sign: int, amount: Expr) -> Reward:
    return Reward(amount if sign > 0 else apply("negate", amount, whole=amount.whole))


def _unless(condition: Expr, pay: Callable[[Expr], Statement], amount: Expr) -> Statement:
    return pay(select(condition, (amount, Const(0))))


def _unused(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "_"
    return name
