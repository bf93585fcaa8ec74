"""The front end for PRISM: a model and one of its properties become a Model."""

import numpy as np

from mdpc.base.diagnostics import Diagnostic, SpecError
from mdpc.base.files import read_text
from mdpc.explore.build import build_model
from mdpc.io.loading import LoadRequest
from mdpc.lang.mdp.characters import read_source
from mdpc.lang.nesting import deep_recursion
from mdpc.lang.parsing import building_trees
from mdpc.lang.prism.lower import PrismSpec
from mdpc.lang.prism.queries import Query
from mdpc.model.model import Model
from mdpc.model.objectives import TotalReward
from mdpc.solvers.graph.structure import Structure

_WAYS_TO_ASK = (
    "give --property 'Pmax=? [ F \"goal\" ]', or --properties FILE --property NAME",
    "or give --discount or --horizon, to maximise the first reward structure",
)


def load(request: LoadRequest) -> Model:
    source, settings, file, asked = request.source(), request.settings, None, None
    if request.properties is not None:
        file = read_source(str(request.properties), read_text(request.properties))
    if request.property is not None:
        asked = read_source("--property", str(request.property))
    with building_trees(), deep_recursion(source.name):
        spec = PrismSpec(source, file, asked, *settings[:3])
        if spec.query is None and settings.discount is None and settings.horizon is None:
            raise SpecError(Diagnostic(f"{source.name} needs a property", notes=_WAYS_TO_ASK))
        model = build_model(spec.program)
    if spec.query is not None and spec.query.question.is_endless:
        model = _always_as_total_reward(model)
    model = model.replace(warnings=[*spec.warnings, *_deadlocks(model, spec.deadlock)])
    if spec.query is not None:
        model = model.replace(question=spec.query.question)
        _check_start(model, spec.query)
        _check_loops(model, spec.query)
    return model


def _always_as_total_reward(model: Model) -> Model:
    """Reduce `G` (always) to a total reward. The explored model stops where the condition fails.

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


def _deadlocks(model: Model, action: str) -> list[Diagnostic]:
    if action not in model.actions:
        return []
    loops = np.flatnonzero(model.action_of_choice == model.actions.index(action))
    first = model.states.name(int(np.searchsorted(model.graph.first_choice, loops[0], "right")) - 1)
    some = f"{len(loops):,} states have" if len(loops) > 1 else "1 state has"
    message = f"{some} no enabled command, and will stay put, as in PRISM"
    return [Diagnostic(message, notes=(f"the first is {first}",), severity="warning")]


def _check_start(model: Model, query: Query) -> None:
    count = len(model.start.graph.successor)
    if query.question.filter == "state" and count > 1:
        message = f"there are {count:,} initial states, so this property has no single value"
        note = 'say which is meant: `filter(max, …, "init")`, or likewise `min` or `avg`'
        raise SpecError(Diagnostic(message, query.node.span, (note,)))


def _check_loops(model: Model, query: Query) -> None:
    """Refuse `Rmin` with a negative reward in an end component. It could gain without bound
    there, although PRISM counts staying for ever as infinitely costly."""
    reward = model.dynamics.reward
    if query.letter != "R" or not (model.objective.must_end and model.objective.minimize):
        return
    if (reward.rounded.values <= 0).all() and reward.rounded.absolute is None:
        return
    structure = Structure(model.graph)
    in_loops = structure.end_components(structure.every_choice()).inside
    for choice in np.flatnonzero(reward.signs(in_loops) > 0)[:1].tolist():
        state = model.states.name(model.graph.owner(choice))
        message = "`Rmin` over `F` is not supported where a loop has a negative reward"
        note = f"`{model.action(choice)}` has one in state {state}"
        raise SpecError(Diagnostic(message, query.operator.span, (note,)))
