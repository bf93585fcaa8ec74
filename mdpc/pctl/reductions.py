"""The MDP whose optimal values are those of one operator, made from an explored model."""

from functools import partial

import numpy as np

from mdpc.base.diagnostics import Diagnostic, Span, SpecError
from mdpc.explore.search import Coded
from mdpc.lang.prism.queries import Query
from mdpc.model.dynamics import Dynamics
from mdpc.model.graph import INDEX, Graph, offsets, row_of_entries
from mdpc.model.model import Model
from mdpc.model.numbers import Numbers, Rounded
from mdpc.model.objectives import TotalReward
from mdpc.native.kernels import Array
from mdpc.solvers.graph.structure import Structure


def absorbing(model: Model, wins: Array, stops: Array, prize: Coded) -> Model:
    """The states that `stops` marks become terminal. The others that `wins` marks get one choice,
    which ends the episode and pays their `prize`."""
    dynamics, graph, wins = model.dynamics, model.graph, wins & ~stops
    if not (wins.any() or (stops & ~graph.is_terminal()).any()):
        return model
    counts = np.where(wins | stops, wins, np.diff(graph.first_choice))
    first = offsets(counts)
    leading = np.where(
        wins, prize.codes.astype(INDEX) + graph.choice_count, graph.first_choice[:-1]
    )
    # Unsigned subtraction may wrap here; the addition wraps back.
    choices = np.repeat(leading - first[:-1], counts) + np.arange(first[-1], dtype=INDEX)
    ending = dynamics.with_choices(np.full(len(prize.values), graph.state_count), 0)
    ending = ending._replace(reward=dynamics.reward.followed_by(Numbers.of(prize.values)))
    actions = (
        model.action_of_choice.take(choices, mode="clip") if graph.choice_count else choices * 0
    )
    return model.replace(dynamics=ending.select(first, choices), action_of_choice=actions)


def staying(model: Model, choices: Array) -> Model:
    """The marked choices pay nothing, and lead back to their own states."""
    graph, probability, reward = model.dynamics
    of_branch = row_of_entries(graph.first_branch)
    successor = np.where(choices[of_branch], graph.owners()[of_branch], graph.successor)
    places = np.where(choices, reward.size, np.arange(reward.size))
    reward = reward.followed_by(Numbers.repeated(0, 1)).take(places)
    return model.replace(
        dynamics=Dynamics(graph._replace(successor=successor), probability, reward)
    )


def one_step(model: Model, misses: Array) -> Model:
    """For a reward over `X`: a choice ends the episode, unless it `misses` the target and stays."""
    graph = model.graph._replace(successor=np.full_like(model.graph.successor, model.state_count))
    return staying(model.replace(dynamics=model.dynamics._replace(graph=graph)), misses)


def with_outcomes_as_choices(model: Model) -> Model:
    """Each branch becomes a choice, so that a policy picks a whole path, as `A` and `E` do."""
    graph, count = model.graph, len(model.graph.successor)
    paths = Graph(
        graph.first_branch[graph.first_choice], np.arange(count + 1, dtype=INDEX), graph.successor
    )
    dynamics = Dynamics(paths, Numbers.repeated(1, count), Numbers.repeated(0, count))
    return model.replace(dynamics=dynamics, action_of_choice=np.zeros(count, np.uint8))


def negated(numbers: Numbers) -> Numbers:
    def rounded() -> Rounded:
        return numbers.rounded._replace(values=0 - numbers.rounded.values)

    return Numbers(numbers.size, partial(_negated_at, numbers), rounded, numbers.is_rational)


def _negated_at(numbers: Numbers, places: Array) -> Array:
    return np.asarray(-numbers.exact_at(places))


def finished(model: Model, query: Query) -> Model:
    """The last steps of the reduction, on a model that stops wherever the operator is settled."""
    if query.is_negated and model.objective.horizon is None:
        return _survival_as_total_reward(model)
    if query.letter == "R" and model.objective.must_end and model.objective.minimize:
        _refuse_negative_loops(model, query)
    return model


def _survival_as_total_reward(model: Model) -> Model:
    """Reduce `G`, `W` and release to a total reward. The model stops where the formula fails.

    A choice that settles that it never stops now pays 1 and ends the episode. For a maximum, that
    is a choice after which some policy can go on for ever. For a minimum, it is one after which all
    do; any other way of going on is worth no less, so the policy may as well be required to end.
    """
    graph, objective, structure = model.graph, model.objective, Structure(model.graph)
    every = structure.every_choice()
    if objective.minimize:
        may_stop = structure.attract(graph.is_terminal(), every, or_end=False).reached
        settles = structure.choices_of(~may_stop)
    else:
        settles = structure.trim(every)
    end, reward = np.array([graph.state_count]), objective.sign
    choices = np.where(settles, graph.choice_count, np.arange(graph.choice_count))
    dynamics = model.dynamics.with_choices(end, reward).select(graph.first_choice, choices)
    total = TotalReward(minimize=objective.minimize, must_end=objective.minimize)
    return model.replace(dynamics=dynamics, objective=total)


def _refuse_negative_loops(model: Model, query: Query) -> None:
    """Refuse `Rmin` with a negative reward in an end component. It could gain without bound
    there, although PRISM counts staying for ever as infinitely costly."""
    reward = model.dynamics.reward
    if (reward.rounded.values <= 0).all() and reward.rounded.absolute is None:
        return
    structure = Structure(model.graph)
    in_loops = structure.end_components(structure.every_choice()).inside
    for choice in np.flatnonzero(reward.signs(in_loops) > 0)[:1].tolist():
        state = model.states.name(model.graph.owner(choice))
        message = "`Rmin` over `F` is not supported where a loop has a negative reward"
        note = f"`{model.action(choice)}` has one in state {state}"
        raise SpecError(Diagnostic(message, query.node.children[1].span, (note,)))


def deadlock_warnings(model: Model, action: str) -> list[Diagnostic]:
    if action not in model.actions:
        return []
    loops = np.flatnonzero(model.action_of_choice == model.actions.index(action))
    if not len(loops):  # only other values of the parameters have them
        return []
    first = model.states.name(model.graph.owner(int(loops[0])))
    some = f"{len(loops):,} states have" if len(loops) > 1 else "1 state has"
    message = f"{some} no enabled command, and will stay put, as in PRISM"
    return [Diagnostic(message, notes=(f"the first is {first}",), severity="warning")]


def several_starts(model: Model, span: Span) -> SpecError:
    count = len(model.start.graph.successor)
    message = f"there are {count:,} initial states, so this property has no single value"
    note = 'say which is meant: `filter(max, …, "init")`, or likewise `min`, `avg` or `range`'
    return SpecError(Diagnostic(message, span, (note,)))
